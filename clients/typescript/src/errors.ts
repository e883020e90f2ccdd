import type { Problem } from "./types.js";

/** The service refused a request. Branch on `code`; `message` names the cause and the cure. */
export class ThreadkeepError extends Error {
  override readonly name = "ThreadkeepError";
  readonly status: number;
  readonly code: string;

  constructor(readonly problem: Problem) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code;
  }
}

/** No answer came from the service, retries included. A write may or may not have been applied. */
export class ConnectionError extends Error {
  override readonly name = "ConnectionError";

  constructor(url: string, cause: unknown) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    super(`no answer from threadkeep at ${url} (${reason})`, { cause });
  }
}

/** Resolves to `undefined` where the session or the message is absent, and passes other failures on. */
export async function unlessMissing<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    // Not any 404: a wrong `url` must not look like an empty chat.
    const code = error instanceof ThreadkeepError ? error.code : undefined;
    if (code === "session_not_found" || code === "message_not_found") return undefined;
    throw error;
  }
}

export async function readError(response: Response): Promise<ThreadkeepError> {
  const { status, headers } = response;
  if (headers.get("content-type")?.startsWith("application/problem+json")) {
    return new ThreadkeepError((await response.json()) as Problem);
  }
  await response.body?.cancel();
  return new ThreadkeepError({
    type: "about:blank",
    title: response.statusText,
    status,
    code: "unexpected_response",
    detail: `HTTP ${status} did not come from threadkeep; check \`url\` and any proxy in between`,
  });
}
