// Tries the manual's settings for Keycloak against a real one. It makes a realm of its own, and deletes it again.
// Usage, after a build and `kc.sh start-dev --http-host=127.0.0.1`: node test/sign-in/keycloak.mjs PORT ADMIN PASSWORD
import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import { modernHost, openSocket } from "../bench/hosts.mjs";
import { CLI, echoServer, freePort, launch, startGateway, stop, writeConfig } from "../bench/subjects.mjs";

const [keycloakPort, username, password] = process.argv.slice(2);
const [keycloak, realm, port] = [`http://127.0.0.1:${keycloakPort}`, `switchboard-${randomUUID()}`, await freePort()];
const origin = `http://127.0.0.1:${port}`;
const [SECRET, CALLBACK, VERIFIER] = [randomUUID(), "http://127.0.0.1:1/callback", "v".repeat(43)];

const postForm = (url, fields) => fetch(url, { method: "POST", body: new URLSearchParams(fields) });

async function admin(method, path, body) {
  const grant = { grant_type: "password", client_id: "admin-cli", username, password };
  const granted = await (await postForm(`${keycloak}/realms/master/protocol/openid-connect/token`, grant)).json();
  const headers = { authorization: `Bearer ${granted.access_token}`, "content-type": "application/json" };
  const response = await fetch(`${keycloak}/admin/realms${path}`, { method, headers, body: JSON.stringify(body) });
  const answer = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${answer}`);
  return answer ? JSON.parse(answer) : response.headers.get("location")?.split("/").at(-1);
}

const addPerson = (name, groups) =>
  admin("POST", `/${realm}/users`, {
    username: name,
    email: `${name}@example.com`,
    emailVerified: true,
    firstName: name,
    lastName: "Example",
    enabled: true,
    groups,
    credentials: [{ type: "password", value: name }],
  });

/** Follows redirects and sends each page's first form. Gives the app's callback, or the page that refuses. */
async function browse(name, address) {
  const cookies = new Map();
  let [url, body] = [new URL(address), undefined];
  for (let step = 0; step < 10 && !url.href.startsWith(CALLBACK); step++) {
    const headers = { cookie: [...cookies.values()].join("; "), ...(body && { origin: url.origin }) };
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const page = (await response.text()).replaceAll("&amp;", "&");
    if (response.status >= 400) return { status: response.status, page };
    const [location, form = ""] = [response.headers.get("location"), /<form\b[\s\S]*?<\/form>/.exec(page)?.[0]];
    const fields = [...form.matchAll(/name="([^"]*)" value="([^"]*)"/g)].map((found) => found.slice(1));
    const typed = url.origin === keycloak ? { username: name, password: name } : fields;
    url = new URL(location ?? /action="([^"]*)"/.exec(form)?.[1] ?? "", url);
    body = location ? undefined : new URLSearchParams(typed);
  }
  return { url };
}

const manual = readFileSync(new URL("../../docs/reference/identity-providers.md", import.meta.url), "utf8");
const config = parse(/### Keycloak\s+```yaml\n([^`]+)/.exec(manual)[1]);
Object.assign(config, { listen: { publicUrl: origin }, servers: { a: echoServer(), b: echoServer() } });
Object.assign(config.auth.jwt, { issuer: `${keycloak}/realms/${realm}`, clientSecret: SECRET, combine: true });
config.profiles = { support: { servers: ["a"] }, finance: { servers: ["b"] } };
config.auth.jwt.profiles.finance = "finance";

function check(clientSecret) {
  const file = writeConfig({ ...config, auth: { ...config.auth, jwt: { ...config.auth.jwt, clientSecret } } });
  return text(launch([CLI, "check", "--config", file]).stdout);
}

async function step(claim, run) {
  await run();
  console.log(`ok  ${claim}`);
}

const mapper = { "claim.name": "groups", "full.path": "false", "id.token.claim": "true" };
const client = {
  clientId: "gateway",
  secret: SECRET,
  publicClient: false,
  standardFlowEnabled: true,
  redirectUris: [`${origin}/oauth/sso`],
  protocolMappers: [
    { name: "groups", protocol: "openid-connect", protocolMapper: "oidc-group-membership-mapper", config: mapper },
  ],
};
const groups = [{ name: "support" }, { name: "finance" }];
// With `revokeRefreshToken`, a refresh token that the gateway sent twice would end the sign-in.
await admin("POST", "", { realm, enabled: true, revokeRefreshToken: true, groups, clients: [client] });
try {
  const [ann] = [await addPerson("ann", ["/support", "/finance"]), await addPerson("eve", [])];
  const gateway = await startGateway(config, [], CLI, port);
  const registration = { method: "POST", body: JSON.stringify({ client_name: "Test", redirect_uris: [CALLBACK] }) };
  const { client_id } = await (await fetch(`${origin}/oauth/register`, registration)).json();
  const app = { client_id, redirect_uri: CALLBACK };
  const code_challenge = createHash("sha256").update(VERIFIER).digest("base64url");
  const query = new URLSearchParams({ ...app, response_type: "code", code_challenge, code_challenge_method: "S256" });
  const authorize = (name) => browse(name, `${origin}/oauth/authorize?${query}`);
  const token = async (fields) => (await postForm(`${origin}/oauth/token`, { ...app, ...fields })).json();
  const refresh = ({ refresh_token }) => token({ grant_type: "refresh_token", refresh_token });
  const signIn = async (name) => {
    const { url, page } = await authorize(name);
    assert.ok(url, page);
    return token({ grant_type: "authorization_code", code: url.searchParams.get("code"), code_verifier: VERIFIER });
  };
  const toolsOf = async ({ access_token }) => {
    const socket = await openSocket(gateway.url);
    const listed = await modernHost(gateway.url, access_token)(socket, "tools/list", {});
    socket.close();
    return listed.match(/\w__echo/g) ?? [];
  };

  let tokens;
  await step("check tells the right secret from a wrong one", async () => {
    assert.match(await check(SECRET), /ok +sign-in at/);
    assert.match(await check("a-wrong-secret-of-the-gateway"), /refuses auth.jwt.clientId or clientSecret/);
  });
  await step("a person in two groups gets the tools of both", async () => {
    tokens = await signIn("ann");
    assert.deepEqual(await toolsOf(tokens), ["a__echo", "b__echo"]);
  });
  await step("a person in no group is refused", async () => assert.equal((await authorize("eve")).status, 403));
  await step("two refreshes at once both work", async () => {
    for (tokens of await Promise.all([refresh(tokens), refresh(tokens)]))
      assert.equal((await toolsOf(tokens)).length, 2);
  });
  await step("a refresh follows a change of groups", async () => {
    const [finance] = await admin("GET", `/${realm}/groups?search=finance`);
    await admin("DELETE", `/${realm}/users/${ann}/groups/${finance.id}`);
    tokens = await refresh(tokens);
    assert.deepEqual(await toolsOf(tokens), ["a__echo"]);
  });
  await step("a second sign-in leaves the first working", async () => {
    assert.deepEqual(await toolsOf(await refresh(await signIn("ann"))), ["a__echo"]);
    tokens = await refresh(tokens);
    assert.deepEqual(await toolsOf(tokens), ["a__echo"]);
  });
  await step("revoking a person's offline token ends their sign-in", async () => {
    await admin("DELETE", `/${realm}/users/${ann}/consents/gateway`);
    assert.equal((await refresh(tokens)).error, "invalid_grant");
  });
  await step("a person who is disabled loses their tokens at the next refresh", async () => {
    tokens = await signIn("ann");
    await admin("PUT", `/${realm}/users/${ann}`, { enabled: false });
    assert.equal((await refresh(tokens)).error, "invalid_grant");
    assert.deepEqual(await toolsOf(tokens), []);
  });
} finally {
  await stop();
  await admin("DELETE", `/${realm}`);
}
