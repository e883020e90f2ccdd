import { APICallError, RetryError } from "ai";
import { ConnectionError, ThreadkeepError } from "threadkeep";

/** What to tell the visitor when the service fails. Any other error is a bug, and is thrown on. */
export function explainServiceFailure(error: unknown): string {
  if (error instanceof ConnectionError) {
    return "threadkeep is not answering. Start it, or set THREADKEEP_URL in .env.local.";
  }
  if (!(error instanceof ThreadkeepError)) throw error;
  return error.code === "unauthorized"
    ? "threadkeep wants a valid key. Set THREADKEEP_API_KEY in .env.local."
    : `threadkeep refused: ${error.message}.`;
}

/** A provider's own words stay in the server's log: they can quote the API key. */
export function explainModelFailure(error: unknown): string {
  const cause = RetryError.isInstance(error) ? error.lastError : error;
  if (!APICallError.isInstance(cause)) return "Something went wrong. The server's log says what.";
  const outcome = cause.statusCode ? `answered ${cause.statusCode}` : "is not answering";
  return `The model's server ${outcome}. Check the OPENAI_ settings in .env.local.`;
}
