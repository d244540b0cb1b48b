import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { loadApi } from "../../src/plugins/openapi/load.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { localCertificate } from "../sign-in/certificate.ts";
import { bodyOf, documentOf, NOTHING_CONFIGURED, STRING, site } from "./site.ts";

const openssl = findProgram("openssl");
const withTool = (operationId, rest) => documentOf({ "/a": { get: { operationId } } }, rest);
const problemOf = async ({ servers }) => (await servers())[0].problem;

test("a changed file reloads, and one that is broken leaves the tools as they were", async () => {
  const lab = new Lab();
  const { origin } = await site(lab);
  lab.write(withTool("old"), "api.json");
  const running = await lab.start({ servers: { a: { openapi: "api.json", url: origin } } });
  const host = await running.host("modern");
  await expect.poll(() => host.names()).toEqual(["a__old"]);
  lab.write('{"openapi":\n}', "api.json");
  await until(() => /api.json: line 2/.test(running.log()));
  expect((await host.call("a__old")).result.content[0].text).toBe("{}");
  lab.write(withTool("new"), "api.json");
  await expect.poll(() => host.names()).toEqual(["a__new"]);
});

test("documents that wait are read by the two readers that are there, which then end", async () => {
  const lab = new Lab();
  const readers = [];
  const note = (message) => readers.push(message.process);
  subscribe("child_process", note);
  lab.defer(() => unsubscribe("child_process", note));
  const loads = Array.from({ length: 40 }, (_, at) => {
    lab.write(withTool("get"), `${at}.json`);
    const document = pathToFileURL(join(lab.folder, `${at}.json`)).href;
    return loadApi({ document }, { configured: NOTHING_CONFIGURED }, 256, new AbortController().signal);
  });
  await Promise.all(loads);
  expect(readers.map(({ killed }) => killed)).toEqual([true, true]);
});

test("a document that cannot be fetched is tried again, and its relative server starts from its URL", async () => {
  const lab = new Lab();
  let failures = 2;
  const document = JSON.stringify(withTool("get", { servers: [{ url: "../v1" }] }));
  const { origin, seen } = await site(lab, () => (failures-- > 0 ? [503, ""] : [200, document]));
  const host = await (await lab.start({ servers: { a: { openapi: `${origin}/x/docs/api.json` } } })).host("legacy");
  await expect.poll(() => host.names()).toEqual(["a__get"]);
  await host.call("a__get");
  expect(seen.at(-1).url).toBe("/x/v1/a");
});

