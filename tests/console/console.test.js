import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { becomes } from "../node/waiting.js";
import { press, said, shows, startConsole } from "./harness.js";
import { TOOL_STEPS, TRIP, TRIP_SUMMARY } from "./samples.js";

const KEY = "a-key-for-the-console-tests";
const { url, open, call, create } = await startConsole();
const locked = await startConsole(KEY);

const TITLES = "#list span";
const TEXTS = "#transcript p.text";
const numbers = (length) => Array.from({ length }, (_, at) => `${at}`);
const fates = (page) =>
  page.locator("#transcript > li").evaluateAll((rows) => rows.map((row) => row.dataset.fate));

async function search(page, query) {
  await page.getByLabel("Search").fill(query);
  await page.keyboard.press("Enter");
}

async function download(page, button) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, button)]);
  return readFile(await file.path());
}

async function upload(page, buffer) {
  await page.getByLabel("File").setInputFiles({ name: "chats", mimeType: "text/plain", buffer });
  await press(page, "Upload");
}

test("the page allows nothing but its own files", async () => {
  const response = await fetch(`${url}/console/`);
  assert.equal(response.url, `${url}/console`);
  const policy = response.headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'/);
  assert.doesNotMatch(policy, /unsafe|\*|http/);
});

test("users stay apart, the place survives a reload, and looking keeps nothing alive", async (t) => {
  const { expiresAt } = await create("ada", {
    sessionId: "main",
    title: "Ada's",
    ttlSeconds: 100,
    messages: said("a", "b"),
  });
  await create("bob", { sessionId: "main", title: "Bob's", messages: said("c") });
  const page = await open(t);
  for (const [user, title, texts] of [
    ["bob", "Bob's", ["c"]],
    ["ada", "Ada's", ["a", "b"]],
  ]) {
    await page.getByLabel("User id").fill(user);
    await press(page, "Open");
    await shows(page, TITLES, [title]);
    await page.getByRole("link", { name: title }).click();
    await shows(page, TEXTS, texts);
  }
  await page.waitForTimeout(1100);
  await page.reload();
  await becomes(() => fates(page), ["sent", "sent"]);
  assert.equal(
    (await call("GET", ["ada", "sessions", "main"], "touch=false")).expiresAt,
    expiresAt,
  );
});

test("markup shows as text wherever users' words appear", async (t) => {
  const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>"'&amp;/?#%`;
  const tool = { id: "c", function: { name: markup, arguments: markup } };
  const messages = [...said(markup), { role: "assistant", tool_calls: [tool] }, { role: markup }];
  const fields = { title: markup, tags: [markup], systemPrompt: markup, metadata: { markup } };
  await create(markup, { sessionId: markup, ...fields, messages });
  await call("POST", [markup, "memories"], { text: markup });
  const page = await open(t, { user: markup, session: markup });
  for (const selector of ["h1", ".tag", ".lead p", TEXTS, ".call b", ".call pre", TITLES]) {
    await shows(page, selector, [markup]);
  }
  await search(page, "onerror");
  await becomes(async () => (await page.locator("#list small").allTextContents()).length > 2, true);
  await press(page, "Memories");
  await shows(page, TITLES, [markup]);
  await page.locator("#delete-session").click();
  await shows(page, "#question", [`Delete “${markup}”?`]);
  assert.equal(await page.locator("body script, img[src=x]").count(), 0);
});

test("calls and results show in every message shape", async (t) => {
  const page = await open(t);
  for (const [session, steps] of Object.entries(TOOL_STEPS)) {
    await create("shapes", { sessionId: session, messages: steps });
    await page.goto(`${url}/console#${new URLSearchParams({ user: "shapes", session })}`);
    await shows(page, "h1", [session]);
    await shows(page, ".call b", ["forecast"]);
    assert.match(await page.locator(".call pre").textContent(), /Oslo/, session);
    assert.match(await page.locator(".result pre").textContent(), /snow/, session);
  }
});

