// The picture of a context: what became of each stored message, and how the budget was spent.

import { count, h } from "./dom.js";

/** @import { Context, Entry, Session } from "./api.js" */

const FATES = {
  sent: "Sent",
  repaired: "Sent, repaired",
  removed: "Removed by a repair",
  summarized: "In the summary",
  omitted: "Left out",
};
/** Past this many messages a block is thinner than its gap, so like neighbours are joined. */
const MOST_BLOCKS = 80;

/** @typedef {{ id: string, seq: number, tokens: number, fate: keyof typeof FATES, caption: string }} Outcome */

/** @type {Omit<Outcome, "seq" | "tokens">} A message that is sent from before the page. */
const PINNED = { id: "", fate: "sent", caption: "Pinned" };

/** @param {Entry[]} entries @param {Context} context @returns {Outcome[]} */
export function outcomes(entries, context) {
  const sent = new Set(context.sent.map(({ seq }) => seq));
  const repairs = Map.groupBy(context.repairs, ({ id }) => id);
  return entries.map(({ id, seq, tokens }) => {
    const reasons = repairs.get(id)?.map(({ reason }) => reason.replaceAll("_", " "));
    /** @type {Outcome["fate"]} */
    let fate = seq <= (context.summary?.throughSeq ?? 0) ? "summarized" : "omitted";
    if (sent.has(seq)) fate = reasons ? "repaired" : "sent";
    else if (reasons) fate = "removed";
    return {
      id,
      seq,
      tokens,
      fate,
      caption: FATES[fate] + (reasons ? `: ${reasons.join(", ")}` : ""),
    };
  });
}

/** @param {string} kind @param {number} tokens @param {string} title */
function block(kind, tokens, title) {
  const element = h("span", { className: "block", title: `${title}, ${count(tokens, "token")}` });
  element.dataset.fate = kind;
  element.style.flexGrow = `${Math.max(tokens, 1)}`;
  return element;
}

/** @param {Outcome[]} all @param {(id: string) => void} onPick */
function blocks(all, onPick) {
  /** @type {Outcome[][]} */
  const runs = [];
  for (const outcome of all) {
    const run = runs.at(-1);
    if (all.length > MOST_BLOCKS && run?.[0].fate === outcome.fate) run.push(outcome);
    else runs.push([outcome]);
  }
  return runs.map((run) => {
    const [{ id, seq, fate, caption }] = run;
    const name = run.length > 1 ? `${count(run.length, "message")} from #${seq}` : `#${seq}`;
    const element = block(fate, sumTokens(run), `${name}: ${caption}`);
    element.onclick = () => onPick(id);
    return element;
  });
}

/** @param {{ tokens: number }[]} some */
export const sumTokens = (some) => some.reduce((sum, { tokens }) => sum + tokens, 0);

/** @param {string} name @param {HTMLElement[]} parts @param {string} total */
const bar = (name, parts, total) =>
  h(
    "div",
    { className: "bar" },
    h("b", {}, name),
    h("div", { className: "blocks" }, ...parts),
    h("span", {}, total),
  );

/** @param {string} kind @param {string} text */
function legendItem(kind, text) {
  const item = h("li", {}, text);
  item.dataset.fate = kind;
  return item;
}

/**
 * @param {Session} session
 * @param {Context} context
 * @param {Outcome[]} loaded Those of the entries on the page.
 * @param {number | null} budget
 * @param {(id: string) => void} onPick
 */
export function picture(session, context, loaded, budget, onPick) {
  const byFate = Map.groupBy(loaded, ({ fate }) => fate);
  const legend = Object.entries(FATES).flatMap(([fate, name]) => {
    const found = byFate.get(/** @type {keyof typeof FATES} */ (fate));
    return found ? [legendItem(fate, `${name}: ${found.length.toLocaleString("en")}`)] : [];
  });
  const stored = blocks(loaded, onPick);
  const earlier = session.messageCount - loaded.length;
  if (earlier > 0) {
    legend.push(
      legendItem("earlier", `Earlier, not on this page: ${earlier.toLocaleString("en")}`),
    );
    const tokens = session.tokenCount - sumTokens(loaded);
    const before = block("earlier", tokens, count(earlier, "earlier message"));
    // To scale, the past of a long session would leave no room for the window.
    before.style.maxWidth = "20%";
    stored.unshift(before);
  }

  const lead = context.tokens - sumTokens(context.sent);
  const leadName = [session.systemPrompt && "system prompt", context.summary && "summary"]
    .filter(Boolean)
    .join(" and ");
  const fates = new Map(loaded.map((outcome) => [outcome.seq, outcome]));
  const spent = blocks(
    context.sent.map((sent) => ({ ...(fates.get(sent.seq) ?? PINNED), ...sent })),
    onPick,
  );
  if (leadName) {
    spent.unshift(block("system", lead, `The ${leadName}`));
    legend.push(legendItem("system", `The ${leadName}: ${count(lead, "token")}`));
  }
  if (budget && budget > context.tokens)
    spent.push(block("free", budget - context.tokens, "Unused"));
  const used = budget
    ? `${context.tokens.toLocaleString("en")} of ${count(budget, "token")}`
    : count(context.tokens, "token");

  const gap = context.unsummarized;
  return [
    bar("Stored", stored, count(session.tokenCount, "token")),
    bar("Prompt", spent, used),
    h("ul", { className: "legend" }, ...legend),
    gap &&
      h(
        "p",
        { className: "quiet" },
        `No summary covers #${gap.fromSeq} to #${gap.throughSeq}: the model knows nothing of them.`,
      ),
    session.summary &&
      !context.summary &&
      h("p", { className: "quiet" }, "The summary is not sent at this budget."),
  ];
}
