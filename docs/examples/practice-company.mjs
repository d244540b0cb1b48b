// A company to practise on, for docs/tutorials/company.md: an OpenID Connect provider and two MCP servers.
// Anyone may sign in as anyone, so it listens only on this machine. Run it in a clone, after `npm ci`.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { parseArgs } from "node:util";
import { getRequestListener } from "@hono/node-server";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import Provider from "oidc-provider";
import { z } from "zod";

const { port, gateway } = parseArgs({
  options: { port: { type: "string", default: "7448" }, gateway: { type: "string", default: "http://127.0.0.1:7447" } },
}).values;
const issuer = `http://127.0.0.1:${port}`;
const GROUPS = new Map([
  ["ann", "finance"],
  ["bob", "support"],
  ["pat", "platform"],
]);

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "gateway",
      client_secret: "only-for-practice",
      redirect_uris: [`${gateway}/oauth/sso`],
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: `${name}@example.com`, email_verified: true, groups: [GROUPS.get(name)] }),
  }),
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  features: { devInteractions: { enabled: false } },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  ttl: Object.fromEntries(
    ["AccessToken", "IdToken", "RefreshToken", "Grant", "Interaction", "Session"].map((kind) => [kind, 86_400]),
  ),
});

/** The provider's page has a link for each person, in place of a password. */
async function signIn(request, response, name) {
  const { params } = await provider.interactionDetails(request, response);
  if (!GROUPS.has(name)) {
    const links = [...GROUPS].map(([one, group]) => `<p><a href="?as=${one}">${one}@example.com</a>, in ${group}</p>`);
    return response.setHeader("content-type", "text/html").end(`<h1>Who are you?</h1>${links.join("")}`);
  }
  const grant = new provider.Grant({ accountId: name, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: name }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

/** An MCP server with one tool. `answer` gets the arguments and the person whom the gateway has named. */
function serverWith(tool, description, inputSchema, answer) {
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "practice", version: "1.0.0" });
    server.registerTool(tool, { description, inputSchema }, (args, { http }) => ({
      content: [{ type: "text", text: answer(args, http.req.headers.get("x-user")) }],
    }));
    return server;
  });
  return getRequestListener(handler.fetch, { overrideGlobalObjects: false });
}

const SERVERS = {
  "/tickets": serverWith("list", "Lists the open tickets.", z.object({}), () => "#1: I was charged twice"),
  "/billing": serverWith(
    "refund",
    "Pays an amount back to a customer.",
    z.object({ amount: z.number() }),
    ({ amount }, person) => `Refunded ${amount}, on the word of ${person}`,
  ),
};

const serveProvider = provider.callback();
createServer((request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  // Without its session the provider asks every time, so one browser can play all three people.
  request.headers.cookie = request.headers.cookie?.replace(/\b_session[^;]*;?/g, "");
  if (pathname.startsWith("/interaction/"))
    signIn(request, response, searchParams.get("as")).catch(() => response.writeHead(400).end("Sign in again."));
  else (SERVERS[pathname] ?? serveProvider)(request, response);
}).listen(port, "127.0.0.1", () => {
  console.log(`Identity provider: ${issuer}`);
  console.log(`MCP servers: ${issuer}/tickets and ${issuer}/billing`);
});
