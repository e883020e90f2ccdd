// Names for the generated types, found by route. `M` stands in for the spec's opaque message.
import type { components, paths } from "./schema.js";

type USER = "/v1/users/{userId}";
type SESSION = `${USER}/sessions/{sessionId}`;
type MESSAGES = `${SESSION}/messages`;

type Json<Part> =
  NonNullable<Part> extends { content: { "application/json": infer T } } ? T : never;
type Query<Op extends { parameters: { query?: object } }> = NonNullable<Op["parameters"]["query"]>;
type Body<Op extends { requestBody?: object }> = NonNullable<Json<Op["requestBody"]>>;
type Answer<Op extends { responses: { 200: object } }> = Json<Op["responses"][200]>;
type With<Base, Fields> = Omit<Base, keyof Fields> & Fields;

/** Any JSON object. */
export type Message = Record<string, unknown>;
export type Problem = components["schemas"]["Problem"];

export type Entry<M = Message> = With<components["schemas"]["Entry"], { message: M }>;
export type NewEntry<M = Message> = With<components["schemas"]["NewEntry"], { message: M }>;
type Batch<M> = { messages?: M[]; entries?: NewEntry<M>[] };

export type Session = components["schemas"]["Session"];
export type NewSession = With<Body<paths[`${USER}/sessions`]["post"]>, Batch<object>>;
export type SessionsQuery = Query<paths[`${USER}/sessions`]["get"]>;
export type SessionPage = Answer<paths[`${USER}/sessions`]["get"]>;
export type SessionQuery = Query<paths[SESSION]["get"]>;
export type SessionWithEntries<M = Message> = With<
  Answer<paths[SESSION]["get"]>,
  { entries: Entry<M>[] }
>;
export type SessionPatch = Body<paths[SESSION]["patch"]>;
export type SessionPatchQuery = Query<paths[SESSION]["patch"]>;
export type NewSummary = Body<paths[`${SESSION}/summary`]["put"]>;
export type Fork = Body<paths[`${SESSION}/fork`]["post"]>;

export type Append<M = Message> = With<Body<paths[MESSAGES]["post"]>, Batch<M>>;
export type Replace<M = Message> = With<Body<paths[MESSAGES]["put"]>, Batch<M>>;
export type Written<M = Message> = With<Answer<paths[MESSAGES]["post"]>, { context?: Context<M> }>;
export type MessagesQuery = Query<paths[MESSAGES]["get"]>;
export type EntryPage<M = Message> = With<Answer<paths[MESSAGES]["get"]>, { entries: Entry<M>[] }>;
export type RemoveQuery = Query<paths[MESSAGES]["delete"]>;
export type Removed<M = Message> = With<
  Answer<paths[MESSAGES]["delete"]>,
  { entries?: Entry<M>[] }
>;
export type EntryPatch<M = Message> = With<
  Body<paths[`${MESSAGES}/{messageId}`]["patch"]>,
  { message?: M }
>;

export type ContextQuery = Query<paths[`${SESSION}/context`]["get"]>;
export type Context<M = Message> = With<
  Answer<paths[`${SESSION}/context`]["get"]>,
  { messages: M[]; /** `null` while the session doesn't exist. */ version: string | null }
>;

export type Memory = components["schemas"]["Memory"];
export type NewMemory = Body<paths[`${USER}/memories`]["post"]>;
export type MemoriesQuery = Query<paths[`${USER}/memories`]["get"]>;
export type MemoryPage = Answer<paths[`${USER}/memories`]["get"]>;
export type Search = Body<paths[`${USER}/search`]["post"]>;
export type SearchResult = Answer<paths[`${USER}/search`]["post"]>;

export type ImportQuery = Query<paths[`${USER}/import`]["post"]>;
export type ImportReport = Answer<paths[`${USER}/import`]["post"]>;
export type Erased = Answer<paths[USER]["delete"]>;
