import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startRedis } from "../fixtures/cluster.ts";
import { signIn, startIdentityProvider } from "../fixtures/identity-provider.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { as, keysFor, whyFailed } from "../fixtures/team.ts";
import { report } from "../fixtures/wire-host.ts";
import { followLink, linkIn, restEntry, startAccountServer } from "./accounts.ts";
import { appAt, typeKey } from "./app.ts";

const redisServer = findProgram("redis-server");
/** Never visited: each test puts a gateway's own address in its place. */
const publicUrl = "https://mcp.example.com";
const CHANGED = "notifications/tools/list_changed";
const whoami = async (host) => report(await host.call("docs__whoami"));

async function setUp(changes = () => ({}), providerOptions = {}) {
  const lab = new Lab();
  const provider = await startIdentityProvider(lab, providerOptions);
  const server = await startAccountServer(lab, provider);
  const config = {
    servers: { docs: { url: server.url, oauth: { perCaller: true } } },
    auth: keysFor(["ann", "bob"]),
    ...(await changes(lab, server)),
  };
  const gateway = await lab.start(config);
  const hosts = { ann: await gateway.host("legacy", as("ann")), bob: await gateway.host("modern", as("bob")) };
  const linkFor = async (name) => linkIn(await hosts[name].call("docs__log_in"));
  async function logIn(name, account = name, link = undefined) {
    provider.account = account;
    expect((await (await followLink(link ?? (await linkFor(name)), name)).finish()).status).toBe(200);
  }
  return { lab, provider, server, config, gateway, hosts, linkFor, logIn };
}

test("each key has its own token, list, cookies and cached results, over a restart and a new login too", async () => {
  const { lab, server, gateway, hosts, linkFor, logIn } = await setUp((_, { url }) => ({
    servers: { docs: { url, oauth: { perCaller: true }, cache: "1h" } },
    auth: { signIn: true, ...keysFor(["ann", "bob"]) },
  }));
  const spareLink = await linkFor("ann");
  for (const [name, host] of Object.entries(hosts)) {
    expect(await host.names()).toEqual(["docs__log_in"]);
    await host.listen();
    const before = host.heardOf(CHANGED).length;
    await logIn(name);
    await until(() => host.heardOf(CHANGED).length > before);
    expect(await host.names()).toEqual(["docs__whoami", "docs__write", `docs__${name}`]);
    expect(await whoami(host)).toEqual({ account: name, cookie: `user=${name}` });
  }
  const { access_token: key } = await (await appAt(gateway.origin)).signIn("bob");
  expect((await whoami(await gateway.host("modern", { key }))).account).toBe("bob");
  await logIn("ann", "other", spareLink);
  expect(await whoami(hosts.ann)).toEqual({ account: "other", cookie: "user=other" });

  await gateway.gateway.close();
  server.expire();
  const restarted = await lab.start();
  expect((await whoami(await restarted.host("modern", as("bob")))).account).toBe("bob");
  const records = join(lab.folder, "state/records");
  const kept = readdirSync(records).map((name) => readFileSync(join(records, name), "utf8"));
  for (const token of server.seen) expect(kept + gateway.log() + restarted.log()).not.toContain(token);
});

test("a link takes only its caller's key, for ten minutes, and ends only in the browser that began it", async () => {
  const { provider, hosts, linkFor } = await setUp();
  const link = await linkFor("ann");
  const refused = await typeKey(link, "bob");
  expect([refused.status, refused.headers.get("set-cookie")]).toEqual([403, null]);
  expect((await typeKey(link.replace("for=ann", "for=bob"), "bob")).status).toBe(400);

  const [own, others] = [await followLink(link, "ann"), await followLink(await linkFor("bob"), "bob")];
  const swapped = `${own.cookie.split("=")[0]}=${others.cookie.split("=")[1]}`;
  for (const cookie of ["", others.cookie, swapped]) expect((await own.finish(undefined, { cookie })).status).toBe(400);
  others.back.searchParams.set("iss", "https://other.example");
  expect(await (await others.finish()).text()).toContain("another issuer");
  const doubled = await followLink(await linkFor("bob"), "bob");
  doubled.back.search = `iss=https://other.example&${doubled.back.searchParams}`;
  expect(await (await doubled.finish()).text()).toContain("several issuers");
  const slashed = await followLink(await linkFor("bob"), "bob");
  slashed.back.searchParams.set("iss", `${provider.issuer}/`);
  expect(await (await slashed.finish()).text()).toContain(`names the issuer ${provider.issuer}/, and not`);
  expect(provider.grants).toEqual([]);
  expect([(await own.finish()).status, (await own.finish()).status]).toEqual([200, 200]);
  expect(provider.grants).toHaveLength(1);

  provider.declines = true;
  const declined = await (await followLink(await linkFor("bob"), "bob")).finish();
  expect([declined.status, await declined.text()]).toEqual([403, expect.stringContaining("access_denied")]);
  expect(await hosts.bob.names()).toEqual(["docs__log_in"]);
  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime(Date.now() + 601_000);
  expect(await (await fetch(link)).text()).toContain("has expired");
});

