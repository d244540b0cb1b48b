import type { IncomingHttpHeaders } from "node:http";
import { unescape as percentDecode } from "node:querystring";
import type { RemoteLaunch } from "../../config/servers.ts";
import { parseChallenge } from "../../net/challenge.ts";
import { type BodyReader, IGNORED, NetClient, type ResponseHandler } from "../../net/client.ts";
import { networkReason } from "../../net/reasons.ts";
import { MOST_REDIRECTS, redirectFailure, redirectTarget } from "../../net/redirect.ts";
import { RetryAfter } from "../../net/retry-after.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import type { TokenSource } from "../login.ts";
import { readText } from "./bodies.ts";
import { namesLostSession, statusFailure } from "./refusals.ts";
import type { TransportOptions } from "./transport.ts";

export type { BodyReader, ResponseHandler };

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  headers: Record<string, string>;
  body?: string;
  /** Default: the server's own URL. */
  url?: URL;
  /** Set if the server may act on it, so that it must not arrive twice. */
  mayWrite?: boolean;
  /** Set on what takes no part in a pause: an answer, a notification, a goodbye or the optional stream. */
  isAside?: boolean;
}

/** One request over all its attempts. */
interface Errand {
  request: HttpRequest;
  handler: ResponseHandler;
  redirects: number;
  /** Of the last redirect that it followed. */
  redirectStatus?: number;
  isRenewed: boolean;
  isAbandoned: boolean;
  abandon?(): void;
}

/** A request sits out a pause up to this long. A longer one fails it at once. */
const LONGEST_WAIT_MS = 5000;

/** Requests to one server, with its configured headers, its OAuth token, its redirects and its pauses. */
export class HttpClient {
  url: URL;
  readonly net: NetClient;
  readonly headers: Record<string, string>;
  readonly pause: RetryAfter;
  #options: TransportOptions;
  #bearer: TokenSource | undefined;

  constructor(launch: RemoteLaunch, options: TransportOptions) {
    this.url = new URL(launch.url);
    this.net = new NetClient({ env: options.env, cookies: options.cookies, tls: launch.tls, origin: this.url.origin });
    this.pause = options.retryAfter ?? new RetryAfter();
    this.#options = options;
    const { username, password } = this.url;
    this.headers = Object.fromEntries(
      Object.entries(launch.headers).map(([name, value]) => [name.toLowerCase(), value]),
    );
    if (username)
      this.headers.authorization ??= `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}`;
    this.url.username = this.url.password = "";
    this.#bearer = options.openTokens?.();
  }

  /** Sends a request, and returns the function that abandons it. The handler hears nothing after that. */
  request(request: HttpRequest, handler: ResponseHandler): () => void {
    const errand: Errand = { request, handler, redirects: 0, isRenewed: false, isAbandoned: false };
    this.#begin(errand);
    return () => {
      errand.isAbandoned = true;
      errand.abandon?.();
    };
  }

  /** The failure for an error status. It names the pause, if this one began it. */
  failure(status: number, body: string): GatewayError {
    const { leftMs, refusal } = this.pause;
    return leftMs > 0 && refusal?.details.httpStatus === status ? refusal : statusFailure(status, body);
  }

  close(): Promise<void> {
    this.#bearer?.close();
    return this.net.close();
  }

  #begin(errand: Errand): void {
    const { leftMs, refusal } = this.pause;
    if (refusal && leftMs > 0 && !errand.request.isAside) {
      const isBrief = leftMs <= LONGEST_WAIT_MS;
      const timer = setTimeout(() => (isBrief ? this.#begin(errand) : fail(errand, refusal)), isBrief ? leftMs : 0);
      errand.abandon = () => clearTimeout(timer);
      return;
    }
    const token = this.#bearer?.token();
    const url = errand.request.url ?? this.url;
    if (token instanceof Promise) this.#sendWith(token, errand, url);
    else this.#send(errand, url, token);
  }

  #sendWith(token: Promise<string | undefined>, errand: Errand, url: URL): void {
    token.then(
      (given) => this.#send(errand, url, given),
      (cause) => {
        const details = { reason: networkReason(cause), cause, httpStatus: 401 };
        fail(errand, new GatewayError("unavailable", messageOf(cause), details));
      },
    );
  }

  #send(errand: Errand, url: URL, token: string | undefined): void {
    if (errand.isAbandoned) return;
    const { request, handler } = errand;
    const headers = { ...this.headers, ...request.headers };
    if (token) headers.authorization = `Bearer ${token}`;
    let isSuperseded = false;
    const start: ResponseHandler["start"] = (status, received) => {
      if (status < 300 && errand.redirectStatus) {
        // A sign-in or maintenance page.
        if (status === 200 && /^text\/html/i.test(received["content-type"] ?? "")) {
          isSuperseded = true;
          fail(errand, redirectFailure(errand.redirectStatus, url, url));
          return IGNORED;
        }
        // Only an address that answers is kept. The optional stream may be sent anywhere, which says nothing of where to post.
        if (!request.url && !request.isAside) this.url = url;
      }
      if (status < 300) return handler.start(status, received);
      if (!request.isAside) this.pause.note(status, received["retry-after"]);
      if (status === 401 || status === 403) return this.#challenged(errand, url, token, status, received);
      const target = redirectTarget(url, status, received.location);
      if (!target) return handler.start(status, received);
      isSuperseded = true;
      // A 302 or 303 may come after the server has acted, and another origin must not get this one's credentials.
      const mayRepeat = !request.mayWrite || (status !== 302 && status !== 303);
      if (target.origin === url.origin && mayRepeat && ++errand.redirects <= MOST_REDIRECTS) {
        errand.redirectStatus = status;
        this.#send(errand, target, token);
      } else fail(errand, redirectFailure(status, url, target));
      return IGNORED;
    };
    const error = (cause: GatewayError): void => void (isSuperseded || fail(errand, cause));
    errand.abandon = this.net.send({ url, method: request.method, headers, body: request.body }, { start, error });
  }

  /** Renews the token, unless the refusal turns out to be about something else. */
  #challenged(
    errand: Errand,
    url: URL,
    token: string | undefined,
    status: number,
    received: IncomingHttpHeaders,
  ): BodyReader {
    const { request, handler } = errand;
    const bearer = this.#bearer;
    if (!bearer || request.method === "DELETE") return handler.start(status, received);
    return readText(this.#options, (body) => {
      const challenge = parseChallenge((name) => received[name]);
      const lackOfScope = bearer.lackOfScope(challenge);
      // Some servers say 403 to a stranger, and name their metadata all the same.
      const wantsToken =
        status === 401 || challenge.error === "invalid_token" || (!token && challenge.resourceMetadata);
      const isInSession = request.method === "POST" && ("mcp-session-id" in request.headers || request.url);
      const isAboutSession = isInSession && !challenge.error && !challenge.resourceMetadata && namesLostSession(body);
      if (lackOfScope && (token || status === 403)) return fail(errand, lackOfScope);
      if (wantsToken && !isAboutSession && !errand.isRenewed) {
        errand.isRenewed = true;
        return this.#sendWith(bearer.renew(token, challenge), errand, url);
      }
      const reader = handler.start(status, received);
      reader.data(Buffer.from(body));
      reader.end();
    });
  }
}

function fail({ isAbandoned, handler }: Errand, error: GatewayError): void {
  if (!isAbandoned) handler.error(error);
}
