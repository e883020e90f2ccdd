// The real service and a real browser, shared by the tests of one file.

import assert from "node:assert/strict";
import { after } from "node:test";
import { button, launchBrowser } from "../node/browser.js";
import { startService } from "../node/service.js";
import { becomes } from "../node/waiting.js";

const browser = await launchBrowser();
after(() => browser.close());

/** Starts the service, which needs `key` if one is given. */
export async function startConsole(key = null) {
  const { url, stop } = await startService({ apiKey: key });
  after(stop);

  /** For a GET, `body` is the query string. */
  async function call(method, segments, body) {
    const path = segments.map(encodeURIComponent).join("/");
    const query = (method === "GET" && body) || "";
    const response = await fetch(`${url}/v1/users/${path}?${query}`, {
      method,
      headers: key ? { Authorization: `Bearer ${key}` } : {},
      body: method === "GET" ? undefined : JSON.stringify(body),
    });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  }

  /** Opens the console. The test fails on a script error, a CSP report or a foreign request. */
  async function open(test, place = {}) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 928 } });
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => request.url().includes(url) || faults.push(request.url()));
    page.on(
      "console",
      (line) => /Content.Security|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    test.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await page.goto(`${url}/console#${new URLSearchParams(place)}`);
    return page;
  }

  return { url, open, call, create: (user, session) => call("POST", [user, "sessions"], session) };
}

export const shows = (page, selector, expected) =>
  becomes(() => page.locator(selector).allTextContents(), expected);

export const press = (page, name) => button(page, name).click();

export const said = (...texts) =>
  texts.map((text, at) => ({ role: at % 2 ? "assistant" : "user", content: `${text}` }));
