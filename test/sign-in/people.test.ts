import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { parseConfig } from "../../src/config/load.ts";
import { check } from "../../src/plugins/sign-in/check.ts";
import { Provider } from "../../src/plugins/sign-in/provider.ts";
import { calls, repeatsResults, scriptedModel } from "../agent/scripted-model.ts";
import { freePort, startRedis } from "../fixtures/cluster.ts";
import { startCompanyProvider } from "../fixtures/company-provider.mjs";
import { listen, signIn, startIdentityProvider } from "../fixtures/identity-provider.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { WireHost } from "../fixtures/wire-host.ts";
import { adminOf } from "../rules/setup.ts";
import { linkIn, startAccountServer } from "./accounts.ts";
import { answerOf, appAt, register, statusWith } from "./app.ts";

const redisServer = findProgram("redis-server");
const lab = new Lab(false);
let [provider, docsProvider, config, gateway, app, origin] = [];

const start = (own, settings, port) => own.start({ ...settings, listen: { publicUrl: origin } }, undefined, port);

beforeAll(async () => {
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  provider = await startCompanyProvider(origin);
  lab.defer(provider.close);
  docsProvider = await startIdentityProvider(lab);
  const docs = await startAccountServer(lab, docsProvider);
  config = {
    servers: { docs: { url: docs.url, oauth: { perCaller: true } } },
    profiles: { support: {}, finance: { servers: [] } },
    auth: { signIn: true, jwt: { ...provider.jwt, profileClaim: "groups", admins: ["platform"] } },
  };
  gateway = await start(lab, config, port);
  app = await appAt(origin);
});
beforeEach(() => {
  provider.failing = undefined;
  Object.assign(provider.groups, { ann: ["support"], bob: ["support"] });
});
afterAll(() => lab.close());

const cookiesOf = (response) =>
  response.headers
    .getSetCookie()
    .map((line) => line.split(";")[0])
    .join("; ");
const at = (base, { pathname, search }) => base + pathname + search;

/** Goes from the gateway's page through the provider, and gives the gateway's answer to the way back. */
async function visit(address, account, { method = "POST", base = origin, cookie } = {}) {
  provider.account = account;
  const sent = await fetch(at(base, new URL(address)), { method, redirect: "manual" });
  const back = await signIn(sent.headers.get("location"));
  return fetch(at(base, back), { redirect: "manual", headers: { cookie: cookie ?? cookiesOf(sent) } });
}
const signInAs = async (account, changes) => app.redeem(answerOf(await visit(app.address(changes), account)).code);
const hostOf = ({ access_token: key }) => new WireHost(gateway.url, "modern", { key });
const dashboardStatus = async (token) =>
  (await fetch(`${origin}/api/state`, { headers: { authorization: `Bearer ${token}` } })).status;

test("a token lasts 15 minutes, and is no longer for a person with 500 groups", async () => {
  provider.groups.bob.push(...Array.from({ length: 500 }, (_, number) => `group-${number}`));
  const [ann, bob] = [await signInAs("ann"), await signInAs("bob")];
  expect([bob.expires_in, bob.access_token.length]).toEqual([900, ann.access_token.length]);
  expect(await hostOf(bob).names()).toEqual(["docs__log_in"]);
});

test("the provider's answer counts only in the browser that was sent there, and a refusal is a 403", async () => {
  expect((await visit(app.address(), "ann", { cookie: "" })).status).toBe(400);
  provider.groups.bob = ["sales"];
  for (const account of ["stranger", "bob", "boss"]) expect((await visit(app.address(), account)).status).toBe(403);
  expect((await visit(app.address({ resource: `${origin}/mcp/finance` }), "ann")).status).toBe(403);
});

test("where the provider gives no refresh token, nor does the gateway", async () => {
  provider.account = "ann";
  const sent = await fetch(app.address(), { method: "POST", redirect: "manual" });
  // Without this parameter, the provider leaves out `offline_access`.
  const address = new URL(sent.headers.get("location"));
  address.searchParams.delete("prompt");
  const back = await fetch(await signIn(address.href), { redirect: "manual", headers: { cookie: cookiesOf(sent) } });
  const tokens = await app.redeem(answerOf(back).code);
  expect([tokens.refresh_token, await statusWith(gateway.url, tokens.access_token)]).toEqual([undefined, 200]);
});

