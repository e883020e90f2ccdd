import { simulateReadableStream, streamText, type UIMessage } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { Threadkeep } from "threadkeep";
import { beginTurn, loadChat } from "threadkeep/ai";

const model = new MockLanguageModelV4({
  doStream: {
    stream: simulateReadableStream({
      chunks: [
        { type: "text-start", id: "t" },
        { type: "text-delta", id: "t", delta: "hi" },
        { type: "text-end", id: "t" },
      ],
    }),
  },
});
const session = new Threadkeep().user("ada").session("ai");
const question: UIMessage = { id: "m1", role: "user", parts: [{ type: "text", text: "hello" }] };

const turn = await beginTurn(session, [question]);
await turn.respond(streamText({ model, ...turn.prompt })).text();

const parts = (await loadChat(session)).flatMap((message) => message.parts);
console.log(parts.flatMap((part) => (part.type === "text" ? part.text : [])).join(" / "));
