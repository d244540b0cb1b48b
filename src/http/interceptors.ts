// Three interceptors, as `request.ts` describes them: redirects, `Retry-After` and cookies.

import type { Cookie, CookieJar } from "tough-cookie";
import { requireLibrary } from "../lib/lazy.ts";
import { GatewayError } from "../protocol/errors.ts";
import { type HttpRequest, type HttpState, IGNORED, type ResponseHandler, type Send, withHeaders } from "./request.ts";

const MAX_REDIRECTS = 5;

export interface Redirect {
  status: number;
  target: URL;
  /** Set once so many have been followed that this one must not be. */
  isTooMany: boolean;
}

/** `follow` gives the next request, gives nothing to take the redirect as the response, or throws. */
export function withRedirects<R extends HttpRequest>(
  send: Send<R>,
  follow: (request: R, redirect: Redirect) => R | undefined,
): Send<R> {
  return (first, handler) => {
    let abandon = (): void => {};
    const attempt = (request: R, count: number): void => {
      let isFollowed = false;
      const start: ResponseHandler["start"] = (status, headers) => {
        const target = redirectTarget(request, status, headers.location);
        const next = target && follow(request, { status, target, isTooMany: count >= MAX_REDIRECTS });
        if (!next) return handler.start(status, headers);
        isFollowed = true;
        // A short body has ended by then, which leaves its connection open for reuse. An endless one is cut.
        setImmediate(abandon);
        attempt(next, count + 1);
        return IGNORED;
      };
      abandon = send(request, { start, error: (error) => isFollowed || handler.error(error) });
    };
    attempt(first, 0);
    return () => abandon();
  };
}

function redirectTarget({ url, upgrade }: HttpRequest, status: number, location: unknown): URL | undefined {
  if (![301, 302, 303, 307, 308].includes(status) || typeof location !== "string") return undefined;
  // A WebSocket's upgrade is an HTTP request, and its redirect may name either scheme.
  const target = URL.parse(upgrade ? location.replace(/^ws(?=s?:)/i, "http") : location, url.href);
  return target ? behindTlsProxy(url, target) : undefined;
}

/** Corrects a URL that `own` names. A backend behind a TLS proxy writes itself as `http://`, and may omit the port. */
export function behindTlsProxy(own: URL, named: URL): URL {
  const isSameHost = named.hostname === own.hostname && ["", own.port || "443"].includes(named.port);
  if (own.protocol !== "https:" || named.protocol !== "http:" || !isSameHost) return named;
  return new URL(`${own.origin}${named.pathname}${named.search}`);
}

/** The error for a redirect that is not followed. The query is left out, as it may hold a key. */
export function redirectFailure(status: number, from: URL, { protocol, host, pathname, origin }: URL): GatewayError {
  const why = origin === from.origin ? "" : ", another origin, which must not get its credentials";
  return new GatewayError("unavailable", `it redirects (HTTP ${status}) to ${protocol}//${host}${pathname}${why}`, {
    reason: "redirected",
    httpStatus: status,
  });
}

/** A wrong clock or unit must not shut a server out for days. */
const MAX_PAUSE_MS = 3_600_000;
/** A request waits out a pause of up to this long. A longer one fails it at once. */
const MAX_WAIT_MS = 5000;

/** The wait that an error response's `Retry-After` asks for, in seconds or by a date. 0 if there is none. */
export function retryAfterMs(status: number, header: unknown): number {
  if ((status !== 429 && status < 500) || typeof header !== "string") return 0;
  const ms = /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, MAX_PAUSE_MS) : 0;
}

/** The pause that one peer has asked for with `Retry-After`. */
export class RetryAfter {
  /** The failure for requests that come during the pause. */
  refusal: GatewayError | undefined;
  #until = 0;

  get leftMs(): number {
    return this.refusal ? Math.max(this.#until - performance.now(), 0) : 0;
  }

  note(status: number, header: unknown): void {
    const ms = retryAfterMs(status, header);
    if (ms <= this.leftMs) return;
    this.#until = performance.now() + ms;
    const time = new Date(Date.now() + ms).toISOString().slice(11, 19);
    const why = `it answered HTTP ${status} and asked for a pause of ${Math.ceil(ms / 1000)} s, until ${time} UTC`;
    this.refusal = new GatewayError("unavailable", why, { reason: "rate_limited", httpStatus: status });
  }
}

/** Notes the pauses that the peer asks for, and sends nothing during one. */
export function withRetryAfter<R extends HttpRequest>(send: Send<R>, pause: RetryAfter): Send<R> {
  return (request, handler) => {
    if (request.isBackground) return send(request, handler);
    let abandon = (): void => {};
    const start: ResponseHandler["start"] = (status, headers) => {
      if ("retry-after" in headers) pause.note(status, headers["retry-after"]);
      return handler.start(status, headers);
    };
    const begin = (): void => {
      const { leftMs, refusal } = pause;
      if (refusal && leftMs > 0) {
        const timer = leftMs <= MAX_WAIT_MS ? setTimeout(begin, leftMs) : setTimeout(() => handler.error(refusal));
        abandon = () => clearTimeout(timer);
      } else abandon = send(request, { start, error: handler.error });
    };
    begin();
    return () => abandon();
  };
}

/** The lowest limits that RFC 6265 allows. They keep a server from filling the memory. */
const MAX_COOKIES = 50;
const MAX_COOKIE = 4096;

/** Few servers set a cookie, so the library loads with the first. `require` has it ready for the very next request. */
const loadLibrary = (): typeof import("tough-cookie") => requireLibrary("tough-cookie");

/** Sends the cookies that earlier responses have set, after any that the request has. */
export function withCookies(send: Send, state: HttpState): Send {
  return (request, handler) => {
    const { url, headers } = request;
    const kept = state.cookies?.header(url);
    const cookie = kept && (headers.cookie ? `${headers.cookie}; ${kept}` : kept);
    const start: ResponseHandler["start"] = (status, received) => {
      if (received["set-cookie"]) {
        state.cookies ??= new Cookies();
        state.cookies.keep(url, received["set-cookie"]);
      }
      return handler.start(status, received);
    };
    return send(cookie ? withHeaders(request, { cookie }) : request, { start, error: handler.error });
  };
}

/** One instance's cookies. Unlike a browser's, each goes back only to the origin that set it. */
export class Cookies {
  #jars = new Map<string, CookieJar>();
  /** In the order in which they were last set, so that the oldest can be dropped. */
  #kept = new Map<string, { jar: CookieJar; cookie: Cookie }>();

  /** The `Cookie` header for a request. */
  header(url: URL): string | undefined {
    return this.#jars.get(url.origin)?.getCookieStringSync(url.href) || undefined;
  }

  /** Takes a response's `Set-Cookie` headers. */
  keep(url: URL, lines: string | string[]): void {
    const jar = this.#jars.get(url.origin) ?? new (loadLibrary().CookieJar)(undefined, { looseMode: true });
    for (const line of [lines].flat()) {
      const cookie = line.length <= MAX_COOKIE && jar.setCookieSync(line, url.href, { ignoreError: true });
      if (!cookie) continue;
      const id = JSON.stringify([url.origin, cookie.domain, cookie.path, cookie.key]);
      this.#jars.set(url.origin, jar);
      this.#kept.delete(id);
      this.#kept.set(id, { jar, cookie });
    }
    for (const [id, { jar, cookie }] of this.#kept) {
      if (this.#kept.size <= MAX_COOKIES) return;
      this.#kept.delete(id);
      jar.store.removeCookie(cookie.domain, cookie.path, cookie.key);
    }
  }
}
