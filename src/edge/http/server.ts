// The HTTP server: decides whether a request is let in and who sent it, and hands it to an endpoint or a plugin's route.

import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, isIP, type Socket } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import { finished } from "node:stream/promises";
import { hasSameAccess } from "../../auth/authenticator.ts";
import type { Principal } from "../../call.ts";
import { callerOf } from "../../catalog/views.ts";
import type { Config } from "../../config/load.ts";
import type { Gateway } from "../../gateway.ts";
import { isLoopback } from "../../http/loopback.ts";
import { CallMap, type Cancellation, waitFor } from "../../lib/async.ts";
import { stateFolder } from "../../lib/paths.ts";
import { MANIFESTS } from "../../plugins/index.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { ANONYMOUS } from "../../protocol/messages.ts";
import { shuttingDown } from "../requests.ts";
import { Endpoints } from "./endpoints.ts";
import { type Peer, Peers } from "./peers.ts";
import { Responder } from "./responder.ts";
import { Sessions } from "./sessions.ts";

const ENDPOINT = /^\/(mcp|sse)(?:\/([^/?]+))?\/?(?:\?|$)/;
const USUAL_PATH = ENDPOINT.exec("/mcp");
/** Open to anyone, with `auth` or without, as a monitor often runs under an account of its own. */
const HEALTH_CHECK = /^\/(healthz|readyz)(\?|$)/;
/** The Mcp-Method headers of a request that may be a listen, which a base64 one may also be. */
const LISTENS = /^(subscriptions\/listen$|=\?base64\?)/;
/** A silent stream gets a keep-alive comment after one to two of these intervals. */
const SWEEP_MS = 7000;
/** Longer than proxies keep idle connections, so that the gateway never closes one just as a proxy reuses it. */
const KEEP_ALIVE_MS = 76_000;
const HOUR_MS = 3_600_000;
const QUIET_MS = 400;
const MAX_TURN_AWAY_MS = 3000;

const REFUSED: Record<Exclude<Peer, "own"> | "proxy", string> = {
  other: "this connection is another account's",
  sandboxed: "this connection is a sandboxed server's",
  unproven: "this connection may be a sandboxed server's",
  unknown: "the system does not list this connection as that account's",
  proxy: "this request came through a proxy",
};

const notOwn = (why: string): GatewayError =>
  new GatewayError(
    "forbidden",
    `With no auth, the gateway answers only its own account, and ${why}; add a key with \`switchboard key add\`, or set listen.allowUnauthenticated: true`,
  );

function listenFailure(cause: NodeJS.ErrnoException, host: string, port: number): Error {
  const why: Record<string, string> = {
    EADDRINUSE: `port ${port} is already in use; stop what is using it, or choose another with --port`,
    EACCES: `this user may not listen on port ${port}; choose another with --port`,
  };
  return new Error(why[cause.code ?? ""] ?? `cannot listen on ${host}: ${cause.message}`, { cause });
}

export class HttpEdge {
  #gateway: Gateway;
  #address: string;
  #server: Server;
  #sessions: Sessions;
  #endpoints: Endpoints;
  #open = new CallMap<Responder>();
  #peers = new Peers(() => stateFolder(this.#gateway.config.env));
  /** The connections that are known to be this account's. */
  #own = new WeakSet<Socket>();
  #served = 0;
  /** Set while a replica that has drained turns requests away. It fires when none has come for a while. */
  #quiet: NodeJS.Timeout | undefined;
  #sweeper: NodeJS.Timeout | undefined;
  /** Fires when the next key expires. */
  #expiry: NodeJS.Timeout | undefined;

