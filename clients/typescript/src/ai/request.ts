import { convertToModelMessages, type UIMessage, validateUIMessages } from "ai";

/** What the browser sent cannot start a turn. Nothing was stored; answer 400. */
export class InvalidChatRequestError extends Error {
  override readonly name = "InvalidChatRequestError";
}

/** The part of a `useChat` request that can hold news. Older history is the store's to tell. */
export interface ChatRequest<M> {
  /** The message to answer: new, edited, sent again, or a reply whose tool calls were answered. */
  last: M;
  /** User messages just before it, which are not stored if their own request failed. */
  unanswered: M[];
  /** The browser's copy of the reply before those. */
  previousReply: M | undefined;
}

export async function readRequest<M extends UIMessage>(sent: M | M[]): Promise<ChatRequest<M>> {
  const earlier = Array.isArray(sent) ? [...sent] : [sent];
  const last = earlier.pop() as M;
  try {
    const boundary = earlier.findLastIndex((message) => message.role !== "user");
    const unanswered = earlier.slice(boundary + 1);
    const previousReply = earlier[boundary]?.role === "assistant" ? earlier[boundary] : undefined;
    // Once stored, a message that the SDK cannot read would break every later turn of the chat.
    const messages = [...(previousReply ? [previousReply] : []), ...unanswered, last];
    await convertToModelMessages(await validateUIMessages({ messages }));
    if (last.role === "system") throw new Error("a system message is not taken from the browser");
    return { last, unanswered, previousReply };
  } catch (cause) {
    // The SDK's own text quotes the messages, so it stays out of ours.
    throw new InvalidChatRequestError(
      "`messages` must be UIMessages, the last of them from the user or the assistant",
      { cause },
    );
  }
}
