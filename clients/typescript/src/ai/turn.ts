import {
  createUIMessageStreamResponse,
  generateId,
  type TextStreamPart,
  type ToolSet,
  toUIMessageStream,
  type UIMessage,
  type UIMessageStreamOptions,
} from "ai";
import { ThreadkeepError, unlessMissing } from "../errors.js";
import type { SessionClient } from "../session.js";
import type { Context, ContextQuery } from "../types.js";
import { type Prompt, type PromptOptions, toPrompt } from "./prompt.js";
import { readRequest } from "./request.js";
import { hasContent, saveChat, toEntry } from "./transcript.js";

export interface TurnOptions<M extends UIMessage> extends PromptOptions<M> {
  /** The budget, and how much to recall. */
  context?: Omit<ContextQuery, "inline">;
}

type StreamOptions<M extends UIMessage> = Required<
  Pick<UIMessageStreamOptions<M>, "originalMessages" | "generateMessageId">
> & { onEnd: (event: { responseMessage: M }) => Promise<void> };

type ResponseOptions<M extends UIMessage> = Omit<
  UIMessageStreamOptions<M>,
  keyof StreamOptions<M> | "onFinish"
>;

export interface Turn<M extends UIMessage> {
  prompt: Prompt;
  context: Context<object>;
  /** Streams the result to `useChat`, and stores the reply when it ends or is stopped. */
  respond(
    result: { stream: ReadableStream<TextStreamPart<ToolSet>> },
    options?: ResponseOptions<M>,
  ): Response;
  /** In place of `respond`: spread these into a `toUIMessageStream` call of your own. */
  streamOptions: StreamOptions<M>;
}

/**
 * Stores what `useChat` sent (its list, or only the last message) and builds the model's prompt.
 * Send, edit, regenerate and tool approval all end the list with the message to answer.
 *
 * The reply's place is taken at once by an empty message, and filled when the stream ends. So a slow
 * or stopped reply cannot land after a later question, nor in a chat edited or deleted meanwhile.
 */
export async function beginTurn<M extends UIMessage = UIMessage>(
  session: SessionClient<object>,
  messages: M | M[],
  { context: query = {}, ...promptOptions }: TurnOptions<M> = {},
): Promise<Turn<M>> {
  const { last, unanswered, previousReply } = await readRequest(messages);
  const continues = last.role === "assistant";
  const reply: UIMessage = continues ? last : { id: generateId(), role: "assistant", parts: [] };

  async function saveReply(message: UIMessage): Promise<void> {
    await unlessMissing<unknown>(
      hasContent(message)
        ? session.messages.update(reply.id, { message })
        : session.messages.delete(reply.id),
    );
  }

  // Apart from the rewind below, which starting at one of these would drop another tab's turns.
  await saveChat(session, unanswered);
  const written = await session.messages.append({
    entries: (continues ? [last] : [last, reply]).map(toEntry),
    create: true,
    rewind: true,
    context: query,
  });

  let context = written.context;
  let prompt: Prompt;
  try {
    if (!context) throw new ThreadkeepError(written.contextError!);
    // An unfinished reply may be further along in the browser, which runs tools and saw the stream.
    if (
      previousReply &&
      hasContent(previousReply) &&
      context.repairs.some(({ id }) => id === previousReply.id)
    ) {
      await session.messages.update(previousReply.id, { message: previousReply });
      context = await session.context(query);
    }
    prompt = await toPrompt(context, promptOptions);
  } catch (error) {
    await saveReply(reply);
    throw error;
  }

  const streamOptions: StreamOptions<M> = {
    originalMessages: [last],
    generateMessageId: () => reply.id,
    onEnd: ({ responseMessage }) => saveReply(responseMessage),
  };
  return {
    prompt,
    context,
    streamOptions,
    respond: ({ stream }, options) =>
      createUIMessageStreamResponse({
        stream: toUIMessageStream({
          stream,
          tools: promptOptions.tools,
          ...options,
          ...streamOptions,
        }),
      }),
  };
}
