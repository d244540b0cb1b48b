import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { expect, test } from "vitest";
import { listen } from "../fixtures/identity-provider.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { audited, whyFailed } from "../fixtures/team.ts";
import { report, send } from "../fixtures/wire-host.ts";

const { publicKey, privateKey } = await generateKeyPair("ES256");
const jwks = JSON.stringify({ keys: [await exportJWK(publicKey)] });

/** A gateway that takes a provider's tokens. `as(claims)` gives a host of that person. */
async function company(lab, settings, config = {}) {
  const { origin: issuer } = await listen(lab, (_, response) => response.end(jwks));
  const whole = (more) => ({
    servers: {},
    audit: "audit.jsonl",
    ...config,
    auth: { ...config.auth, jwt: { issuer, audience: "gateway", jwksUri: issuer, ...settings, ...more } },
  });
  const gateway = await lab.start(whole());
  const token = (claims) =>
    new SignJWT({ iss: issuer, aud: "gateway", sub: "00u1", ...claims })
      .setProtectedHeader({ alg: "ES256" })
      .setExpirationTime("10m")
      .sign(privateKey);
  const as = async (claims, options = {}, era = "modern") =>
    gateway.host(era, { key: await token(claims), ...options });
  return { gateway, token, as, change: (more) => gateway.reload(whole(more)) };
}

const statusOf = async (host) => (await host.request("tools/list")).status;

test("where the dashboard has its own sign-in, an admin's token from the provider does not open it", async () => {
  const { gateway, token } = await company(new Lab(), { profileClaim: "groups", admins: ["it"], clientId: "gateway" });
  const headers = { authorization: `Bearer ${await token({ groups: ["it"] })}` };
  const { status, text } = await send(`${gateway.origin}/api/state`, { method: "GET", headers });
  expect([status, text]).toEqual([403, expect.stringContaining("sign in with your company account")]);
});

test("where hosts get their tokens from the provider, the dashboard says to sign in there", async () => {
  const { gateway } = await company(new Lab(), {});
  expect((await gateway.api("GET", "state")).signIn).toBe("provider");
});

test("combined profiles show the union, and the strictest verdict of those that show a tool holds", async () => {
  const lab = new Lab();
  const { gateway, token, as } = await company(
    lab,
    { profileClaim: "groups", combine: true, admins: ["platform"] },
    {
      servers: { a: lab.puppet("a", { era: "modern" }) },
      profiles: { readers: { readOnly: true }, writers: { allow: ["a__*"] }, nobody: { servers: [] } },
      rules: [{ when: 'caller.profile == "readers"', action: "deny" }],
    },
  );
  const ann = { groups: ["writers", "readers"], email: "ann@example.com" };
  for (const era of ["modern", "legacy"]) {
    const both = await as(ann, {}, era);
    expect(await both.names()).toEqual(["a__act", "a__look"]);
    report(await both.call("a__act"));
    expect(whyFailed(await both.call("a__look"))).toContain("denies");
  }
  expect(await (await as(ann, { profile: "readers" })).names()).toEqual(["a__look"]);
  expect(await statusOf(await as(ann, { profile: "nobody" }))).toBe(403);

  const admin = { groups: ["platform"] };
  for (const profile of [undefined, "writers"]) expect(await statusOf(await as(admin, { profile }))).toBe(403);
  const dashboard = async (claims) =>
    send(`${gateway.origin}/api/state`, { method: "GET", headers: { authorization: `Bearer ${await token(claims)}` } });
  expect([(await dashboard(admin)).status, (await dashboard(ann)).status]).toEqual([200, 403]);
  await until(() => audited(lab).some(({ callerName }) => callerName === "ann@example.com"));
});