test("a provider that does not list offline_access is asked for access_type=offline", async () => {
  const { origin: issuer } = await listen(new Lab(), (_, response) =>
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ issuer, authorization_endpoint: `${issuer}/authorize`, scopes_supported: ["openid"] })),
  );
  const { url } = await new Provider({ issuer, clientId: "gateway" }, {}).begin(`${origin}/oauth/sso`);
  expect(Object.fromEntries(url.searchParams)).toMatchObject({ scope: "openid profile email", access_type: "offline" });
});

test("an app's long state comes back whole", async () => {
  const state = "s".repeat(4000);
  expect(answerOf(await visit(app.address({ state }), "ann")).state).toBe(state);
});

test("a refresh follows a change of groups, and ends the tokens of one who has left", async () => {
  const tokens = await signInAs("ann");
  provider.groups.ann = ["finance"];
  const moved = await app.refresh(tokens);
  expect(await hostOf(moved).names()).toEqual([]);
  delete provider.groups.ann;
  expect((await app.refresh(moved)).error).toBe("invalid_grant");
  expect(await statusWith(gateway.url, moved.access_token)).toBe(401);
});

test("a refresh that finds the sign-in's profile lost ends its last token", async () => {
  const tokens = await signInAs("ann", { resource: `${origin}/mcp/support` });
  expect(await statusWith(gateway.url, tokens.access_token)).toBe(200);
  provider.groups.ann = ["finance"];
  expect((await app.refresh(tokens)).error).toBe("invalid_grant");
  expect(await statusWith(gateway.url, tokens.access_token)).toBe(401);
});

test.each(["access_token", "refresh_token"])("only its own app ends a sign-in by revoking the %s", async (kind) => {
  const { client_id: own } = Object.fromEntries(new URL(app.address()).searchParams);
  const { client_id: other } = await register(origin);
  const tokens = await signInAs("ann");
  const revoke = async (client_id) => {
    const body = new URLSearchParams({ client_id, token: tokens[kind] });
    const { status } = await fetch(`${origin}/oauth/revoke`, { method: "POST", body });
    return [status, await statusWith(gateway.url, tokens.access_token)];
  };
  expect(await revoke(other)).toEqual([400, 200]);
  expect(await revoke(own)).toEqual([200, 401]);
  expect((await app.refresh(tokens)).error).toBe("invalid_grant");
});

test("work that is under way may make no more calls once its person has left", async () => {
  const tokens = await signInAs("ann");
  const { auth } = gateway;
  const caller = auth.renew(await auth.authenticate(`Bearer ${tokens.access_token}`, { headers: {} }));
  expect(auth.renew(caller)).toBeDefined();
  delete provider.groups.ann;
  await app.refresh(tokens);
  expect(auth.renew(caller)).toBeUndefined();
});

test("the agent uses the terminal's login, until logging out ends that at the gateway", async () => {
  const own = new Lab();
  const login = own.cli(["login", gateway.url, "--no-browser"]);
  await until(() => login.out.includes("Paste"));
  await fetch((await visit(/^http\S+/m.exec(login.out)[0], "ann")).headers.get("location"));
  await login.closed;
  const api = await scriptedModel(calls(["docs__log_in", {}]), repeatsResults);
  own.defer(api.close);
  const env = { OPENAI_API_KEY: "sk-test", OPENAI_BASE_URL: api.url };
  const asked = await own.run(["agent", "--url", gateway.url, "Log me in."], env);
  expect(asked.out, asked.err).toContain(`person=${Buffer.from("ann").toString("hex")}`);
  expect((await own.run(["logout", gateway.url])).out).toContain("has revoked the login");
});

test("check skips a server that only people log in to", async () => {
  const own = new Lab();
  own.write({ ...config, listen: { publicUrl: origin } });
  expect(await own.run(["check"])).toMatchObject({ code: 0, out: expect.stringContaining("skip  docs: only people") });
});

test("an outage signs nobody out, even if it comes after the provider has rotated its token", async () => {
  const tokens = await signInAs("ann");
  for (provider.failing of [/./, /^\/me/]) expect((await app.refresh(tokens)).error).toBe("temporarily_unavailable");
  provider.failing = undefined;
  expect(await statusWith(gateway.url, (await app.refresh(tokens)).access_token)).toBe(200);
});

