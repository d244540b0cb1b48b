import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../../fixtures/lab.ts";
import { modernMeta } from "../../fixtures/wire-host.ts";
import { lab, page, textOf, view } from "./setup.ts";

/** Starts a gateway as a host would, and calls one tool. */
async function session(project, host, name) {
  const workspace = join(lab.folder, project);
  mkdirSync(workspace, { recursive: true });
  const child = lab.cli(["stdio", "--config", lab.configFile, "--workspace", workspace]);
  const _meta = { ...modernMeta(), "io.modelcontextprotocol/clientInfo": { name: host, version: "1" } };
  child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, _meta } })}\n`);
  await until(() => child.out.includes('"id":1'));
}

export function sessionTests() {
  test("Sessions has each project's gateways, and counts a shared process once", async () => {
    const served = await lab.serve({
      servers: { index: { ...lab.puppet("index"), share: true, idleTimeout: "45s" }, notes: lab.puppet("notes") },
    });
    await session("shop", "<b>claude-code</b>", "index__look");
    await session("blog", "cursor", "notes__look");
    await page.goto(await until(() => /Dashboard: (\S+)/.exec(served.out)?.[1]));
    await view("Sessions");
    await textOf("#sessions header").toMatch(/3 gateways · 2 projects · [\d.]+ [MG]B in all/);
    await textOf('#sessions tr:has-text("index")').toMatch(/in 3 gateways\s+1\s+\d+ MB\s+1\s+\d+/);
    await page.locator('.projects .card:has-text("shop") summary').click();
    await textOf('.projects .card:has-text("shop")').toMatch(/<b>claude-code<\/b>.*Last call/s);
    expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  });

  test("a session links to its calls", async () => {
    await page.locator('.projects .card:has-text("shop") a').click();
    await expect.poll(() => page.locator("#calls .subject").allInnerTexts()).toEqual(["index__look"]);
  });
}
