import { expect, test } from "vitest";
import { freePort } from "../../fixtures/cluster.ts";
import { startCompanyProvider } from "../../fixtures/company-provider.mjs";
import { startIdentityProvider } from "../../fixtures/identity-provider.ts";
import { startAccountServer } from "../../sign-in/accounts.ts";
import { lab, page, press, refreshed, textOf, view } from "./setup.ts";

export function personTests() {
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
    const started = await lab.start(config, undefined, port);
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

  test("they log out of it, and learn how to connect", async () => {
    await press("Log out of docs");
    await textOf("#logins").toMatch(/docs\s+Not logged in/);
    await view("Connect");
    await textOf("#snippets").toContain("Claude Code");
  });
}
