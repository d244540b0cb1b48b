import { expect, test } from "vitest";
import { until } from "../../fixtures/lab.ts";
import { HTML } from "./servers.ts";
import {
  announced,
  callWith,
  choose,
  downloads,
  focused,
  host,
  idle,
  lastCall,
  page,
  press,
  refreshed,
  textOf,
  view,
} from "./setup.ts";

const TALL = btoa('<svg xmlns="http://www.w3.org/2000/svg" width="300" height="3000"/>');

export function resultTests() {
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
    await idle();
    await page.getByText("Input schema").click();
    await textOf(".prose").toBe(`marked up ${HTML}`);
    await textOf(".field code").toBe(HTML);

    await host.request("resources/read", { uri: HTML }, { headers: { "mcp-name": HTML } });
    await view("Overview");
    await refreshed("#calls .subject").toContain(HTML);
    if (!(await page.locator(".output").first().isVisible())) await page.locator(".server summary").first().click();
    await textOf(".output").toContain(HTML);
    await textOf(".server:nth-child(2) strong").toBe(HTML);
    expect(await page.locator("main :is(img, b, [href^=javascript])").count()).toBe(0);
    expect(await page.title()).toBe("Switchboard");
  });

  test("a result is shown as the server sent it, with its images, links and errors readable", async () => {
    await choose("a__act");
    const content = [
      { type: "text", text: '{"b":1.0,"2":[],"b":9007199254740993}' },
      { type: "image", mimeType: "image/svg+xml", data: TALL },
      { type: "resource", resource: { uri: "file:///tall.svg", mimeType: "image/svg+xml", blob: TALL } },
      { type: "resource_link", name: "Report", uri: "https://reports.test/1" },
    ];
    await callWith({ steps: [{ raw: { content } }] });
    await textOf(".reply pre").toBe('{\n  "b": 1.0,\n  "2": [],\n  "b": 9007199254740993\n}');
    await expect
      .poll(() => page.locator(".reply img").evaluateAll((all) => all.map(({ width }) => width)))
      .toEqual([300, 300]);
    await textOf(".reply .link").toMatch(/^Report\s+https:\/\/reports.test\/1$/);
    await callWith({ steps: [{ raw: '"error":{"code":7,"message":"out of stock"}' }] });
    await textOf(".reply .notice").toBe("out of stock (code 7)");
  });

  test("megabytes are laid out only where they are seen, can be copied and downloaded, and keep the focus", async () => {
    await callWith({ steps: [{ pad: 3_000_000 }] });
    await page.getByRole("button", { name: /^Show all/ }).focus();
    await page.keyboard.press("Enter");
    expect(await focused()).toBe("Show less");
    const pre = page.locator(".reply pre");
    expect(await pre.evaluate(({ textContent }) => textContent.length)).toBeGreaterThan(3_000_000);
    const sizes = await pre.evaluate(({ children }) =>
      [...children].map((piece) => [piece.textContent.length, getComputedStyle(piece).contentVisibility]),
    );
    expect(sizes.every(([length, visibility]) => length <= 10_000 && visibility === "auto")).toBe(true);
    await idle();
    await page.locator(".reply").getByText("Copy").click();
    await announced().toBe("Copied the text");
    await page.locator(".reply").getByText("Download").click();
    const saved = await until(() => downloads().find((text) => text.endsWith("}")));
    expect(JSON.parse(saved).pad).toHaveLength(3_000_000);
  });

  test("many small blocks come a part at a time", async () => {
    await callWith({ steps: [{ raw: { content: Array(2000).fill({ type: "text", text: "x" }) } }] });
    await page.getByRole("button", { name: "Show more: 1,950 blocks are left" }).press("Enter");
    expect(await page.locator(".reply pre").count()).toBe(100);
    expect(await focused()).toContain("1,900");
  });
}
