// The authorisation code flow, for `switchboard login` and for callers' logins alike.

import { randomUUID } from "node:crypto";
import { startAuthorization } from "@modelcontextprotocol/client";
import { messageOf } from "../../protocol/errors.ts";
import { documentFor } from "./client-document.ts";
import { isSameIssuer, type Offer, type Provider, SET_PROVIDER } from "./discovery.ts";
import { readLogin } from "./saved-login.ts";
import { checkAddress, commandFor, fetchFor, isRefused, type OAuthServer } from "./server.ts";
import { hideSecrets, isOutage, type Login, loginSchema, requestTokens, TokenError } from "./tokens.ts";

/** What must be kept while the user is at the provider. It is plain data, so another replica can finish. */
export interface Pending {
  login: Login & { provider: Provider };
  codeVerifier: string;
  redirectUri: string;
}

/** The user, or the provider's policy, has said no. */
export class LoginRefused extends Error {}

const noLoginAt = ({ issuer }: Provider): Error =>
  new Error(
    `it offers no OAuth login: ${issuer} has no metadata, and none at the usual paths; put a token in its \`headers\`, or ${SET_PROVIDER}`,
  );

async function register(server: OAuthServer, offer: Offer, url: string, redirect: string): Promise<Login["client"]> {
  const { token_endpoint_auth_methods_supported: methods = ["none"], grant_types_supported: grants } = offer.provider;
  const body = JSON.stringify({
    client_name: "Switchboard",
    application_type: server.caller && redirect.startsWith("https:") ? "web" : "native",
    redirect_uris: [redirect],
    response_types: ["code"],
    grant_types: ["authorization_code", "refresh_token"].filter((type) => grants?.includes(type) ?? true),
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find((one) =>
      methods.includes(one),
    ),
    scope: offer.scope,
  });
  const headers = { accept: "application/json", "content-type": "application/json" };
  const response = await fetchFor(server)(url, { method: "POST", headers, body });
  const answer = await response.json().catch(() => undefined);
  const given = Object.entries(answer ?? {}).filter(([, value]) => value !== null && value !== "");
  const client = response.ok && loginSchema.shape.client.safeParse(Object.fromEntries(given)).data;
  if (!client) throw new TokenError(response.status, answer);
  return client;
}

/** The configured client, else the gateway's metadata document, else a newly registered one. */
async function clientFor(server: OAuthServer, offer: Offer, redirect: string): Promise<Login["client"]> {
  const { provider, isGuessed } = offer;
  const { clientId, issuer: configured, tokenUrl } = server.oauth;
  if (clientId) {
    const page = isGuessed
      ? await fetchFor(server, 0)(provider.authorization_endpoint, { redirect: "manual" })
      : undefined;
    if (page?.status === 404) throw noLoginAt(provider);
    const earlier = readLogin(server);
    const issuer = earlier?.client.client_id === clientId ? earlier.provider.issuer : provider.issuer;
    if (configured || tokenUrl || isSameIssuer(issuer, provider.issuer)) return { client_id: clientId };
    throw new Error(
      `oauth.clientId belongs to ${issuer}, but the server now names ${provider.issuer}; if that is right, run ${commandFor(server, "logout")} first`,
    );
  }
  const document = await documentFor(server, provider);
  if (document) return { client_id: document, token_endpoint_auth_method: "none" };
  const advice = `register a client with the redirect URI ${redirect}, and set oauth.clientId${server.caller ? "" : " and oauth.redirectUri"}`;
  if (!provider.registration_endpoint)
    throw new Error(`${provider.issuer} does not register clients itself; ${advice}`);
  return register(server, offer, provider.registration_endpoint, redirect).catch((cause) => {
    if (isOutage(cause))
      throw new Error(`${provider.issuer} cannot register a client now: ${messageOf(cause)}`, { cause });
    if (isGuessed) throw noLoginAt(provider);
    throw new Error(`${provider.issuer} registered no client: ${messageOf(cause)}; ${advice}`, { cause });
  });
}

