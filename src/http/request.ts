// The gateway's HTTP requests. `HttpClient.send` sends one. Each further feature (cookies, redirects, a bearer token,
// `Retry-After`, the guard of public addresses) is an interceptor, as in undici: it takes a `Send` and returns one.
//
//   const send = withRedirects(withCookies(client.send, state), follow);
//   const { status, body } = await exchange(send, { url, method: "GET", headers: {} }, { maxBytes });

import type { IncomingHttpHeaders } from "node:http";
import type { LookupFunction } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import type { Duplex } from "node:stream";
import type { Reservation } from "../lib/limiter.ts";
import { Collector } from "../lib/memory.ts";
import { GatewayError, type Reason } from "../protocol/errors.ts";
import type { Cookies, RetryAfter } from "./interceptors.ts";

export interface HttpRequest {
  url: URL;
  method: string;
  /** With names in lower case. */
  headers: Record<string, string>;
  body?: string | Uint8Array;
  /** Set on a request that no call waits for, such as a notification. It neither obeys nor notes `Retry-After`. */
  isBackground?: boolean;
  /** Set if the response is meant to stay open. */
  isStream?: boolean;
  /** Resolves the host's name, unless a proxy does. All of one client's requests must use the same function. */
  lookup?: LookupFunction;
  /** Asks for a WebSocket, and takes the socket if the server agrees. */
  upgrade?(headers: IncomingHttpHeaders, socket: Duplex): void;
}

/** Takes a response's body, inflated. */
export interface BodyReader {
  data(chunk: Buffer): void;
  end(): void;
  /** The body will not be read to its end. */
  discard?(): void;
}

/** `start` and its reader may throw. That abandons the request, and `error` gets what was thrown. */
export interface ResponseHandler {
  start(status: number, headers: IncomingHttpHeaders): BodyReader;
  /** The error's `delivery` says whether the request may have arrived. */
  error(error: GatewayError): void;
}

/** Sends a request, and returns a function that abandons it. The handler is called later, and never once abandoned. */
export type Send<R = HttpRequest> = (request: R, handler: ResponseHandler) => () => void;

/** What one server instance remembers across connections. It starts as `{}`, so that making one loads no HTTP code. */
export interface HttpState {
  cookies?: Cookies;
  retryAfter?: RetryAfter;
}

export interface Bounds {
  /** The largest body, once inflated. */
  maxBytes: number;
  /** Holds the body while it arrives. */
  reservation?: Reservation;
  /** The error for a body that is over `maxBytes`, or for which the reservation has no room. */
  tooLarge(size: number): GatewayError;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** Adding a member to a spread copy takes V8's slow way, which `Object.assign` does not. */
export const mergedHeaders = (base: Record<string, string>, more?: Record<string, string>): Record<string, string> =>
  Object.assign({}, base, more);

export const withHeaders = <R extends HttpRequest>(request: R, more: Record<string, string>): R => ({
  ...request,
  headers: mergedHeaders(request.headers, more),
});

/** For a body that nobody wants. It is not inflated. */
export const IGNORED: BodyReader = { data() {}, end() {} };

export function readBody({ maxBytes, reservation, tooLarge }: Bounds, done: (body: Buffer) => void): BodyReader {
  const body = new Collector(reservation);
  return {
    data(chunk) {
      if (!body.add(chunk) || body.size > maxBytes) throw tooLarge(body.size);
    },
    end: () => done(body.take()),
    discard: () => body.clear(),
  };
}

/** One request and its whole response, whatever the status. With a `maxBytes` of 0, the body is not waited for. */
export async function exchange<R>(
  send: Send<R>,
  request: R,
  bounds: Bounds,
  signal: AbortSignal,
): Promise<HttpResponse> {
  signal.throwIfAborted();
  let finish = (): void => {};
  return new Promise<HttpResponse>((resolve, reject) => {
    const start: ResponseHandler["start"] = (status, headers) => {
      if (bounds.maxBytes === 0) resolve({ status, headers, body: Buffer.alloc(0) });
      return readBody(bounds, (body) => resolve({ status, headers, body }));
    };
    const abandon = send(request, { start, error: reject });
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    finish = () => {
      signal.removeEventListener("abort", abort);
      abandon();
    };
  }).finally(() => finish());
}

/** Configured headers with their names in lower case. A login in the URL becomes `authorization`, unless that is set. */
export function configuredHeaders(
  { username, password }: URL,
  given: Record<string, string> = {},
): Record<string, string> {
  const headers = Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value]));
  const login = Buffer.from(percentDecode(`${username}:${password}`)).toString("base64");
  return username || password ? { authorization: `Basic ${login}`, ...headers } : headers;
}

/** How much of an error's body is examined. It is enough for a message, and bounds what patterns can cost. */
export const MAX_ERROR_CHARACTERS = 2000;
const MAX_QUOTE = 500;

/** By the codes of Node and OpenSSL. The first that matches counts. */
const REASONS: [code: RegExp, reason: Reason][] = [
  [/ALERT_(CERTIFICATE_|BAD_CERTIFICATE|UNKNOWN_CA)/, "certificate_needed"],
  [/^CERT_HAS_EXPIRED$|ALTNAME/, "certificate_invalid"],
  [/CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)/, "certificate_untrusted"],
  [/^ERR_SSL|^EPROTO$/, "not_tls"],
  [/^(ENOTFOUND|EAI_AGAIN)$/, "unknown_host"],
  [/^ECONNREFUSED$/, "connection_refused"],
];

/** The reason behind a socket's error, or behind an error that one caused. */
export function networkReason(error: unknown): Reason | undefined {
  if (!(error instanceof Error)) return undefined;
  if (error instanceof GatewayError && error.details.reason) return error.details.reason;
  const code = "code" in error ? String(error.code) : "";
  return REASONS.find(([pattern]) => pattern.test(code))?.[1] ?? networkReason(error.cause);
}

/** The error for an error status. It quotes a short body, unless that is a web page. */
export function statusFailure(status: number, body = ""): GatewayError {
  const excerpt = /^\s*</.test(body) ? "" : body.replace(/\s+/g, " ").trim();
  const quoted = excerpt && excerpt.length <= MAX_QUOTE ? `: ${excerpt}` : "";
  const unquoted = `it answered HTTP ${status}`;
  const usualReason = status === 429 ? "rate_limited" : "http_status";
  // nginx asks for a client certificate in a page, and not in the TLS handshake.
  const reason = body.includes("No required SSL certificate") ? "certificate_needed" : usualReason;
  const said = body.slice(0, MAX_ERROR_CHARACTERS);
  return new GatewayError("unavailable", unquoted + quoted, { unquoted, reason, httpStatus: status, said });
}
