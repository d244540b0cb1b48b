// What the transports over HTTP share: the client for one server, and what its errors mean.

import { randomUUID } from "node:crypto";
import type { RemoteLaunch } from "../../config/servers.ts";
import { type BearerPolicy, type TokenSource, withBearer } from "../../http/bearer.ts";
import { HttpClient } from "../../http/client.ts";
import type { Redirect } from "../../http/interceptors.ts";
import { RetryAfter, redirectFailure, withCookies, withRedirects, withRetryAfter } from "../../http/interceptors.ts";
import {
  type BodyReader,
  type Bounds,
  configuredHeaders,
  type HttpRequest,
  MAX_ERROR_CHARACTERS,
  mergedHeaders,
  type ResponseHandler,
  readBody,
  type Send,
  statusFailure,
} from "../../http/request.ts";
import { Memo } from "../../lib/memo.ts";
import { SMALL_BYTES } from "../../lib/memory.ts";
import { replyBounds } from "../../protocol/bounds.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { JsonData } from "../../protocol/json.ts";
import type { TransportOptions } from "./transport.ts";

interface ServerRequest extends HttpRequest {
  /** Set if the server may act on it, so that it must not arrive twice. */
  mayWrite?: boolean;
  /** Set if its URL is the one that an SSE server gave for this session, and not the server's own. */
  isSessionUrl?: boolean;
  /** The status of the last redirect that it followed. */
  redirectStatus?: number;
}

/** Whether a server may act on a request. Those that open a connection or list what it has change nothing. */
export const mayWrite = (method = ""): boolean =>
  method === "tools/call" || !/^(initialize|ping|server\/discover|.*\/list)$/.test(method);

/** A 302 or 303 may come after the server has acted. */
const mayRepeat = (request: ServerRequest, status: number): boolean =>
  !request.mayWrite || (status !== 302 && status !== 303);

function addressOf(launch: RemoteLaunch): { url: URL; headers: Record<string, string> } {
  // A WebSocket's upgrade is an HTTP request.
  const url = new URL(launch.url.replace(/^ws/i, "http"));
  const headers = configuredHeaders(url, launch.headers);
  url.username = url.password = "";
  return { url, headers };
}

/** Callers share these. With thousands of callers, whatever is one's own has left the CPU's cache by their next call. */
const addresses = new Memo<ReturnType<typeof addressOf>>();

/** Requests to one server, with its configured headers, its cookies, its OAuth token, its redirects and its pauses. */
export class RemoteClient {
  url: URL;
  readonly pause: RetryAfter;
  /** The bounds of one response. */
  readonly bounds: () => Bounds;
  #client: HttpClient;
  #headers: Record<string, string>;
  #tokens: TokenSource | undefined;
  #send: Send<ServerRequest>;

