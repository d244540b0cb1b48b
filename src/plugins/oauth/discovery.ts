// Finds a server's authorisation server, from the config or from what the two of them publish.

import { readFileSync } from "node:fs";
import { buildDiscoveryUrls, checkResourceAllowed } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { Challenge } from "../../http/bearer.ts";
import { behindTlsProxy } from "../../http/interceptors.ts";
import { withoutLastSlash } from "../../http/public-url.ts";
import { networkReason } from "../../http/request.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { replaceFile } from "../../store/files.ts";
import { readLogin, savedChallenge, stateFile } from "./saved-login.ts";
import { challengeOf, fetchFor, type OAuthServer, probe, probeInSession } from "./server.ts";
import { joinScopes, type Login, Outage } from "./tokens.ts";

// A member that is null or malformed counts as absent.
const address = z.url().optional().catch(undefined);
const words = z.array(z.string()).optional().catch(undefined);

const resourceSchema = z.object({ resource: z.url(), authorization_servers: words, scopes_supported: words });

const providerSchema = z.object({
  issuer: z.string(),
  // A provider that serves only machines has no page to sign in at.
  authorization_endpoint: z.url().catch(""),
  token_endpoint: z.url(),
  registration_endpoint: address,
  revocation_endpoint: address,
  response_types_supported: z.array(z.string()).catch(["code"]),
  scopes_supported: words,
  grant_types_supported: words,
  token_endpoint_auth_methods_supported: words,
  code_challenge_methods_supported: words,
  client_id_metadata_document_supported: z.boolean().optional().catch(undefined),
  authorization_response_iss_parameter_supported: z.boolean().optional().catch(undefined),
});

export type Provider = z.output<typeof providerSchema>;

/** Where and how to log in to a server. */
export interface Offer {
  provider: Provider;
  /** Empty if the provider is to be told none. */
  resource: string;
  scope: string | undefined;
  /** The part of `scope` that calls were refused for. */
  addedScope?: string;
  /** Set if nothing was published, and the provider's addresses are only the usual ones. */
  isGuessed?: boolean;
}

export const SET_PROVIDER = "set oauth.issuer, oauth.authorizationUrl and oauth.tokenUrl";

/** Servers and providers often disagree on an issuer's last slash. */
export const isSameIssuer = (one: string, other: string): boolean => withoutLastSlash(one) === withoutLastSlash(other);

/**
 * The first of these addresses that holds such a document. A site may answer every path that it does not know with its
 * home page, or with a 500, so that status is an outage only where the document `isPromised`.
 */
async function firstDocument<T>(
  server: OAuthServer,
  urls: URL[],
  schema: z.ZodType<T>,
  isPromised = false,
): Promise<T | undefined> {
  const fetch = fetchFor(server);
  let outage: Error | undefined;
  for (const url of urls) {
    const response = await fetch(url, { headers: { accept: "application/json" } }).catch((error) => {
      // A TypeError is the network's failure. Any other is an address that may not be asked.
      if (error instanceof TypeError) throw error;
      // A site may send every path that it does not know to its sign-in page.
      if (networkReason(error) !== "redirected") outage ??= error;
    });
    const document = response?.ok && schema.safeParse(await response.json().catch(() => undefined)).data;
    if (document) return document;
    if (response && (response.status === 429 || response.status > 501 || (isPromised && response.status === 500)))
      outage ??= new Outage(`${url.origin}${url.pathname} answered HTTP ${response.status}`);
  }
  if (outage) throw outage;
  return undefined;
}

function describeResource(
  server: OAuthServer,
  { resourceMetadata: named = "" }: Challenge,
): Promise<z.output<typeof resourceSchema> | undefined> {
  if (server.launch.kind !== "remote") return Promise.resolve(undefined);
  const own = new URL(server.launch.url);
  const paths = new Set([withoutLastSlash(own.pathname), ""]);
  const urls = [...paths].map((path) => new URL(`/.well-known/oauth-protected-resource${path}`, own));
  if (named && URL.canParse(named, own.href)) urls.unshift(behindTlsProxy(own, new URL(named, own)));
  return firstDocument(server, urls, resourceSchema);
}

