import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { eventually } from "./waiting.js";

const API_KEY = "test-key-0123456789abcdef0123456789";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Runs a server until `stop`, and resolves once `probe` gets any HTTP answer. */
export async function startProcess(command, args, { probe, ...options }) {
  const child = spawn(command, args, { stdio: ["ignore", "ignore", "inherit"], ...options });
  const exited = once(child, "exit");
  process.on("exit", () => child.kill("SIGKILL"));
  await Promise.race([
    eventually(async () => void (await (await fetch(probe, { redirect: "manual" })).text())),
    exited.then(([code]) => Promise.reject(new Error(`${command} exited with ${code}`))),
  ]);
  return async () => {
    child.kill("SIGKILL");
    await exited;
  };
}

/** The real service in a folder of its own. With `apiKey: null` it is open. */
export async function startService({ apiKey = API_KEY, store } = {}) {
  const binary = process.env.THREADKEEP_BIN;
  if (!binary) throw new Error("set THREADKEEP_BIN to the path of the threadkeep binary");
  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  const cwd = await mkdtemp(join(tmpdir(), "threadkeep-"));
  const env = {
    THREADKEEP_LISTEN: address,
    THREADKEEP_LOG__LEVEL: "warn",
    ...(store && { THREADKEEP_STORE__URL: store }),
    ...(apiKey && { THREADKEEP_AUTH__KEYS: `test:${apiKey}` }),
  };
  const kill = await startProcess(resolve(binary), [], { cwd, env, probe: `${url}/readyz` });
  return { url, apiKey, stop: () => kill().then(() => rm(cwd, { recursive: true })) };
}
