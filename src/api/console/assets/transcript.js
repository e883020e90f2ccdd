// The rows of a transcript.

import { count, h, time } from "./dom.js";

/** @import { Entry, Part } from "./api.js" */

/** More than this is shown on request: an inline file can be megabytes on one line. */
const SHOWN_CHARACTERS = 3000;
const CAPTIONS = { call: "Calls", result: "Result", reasoning: "Reasoning", data: "Data" };

/** @param {"p" | "pre"} tag @param {string} text */
export function longText(tag, text) {
  const element = h(tag, { className: "text", dir: "auto" }, text.slice(0, SHOWN_CHARACTERS));
  if (text.length > SHOWN_CHARACTERS) {
    const onclick = () => element.replaceChildren(text);
    element.append("… ", h("button", { onclick }, `Show all ${count(text.length, "character")}`));
  }
  return element;
}

/** @param {Part} part */
function partView({ kind, tool, text }) {
  if (kind === "text") return longText("p", text);
  const preview = text.slice(0, 200).replace(/\s+/g, " ");
  return h(
    "details",
    { className: `part ${kind}` },
    h("summary", {}, CAPTIONS[kind], " ", h("b", {}, tool ?? ""), " ", h("code", {}, preview)),
    longText("pre", text),
  );
}

/** @param {Entry} entry */
export function row({ outline: { role, parts }, ...entry }) {
  const body = h("div", { className: "body" }, ...parts.map(partView));
  if (parts.length === 0) body.append(h("p", { className: "quiet" }, "(empty)"));
  /** @type {HTMLElement | undefined} */
  let json;
  const onclick = () => {
    json ??= longText("pre", JSON.stringify(entry, null, 2));
    if (json.isConnected) json.remove();
    else body.append(json);
  };
  const item = h(
    "li",
    {},
    h(
      "header",
      {},
      h("b", { className: "role" }, role),
      h(
        "span",
        { className: "quiet" },
        `#${entry.seq} · ${count(entry.tokens, "token")} · ${time(entry.createdAt)}`,
      ),
      h("span", { className: "fate" }),
      h("button", { onclick }, "JSON"),
    ),
    body,
  );
  item.dataset.role = role;
  return item;
}
