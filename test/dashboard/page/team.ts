import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../../fixtures/lab.ts";
import { flakyRemote } from "./servers.ts";
import { announced, page, press, refreshed, server, textOf } from "./setup.ts";

const KEY = "key-of-boss";

/** Against the real `serve`, with keys and without history. */
export function teamTests() {
  let [team, served, remote, saved, boss] = [];
  const get = async (path) =>
    (await fetch(`${served.origin}/${path}`, { headers: { authorization: `Bearer ${KEY}` } })).text();
  async function enter(key) {
    await page.getByLabel("Admin key or token").fill(key);
    await page.keyboard.press("Enter");
  }

  beforeAll(async () => {
    team = new Lab(false);
    remote = await flakyRemote(team);
    saved = {
      servers: {
        remote: { url: remote.url, cache: "1h" },
        own: { ...team.puppet("own"), env: { TOKEN: "${caller:TOKEN}" } },
      },
      auth: { keys: { boss: { key: KEY, admin: true } } },
      history: false,
    };
    served = await team.serve(saved);
    boss = await served.host("modern", { key: KEY });
  });
  afterAll(() => team.close());

  test("a link whose token is cut off, or a wrong key, gives the form with the reason", async () => {
    await page.goto(`${served.origin}/#token=1b9d6bcd-bbfd…`);
    await textOf("#refusal").toContain("cut off");
    await enter("wrong");
    await textOf("#refusal").toMatch(/not valid/);
    expect(await page.locator("main").isVisible()).toBe(false);
    await enter(KEY);
    await textOf("#connection").toBe("Live");
  });

  test("cacheable calls that fail count against the hit rate, and are listed without history", async () => {
    for (let n = 0; n < 2; n++) await boss.call("remote__look");
    remote.status = 500;
    for (let n = 0; n < 8; n++) await boss.call("remote__look", { n });
    await refreshed(".chart.hits").toMatch(/10%\s+1 of 10 cacheable/);
    expect(await get("metrics")).toContain('cache_results_total{server="remote",status="miss"} 9');
    await textOf("#calls-source").toContain("History is off");
    await page.locator("#calls summary").first().click();
    await textOf("#calls .detail").toMatch(/Reason\s+remote: it answered HTTP 500.*payloads: true/s);
  });

  test.each([500, 401])("a remote server that starts answering %d is failing until a call succeeds", async (status) => {
    remote.status = status;
    await boss.call("remote__act");
    await refreshed(server("remote")).toMatch(new RegExp(`Failing.*${status}`, "s"));
    expect(await get("metrics")).toContain('server_state{server="remote",state="failed"} 1');
    expect(await get("readyz")).toContain('"ready"');
    await expect.poll(() => served.err.split("\n").filter((line) => line.includes(`HTTP ${status}`))).toHaveLength(1);
    expect((await team.run(["status"])).out).toMatch(new RegExp(`remote +failed: .*${status}`));
    remote.status = 0;
    await boss.call("remote__act");
    await refreshed(server("remote")).toMatch(/Ready/);
  });

  test("a server with no instance says that there is nothing to restart", async () => {
    await page.locator(`${server("own")} > summary`).click();
    await press("Start");
    await announced().toBe("Nothing to restart: own starts when a caller needs it");
    await textOf(server("own")).toMatch(/On demand.*0 restarts/s);
  });

  test("a mistake in the saved config, or a change that needs a restart, is shown until it is undone", async () => {
    team.write("servers: {}\nlisten:\n  port: many\n");
    await refreshed("#reload").toMatch(/The old one still runs.*gateway.yaml:3.*port/s);
    team.write({ ...saved, listen: { port: 7448 } });
    await refreshed("#reload").toMatch(/^Restart the gateway to apply listen.port/);
    team.write(saved);
    await refreshed("#reload").toBe("");
  });

  test("the page says who is signed in, and signs out", async () => {
    await textOf("#account").toContain("boss");
    await Promise.all([page.waitForEvent("load"), press("Sign out")]);
    await page.locator("#sign-in").waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test("signing in while the gateway is down says so, in place of the last refusal", async () => {
    await enter("wrong");
    await textOf("#refusal").toMatch(/not valid/);
    served.kill();
    await served.closed;
    await enter(KEY);
    await textOf("#refusal").toContain("cannot be reached");
  });
}
