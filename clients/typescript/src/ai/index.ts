export type { Prompt } from "./prompt.js";
export { rememberTool } from "./remember.js";
export { InvalidChatRequestError } from "./request.js";
export { loadChat, saveChat } from "./transcript.js";
export { beginTurn, type Turn, type TurnOptions } from "./turn.js";
