// Single requests: through the environment's proxy, with the TLS settings, and with compressed answers inflated.

import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import type { Transform } from "node:stream";
import ipaddr from "ipaddr.js";
import type { Dispatcher } from "undici";
import { CallMap } from "../lib/async.ts";
import { PRODUCT } from "../lib/product.ts";
import { GatewayError, messageOf } from "../protocol/errors.ts";
import { isLoopback } from "./loopback.ts";
import { acquirePool, type Pool } from "./pools.ts";
import { unbracketed } from "./public-address.ts";
import { type BodyReader, type HttpRequest, IGNORED, networkReason, type Send } from "./request.ts";
import { secureContext, type TlsFiles } from "./tls.ts";

export interface ClientOptions {
  /** Names the proxy and further CAs. */
  env: NodeJS.ProcessEnv;
  tls?: TlsFiles;
  /** The only origin that is shown `tls.cert`. It is read for each request. */
  origin?: string;
}

/** Some firewalls turn away a request that has none. */
const USER_AGENT = `${PRODUCT.name}/${PRODUCT.version}`;
/** A proxy and its backend may each add one of these. As in browsers, the last counts. */
const SINGLE_HEADERS = ["content-type", "location", "retry-after", "mcp-session-id"];

/** More ways in which a URL can name this machine. */
const OTHER_LOOPBACK = /(^|\.)localhost\.?$|^0\.0\.0\.0$|^\[::(ffff:7f\w\w:\w+)?\]$/;

/** Sends single requests. It follows no redirect, adds no credential and has no time limit; see `request.ts`. */
export class HttpClient {
  #options: ClientOptions;
  /** Absent if the environment names none. */
  #proxies: { httpProxy: string; httpsProxy: string } | undefined;
  #pools: (Pool | undefined)[] = [];
  /** Fails each request that is under way. Its pool may outlive this client. */
  #open = new CallMap<(error: Error) => void>();
  #serial = 0;
  #isClosed = false;

  /** Throws for a malformed proxy. */
  constructor(options: ClientOptions) {
    this.#options = options;
    const proxies = proxiesOf(options.env);
    this.#proxies = proxies.httpProxy || proxies.httpsProxy ? proxies : undefined;
  }

  /** The connections for a request, which others may share: leave their end to `close`. Throws for bad TLS files. */
  dispatcherFor({ url, lookup, upgrade, isStream }: Omit<HttpRequest, "method" | "headers">): Dispatcher {
    if (this.#isClosed) throw new GatewayError("unavailable", "it was stopped", { delivery: "unsent" });
    const { env, tls, origin } = this.#options;
    const isOwn = url.origin === origin;
    const proxies = this.#proxies;
    // A proxy would reach its own loopback, and would see a credential that was meant to stay on this machine.
    const isDirect =
      !proxies || isLoopback(url.hostname) || OTHER_LOOPBACK.test(url.hostname) || isInNoProxyRange(env, url.hostname);
    const isTls = url.protocol === "https:";
    // One bit for each thing that the route depends on.
    const kind = +isTls + 2 * +isOwn + 4 * +isDirect + (upgrade ? 8 : 0) + (lookup ? 16 : 0) + (isStream ? 32 : 0);
    this.#pools[kind] ??= acquirePool({
      secureContext: isTls ? secureContext(env, isOwn ? tls : { ca: tls?.ca }) : undefined,
      lookup,
      // Many proxies allow CONNECT only to port 443, so plain HTTP is not tunnelled. An upgrade has to be.
      proxy: isDirect ? undefined : { ...proxies, noProxy: variable(env, "NO_PROXY"), proxyTunnel: !!upgrade },
      proxyContext: isDirect ? undefined : secureContext(env),
      // A request looks through a pool's connections for a free one, so it should not have to pass every open stream.
      group: `${origin} ${kind}`,
    });
    return this.#pools[kind].dispatcher;
  }

  readonly send: Send = (sent, handler) => {
    const { url, method, headers, body, upgrade } = sent;
    const serial = ++this.#serial;
    let controller: Dispatcher.DispatchController | undefined;
    let reader: BodyReader | undefined;
    let isOver = false;
    const abandon = (): void => {
      if (isOver) return;
      isOver = true;
      this.#open.delete(serial);
      reader?.discard?.();
      controller?.abort(new Error("abandoned"));
    };
    const attempt = (step: () => void): void => {
      try {
        if (!isOver) step();
      } catch (error) {
        abandon();
        handler.error(GatewayError.from(error));
      }
    };
    const fail = (error: unknown): void =>
      attempt(() => {
        throw error;
      });
    const start = (flow: Dispatcher.DispatchController, status: number, received: IncomingHttpHeaders): void => {
      for (const name of SINGLE_HEADERS) if (Array.isArray(received[name])) received[name] = received[name].at(-1);
      reader = handler.start(status, received);
      const coding = received["content-encoding"];
      if (coding && reader !== IGNORED) reader = inflating(String(coding), reader, flow, attempt, fail);
    };
    const broke = (cause: Error): void => {
      if (!isOver) fail(cause instanceof GatewayError ? cause : networkFailure(url, cause, controller !== undefined));
    };
    const callbacks: Dispatcher.DispatchHandler = {
      onRequestStart(started) {
        controller = started;
        if (isOver) started.abort(new Error("abandoned"));
      },
      onRequestUpgrade: (flow, status, received, socket) => {
        controller = undefined;
        this.#open.delete(serial);
        attempt(() => start(flow, status, received));
        if (isOver) socket.destroy();
        else upgrade?.(received, socket);
      },
      onResponseStart: (flow, status, received) => attempt(() => status < 200 || start(flow, status, received)),
      onResponseData: (_, chunk) => attempt(() => reader?.data(chunk)),
      onResponseEnd: () => {
        controller = undefined;
        this.#open.delete(serial);
        attempt(() => reader?.end());
      },
      onResponseError: (_, cause) => broke(cause),
    };
    const request = {
      origin: url.origin,
      path: url.pathname + url.search,
      method,
      headers: listed(headers),
      body,
      upgrade: upgrade && "websocket",
      // A call has its own timeout. undici's would cut streams that are idle for good reason.
      headersTimeout: 0,
      bodyTimeout: 0,
    };
    try {
      this.#open.add(serial, broke);
      this.dispatcherFor(sent).dispatch(request, callbacks);
    } catch (error) {
      queueMicrotask(() => fail(error));
    }
    return abandon;
  };

  async close(): Promise<void> {
    this.#isClosed = true;
    const pools = this.#pools.splice(0);
    // Whoever closes a client is not ready to be called back at once.
    await Promise.resolve();
    for (const broke of this.#open.values()) broke(new Error("it was closed"));
    await Promise.all(pools.map((pool) => pool?.release()));
  }
}

