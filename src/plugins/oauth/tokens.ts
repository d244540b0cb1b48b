// A login, and the requests that get, refresh and revoke its tokens at the provider.

import { z } from "zod";
import { RetryAfter } from "../../http/interceptors.ts";
import { type HttpState, networkReason } from "../../http/request.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { commandFor, fetchFor, type OAuthServer } from "./server.ts";

/** A token counts as expired a tenth of its life early, and at most this, so that it does not run out on its way. */
const MAX_EARLY_MS = 30_000;
/** The provider's error codes that no retry will mend. */
const FINAL = /^(invalid_(grant|client|scope|target)|unauthorized_client)$/;
const TEMPORARY = /^(server_error|temporarily_unavailable|slow_down)$/;

export const loginSchema = z.object({
  /** New with each login, and kept by its refreshes. */
  id: z.string().optional(),
  /** What the tokens are for (RFC 8707). */
  resource: z.string(),
  /** The scopes that were asked for, and those among them that refused calls had added. */
  scope: z.string().optional(),
  addedScope: z.string().optional(),
  /** The authorisation server as it was at the login. No other ever gets these credentials. */
  provider: z.object({
    issuer: z.string(),
    authorization_endpoint: z.string(),
    token_endpoint: z.string(),
    revocation_endpoint: z.string().optional(),
    response_types_supported: z.array(z.string()),
    token_endpoint_auth_methods_supported: z.array(z.string()).optional(),
  }),
  /** A pre-registered client's secret stays in the config. */
  client: z.object({
    client_id: z.string(),
    client_secret: z.string().optional(),
    token_endpoint_auth_method: z.string().optional(),
  }),
  /** Absent once the provider has refused to refresh them. */
  tokens: z
    .object({
      access: z.string(),
      refresh: z.string().optional(),
      expiresAt: z.number().optional(),
      scope: z.string().optional(),
    })
    .optional(),
});

export type Login = z.output<typeof loginSchema>;
export type Tokens = NonNullable<Login["tokens"]>;

export const isExpired = ({ expiresAt = Infinity }: Tokens): boolean => expiresAt <= Date.now();

/** Names a login. The URL is part of it, so that a server which moves is never sent the old address's token. */
export const loginName = ({ name, launch, caller, gatewayUrl }: OAuthServer): string =>
  digest(`${name}\n${gatewayUrl ?? new URL(launch.url).href}${caller ? `\n${caller}` : ""}`).slice(0, 32);

/** Masks this login's secrets in logs and errors, in place of its older ones. */
export function hideSecrets(server: OAuthServer, { client, tokens }: Pick<Login, "client" | "tokens">): void {
  const secrets = [client.client_secret, tokens?.access, tokens?.refresh].flatMap((secret) => secret || []);
  server.secrets.rotate(`login ${loginName(server)}`, secrets);
}

export const joinScopes = (...scopes: (string | undefined)[]): string | undefined =>
  [...new Set(scopes.flatMap((scope) => scope?.match(/\S+/g) ?? []))].join(" ") || undefined;

export const loginNeeded = (why: string): GatewayError =>
  new GatewayError("unavailable", why, { reason: "login_needed" });

type Form = Record<string, string | undefined>;

/** A provider's answer that holds no token. */
export class TokenError extends Error {
  readonly status: number;
  /** OAuth's `error`, if the answer has one. */
  readonly code: string | undefined;

  constructor(status: number, answer: unknown) {
    // Only these members are quoted, as a page may repeat what it was sent.
    const [code, why] = [textAt(answer, "error"), textAt(answer, "error_description")];
    super(`HTTP ${status}${code ? `: ${code}` : ""}${why ? ` (${why})` : ""}`.slice(0, 500));
    this.status = status;
    this.code = code;
  }
}

export class Outage extends Error {}

/** Whether a step of a login failed for a reason that may pass, and that no setting would mend. */
export function isOutage(error: unknown): boolean {
  if (error instanceof TokenError) {
    const { status, code = "" } = error;
    return !FINAL.test(code) && (TEMPORARY.test(code) || status >= 500 || status === 408 || status === 429);
  }
  // A TypeError is the network's failure.
  return error instanceof Outage || error instanceof TypeError || (error instanceof Error && isOutage(error.cause));
}

/** The pause that a provider has asked of each instance. */
const pauses = new WeakMap<HttpState, RetryAfter>();

