import assert from "node:assert/strict";
import { after, beforeEach, afterEach, test } from "node:test";
import { isToolUIPart } from "ai";
import { Threadkeep } from "threadkeep";
import { beginTurn, loadChat, saveChat } from "threadkeep/ai";
import { chatApp, say, texts, userMessage } from "./chat-app.js";
import { FOREVER, startModel } from "../../../tests/node/model.js";
import { startService } from "../../../tests/node/service.js";
import { eventually } from "../../../tests/node/waiting.js";

const service = await startService();
after(service.stop);

let user, model, app, tab;
beforeEach(async () => {
  user = new Threadkeep(service).user(crypto.randomUUID());
  model = await startModel();
  app = chatApp(user, model);
  tab = await app.open();
});
afterEach(() => model.stop());

const assertStoredAsShown = async () =>
  assert.deepEqual(await loadChat(app.session), JSON.parse(JSON.stringify(tab.messages)));
const lastCall = () => tab.lastMessage.parts.findLast(isToolUIPart);
const shows = (text) => eventually(() => texts(tab.messages).at(-1) === text);

/** Sends a question whose reply begins, then waits to be let go. */
async function askSlowly(text) {
  const { promise: hold, resolve } = Promise.withResolvers();
  model.will({ text: "slow", hold });
  const sent = tab.sendMessage({ text });
  await shows("slow");
  return async () => {
    resolve();
    await sent;
    assert.ifError(tab.error);
  };
}

test("a chat that doesn't exist loads as empty, and loading doesn't create it", async () => {
  assert.deepEqual(tab.messages, []);
  assert.deepEqual(await loadChat(app.session, { limit: 5 }), []);
  assert.deepEqual((await user.listSessions()).sessions, []);
});

test("what is stored is what the browser shows, tools and reasoning included", async () => {
  await say(tab, "hi");
  model.will(
    {
      reasoning: "two cities",
      calls: [
        ["weather", { city: "Paris" }],
        ["weather", { city: "Atlantis" }],
      ],
    },
    { text: "Warm in Paris." },
  );
  await say(tab, "weather?", "thanks");
  await assertStoredAsShown();
  assert.deepEqual(
    model.prompts.at(-1).map(({ role }) => role),
    ["user", "assistant", "user", "assistant", "tool", "tool", "assistant", "user"],
  );
});

test("an edit replaces the message and drops what followed", async () => {
  await say(tab, "one", "two", "three");
  await tab.sendMessage({ text: "2", messageId: tab.messages[2].id });
  assert.deepEqual(await app.stored(), ["one", "Re: one", "2", "Re: 2"]);
  assert.deepEqual(model.lastPrompt(), ["user: one", "assistant: Re: one", "user: 2"]);
  await assertStoredAsShown();
});

test("regenerating replaces the last reply, or an earlier one and what followed", async () => {
  await say(tab, "one", "two");
  model.will({ text: "again" }, { text: "anew" });
  await tab.regenerate();
  assert.deepEqual(await app.stored(), ["one", "Re: one", "two", "again"]);
  await tab.regenerate({ messageId: tab.messages[1].id });
  assert.deepEqual(await app.stored(), ["one", "anew"]);
  await assertStoredAsShown();
});

for (const approved of [true, false]) {
  test(`a tool call ${approved ? "approved" : "denied"} after a reload continues the same reply`, async () => {
    model.will({ calls: [["remember", { text: "Likes tea." }]] }, { text: "Fine." });
    await say(tab, "I like tea");
    tab = await app.open();
    await tab.addToolApprovalResponse({ id: lastCall().approval.id, approved });
    await shows("Fine.");
    await eventually(() => tab.status === "ready");
    assert.equal(lastCall().state, approved ? "output-available" : "output-denied");
    await say(tab, "next");
    await assertStoredAsShown();
    assert.equal(tab.messages.length, 4);
    const { memories } = await user.memories.list();
    assert.deepEqual(
      memories.map(({ text }) => text),
      approved ? ["Likes tea."] : [],
    );
  });
}

for (const call of [
  ["remember", { text: "x" }],
  ["locate", {}],
]) {
  test(`an unanswered call of ${call[0]} is stored, and left out of later prompts`, async () => {
    model.will({ text: "Wait.", calls: [call] });
    await say(tab, "one", "never mind", "three");
    await assertStoredAsShown();
    assert.ok(model.prompts.at(-1).every((message) => !message.tool_calls));
  });
}

test("a tool result from the browser is kept when the next question carries it", async () => {
  model.will({ calls: [["locate", {}]] });
  await say(tab, "where am I?");
  await tab.addToolOutput({ tool: "locate", toolCallId: lastCall().toolCallId, output: "Oslo" });
  await say(tab, "and now?");
  assert.ok(model.lastPrompt().includes("tool: Oslo"));
  await assertStoredAsShown();
});

test("a stopped reply is kept as far as it got", async () => {
  await askSlowly("one");
  await tab.stop();
  await eventually(async () => assert.deepEqual(await app.stored(), ["one", "slow"]));
  await say(tab, "two");
  assert.deepEqual(model.lastPrompt(), ["user: one", "assistant: slow", "user: two"]);
});

