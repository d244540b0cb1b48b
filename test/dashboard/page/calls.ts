import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { Lab } from "../../fixtures/lab.ts";
import {
  config,
  gateway,
  host,
  idle,
  isInView,
  lab,
  lastCall,
  page,
  press,
  refreshed,
  server,
  textOf,
  view,
} from "./setup.ts";

const filter = (name) => page.getByLabel(`Filter by ${name}`);
const subjects = () => expect.poll(() => page.locator("#calls > .call > summary .subject").allInnerTexts());
const toggle = (text) => page.locator("#calls > .call > summary", { hasText: text }).first().click();

async function runAgain(words) {
  await view("Overview");
  await filter("text").fill(words);
  await subjects().toHaveLength(1);
  await expect.poll(() => page.locator("#calls[aria-busy]").count()).toBe(0);
  await toggle("");
  await press("Run again…");
}

/** The local day and time of a moment, as inputs take them. */
const dayAndTime = (time) =>
  new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16).split("T");

async function setBoundary(side, minutesFromNow) {
  const [day, time] = dayAndTime(Date.now() + minutesFromNow * 60_000);
  await page.getByLabel(`${side} day`).fill(day);
  await page.getByLabel(`${side} time`).fill(time);
}

export function callTests() {
  beforeEach(async () => {
    await page.goto(`${gateway.origin}/#overview`);
    await page.reload();
    await textOf("#connection").toBe("Live");
  });

  test("131 calls in a gateway's first half minute are 262 a minute, and one click lists them all", async () => {
    const [own, startedAt] = [new Lab(), Date.now()];
    onTestFinished(() => void vi.useRealTimers());
    vi.setSystemTime(startedAt);
    const young = await own.start({ servers: { a: own.puppet("a") } });
    const busy = await young.host("modern");
    for (let n = 0; n < 131; n++) await busy.call("a__look");
    vi.setSystemTime(startedAt + 30_000);
    await page.goto(`${young.origin}/#token=${young.adminToken}`);
    await textOf(".chart.rate").toMatch(/\s262\s+131 calls/);
    await subjects().toHaveLength(50);
    await press("Show older calls");
    await subjects().toHaveLength(131);
  });

  test("a day alone finds all of that day's calls, and a time alone is today's", async () => {
    const own = new Lab();
    const at = (daysAgo, hours, minutes) => {
      const date = new Date();
      date.setDate(date.getDate() - daysAgo);
      return date.setHours(hours, minutes, 30);
    };
    const times = [at(5, 23, 59), at(4, 0, 0), at(4, 23, 59), at(3, 0, 0), Date.now()];
    onTestFinished(() => void vi.useRealTimers());
    vi.setSystemTime(times[0]);
    const old = await own.start({ servers: { a: own.puppet("a", { tools: ["t0", "t1", "t2", "t3", "t4"] }) } });
    for (const [n, time] of times.entries()) {
      vi.setSystemTime(time);
      await (await old.host("modern")).call(`a__t${n}`);
    }
    vi.useRealTimers();
    await page.goto(`${old.origin}/#token=${old.adminToken}`);
    for (const side of ["From", "To"]) await page.getByLabel(`${side} day`).fill(dayAndTime(times[1])[0]);
    await subjects().toEqual(["a__t2", "a__t1"]);
    for (const side of ["From", "To"]) await page.getByLabel(`${side} day`).fill("");
    await page.getByLabel("From time").fill("00:00");
    await subjects().toEqual(["a__t4"]);
  });

  test("a half-typed day says that it does not count yet", async () => {
    await page.getByLabel("From day").focus();
    await page.keyboard.type("1");
    await filter("text").focus();
    await page.getByText("counts once it is complete").waitFor();
  });

  test("a denied call shows the deciding rule and the labels that its host had seen", async () => {
    const reader = await gateway.host("legacy");
    await reader.call("gone__look");
    await reader.call("a__act", { leak: true });
    await filter("outcome").selectOption("denied");
    await subjects().toEqual(["a__act"]);
    await toggle("a__act");
    await textOf("#calls dl").toMatch(/Session.*Rule\s+gateway.yaml:\d+\s+Labels seen\s+private, untrusted/s);
  });

  test("a failed inner call keeps its error's lines, and links to its script and back", async () => {
    await host.call("team__fails");
    await filter("outcome").selectOption("error");
    await subjects().toEqual(["a__act"]);
    await toggle("a__act");
    await textOf("#calls .notice").toContain("no disk\n    at save");
    await page.getByRole("link", { name: "team__fails" }).click();
    await textOf("#linked").toMatch(/team__fails.*Inner calls.*a__act/s);
    const copy = page.locator("#linked").getByText("Copy").last();
    await expect.poll(() => copy.click().then(() => isInView("#toast"))).toBe(true);
    await page.locator("#linked").evaluate((dialog) => dialog.scrollTo(0, dialog.scrollHeight));
    expect(await isInView("#linked-close")).toBe(true);
    await press("Back");
    await page.locator("#linked").waitFor({ state: "hidden" });
    expect(await filter("outcome").inputValue()).toBe("error");
    expect(await page.locator("#calls > [open]").count()).toBe(1);
  });

  test("the two requests of a script that asked link to each other, and both have its inner calls", async () => {
    const asking = await gateway.host("modern");
    const params = { name: "team__asks", arguments: {} };
    const { inputRequests, requestState } = (await asking.request("tools/call", params)).result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept", content: { approve: true } } };
    await asking.request("tools/call", { ...params, requestState, inputResponses });
    await filter("tool").fill("asks");
    await subjects().toHaveLength(2);
    await toggle("continued");
    await textOf("#calls .inner").toMatch(/a__act.*a__look/s);
    await page.getByRole("link", { name: /team__asks at .*input required/ }).click();
    await textOf("#linked").toMatch(/Continued as\s+team__asks at .*: ok.*Inner calls.*a__look/s);
  });

  test("Run again shows no result of an earlier call, and a result says when the form has changed since", async () => {
    for (const guest of ["First", "Second"]) await host.call("a__book", { guest });
    await runAgain("first");
    await press("Call tool");
    await textOf(".reply").toMatch(/^Result.*First/s);
    await page.getByLabel("note").fill("late");
    await textOf(".reply").toMatch(/^This is the reply to earlier arguments/);
    await idle();
    await runAgain("second");
    await expect.poll(() => page.getByLabel("guest").inputValue()).toBe("Second");
    await textOf(".reply").toBe("");
  });

  test("Run again chooses the profile that the call came through", async () => {
    await (await gateway.host("modern", { profile: "own" })).call("a__book", { guest: "Third" });
    await runAgain("third");
    await textOf("#tool").toMatch(/^a__book.*profile own/s);
    await press("Call tool");
    await textOf(".reply").toMatch(/^Result/);
    expect(lastCall().params.arguments).toEqual({ guest: "Third" });
  });

  test("a call that had no arguments and timed out can be run again", async () => {
    await host.request("tools/call", { name: "mute__act" });
    await runAgain("mute__act");
    await textOf("#tool h2").toBe("mute__act");
  });

  test("a call that was opened while offline has its details when it is opened again", async () => {
    await subjects().toContain("a__book");
    await page.evaluate(() => {
      const real = fetch;
      window.fetch = () => Promise.reject(new TypeError());
      window.mend = () => Object.assign(window, { fetch: real });
    });
    await toggle("a__book");
    await textOf("#calls > [open]").toContain("cannot be reached");
    await toggle("a__book");
    await page.evaluate(() => void window.mend());
    await toggle("a__book");
    await textOf("#calls > [open]").toContain('"guest": "Third"');
    expect(await page.locator("#calls").innerText()).not.toContain("cannot be reached");
  });

  test("an open call stays put while others run, end and wait for approval", async () => {
    await toggle("a__book");
    await textOf("#calls > [open]").toContain("Result");
    const top = async () => Math.round((await page.locator("#calls > [open]").boundingBox()).y);
    const before = await top();
    const slow = [host.call("a__act", { steps: [{ wait: "read" }] }), host.call("a__act", { risky: 1 })];
    for (let n = 0; n < 20; n++) await host.call("a__look");
    await refreshed("#newer").toBe("Show 22 newer calls");
    await refreshed("#waiting").toBe("1 to approve");
    expect(Math.abs((await top()) - before)).toBeLessThanOrEqual(1);
    lab.open("read");
    await press("Reject");
    await Promise.all(slow);
    await page.locator("#newer").click();
    await refreshed("#calls summary").toContain("a__act");
  });

  test("calls are found by time, duration, text and a removed server, in any letter case", async () => {
    await host.call("gone__act", { city: "Tromsø" });
    const { gone: _gone, ...servers } = config.servers;
    await gateway.reload({ ...config, servers });
    await filter("server").fill("GONE");
    await subjects().toEqual(["gone__act", "gone__look"]);
    await filter("server").fill("");
    await filter("text").fill("TROMSØ");
    await subjects().toEqual(["gone__act"]);
    await setBoundary("From", 2);
    await subjects().toEqual([]);
    await press("Clear them");
    await filter("duration").selectOption("1000");
    await filter("outcome").selectOption("timeout");
    await setBoundary("From", -30);
    await setBoundary("To", -20);
    await page.locator("#no-matches").waitFor();
    await setBoundary("To", 0);
    await subjects().toEqual(["mute__act"]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  });

  test("no tab's name is broken, and no filter's menu, day or time is cut off", async () => {
    const lines = await page.locator("#tabs a").evaluateAll((tabs) =>
      tabs.map((tab) => {
        const text = new Range();
        text.selectNodeContents(tab);
        return text.getClientRects().length;
      }),
    );
    expect(lines).toEqual([1, 1, 1, 1]);
    const spare = await page.locator("#filters :is(select, [type=date], [type=time])").evaluateAll((menus) =>
      menus.map((menu) => {
        const given = menu.offsetWidth;
        menu.style.width = "max-content";
        return given - menu.offsetWidth;
      }),
    );
    expect(Math.min(...spare)).toBeGreaterThanOrEqual(0);
  });

  test("a server's buttons stay put while its output grows", async () => {
    await page.locator(`${server("a")} > summary`).click();
    const offset = () =>
      page.locator(server("a")).evaluate((row) => row.querySelector("button").offsetTop - row.offsetTop);
    const before = await offset();
    await host.call("a__act", { steps: [{ stderr: "one\ntwo\nthree\n" }] });
    await refreshed(`${server("a")} .output`).toContain("three");
    expect(await offset()).toBe(before);
  });

  test("a double click restarts a server once", async () => {
    await page.locator(`${server("a")} > summary`).click();
    await page.locator(server("a")).getByText("Restart", { exact: true }).dblclick({ delay: 100 });
    await refreshed(server("a")).toMatch(/Ready.*[1-9] restart/s);
    expect(gateway.log().match(/restarting, as dashboard asked/g)).toHaveLength(1);
  });
}