  constructor(launch: RemoteLaunch, options: TransportOptions) {
    const { env, httpState = {} } = options;
    ({ url: this.url, headers: this.#headers } = addresses.get([launch], () => addressOf(launch)));
    httpState.retryAfter ??= new RetryAfter();
    this.pause = httpState.retryAfter;
    const owner = randomUUID();
    this.bounds = () => replyBounds(options.limits().resultSize, owner);
    this.#client = new HttpClient({ env, tls: launch.tls, origin: this.url.origin });
    this.#tokens = options.openTokens?.();
    let send = withRedirects(this.#afterRedirect(withCookies(this.#client.send, httpState)), followRedirect);
    if (this.#tokens) send = withBearer(send, bearerPolicy(this.#tokens, this.bounds));
    this.#send = withRetryAfter(send, this.pause);
  }

  /** Sends a request, by default to the server's own URL, and returns the function that abandons it. */
  request(request: Omit<ServerRequest, "url"> & { url?: URL }, handler: ResponseHandler): () => void {
    const { url = this.url, method, body, upgrade, isBackground, isStream, mayWrite, isSessionUrl } = request;
    const headers = mergedHeaders(this.#headers, request.headers);
    // With every member named, all requests have one shape, which keeps the code that they pass fast.
    return this.#send({ url, method, headers, body, upgrade, isBackground, isStream, mayWrite, isSessionUrl }, handler);
  }

  readText(done: (text: string) => void): BodyReader {
    return readBody(this.bounds(), (body) => done(body.toString()));
  }

  /** The error for an error status. It names the pause, if the server has asked for one with that status. */
  failure(status: number, body: string): GatewayError {
    const { leftMs, refusal } = this.pause;
    return leftMs > 0 && refusal?.details.httpStatus === status ? refusal : statusFailure(status, body);
  }

  close(): Promise<void> {
    this.#tokens?.close();
    return this.#client.close();
  }

  /** Fails a redirect that led to a web page, and remembers one that led to the server. */
  #afterRedirect(send: Send): Send<ServerRequest> {
    return (request, handler) => {
      const { url, redirectStatus } = request;
      if (!redirectStatus) return send(request, handler);
      const start: ResponseHandler["start"] = (status, headers) => {
        if (status === 200 && /^text\/html/i.test(headers["content-type"] ?? ""))
          throw redirectFailure(redirectStatus, url, url);
        // Later requests go straight to an address that has answered. The GET stream may be served elsewhere.
        if (status < 300 && !request.isSessionUrl && !request.isBackground) this.url = url;
        return handler.start(status, headers);
      };
      return send(request, { start, error: handler.error });
    };
  }
}

/** A large message stays bytes, as it may reach its host unread. */
export const decodedIfSmall = (bytes: Buffer): JsonData => (bytes.length > SMALL_BYTES ? bytes : bytes.toString());

/** Another origin must not get this one's credentials. */
function followRedirect(request: ServerRequest, { status, target, isTooMany }: Redirect): ServerRequest {
  if (target.origin !== request.url.origin || !mayRepeat(request, status) || isTooMany)
    throw redirectFailure(status, request.url, target);
  return { ...request, url: target, redirectStatus: status };
}

function bearerPolicy(tokens: TokenSource, bounds: () => Bounds): BearerPolicy<ServerRequest> {
  return {
    token: () => tokens.token(),
    bounds,
    /** Renews the token, unless the rejection turns out to be about something else. */
    rejected({ method, headers, isSessionUrl }, { status, challenge, body, token, isRenewed }) {
      if (method === "DELETE") return undefined;
      const lackOfScope = tokens.lackOfScope(challenge);
      if (lackOfScope && (token || status === 403)) throw lackOfScope;
      const { error, resourceMetadata } = challenge;
      // Some servers answer a request that has no token with 403, and name their OAuth metadata there.
      const wantsToken = status === 401 || error === "invalid_token" || (!token && resourceMetadata);
      const isInSession = method === "POST" && ("mcp-session-id" in headers || isSessionUrl);
      const isAboutSession = isInSession && !error && !resourceMetadata && namesLostSession(body.toString());
      return wantsToken && !isAboutSession && !isRenewed ? tokens.renew(token, challenge) : undefined;
    },
    /** Some servers answer a revoked token with a redirect to a sign-in page, so a refreshed one is tried once. */
    failed(request, error, token) {
      const { reason, httpStatus = 0 } = error.details;
      if (reason !== "redirected" || httpStatus === 301 || httpStatus === 308 || request.isBackground) return undefined;
      return tokens.refresh?.(token).then((fresh) => {
        if (fresh === token) return error;
        if (mayRepeat(request, httpStatus)) return fresh;
        const why = `${error.message}; its token has been refreshed, in case that is a sign-in page`;
        return new GatewayError("unavailable", why, { ...error.details, delivery: "unknown" });
      });
    },
  };
}

const GONE = "not found|not exist|unknown|invalid|no valid|expired|terminated|closed|missing|required|no such|stale";
const SESSION_GONE = new RegExp(`session.{0,60}(${GONE})|(${GONE}).{0,30}session|no (active )?session`, "i");
const UNINITIALISED = /(not|un|expect\w*|before|re-?|must).{0,12}initiali[sz]/i;

/** A word before "session" can make it a tool's own, as in "the browser session". These words do not. */
const MCP_SESSION = new RegExp(
  `(^|[^a-z\\s]|\\b(${GONE}|mcp|sse|http|transport|the|this|no|active|valid|find|for))\\s*session`,
  "i",
);

/** How servers say that MCP's handshake is missing. "Database not initialized" is about a tool's own state. */
const HANDSHAKE_MISSING = [
  /(^|[:".!]\s*)(the )?(mcp )?(server|session|client) (is |was |has )?(not (yet )?(been )?|un)initiali[sz]ed/i,
  /(expect\w*|must (be|send))( an?| the)? \W?initiali[sz]e\W? (request|notification)/i,
  /request before initiali[sz]ation|during session initiali[sz]ation/i,
];

const wordsOf = (body: string): string => body.slice(0, MAX_ERROR_CHARACTERS).replaceAll("_", " ");

const namesLostSession = (body: string): boolean =>
  [SESSION_GONE, UNINITIALISED].some((pattern) => pattern.test(wordsOf(body)));

/** Whether the request certainly did not run. A 5xx or a vague message may come from a tool that has run. */
function wasRejected(status: number, words: string, hasSessionId: boolean): boolean {
  if (status >= 500) return false;
  if (HANDSHAKE_MISSING.some((pattern) => pattern.test(words))) return true;
  if (!hasSessionId) return false;
  const blamesId = status === 400 && /session.?id/i.test(words);
  return status === 404 || (MCP_SESSION.test(words) && (blamesId || SESSION_GONE.test(words)));
}

/**
 * The failure of a request whose session the server has forgotten, if that is what it says.
 * The specification has 404 for it, but servers use any status.
 */
export function lostSession(status: number, body: string, hasSessionId: boolean): GatewayError | undefined {
  const words = wordsOf(body);
  const isMentioned = namesLostSession(body) || (!/^\s*</.test(body) && /session|initiali[sz]/i.test(words));
  if (status === 429 || !(isMentioned || (status === 404 && hasSessionId))) return undefined;
  if (wasRejected(status, words, hasSessionId))
    return new GatewayError("unavailable", "it has forgotten the session", { delivery: "unsent" });
  const { message, details } = statusFailure(status, body);
  const next = "; a new session is opened";
  const unquoted = details.unquoted + next;
  return new GatewayError("unavailable", message + next, { delivery: "unknown", httpStatus: status, unquoted });
}
