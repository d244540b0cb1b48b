// One browser, one page and one gateway for a group of tests. TEST_BROWSER=firefox runs them in Firefox, and
// TEST_SCREENSHOTS names a folder for a picture of the page after each.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium, firefox, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from "vitest";
import { Lab } from "../../fixtures/lab.ts";
import { findProgram } from "../../fixtures/programs.ts";
import type { WireHost } from "../../fixtures/wire-host.ts";
import { HTML, manyTools, TOOLS } from "./servers.ts";

const isFirefox = process.env.TEST_BROWSER === "firefox";
export const executablePath = findProgram(isFirefox ? "firefox-esr" : "chromium");
export const WIDE = { width: 1280, height: 720 };
export const PHONE = { width: 390, height: 800 };
const DARK_FIREFOX = { "ui.systemUsesDarkTheme": 1, "layout.css.prefers-color-scheme.content-override": 0 };
/** The hash of a style which Playwright adds for a screenshot in Firefox. */
const SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA=";
const CRASH = 'console.error("\\x1b[31mError: no key\\x1b[0m"); throw new Error("no key")';

export let lab: Lab;
export let config: Record<string, object>;
export let gateway: Awaited<ReturnType<Lab["start"]>>;
export let host: WireHost;
export let page: Page;

const downloadsFolder = () => join(lab.folder, "downloads");

function launch(prefs = {}) {
  const options = { executablePath, downloadsPath: downloadsFolder() };
  // The panel of downloads would take the keyboard's focus.
  const firefoxUserPrefs = { "browser.download.alwaysOpenPanel": false, ...prefs };
  // This channel drives an ordinary Firefox, through WebDriver BiDi.
  if (isFirefox) return firefox.launch({ ...options, channel: "moz-firefox", firefoxUserPrefs });
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ ...options, args });
}

/** What the browser has saved. It is read from the disk, as Firefox reports no event for a download. */
export const downloads = () =>
  existsSync(downloadsFolder())
    ? readdirSync(downloadsFolder())
        .filter((name) => !/\.(crdownload|part)$/.test(name))
        .map((name) => readFileSync(join(downloadsFolder(), name), "utf8"))
    : [];

/** The page on a system with a dark theme. Firefox cannot emulate one, so it is launched again with that setting. */
export async function darkPage() {
  if (!isFirefox) return page.emulateMedia({ colorScheme: "dark" }).then(() => page);
  const browser = await launch(DARK_FIREFOX);
  onTestFinished(() => browser.close());
  const dark = await browser.newPage({ colorScheme: null });
  await dark.goto(gateway.origin);
  return dark;
}

/** `changes` gives the keys of the config that differ from the usual ones. */
export function openPage({ viewport = WIDE, isDark = false, changes = () => ({}) } = {}) {
  const complaints = [];
  beforeAll(async () => {
    lab = new Lab(false);
    config = {
      servers: {
        a: { ...lab.puppet("a", { era: "modern", tools: TOOLS }), cache: "1h" },
        [HTML]: { command: "no-such-program" },
        unset: { command: "${NOT_SET}" },
        many: manyTools(lab),
        crash: { command: process.execPath, args: ["-e", CRASH] },
        team: {
          scripts: {
            twice: { description: "Acts twice.", uses: ["a__act"], code: "await tools.a__act(); await tools.a__act()" },
          },
        },
      },
      profiles: { reader: { readOnly: true }, lean: { mode: "search" }, coder: { mode: "code" } },
      rules: [
        { tools: ["a__act"], when: "has(args.risky)", action: "ask", approver: "admin", message: "It is risky." },
      ],
      history: { payloads: true },
      ...(await changes()),
    };
    const [started, browser] = await Promise.all([lab.start(config), launch(isDark ? DARK_FIREFOX : {})]);
    gateway = started;
    lab.defer(() => browser.close());
    page = await browser.newPage({
      viewport,
      colorScheme: isDark ? (isFirefox ? null : "dark") : "light",
      permissions: isFirefox ? [] : ["clipboard-read", "clipboard-write"],
    });
    page.setDefaultTimeout(20_000);
    await page.addInitScript(keepAnnouncement);
    page.on("pageerror", ({ message }) => complaints.push(message));
    page.on(
      "console",
      (line) => line.type() === "error" && !/^Failed to load/.test(line.text()) && complaints.push(line.text()),
    );
    page.on(
      "request",
      (sent) => /^(data:|blob:|http:\/\/127\.0\.0\.1:)/.test(sent.url()) || complaints.push(sent.url()),
    );
    host = await gateway.host("modern");
    await host.call("a__act", { before: "the page" });
    await signIn();
    const look = await page.evaluate(() => [innerWidth, matchMedia("(prefers-color-scheme: dark)").matches]);
    expect(look).toEqual([viewport.width, isDark]);
  }, 90_000);
  // No script fails, the policy blocks nothing, and nothing is fetched from elsewhere.
  afterEach(() => expect(complaints.splice(0).filter((text) => !text.includes(SCREENSHOT_STYLE))).toEqual([]));
  afterEach(scrolled);
  afterEach(async ({ task }) => {
    const name = `${isFirefox ? "firefox" : "chromium"}-${viewport.width}-${task.name.replace(/\W+/g, "-").slice(0, 40)}`;
    if (process.env.TEST_SCREENSHOTS)
      await page.screenshot({ path: join(process.env.TEST_SCREENSHOTS, `${name}.png`) });
  });
  afterAll(() => lab.close());
}

