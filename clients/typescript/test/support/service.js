import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export const API_KEY = "test-key-0123456789abcdef0123456789";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Polls until `check` neither throws nor returns false. */
export async function eventually(check) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      if ((await check()) !== false) return;
      throw new Error(`never became true: ${check}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(25);
  }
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

/** The real service, on a store in memory. */
export async function startService(settings = {}) {
  const binary = process.env.THREADKEEP_BIN;
  if (!binary) throw new Error("set THREADKEEP_BIN to the path of the threadkeep binary");
  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  const env = {
    THREADKEEP_LISTEN: address,
    THREADKEEP_STORE__URL: "memory:",
    THREADKEEP_AUTH__KEYS: `test:${API_KEY}`,
    THREADKEEP_LOG__LEVEL: "warn",
    ...settings,
  };
  const stop = await startProcess(binary, [], { env, probe: `${url}/readyz` });
  return { url, apiKey: API_KEY, stop };
}
