// Checks an identity provider's access tokens, and tells hosts where to get one (RFC 9728).

import type { IncomingMessage } from "node:http";
import { createRemoteJWKSet, customFetch, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import { createFetch } from "../../http/fetch.ts";
import { RetryAfter } from "../../http/interceptors.ts";
import { METADATA_PATH, publicPrefix, publicUrl, withoutLastSlash } from "../../http/public-url.ts";
import { valuesOf } from "../../lib/claims.ts";
import { ThrottledLog } from "../../lib/log.ts";
import type { Check, Config, Env, Principal, Setup } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { principalOf } from "./person.ts";
import type { JwtSettings } from "./settings.ts";

/** A token is checked against the provider's keys again after this long, in case its key was withdrawn. */
const RECHECK_MS = 5 * 60_000;
/** How far the provider's clock may differ from ours. */
const LEEWAY_SECONDS = 30;
/** The environment variables that decide how the provider is reached. */
const NETWORK_VARIABLE = /^((HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|NODE_USE_SYSTEM_CA|SSL_CERT_(FILE|DIR))$/i;
const FETCH_MS = 5000;
/** The provider may have rotated its keys, so a token with an unknown key id fetches them again, at most this often. */
const REFETCH_MS = 1000;

const JWT_SHAPE = /^ey[\w-]+\.[\w-]*\.[^.]*$/;

type Topic = "keys" | "claim";

export const setup: Setup = (gateway, config) => {
  const jwt = config.auth?.jwt;
  // Without an audience, a token that the provider made for any other app would pass.
  if (!jwt?.audience) return;
  const { audience } = jwt;
  // The provider's keys outlast a reload, so that a reload does not depend on reaching the provider.
  const network = Object.entries(config.env).filter(([name, value]) => value && NETWORK_VARIABLE.test(name));
  const source = JSON.stringify([jwt.issuer, jwt.jwksUri, network.sort()]);
  const keys = gateway.keep(`jwt keys ${source}`, () => providerKeys(jwt, config.env));
  const log = new ThrottledLog<Topic>(gateway.services.log);
  // Checking a signature costs more than all the rest of a call.
  const verified = new LRUCache<string, Principal>({ max: 4096, ttl: RECHECK_MS });
  const checks = { issuer: jwt.issuer, audience, requiredClaims: ["exp"], clockTolerance: LEEWAY_SECONDS };

  const verify = async (token: string, credential: string): Promise<Principal> => {
    const { payload } = await jwtVerify(token, keys, checks).catch((error) => Promise.reject(explain(jwt, error, log)));
    const principal = bearerOf(jwt, config, payload, credential);
    verified.set(credential, principal);
    return principal;
  };
  gateway.hook("token", (token, credential) => {
    const known = verified.get(credential);
    if (known && (known.expiresAt ?? 0) > Date.now()) return known;
    // A token of another shape is most likely a key that has been removed.
    return JWT_SHAPE.test(token) ? verify(token, credential) : undefined;
  });
  // After a reload, a token that an earlier config accepted is judged again by its claims.
  gateway.hook("renew", ({ claims, credential }) => {
    if (claims?.iss !== jwt.issuer || ![claims.aud].flat().includes(audience)) return undefined;
    try {
      return bearerOf(jwt, config, claims, credential);
    } catch {
      return undefined;
    }
  });

  // An audience that is a URL is taken as the gateway's public MCP URL.
  const audienceUrl = URL.parse(audience);
  const ownUrl = /^https?:\/\//.test(audience) ? audienceUrl : null;
  if (audienceUrl) gateway.hook("hostname", audienceUrl.hostname);
  gateway.hook("challenge", (request) => ({
    resource_metadata: metadataUrl(config, ownUrl, request),
    scope: jwt.scopes?.join(" "),
  }));
  gateway.hook("route", (request, response) => {
    const [path] = (request.url ?? "").split("?");
    if (!/^(GET|HEAD)$/.test(request.method ?? "") || !`${path}/`.startsWith(`${METADATA_PATH}/`)) return undefined;
    const metadata = {
      resource: ownUrl ? audience : `${publicUrl(config, request)}/mcp`,
      authorization_servers: [jwt.issuer],
      scopes_supported: jwt.scopes,
      bearer_methods_supported: ["header"],
      resource_name: "Switchboard",
    };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(metadata));
    return Promise.resolve();
  });
};

/** The standard place is at the origin's root. Under a sub-path the gateway cannot serve that, so it names its own. */
function metadataUrl(config: Config, ownUrl: URL | null, request: IncomingMessage): string {
  if (!ownUrl || config.listen.publicUrl) return `${publicUrl(config, request)}${METADATA_PATH}/mcp`;
  const prefix = publicPrefix(config, request);
  return `${ownUrl.origin}${prefix}${METADATA_PATH}${prefix ? "/mcp" : withoutLastSlash(ownUrl.pathname)}`;
}

/** The principal of one of the provider's own tokens. Throws if the config does not let it in. */
function bearerOf(jwt: JwtSettings, config: Config, claims: JWTPayload, credential: string): Principal {
  const { scopes = [] } = jwt;
  if (!scopes.every((scope) => hasScope(claims, scope)))
    throw new GatewayError("forbidden", "The token lacks a required scope", { data: { requiredScopes: scopes } });
  const expiresAt = ((claims.exp ?? 0) + LEEWAY_SECONDS) * 1000;
  // Adding a member to a spread copy would give each principal a V8 shape of its own, and slow all code that reads one.
  return Object.assign(principalOf(jwt, config, claims, credential), { expiresAt });
}

/** The error for a token that failed its check. What the gateway's owner can mend goes to the log. */
function explain(jwt: JwtSettings, error: unknown, log: ThrottledLog<Topic>): GatewayError {
  if (error instanceof errors.JWTClaimValidationFailed && (error.claim === "iss" || error.claim === "aud")) {
    // The provider did sign this token, so the config may be wrong. A host would show its user no more than a 401.
    const setting = error.claim === "iss" ? "issuer" : "audience";
    const found = `its ${error.claim} is ${JSON.stringify(error.payload[error.claim]) ?? "missing"}`;
    log.warn("claim", `a token was refused: ${found}, but auth.jwt.${setting} is "${jwt[setting]}"`);
  }
  const isTokenAtFault =
    error instanceof errors.JOSEError && !/^ERR_(JOSE_GENERIC|JWKS_(TIMEOUT|INVALID))$/.test(error.code);
  if (isTokenAtFault) return new GatewayError("unauthorized", `The bearer token is not valid: ${error.message}`);
  log.error("keys", `cannot get the keys of ${jwt.issuer}: ${messageOf(error)}`);
  // This is a 503, because after a 401 a host would throw its good token away and have the user sign in again.
  const why = "The bearer token cannot be checked now: the identity provider's keys are out of reach";
  return new GatewayError("not_accepting", why, { data: { retryAfter: 5 } });
}

/** Entra shortens the scope `api://app/name` to `name` in `scp`. That is safe to accept, as the audience names the app. */
function hasScope(claims: JWTPayload, scope: string): boolean {
  const short = /:\/\/.+\/([^/]+)$/.exec(scope)?.[1];
  return (
    valuesOf(claims, "scope").includes(scope) || valuesOf(claims, "scp").some((one) => one === scope || one === short)
  );
}

type Get = (url: string) => Promise<Response>;

/** Tries the addresses of OpenID Connect and of RFC 8414, which differ for an issuer with a path. */
async function discoverJwksUri(issuer: string, get: Get): Promise<string> {
  const { origin, pathname } = new URL(issuer);
  const path = withoutLastSlash(pathname);
  let why = "it publishes no metadata for this issuer; set auth.jwt.jwksUri";
  for (const url of [
    `${origin}${path}/.well-known/openid-configuration`,
    `${origin}/.well-known/oauth-authorization-server${path}`,
    `${origin}/.well-known/openid-configuration${path}`,
  ]) {
    const response = await get(url);
    if (response.status >= 500) why = `it answered HTTP ${response.status}`;
    const metadata = await response.json().catch(() => undefined);
    const jwksUri = dig(metadata, "jwks_uri");
    const isOwn = withoutLastSlash(String(dig(metadata, "issuer"))) === withoutLastSlash(issuer);
    if (isOwn && typeof jwksUri === "string") return jwksUri;
  }
  throw new Error(why);
}

/** The identity provider's public keys. They are looked for at first use, and again after a failure. */
function providerKeys({ issuer, jwksUri }: JwtSettings, env: Env): JWTVerifyGetKey {
  const pause = new RetryAfter();
  const get: Get = async (url) => {
    if (pause.leftMs > 0) throw pause.refusal;
    // This throws for a malformed proxy, which must refuse tokens and not the whole config.
    const fetch = createFetch(env, FETCH_MS);
    const response = await fetch(url, { headers: { accept: "application/json, application/jwk-set+json" } });
    pause.note(response.status, response.headers.get("retry-after"));
    return response;
  };
  let keys: Promise<JWTVerifyGetKey> | undefined;
  return async (header, token) => {
    keys ??= Promise.resolve(jwksUri ?? discoverJwksUri(issuer, get)).then((uri) =>
      createRemoteJWKSet(new URL(uri), { [customFetch]: get, cooldownDuration: REFETCH_MS }),
    );
    keys.catch(() => (keys = undefined));
    return (await keys)(header, token);
  };
}

/** The part of `switchboard check` that fetches the provider's keys. */
export const check: Check = {
  async probe({ auth, env }) {
    if (!auth?.jwt?.audience) return undefined;
    const text = `the keys of ${auth.jwt.issuer}`;
    try {
      await providerKeys(auth.jwt, env)({ alg: "RS256", kid: "switchboard-check" }, { payload: "", signature: "" });
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) return { isOk: false, text: `${text}: ${messageOf(error)}` };
    }
    return { isOk: true, text };
  },
};
