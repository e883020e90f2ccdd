import { type CallOptions, type ClientOptions, segment, Transport } from "./transport.js";
import { UserClient } from "./user.js";

/** A threadkeep service. It holds the API key, so keep it on the server. */
export class Threadkeep {
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** Everything that one user owns. No request is made. */
  user(userId: string): UserClient {
    return new UserClient(this.#transport, `/v1/users/${segment("userId", userId)}`);
  }

  /** Resolves if the service and its store are answering, and rejects otherwise. */
  async ready(options?: CallOptions): Promise<void> {
    await this.#transport.json("GET", "/readyz", options);
  }
}
