import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort } from "../fixtures/cluster.ts";
import { signIn, startIdentityProvider } from "../fixtures/identity-provider.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";
import { beginLogin, logIn, startProtectedServer } from "./protected-server.ts";

const hello = async (host) => JSON.stringify(await host.call("docs__hello"));
const HELLO = '"text":"hello"';

test("login names the running gateway's metadata document where the provider registers no clients", async () => {
  const lab = new Lab();
  const publicUrl = "https://mcp.example.com";
  const fetchDocument = (url) => fetch(String(url).replace(publicUrl, gateway.origin));
  const provider = await startIdentityProvider(lab, { registers: false, fetchDocument });
  const { url } = await startProtectedServer(lab, provider);
  const gateway = await lab.start({ servers: { docs: { url } }, listen: { publicUrl, allowUnauthenticated: true } });
  const command = lab.cli(["login", "docs", "--no-browser"]);
  const address = await until(() => /http:\S+client_id=\S+/.exec(command.out)?.[0]);
  expect(new URL(address).searchParams.get("client_id")).toBe(`${publicUrl}/oauth/client.json`);
  await fetch(await signIn(address));
  await until(() => command.out.includes("Logged in to docs"));
});

test("a login reaches a running gateway, is refreshed once for all who wait, and is asked for again when it ends", async () => {
  const lab = new Lab();
  const provider = await startIdentityProvider(lab);
  const server = await startProtectedServer(lab, provider);
  const gateway = await lab.start({ servers: { docs: { url: server.url } } });
  await expect.poll(gateway.log).toContain("it needs a login; run `switchboard login docs`");

  const login = await logIn(lab, "docs");
  expect(login).toMatchObject({ code: 0, out: expect.stringContaining("Logged in to docs") });
  const host = await gateway.host("modern");
  const other = await lab.serve();
  await expect.poll(() => host.names()).toEqual(["docs__hello"]);
  const hosts = [host, await other.host("legacy")];
  for (const one of hosts) expect(await hello(one)).toContain(HELLO);

  const folder = join(lab.env.SWITCHBOARD_STATE_DIR, "logins");
  const [file] = readdirSync(folder).map((name) => join(folder, name));
  expect(JSON.parse(readFileSync(file, "utf8")).version).toBe(1);
  if (process.platform !== "win32")
    expect([folder, file].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);

  // The refresh is held up until every call of both processes has been refused.
  const refusals = server.refusals + 20;
  provider.beforeToken = () => until(() => server.refusals >= refusals);
  server.expire();
  const results = await Promise.all(hosts.flatMap((one) => Array.from({ length: 10 }, () => hello(one))));
  for (const result of results) expect(result).toContain(HELLO);
  expect(provider.refreshes()).toBe(1);

  server.expire();
  provider.beforeToken = (response) => response.writeHead(503).end(`down: ${provider.grants.at(-1).refresh_token}`);
  const outage = await hello(host);
  expect(outage).toMatch(/cannot refresh its token at \S+ HTTP 503/);
  provider.beforeToken = undefined;
  expect(await hello(hosts[1])).toContain(HELLO);
  expect(provider.refreshes()).toBe(2);

  server.expire();
  await provider.endLogins();
  expect(await hello(host)).toContain("its login is no longer valid; run `switchboard login docs`");
  expect((await logIn(lab, "docs")).code).toBe(0);
  for (const one of hosts) expect(await hello(one)).toContain(HELLO);

  other.kill("SIGTERM");
  if (process.platform !== "win32") expect(await other.closed).toEqual([0, null]);
  const shown = [gateway.log(), other.out, other.err, login.out, login.err, outage].join();
  for (const token of provider.grants.flatMap((grant) => [grant.access_token, grant.refresh_token]))
    expect(shown).not.toContain(token);
});

test("a pre-registered client logs in by a pasted address, and its login outlives a wrong secret", async () => {
  const lab = new Lab();
  const client = {
    client_id: "ours",
    client_secret: "the-clients-secret",
    application_type: "native",
    redirect_uris: ["http://127.0.0.1/callback"],
    grant_types: ["authorization_code", "refresh_token"],
  };
  const provider = await startIdentityProvider(lab, { registers: false, clients: [client] });
  const server = await startProtectedServer(lab, provider);
  const config = (clientSecret) => ({
    servers: { docs: { url: server.url, oauth: { clientId: "ours", clientSecret } } },
  });
  lab.write(config(client.client_secret));

  const login = await beginLogin(lab, "docs");
  const stranger = new URL("?code=other&state=other", login.back);
  expect((await fetch(stranger)).status).toBe(400);
  login.stdin.write(`${stranger}\n  "${login.back}"\r\n`);
  expect([await login.closed, login.err]).toEqual([[0, null], ""]);
  expect(login.out).toContain("That is not the address");

  server.expire();
  const gateway = await lab.start(config("a-mistyped-secret"));
  await expect.poll(gateway.log).toContain("check oauth.clientSecret");
  await gateway.reload(config(client.client_secret));
  expect(await hello(await gateway.host("modern"))).toContain(HELLO);
  expect(provider.refreshes()).toBe(1);
  const folder = join(lab.env.SWITCHBOARD_STATE_DIR, "logins");
  expect(readFileSync(join(folder, readdirSync(folder)[0]), "utf8")).not.toContain(client.client_secret);
});

test.skipIf(process.platform === "win32")(
  "login opens BROWSER, and an old SSE server's token is refreshed too",
  async () => {
    const lab = new Lab();
    const provider = await startIdentityProvider(lab);
    const puppet = await lab.remotePuppet("old", { era: "legacy", transport: "sse" });
    const server = await startProtectedServer(lab, provider, puppet.url);
    const callbackPort = await freePort();
    lab.write({ servers: { old: { url: server.url, oauth: { callbackPort } } } });

    const BROWSER = join(lab.folder, "browser");
    writeFileSync(BROWSER, `#!/bin/sh\nprintf '{"address":"%s"}\\n' "$1" > browser.jsonl\n`, { mode: 0o700 });
    const login = lab.run(["login", "old"], { BROWSER });
    const back = await signIn((await until(() => lab.events("browser")[0])).address);
    expect(back.origin).toBe(`http://127.0.0.1:${callbackPort}`);
    await fetch(back);
    expect(await login).toMatchObject({ code: 0 });

    const host = await (await lab.start()).host("modern");
    await expect.poll(() => host.names()).toContain("old__act");
    expect(report(await host.call("old__act"))).toMatchObject({ run: 1 });
    server.expire();
    expect(report(await host.call("old__act"))).toMatchObject({ run: 2 });
    expect(provider.refreshes()).toBe(1);
  },
);