test("an address gives something only if it is verified, and turns a person off even if it is not", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a", { era: "modern" });
  const headers = { "X-User": "${caller:claims.email}", "X-Team": "${caller:claims.team}", "X-Key": "${caller:KEY}" };
  const subjects = { "Ann@example.com": { variables: { KEY: "key-of-ann" } } };
  const { as, change } = await company(lab, { subjects }, { servers: { a: { url, headers } } });
  const ann = { email: "ann@example.com", email_verified: true, team: ["Köln", "b"] };
  report(await (await as(ann)).call("a__look"));
  expect(lab.received("a", "tools/call")[0].headers).toMatchObject({ "x-user": ann.email, "x-team": "K%C3%B6ln,b" });
  for (const flaw of [{ email_verified: false }, { email_verified: undefined }, { team: "a\r\nX-Admin: 1" }])
    expect(await (await as({ ...ann, ...flaw })).names()).toEqual([]);

  const unverified = await as({ email: ann.email });
  const stream = await unverified.listen();
  await change({ subjects: { "ann@example.com": { enabled: false } } });
  await stream.ended;
  expect(await statusOf(unverified)).toBe(403);
});

test("a person is named by nameClaim, or else by a verified email, a user name or the subject", async () => {
  const lab = new Lab();
  const { gateway, as, change } = await company(lab, {});
  const ann = { email: "ann@example.com", preferred_username: "ann", name: "Ann A." };
  for (const claims of [ann, { ...ann, email_verified: false }, {}]) await (await as(claims)).call("none");
  await change({ nameClaim: "name" });
  await (await as(ann)).call("none");
  await gateway.abort();
  expect(audited(lab).map(({ callerName }) => callerName)).toEqual([ann.email, "ann", "00u1", "Ann A."]);
});

test("check tries a server that needs a claim as the person of --claims", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a", { era: "modern" });
  const jwt = { issuer: new URL(url).origin, audience: "gateway" };
  lab.write({ servers: { a: { url, headers: { "X-User": "${caller:claims.email}" } } }, auth: { jwt } });
  const { out } = await lab.run(["check", "a", "--claims", '{"email": "ann@example.com"}']);
  expect(out).toMatch(/ok +a\b/);
  expect(lab.received("a", "tools/list")[0].headers["x-user"]).toBe("ann@example.com");
});

test("check names the claim that it lacks, and never advises sharing the server that needs it", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a", { era: "legacy" });
  const jwt = { issuer: new URL(url).origin, audience: "gateway" };
  lab.write({ servers: { a: { url, headers: { "X-User": "${caller:claims.email}" } }, b: { url } }, auth: { jwt } });
  const lacking = await lab.run(["check", "a"]);
  expect(lacking.out).toContain('name a person with --claims "email=VALUE"');
  expect(lacking.out).not.toContain("fix:");
  const { out } = await lab.run(["check", "a", "b", "--claims", "email=ann@example.com"]);
  expect(out.match(/^note +\w+/gm)).toEqual(["note  b"]);
});

test("a key that expires loses its stream, and a flood of refusals leaves few lines in the audit log", async () => {
  const lab = new Lab();
  const config = (expires) => ({
    servers: {},
    audit: "audit.jsonl",
    auth: { keys: { ci: { key: "key-of-ci", expires } } },
  });
  const gateway = await lab.start(config(new Date().toISOString().slice(0, 10)));
  const host = await gateway.host("modern", { key: "key-of-ci" });
  const stream = await host.listen();
  await gateway.reload(config(new Date(Date.now() + 200).toISOString()));
  await stream.ended;
  for (let n = 0; n < 30; n++) expect(await statusOf(host)).toBe(401);
  await gateway.abort();
  expect(audited(lab)).toHaveLength(21);
  expect(audited(lab)[0]).toMatchObject({ method: "authenticate", reason: "The key ci has expired" });
  expect(audited(lab)[20].omitted).toBe(10);
  expect(() => lab.load(config("2027-02-30"))).toThrow("expected a date");
});

