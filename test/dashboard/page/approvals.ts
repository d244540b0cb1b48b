import { expect, test } from "vitest";
import { report } from "../../fixtures/wire-host.ts";
import { announced, button, config, gateway, host, page, press, refreshed, textOf, view } from "./setup.ts";

const setHidden = (value) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);

async function rejectAll() {
  for (const { id } of await gateway.api("GET", "approvals")) await gateway.api("POST", `reject?id=${id}`);
  await refreshed("#approvals").toBe("");
}

export function approvalTests() {
  test("a call that waits is counted in the title of a hidden tab", async () => {
    await view("Overview");
    await setHidden(true);
    // Only a page that goes on asking can see a call that comes after two of its requests.
    for (let n = 0; n < 2; n++) await page.waitForResponse(/api\/state/);
    const waiting = host.call("a__act", { risky: "hidden" });
    await expect.poll(() => page.title()).toBe("(1) Switchboard");
    await setHidden(false);
    await rejectAll();
    await waiting;
  });

  test("Approve stays usable while more requests come", async () => {
    const first = host.call("a__act", { risky: "first" });
    await refreshed("#waiting").toBe("1 to approve");
    await expect.poll(() => button("Approve").isEnabled()).toBe(true);
    await button("Approve").evaluate((approve) => {
      const note = () => Object.assign(window, { wasDisabled: true });
      new MutationObserver(note).observe(approve.parentNode, { attributeFilter: ["aria-disabled"], subtree: true });
    });
    const others = [];
    for (const n of [2, 3]) {
      others.push(host.call("a__act", { risky: n }));
      await refreshed("#waiting").toBe(`${n} to approve`);
    }
    expect(await page.evaluate(() => window.wasDisabled)).toBeUndefined();
    await press("Approve");
    expect(report(await first).args).toEqual({ risky: "first" });
    await rejectAll();
    await Promise.all(others);
  });

  test("a call's wait for approval is shown apart from its duration, with the deciding rule", async () => {
    await page.getByLabel("Filter by text").fill("first");
    await page.getByLabel("Filter by tool").fill("a__act");
    await expect.poll(() => page.locator("#calls:not([aria-busy]) > .call").count()).toBe(1);
    await page.locator("#calls summary").click();
    await textOf("#calls dl").toMatch(/Took.*Waited\s+[\d.]+ m?s for approval.*Rule\s+gateway.yaml:\d+.*Approved by/s);
    await page.reload();
  });

  test("a card has its id, host and expiry, and shows code as lines with hidden characters escaped", async () => {
    await gateway.reload({ ...config, limits: { approvalWait: "100ms" } });
    await (await gateway.host("legacy")).call("a__act", {
      risky: true,
      code: 'const path = "a\u202e";\nreturn tools.remove({ path });',
    });
    const [{ id }] = await gateway.api("GET", "approvals");
    await refreshed("#approvals").toMatch(new RegExp(`wire · expires at \\d\\d:\\d\\d:\\d\\d · request ${id}`));
    await textOf("#approvals pre").toMatch(/│ const path = "a\\u202e";\n +│ return tools/i);
  });

  test("an approval that no host waits for says so, and stands", async () => {
    await refreshed("#approvals").toContain("The host has stopped waiting, and must call again.");
    await press("Approve");
    await announced().toContain("It runs when the host calls again.");
    await refreshed("#approvals").toMatch(/Withdraw.*Approved by dashboard for one call.*must call again/s);
    expect(await page.title()).toBe("Switchboard");
  });

  test("a standing approval can be withdrawn", async () => {
    await press("Withdraw");
    await refreshed("#approvals").toBe("");
    expect(await gateway.api("GET", "approvals?standing=1")).toEqual([]);
  });
}
