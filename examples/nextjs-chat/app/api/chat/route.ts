import { isStepCount, streamText, type UIMessage } from "ai";
import { beginTurn, InvalidChatRequestError, rememberTool } from "threadkeep/ai";
import { z } from "zod";
import { explainModelFailure, explainServiceFailure } from "@/lib/failure";
import { model } from "@/lib/model";
import { currentUser } from "@/lib/threadkeep";

// `beginTurn` checks the messages.
const chatRequest = z.object({ id: z.string().regex(/[^.]/), messages: z.custom<UIMessage[]>() });

export async function POST(request: Request): Promise<Response> {
  if (!model) return new Response("No model is set. See .env.example.", { status: 503 });

  const body = chatRequest.safeParse(await request.json().catch(() => null));
  if (!body.success) return new Response(z.prettifyError(body.error), { status: 400 });
  const { id, messages } = body.data;
  const user = await currentUser();
  const tools = { remember: rememberTool(user) };
  try {
    // Chats share only what the visitor allowed. `context.recall` would search their messages too.
    const { memories } = await user.memories.list({ limit: 100 });
    const facts = memories.map(({ text }) => `You remember of the user: ${text}`);
    const turn = await beginTurn(user.session(id), messages, {
      instructions: ["You are a helpful assistant. Answer in Markdown.", ...facts].join("\n"),
      context: { maxTokens: 16_000 },
      tools,
    });
    const result = streamText({
      model,
      ...turn.prompt,
      tools,
      toolApproval: { remember: "user-approval" },
      stopWhen: isStepCount(5),
      abortSignal: request.signal,
    });
    return turn.respond(result, { onError: explainModelFailure });
  } catch (error) {
    if (error instanceof InvalidChatRequestError)
      return new Response(error.message, { status: 400 });
    return new Response(explainServiceFailure(error), { status: 502 });
  }
}
