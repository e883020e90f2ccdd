import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { startService } from "../../../tests/node/service.js";

const require = createRequire(import.meta.url);
const root = join(import.meta.dirname, "..");

test("the packed client installs outside the checkout, type-checks and does its job", async (t) => {
  const service = await startService();
  const cwd = mkdtempSync(join(tmpdir(), "threadkeep-package-"));
  t.after(service.stop);
  t.after(() => rmSync(cwd, { recursive: true }));
  // Under `npm test`, npm's own variables would point the inner npm back at the workspace.
  const outer = Object.entries(process.env).filter(
    ([name]) => !/^npm_config_(local_prefix|workspace)/.test(name),
  );
  const env = {
    ...Object.fromEntries(outer),
    THREADKEEP_URL: service.url,
    THREADKEEP_API_KEY: service.apiKey,
  };
  const run = (command, ...args) =>
    execFileSync(command, args, { cwd, env, encoding: "utf8" }).trim();
  const install = (...names) => run("npm", "install", "--prefer-offline", "--no-audit", ...names);
  const installed = (name) => `${name}@${require(`${name}/package.json`).version}`;

  cpSync(join(import.meta.dirname, "consumer"), cwd, { recursive: true });
  run("npm", "init", "--yes");
  install(`./${run("npm", "pack", "--silent", root)}`);
  assert.equal(run("node", "--no-warnings", "core.mts"), "hello");

  install(installed("ai"));
  assert.equal(run("node", "--no-warnings", "ai.mts"), "hello / hi");
  run("node", require.resolve("typescript/bin/tsc"), "--project", ".");
});
