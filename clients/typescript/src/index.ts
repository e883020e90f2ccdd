export { Threadkeep } from "./client.js";
export { ConnectionError, ThreadkeepError, unlessMissing } from "./errors.js";
export type { MemoriesClient } from "./memories.js";
export type { MessagesClient } from "./messages.js";
export type { components, operations, paths } from "./schema.js";
export type { SessionClient } from "./session.js";
export type { CallOptions, ClientOptions, Upload } from "./transport.js";
export type * from "./types.js";
export type { UserClient } from "./user.js";
