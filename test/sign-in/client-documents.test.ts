import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Authenticator } from "../../src/auth/authenticator.ts";
import { isPublicAddress } from "../../src/http/public-address.ts";
import { signInRoutes } from "../../src/plugins/sign-in/routes.ts";
import { SignInState } from "../../src/plugins/sign-in/state.ts";
import { memoryStore } from "../../src/store/memory.ts";
import { listen } from "../fixtures/identity-provider.ts";
import { Lab } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { keysFor } from "../fixtures/team.ts";
import { appAt, CALLBACK, statusWith } from "./app.ts";
import { localCertificate } from "./certificate.ts";

const openssl = findProgram("openssl");

test("only addresses of the internet at large are public", () => {
  const v4 = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255";
  const v6 = ":: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::ffff:7f00:1 64:ff9b::a00:1 2002:a00:1:: 2001::1";
  expect(`${v4} ${v6} name`.split(" ").filter(isPublicAddress)).toEqual([]);
  expect(["172.32.0.1", "100.128.0.1", "::ffff:172.32.0.1", "2a00::1"].every(isPublicAddress)).toBe(true);
});

describe.skipIf(!openssl)("a client whose id is a URL", () => {
  const lab = new Lab(false);
  const answers = new Map();
  const seen = { connections: 0, paths: [] };
  let gateway: Awaited<ReturnType<Lab["start"]>>;
  let port: number;
  /** The gateway's own routes, but for taking loopback as public. */
  let trusting: string;

  beforeAll(async () => {
    const { key, cert } = localCertificate(lab, openssl);
    const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ url }, response) => {
      seen.paths.push(url);
      const { status = 200, headers, body } = answers.get(url);
      response.writeHead(status, headers).end(body);
    }).on("connection", () => seen.connections++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    lab.defer(() => server.close().closeAllConnections());
    ({ port } = server.address());
    const env = { NODE_EXTRA_CA_CERTS: cert };
    const auth = { signIn: true, ...keysFor(["ann"]) };
    gateway = await lab.start({ servers: {}, listen: { publicUrl: "https://mcp.example.com" }, auth }, env);
    // These routes share the gateway's config and state folder, so it accepts the tokens that they give.
    const core = {
      config: lab.load(undefined, env),
      log: console,
      auth: new Authenticator(),
      store: memoryStore(),
      views: { knows: () => true },
    };
    const routes = signInRoutes(new SignInState(core, () => true), core.config);
    ({ origin: trusting } = await listen(lab, routes));
  });
  afterAll(() => lab.close());

  function publish(changes = {}, answer = {}) {
    const path = `/${answers.size}.json`;
    const client_id = `https://localhost:${port}${path}`;
    const body = JSON.stringify({ client_id, client_name: "Chat", redirect_uris: [CALLBACK], ...changes });
    answers.set(path, { body, ...answer });
    return { client_id, fetches: () => seen.paths.filter((one) => one === path).length };
  }

  async function pageFor(origin, { client_id }) {
    const response = await fetch((await appAt(origin, { client_id })).address(), { redirect: "manual" });
    return `${response.status} ${await response.text()}`;
  }

  test("is never fetched from a private address, however that is spelt", async () => {
    const before = seen.connections;
    for (const host of ["localhost", "127.0.0.1", "2130706433", "[::ffff:7f00:1]"])
      expect(await pageFor(gateway.origin, { client_id: `https://${host}:${port}/0.json` })).toMatch(/^400/);
    expect(await pageFor(trusting, { client_id: `http://localhost:${port}/0.json` })).toMatch(/^400.*plain https/s);
    expect(seen.connections).toBe(before);
  });

  test("signs in with no registration, and its document is cached as it asks", async () => {
    const [kept, fresh] = [publish(), publish({}, { headers: { "cache-control": "no-store" } })];
    for (const client of [kept, fresh]) {
      expect(await pageFor(trusting, client)).toMatch(/^200.*described by localhost:\d+.*Chat/s);
      const { access_token } = await (await appAt(trusting, client)).signIn("ann");
      expect(await statusWith(gateway.url, access_token)).toBe(200);
    }
    expect([kept.fetches(), fresh.fetches()]).toEqual([1, 2]);
  });

  test.each([
    ["another id", { client_id: "https://app.example/id" }, {}, "another client_id"],
    ["another redirect", { redirect_uris: ["https://app.example/cb"] }, {}, "has not registered"],
    ["no name", { client_name: undefined }, {}, "no client_name"],
    ["only a secret to show", { token_endpoint_auth_method: "client_secret_post" }, {}, "method none"],
    ["no JSON", {}, { body: "<html>" }, "is not JSON"],
    ["too many bytes", { logo_uri: "x".repeat(11_000) }, {}, "cannot be fetched"],
    ["a redirect", {}, { status: 302, headers: { location: "/0.json" } }, "cannot be fetched"],
  ])("is refused if its document has %s", async (_, changes, answer, why) => {
    expect(await pageFor(trusting, publish(changes, answer))).toMatch(new RegExp(`^400.*${why}`, "s"));
  });
});
