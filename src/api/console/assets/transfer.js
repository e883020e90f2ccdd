// Import, export and delete.

import { route, send, upload } from "./api.js";
import { byId, confirmDeletion, count, dialog, fill, h, input, notify, onSubmit } from "./dom.js";
import { here, linkTo } from "./place.js";
import { resetSidebar } from "./sidebar.js";

const SHOWN_FAILURES = 100;
const progress = /** @type {HTMLProgressElement} */ (byId("import-progress"));

/** A plain link could not carry the key. @param {string[]} path @param {string} name */
async function download(path, name) {
  notify("Exporting…");
  const href = URL.createObjectURL(await (await send(route(path))).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
  notify("");
}

/** @param {string[]} path @param {string} question */
async function remove(path, question) {
  if (!(await confirmDeletion(question))) return;
  await send(route(path), { method: "DELETE" });
  location.hash = linkTo({ user: path[0] });
  await resetSidebar();
}

/** @param {{ line: number, sessionId?: string, memoryId?: string, error: { detail: string } }} result */
function failure({ line, sessionId, memoryId, error }) {
  const id = sessionId ?? memoryId;
  return h("li", {}, h("b", {}, `Line ${line}`), id && ` (${id})`, `: ${error.detail}`);
}

/** @param {File} file */
async function importFile(file) {
  const onConflict = input("import-replace").checked ? "replace" : "skip";
  const url = route([here().user, "import"], { onConflict });
  const { imported, skipped, failed, results } = await upload(url, file, (fraction) => {
    progress.value = fraction;
    byId("import-report").textContent =
      fraction < 1 ? `${Math.floor(fraction * 100)}% sent` : "Storing…";
  });
  const failures = results
    .filter((/** @type {any} */ result) => result.error)
    .slice(0, SHOWN_FAILURES);
  return [
    h("p", {}, `${imported} imported, ${skipped} skipped, ${count(failed, "failure")}`),
    h("ul", { className: "refusal" }, ...failures.map(failure)),
    failed > SHOWN_FAILURES && h("p", {}, `Only the first ${SHOWN_FAILURES} failures are listed.`),
  ];
}

onSubmit("import-form", async () => {
  const file = input("import-file").files?.[0];
  if (!file) return;
  Object.assign(progress, { value: 0, hidden: false });
  input("import-start").disabled = true;
  const report = await importFile(file).catch((error) => [
    h("p", { className: "refusal" }, error.message),
  ]);
  fill(byId("import-report"), report);
  input("import-start").disabled = false;
  await resetSidebar();
});

byId("import").onclick = () => {
  if (!input("import-start").disabled) {
    progress.hidden = true;
    fill(byId("import-report"), []);
  }
  dialog("import-dialog").showModal();
};
byId("import-close").onclick = () => dialog("import-dialog").close();

byId("export-user").onclick = () => download([here().user, "export"], `${here().user}.jsonl`);
byId("export-session").onclick = () => {
  const { user, session } = here();
  return download([user, "sessions", session, "export"], `${session}.json`);
};

byId("erase-user").onclick = () =>
  remove([here().user], `Erase every session and memory of “${here().user}”?`);
byId("delete-session").onclick = () => {
  const { user, session } = here();
  return remove([user, "sessions", session], `Delete “${byId("title").textContent}”?`);
};