/** Throws if the answer may be another provider's. Not even its error may then be shown (RFC 9207). */
function checkSource({ oauth, caller }: OAuthServer, pending: Pending, answer: URLSearchParams): void {
  const { provider } = pending.login;
  // Callers' logins at several servers share a callback, whose query may name the server.
  if (caller && answer.get("server") !== new URL(pending.redirectUri).searchParams.get("server"))
    throw new Error("the answer came to another redirect URI than its provider was given");
  const [iss, ...others] = new Set(answer.getAll("iss"));
  if (others.length > 0) throw new Error("the answer names several issuers");
  if (iss === undefined) {
    if (!provider.authorization_response_iss_parameter_supported) return;
    throw new Error(`the answer names no issuer, and must name ${provider.issuer}`);
  }
  if (oauth.tokenUrl && oauth.authorizationUrl && !oauth.issuer) {
    // The config names no issuer, and a real one often has a path, so only its origin can be checked.
    const origins = [oauth.authorizationUrl, oauth.tokenUrl].map((url) => new URL(url).origin);
    if (origins.includes(URL.parse(iss)?.origin ?? "")) return;
    throw new Error("the answer names an issuer at another address; if that is right, set oauth.issuer");
  }
  if (!isSameIssuer(iss, provider.issuer))
    throw new Error(`the answer names another issuer, and must name ${provider.issuer}`);
  // For callers even the last slash must match, as RFC 9207 asks, unless the issuer was guessed from `tokenUrl`.
  if (caller && (oauth.issuer || !oauth.tokenUrl) && iss !== provider.issuer)
    throw new Error(
      `the answer names the issuer ${iss}, and not ${provider.issuer}; if that is right, ${SET_PROVIDER}`,
    );
}

/** Starts the authorisation code flow. The user signs in at `url`. */
export async function beginLogin(
  server: OAuthServer,
  offer: Offer,
  redirectUri: string,
): Promise<{ url: URL; state: string; pending: Pending }> {
  const { provider, resource, scope, addedScope } = offer;
  const { issuer, authorization_endpoint: page, token_endpoint: tokenUrl } = provider;
  if (!page) throw new Error(`${issuer} names no page to sign in at; set oauth.authorizationUrl`);
  if (!provider.code_challenge_methods_supported?.includes("S256"))
    throw new Error(
      `${issuer} does not announce PKCE with S256, without which a login is not safe; if it has it, as Entra and Cognito do, ${SET_PROVIDER} to ${issuer}, ${page} and ${tokenUrl}`,
    );
  for (const address of [page, tokenUrl]) checkAddress(server, address);
  const login = { provider, resource, scope, addedScope, client: await clientFor(server, offer, redirectUri) };
  hideSecrets(server, login);
  const state = randomUUID();
  const request = { metadata: provider, clientInformation: login.client, redirectUrl: redirectUri, scope, state };
  const { authorizationUrl: url, codeVerifier } = await startAuthorization(issuer, request);
  for (const [name, value] of Object.entries({ resource, ...server.oauth.params })) {
    if (value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }

  const pending = { login: { ...login, scope: url.searchParams.get("scope") ?? undefined }, codeVerifier, redirectUri };
  return { url, state, pending };
}

/** Takes the query of the address that the browser was sent back to, and gives a login that the server accepts. */
export async function finishLogin(server: OAuthServer, pending: Pending, answer: URLSearchParams): Promise<Login> {
  const { login, codeVerifier, redirectUri } = pending;
  const { issuer } = login.provider;
  const { code, error = "it sent no code", error_description: why } = Object.fromEntries(answer);
  hideSecrets(server, login);
  checkSource(server, pending, answer);
  if (!code) {
    const refusal = `${issuer} refused the login: ${why ? `${error} (${why})` : error}`;
    throw /^access_denied$|_required$/.test(error) ? new LoginRefused(refusal) : new Error(refusal);
  }
  const grant = { grant_type: "authorization_code", code, code_verifier: codeVerifier, redirect_uri: redirectUri };
  const tokens = await requestTokens(server, login, grant).catch((cause) => {
    throw new Error(`${issuer} gave no token: ${messageOf(cause)}`, { cause });
  });
  hideSecrets(server, { ...login, tokens });
  if (await isRefused(server, tokens.access))
    throw new Error(`it refuses the token that ${issuer} gave for it; check oauth.scope`);
  return loginSchema.parse({ ...login, id: randomUUID(), tokens });
}