test("a stop in the middle of a tool call leaves a valid prompt", async () => {
  model.will({ text: "Looking.", calls: [["weather", { city: "Paris" }]], hold: FOREVER });
  void tab.sendMessage({ text: "one" });
  await eventually(() => lastCall() !== undefined);
  await tab.stop();
  await say(tab, "two");
  assert.deepEqual(await app.stored(), ["one", "Looking.", "two", "Re: two"]);
});

test("a slow reply keeps its place ahead of another tab's question", async () => {
  const finish = await askSlowly("one");
  await say(await app.open(), "two");
  await finish();
  assert.deepEqual(await app.stored(), ["one", "slow", "two", "Re: two"]);
});

test("a slow reply doesn't land after its question was edited", async () => {
  const finish = await askSlowly("one");
  const other = await app.open();
  await other.sendMessage({ text: "1", messageId: other.messages[0].id });
  await finish();
  assert.deepEqual(await app.stored(), ["1", "Re: 1"]);
});

test("a slow reply doesn't bring back a deleted chat", async () => {
  const finish = await askSlowly("one");
  await app.session.delete();
  await finish();
  assert.deepEqual((await user.listSessions()).sessions, []);
});

test("a tab that is behind drops nothing that another tab added", async () => {
  await saveChat(app.session, [userMessage("one")]);
  const behind = await app.open();
  await say(await app.open(), "two");
  await say(behind, "three");
  assert.deepEqual(await app.stored(), ["one", "two", "Re: two", "three", "Re: three"]);
});

test("a failed model call keeps the question and no empty reply", async () => {
  model.will({ status: 400 });
  await tab.sendMessage({ text: "one" });
  await eventually(async () => assert.deepEqual(texts(await app.session.load()), ["one"]));
  await tab.regenerate();
  assert.deepEqual(await app.stored(), ["one", "Re: one"]);
});

test("a question whose request never arrived is stored with the next one", async () => {
  tab.messages = [userMessage("lost")];
  await say(tab, "two");
  assert.deepEqual(await app.stored(), ["lost", "two", "Re: two"]);
});

test("a tab that loaded only a window leaves the older messages alone", async () => {
  const old = Array.from({ length: 1200 }, (_, n) => userMessage(`m${n}`));
  await saveChat(app.session, old);
  tab = await app.open({ limit: 2 });
  await say(tab, "new");
  await saveChat(app.session, tab.messages);
  assert.deepEqual(await app.stored(), [...texts(old), "new", "Re: new"]);
});

test("the app's instructions, the session's prompt and a stored system message all reach the model", async () => {
  await user.createSession({ sessionId: "chat", systemPrompt: "Session." });
  await saveChat(app.session, [{ ...userMessage("Stored."), role: "system" }]);
  await say(await chatApp(user, model, { instructions: "App." }).open(), "hi");
  assert.deepEqual(model.lastPrompt(), ["system: App.\n\nSession.", "system: Stored.", "user: hi"]);
});

test("a memory is recalled into the prompt, and not into the transcript", async () => {
  await user.memories.create({ text: "The user drinks oolong tea." });
  await say(await chatApp(user, model, { context: { recall: 2 } }).open(), "which tea?");
  assert.match(model.lastPrompt()[0], /oolong tea[^]*which tea\?$/);
  assert.deepEqual(await app.stored(), ["which tea?", "Re: which tea?"]);
});

test("a question over the budget is kept, and the error says what it needs", async () => {
  const turn = beginTurn(app.session, userMessage("m", "word ".repeat(200)), {
    context: { maxTokens: 50 },
  });
  await assert.rejects(
    turn,
    ({ code, problem }) => code === "budget_too_small" && problem.neededTokens > 200,
  );
  assert.equal((await app.session.load()).length, 1);
});

test("a request that the SDK could not read again is refused, and nothing is stored", async () => {
  const badFile = {
    id: "m",
    role: "user",
    parts: [{ type: "file", mediaType: "image/png", url: "no url" }],
  };
  const system = { ...userMessage("m"), role: "system" };
  for (const sent of [
    undefined,
    [],
    [null, null],
    "hi",
    { role: "user", content: "hi" },
    badFile,
    system,
  ]) {
    await assert.rejects(beginTurn(app.session, sent), { name: "InvalidChatRequestError" });
  }
  assert.deepEqual((await user.listSessions()).sessions, []);
});

test("a chat of plain text messages carries on in useChat; other shapes are refused by name", async () => {
  await app.session.save([
    { role: "user", content: "one" },
    { role: "assistant", content: "two" },
  ]);
  const turn = await beginTurn(app.session, [
    ...(await loadChat(app.session)),
    userMessage("three"),
  ]);
  assert.deepEqual(
    turn.prompt.messages.map(({ content }) => content[0].text),
    ["one", "two", "three"],
  );
  await app.session.save([{ role: "tool", tool_call_id: "c", content: "x" }]);
  await assert.rejects(loadChat(app.session), /neither a UIMessage nor plain text/);
});