test("roles and parts are the service's, and a file's bytes stay out of the way", async (t) => {
  const image = { type: "image", source: { type: "base64", data: "iVBORw0KGgo1".repeat(100) } };
  const messages = [
    { type: "human", data: { content: [{ type: "text", text: "What is this?" }, image] } },
    { role: "model", parts: [{ text: "It is white.", thought: true }, { text: "Snow." }] },
    ...TOOL_STEPS.anthropic,
    { role: "narrator" },
  ];
  await create("roles", { sessionId: "s", messages });
  const page = await open(t, { user: "roles", session: "s" });
  await shows(page, ".role", ["user", "assistant", "assistant", "tool", "unknown"]);
  await shows(page, TEXTS, ["What is this?", "Snow."]);
  await shows(page, ".reasoning pre", ["It is white."]);
  await shows(page, ".data pre", [
    '{"type":"image","source":{"type":"base64","data":"…"}}',
    '{"role":"narrator"}',
  ]);
});

test("a message of no known shape, or of any size, still shows", async (t) => {
  const odd = [
    {},
    { role: 5 },
    { role: "user", content: [null, 1, []] },
    { role: "assistant", tool_calls: [null] },
    { type: "x", data: null },
  ];
  const metadata = { id: JSON.rawJSON("9007199254740993") };
  await create("odd", {
    sessionId: "s",
    metadata,
    messages: [...odd, ...said("long ".repeat(20_000))],
  });
  const page = await open(t, { user: "odd", session: "s" });
  await page.getByText('"id": 9007199254740993').waitFor({ state: "attached" });
  await becomes(() => page.locator("#transcript > li").count(), 6);
  await press(page, "Show all 100,000 characters");
  assert.equal((await page.locator(TEXTS).last().textContent()).length, 100_000);
  assert.ok(await page.locator("#notice").isHidden());
});

test("the picture shows what a budget sends, summarises, repairs and leaves out", async (t) => {
  for (const title of [
    "Sourdough that won't rise",
    "Cover letter, second draft",
    "Why is the cache stale?",
  ]) {
    await create("grace", { title, messages: said(...numbers(title.length - 17)) });
  }
  await create("grace", TRIP);
  const path = ["grace", "sessions", TRIP.sessionId];
  await call("PUT", [...path, "summary"], TRIP_SUMMARY);
  const page = await open(t, { user: "grace", session: TRIP.sessionId });

  await page.getByLabel("Stable").uncheck();
  await page.getByLabel("Messages").fill("8");
  await page.getByLabel("Tokens").fill("300");
  const expected = { summarized: 6, omitted: 2, sent: 3, removed: 1 };
  const runs = Object.entries(expected).flatMap(([fate, length]) => Array(length).fill(fate));
  await becomes(() => fates(page), [...runs, ...Array(4).fill("sent")]);
  const context = await call(
    "GET",
    [...path, "context"],
    "maxTokens=300&maxMessages=8&stable=false&explain=true",
  );
  assert.equal(context.messages.length, 7);
  const messageTokens = context.sent.reduce((sum, { tokens }) => sum + tokens, 0);
  await shows(page, ".bar:nth-child(2) > span", [`${context.tokens} of 300 tokens`]);
  await shows(page, ".legend li", [
    "Sent: 7",
    "Removed by a repair: 1",
    "In the summary: 6",
    "Left out: 2",
    `The system prompt and summary: ${context.tokens - messageTokens} tokens`,
  ]);
  await page.getByText("No summary covers #7 to #8").waitFor();
  await page.locator("#transcript > li").last().scrollIntoViewIfNeeded();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });

  await page.locator(".block[data-fate=removed]").click();
  assert.match(await page.locator(".picked").textContent(), /#12 .*find_hotels/);
  await page.getByLabel("Token budget").fill("5");
  await page.getByText(/Too small: the shortest valid prompt needs \d+ tokens/).waitFor();
});

test("a long transcript loads by pages, and as far back as a hit or the budget reaches", async (t) => {
  const messages = [{ role: "system", content: "pinned" }, ...said(...numbers(900))];
  messages[301].content = "the needle";
  await create("long", { sessionId: "s", messages });
  const page = await open(t, { user: "long", session: "s" });
  const rows = () => page.locator("#transcript > li").count();
  await page.getByText("Earlier, not on this page: 701").waitFor();
  await press(page, "Show earlier messages");
  await becomes(rows, 400);
  await search(page, "needle");
  await page.getByRole("link", { name: "the needle" }).click();
  await shows(page, ".picked p", ["the needle"]);
  await page.getByLabel("Messages").fill("1000");
  await shows(page, ".legend li", ["Sent: 901"]);
});

