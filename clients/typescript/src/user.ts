import { MemoriesClient } from "./memories.js";
import { followCursor } from "./paging.js";
import { SessionClient } from "./session.js";
import { type CallOptions, segment, type Transport, type Upload } from "./transport.js";
import type {
  Erased,
  ImportQuery,
  ImportReport,
  Message,
  NewSession,
  Search,
  SearchResult,
  Session,
  SessionPage,
  SessionsQuery,
} from "./types.js";

/** One user's sessions and memories. */
export class UserClient {
  readonly #transport: Transport;
  readonly #path: string;
  readonly memories: MemoriesClient;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
    this.memories = new MemoriesClient(transport, `${path}/memories`);
  }

  /** One session, which need not exist yet; `M` is the type of its messages. No request is made. */
  session<M extends object = Message>(sessionId: string): SessionClient<M> {
    const path = `${this.#path}/sessions/${segment("sessionId", sessionId)}`;
    return new SessionClient(this.#transport, path);
  }

  createSession(json: NewSession = {}, options?: CallOptions): Promise<Session> {
    return this.#transport.json("POST", `${this.#path}/sessions`, { ...options, json });
  }

  /** One page of sessions, last active first. */
  listSessions(query?: SessionsQuery, options?: CallOptions): Promise<SessionPage> {
    return this.#transport.json("GET", `${this.#path}/sessions`, { ...options, query });
  }

  /** Every session, last active first; `limit` is the size of a page. */
  iterateSessions(query?: SessionsQuery, options?: CallOptions): AsyncGenerator<Session> {
    return followCursor(
      (next) => this.listSessions({ ...query, ...next }, options),
      (page) => page.sessions,
    );
  }

  search(json: Search, options?: CallOptions): Promise<SearchResult> {
    return this.#transport.json("POST", `${this.#path}/search`, { ...options, json });
  }

  /** Imports a file's content. A stream is sent once; the other forms are retried. */
  import(upload: Upload, query?: ImportQuery, options?: CallOptions): Promise<ImportReport> {
    const call = { ...options, query, upload, slow: true };
    return this.#transport.json("POST", `${this.#path}/import`, call);
  }

  /** All sessions and memories as JSON Lines, which `import` reads back. */
  export(options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.stream(`${this.#path}/export`, options);
  }

  /** Deletes all of the user's sessions and memories, archived ones too. */
  erase(options?: CallOptions): Promise<Erased> {
    return this.#transport.json("DELETE", this.#path, { ...options, slow: true });
  }
}
