import { expect, test } from "vitest";
import { report } from "../../fixtures/wire-host.ts";
import {
  announced,
  button,
  gateway,
  host,
  lab,
  lastCall,
  page,
  press,
  refreshed,
  server,
  textOf,
  view,
  WIDE,
} from "./setup.ts";

const filter = (name) => page.getByLabel(`Filter by ${name}`);
const subjects = () => expect.poll(() => page.locator("#calls > .call > summary .subject").allInnerTexts());

export function overviewTests() {
  test("the link signs in and loses its token, and each server shows its state", async () => {
    await refreshed(server("a")).toMatch(/a\s+Ready\s+4 tools · process · modern era · 0 restarts/);
    expect(page.url()).toBe(`${gateway.origin}/`);
    await refreshed(".server:nth-child(2)").toMatch(/Failed.*no-such-program/s);
    await textOf(server("unset")).toMatch(/Misconfigured.*NOT_SET/s);
  });

  test("a server that crashes at its start has its restarts counted, and its cause once, plain and timed", async () => {
    await refreshed(server("crash")).toMatch(/Failed.* ([2-9]|\d\d) restarts/s);
    await page.locator(`${server("crash")} > summary`).click();
    const text = await page.locator(server("crash")).innerText();
    expect(text).toMatch(/\d\d:\d\d:\d\d its process exited with code 1; its last output: Error: no key\n/);
    expect(text.match(/no key/g)).toHaveLength(1);
    await page.locator(`${server("crash")} > summary`).click();
  });

  test("hosts' calls appear live, with their cache status, and fill charts that have a scale", async () => {
    for (let n = 0; n < 4; n++) await host.call("a__look");
    await textOf("#calls").toMatch(/(a__look\s+anonymous.*?hit\s+ok.*){3}miss/s);
    await refreshed(".chart.hits").toMatch(/75%\s+3 of 4 cacheable\s+100%\s+0\s+5 min ago\s+now/);
    await textOf(".chart.rate .scale").toMatch(/^[1-9]\d\s+0$/);
  });

  test("a server's cache can be cleared, and the server restarted", async () => {
    await page.locator(".server summary").first().click();
    await press("Clear cache");
    await announced().toBe("Cleared the cache of a");
    expect(report(await host.call("a__look")).run).toBe(3);
    await press("Restart");
    await refreshed(".server").toMatch(/Ready.*1 restart\b/s);
    expect(report(await host.call("a__act")).pid).toBe(lab.pids("a")[1]);
  });

  test("at 1100 px a running call is listed, and its whole name shows", async () => {
    await page.setViewportSize({ width: 1100, height: 720 });
    const slow = host.call("many__read_file", { steps: [{ wait: "listed" }] });
    await refreshed("#running").toMatch(/many__read_file.*running/s);
    lab.open("listed");
    await slow;
    await refreshed("#running").toBe("");
    const subject = page.locator("#calls .subject").first();
    expect(await subject.innerText()).toBe("many__read_file");
    expect(await subject.evaluate((name) => name.scrollWidth <= name.clientWidth && name.clientWidth > 250)).toBe(true);
    await page.setViewportSize(WIDE);
  });

  test("the page opens on history, which is paged and filtered by server, tool, caller and outcome", async () => {
    await host.call("many__save", { steps: [{ raw: { content: [], isError: true } }] });
    for (let n = 0; n < 50; n++) await host.call("a__look");
    await page.reload();
    await subjects().toHaveLength(50);
    await press("Show older calls");
    await subjects().toHaveLength(59);
    await filter("server").fill("many");
    await subjects().toEqual(["many__save", "many__read_file"]);
    await filter("outcome").selectOption("failed");
    await subjects().toEqual(["many__save"]);
    await filter("caller").fill("nobody");
    await subjects().toEqual([]);
    await filter("caller").fill("anon");
    await filter("server").fill("");
    await filter("outcome").selectOption("");
    await filter("tool").fill("*_act");
    await subjects().toEqual(["a__act", "a__act"]);
    for (const name of ["tool", "caller"]) await filter(name).fill("");
  });

  test("a call opens to its inner calls, and to exact payloads that can be run again", async () => {
    await host.call("team__twice");
    const args = '{"guest":"Ada","id":9007199254740993}';
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a__book","arguments":${args}}}`;
    const headers = {
      authorization: `Bearer ${gateway.adminToken}`,
      origin: gateway.origin,
      "content-type": "application/json",
    };
    await fetch(`${gateway.origin}/api/call`, { method: "POST", headers, body });
    await refreshed("#calls").toContain("a__book");
    await page.locator("#calls summary", { hasText: "team__twice" }).click();
    await textOf("#calls .inner").toMatch(/a__act.*a__act/s);
    await page.locator("#calls summary", { hasText: "a__book" }).click();
    await textOf("#calls .detail").toMatch(/Took.*Caller\s+dashboard.*"id": 9007199254740993.*Result.*"name": "book"/s);
    await press("Run again…");
    await expect.poll(() => page.getByLabel("id integer").inputValue()).toBe("9007199254740993");
    await press("Call tool");
    await textOf(".reply").toMatch(/^Result/);
    expect(lab.received("a", "tools/call").filter(({ text }) => text.includes(args))).toHaveLength(2);
    await page.reload();
    await view("Overview");
  });

  test("calls that wait for approval show as they come, and open later to their approver or reason", async () => {
    const approved = host.call("a__act", { risky: 1 });
    await refreshed("#approvals").toMatch(/a__act.*anonymous asked.*It is risky.*"risky": 1/s);
    const rejected = host.call("a__act", { risky: 2 });
    await refreshed("#waiting").toBe("2 to approve");
    await button("Approve").first().dblclick({ delay: 50 });
    expect(report(await approved).args).toEqual({ risky: 1 });
    await textOf("#waiting").toBe("1 to approve");
    await press("Reject");
    await rejected;
    expect(lastCall().text).not.toContain('"risky":2');
    await refreshed("#calls summary").toContain("denied");
    for (const at of [1, 0]) await page.locator("#calls > .call > summary").nth(at).click();
    await textOf("#calls").toMatch(/Reason\s+[^\n]*reject.*Approved by\s+dashboard/s);
  });
}
