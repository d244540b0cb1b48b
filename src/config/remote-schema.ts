// A remote server's TLS and OAuth settings.
import { z } from "zod";
import { flag, httpUrl, integer, scalar } from "./units.ts";

const file = z.string().min(1).optional();

export const tlsSchema = z
  .strictObject({
    ca: file.describe("A PEM file of certificates to trust, beside the public ones."),
    cert: file.describe("A PEM file with the client certificate, which only the origin of `url` is shown."),
    key: file.describe("A PEM file with that certificate's key. Default: the key is in `cert`."),
  })
  .refine(({ cert, key }) => cert || !key, "has key without cert");

/** Setting one of these would break the login, or take away what makes it safe. */
const OWN_PARAMS = /^(response_type|client_id|redirect_uri|state|code_challenge(_method)?)$/;

export const oauthSchema = z.strictObject({
  clientId: z.string().optional().describe("A pre-registered client; without it, `login` registers one."),
  clientSecret: z.string().optional().describe("The pre-registered client's secret."),
  grant: z
    .enum(["authorization_code", "client_credentials"])
    .optional()
    .describe("`client_credentials` logs in with `clientId` and `clientSecret` alone, and needs no browser."),
  perCaller: flag.optional().describe("Gives each key a login of its own, begun with the server's `log_in` tool."),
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
