// The user's sessions, memories and search hits.

import { Problem, read, route, send } from "./api.js";
import { byId, confirmDeletion, count, fill, h, input, latestOnly, onSubmit, time } from "./dom.js";
import { here, linkTo } from "./place.js";

/** @import { Session } from "./api.js" */
/** @typedef {{ id: string, sessionId?: string, text: string, createdAt: number }} Hit */

const nextList = latestOnly();
const tabs = [...byId("tabs").querySelectorAll("button")];
/** @type {Map<string, Session>} The sessions listed so far, for their titles. */
const known = new Map();
let tab = "sessions";

/** @param {string} text @param {string} detail */
const lines = (text, detail) => [
  h("span", { dir: "auto" }, text.slice(0, 300)),
  h("small", {}, detail),
];

/** @param {Session} session */
function sessionItem(session) {
  known.set(session.sessionId, session);
  const detail = `${count(session.messageCount, "message")} · ${time(session.lastActiveAt)}`;
  const href = linkTo({ user: here().user, session: session.sessionId });
  return h("li", {}, h("a", { href }, ...lines(session.title || session.sessionId, detail)));
}

/** @param {Hit} memory */
function memoryItem({ id, text, createdAt }) {
  const url = route([here().user, "memories", id]);
  const onclick = async () => {
    if (!(await confirmDeletion("Delete this memory?"))) return;
    await send(url, { method: "DELETE" });
    item.remove();
  };
  const item = h(
    "li",
    {},
    h(
      "div",
      { title: text },
      ...lines(text, `Memory · ${time(createdAt)}`),
      h("button", { className: "danger", onclick }, "Delete"),
    ),
  );
  return item;
}

/** @param {Hit} hit */
function hitItem(hit) {
  if (!hit.sessionId) return memoryItem(hit);
  const href = linkTo({ user: here().user, session: hit.sessionId, message: hit.id });
  return h(
    "li",
    {},
    h("a", { href }, ...lines(hit.text, `in ${known.get(hit.sessionId)?.title || hit.sessionId}`)),
  );
}

/** @param {string | null} cursor @param {AbortSignal} signal */
async function browse(cursor, signal) {
  const memories = tab === "memories";
  const query = { limit: 50, cursor, archived: tab === "archived" || null };
  const page = await read(route([here().user, memories ? "memories" : "sessions"], query), {
    signal,
  });
  byId("list").append(
    ...(memories ? page.memories.map(memoryItem) : page.sessions.map(sessionItem)),
  );
  byId("more").hidden = !page.nextCursor;
  byId("more").onclick = () => {
    byId("more").hidden = true;
    return browse(page.nextCursor, signal);
  };
  markCurrent();
}

/** @param {string} query @param {AbortSignal} signal */
async function search(query, signal) {
  const { user } = here();
  const lookUp = async () =>
    sessionItem(
      await read(route([user, "sessions", query], { limit: 0, touch: false }), { signal }),
    );
  const named = await lookUp().catch((error) => {
    if (!(error instanceof Problem)) throw error;
  });
  const titled = [...known.values()].filter(
    ({ sessionId, title }) =>
      sessionId !== query && title?.toLowerCase().includes(query.toLowerCase()),
  );
  fill(byId("list"), [named ?? null, ...titled.map(sessionItem)]);
  const body = JSON.stringify({ query, limit: 30 });
  const { hits } = await read(route([user, "search"]), { method: "POST", body, signal });
  byId("list").append(...hits.map(hitItem));
}

export async function refreshSidebar() {
  const signal = nextList();
  const query = input("search").value.trim();
  for (const button of tabs) button.ariaPressed = `${!query && button.value === tab}`;
  fill(byId("list"), []);
  byId("more").hidden = true;
  try {
    await (query ? search(query, signal) : browse(null, signal));
    if (!byId("list").firstChild) say(query ? "Nothing matches." : "Nothing here yet.");
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    say(error.message);
  }
}

/** @param {string} text */
const say = (text) => byId("list").append(h("li", { className: "quiet" }, text));

export function resetSidebar() {
  known.clear();
  return showTab("sessions");
}

/** @param {string} name */
function showTab(name) {
  tab = name;
  input("search").value = "";
  return refreshSidebar();
}

export function markCurrent() {
  for (const link of byId("list").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }
}

for (const button of tabs) button.onclick = () => showTab(button.value);
onSubmit("search-form", refreshSidebar);
input("search").oninput = () => input("search").value || refreshSidebar();