function describeProvider(server: OAuthServer, issuer: string): Promise<Provider | undefined> {
  const urls = buildDiscoveryUrls(issuer).map(({ url }) => url);
  return firstDocument(server, urls, providerSchema, new URL(issuer).origin !== new URL(server.launch.url).origin);
}

/** A provider as the config has it. Its metadata, if it has any, only adds what the config cannot say. */
async function configuredProvider(server: OAuthServer, tokenUrl: string): Promise<Provider> {
  const { issuer = new URL(tokenUrl).origin, authorizationUrl } = server.oauth;
  const published = await describeProvider(server, issuer).catch(() => undefined);
  return {
    ...published,
    issuer,
    authorization_endpoint: authorizationUrl ?? published?.authorization_endpoint ?? "",
    token_endpoint: tokenUrl,
    response_types_supported: ["code"],
    // Whoever names the addresses vouches for PKCE, which is sent in any case.
    code_challenge_methods_supported: ["S256"],
  };
}

async function publishedProvider(server: OAuthServer, issuer: string): Promise<Provider | undefined> {
  const provider = await describeProvider(server, issuer);
  // RFC 8414: otherwise one provider could pass for another, and be sent its client's secret.
  if (provider && !isSameIssuer(provider.issuer, issuer))
    throw new Error(
      `the metadata of ${issuer} names another issuer, ${provider.issuer}; if that is right, ${SET_PROVIDER}`,
    );
  const { authorizationUrl } = server.oauth;
  if (!provider || !authorizationUrl) return provider;
  return { ...provider, authorization_endpoint: authorizationUrl, code_challenge_methods_supported: ["S256"] };
}

/** The paths that the specification of 2025-03-26 gives a provider with no metadata. */
function usualProvider(server: OAuthServer, issuer: string): Provider {
  const { origin, pathname } = new URL(issuer);
  if (pathname !== "/") throw new Error(`its authorisation server ${issuer} publishes no metadata; ${SET_PROVIDER}`);
  return {
    issuer,
    authorization_endpoint: server.oauth.authorizationUrl ?? `${origin}/authorize`,
    token_endpoint: `${origin}/token`,
    registration_endpoint: `${origin}/register`,
    response_types_supported: ["code"],
    code_challenge_methods_supported: ["S256"],
  };
}

function resourceFor({ launch, oauth }: OAuthServer, named: string | undefined): string {
  const { params, tokenUrl } = oauth;
  // Naming the resource is a rule of MCP, and a REST API's provider may refuse it.
  if (launch.kind !== "remote") return params?.resource ?? "";
  const url = new URL(launch.url);
  const own = url.pathname === "/" ? url.origin : url.origin + url.pathname;
  if (params?.resource !== undefined || !named) return params?.resource ?? own;
  const configuredResource = withoutLastSlash(behindTlsProxy(url, new URL(named)).href);
  if (checkResourceAllowed({ requestedResource: own, configuredResource })) return named;
  if (tokenUrl) return own;
  // Otherwise a server could have a token made for another, and use it there.
  throw new Error(
    `it asks for a token for ${named}, which is not its own address; if that is right, put it in oauth.params.resource`,
  );
}

/** How to log in to a server, from its response to a request with no token. Nothing if it shows no sign of OAuth. */
export async function discover(server: OAuthServer, refusal: Response): Promise<Offer | undefined> {
  const { oauth, launch } = server;
  const [challenge, saved] = [challengeOf(refusal), savedChallenge(server)];
  const described = await describeResource(server, challenge.resourceMetadata ? challenge : saved).catch((error) => {
    if (!oauth.tokenUrl) throw error;
  });
  const named = oauth.issuer ?? described?.authorization_servers?.find((one) => URL.canParse(one));
  // Some servers name the provider's metadata in place of the provider.
  const issuer =
    named?.replace(/\/\.well-known\/(openid-configuration|oauth-authorization-server)/, "") ??
    new URL(launch.url).origin;
  const found = await (oauth.tokenUrl ? configuredProvider(server, oauth.tokenUrl) : publishedProvider(server, issuer));
  if (!found && !named && refusal.status !== 401 && !oauth.clientId) return undefined;
  const provider = found ?? usualProvider(server, issuer);

  const earlier = readLogin(server);
  const usual = challenge.scope ?? saved.scope ?? described?.scopes_supported?.join(" ");
  const addedScope = joinScopes(earlier?.addedScope, saved.missingScope);
  const offline = (usual || addedScope) && provider.scopes_supported?.find((one) => one === "offline_access");
  // A refused call adds its scopes to those of the last login, so that no tool loses what another gains.
  const scope = joinScopes(oauth.scope ?? joinScopes(usual, offline), saved.missingScope && earlier?.scope, addedScope);
  return { provider, resource: resourceFor(server, described?.resource), scope, addedScope, isGuessed: !found };
}

