import { expect, test } from "vitest";
import {
  announced,
  button,
  choose,
  focused,
  host,
  idle,
  isInView,
  lab,
  lastCall,
  listed,
  page,
  press,
  refreshed,
  textOf,
} from "./setup.ts";

const saves = () => lab.received("many", "tools/call").filter(({ params }) => params.arguments.path).length;

export function formTests() {
  test("a tool is found and called from the keyboard alone, with arguments as they were typed", async () => {
    await page.reload();
    await textOf("#connection").toBe("Live");
    await page.keyboard.press("/");
    await page.keyboard.type("CAFE table");
    await textOf("#tool-count").toMatch(/^1 of \d+ tools/);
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
    await announced().toContain("stay as JSON");
    await box.fill('{"id":18446744073709551615,"guest":"Bo"}');
    await press("Edit as form");
    expect(await page.getByLabel("id integer").inputValue()).toBe("18446744073709551615");
  });

  test("Enter in a one-line field calls, and sends no newline", async () => {
    await choose("many__save");
    await page.getByLabel("path").fill("c.txt");
    await page.keyboard.press("Enter");
    await textOf(".reply").toMatch(/^Result/);
    expect(lastCall("many").params.arguments).toEqual({ path: "c.txt" });
  });

  test.each([60, 300])("two clicks %d ms apart call once", async (gap) => {
    await idle();
    const before = saves();
    // Timed in the page, where a busy machine cannot stretch the gap past the form's own timer.
    await button("Call tool").evaluate((send, ms) => {
      send.click();
      return new Promise((done) => setTimeout(() => done(send.click()), ms));
    }, gap);
    await idle();
    expect(saves()).toBe(before + 1);
  });

  test("holding Enter calls once", async () => {
    const before = saves();
    await page.getByLabel("size").focus();
    await page.keyboard.down("Enter");
    await idle();
    for (const held of [page.getByLabel("size"), page.getByLabel("path"), button("Call tool")]) {
      await held.focus();
      await page.keyboard.down("Enter");
    }
    await page.keyboard.up("Enter");
    await idle();
    expect(saves()).toBe(before + 1);
  });

  test("a long number in an enum is exact in the menu, the schema and the call", async () => {
    await choose("many__pick");
    await page.locator("#tool select").selectOption({ label: "9007199254740993" });
    await press("Call tool");
    await textOf(".reply").toMatch(/^Result/);
    expect(lastCall("many").text).toContain('{"id":9007199254740993}');
    await idle();
    await page.getByText("Input schema").click();
    await textOf("#tool .folded[open]").toContain("9007199254740993");
  });

  test("a union of constants is a menu, and a nested object has fields for its members", async () => {
    await choose("many__ship");
    await page.getByLabel("speed").selectOption({ label: "Express (fast)" });
    const size = page.getByLabel("size");
    await size.fill((await size.getAttribute("placeholder")).replace("default: ", ""));
    await page.getByLabel("city").first().fill("Oslo");
    await page.locator(".group .group summary").first().click();
    await page.locator(".group .group").getByLabel("city").fill("Bergen");
    await press("Call tool");
    await textOf(".reply").toMatch(/^Result/);
    const to = { city: "Oslo", next: { city: "Bergen" } };
    expect(lastCall("many").params.arguments).toEqual({ speed: "fast", size: "auto", to });
  });

  test("search has the gateway's ranking, and Enter opens the first", async () => {
    for (const [words, name] of [
      ["read file", "many__read_file"],
      ["merge pdfs", "many__pdf_merge"],
    ]) {
      await page.locator("#tool-search").fill(words);
      await page.keyboard.press("Enter");
      await textOf("#tool h2").toBe(name);
    }
  });

  test("a double-click in the list moves nothing", async () => {
    await page.locator("#tool-search").fill("");
    const target = listed("many__other_1");
    await target.hover();
    const before = await target.boundingBox();
    await target.dblclick({ delay: 40 });
    await textOf("#tool h2").toBe("many__other_1");
    expect(await target.boundingBox()).toEqual(before);
  });

  test("the focus stays on a tool while the list changes", async () => {
    await listed("many__other_2").focus();
    const steps = [{ add: { to: "tools", entry: "fresh" } }, { announce: "notifications/tools/list_changed" }];
    await host.call("a__act", { steps });
    await refreshed("#tool-list").toContain("a__fresh");
    expect(await focused()).toContain("many__other_2");
  });

  test("slow calls go on while other tools are open, with progress and Cancel in view", async () => {
    const steps = [{ progress: { progress: 3, total: 8, message: "Sorting" } }, { wait: "slow" }];
    const names = [0, 1, 2, 3, 4, 5, 6].map((n) => `many__other_${n}`);
    // In the page, as seven calls take seconds through the browser's remote control.
    await page.evaluate(
      ([names, args]) => {
        for (const name of names) {
          [...document.querySelectorAll("#tool-list code")].find((code) => code.textContent === name).click();
          document.querySelector("#tool form [type=button]").click();
          document.querySelector("#tool textarea").value = args;
          document.querySelector("#tool [type=submit]").click();
        }
      },
      [names, JSON.stringify({ steps, tall: Array(30).fill(0) }, null, 2)],
    );
    await expect.poll(() => page.locator("#tool-list .running").count()).toBe(7);
    await expect
      .poll(() => lab.received("many", "tools/call").filter(({ text }) => text.includes("Sorting")))
      .toHaveLength(7);
    await listed(names[0]).click();
    await textOf(".reply").toContain("3 of 8 · Sorting");
    expect(await page.getByLabel("Arguments as JSON").inputValue()).toContain("Sorting");
    expect(await isInView(".reply button")).toBe(true);
    await press("Cancel");
    await textOf(".reply").toBe("Cancelled.");
    await expect.poll(() => lab.received("many", "notifications/cancelled")).toHaveLength(1);
    await refreshed("#connection").toBe("Live");
    lab.open("slow");
    await listed(names[1]).click();
    await textOf(".reply").toMatch(/^Result.*other_1/s);
  });
}
