import { expect, test } from "vitest";
import { announced, config, darkPage, gateway, listed, page, press, refreshed, textOf, view, WIDE } from "./setup.ts";

const chooseProfile = (name) => page.locator("#tool-profile").selectOption(name);

export function profileTests() {
  test("a profile in search or code mode shows what hosts see, and those tools can be tried", async () => {
    await page.locator("#tool-search").fill("");
    await chooseProfile("coder");
    await textOf("#tool-list").toMatch(
      /^What hosts see\s+search_tools.*run_code.*What they reach through these\s+a__/s,
    );
    await chooseProfile("lean");
    await listed("call_tool").waitFor();
    await listed("search_tools").click();
    await page.getByLabel("query").first().fill("merge pdfs");
    await page.keyboard.press("Enter");
    await textOf(".reply").toMatch(/^Result.*many__pdf_merge/s);
  });

  test("a reload of the page keeps the profile and the tool", async () => {
    await chooseProfile("reader");
    await textOf("#tool-list").toBe("a__look");
    await listed("a__look").click();
    await page.reload();
    await textOf("#tool").toMatch(/^a__look.*profile reader/s);
  });

  test("nothing can be called while a profile's list fails to load", async () => {
    await page.evaluate(() => {
      const real = fetch;
      window.fetch = (url, init) => (url.startsWith("api/tools") ? Promise.reject(new TypeError()) : real(url, init));
      window.mend = () => Object.assign(window, { fetch: real });
    });
    await chooseProfile("");
    await textOf("#tool-notice").toContain("could not be listed");
    expect(await page.locator("#tool form, #tool-list button").count()).toBe(0);
    await page.evaluate(() => void window.mend());
    await chooseProfile("reader");
    await textOf("#tool h2").toBe("a__look");
  });

  test("nothing can be called once the chosen profile is renamed, until another is chosen", async () => {
    await gateway.reload({ ...config, profiles: { viewer: { readOnly: true } } });
    await refreshed("#tool-notice").toContain("no longer has the profile “reader”");
    expect(await page.locator("#tool form, #tool-list button").count()).toBe(0);
    await chooseProfile("viewer");
    await textOf("#tool").toMatch(/^a__look.*profile viewer/s);
  });

  test("a host's snippet is copied with the chosen profile's URL", async () => {
    await view("Connect");
    await page.locator("#connect-profile").selectOption("viewer");
    await press("Copy the snippet for VS Code");
    await announced().toContain("Copied");
    const copied = JSON.parse(await page.evaluate(() => navigator.clipboard.readText()));
    expect(copied).toEqual({ servers: { switchboard: { type: "http", url: `${gateway.url}/viewer` } } });
  });

  test("it follows the colour scheme, and fits a narrow screen", async () => {
    const background = (shown) => shown.evaluate(() => getComputedStyle(document.body).backgroundColor);
    expect(await background(page)).toBe("rgb(245, 246, 249)");
    expect(await background(await darkPage())).toBe("rgb(14, 16, 21)");
    await page.setViewportSize({ width: 340, height: 700 });
    for (const name of ["Overview", "Tools", "Connect"]) {
      await view(name);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(340);
    }
    await page.setViewportSize(WIDE);
  });
}
