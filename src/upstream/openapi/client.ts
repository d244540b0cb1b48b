// Sends an API's requests. Credentials go to one origin; any other gets none, and must be public and https.
import { unescape as percentDecode } from "node:querystring";
import type { RemoteLaunch } from "../../config/servers.ts";
import { NetClient } from "../../net/client.ts";
import { Cookies } from "../../net/cookies.ts";
import { type Bounds, exchange, type NetResponse } from "../../net/exchange.ts";
import { MOST_REDIRECTS, redirectTarget } from "../../net/redirect.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { tokensFor } from "../oauth/bearer.ts";
import type { TokenSource } from "../oauth/server.ts";
import type { TransportOptions } from "../transports/transport.ts";
import { type Configured, isRead } from "./api.ts";
import { FixedQuery } from "./fixed-query.ts";
import { checkPublic, publicLookup } from "./public-origin.ts";
import type { ApiRequest } from "./request/request.ts";

export interface ApiResponse extends NetResponse {
  /** Where it came from, after any redirects. */
  url: URL;
}

/** A session that one caller's operation opened must not become every caller's. */
class NoCookies extends Cookies {
  override keep(): void {}
}

export function basicLogin({ username, password }: URL): Record<string, string> {
  const login = Buffer.from(percentDecode(`${username}:${password}`)).toString("base64");
  return username || password ? { authorization: `Basic ${login}` } : {};
}

export class ApiClient {
  readonly query: FixedQuery;
  readonly configured: Configured;
  /** The origin that gets the credentials. A local document with no `url` sets it once it is read. */
  origin: string;
  #headers: Record<string, string>;
  #launch: RemoteLaunch;
  #options: TransportOptions;
  #clients = new Map<string, NetClient>();
  #bearer: TokenSource | undefined;

  constructor(launch: RemoteLaunch, options: TransportOptions) {
    const url = new URL(launch.url);
    const headers = Object.entries(launch.headers).map(([name, value]) => [name.toLowerCase(), value]);
    this.origin = url.origin;
    this.query = new FixedQuery(launch.openapi?.hasUrl ? url.search : "");
    this.#headers = { ...basicLogin(url), ...Object.fromEntries(headers) };
    this.#launch = launch;
    this.#options = options;
    if (launch.oauth && options.oauth && !this.#headers.authorization) this.#bearer = tokensFor(options.oauth);
    const cookie = this.#headers.cookie?.split(";").map((pair) => pair.replace(/=.*/, "").trim()) ?? [];
    this.configured = { header: Object.keys(this.#headers), query: this.query.names, cookie };
  }

  /** Follows redirects. The `trusted` origin, which the config names, may be private, and gets no credentials. */
  async send(first: ApiRequest, bounds: Bounds, trusted?: string): Promise<ApiResponse> {
    let request = first;
    for (let redirects = 0; ; redirects++) {
      const { url, method } = request;
      let response: NetResponse;
      try {
        response = await this.#sendOnce(request, bounds, trusted);
      } catch (error) {
        // After a redirect the first request has been served, whatever became of the next.
        const isRepeatable =
          isRead(first.method) || (redirects === 0 && GatewayError.from(error).details.delivery === "unsent");
        throw isRepeatable ? error : final(error);
      }
      const { status } = response;
      const target = redirectTarget(url, status, response.headers.location);
      if (!target) return { ...response, url };
      // 307 and 308 say that a write was not carried out, and 303 that it was. The others leave that open.
      const isMoved = isRead(method) || ((status === 307 || status === 308) && target.origin === url.origin);
      if (!isMoved && status !== 303) return { ...response, url };
      if (redirects === MOST_REDIRECTS) throw new GatewayError("unavailable", "it redirects too many times");
      // An argument may be a credential too, so only its own origin sees the headers.
      const headers = target.origin === url.origin ? request.headers : { accept: request.headers.accept ?? "*/*" };
      const payload = isMoved && target.origin === url.origin ? request.payload : undefined;
      request = { ...request, method: isMoved ? method : "GET", url: this.query.removeFrom(target), headers, payload };
    }
  }

  async close(): Promise<void> {
    this.#bearer?.close();
    await Promise.all([...this.#clients.values()].map((client) => client.close()));
  }

  async #sendOnce(request: ApiRequest, bounds: Bounds, trusted: string | undefined): Promise<NetResponse> {
    const { url, method, payload } = request;
    const type = payload && { "content-type": payload.mediaType };
    const plain = { url, method, headers: { ...request.headers, ...type }, body: payload?.bytes };
    if (url.origin !== this.origin || request.isAnonymous) {
      if (url.origin === trusted) return exchange(this.#client("trusted"), plain, bounds);
      await checkPublic(url).catch((cause) => {
        const why = `${url.origin} is not the API's own origin, so it must be public and https, but ${messageOf(cause)}`;
        throw new GatewayError("refused", why);
      });
      return exchange(this.#client("public"), plain, bounds);
    }

    const headers: Record<string, string> = { ...plain.headers, ...this.#headers };
    // Only the body knows its boundary.
    if (payload?.mediaType.startsWith("multipart/")) headers["content-type"] = payload.mediaType;
    if (request.headers.cookie && this.#headers.cookie) headers.cookie += `; ${request.headers.cookie}`;
    const send = (token: string | undefined): Promise<NetResponse> => {
      const all = token ? { ...headers, authorization: `Bearer ${token}` } : headers;
      return exchange(this.#client("own"), { ...plain, url: this.query.addTo(url), headers: all }, bounds);
    };
    const bearer = this.#bearer;
    if (!bearer) return send(undefined);
    const token = (await bearer.token()) ?? (await bearer.renew(undefined));
    const response = await send(token);
    return response.status === 401 ? send(await bearer.renew(token)) : response;
  }

  #client(kind: "own" | "trusted" | "public"): NetClient {
    const origin = kind === "own" ? this.origin : undefined;
    const key = origin ?? kind;
    const lookup = kind === "public" ? publicLookup : undefined;
    const client =
      this.#clients.get(key) ??
      new NetClient({ env: this.#options.env, tls: this.#launch.tls, origin, lookup, cookies: new NoCookies() });
    this.#clients.set(key, client);
    return client;
  }
}

/** A write's failure with no `delivery`, so that it is not sent again whatever its tool's hints say. */
function final(error: unknown): GatewayError {
  const { code, message, details } = GatewayError.from(error);
  const warning = details.delivery ? "; the request may have been carried out" : "";
  return new GatewayError(code, message + warning, { ...details, delivery: undefined });
}
