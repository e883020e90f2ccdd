import { followCursor } from "./paging.js";
import { type CallOptions, segment, type Transport } from "./transport.js";
import type { MemoriesQuery, Memory, MemoryPage, NewMemory } from "./types.js";

/** Facts about one user that outlast any session. */
export class MemoriesClient {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  create(json: NewMemory, options?: CallOptions): Promise<Memory> {
    return this.#transport.json("POST", this.#path, { ...options, json });
  }

  list(query?: MemoriesQuery, options?: CallOptions): Promise<MemoryPage> {
    return this.#transport.json("GET", this.#path, { ...options, query });
  }

  /** Every memory; `limit` is the size of a page. */
  iterate(query?: MemoriesQuery, options?: CallOptions): AsyncGenerator<Memory> {
    return followCursor(
      (next) => this.list({ ...query, ...next }, options),
      (page) => page.memories,
    );
  }

  get(id: string, options?: CallOptions): Promise<Memory> {
    return this.#transport.json("GET", this.#pathOf(id), options);
  }

  put(id: string, json: NewMemory, options?: CallOptions): Promise<Memory> {
    return this.#transport.json("PUT", this.#pathOf(id), { ...options, json });
  }

  delete(id: string, options?: CallOptions): Promise<void> {
    return this.#transport.json("DELETE", this.#pathOf(id), options);
  }

  #pathOf(id: string): string {
    return `${this.#path}/${segment("a memory's id", id)}`;
  }
}
