// All that is said to an authorisation server. Only this file loads the SDK's client.
import { randomUUID } from "node:crypto";
import {
  type AuthorizationServerMetadata,
  checkResourceAllowed,
  computeScopeUnion,
  discoverOAuthServerInfo,
  exchangeAuthorization,
  extractWWWAuthenticateParams,
  OAuthError,
  refreshAuthorization,
  registerClient,
  startAuthorization,
  validateAuthorizationResponseIssuer,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { hideSecrets, type Login, loginFile, readLogin, type Tokens, tokensOf } from "./saved-login.ts";
import { checkAddress, fetchFor, type OAuthServer } from "./server.ts";

export interface Offer {
  provider: AuthorizationServerMetadata;
  resource: string;
  scope: string | undefined;
}

export interface Attempt {
  /** Where the user signs in. */
  url: URL;
  state: string;
  /** Takes the query of the address that the browser was sent back to. */
  finish(answer: URLSearchParams): Promise<Login>;
}

/** Refusals that no retry will mend. */
const FINAL_ERRORS: unknown[] = [
  "invalid_grant",
  "invalid_client",
  "unauthorized_client",
  "invalid_scope",
  "invalid_target",
];

/** The SDK quotes a whole page that is no OAuth error, and a page may repeat what it was sent. */
const reasonOf = (cause: unknown): string => messageOf(cause).replace(/: Invalid OAuth error response.*/s, "");

/** How to log in to a server, from its response to a request with no token. Nothing if it offers no OAuth. */
export async function discover(server: OAuthServer, refusal: Response): Promise<Offer | undefined> {
  const { resourceMetadataUrl, scope } = extractWWWAuthenticateParams(refusal);
  const { origin, pathname } = new URL(server.launch.url);
  const own = pathname === "/" ? origin : origin + pathname;
  const found = await discoverOAuthServerInfo(own, { resourceMetadataUrl, fetchFn: fetchFor(server) });
  const { authorizationServerMetadata: provider, resourceMetadata } = found;
  if (!provider && !resourceMetadata?.authorization_servers?.length) return undefined;
  if (!provider) throw new Error(`its authorisation server ${found.authorizationServerUrl} publishes no metadata`);
  const resource = resourceMetadata?.resource ?? own;
  // Otherwise a server could have a token made for another, and use it there.
  if (!checkResourceAllowed({ requestedResource: own, configuredResource: resource }))
    throw new Error(`it asks for a token for ${resource}, which is not its own address`);
  const named = scope ?? resourceMetadata?.scopes_supported?.join(" ");
  const offline = named && provider.scopes_supported?.includes("offline_access") ? "offline_access" : undefined;
  return { provider, resource, scope: server.launch.oauth?.scope ?? computeScopeUnion(named, offline) };
}

async function clientFor(server: OAuthServer, { provider, scope }: Offer, redirect: string): Promise<Login["client"]> {
  const { clientId } = server.launch.oauth ?? {};
  if (clientId) {
    const earlier = await readLogin(server);
    const issuer = earlier?.client.client_id === clientId ? earlier.provider.issuer : provider.issuer;
    if (issuer === provider.issuer) return { client_id: clientId };
    throw new Error(
      `oauth.clientId belongs to ${issuer}, but the server now names ${provider.issuer}; if that is right, delete ${loginFile(server)}`,
    );
  }
  const advice = `register a client with the redirect URI ${redirect}, and set oauth.clientId and oauth.callbackPort`;
  if (!provider.registration_endpoint)
    throw new Error(`${provider.issuer} does not register clients itself; ${advice}`);
  const methods = provider.token_endpoint_auth_methods_supported ?? ["none"];
  const clientMetadata = {
    client_name: "Switchboard",
    application_type: "native",
    redirect_uris: [redirect],
    response_types: ["code"],
    grant_types: ["authorization_code", "refresh_token"].filter(
      (type) => provider.grant_types_supported?.includes(type) ?? true,
    ),
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find((one) =>
      methods.includes(one),
    ),
  };
  return registerClient(provider.issuer, {
    metadata: provider,
    clientMetadata,
    scope,
    fetchFn: fetchFor(server),
  }).catch((cause) => Promise.reject(new Error(`${reasonOf(cause)}; ${advice}`, { cause })));
}

/** What both kinds of token request need. */
function tokenRequest(
  server: OAuthServer,
  { provider, client, resource }: Login,
): Omit<Parameters<typeof refreshAuthorization>[1], "refreshToken"> {
  const { clientId, clientSecret } = server.launch.oauth ?? {};
  const clientInformation = client.client_id === clientId ? { ...client, client_secret: clientSecret } : client;
  return { metadata: provider, clientInformation, resource, fetchFn: fetchFor(server) };
}

/** Starts the authorisation code flow. */
export async function begin(server: OAuthServer, offer: Offer, redirectUri: string): Promise<Attempt> {
  const { provider, resource, scope } = offer;
  if (!provider.code_challenge_methods_supported?.includes("S256"))
    throw new Error(`${provider.issuer} does not offer PKCE with S256, without which a login is not safe`);
  for (const address of [provider.authorization_endpoint, provider.token_endpoint]) checkAddress(server, address);
  const login = { provider, resource, client: await clientFor(server, offer, redirectUri) };
  hideSecrets(server, login);
  const request = tokenRequest(server, login);
  const state = randomUUID();
  const started = await startAuthorization(provider.issuer, { ...request, redirectUrl: redirectUri, scope, state });

  const finish = async (answer: URLSearchParams): Promise<Login> => {
    const { iss, code, error = "it sent no code", error_description: why } = Object.fromEntries(answer);
    // RFC 9207: not even the error of an answer from another issuer may be shown.
    const issParameterSupported = dig(provider, "authorization_response_iss_parameter_supported") === true;
    validateAuthorizationResponseIssuer({ iss, expectedIssuer: provider.issuer, issParameterSupported });
    if (!code) throw new Error(`${provider.issuer} refused the login: ${why ? `${error} (${why})` : error}`);
    const proof = { authorizationCode: code, iss, codeVerifier: started.codeVerifier, redirectUri };
    const tokens = await exchangeAuthorization(provider.issuer, { ...request, ...proof }).catch((cause) => {
      throw new Error(`${provider.issuer} gave no token: ${reasonOf(cause)}`, { cause });
    });
    return { ...login, tokens: tokensOf(tokens) };
  };
  return { url: started.authorizationUrl, state, finish };
}

/** Gives nothing if the provider has ended this login. Throws if it may be worth trying again. */
export function refresh(server: OAuthServer, login: Login, refreshToken: string): Promise<Tokens | undefined> {
  const { issuer } = login.provider;
  return refreshAuthorization(issuer, { ...tokenRequest(server, login), refreshToken }).then(tokensOf, (cause) => {
    const code = cause instanceof OAuthError ? cause.code : undefined;
    // The config can be mended, so this must not cost the login.
    if (code === "invalid_client" && login.client.client_id === server.launch.oauth?.clientId)
      throw new Error(`${issuer} refuses its client; check oauth.clientSecret`);
    if (FINAL_ERRORS.includes(code)) return undefined;
    throw new Error(`cannot refresh its token at ${issuer}: ${server.secrets.mask(reasonOf(cause))}`);
  });
}