test("an outage at the provider is a 503, after which a reload finishes the login", async () => {
  const { provider, linkFor } = await setUp();
  const { finish } = await followLink(await linkFor("ann"), "ann");
  provider.beforeToken = (response) => response.writeHead(503).end();
  expect((await finish()).status).toBe(503);
  provider.beforeToken = (response) => response.writeHead(400).end('{"error":"temporarily_unavailable"}');
  expect((await finish()).status).toBe(503);
  provider.beforeToken = undefined;
  expect((await finish()).status).toBe(200);
});

test("the code of a provider that sends no iss is not taken for another server's", async () => {
  const { provider, hosts, linkFor, logIn } = await setUp(
    (_, { url }) => ({
      servers: { docs: { url, oauth: { perCaller: true } }, other: { url, oauth: { perCaller: true } } },
    }),
    { namesItself: false },
  );
  const forDocs = new URL((await typeKey(await linkFor("ann"), "ann")).headers.get("location"));
  const forOther = await followLink(linkIn(await hosts.ann.call("other__log_in")), "ann");
  forDocs.searchParams.set("state", forOther.back.searchParams.get("state"));
  const mixed = await fetch(await signIn(forDocs), { headers: { cookie: forOther.cookie } });
  expect(await mixed.text()).toContain("another redirect URI");
  expect(provider.grants).toEqual([]);
  await logIn("ann");
  expect(await hosts.ann.names()).toEqual(["docs__whoami", "docs__write", "docs__ann", "other__log_in"]);
});

test("a client of the owner's can have a callback of its own, and takes no iss from another origin", async () => {
  const redirectUri = `${publicUrl}/oauth/callback?server=docs`;
  const { gateway, linkFor } = await setUp(
    (lab, server) => ({
      listen: { publicUrl },
      servers: { docs: restEntry(lab, server, { perCaller: true, issuer: undefined, clientId: "own", redirectUri }) },
    }),
    { clients: [{ client_id: "own", redirect_uris: [redirectUri], token_endpoint_auth_method: "none" }] },
  );
  const link = (await linkFor("ann")).replace(publicUrl, gateway.origin);
  const mixed = await followLink(link, "ann");
  mixed.back.searchParams.set("iss", "https://other.example");
  expect(await (await mixed.finish(gateway.origin)).text()).toContain("set oauth.issuer");
  expect((await (await followLink(link, "ann")).finish(gateway.origin)).status).toBe(200);
});

test.each([
  ["its metadata document as its client id", {}, true],
  ["a registered client, with clientDocument: false", { clientDocument: false }, false],
])("a gateway with an https publicUrl logs in and refreshes with %s", async (_, oauth, usesDocument) => {
  const fetched = [];
  const fetchDocument = (url) => {
    fetched.push(String(url));
    return fetch(String(url).replace(publicUrl, gateway.origin));
  };
  const { gateway, hosts, linkFor, provider, server } = await setUp(
    (_, { url }) => ({ listen: { publicUrl }, servers: { docs: { url, oauth: { perCaller: true, ...oauth } } } }),
    { fetchDocument },
  );
  const link = (await linkFor("ann")).replace(publicUrl, gateway.origin);
  expect((await (await followLink(link, "ann")).finish(gateway.origin)).status).toBe(200);
  server.expire();
  expect((await whoami(hosts.ann)).account).toBe("ada");
  expect(provider.refreshes()).toBe(1);
  expect(fetched).toEqual(usesDocument ? [`${publicUrl}/oauth/client/docs.json`] : []);
});

