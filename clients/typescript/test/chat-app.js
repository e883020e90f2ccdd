import assert from "node:assert/strict";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  isStepCount,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  modelMessageSchema,
  streamText,
  tool,
  validateUIMessages,
} from "ai";
import { beginTurn, loadChat, rememberTool } from "threadkeep/ai";
import { z } from "zod";

/**
 * An app on the real SDK: the `Chat` class that `useChat` wraps, joined to a route handler.
 * Each context that the handler gets must pass the SDK's validation of UI and of model messages.
 */
export function chatApp(user, model, turnOptions = {}) {
  const session = user.session("chat");
  const turns = [];
  const tools = {
    remember: rememberTool(user),
    weather: tool({
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => {
        if (city === "Atlantis") throw new Error("no such city");
        return { city, celsius: 21 };
      },
    }),
    // Without `execute`, it is the browser that answers.
    locate: tool({ inputSchema: z.object({}) }),
  };

  async function route(_url, { body, signal }) {
    const turn = await beginTurn(session, JSON.parse(body).messages, { tools, ...turnOptions });
    turns.push(turn);
    await validateUIMessages({ messages: turn.context.messages, tools });
    z.array(modelMessageSchema).parse(turn.prompt.messages);
    const result = streamText({
      model: createOpenAICompatible({ name: "scripted", baseURL: model.url })("scripted"),
      ...turn.prompt,
      tools,
      toolApproval: { remember: "user-approval" },
      stopWhen: isStepCount(10),
      abortSignal: signal,
      onError: () => {},
    });
    return turn.respond(result, { onError: (error) => error.message });
  }

  /** A browser tab. */
  async function open(load) {
    return new Chat({
      messages: await loadChat(session, load),
      transport: new DefaultChatTransport({ fetch: route }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    });
  }

  return { session, turns, open, stored: async () => texts(await loadChat(session)) };
}

export async function say(tab, ...lines) {
  for (const text of lines) {
    await tab.sendMessage({ text });
    assert.ifError(tab.error);
  }
}

export function texts(messages) {
  return messages.map(({ parts }) =>
    parts.map((part) => (part.type === "text" ? part.text : "")).join(""),
  );
}

export function userMessage(id, text = id) {
  return { id, role: "user", parts: [{ type: "text", text }] };
}
