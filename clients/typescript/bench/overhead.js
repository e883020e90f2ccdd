// The client's time per call beside a bare `fetch` of the same route with its JSON parsed.
// Usage: THREADKEEP_BIN=target/release/threadkeep node clients/typescript/bench/overhead.js
import assert from "node:assert/strict";
import { Threadkeep } from "threadkeep";
import { startService } from "../../../tests/node/service.js";

const TARGET = 1.3;
const WARM_UP_MS = 500;
const MEASURE_MS = 1500;

// A store in memory answers soonest, which leaves the client the largest share of each call.
const service = await startService({ store: "memory:" });
const user = new Threadkeep(service).user("bench");
const message = (n) => ({
  role: n % 2 ? "assistant" : "user",
  content: `${n} ${"some ordinary words ".repeat(20)}`,
});

async function bare(path, body) {
  const response = await fetch(`${service.url}/v1/users/bench/sessions/${path}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${service.apiKey}` },
    body: body && JSON.stringify(body),
  });
  return response.json();
}

/** Mean microseconds of each call. They take turns, so that both meet the same noise. */
async function compare(calls, check, durationMs) {
  const totals = [0, 0];
  let rounds = 0;
  for (const end = performance.now() + durationMs; performance.now() < end; rounds++) {
    for (const side of rounds % 2 ? [0, 1] : [1, 0]) {
      const start = performance.now();
      const answer = await calls[side]();
      totals[side] += performance.now() - start;
      assert.ok(check(answer));
    }
  }
  return totals.map((total) => (total * 1000) / rounds);
}

const rows = [];
for (const size of [10, 10_000]) {
  const id = `size-${size}`;
  const session = user.session(id);
  const limit = Math.min(size, 1000);
  for (let start = 0; start < size; start += limit) {
    await session.save(Array.from({ length: limit }, (_, n) => message(start + n)));
  }
  const write = { messages: [message(0)] };
  const cases = {
    context: [
      () => bare(`${id}/context`),
      () => session.context(),
      ({ messages }) => messages.length >= 10,
    ],
    [`read ${limit}`]: [
      () => bare(`${id}/messages?limit=${limit}`),
      () => session.messages.list({ limit }),
      ({ entries }) => entries.length === limit,
    ],
    append: [
      () => bare(`${id}/messages`, write),
      () => session.messages.append(write),
      ({ ids }) => ids.length === 1,
    ],
  };
  for (const [call, [withFetch, withClient, check]] of Object.entries(cases)) {
    await compare([withFetch, withClient], check, WARM_UP_MS);
    const [fetchUs, clientUs] = await compare([withFetch, withClient], check, MEASURE_MS);
    rows.push({
      messages: size,
      call,
      "fetch µs": Math.round(fetchUs),
      "client µs": Math.round(clientUs),
      ratio: Number((clientUs / fetchUs).toFixed(2)),
    });
  }
}
await service.stop();
console.table(rows);
if (rows.some(({ ratio }) => ratio > TARGET)) {
  console.error(`A ratio is above ${TARGET}.`);
  process.exitCode = 1;
}