test("the list pages, and has tabs for the archive and the memories", async (t) => {
  for (const sessionId of numbers(52)) await create("many", { sessionId });
  await call("POST", ["many", "sessions", "7", "archive"]);
  await call("POST", ["many", "memories"], { text: "Lives in Lyon" });
  const page = await open(t, { user: "many" });
  await press(page, "Show more");
  await page.getByRole("link", { name: /^0 / }).waitFor();
  await press(page, "Archived");
  await shows(page, TITLES, ["7"]);
  await press(page, "Memories");
  await press(page, "Delete");
  await press(page, "Delete for good");
  await shows(page, TITLES, []);
  assert.deepEqual((await call("GET", ["many", "memories"])).memories, []);
});

test("with a key: it is asked for, and carries export, delete, erase and import", async (t) => {
  await locked.create("ada", { sessionId: "one", messages: said("a", "b") });
  await locked.create("ada", { sessionId: "two", messages: said("c") });
  const page = await locked.open(t, { user: "ada", session: "one" });
  await page.getByLabel("API key").fill("wrong");
  await press(page, "Continue");
  await page.getByText("That key was refused").waitFor();
  await page.getByLabel("API key").fill(KEY);
  await press(page, "Continue");
  await shows(page, TEXTS, ["a", "b"]);

  assert.equal(JSON.parse(await download(page, "Export")).sessionId, "one");
  const everything = await download(page, "Export all");
  await press(page, "Erase user");
  await press(page, "Cancel");
  await press(page, "Delete");
  await press(page, "Delete for good");
  await shows(page, TITLES, ["c"]);
  await press(page, "Erase user");
  await press(page, "Delete for good");
  await shows(page, "#list li", ["Nothing here yet."]);

  await press(page, "Import");
  await upload(
    page,
    Buffer.concat([everything, Buffer.from('{"sessionId":"bad","messages":[1]}\n')]),
  );
  await shows(page, "#import-report p", ["2 imported, 0 skipped, 1 failure"]);
  assert.match(await page.locator("#import-report li").textContent(), /^Line 3 \(bad\): \S/);
  assert.equal(await page.getByRole("progressbar").evaluate((bar) => bar.value), 1);
  await press(page, "Close");
  await shows(page, TITLES, ["c", "a"]);

  await press(page, "Forget key");
  await page.getByText("This service needs a key").waitFor();
});

test("the progress bar follows a slow upload, and a second one replaces only if asked", async (t) => {
  const page = await open(t, { user: "mover" });
  const network = await page.context().newCDPSession(page);
  const uploadAt = (uploadThroughput) =>
    network.send("Network.emulateNetworkConditions", {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    });
  const file = (title) =>
    Buffer.from(JSON.stringify({ sessionId: "s", title, messages: said("word ".repeat(200_000)) }));

  await press(page, "Import");
  await uploadAt(20_000);
  await upload(page, file("First"));
  await page.getByText(/^[1-9]\d?% sent$/).waitFor();
  const fraction = await page.getByRole("progressbar").evaluate((bar) => bar.value);
  assert.ok(fraction > 0 && fraction < 1, `${fraction}`);
  await uploadAt(1e9);
  await shows(page, "#import-report p", ["1 imported, 0 skipped, 0 failures"]);

  await upload(page, file("Second"));
  await shows(page, "#import-report p", ["0 imported, 1 skipped, 0 failures"]);
  await page.getByLabel("Replace sessions").check();
  await press(page, "Upload");
  await shows(page, TITLES, ["Second"]);
});

test("a refusal shows in the service's words, and a dot id never reaches another route", async (t) => {
  const page = await open(t, { user: "ada", session: "absent" });
  await page.getByRole("alert").getByText("no such session").waitFor();
  await page.goto(`${url}/console#user=ada&session=..`);
  await shows(page, "#notice", ['".." cannot be an id.']);
});
