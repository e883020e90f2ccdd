import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import {
  convertToModelMessages,
  isStepCount,
  isToolUIPart,
  modelMessageSchema,
  streamText,
  tool,
  validateUIMessages,
} from "ai";
import { Threadkeep } from "threadkeep";
import { z } from "zod";
import { chatApp, say } from "./chat-app.js";
import { FOREVER, startModel } from "../../../tests/node/model.js";
import { startService } from "../../../tests/node/service.js";
import { eventually } from "../../../tests/node/waiting.js";

const service = await startService();
const model = await startModel();
after(service.stop);
after(model.stop);
const threadkeep = new Threadkeep(service);
const llm = createOpenAICompatible({ name: "scripted", baseURL: model.url })("scripted");
const weather = (city) => ["weather", { city }];

/** Every distinct context of the session, over all window sizes and a sweep of budgets. */
async function contextsOf(session) {
  const { messageCount, tokenCount } = await session.get();
  const limits = [];
  for (let maxMessages = 1; maxMessages <= messageCount; maxMessages++)
    limits.push({ maxMessages });
  for (let maxTokens = 10; maxTokens < tokenCount + 20; maxTokens += 10) limits.push({ maxTokens });
  const found = new Map();
  for (const limit of limits) {
    for (const more of [{ stable: true }, { stable: false }, { maxResultTokens: 16 }]) {
      try {
        const { messages } = await session.context({ ...limit, ...more });
        found.set(JSON.stringify(messages), messages);
      } catch (error) {
        assert.equal(error.code, "budget_too_small", error.message);
      }
    }
  }
  return [...found.values()];
}

/** The SDK checks the schema and that every call has a result; then the model checks the pairing. */
async function assertAccepted(messages) {
  z.array(modelMessageSchema).parse(messages);
  assert.equal(messages[0].role, "user");
  assert.match(await streamText({ model: llm, messages }).text, /^Re:/);
}

test("every context of a useChat conversation passes the SDK's validation", async (t) => {
  const app = chatApp(threadkeep.user("ui"), model);
  const tab = await app.open();
  const lastCall = () => tab.lastMessage.parts.findLast(isToolUIPart);

  model.will(
    { reasoning: "Both at once.", calls: [weather("Paris"), weather("Atlantis")] },
    { text: "One more.", calls: [weather("Rome ".repeat(40))] },
    { text: "Warm." },
  );
  await say(tab, "parallel and failing calls");
  for (const approved of [true, false]) {
    model.will({ calls: [["remember", { text: "Likes tea." }]] }, { text: "Noted." });
    await say(tab, "approval");
    await tab.addToolApprovalResponse({ id: lastCall().approval.id, approved });
    await eventually(() => tab.status === "ready" && lastCall().state.startsWith("output"));
  }
  model.will(
    { calls: [["remember", { text: "Ignored." }]] },
    { reasoning: "Ask.", calls: [["locate", {}], weather("Oslo")] },
  );
  await say(tab, "an approval never given", "a browser tool never answered");
  model.will({ reasoning: "Hm.", calls: [weather("Bern")], hold: FOREVER });
  void tab.sendMessage({ text: "stopped" });
  await eventually(() => lastCall()?.input?.city === "Bern");
  await tab.stop();
  model.will(
    { reasoning: "Only thoughts." },
    { calls: [["weather", { town: 1 }]] },
    { text: "Oops." },
  );
  await say(tab, "no answer", "bad arguments", "the end");

  const contexts = await contextsOf(app.session);
  for (const messages of contexts) {
    await assertAccepted(await convertToModelMessages(await validateUIMessages({ messages })));
  }
  assert.ok(contexts.length >= 9);
  t.diagnostic(`${contexts.length} distinct contexts`);
});

test("every context of a ModelMessage conversation passes the SDK's validation", async (t) => {
  const session = threadkeep.user("core").session("chat");
  const tools = {
    weather: tool({ inputSchema: z.object({ city: z.string() }), execute: async (input) => input }),
    locate: tool({ inputSchema: z.object({}) }),
  };
  model.will(
    { reasoning: "Both.", calls: [weather("Paris"), weather("Rome ".repeat(40))] },
    { text: "Warm." },
    { text: "Where?", calls: [["locate", {}], weather("Oslo")] },
    { text: "Fine." },
    { calls: [weather("Bern")] },
    { calls: [weather("Graz")] },
    { text: "Cold." },
  );
  for (const content of ["parallel", "abandoned", "plain", "steps"]) {
    const { context } = await session.messages.append({
      messages: [{ role: "user", content }],
      create: true,
      context: {},
    });
    const result = streamText({
      model: llm,
      messages: context.messages,
      tools,
      stopWhen: isStepCount(5),
    });
    await session.save(await result.responseMessages);
  }

  const contexts = await contextsOf(session);
  for (const messages of contexts) await assertAccepted(messages);
  assert.ok(contexts.length >= 4);
  t.diagnostic(`${contexts.length} distinct contexts`);
});
