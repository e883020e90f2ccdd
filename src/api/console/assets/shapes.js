// Reads a message of any provider as a role and a list of parts to show. Messages are the
// caller's JSON, so any field may hold anything.

/**
 * @typedef {{ kind: "text" | "reasoning" | "call" | "result" | "other", label: string, text: string }} Part
 */

/** @type {Map<unknown, string>} */
const ROLES = new Map([
  ["human", "user"],
  ["ai", "assistant"],
  ["model", "assistant"],
  ["function", "tool"],
]);
const CALL = /(_call|-call|tool_use)$/;
const RESULT = /(_output|[-_]result)$/;

/** @param {unknown} value @returns {any[]} */
const list = (value) => (value === null || value === undefined ? [] : [value].flat());

/** @param {unknown} value */
const string = (value) => (typeof value === "string" ? value : "");

/** @param {Part["kind"]} kind @param {unknown} label @param {unknown} value @returns {Part} */
function part(kind, label, value) {
  const text = typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
  return { kind, label: string(label), text };
}

/** @param {any} call */
const callPart = (call) =>
  part(
    "call",
    call?.name ?? call?.toolName ?? call?.type,
    call?.arguments ?? call?.input ?? call?.args ?? call,
  );

/** @param {any} result */
const resultPart = (result) =>
  part(
    "result",
    result.name ?? result.toolName,
    result.output ?? result.content ?? result.response ?? result,
  );

/** @param {any} block One element of `content` or `parts`, or a whole Responses item. @returns {Part[]} */
function readBlock(block) {
  if (typeof block !== "object" || block === null) return [part("text", "", block)];
  const type = string(block.type);
  const call = block.functionCall ?? block.function_call;
  const result = block.functionResponse ?? block.function_response;
  if (type === "step-start") return [];
  if (call || CALL.test(type)) return [callPart(call ?? block)];
  if (result || RESULT.test(type)) return [resultPart(result ?? block)];
  if (block.toolCallId && block.state) {
    // The AI SDK's UI part is a call and its outcome in one.
    const name = block.toolName ?? type.replace(/^tool-/, "");
    const outcome = list(block.errorText ?? ("output" in block ? [block.output] : null));
    return [
      part("call", name, block.input),
      ...outcome.map((value) => part("result", name, value)),
    ];
  }
  if (/reasoning|thinking/.test(type) || block.thought) {
    const summary = list(block.summary).map((line) => string(line?.text));
    return [
      part(
        "reasoning",
        "",
        block.thinking ?? block.text ?? (summary.join("\n") || "(not readable)"),
      ),
    ];
  }
  const text = block.text ?? block.refusal;
  return [typeof text === "string" ? part("text", "", text) : part("other", type || "JSON", block)];
}

/** @param {any} stored @returns {{ role: string, parts: Part[] }} */
export function readMessage(stored) {
  // LangChain wraps its fields in `data`, and calls the role `type`.
  const message =
    stored.type && stored.data?.content !== undefined
      ? { role: stored.type, ...stored.data }
      : stored;
  const role = ROLES.get(message.role) ?? string(message.role);
  if (!role) {
    const parts = readBlock(message);
    return {
      role:
        { result: "tool", other: "item" }[/** @type {string} */ (parts[0]?.kind)] ?? "assistant",
      parts,
    };
  }
  if (role === "tool" && (message.tool_call_id || typeof message.content === "string")) {
    return { role, parts: [resultPart(message)] };
  }
  const calls = list(message.tool_calls ?? message.function_call);
  const parts = [
    ...list(message.reasoning_content).map((text) => part("reasoning", "", text)),
    ...list(message.content ?? message.parts ?? message.refusal).flatMap(readBlock),
    ...calls.map((call) => callPart(call?.function ?? call)),
  ].filter(({ kind, text }) => kind !== "text" || text);
  const onlyResults = parts.length > 0 && parts.every(({ kind }) => kind === "result");
  return { role: onlyResults ? "tool" : role, parts };
}
