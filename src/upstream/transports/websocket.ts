import { once } from "node:events";
import type { ClientRequest } from "node:http";
import { Writable } from "node:stream";
import { type ClientOptions, WebSocket } from "ws";
import type { RemoteLaunch } from "../../config/servers.ts";
import { type HttpRequest, IGNORED, networkReason, type ResponseHandler } from "../../http/request.ts";
import { waitFor } from "../../lib/async.ts";
import { MAX_WEIGHT } from "../../lib/memory.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { decodedIfSmall, RemoteClient } from "./remote.ts";
import { serverInput } from "./stdio.ts";
import type { Transport, TransportEvents, TransportOptions } from "./transport.ts";

const CLOSE_MS = 500;
/** A message is buffered whole before the gateway can weigh it. A larger one ends the connection. */
const MAX_PAYLOAD = Math.min(Math.floor(MAX_WEIGHT / 2), 128 * 2 ** 20);

/** One message in each WebSocket frame, under the subprotocol `mcp`. */
export function webSocketTransport(
  launch: RemoteLaunch,
  options: TransportOptions,
  events: TransportEvents,
): Transport {
  const client = new RemoteClient(launch, options);
  let hasOpened = false;
  let failure: Error | undefined;

  // `ws` makes and checks the handshake, but the gateway's client sends it, with its proxy, TLS, cookies and redirects.
  const sendHandshake = (request: ClientRequest): void => {
    const own = Object.entries(request.getHeaders()).filter(([name]) => name.startsWith("sec-websocket-"));
    const headers = Object.fromEntries(own.map(([name, value]) => [name, String(value)]));
    const upgrade: HttpRequest["upgrade"] = (received, stream) =>
      request.emit("upgrade", { headers: received }, stream, Buffer.alloc(0));
    const start: ResponseHandler["start"] = (status) => {
      if (status === 101) return IGNORED;
      throw status >= 300 ? client.failure(status, "") : new Error(`it answered HTTP ${status}`);
    };
    client.request({ method: "GET", headers, upgrade }, { start, error: (error) => request.emit("error", error) });
  };
  // The cast allows a `createConnection` that gives nothing, which keeps Node from opening a connection of its own.
  const createConnection = (() => {}) as unknown as ClientOptions["createConnection"];
  const socket = new WebSocket(client.url, "mcp", {
    createConnection,
    finishRequest: sendHandshake,
    maxPayload: MAX_PAYLOAD,
  });
  const input = new Writable({
    decodeStrings: false,
    write: (message, _, done) => socket.send(message, { binary: false }, () => done()),
  });
  input.cork();

  socket.on("open", () => {
    hasOpened = true;
    input.uncork();
  });
  socket.on("message", (message: Buffer) => {
    const { maxBytes, tooLarge } = client.bounds();
    if (message.length <= maxBytes) events.message(decodedIfSmall(message));
    else events.dropped(message.toString("utf8", 0, 200), message.subarray(-200).toString(), tooLarge(message.length));
  });
  socket.on("error", (error) => {
    failure = error;
  });
  socket.on("close", (code) => {
    input.destroy();
    if (failure instanceof GatewayError && failure.details.httpStatus) return events.lost(failure);
    const what = hasOpened ? `its WebSocket closed with code ${code}` : `cannot open a WebSocket to ${client.url.host}`;
    const why = failure ? `${what}: ${messageOf(failure.cause ?? failure)}` : what;
    const reason = networkReason(failure) ?? "wrong_transport";
    events.lost(new GatewayError("unavailable", why, { reason, delivery: hasOpened ? "unknown" : "unsent" }));
  });

  return {
    streamPerRequest: false,
    ...serverInput(input, "frames", options, events),
    async close() {
      input.destroy();
      const closed = socket.readyState === WebSocket.CLOSED ? Promise.resolve() : once(socket, "close");
      socket.close();
      await waitFor(closed, CLOSE_MS);
      socket.terminate();
      await client.close();
    },
  };
}
