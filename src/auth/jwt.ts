import { createRemoteJWKSet, customFetch, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { LRUCache } from "lru-cache";
import type { JwtSettings } from "../config/auth-schema.ts";
import type { Config } from "../config/load.ts";
import { subjectId } from "../config/principals.ts";
import { inheritedEnv } from "../config/servers.ts";
import type { Log } from "../log.ts";
import { createFetch } from "../net/fetch.ts";
import { RetryAfter } from "../net/retry-after.ts";
import type { Principal } from "../protocol/call.ts";
import { GatewayError, messageOf } from "../protocol/errors.ts";
import { dig } from "../protocol/json.ts";
import { cannotCheck } from "./challenge.ts";

const FETCH_MS = 5000;
/** A token with an unknown key id fetches the keys again, at most this often: the provider may have rotated them. */
const REFETCH_MS = 1000;
/** A token is checked against the provider's keys again after this long, in case its key was withdrawn. */
const RECHECK_MS = 5 * 60_000;
/** For clocks that differ. */
const LEEWAY_SECONDS = 30;

/** Finds the provider's keys through its metadata, at first use, and again after a failure. */
function providerKeys({ issuer, jwksUri }: JwtSettings, { env }: Config): JWTVerifyGetKey {
  const fetch = createFetch(env, FETCH_MS);
  const pause = new RetryAfter();
  const get = async (url: string): Promise<Response> => {
    if (pause.leftMs > 0) throw pause.refusal;
    const response = await fetch(url, { headers: { accept: "application/json, application/jwk-set+json" } });
    pause.note(response.status, response.headers.get("retry-after"));
    return response;
  };
  const discover = async (): Promise<string> => {
    const { origin, pathname } = new URL(issuer);
    const path = pathname.replace(/\/$/, "");
    for (const url of [
      `${origin}${path}/.well-known/openid-configuration`,
      `${origin}/.well-known/oauth-authorization-server${path}`,
      `${origin}/.well-known/openid-configuration${path}`,
    ]) {
      const response = await get(url);
      const metadata = await response.json().catch(() => undefined);
      const found = dig(metadata, "jwks_uri");
      const isOwn = String(dig(metadata, "issuer")).replace(/\/$/, "") === issuer.replace(/\/$/, "");
      if (isOwn && typeof found === "string") return found;
    }
    throw new Error("it publishes no metadata for this issuer; set auth.jwt.jwksUri");
  };
  let keys: Promise<JWTVerifyGetKey> | undefined;
  return async (header, token) => {
    keys ??= Promise.resolve(jwksUri ?? discover()).then((uri) =>
      createRemoteJWKSet(new URL(uri), { [customFetch]: get, cooldownDuration: REFETCH_MS }),
    );
    keys.catch(() => (keys = undefined));
    return (await keys)(header, token);
  };
}

/** A claim's values. `realm_access.roles` may be one name or a path. */
function valuesOf(claims: JWTPayload, name: string): string[] {
  const values = [dig(claims, name) ?? dig(claims, ...name.split("."))].flat();
  const texts = values.filter((value) => typeof value === "string" || typeof value === "number").map(String);
  // Scopes come as one string (RFC 9068), whereas a group's name may hold spaces.
  return name === "scope" || name === "scp" ? texts.flatMap((text) => text.split(" ")) : texts;
}

/** Hosts must ask Entra for `api://app/name`, and its token's `scp` then says `name`. The audience names the app. */
function hasScope(claims: JWTPayload, scope: string): boolean {
  const short = /:\/\/.+\/([^/]+)$/.exec(scope)?.[1];
  return (
    valuesOf(claims, "scope").includes(scope) || valuesOf(claims, "scp").some((one) => one === scope || one === short)
  );
}

/** Checks access tokens from the team's identity provider. */
export class JwtVerifier {
  #settings: JwtSettings;
  #config: Config;
  #log: Log;
  #keys: JWTVerifyGetKey;
  /** Checking a signature costs more than all the rest of a call. */
  #verified = new LRUCache<string, Principal>({ max: 4096, ttl: RECHECK_MS });
  #warnedAt = -Infinity;

  constructor(settings: JwtSettings, config: Config, log: Log, previous: JwtVerifier | undefined) {
    this.#settings = settings;
    this.#config = config;
    this.#log = log;
    const isSameProvider = previous && previous.#route === this.#route;
    this.#keys = isSameProvider ? previous.#keys : providerKeys(settings, config);
  }

  /** Where the keys come from, and through which proxy. */
  get #route(): string {
    return JSON.stringify([this.#settings.issuer, this.#settings.jwksUri, inheritedEnv(this.#config.env)]);
  }

  async verify(token: string, credential: string): Promise<Principal> {
    const known = this.#verified.get(credential);
    if (known && (known.expiresAt ?? 0) > Date.now()) return known;
    const { issuer, audience, subjects, scopes = [] } = this.#settings;
    const { payload } = await jwtVerify(token, this.#keys, {
      issuer,
      audience,
      requiredClaims: ["exp"],
      clockTolerance: LEEWAY_SECONDS,
    }).catch((error) => {
      throw this.#refusal(error);
    });
    const subject = payload.sub;
    // Tokens with no real subject would all count as one caller.
    if (typeof subject !== "string" || subject === "")
      throw new GatewayError("unauthorized", 'The bearer token is not valid: its "sub" claim names no one');
    if (!scopes.every((scope) => hasScope(payload, scope))) {
      throw new GatewayError("forbidden", "The token lacks a required scope", { data: { requiredScopes: scopes } });
    }
    const own = Object.hasOwn(subjects, subject) ? subjects[subject] : undefined;
    const principal = {
      id: subjectId(issuer, subject),
      credential,
      profile: this.#profileOf(payload),
      variables: own?.variables,
      claims: payload,
      rateLimit: own?.rateLimit ?? this.#config.auth?.rateLimit,
      expiresAt: ((payload.exp ?? 0) + LEEWAY_SECONDS) * 1000,
    };
    this.#verified.set(credential, principal);
    return principal;
  }

  #profileOf(claims: JWTPayload): string | undefined {
    const { profileClaim, profiles } = this.#settings;
    if (profileClaim === undefined) return undefined;
    const values = valuesOf(claims, profileClaim);
    const choices = profiles
      ? Object.entries(profiles)
      : Object.keys(this.#config.profiles).map((name) => [name, name] as const);
    const profile = choices.find(([value]) => values.includes(value))?.[1];
    if (profile === undefined)
      throw new GatewayError("forbidden", `The token's ${profileClaim} claim matches no profile`);
    return profile;
  }

  #refusal(error: unknown): GatewayError {
    const isTokensFault =
      error instanceof errors.JOSEError && !/^ERR_(JOSE_GENERIC|JWKS_(TIMEOUT|INVALID))$/.test(error.code);
    if (isTokensFault) return new GatewayError("unauthorized", `The bearer token is not valid: ${error.message}`);
    if (performance.now() - this.#warnedAt > 10_000) {
      this.#warnedAt = performance.now();
      this.#log.error(`cannot get the keys of ${this.#settings.issuer}: ${messageOf(error)}`);
    }
    return cannotCheck("the identity provider's keys are out of reach");
  }
}
