import type { Cancellation } from "../../async/cancellation.ts";
import { Deadline } from "../../async/deadline.ts";
import { lazy } from "../../async/lazy.ts";
import type { Launch, ServerSettings } from "../../config/servers.ts";
import { formatDuration } from "../../config/units.ts";
import type { Era } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { stdioTransport } from "../transports/stdio.ts";
import type { Transport, TransportEvents, TransportOptions } from "../transports/transport.ts";
import { Connection, type ConnectionOptions } from "./connection.ts";
import { type Greeting, handshake } from "./handshake.ts";

type Opener = (events: TransportEvents) => Transport;

export interface Opened {
  connection: Connection;
  greeting: Greeting;
}

// The remote transports load undici, which a gateway of local servers never needs.
const loadWebSocket = lazy(() => import("../transports/websocket.ts"));
const loadSse = lazy(() => import("../transports/sse.ts"));
const loadHttp = lazy(() => import("../transports/http.ts"));

async function opener(launch: Launch, options: TransportOptions): Promise<Opener> {
  if (launch.kind === "scripts") throw new Error("stored scripts have no transport");
  if (launch.kind === "process") return (events) => stdioTransport(launch, options, events);
  if (launch.transport === "ws") {
    const { webSocketTransport } = await loadWebSocket();
    return (events) => webSocketTransport(launch, options, events);
  }
  if (launch.transport === "sse") {
    const { sseTransport } = await loadSse();
    return (events) => sseTransport(launch, options, events);
  }
  const { HttpTransport } = await loadHttp();
  return (events) => new HttpTransport(launch, options, events);
}

/** Starts or reaches a server, and finds out its transport and era where the settings leave them open. */
export async function connect(
  settings: ServerSettings,
  options: ConnectionOptions,
  cancellation: Cancellation,
): Promise<Opened> {
  const { launch, startTimeout, roots } = settings;

  const attempt = async (target: Launch, era: Era | undefined): Promise<Opened> => {
    const open = await opener(target, options);
    if (cancellation.cancelled) throw new GatewayError("cancelled", "it was stopped");
    const connection = new Connection(open, options);
    const timeout = new GatewayError(
      "timeout",
      `it did not answer within startTimeout (${formatDuration(startTimeout)})`,
      { reason: "start_timeout" },
    );
    const deadline = new Deadline(startTimeout, () => connection.close(timeout));
    cancellation.onCancel(() => connection.close());
    try {
      const greeting = await handshake(connection, era, roots !== undefined);
      if (greeting) {
        connection.era = greeting.era;
        return { connection, greeting };
      }
    } catch (error) {
      // The reason for a lost connection says more than that of a request which came after it.
      const cause = connection.lostBecause ?? error;
      await connection.close();
      throw cause;
    } finally {
      deadline.clear();
    }
    await connection.close();
    return attempt(target, "modern");
  };

  const era = launch.kind === "remote" && launch.transport === "sse" ? "legacy" : settings.era;
  return attempt(launch, era).catch((error) => {
    const { code, details } = GatewayError.from(error);
    if (launch.kind === "remote" && !launch.transport && [400, 404, 405].includes(details.httpStatus ?? 0)) {
      return attempt({ ...launch, transport: "sse" }, "legacy").catch(() => Promise.reject(error));
    }
    // Some legacy servers die on the probe, never speak again, or take `initialize` only as the first message.
    const isUpset = details.delivery === "unknown" || code === "timeout" || code === "refused";
    if (era === undefined && isUpset) return attempt(launch, "legacy");
    throw error;
  });
}
