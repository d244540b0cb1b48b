import { expect, test } from "vitest";
import { flakyRemote } from "./servers.ts";
import { choose, config, gateway, lab, page, press, refreshed, server, textOf, view } from "./setup.ts";

const keys = (ann) => ({ ann: { key: ann, admin: true }, bob: { key: "key-of-bob", admin: true } });

async function enter(credential) {
  await page.getByLabel("Admin key or token").fill(credential);
  await page.keyboard.press("Enter");
}

async function signOut() {
  await Promise.all([page.waitForEvent("load"), press("Sign out")]);
}

export function signInTests() {
  test("a remote server that answers 500 is failing after a restart too, and its URL's token is masked", async () => {
    const remote = await flakyRemote(lab);
    const token = "9f8Kq2LmZx7Tb4Vw1Rc6Yh3N";
    await gateway.reload({ ...config, servers: { ...config.servers, far: { url: `${remote.url}/${token}` } } });
    const host = await gateway.host("modern");
    await host.call("far__act");
    remote.status = 500;
    await host.call("far__act");
    await view("Overview");
    await refreshed(server("far")).toMatch(/Failing/);
    remote.onlyCalls = true;
    await page.locator(`${server("far")} > summary`).click();
    await page.locator(server("far")).getByText("Restart", { exact: true }).click();
    await expect.poll(async () => (await gateway.server("far")).restarts).toBe(1);
    await host.request("tools/list");
    await refreshed(server("far")).toMatch(/Failing.*1 restart.*\/mcp\/\*\*\*/s);
    expect(await page.content()).not.toContain(token);
    remote.status = 0;
    await host.call("far__act");
    await refreshed(server("far")).toMatch(/Ready/);
  });

  test("a whole link can be pasted to sign in", async () => {
    await signOut();
    await enter(` Dashboard: ${gateway.origin}/#token=${gateway.adminToken} `);
    await textOf("#connection").toBe("Live");
  });

  test("an admin who signs in after another's key has changed gets a clean page", async () => {
    await gateway.reload({ ...config, auth: { keys: keys("key-of-ann") } });
    await signOut();
    await enter("key-of-ann");
    await choose("a__book");
    await page.getByLabel("guest").fill("Ann's guest");
    await press("Call tool");
    await textOf(".reply").toContain("Ann's guest");
    await gateway.reload({ ...config, auth: { keys: keys("new-key-of-ann") } });
    await textOf("#refusal").toMatch(/not valid/);
    await Promise.all([page.waitForEvent("load"), enter("key-of-bob")]);
    await textOf("#account").toContain("bob");
    await choose("a__book");
    expect(await page.getByLabel("guest").inputValue()).toBe("");
    await textOf(".reply").toBe("");
  });

  test("Connect names the key in each host's own way, and never fills it in", async () => {
    await view("Connect");
    await textOf("#connect-note").toContain("needs a key");
    const snippet = async (host) =>
      JSON.parse(await page.locator(`#snippets .card:has-text("${host}") pre`).innerText());
    const { inputs, servers } = await snippet("VS Code");
    expect(inputs).toMatchObject([{ type: "promptString", password: true }]);
    expect(servers.switchboard.headers).toEqual({ Authorization: `Bearer \${input:${inputs[0].id}}` });
    expect((await snippet("Cursor")).mcpServers.switchboard.headers.Authorization).toBe(
      "Bearer ${env:SWITCHBOARD_KEY}",
    );
    expect(await page.content()).not.toContain("key-of-bob");
  });

  test("Connect gives the public URL and how to sign in, and asks for no key", async () => {
    const open = await lab.start({
      servers: {},
      listen: { publicUrl: "https://mcp.example.com" },
      secret: "s".repeat(64),
      auth: { signIn: true, keys: keys("key-of-ann") },
    });
    await page.goto(`${open.origin}/#token=key-of-ann`);
    await view("Connect");
    await textOf("[data-view=connect]").toMatch(/sign in with your key.*mcp\.example\.com\/mcp.*claude mcp login/s);
    expect(await page.locator("[data-view=connect]").innerText()).not.toMatch(/127\.0\.0\.1|SWITCHBOARD_KEY/);
  });
}
