import { Threadkeep } from "threadkeep";
import { beginTurn } from "threadkeep/ai";

const session = new Threadkeep().user("ada").session("ai");
const turn = await beginTurn(session, [
  { id: "m1", role: "user", parts: [{ type: "text", text: "hello" }] },
]);
console.log(turn.prompt.messages.map(({ role }) => role).join());
