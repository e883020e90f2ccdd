import { unlessMissing } from "./errors.js";
import { MessagesClient } from "./messages.js";
import type { CallOptions, Transport } from "./transport.js";
import type {
  Context,
  ContextQuery,
  Fork,
  NewSummary,
  Session,
  SessionPatch,
  SessionPatchQuery,
  SessionQuery,
  SessionWithEntries,
  Written,
} from "./types.js";

/** One session, whose messages have the type `M`. */
export class SessionClient<M extends object> {
  readonly #transport: Transport;
  readonly #path: string;
  readonly messages: MessagesClient<M>;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
    this.messages = new MessagesClient(transport, `${path}/messages`);
  }

  /** The newest messages (the window, or `limit` of them); none if the session doesn't exist yet. */
  async load(query?: SessionQuery, options?: CallOptions): Promise<M[]> {
    const session = await unlessMissing(this.get(query, options));
    return session?.entries.map((entry) => entry.message) ?? [];
  }

  /** Appends new messages, creating the session if need be. */
  save(messages: M[], options?: CallOptions): Promise<Written<M>> {
    return this.messages.append({ messages, create: true }, options);
  }

  /** What to send to the model next; empty if the session doesn't exist yet. */
  async context(query?: ContextQuery, options?: CallOptions): Promise<Context<M>> {
    const path = `${this.#path}/context`;
    const call = this.#transport.json<Context<M>>("GET", path, { ...options, query });
    return (await unlessMissing(call)) ?? emptyContext();
  }

  get(query?: SessionQuery, options?: CallOptions): Promise<SessionWithEntries<M>> {
    return this.#transport.json("GET", this.#path, { ...options, query });
  }

  /** A JSON merge patch: `null` clears a field. */
  update(json: SessionPatch, query?: SessionPatchQuery, options?: CallOptions): Promise<Session> {
    return this.#transport.json("PATCH", this.#path, { ...options, json, query });
  }

  delete(options?: CallOptions): Promise<void> {
    return this.#transport.json("DELETE", this.#path, options);
  }

  /** Stores a summary that you wrote. */
  setSummary(json: NewSummary, options?: CallOptions): Promise<Session> {
    return this.#transport.json("PUT", `${this.#path}/summary`, { ...options, json });
  }

  /** Has the service's model write the summary now. */
  summarize(options?: CallOptions): Promise<Session> {
    return this.#transport.json("POST", `${this.#path}/summary`, { ...options, slow: true });
  }

  fork(json: Fork = {}, options?: CallOptions): Promise<Session> {
    return this.#transport.json("POST", `${this.#path}/fork`, { ...options, json, slow: true });
  }

  archive(options?: CallOptions): Promise<Session> {
    return this.#transport.json("POST", `${this.#path}/archive`, { ...options, slow: true });
  }

  restore(options?: CallOptions): Promise<Session> {
    return this.#transport.json("POST", `${this.#path}/restore`, { ...options, slow: true });
  }

  /** The session as one JSON document, which the user's `import` reads back. */
  export(options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.stream(`${this.#path}/export`, options);
  }
}

function emptyContext<M>(): Context<M> {
  return {
    system: null,
    summary: null,
    recalled: [],
    messages: [],
    tokens: 0,
    version: null,
    omitted: 0,
    unsummarized: null,
    repairs: [],
    warnings: [],
  };
}
