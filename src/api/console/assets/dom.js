// Building the page. Strings become text nodes here and nowhere become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) if (child) fragment.append(child);
  element.replaceChildren(fragment);
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} id */
export const dialog = (id) => /** @type {HTMLDialogElement} */ (byId(id));

/** @param {string} id @param {() => unknown} handle */
export function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

/**
 * Shows a dialog, and tells whether it was closed with its "yes" button.
 * @param {string} id
 * @returns {Promise<boolean>}
 */
export function ask(id) {
  const asking = dialog(id);
  asking.returnValue = "";
  asking.showModal();
  return new Promise((resolve) => {
    asking.addEventListener("close", () => resolve(asking.returnValue === "yes"), { once: true });
  });
}

/** @param {string} question */
export function confirmDeletion(question) {
  byId("question").textContent = question;
  return ask("confirm-dialog");
}

/** @param {string} text Empty to take the notice away. */
export function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

/** Gives a function whose every call aborts the signal of the call before. */
export function latestOnly() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** @param {number} amount @param {string} noun */
export const count = (amount, noun, plural = `${noun}s`) =>
  `${amount.toLocaleString("en")} ${amount === 1 ? noun : plural}`;

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} milliseconds */
export const time = (milliseconds) => TIME.format(milliseconds);
