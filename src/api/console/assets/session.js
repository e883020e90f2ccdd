// One session: its heading, its transcript, and the picture of its context.

import { Problem, read, route } from "./api.js";
import { byId, count, fill, h, input, latestOnly, onSubmit, time } from "./dom.js";
import { outcomes, picture, sumTokens } from "./picture.js";
import { longText, row } from "./transcript.js";

/** @import { Context, Entry, Query, Session } from "./api.js" */

/**
 * @typedef {{ path: string[], session: Session, entries: Entry[], rows: Map<string, HTMLElement>,
 *   hasMore: boolean, signal: AbortSignal }} View
 */

const PAGE = 200;
const LONGEST_PAGE = 1000;
const nextSession = latestOnly();
const nextContext = latestOnly();
const form = /** @type {HTMLFormElement} */ (byId("budget-form"));
/** @type {View | undefined} */
let shown;

/** @param {string} placeholder */
export function closeSession(placeholder) {
  shown = undefined;
  byId("session").hidden = true;
  Object.assign(byId("placeholder"), { textContent: placeholder, hidden: false });
  return nextSession();
}

/** @param {string} user @param {string} id @param {string} messageId The one to scroll to, if any. */
export async function openSession(user, id, messageId) {
  const signal = closeSession("");
  const path = [user, "sessions", id];
  // Looking at a session must not keep it alive.
  const [session, { entries, hasMore }] = await Promise.all([
    read(route(path, { limit: 0, touch: false }), { signal }),
    readPage(path, { limit: PAGE }, signal),
  ]);
  /** @type {View} */
  const view = (shown = { path, session, entries: [], rows: new Map(), hasMore, signal });
  showHeading(session);
  fill(byId("picture"), []);
  fill(byId("transcript"), []);
  prepend(view, entries, hasMore);
  byId("placeholder").hidden = true;
  byId("session").hidden = false;

  if (messageId) {
    const { seq } = await read(route([...path, "messages", messageId], { touch: false }), {
      signal,
    });
    await loadBack(view, (oldest) => oldest.seq > seq);
  }
  await drawContext();
  if (messageId) reveal(view, messageId);
  else byId("transcript").lastElementChild?.scrollIntoView({ block: "end" });
}

/** @param {string[]} path @param {Query} query @param {AbortSignal} signal */
const readPage = (path, query, signal) =>
  read(route([...path, "messages"], { ...query, outline: true, touch: false }), { signal });

/** @param {Session} session */
function showHeading(session) {
  const { maxMessages, maxTokens } = session.window;
  byId("title").textContent = session.title || session.sessionId;
  const lifetime = session.expiresAt ? `expires ${time(session.expiresAt)}` : "never expires";
  fill(byId("facts"), [
    [
      session.sessionId,
      count(session.messageCount, "message"),
      session.archived ? "archived" : lifetime,
    ].join(" · "),
    ...session.tags.map((tag) => h("span", { className: "tag" }, tag)),
  ]);
  const metadata = JSON.stringify(session.metadata, null, 2);
  fill(byId("lead"), [
    metadata !== "{}" &&
      h("details", { className: "part" }, h("summary", {}, "Metadata"), longText("pre", metadata)),
    session.systemPrompt && leadCard("System prompt", session.systemPrompt),
    session.summary &&
      leadCard(`Summary through #${session.summary.throughSeq}`, session.summary.text),
  ]);
  form.reset();
  input("max-tokens").placeholder = `${maxTokens ?? "any"}`;
  input("max-messages").placeholder = `${maxMessages ?? (maxTokens ? "any" : 50)}`;
}

/** @param {string} name @param {string} text */
const leadCard = (name, text) =>
  h("section", { className: "lead" }, h("b", {}, name), longText("p", text));

/** @param {View} view @param {Entry[]} entries @param {boolean} hasMore */
function prepend(view, entries, hasMore) {
  const fresh = entries.filter(({ id }) => !view.rows.has(id));
  const rows = document.createDocumentFragment();
  for (const entry of fresh) view.rows.set(entry.id, rows.appendChild(row(entry)));
  byId("transcript").prepend(rows);
  Object.assign(view, { entries: [...fresh, ...view.entries], hasMore });
  byId("earlier").hidden = !hasMore;
}

/**
 * Loads earlier pages for as long as the oldest entry so far is not old enough.
 * @param {View} view @param {(oldest: Entry) => boolean} needsOlder
 */
async function loadBack(view, needsOlder) {
  /** @type {Entry[][]} Oldest first. They are added in one step, to lay the page out once. */
  const pages = [];
  let [oldest, hasMore] = [view.entries[0], view.hasMore];
  while (hasMore && needsOlder(oldest)) {
    const query = { limit: pages.length ? LONGEST_PAGE : PAGE, before: oldest.seq };
    const page = await readPage(view.path, query, view.signal);
    pages.unshift(page.entries);
    [oldest, hasMore] = [page.entries[0], page.hasMore];
  }
  if (pages.length) prepend(view, pages.flat(), hasMore && view.hasMore);
}

/** @param {View} view @param {string} id */
function reveal(view, id) {
  document.querySelector(".picked")?.classList.remove("picked");
  view.rows.get(id)?.classList.add("picked");
  view.rows.get(id)?.scrollIntoView({ block: "center" });
}

async function drawContext() {
  const view = shown;
  if (!view || !form.checkValidity()) return;
  const signal = AbortSignal.any([view.signal, nextContext()]);
  const limits = Object.fromEntries(
    [...new FormData(form)].map(([name, value]) => [name, Number(value) || null]),
  );
  const query = { ...limits, stable: input("stable").checked, explain: true, touch: false };
  const budget = limits.maxTokens ?? view.session.window.maxTokens;
  try {
    /** @type {Context} */
    const context = await read(route([...view.path, "context"], query), { signal });
    // Pinned messages lead the transcript however long it is, so the oldest one sent is no guide.
    await loadBack(view, (oldest) =>
      /sent|repaired|removed/.test(outcomes([oldest], context)[0].fate),
    );
    signal.throwIfAborted();
    const all = outcomes(view.entries, context);
    for (const { id, fate, caption } of all) mark(view.rows.get(id), fate, caption);
    fill(
      byId("picture"),
      picture(view.session, context, all, budget, (id) => reveal(view, id)),
    );
    placeSlider(budget, Math.max(sumTokens(all), context.tokens));
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    for (const item of view.rows.values()) mark(item, "", "");
    const needed = error.neededTokens;
    const reason = needed
      ? `Too small: the shortest valid prompt needs ${count(needed, "token")}.`
      : error.message;
    fill(byId("picture"), [h("p", { className: "refusal" }, reason)]);
  }
}

/** @param {HTMLElement | undefined} item @param {string} fate @param {string} caption */
function mark(item, fate, caption) {
  if (!item) return;
  item.dataset.fate = fate;
  item.querySelector(".fate")?.replaceChildren(caption);
}

/** @param {number | null} budget @param {number} wholeTokens */
function placeSlider(budget, wholeTokens) {
  const slider = input("budget-slider");
  if (document.activeElement === slider) return;
  slider.max = `${Math.ceil(Math.max(wholeTokens * 1.25, budget ?? 0, 100))}`;
  slider.value = `${budget ?? slider.max}`;
}

form.addEventListener("input", ({ target }) => {
  if (target === input("budget-slider")) input("max-tokens").value = input("budget-slider").value;
  drawContext();
});
onSubmit("budget-form", drawContext);
byId("earlier").onclick = async () => {
  if (!shown) return;
  const [first] = shown.entries;
  await loadBack(shown, (oldest) => oldest === first);
  await drawContext();
};
