import { convertToModelMessages, type ModelMessage, type UIMessage } from "ai";
import type { Context } from "../types.js";
import { withParts } from "./transcript.js";

export interface PromptOptions<M extends UIMessage> extends NonNullable<
  Parameters<typeof convertToModelMessages<M>>[1]
> {
  /** Goes ahead of the session's own prompt and summary, which the same option of `streamText` would replace. */
  instructions?: string;
}

/** Settings to spread into `streamText` or `generateText`. */
export interface Prompt {
  instructions: string | undefined;
  messages: ModelMessage[];
  allowSystemInMessages: true;
}

export async function toPrompt<M extends UIMessage>(
  context: Context<object>,
  { instructions, ...conversion }: PromptOptions<M>,
): Promise<Prompt> {
  const messages = context.messages.map(withParts<M>);
  const newest = messages.findLastIndex((message) => message.role === "user");
  const question = messages[newest];
  // Recalled text differs on every turn, so it goes late, where it leaves the cached prefix whole.
  if (question && context.recalled.length > 0) {
    const notes = context.recalled.map((hit) => `- ${JSON.stringify(hit.text)}`);
    const text = ["Recalled from earlier, in case it helps:", ...notes, "", ""].join("\n");
    messages[newest] = { ...question, parts: [{ type: "text", text }, ...question.parts] };
  }
  return {
    instructions: [instructions, context.system].filter(Boolean).join("\n\n") || undefined,
    messages: await convertToModelMessages<M>(messages, conversion),
    // Only server code can have stored one: `beginTurn` takes none from the browser.
    allowSystemInMessages: true,
  };
}
