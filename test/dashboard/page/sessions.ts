import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot, until } from "../../fixtures/lab.ts";
import { canSandbox } from "../../fixtures/programs.ts";
import { modernMeta } from "../../fixtures/wire-host.ts";
import { isInView, lab, page, refreshed, server, textOf, view } from "./setup.ts";

/** Starts a gateway as a host would, and calls one tool. */
async function session(project, host, name, config = lab.configFile) {
  const workspace = join(lab.folder, project);
  mkdirSync(workspace, { recursive: true });
  const child = lab.cli(["stdio", "--config", config, "--workspace", workspace]);
  const _meta = { ...modernMeta(), "io.modelcontextprotocol/clientInfo": { name: host, version: "1" } };
  child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, _meta } })}\n`);
  await until(() => child.out.includes('"id":1'));
}

export function sessionTests() {
  test("Sessions has each project's gateways, and counts a shared process and its holder once", async () => {
    const served = await lab.serve({
      servers: { index: { ...lab.puppet("index"), share: true, idleTimeout: "45s" }, notes: lab.puppet("notes") },
    });
    await session("shop", "<b>claude-code</b>", "index__look");
    await session("blog", "cursor", "notes__look");
    await page.goto(await until(() => /Dashboard: (\S+)/.exec(served.out)?.[1]));
    await view("Sessions");
    await textOf("#sessions header").toMatch(/3 gateways · 2 projects · [\d.]+ [MG]B in all/);
    // The three processes are the server, its holder and the holder's watchdog.
    await textOf('#sessions tr:has-text("index")').toMatch(/in 3 gateways\s+3\s+\d+ MB\s+1\s+\d+/);
    await page.locator('.projects .card:has-text("shop") summary').click();
    await textOf('.projects .card:has-text("shop")').toMatch(/<b>claude-code<\/b>.*Last call/s);
    const lines = await page
      .locator("#sessions > .card small")
      .evaluateAll((notes) =>
        notes.map((note) => Math.round(note.offsetHeight / Number.parseFloat(getComputedStyle(note).lineHeight))),
      );
    expect(lines).toEqual([1, 1]);
    const cells = page.locator("#sessions td:visible");
    expect(await cells.evaluateAll((all) => all.every((cell) => cell.scrollWidth <= cell.clientWidth))).toBe(true);
    expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  });

  test("a session links to its calls, and brings them into view", async () => {
    // From the page's top, as a view keeps the scroll of the one before it.
    await page.evaluate(() => scrollTo(0, 0));
    await page.locator('.projects .card:has-text("shop") a').evaluate((link) => link.click());
    await expect.poll(() => page.locator("#calls .subject").allInnerTexts()).toEqual(["index__look"]);
    expect(await isInView("#calls .subject")).toBe(true);
  });

  test("a gateway on stdio offers no URL, but the command that connects each host", async () => {
    lab.write({ servers: { notes: lab.puppet("notes") }, profiles: { "my own": {} } }, "laptop.yaml");
    await session("wiki", "cursor", "notes__look", "laptop.yaml");
    const { out } = await lab.run(["dashboard", "--no-browser", "--config", "laptop.yaml"]);
    await page.goto(/http\S+/.exec(out)[0]);
    await view("Connect");
    await page.locator("#connect-profile").selectOption("my own");
    await textOf("[data-view=connect]").toMatch(/has no URL.*switchboard connect claude-code --profile 'my own'/s);
    expect(await page.locator("[data-view=connect]").innerText()).not.toMatch(/http|sign in/i);
  });

  test.skipIf(!canSandbox())("a server shows the hosts that its sandbox refused", async () => {
    const sandbox = { network: ["api.localhost"] };
    const boxed = { command: process.execPath, args: [fromRoot("test/fixtures/peeker.mjs")], sandbox };
    const started = await lab.start({ servers: { boxed } });
    await (await started.host("modern")).call("boxed__fetch", { subject: "http://else.localhost" });
    await page.goto(`${started.origin}/#token=${started.adminToken}`);
    await refreshed(server("boxed")).toContain("Its sandbox refused 1 host");
    await page.locator(`${server("boxed")} > summary`).click();
    await textOf(server("boxed")).toMatch(/Refused by its sandbox\s+else.localhost \(it is not in sandbox.network\)/i);
  });
}