test("the dashboard and hosts do not take each other's tokens, and an admin who leaves is out in 15 minutes", async () => {
  const open = (account) => visit(`${origin}/oauth/dashboard`, account, { method: "GET" });
  expect((await open("stranger")).status).toBe(403);
  provider.groups.bob.push("platform");
  const token = (await open("bob")).headers.get("location").split("#token=")[1];
  expect([await dashboardStatus(token), await statusWith(gateway.url, token)]).toEqual([200, 401]);
  expect((await fetch(`${origin}/metrics`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(401);
  expect(await dashboardStatus((await signInAs("bob")).access_token)).toBe(401);
  delete provider.groups.bob;
  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime(Date.now() + 16 * 60_000);
  expect(await dashboardStatus(token)).toBe(401);
});

const pageOf = async (account, base = origin) => {
  const back = await visit(`${origin}/oauth/dashboard`, account, { method: "GET", base });
  return adminOf({ origin: base, adminToken: back.headers.get("location").split("#token=")[1] }).ask;
};

test("a person who is no admin gets their own profiles and calls, and nothing else", async () => {
  Object.assign(provider.groups, { cat: ["finance"], dan: ["support"] });
  await hostOf(await signInAs("cat")).call("cats_tool");
  await hostOf(await signInAs("dan")).call("dans_tool");
  const [cat, dan] = [await pageOf("cat"), await pageOf("dan")];
  const state = { isAdmin: false, signIn: "provider", endpoint: `${origin}/mcp`, profiles: ["", "finance"] };
  expect((await cat("GET", "state")).body).toMatchObject({ ...state, servers: [], calls: [], intervals: [] });
  expect((await cat("GET", "history")).body.calls).toMatchObject([{ name: "cats_tool" }]);
  const [{ id, time }] = (await dan("GET", "history")).body.calls;
  for (const query of [`id=${id}`, "caller=dan", "text=dans"])
    expect((await cat("GET", `history?${query}`)).body.calls).toEqual([]);
  const payloads = `payloads?id=${id}&endedAt=${Date.parse(time)}`;
  expect([(await cat("GET", payloads)).status, (await dan("GET", payloads)).status]).toEqual([404, 200]);
  expect((await cat("GET", "logins")).body).toEqual([]);
  for (const path of ["approvals", "sessions", "usage", "tools", "search", "output?server=docs", "trial"])
    expect((await cat("GET", path)).status).toBe(403);
  for (const path of ["approve", "withdraw", "restart?server=docs", "clear-cache", "trial", "call"])
    expect((await cat("POST", path)).status).toBe(403);
});

test.each([
  ["gus", { payloads: true }],
  ["hal", false],
])("%s's calls that wait or that a script made stay hidden, with history %j", async (name, history) => {
  const reload = (more) => gateway.reload({ ...config, listen: { publicUrl: origin }, ...more });
  onTestFinished(() => reload());
  const scripts = { outer: { description: "Looks.", uses: ["a__look"], code: "await tools.a__look()" } };
  const servers = { ...config.servers, a: lab.puppet("a", { era: "modern" }), team: { scripts } };
  await reload({ servers, history, rules: [{ tools: ["a__act"], action: "ask", approver: "admin" }] });
  Object.assign(provider.groups, { [name]: ["support"], ida: ["support"] });
  const [host, own, other] = [hostOf(await signInAs(name)), await pageOf(name), await pageOf("ida")];
  await host.call("team__outer");
  const waiting = host.call("a__act");
  await adminOf(gateway).next();
  const { calls, running } = (await own("GET", "history")).body;
  expect([calls, running]).toMatchObject([[{ name: "team__outer" }], [{ name: "a__act" }]]);
  for (const query of ["", `id=${running[0].id}`, `parent=${calls[0].id}`, `caller=${name}`, "tool=*"])
    expect((await other("GET", `history?${query}`)).body, query).toMatchObject({ calls: [], running: [] });
  const [inner] = (await gateway.api("GET", `history?parent=${calls[0].id}`)).calls;
  expect((await own("GET", `payloads?id=${inner.id}&endedAt=${Date.parse(inner.time)}`)).status).toBe(404);
  await adminOf(gateway).decide("reject");
  await waiting;
  const [rejected] = (await own("GET", "history?outcome=denied")).body.calls;
  expect([rejected.name, rejected.rejectedBy, rejected.rule]).toEqual(["a__act", undefined, undefined]);
  expect((await own("GET", "history?text=dashboard&tool=a__act")).body.calls).toEqual([]);
});

test("a person logs in to a server from their page, and out again", async () => {
  provider.groups.fay = ["support"];
  const [fay, host] = [await pageOf("fay"), hostOf(await signInAs("fay"))];
  const [{ link, ...before }] = (await fay("GET", "logins")).body;
  expect(before).toEqual({ server: "docs", isLoggedIn: false });
  const sent = await visit(link, "fay");
  await fetch(await signIn(sent.headers.get("location")), { headers: { cookie: cookiesOf(sent) } });
  expect((await (await pageOf("ann"))("POST", "log-out?server=docs")).status).toBe(404);
  expect((await fay("GET", "logins")).body).toMatchObject([{ isLoggedIn: true }]);
  expect(await host.names()).toContain("docs__whoami");
  expect((await fay("POST", "log-out?server=docs")).status).toBe(200);
  expect(await host.names()).toEqual(["docs__log_in"]);
});

test("a login link opens only for its person, whose other sign-ins then share the login", async () => {
  provider.groups.eve = ["support"];
  const link = linkIn(await hostOf(await signInAs("eve")).call("docs__log_in"));
  expect((await visit(link, "bob")).status).toBe(403);
  const sent = await visit(link, "eve");
  const done = await fetch(await signIn(sent.headers.get("location")), { headers: { cookie: cookiesOf(sent) } });
  expect(await done.text()).toContain("You are logged in");
  expect(await hostOf(await signInAs("eve")).names()).toContain("docs__whoami");
  expect(await hostOf(await signInAs("bob")).names()).toEqual(["docs__log_in"]);
});

test.skipIf(!redisServer)("replicas take turns at the provider, and all hear of a sign-in's end", async () => {
  const own = new Lab();
  const shared = { ...config, redis: (await startRedis(own, redisServer)).url, secret: "s".repeat(32) };
  const [one, other] = [await start(own, shared, 0), await start(new Lab(), shared, 0)];
  const there = await appAt(one.origin);
  const { code } = answerOf(await visit(there.address(), "ann", { base: other.origin }));
  const first = await there.redeem(code);
  const both = await Promise.all([one, other].map(({ origin }) => there.refresh(first, {}, { at: origin })));
  const last = await there.refresh(both[1]);
  for (const { access_token } of [...both, last]) expect(await statusWith(other.url, access_token)).toBe(200);
  await there.redeem(code);
  await until(async () => (await statusWith(other.url, last.access_token)) === 401);
});

test.skipIf(!redisServer)("a logout that Redis fails halfway is revoked at once, and announced later", async () => {
  const own = new Lab();
  const redis = await startRedis(own, redisServer);
  const { origin: base, url } = await start(own, { ...config, redis: redis.url, secret: "s".repeat(32) }, 0);
  const there = await appAt(base);
  const { access_token: key } = await there.redeem(answerOf(await visit(there.address(), "ann", { base })).code);
  const [host, ann] = [new WireHost(url, "modern", { key }), await pageOf("ann", base)];
  const sent = await visit(linkIn(await host.call("docs__log_in")), "ann", { base });
  await fetch(at(base, await signIn(sent.headers.get("location"))), { headers: { cookie: cookiesOf(sent) } });
  expect(await host.names()).toContain("docs__whoami");
  const { grant } = docsProvider.grants.at(-1);
  const isGranted = async () => (await grant.constructor.find(grant.jti)) !== undefined;
  expect(await isGranted()).toBe(true);

  // A full Redis deletes the login, but refuses to store the announcement.
  await redis.ask("config", "set", "maxmemory", "1");
  expect((await ann("POST", "log-out?server=docs")).status).toBe(503);
  expect((await ann("GET", "logins")).body).toMatchObject([{ isLoggedIn: false }]);
  expect(await isGranted()).toBe(false);
  await redis.ask("config", "set", "maxmemory", "0");
  await until(async () => (await host.names()).includes("docs__log_in"));
});

test("check tells a wrong secret from a provider that is down", async () => {
  const probe = (more) => {
    const settings = { listen: { publicUrl: origin }, auth: { signIn: true, jwt: { ...provider.jwt, ...more } } };
    return check.probe(parseConfig(JSON.stringify({ servers: {}, ...settings }), `${lab.folder}/gateway.yaml`, {}));
  };
  expect((await probe()).isOk).toBe(true);
  expect((await probe({ clientSecret: "wrong" })).text).toContain("refuses auth.jwt.clientId or clientSecret");
  provider.failing = /./;
  expect(await probe()).toEqual({ isOk: false, text: expect.stringContaining("HTTP 503") });
});

test.each([
  [{ issuer: "https://accounts.google.com" }, "any Google account"],
  [{ issuer: "https://login.microsoftonline.com/common/v2.0" }, "any organisation"],
  [{ params: { nonce: "fixed" } }, "cannot set nonce"],
])("a config with %j is refused", (more, why) => {
  const text = JSON.stringify({ servers: {}, auth: { signIn: true, jwt: { ...provider.jwt, ...more } } });
  expect(() => parseConfig(text, `${lab.folder}/gateway.yaml`, {})).toThrow(why);
});