/** Whether a server has metadata for a login. One with no OAuth may answer the well-known paths with anything at all. */
export function publishesOAuth(server: OAuthServer, refusal: Response): Promise<boolean> {
  return discover(server, refusal).then(
    (offer) => offer?.isGuessed === false,
    () => false,
  );
}

/** The server's response to a request with no token. Some servers challenge only a later request. */
export async function findChallenge(server: OAuthServer): Promise<Response> {
  const response = await probe(server).catch(async (error) => {
    // A redirect to a sign-in page counts as a 401, if the config or the server's metadata says how to log in.
    const refusal = new Response(null, { status: 401 });
    if (networkReason(error) === "redirected" && (await publishesOAuth(server, refusal))) return refusal;
    throw error;
  });
  if (response.status === 401 || challengeOf(response).resourceMetadata) return response;
  const later = await probeInSession(server).catch(() => response);
  return later.status === 401 ? later : response;
}

/** The login that client credentials are used with, before it has a token. */
export async function discoverService(server: OAuthServer): Promise<Login> {
  const { clientId = "", scope: configured } = server.oauth;
  const offer = await discover(server, await findChallenge(server));
  // A secret is not sent to an address that was only guessed.
  if (!offer || offer.isGuessed) throw new Error("its provider publishes no metadata; set oauth.tokenUrl");
  checkFirstIssuer(server, offer.provider.issuer);
  // This grant has no refresh token, and some providers refuse a request for one.
  const scope = configured ?? offer.scope?.replace(/(^| )offline_access(?= |$)/, "").trim();
  return { provider: offer.provider, resource: offer.resource, scope, client: { client_id: clientId } };
}

const issuerSchema = z.object({ version: z.literal(1), issuer: z.string() });

/** By file, for a state folder that cannot be written. */
const unsavedIssuers = new Map<string, string>();

/** A damaged file must not count as a missing one, or the next issuer to be named would be trusted. */
function savedIssuer(file: string): string | undefined {
  try {
    return issuerSchema.parse(JSON.parse(readFileSync(file, "utf8"))).issuer;
  } catch (cause) {
    if (["ENOENT", "ENOTDIR"].includes(String(dig(cause, "code")))) return unsavedIssuers.get(file);
    throw new Error(`cannot read which provider it first named from ${file}; set oauth.issuer`, { cause });
  }
}

/**
 * Throws unless the configured client may be shown to this issuer: the config names it, or the server named it first.
 * A server names its own provider, so one that turned hostile could name another, and be sent the client's secret.
 */
export function checkFirstIssuer(server: OAuthServer, issuer: string): void {
  const { clientId, issuer: configured, tokenUrl } = server.oauth;
  if (!clientId || configured || tokenUrl) return;
  const common = { ...server, caller: undefined };
  const login = readLogin(common);
  const file = stateFile(common, "issuers");
  const saved = savedIssuer(file);
  const first = saved ?? (login?.client.client_id === clientId ? login.provider.issuer : issuer);
  if (!isSameIssuer(first, issuer))
    throw new Error(
      `oauth.clientId belongs to ${first}, but the server now names ${issuer}; if that is right, set oauth.issuer`,
    );
  if (saved) return;
  try {
    replaceFile(file, JSON.stringify({ version: 1, issuer }), { flush: true });
  } catch (error) {
    unsavedIssuers.set(file, issuer);
    server.log?.warn(`its provider is remembered only until the gateway stops; set oauth.issuer: ${messageOf(error)}`);
  }
}
