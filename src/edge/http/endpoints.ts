// The two HTTP transports of MCP: Streamable HTTP at /mcp, for hosts of both eras, and the older HTTP+SSE at /sse.

import type { IncomingHttpHeaders } from "node:http";
import type { Caller, Reply } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import { publicPrefix } from "../../http/public-url.ts";
import type { Hooks } from "../../plugin.ts";
import { LEGACY_VERSIONS } from "../../protocol/eras.ts";
import { GatewayError, RPC } from "../../protocol/errors.ts";
import type { Message, Request } from "../../protocol/messages.ts";
import { batchRefused, type LegacySession } from "../legacy/session.ts";
import { hasModernMeta, serveModern, unsupportedVersion } from "../modern.ts";
import { memoryOwner, type Outlet, requestOf, shuttingDown, unsentReply } from "../requests.ts";
import { type Responder, readPosted } from "./responder.ts";
import type { Sessions } from "./sessions.ts";

const NO_SESSION = "This request has no Mcp-Session-Id and no protocol version in _meta; send initialize first";
const NOT_OPEN_HERE = "Nothing with this id is open here: that question or call has ended, or is another replica's";

/** The specification ties these codes to status 400, whoever raised them. */
const BAD_REQUESTS = new Set<unknown>([RPC.missingCapability, RPC.headerMismatch]);

function modernStatus({ kind, body, failure }: Reply): number {
  if (failure) return failure.code === "unknown_method" ? 404 : failure.status;
  return kind === "error" && BAD_REQUESTS.has(body.value.code) ? 400 : 200;
}

const legacyStatus = ({ failure }: Reply): number => (failure?.code === "not_accepting" ? failure.status : 200);

const claimsLegacy = ({ "mcp-protocol-version": version }: IncomingHttpHeaders): boolean =>
  version === undefined || LEGACY_VERSIONS.includes(String(version));

/** A request without the modern `_meta` counts too if it cannot be legacy, so that its error names what it lacks. */
function isModern(request: Request, headers: IncomingHttpHeaders): boolean {
  if (hasModernMeta(request)) return true;
  if (request.method === "initialize" || headers["mcp-session-id"] !== undefined) return false;
  return !claimsLegacy(headers) || request.method === "server/discover";
}

const needsStream = (): GatewayError => new GatewayError("invalid_request", "Accept must include text/event-stream");

/** Serves the requests that the HTTP server has let in. The server answers whatever these methods throw. */
export class Endpoints {
  #gateway: Gateway;
  #sessions: Sessions;
  /** Each session's GET stream at /mcp. A newer one replaces it, since a host may not know that its old one is dead. */
  #streams = new WeakMap<LegacySession, Responder>();
  /** The stream of each session that was opened at /sse. */
  #sseStreams = new WeakMap<LegacySession, Outlet>();
  /** The running config's `posted` hooks, which are looked up once for each config. */
  #posted: { of: unknown; hooks: readonly Hooks["posted"][] } = { of: undefined, hooks: [] };

  constructor(gateway: Gateway, sessions: Sessions) {
    this.#gateway = gateway;
    this.#sessions = sessions;
  }

  mcp(responder: Responder, caller: Caller): Promise<void> {
    const { method, headers } = responder.request;
    responder.owner = memoryOwner(caller.principal, headers["mcp-session-id"]);
    return method === "POST" ? this.#post(responder, caller) : this.#getOrDelete(responder, caller);
  }

