import { Threadkeep } from "threadkeep";

interface ChatMessage {
  role: string;
  content: string;
}

const session = new Threadkeep().user("ada").session<ChatMessage>("core");
await session.save([{ role: "user", content: "hello" }]);
const { messages } = await session.context();
console.log(messages.map(({ content }) => content).join());

export function misuses(): void {
  // @ts-expect-error: the message lacks `content`.
  void session.save([{ role: "user" }]);
  // @ts-expect-error: no such parameter.
  void session.context({ maxToken: 1 });
}
