// The parts of OAuth that every endpoint shares: errors, parameters, redirect URIs and resources.

import { unescape as percentDecode } from "node:querystring";

type Status = 400 | 401 | 403 | 404 | 413 | 429 | 502 | 503;

/** Why a step of signing in was refused: `code` is OAuth's, and the message is for a person. */
export class OAuthError extends Error {
  readonly code: string;
  readonly status: Status;

  constructor(code: string, message: string, status: Status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** RFC 6749 allows only some of ASCII in a description. */
  get fields(): Record<"error" | "error_description", string> {
    return { error: this.code, error_description: this.message.replace(/[^ !#-[\]-~]/g, "?") };
  }
}

/** What an app has posted to one of the gateway's endpoints. */
export interface AppRequest {
  /** The gateway's public URL. */
  issuer: string;
  body: string;
  authorization: string | undefined;
}

export type Params = Partial<Record<string, string>>;

/**
 * The parameters of a query or a form, as RFC 6749 reads them: an empty one is absent, and none may come twice.
 * Only `resource` may (RFC 8707), and then has a line for each value.
 */
export function paramsOf(given: URLSearchParams): Params {
  const params = new Map<string, string>();
  for (const [name, value] of given) {
    if (value === "") continue;
    const earlier = params.get(name);
    if (earlier && name !== "resource") throw new OAuthError("invalid_request", "The request has one parameter twice.");
    params.set(name, earlier ? `${earlier}\n${value}` : value);
  }
  return Object.fromEntries(params);
}

export function required(params: Params, name: string): string {
  const value = params[name];
  if (value === undefined) throw new OAuthError("invalid_request", `${name} is missing.`);
  return value;
}

/** Stricter than `isLoopback`: it matches the text of the URI, so that no other spelling of an address passes. */
const LOOPBACK = /^(https?:\/\/(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d{1,5})?(?=$|[/?])/i;

/** The schemes that a browser handles itself, or that wrap another address. Any other opens an app (RFC 8252, 7.1). */
const BROWSER_SCHEME =
  /^(https?|wss?|ftps?|javascript|vbscript|data|file|filesystem|blob|about|view-source|jar|intent):/i;

const hasAppScheme = (uri: string): boolean => /^[a-z][a-z\d+.-]*:/i.test(uri) && !BROWSER_SCHEME.test(uri);

export const leadsToThisDevice = (uri: string): boolean => LOOPBACK.test(uri) || hasAppScheme(uri);

/** Where a redirect URI leads, for a person. An app chooses the host after its scheme freely, so that is never shown alone. */
export function destinationOf(uri: string): string {
  const { protocol, host } = new URL(uri);
  return hasAppScheme(uri) ? `${protocol}${host && `//${host}`}` : host;
}

/** A redirect URI is https, loopback or an app's own, has no fragment, and is in characters that every parser reads alike. */
export function isUsableRedirect(uri: string): boolean {
  if (!/^[!-~]+$/.test(uri) || /[#\\]/.test(uri) || !URL.canParse(uri)) return false;
  return leadsToThisDevice(uri) || /^https:\/\/[^/?@]+($|[/?])/i.test(uri);
}

/** The match is exact but for a loopback port, which a native program learns only when it runs (RFC 8252). */
export const matchesRedirect = (registered: string, asked: string): boolean =>
  isUsableRedirect(asked) && registered.replace(LOOPBACK, "$1") === asked.replace(LOOPBACK, "$1");

/** Adds parameters. `URL` is not used, as it would respell the query that the URI already has. */
export function withQuery(uri: string, params: Params): string {
  const given = Object.entries(params).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]));
  return `${uri}${uri.includes("?") ? "&" : "?"}${new URLSearchParams(Object.fromEntries(given))}`;
}

const ENDPOINT = /^(?:\/(?:mcp|sse)(?:\/([^/]+))?)?\/?$/;

/** The profile that `resource` (RFC 8707) names, if any. Throws unless it is an address of this gateway. */
export function profileOf(resource: string | undefined, issuer: string): string | undefined {
  const named = new Set(resource?.split("\n").flatMap((one) => profileAt(one, issuer) ?? []));
  if (named.size > 1) throw new OAuthError("invalid_target", "The app asks for several profiles at once.");
  return [...named][0];
}

function profileAt(resource: string, issuer: string): string | undefined {
  const url = URL.canParse(resource) && !resource.includes("#") ? new URL(resource) : undefined;
  const address = url ? url.origin + url.pathname : "";
  const match = address.startsWith(issuer) && ENDPOINT.exec(address.slice(issuer.length));
  if (!match) throw new OAuthError("invalid_target", `The app asks for another address than ${issuer}/mcp.`);
  return match[1] && percentDecode(match[1]);
}

export const resourceOf = (profile: string | undefined, issuer: string): string =>
  profile === undefined ? `${issuer}/mcp` : `${issuer}/mcp/${encodeURIComponent(profile)}`;
