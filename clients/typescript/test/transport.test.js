import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { ConnectionError, Threadkeep, ThreadkeepError } from "threadkeep";
import { startService } from "../../../tests/node/service.js";

const service = await startService();
after(service.stop);
const hello = { role: "user", content: "hello" };

/** A user behind a stand-in for a proxy, which handles every request with `answer`. */
async function behind(t, answer, options) {
  const seen = [];
  const server = createServer((request, response) => answer(response, seen.push(request)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { seen, user: new Threadkeep({ url, ...options }).user("ada") };
}

test("a write whose answer was lost is repeated, and stored once", async () => {
  let calls = 0;
  async function loseEveryOtherAnswer(url, request) {
    const response = await fetch(url, request);
    if (calls++ % 2 === 1) return response;
    await response.text();
    throw new TypeError("fetch failed");
  }
  const user = new Threadkeep({ ...service, fetch: loseEveryOtherAnswer }).user("lossy");
  const session = user.session((await user.createSession()).sessionId);
  await session.save([hello, hello, hello]);
  await session.messages.truncate({ last: 1 });
  await user.memories.create({ text: "once" });
  assert.equal(calls, 8);
  assert.deepEqual(await session.load(), [hello, hello]);
  assert.equal((await user.listSessions()).sessions.length, 1);
  assert.equal((await user.memories.list()).memories.length, 1);
});

test("a caller's own idempotency key spans calls", async () => {
  const session = new Threadkeep(service).user("keyed").session("s");
  const options = { idempotencyKey: "job-1" };
  const first = await session.save([hello], options);
  assert.deepEqual((await session.save([hello], options)).ids, first.ids);
  await assert.rejects(session.save([hello, hello], options), { code: "idempotency_key_reused" });
});

test("a refusal is a typed error, and is not retried", async () => {
  let calls = 0;
  const counted = (...args) => (calls++, fetch(...args));
  const user = new Threadkeep({ ...service, apiKey: "wrong", fetch: counted }).user("ada");
  const error = await user
    .session("s")
    .load()
    .catch((error) => error);
  assert.ok(error instanceof ThreadkeepError);
  assert.deepEqual([error.status, error.code, calls], [401, "unauthorized", 1]);
});

test("503 is retried with the same key until the retries run out", async (t) => {
  const { user, seen } = await behind(t, (response) => response.writeHead(503).end("down"), {
    retries: 2,
  });
  await assert.rejects(user.session("s").save([hello]), {
    status: 503,
    code: "unexpected_response",
  });
  assert.equal(seen.length, 3);
  assert.equal(new Set(seen.map(({ headers }) => headers["idempotency-key"])).size, 1);
});

test("an answer that hangs or is cut off is retried", async (t) => {
  const answers = [
    () => {},
    (response) => response.write('{"sess', () => response.destroy()),
    (response) => response.end('{"sessions":[]}'),
  ];
  const { user } = await behind(t, (response, n) => answers[Math.min(n, 3) - 1](response), {
    timeoutMs: 500,
  });
  assert.deepEqual(await user.listSessions(), { sessions: [] });
});

test("an outage or a wrong URL never loads as an empty chat", async (t) => {
  const { user } = await behind(t, (response) => response.destroy(), { retries: 0 });
  await assert.rejects(user.session("s").load(), ConnectionError);
  const astray = new Threadkeep({ ...service, url: `${service.url}/wrong` }).user("ada");
  await assert.rejects(astray.session("s").load(), { code: "route_not_found" });
});

test("an abort ends the call with its own reason, even between attempts", async (t) => {
  const { user, seen } = await behind(t, (response) =>
    response.writeHead(429, { "retry-after": "9" }).end(),
  );
  await assert.rejects(user.listSessions({}, { signal: AbortSignal.timeout(1000) }), {
    name: "TimeoutError",
  });
  assert.equal(seen.length, 1);
});

test("a streamed import is sent once", async (t) => {
  const { user, seen } = await behind(t, (response) => response.writeHead(503).end());
  await assert.rejects(user.import(new Blob(["[]"]).stream()), { status: 503 });
  assert.equal(seen.length, 1);
});

test("an id that would address another route is refused before any request", () => {
  const threadkeep = new Threadkeep(service);
  const user = threadkeep.user("ada");
  for (const id of ["", ".", "..", undefined, null]) {
    assert.throws(() => threadkeep.user(id), /userId must be/);
    assert.throws(() => user.session(id), /sessionId must be/);
    assert.throws(() => user.session("s").messages.delete(id), /id must be/);
    assert.throws(() => user.memories.delete(id), /id must be/);
  }
});

test("ids and tags keep every character", async () => {
  for (const id of ["a/b", "a b+c", "100%", "%2e%2e", "?x=1&y#z", "缓存😀", "../..", "a\\b"]) {
    const user = new Threadkeep(service).user(id);
    await user.createSession({ sessionId: id, tags: [id], entries: [{ id, message: hello }] });
    const [{ userId, sessionId }] = (await user.listSessions({ tag: id })).sessions;
    assert.deepEqual(
      [userId, sessionId, (await user.session(id).messages.get(id)).id],
      [id, id, id],
    );
    assert.equal((await user.session(id).messages.truncate({ from: id })).removed, 1);
  }
});

test("a key that no header can carry is refused by name, and not quoted", async () => {
  assert.throws(() => new Threadkeep({ ...service, apiKey: "secret\nmore" }), {
    name: "TypeError",
    message: "apiKey must be printable ASCII",
  });
  const session = new Threadkeep(service).user("keys").session("s");
  await assert.rejects(session.delete({ idempotencyKey: "注文" }), /idempotencyKey must be/);
});
