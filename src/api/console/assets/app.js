// The console's entry point: shows the place that the address names.

import { forgetKey, route, send } from "./api.js";
import { byId, fill, h, input, notify, onSubmit } from "./dom.js";
import { here, linkTo } from "./place.js";
import { closeSession, openSession } from "./session.js";
import { markCurrent, resetSidebar } from "./sidebar.js";
import "./transfer.js";

const RECENT_USERS = "threadkeep.users";
/** @type {string | undefined} */
let shownUser;

/** @param {string} user */
function offerRecentUsers(user) {
  const recent = new Set([user, ...JSON.parse(sessionStorage.getItem(RECENT_USERS) ?? "[]")]);
  const users = [...recent].filter(Boolean).slice(0, 10);
  sessionStorage.setItem(RECENT_USERS, JSON.stringify(users));
  fill(
    byId("recent-users"),
    users.map((value) => h("option", { value })),
  );
}

async function show() {
  const { user, session, message } = here();
  notify("");
  if (user !== shownUser) {
    shownUser = input("user").value = user;
    byId("sidebar").hidden = byId("user-actions").hidden = !user;
    offerRecentUsers(user);
    if (user) resetSidebar();
  }
  markCurrent();
  if (user && session) return openSession(user, session, message);
  closeSession(
    user ? "Pick a session, or import some." : "Enter a user's id to see their sessions.",
  );
  if (user) return;
  input("user").focus();
  // Any call finds out whether a key is needed, so that the question comes first.
  await send(route(["-", "sessions"], { limit: 1 }));
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") notify(event.reason.message);
});
addEventListener("hashchange", show);
onSubmit("user-form", () => {
  const link = linkTo({ user: input("user").value });
  shownUser = undefined;
  if (link === location.hash) show();
  else location.hash = link;
});
byId("forget-key").onclick = forgetKey;
byId("notice").onclick = () => notify("");
show();
