import { expect, test } from "vitest";
import { callWith, choose, idle, lab, lastCall, page, press, textOf, view } from "./setup.ts";

const field = (name) => page.locator(`.field:has(code:text-is("${name}")) > :is(input, select, textarea)`);
const CLEAR = btoa(
  '<svg xmlns="http://www.w3.org/2000/svg" width="200" height="40"><text y="25">Black ink</text></svg>',
);

/** Fills in the form and calls. Gives the arguments as the server got them. */
async function send(values) {
  for (const [name, value] of Object.entries(values)) await field(name).fill(value);
  const before = lab.received("a", "tools/call").length;
  await idle();
  await press("Call tool");
  await expect.poll(() => lab.received("a", "tools/call").length).toBe(before + 1);
  return lastCall().params.arguments;
}

export function schemaTests() {
  test("a second search from the keyboard replaces the first", async () => {
    await view("Tools");
    await textOf("#tool-count").toMatch(/^[1-9]\d* tools/);
    for (const name of ["a__quote", "a__write"]) {
      await page.keyboard.press("/");
      await page.keyboard.type(name);
      await page.keyboard.press("Enter");
      await textOf("#tool h2").toBe(name);
    }
    expect(await page.locator("#tool-search").inputValue()).toBe("a__write");
  });

  test("a required string may be sent empty, unless its schema forbids that", async () => {
    expect(await field("path").evaluate((box) => box.validity.valueMissing)).toBe(true);
    expect(await send({ path: "a.txt" })).toEqual({ content: "", path: "a.txt" });
  });

  test("a schema that is a union has the fields of all its branches", async () => {
    await choose("a__fetch");
    await textOf("#tool form").toContain("Fill in path, or url.");
    await field("kind").selectOption({ label: "web" });
    expect(await send({ url: "u" })).toEqual({ kind: "web", url: "u" });
  });

  test("a schema made of parts has the fields of all, even if it refers to itself", async () => {
    await choose("a__merge");
    await textOf("#tool form").toMatch(/name\s+string, required/);
    expect(await send({ name: "n", count: "2" })).toEqual({ name: "n", count: 2 });
  });

  test("numbers are taken as people write them, and a code keeps its zeros where it may be a string", async () => {
    await choose("a__quote");
    expect(await send({ ticker: "005930", share: ".5", lot: "005930" })).toEqual({
      ticker: "005930",
      share: 0.5,
      lot: 5930,
    });
    expect(await send({ ticker: '"12"', share: "-2.", lot: "0" })).toEqual({ ticker: "12", share: -2, lot: 0 });
    expect(await send({ ticker: "12", share: "+1e3", lot: "" })).toEqual({ ticker: 12, share: 1000 });
    await textOf(".field small").toContain("Sent as number");
    await field("lot").fill("1.5");
    expect(await field("lot").evaluate((box) => box.validationMessage)).toContain("whole number");
  });

  test("a transparent image has a light ground in any theme", async () => {
    await choose("a__act");
    await callWith({ steps: [{ raw: { content: [{ type: "image", mimeType: "image/svg+xml", data: CLEAR }] } }] });
    const ground = await page.locator(".reply img").evaluate((image) => getComputedStyle(image).backgroundImage);
    expect(ground).toContain("rgb(180, 184, 194)");
    await idle();
  });

  test("a download is named after its resource or its type", async () => {
    const pdf = { mimeType: "application/pdf", blob: btoa("%PDF") };
    const resources = [
      { ...pdf, uri: "db://rows/7" },
      { ...pdf, uri: "file:///tmp/Q3%20report.pdf" },
      { uri: "x://y", blob: "" },
    ];
    await callWith({ steps: [{ raw: { content: resources.map((resource) => ({ type: "resource", resource })) } }] });
    await textOf(".reply").toContain("application/pdf");
    // The names are read in the page, as Playwright saves a download under a name of its own.
    const names = await page.evaluate(() => {
      const names = [];
      HTMLAnchorElement.prototype.click = function () {
        names.push(this.download);
      };
      for (const download of document.querySelectorAll(".reply .bar button")) download.click();
      return names;
    });
    expect(names).toEqual(["result.pdf", "Q3 report.pdf", "result.bin"]);
  });
}
