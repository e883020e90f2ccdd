import { unlessMissing } from "./errors.js";
import { type CallOptions, segment, type Transport } from "./transport.js";
import type {
  Append,
  Entry,
  EntryPage,
  EntryPatch,
  MessagesQuery,
  Removed,
  RemoveQuery,
  Replace,
  Written,
} from "./types.js";

const LARGEST_PAGE = 1000;

/** One session's transcript. */
export class MessagesClient<M extends object> {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  /** Adds messages at the end. An entry whose id is stored already is replaced in place. */
  append(json: Append<M>, options?: CallOptions): Promise<Written<M>> {
    return this.#transport.json("POST", this.#path, { ...options, json });
  }

  /** Replaces the whole transcript, older messages that you never loaded included. */
  replace(json: Replace<M>, options?: CallOptions): Promise<Written<M>> {
    return this.#transport.json("PUT", this.#path, { ...options, json });
  }

  /** One page, oldest first; the newest page by default. Empty if the session doesn't exist yet. */
  async list(query?: MessagesQuery, options?: CallOptions): Promise<EntryPage<M>> {
    const call = this.#transport.json<EntryPage<M>>("GET", this.#path, { ...options, query });
    return (await unlessMissing(call)) ?? { entries: [], hasMore: false };
  }

  /** Every entry, oldest first; `limit` is the size of a page. */
  async *iterate(
    query: Omit<MessagesQuery, "before"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Entry<M>> {
    let after = query.after ?? 0;
    for (;;) {
      const limit = query.limit ?? LARGEST_PAGE;
      const { entries, hasMore } = await this.list({ ...query, limit, after }, options);
      const last = entries.at(-1);
      yield* entries;
      if (!hasMore || !last) return;
      after = last.seq;
    }
  }

  /** Removes the end of the transcript: `from` an id, the `last` few, or `all`. */
  truncate(query: RemoveQuery, options?: CallOptions): Promise<Removed<M>> {
    return this.#transport.json("DELETE", this.#path, { ...options, query });
  }

  get(id: string, options?: CallOptions): Promise<Entry<M>> {
    return this.#transport.json("GET", this.#pathOf(id), options);
  }

  /** Replaces `message` and merges `meta`. */
  update(id: string, json: EntryPatch<M>, options?: CallOptions): Promise<Entry<M>> {
    return this.#transport.json("PATCH", this.#pathOf(id), { ...options, json });
  }

  delete(id: string, options?: CallOptions): Promise<void> {
    return this.#transport.json("DELETE", this.#pathOf(id), options);
  }

  #pathOf(id: string): string {
    return `${this.#path}/${segment("a message's id", id)}`;
  }
}
