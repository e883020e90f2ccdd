import type { UIMessage } from "ai";
import type { SessionClient } from "../session.js";
import type { Entry, Message, NewEntry } from "../types.js";

const LARGEST_WRITE = 1000;

/** The messages for `useChat`: all of them, or the newest `limit`. A chat that doesn't exist has none. */
export async function loadChat<M extends UIMessage = UIMessage>(
  session: SessionClient<object>,
  { limit }: { limit?: number } = {},
): Promise<M[]> {
  return (await readEntries(session, limit))
    .map(({ id, message }) => ({ ...withParts<M>(message), id }) as M)
    .filter(hasContent);
}

/** Appends the messages that are new and updates those that are stored, by id. It removes none. */
export async function saveChat(
  session: SessionClient<object>,
  messages: UIMessage[],
): Promise<void> {
  for (let start = 0; start < messages.length; start += LARGEST_WRITE) {
    const entries = messages.slice(start, start + LARGEST_WRITE).map(toEntry);
    await session.messages.append({ entries, create: true });
  }
}

export function toEntry(message: UIMessage): NewEntry<UIMessage> {
  return { id: message.id, message };
}

/** False for a reply that is still to come, or that ended before its first word. */
export function hasContent({ parts }: UIMessage): boolean {
  return parts.some((part) =>
    part.type === "text" ? part.text !== "" : part.type !== "step-start",
  );
}

/** A stored message as the SDK reads it. Plain `{role, content}` text, as imports bring, gets parts. */
export function withParts<M extends UIMessage>(message: object): Omit<M, "id"> {
  const { role, parts, content, tool_calls: calls } = message as Message;
  if (role === "user" || role === "assistant" || role === "system") {
    if (Array.isArray(parts)) return message as M;
    if (typeof content === "string" && !(Array.isArray(calls) && calls.length > 0)) {
      return { role, parts: [{ type: "text", text: content }] } as M;
    }
  }
  throw new TypeError(
    "this session holds a message that is neither a UIMessage nor plain text; " +
      "read it with session.load() or session.context()",
  );
}

async function readEntries(
  session: SessionClient<object>,
  limit?: number,
): Promise<Entry<object>[]> {
  if (limit !== undefined) return (await session.messages.list({ limit })).entries;
  const entries = [];
  for await (const entry of session.messages.iterate()) entries.push(entry);
  return entries;
}
