// The real service and a real browser, shared by the tests of one file.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
after(() => browser.close());

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Starts the service, which needs `key` if one is given. */
export async function startService(key) {
  const listen = `127.0.0.1:${await freePort()}`;
  const url = `http://${listen}`;
  const cwd = await mkdtemp(join(tmpdir(), "threadkeep-console-"));
  const env = { THREADKEEP_LISTEN: listen, ...(key && { THREADKEEP_AUTH__KEYS: `tests:${key}` }) };
  const child = spawn(process.env.THREADKEEP_BIN, { cwd, env, stdio: "ignore" });
  const exited = once(child, "exit");
  after(async () => {
    child.kill("SIGKILL");
    await exited;
    await rm(cwd, { recursive: true });
  });
  while (!(await fetch(`${url}/readyz`).catch(() => null))?.ok) {
    assert.equal(child.exitCode, null, "the service stopped before it was ready");
    await sleep(20);
  }

  /** For a GET, `body` is the query string. */
  async function call(method, segments, body) {
    const path = segments.map(encodeURIComponent).join("/");
    const query = (method === "GET" && body) || "";
    const response = await fetch(`${url}/v1/users/${path}?${query}`, {
      method,
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      body: method === "GET" ? undefined : JSON.stringify(body),
    });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  }

  /** Opens the console. The test fails on a script error, a CSP report or a foreign request. */
  async function open(test, place = {}) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 932 } });
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => request.url().includes(url) || faults.push(request.url()));
    page.on(
      "console",
      (line) => /Content.Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    test.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await page.goto(`${url}/console#${new URLSearchParams(place)}`);
    return page;
  }

  return { url, open, call, create: (user, session) => call("POST", [user, "sessions"], session) };
}

/** Waits until `read` gives `expected`, since the page catches up in its own time. */
export async function eventually(read, expected) {
  const deadline = Date.now() + 20_000;
  for (;;) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(25);
    }
  }
}

export const shows = (page, selector, expected) =>
  eventually(() => page.locator(selector).allTextContents(), expected);

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export const said = (...texts) =>
  texts.map((text, at) => ({ role: at % 2 ? "assistant" : "user", content: `${text}` }));
