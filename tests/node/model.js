import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * An OpenAI-compatible model that plays the replies queued with `will`, and otherwise echoes.
 * A reply is `{text, reasoning, calls: [[name, input]], hold, status}`; `hold` is a promise that
 * keeps the stream open. Like OpenAI, it refuses a prompt whose calls and results don't pair up.
 */
export async function startModel() {
  const replies = [];
  const prompts = [];
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    prompts.push(messages);
    const fault = findFault(messages);
    const reply = fault
      ? { status: 400 }
      : (replies.shift() ?? { text: `Re: ${textOf(messages.at(-1)).split("\n").at(-1)}` });
    if (reply.status) {
      response.writeHead(reply.status, { "content-type": "application/json" });
      response.end(JSON.stringify({ error: { message: fault ?? "scripted failure" } }));
    } else {
      await stream(response, reply);
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    prompts,
    will: (...more) => replies.push(...more),
    lastPrompt: () => prompts.at(-1).map((message) => `${message.role}: ${textOf(message)}`),
    stop: () => server.close().closeAllConnections(),
  };
}

export const FOREVER = new Promise(() => {});

function textOf({ content }) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : (content ?? "");
}

function findFault(messages) {
  const open = new Set();
  for (const message of messages) {
    if (message.role === "tool") {
      if (!open.delete(message.tool_call_id)) return "a tool result without its call";
      continue;
    }
    if (open.size > 0) return "a tool call without its result";
    if (!message.tool_calls && textOf(message) === "") return "an empty message";
    for (const call of message.tool_calls ?? []) open.add(call.id);
  }
  return open.size > 0 ? "a tool call without its result" : undefined;
}

async function stream(response, { text = "", reasoning, calls = [], hold }) {
  const send = (delta, reason = null) =>
    response.write(
      `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: reason }] })}\n\n`,
    );
  response.writeHead(200, { "content-type": "text/event-stream" });
  send({ role: "assistant", reasoning_content: reasoning });
  for (const content of text.match(/\S+\s*/g) ?? []) send({ content });
  for (const [index, [name, input]] of calls.entries()) {
    const call = { name, arguments: JSON.stringify(input) };
    send({ tool_calls: [{ index, id: crypto.randomUUID(), type: "function", function: call }] });
  }
  await hold;
  send({}, calls.length > 0 ? "tool_calls" : "stop");
  response.end("data: [DONE]\n\n");
}