/** Providers write `null` or an empty text for what they lack. */
function textAt(answer: unknown, key: string): string | undefined {
  const value = dig(answer, key);
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Posts a form with the client's credentials, sent in the way that the provider supports. */
function post(server: OAuthServer, { client, provider }: Login, url: string, form: Form): Promise<Response> {
  const { clientId, clientSecret } = server.oauth;
  const secret = client.client_id === clientId ? clientSecret : client.client_secret;
  const supported = provider.token_endpoint_auth_methods_supported ?? [];
  const method = [client.token_endpoint_auth_method, "client_secret_basic", "client_secret_post", "none"].find(
    (one) => one && (supported.length === 0 || supported.includes(one)),
  );
  const headers = new Headers({ accept: "application/json", "content-type": "application/x-www-form-urlencoded" });
  const isBasic = secret && method === "client_secret_basic";
  if (isBasic) headers.set("authorization", `Basic ${Buffer.from(`${client.client_id}:${secret}`).toString("base64")}`);
  const own = isBasic ? {} : { client_id: client.client_id, client_secret: method === "none" ? undefined : secret };
  const body = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...form, ...own })) if (value) body.set(name, value);
  return fetchFor(server)(url, { method: "POST", headers, body });
}

/** Asks for tokens by any grant. Throws a `TokenError` if the provider answers without one, whatever its status. */
export async function requestTokens(server: OAuthServer, login: Login, grant: Form): Promise<Tokens> {
  const pause = pauses.get(server.httpState) ?? new RetryAfter();
  pauses.set(server.httpState, pause);
  if (pause.leftMs > 0) throw pause.refusal;
  const response = await post(server, login, login.provider.token_endpoint, { ...grant, resource: login.resource });
  pause.note(response.status, response.headers.get("retry-after"));
  const answer = await response.json().catch(() => undefined);
  const access = response.ok && textAt(answer, "access_token");
  if (!access) throw new TokenError(response.status, answer);
  const life = Number(dig(answer, "expires_in")) * 1000;
  return {
    access,
    refresh: textAt(answer, "refresh_token") ?? grant.refresh_token,
    expiresAt: life > 0 && life < Infinity ? Date.now() + life - Math.min(life / 10, MAX_EARLY_MS) : undefined,
    scope: textAt(answer, "scope"),
  };
}

/** RFC 7009. Says whether the provider has an endpoint for it, and throws if that refuses. */
export async function revoke(server: OAuthServer, login: Login): Promise<boolean> {
  const url = login.provider.revocation_endpoint;
  if (!url || !login.tokens) return false;
  hideSecrets(server, login);
  const { access, refresh } = login.tokens;
  // Revoking a refresh token also ends the access tokens that came of it.
  const form = { token: refresh ?? access, token_type_hint: refresh ? "refresh_token" : "access_token" };
  const response = await post(server, login, url, form);
  if (!response.ok) throw new TokenError(response.status, await response.json().catch(() => undefined));
  return true;
}

/** The scopes that were granted, which may be fewer than were asked for. Providers seldom name `offline_access`. */
function scopeToRepeat({ oauth }: OAuthServer, { scope = oauth.scope, tokens }: Login): string | undefined {
  const offline = scope?.split(" ").find((one) => one === "offline_access");
  return tokens?.scope ? joinScopes(tokens.scope, offline) : scope;
}

/** Gives nothing if the provider has ended this login for certain. Any other failure throws. */
export async function refresh(server: OAuthServer, login: Login, refreshToken: string): Promise<Tokens | undefined> {
  const { issuer } = login.provider;
  const grant = { grant_type: "refresh_token", refresh_token: refreshToken };
  const scope = scopeToRepeat(server, login);
  try {
    // Entra needs the scopes named again, while some providers refuse a refresh that names them.
    const tokens = await requestTokens(server, login, { ...grant, scope }).catch((error) => {
      const mayBeScope =
        error instanceof TokenError && error.status === 400 && /scope|invalid_request/i.test(error.message);
      return scope && mayBeScope ? requestTokens(server, login, grant) : Promise.reject(error);
    });
    return { ...tokens, scope: login.tokens?.scope };
  } catch (cause) {
    const refusal = cause instanceof TokenError ? cause : undefined;
    const said = server.secrets.mask(messageOf(cause));
    // A wrong secret in the config can be corrected, so the login is kept.
    if (refusal?.code === "invalid_client" && login.client.client_id === server.oauth.clientId)
      throw new Error(`${issuer} refuses its client; check oauth.clientSecret, or else run ${commandFor(server)}`);
    if (FINAL.test(refusal?.code ?? "")) return undefined;
    // Anything but an outage counts as a dead login: providers report one with codes of their own, a page or 200.
    if (refusal && !isOutage(refusal))
      throw loginNeeded(`its login is no longer valid, as ${issuer} answered ${said}; run ${commandFor(server)}`);
    // Some providers crash on a token that they do not know.
    const advice = refusal?.status === 500 ? `; if that lasts, run ${commandFor(server)}` : "";
    throw new GatewayError("unavailable", `cannot refresh its token at ${issuer}: ${said}${advice}`, {
      reason: networkReason(cause),
    });
  }
}