  /** A GET opens a session, and the answers to the session's POSTs go to that stream. */
  async sse(responder: Responder, caller: Caller): Promise<void> {
    const { request } = responder;
    const { pathname, searchParams } = new URL(request.url ?? "", "http://gateway");
    const sessionId = searchParams.get("sessionId");
    if (request.method === "GET") return this.#openSse(responder, caller, pathname);
    // A host that tries Streamable HTTP here first takes a 405 as the sign to fall back.
    if (request.method !== "POST" || sessionId === null)
      return responder.refuseMethod("GET", "GET this path to open an SSE session");
    const session = this.#sessions.findLocal(sessionId, caller);
    const send = this.#sseStreams.get(session);
    if (!send) throw new GatewayError("not_found", "This session was not opened over SSE");
    const owner = memoryOwner(caller.principal, session.id);
    const { message, reservation } = await readPosted(request, owner, this.#gateway.config.limits);
    try {
      this.#accept(responder, message);
      responder.finish(202);
      const response = await session.respond(message, send);
      if (response !== undefined && !send(response)) send(unsentReply(response));
      if (requestOf(message)?.method === "initialize") session.followLists();
    } finally {
      reservation?.release();
    }
  }

  /** Throws if a posted message is invalid. Otherwise plugins may edit the parameters of its requests. */
  #accept(responder: Responder, posted: Message | Message[]): void {
    if (!Array.isArray(posted) && (posted.kind === "request" || posted.kind === "invalid")) responder.id = posted.id;
    if (!Array.isArray(posted) && posted.kind === "invalid") throw posted.error;
    const { plugins } = this.#gateway;
    if (this.#posted.of !== plugins) this.#posted = { of: plugins, hooks: plugins.hooks("posted") };
    for (const edit of this.#posted.hooks) {
      for (const message of [posted].flat())
        if (message.kind === "request") message.params = edit(message.params, responder.request.headers);
    }
  }

  /** Calls of both eras are answered in this one function, since each further `await` would cost every call. */
  async #post(responder: Responder, caller: Caller): Promise<void> {
    const { headers } = responder.request;
    const { send, hangUp } = responder;
    const { message, reservation } = await readPosted(responder.request, responder.owner, this.#gateway.config.limits);
    const request = requestOf(message);
    const sessionId = headers["mcp-session-id"];
    try {
      this.#accept(responder, message);
      if (request && isModern(request, headers)) {
        // The host may have gone while its request waited for memory.
        if (reservation && hangUp.cancelled) return;
        responder.isWaiting = true;
        const reply = await serveModern(this.#gateway, request, { caller, send, cancellation: hangUp, headers });
        return responder.reply(reply, modernStatus(reply));
      }
      if (request?.method === "initialize") return await this.#initialize(responder, caller, request);
      if (typeof sessionId !== "string") {
        if (Array.isArray(message)) throw batchRefused();
        if (message.kind === "notification" && !claimsLegacy(headers)) return responder.finish(202);
        throw new GatewayError("invalid_request", NO_SESSION);
      }
      if (!claimsLegacy(headers)) throw unsupportedVersion(headers["mcp-protocol-version"]);
      const session = await this.#sessions.find(sessionId, caller);
      responder.isWaiting = true;
      if (Array.isArray(message)) {
        if (!session.takesBatches) throw batchRefused();
        const response = await session.respond(message, send);
        return responder.finish(response ? 200 : 202, response);
      }
      if (!request) {
        if (session.accept(message)) return responder.finish(202);
        // While draining, answer 503, so that the load balancer tries the replica that runs the call.
        throw new GatewayError(this.#gateway.isStopping ? "not_accepting" : "invalid_request", NOT_OPEN_HERE);
      }
      const reply = await session.serve(request, send);
      if (request.method === "logging/setLevel") await this.#sessions.publish(session);
      if (reply) return responder.reply(reply, legacyStatus(reply));
      // A cancelled request gets no answer, and only a stream can end without one.
      responder.write(": cancelled\n\n");
      responder.finish(202);
    } finally {
      reservation?.release();
    }
  }

  async #initialize(responder: Responder, caller: Caller, request: Request): Promise<void> {
    const session = this.#sessions.create(caller, "http");
    const reply = await session.serve(request, () => false);
    if (reply?.kind === "result") {
      session.followLists();
      await this.#sessions.publish(session);
      responder.response.setHeader("mcp-session-id", session.id);
    } else session.close();
    if (reply) responder.reply(reply, legacyStatus(reply));
    else responder.finish(503);
  }

  /** GET opens a legacy session's stream, and DELETE ends the session. The modern era has neither. */
  async #getOrDelete(responder: Responder, caller: Caller): Promise<void> {
    const { method, headers } = responder.request;
    const sessionId = claimsLegacy(headers) ? headers["mcp-session-id"] : undefined;
    if (typeof sessionId !== "string" || (method !== "GET" && method !== "DELETE"))
      return responder.refuseMethod(
        "POST, GET, DELETE",
        "This is an MCP endpoint: POST to it, or GET or DELETE a session",
      );
    const session = await this.#sessions.find(sessionId, caller);
    if (method === "DELETE") return this.#sessions.end(session).then(() => responder.finish(200));
    if (!responder.write(": open\n\n")) throw needsStream();
    const earlier = this.#streams.get(session);
    if (!earlier) session.closed.onCancel(() => this.#streams.get(session)?.finish(200));
    this.#streams.set(session, responder);
    earlier?.finish(200);
    session.attach(responder.send);
    responder.hangUp.onCancel(() => this.#streams.get(session) === responder && session.attach(undefined));
  }

  #openSse(responder: Responder, caller: Caller, pathname: string): void {
    const { config, isStopping } = this.#gateway;
    const path = publicPrefix(config, responder.request) + pathname;
    if (isStopping) throw shuttingDown();
    const session = this.#sessions.create(caller, "sse");
    responder.owner = memoryOwner(caller.principal, session.id);
    // Results travel on this stream too.
    responder.maxUnreadBytes = config.limits.resultSize;
    const query = `sessionId=${session.id}${caller.mode ? `&mode=${caller.mode}` : ""}`;
    if (!responder.write(`event: endpoint\ndata: ${path}?${query}\n\n`)) {
      session.close();
      throw needsStream();
    }
    this.#sseStreams.set(session, responder.send);
    session.attach(responder.send);
    session.closed.onCancel(() => responder.finish(200));
    responder.hangUp.onCancel(() => session.close());
  }
}
