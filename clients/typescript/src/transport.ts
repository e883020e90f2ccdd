import { ConnectionError, readError, ThreadkeepError } from "./errors.js";

export interface ClientOptions {
  /** Default: `THREADKEEP_URL`, or else `http://127.0.0.1:8080`. */
  url?: string;
  /** Default: `THREADKEEP_API_KEY`. */
  apiKey?: string;
  /** How often to try again after a lost connection, a time-out, 408, 429, 502, 503 or 504. Default: 3. */
  retries?: number;
  /** The time allowed for each attempt. Default: 30,000. Calls that move whole sessions or run a model have none. */
  timeoutMs?: number;
  fetch?: typeof fetch;
}

export interface CallOptions {
  signal?: AbortSignal;
  /** Each write has a random key already; give your own to repeat a write from another call. */
  idempotencyKey?: string;
}

export type Upload = string | Blob | Uint8Array<ArrayBuffer> | ReadableStream<Uint8Array>;

interface Call extends CallOptions {
  query?: object;
  json?: object;
  upload?: Upload;
  /** The call takes as long as its data or a model needs, so `timeoutMs` does not apply. */
  slow?: boolean;
}

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
type Reader<T> = (response: Response) => T | Promise<T>;

const TRANSIENT_STATUSES = new Set([408, 429, 502, 503, 504]);
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;

/** One path segment. URL parsers resolve `.` and `..`, which would aim a delete at the whole user. */
export function segment(name: string, id: string): string {
  if (typeof id !== "string" || id === "" || id === "." || id === "..") {
    throw new TypeError(`${name} must be a non-empty string other than "." and ".."`);
  }
  return encodeURIComponent(id);
}

/** Sends requests, and repeats those that fail for a passing reason. */
export class Transport {
  readonly #url: string;
  readonly #headers: Record<string, string>;
  readonly #retries: number;
  readonly #timeoutMs: number;
  readonly #fetch: typeof fetch | undefined;

  constructor(options: ClientOptions) {
    const env = typeof process === "undefined" ? {} : process.env;
    const url = options.url ?? (env.THREADKEEP_URL || "http://127.0.0.1:8080");
    if (!/^https?:\/\//i.test(url)) throw new TypeError("url must start with http:// or https://");
    const apiKey = options.apiKey ?? env.THREADKEEP_API_KEY;
    this.#url = url.replace(/\/$/, "");
    this.#headers = apiKey
      ? { authorization: `Bearer ${headerValue("apiKey", apiKey.trim())}` }
      : {};
    this.#retries = options.retries ?? 3;
    this.#timeoutMs = options.timeoutMs ?? 30_000;
    this.#fetch = options.fetch;
  }

  json<T>(method: Method, path: string, call: Call = {}): Promise<T> {
    return this.#send(method, path, call, (response) =>
      response.status === 204 ? (undefined as T) : (response.json() as Promise<T>),
    );
  }

  /** The body unparsed and unbuffered, for answers of any size. */
  stream(path: string, options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.#send("GET", path, { ...options, slow: true }, (response) => response.body!);
  }

  async #send<T>(method: Method, path: string, call: Call, read: Reader<T>): Promise<T> {
    const url = this.#url + path + queryString(call.query);
    const request = this.#request(method, call);
    // A stream is used up by the first attempt.
    const retries = call.upload instanceof ReadableStream ? 0 : this.#retries;

    for (let attempt = 0; ; attempt++) {
      const deadline = new AbortController();
      const timer = call.slow ? undefined : setTimeout(expire, this.#timeoutMs, deadline);
      const signal = call.signal
        ? AbortSignal.any([call.signal, deadline.signal])
        : deadline.signal;
      let failure: ThreadkeepError | ConnectionError;
      let pauseMs = FIRST_PAUSE_MS * 2 ** attempt * (0.5 + Math.random());
      try {
        const response = await (this.#fetch ?? fetch)(url, { ...request, signal });
        if (response.ok) return await read(response);
        failure = await readError(response);
        pauseMs = Number(response.headers.get("retry-after")) * 1000 || pauseMs;
      } catch (cause) {
        call.signal?.throwIfAborted();
        failure = new ConnectionError(this.#url, cause);
      } finally {
        clearTimeout(timer);
      }
      const transient =
        failure instanceof ConnectionError || TRANSIENT_STATUSES.has(failure.status);
      if (!transient || attempt >= retries) throw failure;
      await pause(Math.min(pauseMs, LONGEST_PAUSE_MS), call.signal);
    }
  }

  /** Made once for all attempts: the same key and the same bytes are what make a repeat harmless. */
  #request(method: Method, call: Call): RequestInit & { duplex?: "half" } {
    const headers = { ...this.#headers };
    if (call.upload !== undefined) return { method, headers, body: call.upload, duplex: "half" };
    if (method !== "GET") {
      const key = call.idempotencyKey ?? crypto.randomUUID();
      headers["idempotency-key"] = headerValue("idempotencyKey", key);
    }
    if (call.json) headers["content-type"] = "application/json";
    return { method, headers, body: call.json && JSON.stringify(call.json) };
  }
}

/** `fetch` would fail like a lost connection, with the value, perhaps a secret, in its message. */
function headerValue(name: string, value: string): string {
  if (/[^ -~]/.test(value)) throw new TypeError(`${name} must be printable ASCII`);
  return value;
}

function queryString(query: object | undefined): string {
  if (!query) return "";
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value != null) params.set(name, String(value));
  }
  return params.size > 0 ? `?${params.toString()}` : "";
}

function expire(deadline: AbortController): void {
  deadline.abort(new DOMException("timed out; see `timeoutMs`", "TimeoutError"));
}

/** Ends early on an abort, which the next attempt then reports. */
function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
    function end(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    }
  });
}
