import { unescape as percentDecode } from "node:querystring";
import type { RemoteLaunch } from "../../config/servers.ts";
import { type BodyReader, IGNORED, NetClient, type ResponseHandler } from "../../net/client.ts";
import { networkReason } from "../../net/reasons.ts";
import { MOST_REDIRECTS, redirectFailure, redirectTarget } from "../../net/redirect.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import type { TransportOptions } from "./transport.ts";

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  headers: Record<string, string>;
  body?: string;
  /** Default: the server's own URL. */
  url?: URL;
}

export type { BodyReader, ResponseHandler };

/** Requests to one server, with its configured headers, its OAuth token and its redirects. */
export class HttpClient {
  url: URL;
  readonly net: NetClient;
  readonly headers: Record<string, string>;
  #authorize: TransportOptions["authorize"];
  #token: string | undefined;

  constructor(launch: RemoteLaunch, options: TransportOptions) {
    this.url = new URL(launch.url);
    this.net = new NetClient({ env: options.env, cookies: options.cookies, tls: launch.tls, origin: this.url.origin });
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
    let abandon = (): void => {};
    let isAbandoned = false;
    let redirects = 0;
    let isRenewed = false;
    const fail = (error: GatewayError): void => {
      if (!isAbandoned) handler.error(error);
    };

    const attempt = (url: URL): void => {
      if (isAbandoned) return;
      const token = this.#token;
      const headers = { ...this.headers, ...request.headers };
      if (token) headers.authorization = `Bearer ${token}`;
      let isSuperseded = false;
      const start: ResponseHandler["start"] = (status, received) => {
        const target = redirectTarget(url, status, received.location);
        if (status === 401 && this.#authorize && !isRenewed) {
          isRenewed = true;
          this.#authorize(token).then(
            (fresh) => {
              this.#token = fresh;
              attempt(url);
            },
            (cause) =>
              fail(
                new GatewayError("unavailable", messageOf(cause), {
                  reason: networkReason(cause),
                  cause,
                  httpStatus: 401,
                }),
              ),
          );
        } else if (!target) return handler.start(status, received);
        else if (target.origin !== url.origin || status === 303 || ++redirects > MOST_REDIRECTS)
          fail(redirectFailure(status, url, target));
        else {
          if (url === this.url) this.url = target;
          attempt(target);
        }
        isSuperseded = true;
        return IGNORED;
      };
      const error = (cause: GatewayError): void => void (isSuperseded || fail(cause));
      abandon = this.net.send({ url, method: request.method, headers, body: request.body }, { start, error });
    };

    attempt(request.url ?? this.url);
    return () => {
      isAbandoned = true;
      abandon();
    };
  }

  close(): Promise<void> {
    return this.net.close();
  }
}

export function statusFailure(status: number, body: string): GatewayError {
  const excerpt = /^\s*</.test(body) ? "" : body.replace(/\s+/g, " ").trim();
  const said = excerpt && excerpt.length <= 500 ? `: ${excerpt}` : "";
  return new GatewayError("unavailable", `it answered HTTP ${status}${said}`, {
    reason: "http_status",
    httpStatus: status,
  });
}