test("the owner is warned where two of their clients share the callback, and a provider sends no iss", async () => {
  const { config, gateway, linkFor } = await setUp(
    (_, { url }) => ({ servers: { docs: { url, oauth: { perCaller: true, clientId: "own" } } } }),
    { namesItself: false },
  );
  const callbackSent = async () =>
    new URL((await typeKey(await linkFor("ann"), "ann")).headers.get("location")).searchParams.get("redirect_uri");
  const common = `${gateway.origin}/oauth/callback`;
  expect(await callbackSent()).toBe(common);
  expect(gateway.log()).not.toContain("oauth.redirectUri");
  await gateway.reload({ ...config, servers: { ...config.servers, other: config.servers.docs } });
  expect(await callbackSent()).toBe(common);
  expect(gateway.log()).toContain(`register ${common}?server=docs there`);
});

test("a login comes back by itself after a moment in which its server refused every token", async () => {
  const { server, hosts, logIn } = await setUp();
  await logIn("bob");
  expect((await whoami(hosts.bob)).account).toBe("bob");
  server.refusesAll = true;
  expect(whyFailed(await hosts.bob.call("docs__whoami"))).toContain("log_in");
  expect(await hosts.bob.names()).toEqual(["docs__log_in"]);
  server.refusesAll = false;
  await until(async () => (await hosts.bob.names()).includes("docs__whoami"));
  expect((await whoami(hosts.bob)).account).toBe("bob");
});

test("a missing scope gives a link, an outage costs no login, and a dead login brings log_in back", async () => {
  const { provider, server, hosts, logIn } = await setUp();
  await logIn("bob");
  await logIn("bob", "bob", linkIn(await hosts.bob.call("docs__write")));
  expect(report(await hosts.bob.call("docs__write")).account).toBe("bob");

  server.expire();
  provider.beforeToken = (response) => response.writeHead(500).end();
  expect(whyFailed(await hosts.bob.call("docs__whoami"))).toContain("cannot refresh");
  provider.beforeToken = undefined;
  expect((await whoami(hosts.bob)).account).toBe("bob");

  server.expire();
  await provider.endLogins();
  expect(whyFailed(await hosts.bob.call("docs__whoami"))).toContain("log_in");
  expect(await hosts.bob.names()).toEqual(["docs__log_in"]);
  await logIn("bob");
  expect((await whoami(hosts.bob)).account).toBe("bob");
});

test("a caller's token is refreshed when the server answers it with a redirect to a sign-in page", async () => {
  const { provider, server, hosts, logIn } = await setUp();
  await logIn("ann");
  await whoami(hosts.ann);
  server.signInPage = `${provider.issuer}/auth`;
  server.expire();
  expect((await whoami(hosts.ann)).account).toBe("ann");
});

test("check says to add a key where the config names no caller whose login it could try", async () => {
  const { lab, config, provider } = await setUp();
  lab.write({ ...config, auth: { keys: {}, jwt: { issuer: provider.issuer, audience: publicUrl } } });
  expect((await lab.run(["check"])).out).toContain("docs: no caller's login can be read; add a key");
});

test("a login outlives a reload, and does not come back with its key", async () => {
  const { lab, config, gateway, hosts, logIn } = await setUp();
  await logIn("ann");
  await logIn("bob");
  await whoami(hosts.bob);
  const countRecords = () => readdirSync(join(lab.folder, "state/records")).length;
  const before = countRecords();
  await gateway.reload({ ...config, auth: keysFor(["ann"]) });
  await until(() => countRecords() === before - 1);
  await gateway.reload(config);
  expect(await hosts.bob.names()).toEqual(["docs__log_in"]);
  expect((await whoami(hosts.ann)).account).toBe("ann");
  await gateway.reload({ ...config, auth: keysFor(["ann"], () => as("successor")) });
  expect(await (await gateway.host("modern", as("successor"))).names()).toEqual(["docs__log_in"]);
});

