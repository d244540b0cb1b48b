import { expect, test } from "vitest";
import { freePort } from "../../fixtures/cluster.ts";
import { startCompanyProvider } from "../../fixtures/company-provider.mjs";
import { signIn, startIdentityProvider } from "../../fixtures/identity-provider.ts";
import { startAccountServer } from "../../sign-in/accounts.ts";
import { answerOf, appAt } from "../../sign-in/app.ts";
import { lab, page, press, refreshed, textOf, view } from "./setup.ts";

/** Signs a host in at the gateway and its provider, and gives its access token. */
async function hostToken(origin) {
  const app = await appAt(origin);
  const sent = await fetch(app.address(), { method: "POST", redirect: "manual" });
  const cookie = sent.headers
    .getSetCookie()
    .map((line) => line.split(";")[0])
    .join("; ");
  const back = await fetch(await signIn(sent.headers.get("location")), { redirect: "manual", headers: { cookie } });
  return (await app.redeem(answerOf(back).code)).access_token;
}

export function personTests() {
  let started: Awaited<ReturnType<typeof lab.start>>;

  test("a person who is no admin signs in to a page of their own", async () => {
    const port = await freePort();
    const origin = `http://127.0.0.1:${port}`;
    const provider = await startCompanyProvider(origin);
    lab.defer(provider.close);
    const { url } = await startAccountServer(lab, await startIdentityProvider(lab));
    const server = { url, oauth: { perCaller: true } };
    const config = {
      listen: { publicUrl: origin },
      servers: { docs: server, tickets: server, payroll: server },
      profiles: { support: { servers: ["docs", "tickets"] }, finance: {} },
      auth: {
        signIn: true,
        keys: { ci: { key: "key-of-the-build" } },
        jwt: { ...provider.jwt, profileClaim: "groups", admins: ["platform"] },
      },
    };
    started = await lab.start(config, undefined, port);
    await (await started.host("modern", { key: "key-of-the-build" })).call("payroll__log_in");
    await page.goto(origin);
    await page.getByText("Sign in with your company account").click();
    await textOf("#account").toContain("ann@example.com");
    await textOf("#logins").toMatch(/docs\s+Not logged in.*tickets/s);
    await textOf("#no-calls").toContain("No calls yet");
    expect(await page.locator("#tabs a:visible").allInnerTexts()).toEqual(["Overview", "Connect"]);
    expect(await page.content()).not.toMatch(/payroll|finance/);
  });

  test("they log in to a server", async () => {
    const opened = page.context().waitForEvent("page");
    await page.getByLabel("Log in to docs").click();
    const tab = await opened;
    await tab.locator("button").click();
    await tab.getByText("You are logged in to docs").waitFor();
    await tab.close();
    await refreshed("#logins").toMatch(/docs\s+Logged in/);
  });

  test("they see their host's calls and nobody else's, and log out of the server", async () => {
    await (await started.host("modern", { key: await hostToken(started.origin) })).call("docs__whoami");
    await expect.poll(() => page.locator("#calls .subject").allInnerTexts()).toEqual(["docs__whoami"]);
    await press("Log out of docs");
    await textOf("#logins").toMatch(/docs\s+Not logged in/);
    await page.locator("#calls summary").click();
    await textOf("#calls .detail > :not([aria-busy])").toMatch(/Caller\s+ann@example.com/);
  });

  test("they learn how to connect each host, with their company account and no key", async () => {
    await view("Connect");
    await textOf("#connect-note").toContain("sign in with your company account");
    await textOf("#snippets").toMatch(/claude mcp login.*\/mcp auth switchboard.*switchboard login http.*codex mcp/s);
    expect(await page.locator("[data-view=connect]").innerText()).not.toMatch(/key/i);
  });

  test("an admin sees their calls under their name", async () => {
    await page.goto(`${started.origin}/#token=${started.adminToken}`);
    await textOf("#calls").toMatch(/docs__whoami\s+ann@example.com.*payroll__log_in\s+ci/s);
  });
}
