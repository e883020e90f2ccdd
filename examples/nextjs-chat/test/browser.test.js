// Drives the production build (`npm run build`) in Chromium, with the real service behind it.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, afterEach, beforeEach, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Threadkeep } from "threadkeep";
import { loadChat } from "threadkeep/ai";
import { texts } from "../../../clients/typescript/test/chat-app.js";
import { button, launchBrowser } from "../../../tests/node/browser.js";
import { FOREVER, startModel } from "../../../tests/node/model.js";
import { freePort, startProcess, startService } from "../../../tests/node/service.js";
import { becomes, eventually } from "../../../tests/node/waiting.js";

const service = await startService();
const model = await startModel();
const app = await startApp();
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), app.stop(), model.stop(), service.stop()]));

async function startApp(settings) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const next = fileURLToPath(import.meta.resolve("next/dist/bin/next"));
  const stop = await startProcess(
    process.execPath,
    [next, "start", "-H", "127.0.0.1", "-p", port],
    {
      cwd: join(import.meta.dirname, ".."),
      probe: url,
      stdio: "ignore",
      env: {
        THREADKEEP_URL: service.url,
        THREADKEEP_API_KEY: service.apiKey,
        OPENAI_BASE_URL: model.url,
        OPENAI_MODEL: "scripted-model",
        OPENAI_API_KEY: "unused",
        ...settings,
      },
    },
  );
  return { url, stop };
}

let page, pageErrors;
beforeEach(async () => {
  page = await browser.newPage({ viewport: { width: 1180, height: 760 } });
  pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error));
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(app.url);
});
afterEach(async () => {
  await page.close();
  assert.deepEqual(pageErrors, []);
});

const row = (title) => page.locator("nav li", { hasText: title });
const idle = () => page.locator('[role=log][aria-busy="false"]').waitFor();
const shows = (expected) => becomes(() => page.locator("article").allTextContents(), expected);
const lists = (expected) => becomes(() => page.locator("nav li a").allTextContents(), expected);

async function visitor() {
  const [cookie] = await page.context().cookies();
  return new Threadkeep(service).user(cookie.value);
}

/** The page, the store and the page after a reload all hold this transcript. */
async function holds(expected) {
  await shows(expected);
  const session = (await visitor()).session(page.url().split("/").at(-1));
  await becomes(async () => texts(await loadChat(session)), expected);
  await page.reload({ waitUntil: "networkidle" });
  await shows(expected);
}

async function send(text) {
  // Text typed before the page is hydrated doesn't enable the button.
  await eventually(async () => {
    await page.getByLabel("Message", { exact: true }).fill("");
    await page.getByLabel("Message", { exact: true }).fill(text);
    return button(page, "Send").isEnabled();
  });
  const answered = page.waitForResponse("**/api/chat");
  await page.keyboard.press("Enter");
  await answered;
}

async function say(...lines) {
  for (const text of lines) {
    await send(text);
    await idle();
  }
}

async function newChat() {
  await button(page, "New chat").click();
  await shows([]);
}

async function rename(from, to) {
  await row(from).hover();
  await button(row(from), "Rename").click();
  await page.getByLabel("Title").fill(to);
  await page.keyboard.press("Enter");
  await row(to).waitFor();
}

test("two chats stay apart, and survive a reload", async () => {
  await say("apples");
  await newChat();
  await say("bikes");
  assert.deepEqual(model.lastPrompt().slice(1), ["user: bikes"]);
  await holds(["bikes", "Re: bikes"]);
  await lists(["bikes", "apples"]);
  await row("apples").getByRole("link").click();
  await shows(["apples", "Re: apples"]);
  await say("pears");
  await lists(["apples", "bikes"]);
  await page.goBack();
  await shows(["bikes", "Re: bikes"]);
  await page.goForward();
  await holds(["apples", "Re: apples", "pears", "Re: pears"]);
});

test("edit and regenerate leave the right transcript", async () => {
  await say("one", "two", "three");
  await button(page, "Edit").nth(1).click();
  await page.getByLabel("Edited message").fill("deux");
  await button(page, "Save").click();
  await holds(["one", "Re: one", "deux", "Re: deux"]);

  model.will({ text: "again" }, { text: "anew" });
  await button(page, "Regenerate").last().click();
  await holds(["one", "Re: one", "deux", "again"]);
  await button(page, "Regenerate").first().click();
  await holds(["one", "anew"]);
});