  constructor(gateway: Gateway, address: string) {
    checkExposure(gateway.config, address);
    this.#gateway = gateway;
    this.#address = address;
    this.#sessions = new Sessions(gateway);
    this.#endpoints = new Endpoints(gateway, this.#sessions);
    this.#server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) =>
      this.#serve(request, response),
    );
  }

  /** Gives the origin that it serves. */
  async listen(port: number): Promise<string> {
    await once(this.#server.listen({ port, host: this.#address, backlog: 4096 }), "listening").catch((cause) => {
      throw listenFailure(cause, this.#address, port);
    });
    this.#server.on("error", (error) => this.#gateway.log.error(`cannot accept a connection: ${error.message}`));
    this.#sweeper = setInterval(() => this.#sweep(), SWEEP_MS);
    this.#awaitExpiry();
    const bound = this.#server.address() as AddressInfo; // Only a Unix socket's address is a string.
    const host = ["0.0.0.0", "::"].includes(this.#address) ? "localhost" : this.#address;
    return `http://${host.includes(":") ? `[${host}]` : host}:${bound.port}`;
  }

  /** Throws if this config cannot be served here. */
  check(config: Config): void {
    checkExposure(config, this.#address);
  }

  /** Ends the requests and sessions whose credential the reloaded config does not accept. */
  reload(): void {
    for (const responder of this.#open.values()) this.#recheck(responder);
    // Even with no request open, a session could still start a server with its caller's old variables.
    for (const subscriber of this.#gateway.subscribers.all) {
      if (subscriber.caller.principal === ANONYMOUS) continue;
      const principal = this.#gateway.auth.renew(subscriber.caller.principal);
      if (principal) subscriber.caller = { ...subscriber.caller, principal };
      else subscriber.close();
    }
    this.#awaitExpiry();
  }

  #awaitExpiry(): void {
    const { auth, config } = this.#gateway;
    const waits = auth.keysOf(config).map(({ endsAt = 0 }) => endsAt - Date.now());
    clearTimeout(this.#expiry);
    // The time is looked at again each hour, as the clock may be set and a timer cannot wait for months.
    if (waits.some((ms) => ms >= 0))
      this.#expiry = setTimeout(() => this.reload(), Math.min(HOUR_MS, ...waits.filter((ms) => ms >= 0)) + 1);
  }

  /** Closes the port and, once their last bytes are out or `deadline` has come, the connections. */
  async close(deadline: Cancellation): Promise<void> {
    clearInterval(this.#sweeper);
    clearTimeout(this.#expiry);
    if (this.#gateway.store.replicas) {
      // Closing the port would reset the connections that wait at it, and a load balancer could not know that their
      // requests never ran. So a replica first turns requests away, until they stop coming.
      const quiet = new Promise((resolve) => {
        this.#quiet = setTimeout(resolve, QUIET_MS);
      });
      await waitFor(quiet, MAX_TURN_AWAY_MS, deadline);
      clearTimeout(this.#quiet);
    }
    const closed = new Promise((resolve) => this.#server.close(resolve));
    await deadline.race(Promise.all(this.#open.values().map(({ response }) => once(response, "close"))));
    this.#server.closeAllConnections();
    await closed;
  }

  /** Not `async`, which would cost every call a suspension. */
  #serve(request: IncomingMessage, response: ServerResponse): void {
    const responder = new Responder(request, response);
    const serial = ++this.#served;
    response.on("close", () => {
      this.#open.delete(serial);
      if (!response.writableEnded) responder.hangUp.cancel();
    });
    const refuse = (thrown: unknown): void => this.#refuse(responder, thrown);
    try {
      this.#dispatch(responder, serial)?.catch(refuse);
    } catch (thrown) {
      refuse(thrown);
    }
  }

  #dispatch(responder: Responder, serial: number): Promise<void> | undefined {
    const { request, response } = responder;
    guard(this.#gateway, this.#address, request, response);
    if (request.method === "OPTIONS" && request.headers.origin) return void answerPreflight(request, response);
    if (this.#gateway.isStopping) response.setHeader("connection", "close");
    const path = request.url === "/mcp" ? USUAL_PATH : ENDPOINT.exec(request.url ?? "");
    if (!path) return this.#serveRoute(request, response);
    if (this.#quiet) return this.#turnAway(responder);
    this.#open.add(serial, responder);
    const mode =
      path === USUAL_PATH ? undefined : new URLSearchParams(request.url?.split("?")[1]).get("mode") || undefined;
    const enter = (principal: Principal): Promise<void> => {
      const caller = callerOf(this.#gateway.config, principal, path[2] && percentDecode(path[2]), mode);
      responder.caller = caller;
      const endpoint = path[1] === "mcp" ? "mcp" : "sse";
      if (!mode) return this.#endpoints[endpoint](responder, caller);
      return this.#gateway.offerMode(mode).then(() => this.#endpoints[endpoint](responder, caller));
    };
    const principal = this.#authenticate(request);
    return principal instanceof Promise ? principal.then(enter) : enter(principal);
  }

  async #turnAway(responder: Responder): Promise<void> {
    this.#quiet?.refresh();
    // A connection that is closed with bytes unread is reset, which would lose the refusal.
    await finished(responder.request.resume()).catch(() => {});
    responder.refuse(shuttingDown(), { "switchboard-drained": "1" });
  }

  #refuse(responder: Responder, thrown: unknown): void {
    const error = GatewayError.from(thrown);
    if (error.code === "internal") this.#gateway.log.error({ err: thrown }, "a request failed inside the gateway");
    // A request with no credential is how every host finds out where to sign in.
    if (responder.request.headers.authorization) this.#gateway.auth.noteFailure(error, responder.request);
    responder.refuse(error, this.#gateway.refusalHeaders(error, responder.request));
  }

  #authenticate(request: IncomingMessage): Principal | Promise<Principal> {
    const { auth } = this.#gateway;
    if (!auth.isNeeded) return this.#admitAnonymous(request);
    const principal = auth.authenticate(request.headers.authorization, request);
    // A reload that is under way may end with no `auth`.
    if (!(principal instanceof Promise)) return principal;
    return principal.then((found) => (found === ANONYMOUS ? this.#admitAnonymous(request) : found));
  }

  /** Throws unless a request needs no credential. Only a connection's first request waits for the system's answer. */
  #admitAnonymous(request: IncomingMessage): Principal | Promise<Principal> {
    if (this.#gateway.config.listen.allowUnauthenticated) return ANONYMOUS;
    const { headers, socket } = request;
    // A proxy that runs as this account, or as root, would pass on anyone's requests.
    if (headers.forwarded !== undefined || headers["x-forwarded-for"] !== undefined) throw notOwn(REFUSED.proxy);
    return this.#own.has(socket) ? ANONYMOUS : this.#askSystem(request);
  }

  async #askSystem(request: IncomingMessage): Promise<Principal> {
    const peer = await this.#peers.of(request.socket).catch((error) => {
      this.#gateway.log.error(`cannot ask the system who owns a connection: ${messageOf(error)}`);
      return "unknown" as const;
    });
    if (peer !== "own") throw notOwn(REFUSED[peer]);
    this.#own.add(request.socket);
    // The config may have got `auth` meanwhile.
    return this.#authenticate(request);
  }

  /** Every route but the MCP endpoint is a plugin's. */
  async #serveRoute(request: IncomingMessage, response: ServerResponse): Promise<void> {
    await this.#gateway.reloading;
    if (!this.#gateway.config.auth && !HEALTH_CHECK.test(request.url ?? "")) await this.#authenticate(request);
    for (const route of this.#gateway.hooks("route")) {
      const served = route(request, response);
      if (served) return served;
    }
    throw new GatewayError("not_found", "Not found. The MCP endpoint is /mcp");
  }

  async #recheck({ request, response, caller }: Responder): Promise<void> {
    if (!caller) return;
    try {
      if (!hasSameAccess(await this.#authenticate(request), caller.principal)) response.destroy();
    } catch {
      // A token that has merely run out may still collect its call's answer.
      if ((caller.principal.expiresAt ?? Infinity) > Date.now()) response.destroy();
    }
  }

  #sweep(): void {
    this.#sessions.sweep();
    for (const responder of this.#open.values()) {
      const { request, response, caller } = responder;
      const isStream = request.method === "GET" || LISTENS.test(String(request.headers["mcp-method"]));
      if (isStream && (caller?.principal.expiresAt ?? Infinity) <= Date.now()) response.destroy();
      else responder.keepAlive();
    }
  }
}

/** The usual Host headers, which need no further look. */
const USUAL_HOST = /^(?:localhost|127\.0\.0\.1):\d+$/;

const hostnameOf = (authority: string): string => authority.replace(/:\d+$/, "").toLowerCase();

/** As a browser writes it: lower case, with no default port or path. An extension's scheme has no `origin`. */
const originOf = (text: string): string =>
  /^https?:/i.test(text) && URL.canParse(text) ? new URL(text).origin : text.replace(/\/$/, "");

/** Throws if the gateway would be open to the network without the config having said so. */
export function checkExposure(config: Config, address: string): void {
  const { auth, listen } = config;
  if (isLoopback(address)) return;
  for (const manifest of MANIFESTS) manifest.checkExposure?.(config, address);
  if (auth || listen.allowUnauthenticated) return;
  throw new Error(
    `refusing to listen on ${address} with no auth: add auth to the config, or set listen.allowUnauthenticated: true`,
  );
}

function allowsHost({ auth, listen: { allowedHosts, publicUrl } }: Config, address: string, hostname: string): boolean {
  if (isLoopback(hostname)) return true;
  if (allowedHosts.some((allowed) => allowed === "*" || hostnameOf(allowed) === hostname)) return true;
  if (publicUrl && new URL(publicUrl).hostname === hostname) return true;
  if (isLoopback(address)) return false;
  // Rebinding needs a name, and gains nothing where a credential is needed.
  return (
    hostname === address ||
    isIP(hostname.replace(/^\[|\]$/g, "")) > 0 ||
    (auth !== undefined && allowedHosts.length === 0)
  );
}

/**
 * Keeps web pages out, as a browser can be made to send requests to any address, also by DNS rebinding.
 * Throws unless Host and Origin are allowed. A configured origin gets its CORS headers.
 */
export function guard(
  { config, plugins }: Gateway,
  address: string,
  { headers }: IncomingMessage,
  response: ServerResponse,
): void {
  const { host = "", origin } = headers;
  if (
    !USUAL_HOST.test(host) &&
    !allowsHost(config, address, hostnameOf(host)) &&
    !plugins.hooks("hostname").includes(hostnameOf(host))
  ) {
    throw new GatewayError(
      "forbidden",
      "This Host is not allowed; set listen.publicUrl, or add it to listen.allowedHosts",
    );
  }
  if (origin === undefined) return;
  if (config.listen.allowedOrigins.some((allowed) => allowed === "*" || originOf(allowed) === origin)) {
    response.setHeader("access-control-allow-origin", origin);
    response.setHeader("access-control-expose-headers", "mcp-session-id, www-authenticate, cache-status");
    response.setHeader("vary", "origin");
    return;
  }
  if (config.listen.publicUrl && originOf(config.listen.publicUrl) === origin) return;
  const url = URL.canParse(origin) ? new URL(origin) : undefined;
  if (url && (isLoopback(url.hostname) || url.host === host)) return;
  throw new GatewayError("forbidden", "This Origin is not allowed; add it to listen.allowedOrigins");
}

/** A preflight passes or fails by the origin header that `guard` has set. */
function answerPreflight({ headers }: IncomingMessage, response: ServerResponse): void {
  response.writeHead(204, {
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": headers["access-control-request-headers"] ?? "",
    "access-control-max-age": "600",
  });
  response.end();
}