/** undici reads a list of names and values faster than an object. */
function listed(headers: Record<string, string>): string[] {
  const list = "user-agent" in headers ? [] : ["user-agent", USER_AGENT];
  for (const name in headers) list.push(name, headers[name] ?? "");
  return list;
}

function networkFailure(url: URL, cause: NodeJS.ErrnoException, wasSent: boolean): GatewayError {
  const code = cause.code && !cause.message.includes(cause.code) ? ` (${cause.code})` : "";
  // Only the host is named, as the rest of a URL may hold a key.
  const what = wasSent ? `the connection to ${url.host} broke` : `cannot reach ${url.host}`;
  const details = { reason: networkReason(cause), cause, delivery: wasSent ? "unknown" : "unsent" } as const;
  return new GatewayError("unavailable", `${what}: ${cause.message}${code}`, details);
}

const variable = (env: NodeJS.ProcessEnv, name: string): string => env[name.toLowerCase()] || env[name] || "";

function proxyUrl(env: NodeJS.ProcessEnv, name: string): string {
  const given = variable(env, name);
  const url = given === "" || given.includes("://") ? given : `http://${given}`;
  if (url !== "" && !URL.canParse(url)) throw new Error(`${name} must be a URL such as http://proxy.example.com:3128`);
  return url;
}

export const proxiesOf = (env: NodeJS.ProcessEnv): { httpProxy: string; httpsProxy: string } => ({
  httpProxy: proxyUrl(env, "HTTP_PROXY"),
  httpsProxy: proxyUrl(env, "HTTPS_PROXY"),
});

/** Whether `NO_PROXY` has this address, alone or in a CIDR range. undici knows only names, and resolves none. */
export function isInNoProxyRange(env: NodeJS.ProcessEnv, hostname: string): boolean {
  if (!isIP(unbracketed(hostname))) return false;
  const address = ipaddr.process(unbracketed(hostname));
  const entries = unbracketed(variable(env, "NO_PROXY")).split(/[,\s]+/);
  return entries.some((entry) => {
    const [network = "", bits = isIP(network) === 6 ? 128 : 32] = entry.split("/");
    if (!isIP(network) || !ipaddr.isValidCIDR(`${network}/${bits}`)) return false;
    const range = ipaddr.parseCIDR(`${network}/${bits}`);
    return range[0].kind() === address.kind() && address.match(range);
  });
}

const unreadable = (why: string): GatewayError =>
  new GatewayError("unavailable", `its compressed answer cannot be read: ${why}`, { reason: "bad_encoding" });

function decoderFor(coding: string, [firstByte = 0]: Buffer): Transform {
  // Few servers compress, and Node has this module in memory, so that loading it cannot fail.
  const zlib = process.getBuiltinModule("node:zlib");
  if (coding === "gzip") return zlib.createGunzip();
  if (coding === "br") return zlib.createBrotliDecompress();
  // Some servers leave out the zlib wrapper that `deflate` calls for.
  if (coding === "deflate") return (firstByte & 0x0f) === 8 ? zlib.createInflate() : zlib.createInflateRaw();
  if ("createZstdDecompress" in zlib && typeof zlib.createZstdDecompress === "function")
    return zlib.createZstdDecompress();
  throw unreadable("zstd needs Node 22.15 or later");
}

/** Gives `reader` the body piece by piece as it inflates. A label that names no compression is ignored. */
function inflating(
  label: string,
  reader: BodyReader,
  flow: Dispatcher.DispatchController,
  attempt: (step: () => void) => void,
  fail: (error: GatewayError) => void,
): BodyReader {
  const [coding] = /\b(gzip|deflate|br|zstd)\b/.exec(label.toLowerCase()) ?? [];
  if (!coding) return reader;
  // The decoder is made with the first bytes, as an empty body may be labelled as compressed too.
  let decoder: Transform | undefined;
  return {
    data(chunk) {
      if (chunk.length === 0) return;
      decoder ??= decoderFor(coding, chunk)
        .on("data", (inflated) => attempt(() => reader.data(inflated)))
        .on("end", () => attempt(() => reader.end()))
        .on("drain", () => flow.resume())
        .on("error", (error) => fail(unreadable(messageOf(error))));
      if (!decoder.write(chunk)) flow.pause();
    },
    end: () => (decoder ? void decoder.end() : reader.end()),
    discard() {
      decoder?.destroy();
      reader.discard?.();
    },
  };
}
