import type { IncomingHttpHeaders } from "node:http";
import { unescape as percentDecode } from "node:querystring";
import type { Dispatcher } from "undici";
import type { RemoteLaunch } from "../../config/servers.ts";
import { createDispatcher } from "../../net/dispatcher.ts";
import { networkReason } from "../../net/reasons.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import type { TransportOptions } from "./transport.ts";

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  headers: Record<string, string>;
  body?: string;
  /** Default: the server's own URL. */
  url?: URL;
}

/** Takes a response's body. `data` may throw to give up on it. */
export interface BodyReader {
  data(chunk: Buffer): void;
  end(): void;
  /** The body will not be read to its end. */
  discard?(): void;
}

export interface ResponseHandler {
  start(status: number, headers: IncomingHttpHeaders): BodyReader;
  error(error: GatewayError): void;
}

const MOST_REDIRECTS = 5;

/** Requests to one server, with its configured headers, its OAuth token and its redirects. */
export class HttpClient {
  url: URL;
  readonly dispatcher: Dispatcher;
  readonly headers: Record<string, string>;
  #authorize: TransportOptions["authorize"];
  #token: string | undefined;

  constructor(launch: RemoteLaunch, options: TransportOptions) {
    this.url = new URL(launch.url);
    this.dispatcher = createDispatcher(options.env, launch.transport === "ws");
    const { username, password } = this.url;
    this.headers = Object.fromEntries(
      Object.entries(launch.headers).map(([name, value]) => [name.toLowerCase(), value]),
    );
    if (username)
      this.headers.authorization ??= `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}`;
    this.url.username = this.url.password = "";
    this.#authorize = this.headers.authorization ? undefined : options.authorize;
  }

  /** Sends a request, and returns the function that abandons it. The handler hears nothing after that. */
  request(request: HttpRequest, handler: ResponseHandler): () => void {
    let controller: Dispatcher.DispatchController | undefined;
    let abandoned = false;
    let redirects = 0;
    let renewed = false;
    const fail = (error: GatewayError): void => {
      if (!abandoned) handler.error(error);
    };

    const attempt = (url: URL): void => {
      const token = this.#token;
      const headers = { ...this.headers, ...request.headers };
      if (token) headers.authorization = `Bearer ${token}`;
      let reader: BodyReader | undefined;
      controller = undefined;
      /** Sends the request again if the response asks for that, and says whether it did. */
      const follow = (status: number, location: unknown): boolean => {
        if (status === 401 && this.#authorize && !renewed) {
          renewed = true;
          this.#authorize(token).then(
            (fresh) => {
              this.#token = fresh;
              attempt(url);
            },
            (cause) => {
              const reason = GatewayError.from(cause).details.reason ?? networkReason(cause);
              fail(new GatewayError("unavailable", messageOf(cause), { reason, cause, httpStatus: 401 }));
            },
          );
          return true;
        }
        const isRedirect = (status === 307 || status === 308) && typeof location === "string";
        const target = isRedirect && URL.canParse(location, url.href) ? new URL(location, url) : undefined;
        // Another origin must not get this server's credentials.
        if (target?.origin !== url.origin || ++redirects > MOST_REDIRECTS) return false;
        if (url === this.url) this.url = target;
        attempt(target);
        return true;
      };
      this.dispatcher.dispatch(
        {
          origin: url.origin,
          path: url.pathname + url.search,
          method: request.method,
          headers,
          body: request.body,
          // A call's own timeout counts silence; undici's would cut streams that are rightly idle.
          headersTimeout: 0,
          bodyTimeout: 0,
        },
        {
          onRequestStart(started) {
            controller = started;
            if (abandoned) started.abort(new Error("abandoned"));
          },
          onResponseStart(_, status, received) {
            if (status >= 200)
              reader = follow(status, received.location) ? SUPERSEDED : handler.start(status, received);
          },
          onResponseData(active, chunk) {
            try {
              reader?.data(chunk);
            } catch (error) {
              active.abort(GatewayError.from(error));
            }
          },
          onResponseEnd() {
            if (reader !== SUPERSEDED) controller = undefined;
            if (abandoned) reader?.discard?.();
            else reader?.end();
          },
          onResponseError(_, cause) {
            if (reader === SUPERSEDED) return;
            reader?.discard?.();
            fail(cause instanceof GatewayError ? cause : networkFailure(url, cause, controller !== undefined));
          },
        },
      );
    };

    attempt(request.url ?? this.url);
    return () => {
      abandoned = true;
      controller?.abort(new Error("abandoned"));
    };
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}

/** Discards the body of a response after which the request was sent again. */
const SUPERSEDED: BodyReader = { data() {}, end() {} };

function networkFailure(url: URL, cause: NodeJS.ErrnoException, wasSent: boolean): GatewayError {
  const code = cause.code && !cause.message.includes(cause.code) ? ` (${cause.code})` : "";
  // Only the host is named, as the rest of a URL may hold a key.
  const what = wasSent ? `the connection to ${url.host} broke` : `cannot reach ${url.host}`;
  const delivery = wasSent ? "unknown" : "unsent";
  return new GatewayError("unavailable", `${what}: ${cause.message}${code}`, {
    reason: networkReason(cause),
    cause,
    delivery,
  });
}

export function statusFailure(status: number, body: string): GatewayError {
  const excerpt = /^\s*</.test(body) ? "" : body.replace(/\s+/g, " ").trim();
  const said = excerpt && excerpt.length <= 500 ? `: ${excerpt}` : "";
  return new GatewayError("unavailable", `it answered HTTP ${status}${said}`, {
    reason: "http_status",
    httpStatus: status,
  });
}
