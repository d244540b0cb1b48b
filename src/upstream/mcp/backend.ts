import { basename } from "node:path";
import type { Call, Caller, Host, Reply, Topic } from "../../call.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import type { ServerInfo } from "../../protocol/lists.ts";
import type { Notification, Request } from "../../protocol/messages.ts";
import type { Backend, BackendContext } from "../backend.ts";
import type { Server } from "../server.ts";
import type { Target } from "../source.ts";
import type { Connection } from "./connection.ts";
import { InFlight, type SentCall } from "./in-flight.ts";
import { ListSync } from "./list-sync.ts";

const MAX_PROBE_MS = 10_000;
const HEARTBEAT_MS = 60_000;

/** One connection to an MCP server, and its lists. A subclass translates between the server's era and the core's. */
export abstract class McpBackend<Sent extends SentCall = SentCall> implements Backend {
  readonly connection: Connection;
  readonly info: ServerInfo;
  readonly context: BackendContext;
  /** Calls read their settings here, as `context.settings()` may copy them all. */
  readonly server: Server;
  readonly lists: ListSync;
  readonly inFlight = new InFlight<Sent>();
  /** The one host that it serves, if there is one. */
  readonly host: Host | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #isProbing = false;

  constructor(connection: Connection, info: ServerInfo, context: BackendContext) {
    const { audience, server } = context.instance;
    this.connection = connection;
    this.info = info;
    this.context = context;
    this.server = server;
    this.lists = new ListSync(connection, info, context);
    this.host = audience.host && server.reach(audience.host);
    connection.listener = this;
    // Each HTTP request finds out for itself whether the server answers; a shared stream can hang unnoticed.
    if (connection.transport.streamPerRequest) return;
    this.#heartbeat = setInterval(() => this.inFlight.size === 0 && this.probe(), HEARTBEAT_MS);
  }

  /** Completes the opening, and starts listening for list changes. */
  abstract begin(): Promise<void>;
  abstract call(call: Call, target: Target): Promise<Reply>;
  /** `via` is the request on whose own stream the message came, if the transport has such streams. */
  abstract onRequest(request: Request, via?: number): void;
  abstract onNotification(notification: Notification, via?: number): void;

  close(): Promise<void> {
    return this.connection.close();
  }

  usedBy(caller: Caller): void {
    this.inFlight.noteEnd(caller);
  }

  /** Any message at all shows that the server still answers. */
  async probe(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    const { connection } = this;
    const { heard } = connection;
    const timeout = Math.min(Math.max(this.server.settings.timeout, 1000), MAX_PROBE_MS);
    // Some servers ignore `ping`, but none ignores a list.
    for (const method of [connection.era === "modern" ? "server/discover" : "ping", "tools/list"]) {
      const failure = await connection.request(method, Json.empty, timeout).then(() => undefined, GatewayError.from);
      this.#isProbing = failure?.code === "timeout" && connection.heard === heard;
      if (!this.#isProbing) return;
    }
    connection.close(new GatewayError("unavailable", "it has stopped answering", { delivery: "unknown" }));
  }

  /** An answer came for a call that the gateway gave up on, which may have written something after all. */
  onLateAnswer(id: number): void {
    this.inFlight.answeredLate(id);
    this.wroteLate();
  }

  protected wroteLate(): void {
    this.context.dataChanged();
    for (const hear of this.server.hooks("lateWrite")) hear(this.server);
  }

  /** Notifications may have been lost, so the server may have changed unheard. */
  onMissed(): void {
    this.lists.notice();
    this.context.dataChanged();
  }

  onLost(error: GatewayError): void {
    clearInterval(this.#heartbeat);
    this.lists.stop();
    this.context.lost(error);
  }

  /** Takes a notification that means the same in both eras. `topic` is that of the subscription which it came on. */
  protected route({ method, params }: Notification, via: number | undefined, topic?: Topic): void {
    if (method === "notifications/message") {
      const notify = (this.inFlight.logReader(params, via) ?? this.host ?? this.#trailingReader(via))?.notify;
      if (notify) notify(method, params);
      else this.context.log.debug(`log message for no one host: ${params.text}`);
      return;
    }
    this.lists.notice(method);
    if (method.startsWith("notifications/resources/")) this.context.dataChanged();
    this.context.instance.subscriptions.deliver(method, params, topic);
  }

  /** A server that logs on its session's stream cannot keep a result from overtaking the message. */
  #trailingReader(via: number | undefined): Host | undefined {
    const isSeparate = via === undefined && this.connection.transport.streamPerRequest;
    const host = isSeparate ? this.inFlight.trailingReader() : undefined;
    return host && this.server.reach(host);
  }
}

/** The answer to `roots/list` for the folders of a server's `roots` setting. */
export const rootsResult = (uris: string[]): Json =>
  Json.of({ roots: uris.map((uri) => ({ uri, name: basename(uri) })) });