test("a host chooses a mode that no profile has, which outlasts a reload", async () => {
  const lab = new Lab();
  const config = { servers: { a: lab.puppet("a") } };
  const gateway = await lab.start(config);
  const host = await gateway.host("legacy", { url: `${gateway.url}?mode=search` });
  expect(await host.names()).toContain("search_tools");
  await gateway.reload(config);
  expect(await host.names()).toContain("search_tools");
  expect(await (await gateway.host("modern")).names()).toEqual(["a__act", "a__look"]);
  expect(await statusOf(await gateway.host("modern", { url: `${gateway.url}?mode=serch` }))).toBe(400);
});

test("a server's rate limit counts only the calls that reach it", async () => {
  const lab = new Lab();
  const tools = { look: { cache: { ttl: "1h" } }, act: { rateLimit: "1/d" } };
  const gateway = await lab.start({ servers: { a: { ...lab.puppet("a"), rateLimit: "3/d", tools } } });
  const host = await gateway.host("modern");
  report(await host.call("a__act"));
  expect(whyFailed(await host.call("a__act"))).toContain("this tool's rate limit of 1/d");
  for (const n of [1, 1, 1, 2, 1]) report(await host.call("a__look", { n }));
  expect(whyFailed(await host.call("a__look", { n: 3 }))).toContain("its rate limit of 3/d");
  expect(lab.received("a", "tools/call")).toHaveLength(3);
});

test("the metrics tell which config runs, and that a reload has failed", async () => {
  const lab = new Lab();
  const gateway = await lab.start({ servers: {} });
  const scrape = async () => (await send(`${gateway.origin}/metrics`, { method: "GET" })).text;
  const [info] = /^switchboard_config_info.*/m.exec(await scrape());
  await expect(gateway.reload({ servers: {}, plugins: [{ use: "./none.js" }] })).rejects.toThrow();
  expect(await scrape()).toContain(`${info}\n`);
  expect(await scrape()).toContain("switchboard_config_last_reload_successful 0\n");
  await gateway.reload({ servers: {}, log: { level: "warn" } });
  expect(await scrape()).not.toContain(info);
  expect(await scrape()).toContain("switchboard_config_reload_failures_total 1\n");
});

test("`test` judges cases with no secret, and names the line of each that fails", async () => {
  const lab = new Lab();
  const tool = (name) => [name, { name, inputSchema: { type: "object", properties: { amount: { type: "number" } } } }];
  const tools = Object.fromEntries(["refund", "close"].map(tool));
  lab.write({ version: 1, servers: { pay: { tools } } }, "gateway.lock");
  lab.write(`servers:
  pay: { url: "\${PAY_URL}/mcp", headers: { X-User: "\${caller:claims.email}", X-Key: "\${PAY_KEY}" }, deny: [close] }
auth:
  keys: { ci: { key: "\${CI_KEY}" } }
  jwt: { issuer: "\${ISSUER}", audience: gateway }
secret: \${SECRET}
redis: \${REDIS}
rules:
  - { when: "args.amount > 100", action: deny }
`);
  const ann = "claims: { email: ann@example.com }";
  lab.write(
    `- { ${ann}, call: pay__refund, arguments: { amount: 1 }, expect: allow }
- { ${ann}, call: pay__close, expect: hidden }
- { as: "key:ci", call: pay__refund, expect: hidden }
- { ${ann}, call: pay__refund, arguments: { amount: 500 }, expect: allow }
- { call: pay__refnud, expect: hidden }
- { as: "key:cj", call: pay__refund, expect: hidden }
`,
    "gateway.test.yaml",
  );
  const { code, out, err } = await lab.run(["test"]);
  expect(out + err).toMatch(/yaml:4: pay__refund: expected allow, got deny: the rule at gateway.yaml:9/);
  expect(out).toMatch(/yaml:5: .*did you mean pay__refund/);
  expect(out).toMatch(/yaml:6: .*there is no caller key:cj/);
  expect([code, out.split("\n").at(-2)]).toEqual([1, "3 of 6 cases passed"]);
});