test("log_in shows whatever readOnly, allow and pins say, but not past a profile's servers or deny", async () => {
  const { lab, config, gateway, hosts, logIn } = await setUp((_, { url }) => ({
    servers: { docs: { url, oauth: { perCaller: true }, allow: ["w*"], cache: "1h", redact: true } },
    profiles: {
      narrow: { readOnly: true, allow: ["docs__who*"] },
      none: { servers: [] },
      denied: { deny: ["docs__*"] },
    },
  }));
  const namesIn = async (profile, name) => (await gateway.host("modern", { ...as(name), profile })).names();
  await logIn("ann");
  expect((await lab.run(["pin"])).code).toBe(0);
  expect(readFileSync(join(lab.folder, "gateway.lock"), "utf8")).not.toContain("log_in");
  await gateway.reload(config);
  expect(await Promise.all(["narrow", "none", "denied"].map((one) => namesIn(one, "bob")))).toEqual([
    ["docs__log_in"],
    [],
    [],
  ]);
  expect(await namesIn("narrow", "ann")).toEqual(["docs__whoami"]);
  expect(linkIn(await hosts.bob.call("docs__log_in"))).toContain("for=bob");
});

test("a REST API is called as each caller too", async () => {
  const { server, hosts, logIn } = await setUp((lab, server) => ({
    servers: { docs: restEntry(lab, server, { perCaller: true, scope: "tools offline_access" }) },
  }));
  await logIn("ann");
  await logIn("bob");
  for (const name of ["ann", "bob", "ann"]) {
    expect((await whoami(hosts[name])).account).toBe(name);
    server.expire();
  }
});

test.each([
  [{ oauth: { perCaller: true } }, /needs auth.keys/, {}],
  [{ oauth: { perCaller: true }, cache: { ttl: "1m", shared: true } }, /excludes cache.shared/],
  [{ oauth: { perCaller: true }, tools: { a: { cache: { ttl: "1m", shared: true } } } }, /excludes cache.shared/],
  [{ oauth: { perCaller: true }, headers: { Authorization: "Bearer x" } }, /credential in headers/],
  [{ oauth: { grant: "client_credentials", clientId: "a" } }, /needs clientId and clientSecret/],
  [{ oauth: { grant: "client_credentials", perCaller: true } }, /excludes perCaller/],
])("%j is a config error", (entry, why, rest = { auth: keysFor(["ann"]) }) => {
  expect(() =>
    new Lab().load({ servers: { docs: { url: "https://docs.example.com/mcp", ...entry } }, ...rest }),
  ).toThrow(why);
});

test.skipIf(!redisServer)("replicas share a login, encrypted, and use a single-use refresh token once", async () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  const { provider, server, config, gateway, hosts, linkFor } = await setUp(async (lab) => {
    redis = await startRedis(lab, redisServer);
    return { redis: redis.url, secret: "shared by the replicas", listen: { publicUrl } };
  });
  const [second, third] = [await new Lab().start(config), await new Lab().start(config)];
  const all = [hosts.ann, await second.host("modern", as("ann")), await third.host("legacy", as("ann"))];
  expect(await all[2].names()).toEqual(["docs__log_in"]);
  await all[2].listen();
  const before = all[2].heardOf(CHANGED).length;
  const link = (await linkFor("ann")).replace(publicUrl, second.origin);
  expect((await (await followLink(link, "ann")).finish(gateway.origin)).status).toBe(200);
  await until(() => all[2].heardOf(CHANGED).length > before);

  const accounts = () => Promise.all([...all, ...all].map(async (host) => (await whoami(host)).account));
  for (const refreshes of [0, 1, 2]) {
    expect(await accounts()).toEqual(Array(6).fill("ada"));
    expect(provider.refreshes()).toBe(refreshes);
    server.expire();
  }
  // One is the login, and one lets its last page be reloaded. The list of changes has only digests.
  const values = await redis.ask("mget", ...(await redis.ask("keys", "switchboard:record:*")));
  const stored = values.filter((one) => !/^1:\[(\["\w{8}","[\w-]{12}"\],?)+\]$/.test(one));
  expect(stored.map((one) => JSON.parse(Buffer.from(one.split(".")[0], "base64url")).enc)).toEqual([
    "A256GCM",
    "A256GCM",
  ]);

  // Redis takes no writes just as the provider spends the refresh token.
  provider.beforeToken = () => redis.ask("config", "set", "min-replicas-to-write", "1");
  expect((await whoami(all[0])).account).toBe("ada");
  provider.beforeToken = undefined;
  await redis.ask("config", "set", "min-replicas-to-write", "0");
  expect(await accounts()).toEqual(Array(6).fill("ada"));
  expect(provider.refreshes()).toBe(3);
});