test("a document is fetched with credentials only from the API's origin, and cannot send them elsewhere", async () => {
  const lab = new Lab();
  const own = JSON.stringify(withTool("get"));
  const api = await site(lab, ({ headers }) => (headers["x-key"] ? [200, own] : [401, ""]));
  const docs = await site(lab, () => [200, JSON.stringify(withTool("get", { servers: [{ url: api.origin }] }))]);
  const headers = { "X-Key": "ours" };
  const running = await lab.start({
    servers: {
      astray: { openapi: docs.origin, headers },
      apart: { openapi: docs.origin, url: `${api.origin}?key=1`, headers },
      guarded: { openapi: api.origin, headers },
    },
  });
  const host = await running.host("modern");
  await expect.poll(() => host.names()).toEqual(["apart__get", "guarded__get"]);
  await expect.poll(() => problemOf(running)).toMatch(/another origin; to use that, set `url: http/);
  expect(docs.seen.filter(({ url, headers: got }) => got["x-key"] || url !== "/")).toEqual([]);
});

test("each caller's requests carry that caller's own variables", async () => {
  const lab = new Lab();
  const { origin, seen } = await site(lab);
  const openapi = lab.write(withTool("get", { servers: [{ url: origin }] }), "api.json");
  const key = (name) => ({ key: `${name}-key-of-enough-length`, variables: { TOKEN: name } });
  const running = await lab.start({
    auth: { keys: { ann: key("ann"), bob: key("bob") } },
    servers: { a: { openapi, headers: { "X-Key": "${caller:TOKEN}" } } },
  });
  for (const name of ["ann", "bob"]) {
    const host = await running.host("modern", { headers: { authorization: `Bearer ${key(name).key}` } });
    await expect.poll(() => host.names()).toEqual(["a__get"]);
    await host.call("a__get");
  }
  expect(seen.map(({ headers }) => headers["x-key"])).toEqual(["ann", "bob"]);
});

test("a login's token is sent and renewed, and the API gets no request but the calls", async () => {
  const lab = new Lab();
  let issued = 0;
  const provider = await site(lab, ({ url }) =>
    url === "/token" ? [200, JSON.stringify({ access_token: `token-${++issued}`, refresh_token: "again" })] : [404, ""],
  );
  const api = await site(lab, ({ headers }) => (headers.authorization === "Bearer token-2" ? undefined : [401, ""]));
  const openapi = lab.write(withTool("get", { servers: [{ url: api.origin }] }), "api.json");
  const oauth = { clientId: "id", tokenUrl: `${provider.origin}/token`, authorizationUrl: `${provider.origin}/page` };
  const host = await (await lab.start({ servers: { a: { openapi, oauth } } })).host("modern");
  await expect.poll(() => host.names()).toEqual(["a__get"]);
  expect((await host.call("a__get")).result.content[0].text).toMatch(/switchboard login a/);

  const login = lab.cli(["login", "a", "--no-browser"]);
  const { searchParams } = new URL((await until(() => /http\S+\/page\S+(?=\n)/.exec(login.out + login.err)))[0]);
  await fetch(`${searchParams.get("redirect_uri")}?code=c&state=${searchParams.get("state")}`);
  expect((await login.closed)[0]).toBe(0);
  await expect.poll(async () => (await host.call("a__get")).result.content[0].text).toBe("{}");
  expect(api.seen.map(({ url, headers }) => `${url} ${headers.authorization}`)).toEqual([
    "/a Bearer token-1",
    "/a Bearer token-2",
  ]);
});

test("with client credentials, the first request already has its token, and a refused write is not sent again", async () => {
  const lab = new Lab();
  let issued = 0;
  const provider = await site(lab, ({ url }) =>
    url === "/token" ? [200, `{"access_token":"token-${++issued}"}`] : [404, ""],
  );
  const { origin, seen } = await site(lab, ({ headers }) =>
    headers.authorization.endsWith("1") ? [401, ""] : undefined,
  );
  const oauth = {
    grant: "client_credentials",
    clientId: "id",
    clientSecret: "secret",
    tokenUrl: `${provider.origin}/token`,
  };
  const openapi = lab.write(documentOf({ "/a": { post: {} } }), "api.json");
  const host = await (await lab.start({ servers: { a: { openapi, url: origin, oauth } } })).host("modern");
  await expect.poll(() => host.names()).toEqual(["a__post_a"]);
  expect((await host.call("a__post_a")).result.content[1].text).toMatch(/renewed/);
  expect((await host.call("a__post_a")).result.content[0].text).toBe("{}");
  expect(seen.map(({ headers }) => headers.authorization)).toEqual(["Bearer token-1", "Bearer token-2"]);
});

test.skipIf(!openssl)("an API that demands a client certificate gets it for its document too", async () => {
  const lab = new Lab();
  const files = localCertificate(lab, openssl);
  const [key, cert] = [readFileSync(files.key), readFileSync(files.cert)];
  const answer = (_, response) => response.end(JSON.stringify(withTool("get")));
  const server = createServer({ key, cert, ca: cert, requestCert: true }, answer).listen(0, "localhost");
  await once(server, "listening");
  lab.defer(() => server.close().closeAllConnections());
  const a = { openapi: `https://localhost:${server.address().port}/api.json`, tls: { ...files, ca: files.cert } };
  const host = await (await lab.start({ servers: { a } })).host("modern");
  await expect.poll(() => host.names()).toEqual(["a__get"]);
  expect((await host.call("a__get")).result.isError).toBeFalsy();
});

test("code mode shows a response's shape, from a saved catalog too, and a script gets the body alone", async () => {
  const lab = new Lab();
  const { origin } = await site(lab, () => [200, '{"title":"Hi"}', { link: '</a?page=2>; rel="next"' }]);
  const responses = { 200: bodyOf("application/json", { type: "object", properties: { title: STRING } }) };
  const openapi = lab.write(documentOf({ "/a": { get: { operationId: "get", responses } } }), "api.json");
  const config = { servers: { a: { openapi, url: origin, start: "lazy" } }, profiles: { default: { mode: "code" } } };
  const first = await lab.start(config);
  await first.listed();
  await first.gateway.close();
  const host = await (await lab.start(config)).host("modern");
  expect((await host.call("search_tools", { query: "a__get" })).result.content[0].text).toMatch(/title\??: string/);
  const { result } = await host.call("run_code", { code: "return (await tools.a__get()).title" });
  expect(result.content.at(-1).text).toBe("Hi");
});

test.each([
  [{ command: "x" }, /has both command and openapi/],
  [{ url: "ws://127.0.0.1" }, /its url must start with https/],
  [{ oauth: { clientId: "id" } }, /oauth needs tokenUrl/],
  [{ openapi: "ftp://127.0.0.1/api.json" }, /expected a file, or a URL/],
])("the config refuses openapi with %j", (entry, why) => {
  expect(() => new Lab().load({ servers: { a: { openapi: "api.json", ...entry } } })).toThrow(why);
});

test("add --openapi says which credential to set, what was left out, and what to do about many tools", async () => {
  const lab = new Lab();
  const { origin } = await site(lab);
  const paths = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`/p${n}`, { get: {} }]));
  const flows = { authorizationCode: { authorizationUrl: "/authorize", tokenUrl: "/token" } };
  const securitySchemes = { key: { type: "apiKey", in: "header", name: "X-Key" }, login: { type: "oauth2", flows } };
  lab.write(documentOf({ ...paths, "/bad": { get: 1 } }, { components: { securitySchemes } }), "api.json");
  lab.write("servers: {}\n");
  const { code, out, err } = await lab.run(["add", "shop", origin, "--openapi", "api.json"]);
  expect(code, out + err).toBe(0);
  for (const part of [
    'headers: { X-Key: "${SHOP_TOKEN}" }',
    `${origin}/token`,
    "login shop",
    "60 tools",
    "GET /bad",
    "mode: code",
  ])
    expect(out + err).toContain(part);
  expect(readFileSync(lab.configFile, "utf8")).toContain("openapi: api.json");
});
