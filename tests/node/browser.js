import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** The system's Chromium, headless. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  });
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
