import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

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

/** Polls until `read` gives `expected`. */
export const becomes = (read, expected) =>
  eventually(async () => assert.deepEqual(await read(), expected));
