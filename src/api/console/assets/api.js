// Calls to the service, and the key that they carry.

import { ask, byId, input } from "./dom.js";

/**
 * @typedef {{ kind: "text" | "reasoning" | "call" | "result" | "data", tool: string | null, text: string }} Part
 * @typedef {{ id: string, seq: number, createdAt: number, tokens: number, meta: object, message: any,
 *   outline: { role: string, parts: Part[] } }} Entry
 * @typedef {{ text: string, throughSeq: number }} Summary
 * @typedef {{ sessionId: string, title: string | null, tags: string[], metadata: object,
 *   systemPrompt: string | null, summary: Summary | null, archived: boolean,
 *   window: { maxMessages: number | null, maxTokens: number | null },
 *   lastActiveAt: number, expiresAt: number | null, messageCount: number, tokenCount: number }} Session
 * @typedef {{ system: string | null, summary: Summary | null, tokens: number, omitted: number,
 *   unsummarized: { fromSeq: number, throughSeq: number } | null,
 *   repairs: { id: string, reason: string }[], sent: { seq: number, tokens: number }[] }} Context
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query
 */

const KEY = "threadkeep.key";

export class Problem extends Error {
  /** @param {number} status @param {{ code?: string, detail?: string, neededTokens?: number }} body */
  constructor(status, body) {
    super(body.detail ?? `The service answered ${status}.`);
    this.status = status;
    this.neededTokens = body.neededTokens;
  }
}

/**
 * A route under one user. It is relative, so the console works behind a proxy's path prefix.
 * @param {string[]} segments The user's id, then the rest of the path.
 * @param {Query} query
 */
export function route(segments, query = {}) {
  // A browser folds these into the parent route, where a delete would erase the user.
  const folded = segments.find((segment) => /^\.{0,2}$/.test(segment));
  if (folded !== undefined) throw new Problem(400, { detail: `"${folded}" cannot be an id.` });
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined && value !== "") parameters.set(name, `${value}`);
  }
  return `v1/users/${segments.map(encodeURIComponent).join("/")}?${parameters}`;
}

/** @returns {Record<string, string>} */
function authorization() {
  const key = sessionStorage.getItem(KEY);
  byId("forget-key").hidden = !key;
  return key ? { Authorization: `Bearer ${key}` } : {};
}

export function forgetKey() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** @type {Promise<boolean> | undefined} One question serves all the calls that are waiting. */
let keyQuestion;

async function askForKey() {
  byId("key-reason").textContent = sessionStorage.getItem(KEY)
    ? "That key was refused. Try another."
    : "This service needs a key. It is kept in this tab only.";
  const given = await ask("key-dialog");
  if (given) sessionStorage.setItem(KEY, input("key").value.trim());
  input("key").value = "";
  keyQuestion = undefined;
  return given;
}

/** @param {() => Promise<Response>} attempt @returns {Promise<Response>} */
async function succeed(attempt) {
  const response = await attempt();
  if (response.ok) return response;
  if (response.status === 401 && (await (keyQuestion ??= askForKey()))) return succeed(attempt);
  throw new Problem(response.status, await response.json().catch(() => ({})));
}

/** @param {string} url @param {RequestInit} options */
export const send = (url, options = {}) =>
  succeed(() => fetch(url, { ...options, headers: authorization() }));

/**
 * Keeps the digits of an integer that a JavaScript number would round, such as a 64-bit id.
 * @param {string} _ @param {unknown} value @param {{ source?: string }} [parsed]
 */
const exact = (_, value, parsed) =>
  parsed?.source && Number.isInteger(value) && !Number.isSafeInteger(value)
    ? /** @type {any} */ (JSON).rawJSON(parsed.source)
    : value;

/** @param {string} url @param {RequestInit} options @returns {Promise<any>} */
export const read = async (url, options = {}) =>
  JSON.parse(await (await send(url, options)).text(), exact);

/**
 * Posts a file with XMLHttpRequest, since fetch does not report an upload's progress.
 * @param {string} url @param {File} file @param {(fraction: number) => void} onProgress
 * @returns {Promise<any>}
 */
export async function upload(url, file, onProgress) {
  /** @returns {Promise<Response>} */
  const attempt = () =>
    new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open("POST", url);
      for (const [name, value] of Object.entries(authorization())) {
        request.setRequestHeader(name, value);
      }
      request.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 1);
      request.onload = () =>
        resolve(new Response(request.responseText, { status: request.status }));
      request.onerror = () => reject(new Error("The upload broke off. It is safe to repeat."));
      request.send(file);
    });
  return (await succeed(attempt)).json();
}