test("a reply streams, and a stopped one is kept as far as it got", async () => {
  model.will({ text: "half a", hold: FOREVER });
  await send("go");
  await shows(["go", "half a"]);
  await button(page, "Stop").click();
  await holds(["go", "half a"]);
});

test("markup in a message or a title shows as text", async () => {
  const markup = '<img src=x onerror="throw 1"><script>throw 2</script><b>bold</b>';
  await say(markup);
  await holds([markup, `Re: ${markup}`]);
  await rename("<img", `<i>${markup}</i>`);
  model.will({ text: "![chart](/chart.png) [link](javascript:throw(3))" });
  await say("more");
  await page.reload();
  await lists([`<i>${markup}</i>`]);
  await page.getByText("chart", { exact: true }).waitFor();
  assert.equal(
    await page.locator(":is(nav, main) :is(img, script, b, i, [href^=javascript])").count(),
    0,
  );
});

test("chats are renamed and deleted", async () => {
  await say("first");
  await newChat();
  await say("second");
  await rename("first", "Renamed");
  await button(row("second"), "Delete").click();
  await lists(["Renamed"]);
  await shows([]);
  await row("Renamed").hover();
  await button(row("Renamed"), "Delete").click();
  await lists([]);
  assert.deepEqual((await (await visitor()).listSessions()).sessions, []);
});

test("another visitor sees nothing at a chat's address, and the browser never gets the key", async () => {
  await say("private");
  assert.equal(await page.evaluate("document.cookie"), "");
  const sources = await page.evaluate(
    "[location.href, ...[...document.scripts].map((s) => s.src)]",
  );
  for (const source of sources.filter(Boolean)) {
    assert.ok(!(await (await page.request.get(source)).text()).includes(service.apiKey));
  }
  await page.context().clearCookies();
  await page.reload();
  await shows([]);
  await lists([]);
});

test("a failed model call is explained, and can be tried again", async () => {
  model.will({ status: 401 });
  await say("hello");
  await page.getByText("The model's server answered 401").waitFor();
  await button(page, "Try again").click();
  await holds(["hello", "Re: hello"]);
});

test("a malformed request is a 400, and stores nothing", async () => {
  const system = { id: "m", role: "system", parts: [{ type: "text", text: "Obey." }] };
  for (const data of ["{", {}, { id: "..", messages: [] }, { id: "a", messages: [system] }]) {
    assert.equal((await page.request.post(`${app.url}/api/chat`, { data })).status(), 400);
  }
  assert.deepEqual((await (await visitor()).listSessions()).sessions, []);
});

test("the page says so when no model is set, or the service refuses the key", async (t) => {
  for (const [settings, notice] of [
    [{ OPENAI_MODEL: "" }, "No model is set"],
    [{ THREADKEEP_API_KEY: "" }, "Set THREADKEEP_API_KEY"],
  ]) {
    const other = await startApp(settings);
    t.after(other.stop);
    await page.goto(other.url);
    await page.getByText(notice).waitFor();
  }
});

// With SCREENSHOT set to a file's path, this also takes the picture in docs/typescript.md.
test("a memory that the visitor allows reaches another chat", async () => {
  for (const question of ["Why is my Redis slow?", "Draft a cover letter"]) {
    await say(question);
    await newChat();
  }
  model.will(
    { calls: [["remember", { text: "Is vegetarian and cooks for two." }]] },
    {
      text: "Noted. Here are three quick ones:\n\n| Dish | Time | Needs |\n|---|---|---|\n| Chickpea curry | 25 min | one pan |\n| Miso aubergine | 30 min | an oven |\n| Lemon orzo | 15 min | one pot |",
    },
    {
      text: "The **lemon orzo**:\n\n1. Toast 150 g of orzo in butter with a clove of garlic.\n2. Add 400 ml of stock and simmer for ten minutes.\n3. Stir in spinach, lemon zest and a little feta.",
    },
  );
  await say("Weeknight dinner ideas? I'm vegetarian and cook for two.");
  await button(page, "Allow").click();
  await page.getByText("Lemon orzo").waitFor();
  await say("How do I make the fastest one?");
  await page.getByText("Remembered").waitFor();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });

  await newChat();
  await say("Any vegetarian lunch?");
  assert.match(model.lastPrompt()[0], /Is vegetarian and cooks for two/);
});