/** Runs in the page. A toast goes after a few seconds, which on a busy machine may be before a test looks. */
function keepAnnouncement() {
  addEventListener("DOMContentLoaded", () => {
    const toast = document.getElementById("toast");
    const keep = () => toast.textContent && Object.assign(window, { announcement: toast.textContent });
    if (toast) new MutationObserver(keep).observe(toast, { childList: true });
  });
}

export const announced = () => expect.poll(() => page.evaluate(() => window.announcement ?? ""));

const signIn = () => page.goto(`${gateway.origin}/#token=${gateway.adminToken}`);

export const textOf = (selector) =>
  expect.poll(async () => (await page.locator(selector).allInnerTexts())[0] ?? "", { interval: 40 });

/** Like `textOf`, but has the page refresh now, as it does when its tab is shown, to save waiting for that. */
export const refreshed = (selector) =>
  expect.poll(
    async () => {
      await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
      return (await page.locator(selector).allInnerTexts())[0] ?? "";
    },
    { interval: 100 },
  );

export const button = (name) => page.getByRole("button", { name, exact: true });
export const press = (name) => button(name).first().click();
export const focused = () => page.evaluate(() => document.activeElement.textContent);
export const lastCall = (server = "a") => lab.received(server, "tools/call").at(-1);
export const server = (name) => `.server:has(strong:text-is("${name}"))`;
export const listed = (name) => page.locator(`#tool-list button:has(code:text-is("${name}"))`);

/** Half a second after a quick call the page scrolls to its reply, and a click at that moment would miss. */
const scrolled = () =>
  expect.poll(() => page.locator("#tool:not(:has(progress)) [type=submit][aria-disabled]").count()).toBe(0);

export async function view(name) {
  await scrolled();
  await page.locator("#tabs").getByText(name).click();
  await page.locator(`[data-view=${name.toLowerCase()}]`).waitFor();
}

export async function choose(words) {
  if (!page.url().endsWith("#tools")) await view("Tools");
  await textOf("#tool-count").toMatch(/[1-9]\d* tools?$/);
  await page.locator("#tool-search").fill(words);
  await page.keyboard.press("Enter");
  await textOf("#tool").toContain(words);
}

/** Waits until the form takes another call. */
export const idle = () => expect.poll(() => page.locator("#tool [type=submit]:not([aria-disabled])").count()).toBe(1);

export async function callWith(args) {
  if (await page.locator("#tool fieldset").isVisible()) await page.locator("#tool").getByText("Edit as JSON").click();
  // In Firefox, `fill` presses a key for each character.
  const box = page.locator("#tool").getByLabel("Arguments as JSON");
  await box.evaluate((element, value) => Object.assign(element, { value }).focus(), JSON.stringify(args));
  await idle();
  await page.keyboard.press("Control+Enter");
}

export const isInView = (selector) =>
  page
    .locator(selector)
    .first()
    .evaluate((element) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    });
