import assert from "node:assert/strict";
import { json, text } from "node:stream/consumers";
import { after, test } from "node:test";
import { Threadkeep, unlessMissing } from "threadkeep";
import { startService } from "../../../tests/node/service.js";

const service = await startService();
after(service.stop);

const requests = [];
const threadkeep = new Threadkeep({
  ...service,
  fetch(url, request) {
    requests.push(`${request.method} ${new URL(url).pathname}`);
    return fetch(url, request);
  },
});
const said = (content) => ({ role: "user", content });
const numbered = (count) => Array.from({ length: count }, (_, n) => said(`${n}`));

test("a session that doesn't exist loads as empty, and saving after a window appends", async () => {
  const session = threadkeep.user("window").session("s");
  assert.deepEqual(await session.load(), []);
  assert.deepEqual((await session.context()).messages, []);
  assert.deepEqual(await Array.fromAsync(session.messages.iterate()), []);
  await session.save(numbered(60));
  assert.deepEqual(await session.load(), numbered(60).slice(10));
  await session.save([said("60")]);
  assert.deepEqual(await session.load({ limit: 100 }), numbered(61));
});

test("a session is created, changed, forked, archived and deleted", async () => {
  const user = threadkeep.user("sessions");
  const { sessionId, revision } = await user.createSession({ title: "A", messages: numbered(2) });
  const session = user.session(sessionId);
  assert.equal((await session.update({ title: "B" }, { ifRevision: revision })).title, "B");
  await assert.rejects(session.update({ title: "C" }, { ifRevision: revision }), {
    status: 409,
    code: "revision_mismatch",
  });
  await session.fork({ sessionId: "copy" });
  assert.deepEqual(await user.session("copy").load(), numbered(2));
  assert.equal((await session.archive()).archived, true);
  assert.equal((await session.restore()).archived, false);
  await session.delete();
  assert.equal(await unlessMissing(session.get()), undefined);
});

test("messages are replaced, read, changed and removed", async () => {
  const session = threadkeep.user("messages").session("s");
  const { ids } = await session.messages.replace({ messages: numbered(4) });
  await session.messages.update(ids[0], { message: said("zero"), meta: { vote: 1 } });
  assert.deepEqual((await session.messages.get(ids[0])).meta, { vote: 1 });
  await session.messages.delete(ids[1]);
  assert.equal((await session.messages.truncate({ last: 1 })).entries[0].id, ids[3]);
  assert.deepEqual(await session.load(), [said("zero"), said("2")]);
});

test("the context holds the window and the summary", async () => {
  const session = threadkeep.user("context").session("s");
  await session.save(numbered(60));
  await session.setSummary({ text: "They counted.", throughSeq: 10 });
  const { system, messages } = await session.context({ maxMessages: 2, stable: false });
  assert.match(system, /They counted/);
  assert.deepEqual(messages, [said("58"), said("59")]);
  await assert.rejects(session.summarize(), /THREADKEEP_LLM|llm\./);
});

test("iterators walk every page", async () => {
  const user = threadkeep.user("pages");
  for (const { content } of numbered(5)) {
    await user.session(content).save(numbered(5));
    await user.memories.create({ text: content });
  }
  const all = ["0", "1", "2", "3", "4"];
  const walk = (items, pick) => Array.fromAsync(items, pick);
  assert.deepEqual(
    (await walk(user.iterateSessions({ limit: 2 }), (s) => s.sessionId)).sort(),
    all,
  );
  assert.deepEqual((await walk(user.memories.iterate({ limit: 2 }), (m) => m.text)).sort(), all);
  assert.deepEqual(
    await walk(user.session("0").messages.iterate({ limit: 2 }), (e) => e.message.content),
    all,
  );
});

test("a memory is stored, changed, found and deleted", async () => {
  const user = threadkeep.user("memories");
  const { id } = await user.memories.create({ text: "Likes tea." });
  await user.memories.put(id, { text: "Likes coffee." });
  assert.equal((await user.memories.get(id)).text, "Likes coffee.");
  assert.equal((await user.search({ query: "coffee" })).hits[0].id, id);
  await user.memories.delete(id);
  assert.deepEqual((await user.memories.list()).memories, []);
});

test("an export imports again as text, as a blob and as a stream", async () => {
  const source = threadkeep.user("source");
  await source.session("s").save(numbered(3));
  assert.equal((await json(await source.session("s").export())).sessionId, "s");
  const file = await text(await source.export());
  const target = threadkeep.user("target");
  for (const upload of [file, new Blob([file]), await source.export()]) {
    assert.equal((await target.import(upload, { onConflict: "replace" })).imported, 1);
    assert.deepEqual(await target.session("s").load(), numbered(3));
    assert.deepEqual(await target.erase(), { sessions: 1, memories: 0 });
  }
});

test("the tests above reached every user route of the spec, but those for OpenAI's own client", async () => {
  await threadkeep.ready();
  const { paths } = await (await fetch(`${service.url}/openapi.json`)).json();
  const routes = Object.entries(paths)
    .filter(([path]) => path.startsWith("/v1/users/") && !path.includes("/openai/"))
    .flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
    );
  const reached = (route) =>
    requests.some((request) => new RegExp(`^${route.replace(/{\w+}/g, "[^/]+")}$`).test(request));
  assert.ok(routes.length > 0);
  assert.deepEqual(
    routes.filter((route) => !reached(route)),
    [],
  );
});
