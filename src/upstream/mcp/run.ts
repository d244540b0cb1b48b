import { waitFor } from "../../async/cancellation.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import type { Listing } from "../lists/listing.ts";
import type { Adapter, AdapterContext } from "./adapter.ts";
import type { Opened } from "./connect.ts";
import type { Connection } from "./connection.ts";
import { LegacyAdapter } from "./legacy.ts";
import { ListSync } from "./list-sync.ts";
import { ModernAdapter } from "./modern.ts";

const LONGEST_PROBE_MS = 10_000;
const LONGEST_BEGIN_MS = 3000;
const HEARTBEAT_MS = 60_000;

/** One run of a server: its connection, the adapter for its era, and its lists. */
export class Link {
  readonly connection: Connection;
  readonly adapter: Adapter;
  readonly lister: ListSync;
  readonly openedAt = performance.now();
  #context: AdapterContext;
  #isProbing = false;

  constructor(opened: Opened, context: AdapterContext, publish: (listing: Listing) => void) {
    const { connection, greeting } = opened;
    this.connection = connection;
    this.#context = context;
    this.lister = new ListSync(opened, context, publish);
    const own: AdapterContext = {
      ...context,
      notice: (method, params) => {
        this.lister.notice(method);
        context.notice(method, params);
      },
      missed: () => {
        this.lister.notice();
        context.missed();
      },
    };
    this.adapter = new (greeting.era === "modern" ? ModernAdapter : LegacyAdapter)(connection, greeting, own);
    connection.listener = this.adapter;
    // Each HTTP request finds out for itself; a shared stream can hang unnoticed.
    if (connection.transport.streamPerRequest) return;
    const heartbeat = setInterval(() => this.adapter.inFlight.size === 0 && this.probe(), HEARTBEAT_MS);
    connection.lost.then(() => clearInterval(heartbeat));
  }

  async begin(): Promise<void> {
    // A server may never respond to the notification that ends the opening, and list all the same.
    await waitFor(this.adapter.begin(), LONGEST_BEGIN_MS);
    await this.lister.load();
  }

  /** Closes the connection if the server has stopped answering. Any message at all shows that it has not. */
  async probe(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    const { connection } = this;
    const { heard } = connection;
    const timeout = Math.min(Math.max(this.#context.settings().timeout, 1000), LONGEST_PROBE_MS);
    // Some servers ignore `ping`, but none ignores a list.
    for (const method of [connection.era === "modern" ? "server/discover" : "ping", "tools/list"]) {
      const failure = await connection.request(method, Json.empty, timeout).then(() => undefined, GatewayError.from);
      this.#isProbing = failure?.code === "timeout" && connection.heard === heard;
      if (!this.#isProbing) return;
    }
    connection.close(new GatewayError("unavailable", "it has stopped answering", { delivery: "unknown" }));
  }

  /** Closes once its calls have ended, parked ones included. */
  async retire(): Promise<void> {
    await this.adapter.inFlight.quiet();
    await this.connection.close();
  }

  close(): Promise<void> {
    this.adapter.dropParked?.();
    return this.connection.close();
  }
}
