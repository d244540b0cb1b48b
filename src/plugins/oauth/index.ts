// Logs the gateway in to remote servers.

import { requireBuilt } from "../../lib/lazy.ts";
import type { Fields, Manifest, ServerSettings } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { isPerCaller, usesSharedLogin } from "./settings.ts";

/** Setting one of these would break the login, or take away what makes it safe. */
const OWN_PARAMS = /^(response_type|client_id|redirect_uri|state|code_challenge(_method)?)$/;

const keys = ({ z, flag, httpUrl, integer, scalar }: Fields) => {
  const oauth = z.strictObject({
    clientId: z.string().optional().describe("A pre-registered client; without it, `login` registers one."),
    clientSecret: z.string().optional().describe("The pre-registered client's secret."),
    clientDocument: flag
      .optional()
      .describe("`false` registers a client even where the gateway could name its metadata document instead."),
    grant: z
      .enum(["authorization_code", "client_credentials"])
      .optional()
      .describe("`client_credentials` logs in with `clientId` and `clientSecret` alone, and needs no browser."),
    perCaller: flag
      .optional()
      .describe("Gives each key or person a login of their own, begun with the server's `log_in` tool."),
    scope: z.string().optional().describe("Scopes to ask for, in place of those that the server names."),
    callbackPort: integer(1, 65_535).optional().describe("The loopback port of the redirect URI."),
    redirectUri: z
      .url({ error: "expected a URL such as http://localhost:8976/callback" })
      .optional()
      .describe("The redirect URI, exactly as it is registered. Default: `http://127.0.0.1:PORT/callback`."),
    issuer: httpUrl.optional().describe("The provider, in place of the one that the server names."),
    authorizationUrl: httpUrl
      .optional()
      .describe("Where the user signs in, for a provider whose metadata is missing, wrong or silent on PKCE."),
    tokenUrl: httpUrl.optional().describe("Where such a provider gives tokens."),
    params: z
      .record(z.string(), scalar)
      .refine(
        (params) => !Object.keys(params).some((name) => OWN_PARAMS.test(name)),
        "cannot set response_type, client_id, redirect_uri, state or code_challenge",
      )
      .optional()
      .describe("Added to the authorisation request. An empty value leaves that parameter out."),
  });
  return { server: { oauth: oauth.optional().describe("How the gateway logs in to it.") } };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    oauth: ReturnType<typeof keys>;
  }
}

export type OAuthSettings = NonNullable<ServerSettings["oauth"]>;

const loadCommands = (): Promise<typeof import("./commands.ts")> => import("./commands.ts");

const manifest: Manifest = {
  name: "oauth",
  keys,
  configure(_, source, { entries, servers, secrets }) {
    if (Object.values(entries.servers).some(({ oauth }) => oauth?.perCaller || oauth?.grant))
      requireBuilt<typeof import("./check-config.ts")>("oauth/check-config").checkLogins(entries, source);
    for (const server of servers) {
      if (!server.oauth) continue;
      secrets.push(server.oauth.clientSecret ?? "");
      // A reload must restart a server whose `oauth` has changed.
      server.fingerprint = digest(JSON.stringify([server.fingerprint, server.oauth]));
    }
  },
  commands: [
    {
      name: "login",
      description: "log in to a server that uses OAuth, or sign in to a gateway",
      group: "Set up",
      order: 1,
      arguments: { "<server>": "its name in the config, or a gateway's URL" },
      options: { "--no-browser": "print the address instead of opening it" },
      load: async () => (await loadCommands()).login,
    },
    {
      name: "logout",
      description: "delete a server's login, and revoke it at the provider",
      group: "Set up",
      order: 2,
      arguments: { "<server>": "its name in the config, or a gateway's URL" },
      load: async () => (await loadCommands()).logout,
    },
  ],
  isUsed: ({ servers }) => servers.some((server) => usesSharedLogin(server) || isPerCaller(server)),
  load: () => import("./setup.ts"),
};

export default manifest;
