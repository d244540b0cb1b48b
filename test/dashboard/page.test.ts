import { chromium, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { report, type WireHost } from "../fixtures/wire-host.ts";

const executablePath = findProgram("chromium");
const HTML = '<img src=x onerror="document.title=1"><b>bold</b>';
const PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

const TOOLS = [
  "act",
  { name: "look", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } },
  {
    name: "book",
    description: "Reserves a table at a café.",
    inputSchema: {
      type: "object",
      required: ["guest"],
      $defs: { area: { enum: ["inside", "terrace"] } },
      properties: {
        guest: { type: "string" },
        id: { anyOf: [{ type: "integer" }, { type: "null" }] },
        area: { $ref: "#/$defs/area" },
        vegan: { type: "boolean" },
        wishes: { type: "array" },
        note: { type: "string" },
      },
    },
  },
  {
    name: HTML,
    title: HTML,
    description: `marked up ${HTML}`,
    inputSchema: {
      type: "object",
      properties: { [HTML]: { description: HTML, enum: [HTML] }, steps: { type: "array" } },
    },
  },
];

describe.skipIf(!executablePath)("the dashboard in Chromium", () => {
  const lab = new Lab(false);
  const complaints = [];
  let gateway: Awaited<ReturnType<Lab["start"]>>;
  let host: WireHost;
  let page: Page;

  beforeAll(async () => {
    gateway = await lab.start({
      servers: {
        a: { ...lab.puppet("a", { era: "modern", tools: TOOLS }), cache: "1h" },
        [HTML]: { command: "no-such-program" },
        unset: { command: "${NOT_SET}" },
      },
      profiles: { reader: { readOnly: true } },
    });
    const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    const browser = await chromium.launch({ executablePath, args });
    lab.defer(() => browser.close());
    page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"] });
    page.on("pageerror", ({ message }) => complaints.push(message));
    page.on("console", (line) => line.type() === "error" && !/ 401 /.test(line.text()) && complaints.push(line.text()));
    page.on(
      "request",
      (sent) => /^data:/.test(sent.url()) || sent.url().startsWith(gateway.origin) || complaints.push(sent.url()),
    );
    host = await gateway.host("modern");
    await host.names();
    await page.goto(`${gateway.origin}/#token=${gateway.gateway.adminToken}`);
  });
  // No script fails, the policy blocks nothing, and nothing is fetched from elsewhere.
  afterEach(() => expect(complaints.splice(0)).toEqual([]));
  afterAll(() => lab.close());

  const textOf = (selector) => expect.poll(() => page.locator(selector).first().innerText());
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const view = (name) => page.getByRole("navigation").getByText(name).click();
  const lastCall = () => lab.received("a", "tools/call").at(-1);
  async function choose(words) {
    await view("Tools");
    await page.getByRole("searchbox").fill(words);
    await page.locator("#tool-list button:visible").first().click();
  }
  async function callWith(args) {
    if (await page.getByText("Edit as JSON").isVisible()) await press("Edit as JSON");
    await page.getByLabel("Arguments as JSON").fill(JSON.stringify(args));
    await press("Call tool");
  }

  test("the link signs in and loses its token, and each server shows its state", async () => {
    await textOf(".server").toMatch(/a\s+Ready\s+4 tools · process · modern era · 0 restarts/);
    expect(page.url()).toBe(`${gateway.origin}/`);
    await textOf(".server:nth-child(2)").toMatch(/Failed.*no-such-program/s);
    await textOf(".server:nth-child(3)").toMatch(/Misconfigured.*NOT_SET/s);
  });

  test("hosts' calls appear live, with their cache status, and fill the charts", async () => {
    for (let n = 0; n < 4; n++) await host.call("a__look");
    await textOf("#calls").toMatch(/(a__look\s+anonymous\s+hit\s+ok.*){3}miss/s);
    await textOf(".chart.hits").toMatch(/75%\s+3 of 4 cacheable/);
    expect(await page.locator(".chart.rate .value").count()).toBeGreaterThan(0);
  });

  test("a server's cache can be cleared, and the server restarted", async () => {
    await page.locator(".server summary").first().click();
    await press("Clear cache");
    await textOf("#toast").toBe("Cleared the cache of a");
    expect(report(await host.call("a__look")).run).toBe(2);
    await press("Restart");
    await textOf(".server").toMatch(/Ready.*1 restart\b/s);
    expect(report(await host.call("a__act")).pid).toBe(lab.pids("a")[1]);
  });

  test("a tool is found and called from the keyboard alone, with arguments as they were typed", async () => {
    await page.keyboard.press("/");
    await page.keyboard.type("CAFE table");
    await textOf("#tool-count").toBe("1 of 4 tools");
    for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
    for (const typed of ['Zoë "Z"', "9007199254740993", "t", "f", "[1.50]"]) {
      await page.keyboard.press("Tab");
      await page.keyboard.type(typed);
    }
    await page.keyboard.press("Control+Enter");
    await textOf(".reply").toMatch(/^Result.*terrace/s);
    const sent = '{"guest":"Zoë \\"Z\\"","id":9007199254740993,"area":"terrace","vegan":false,"wishes":[1.50]}';
    expect(lastCall().text).toContain(sent);
  });

  test("the form holds back what is mistyped, and switching to JSON and back loses nothing", async () => {
    await choose("book");
    await page.getByLabel("guest").fill("Ada");
    await page.getByLabel("id integer").fill("9007199254740993");
    await page.getByLabel("wishes").fill("[1,");
    expect(await page.getByLabel("wishes").evaluate((box) => box.validationMessage)).toContain("not JSON");
    await page.getByLabel("wishes").fill("");
    await press("Edit as JSON");
    const box = page.getByLabel("Arguments as JSON");
    expect(await box.inputValue()).toContain('"id": 9007199254740993');
    await box.fill('{"guest":"Bo","unlisted":1}');
    await press("Edit as form");
    await textOf("#toast").toContain("stay as JSON");
    await box.fill('{"id":18446744073709551615,"guest":"Bo"}');
    await press("Edit as form");
    expect(await page.getByLabel("id integer").inputValue()).toBe("18446744073709551615");
  });

  test("HTML in a tool's name, description, schema, result and output stays text", async () => {
    await choose("marked up");
    const content = [
      { type: "text", text: HTML },
      { type: "resource_link", name: HTML, uri: "javascript:alert(1)" },
    ];
    await page.getByLabel("steps").fill(JSON.stringify([{ stderr: `${HTML}\n` }, { raw: { content } }]));
    await press("Call tool");
    await textOf(".reply pre").toBe(HTML);
    expect(lastCall().params.name).toBe(HTML);
    await page.getByText("Input schema").click();
    await textOf(".prose").toBe(`marked up ${HTML}`);
    await textOf(".field code").toBe(HTML);

    await host.request("resources/read", { uri: HTML }, { headers: { "mcp-name": HTML } });
    await view("Overview");
    await textOf("#calls .subject").toContain(HTML);
    if (!(await page.locator(".output").first().isVisible())) await page.locator(".server summary").first().click();
    await textOf(".output").toContain(HTML);
    await textOf(".server:nth-child(2) strong").toBe(HTML);
    expect(await page.locator("main :is(img, b, [href^=javascript])").count()).toBe(0);
    expect(await page.title()).toBe("Switchboard");
  });

  test("images and errors are shown, and a call can be cancelled", async () => {
    await choose("a__act");
    await callWith({ steps: [{ raw: { content: [{ type: "image", mimeType: "image/gif", data: PIXEL }] } }] });
    await expect.poll(() => page.locator(".reply img").evaluate((image) => image.naturalWidth)).toBe(1);
    await callWith({ steps: [{ raw: '"error":{"code":7,"message":"out of stock"}' }] });
    await textOf(".reply").toMatch(/^Error.*out of stock/s);
    await callWith({ steps: [{ wait: "never" }] });
    await until(() => lastCall().text.includes("never"));
    await press("Cancel");
    await textOf(".reply").toBe("Cancelled.");
    await until(() =>
      lab.received("a", "notifications/cancelled").some(({ params }) => params.requestId === lastCall().id),
    );
  });

  test("the list follows a server's new tools and the chosen profile", async () => {
    await choose("");
    const steps = [{ add: { to: "tools", entry: "fresh" } }, { announce: "notifications/tools/list_changed" }];
    await host.call("a__act", { steps });
    await textOf("#tool-list").toContain("a__fresh");
    await page.locator("#tool-profile").selectOption("reader");
    await textOf("#tool-list").toBe("a__look");
  });

  test("a host's snippet is copied with the chosen profile's URL", async () => {
    await view("Connect");
    await page.locator("#connect-profile").selectOption("reader");
    await press("Copy the snippet for VS Code");
    await textOf("#toast").toContain("Copied");
    const copied = JSON.parse(await page.evaluate(() => navigator.clipboard.readText()));
    expect(copied).toEqual({ servers: { switchboard: { type: "http", url: `${gateway.url}/reader` } } });
  });

  test("it follows the colour scheme, and fits a narrow screen", async () => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await background()).not.toBe(light);
    await page.setViewportSize({ width: 340, height: 700 });
    for (const name of ["Overview", "Tools", "Connect"]) {
      await view(name);
      await page.locator(`[data-view=${name.toLowerCase()}]`).waitFor();
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(340);
    }
  });

  test("a wrong credential is asked for again, with the reason", async () => {
    await page.goto(`${gateway.origin}/#token=stale`);
    await textOf("#refusal").toContain("new at each start");
    expect(await page.locator("main").isVisible()).toBe(false);
    await page.getByLabel("Admin key or token").fill(gateway.gateway.adminToken);
    await press("Sign in");
    await textOf("#connection").toBe("Live");
  });
});
