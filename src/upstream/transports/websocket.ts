import { WebSocket } from "undici";
import { waitFor } from "../../async/cancellation.ts";
import type { RemoteLaunch } from "../../config/servers.ts";
import { networkReason } from "../../net/reasons.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { guessId } from "../../protocol/messages.ts";
import type { Reason } from "../../protocol/reasons.ts";
import { HttpClient } from "./http-client.ts";
import {
  notReading,
  resultTooLarge,
  type Transport,
  type TransportEvents,
  type TransportOptions,
} from "./transport.ts";

const CLOSE_MS = 500;

/** One message in each WebSocket frame, under the subprotocol `mcp`. */
export function webSocketTransport(
  launch: RemoteLaunch,
  options: TransportOptions,
  events: TransportEvents,
): Transport {
  const client = new HttpClient(launch, options);
  const { url, headers, dispatcher } = client;
  const socket = new WebSocket(url, { protocols: ["mcp"], headers, dispatcher });
  const closed = new Promise((resolve) => socket.addEventListener("close", resolve));
  let early: string[] | undefined = [];
  let cause = "";
  let reason: Reason = "wrong_transport";
  socket.binaryType = "arraybuffer";

  socket.onopen = () => {
    for (const text of early ?? []) socket.send(text);
    early = undefined;
  };
  socket.onmessage = ({ data }) => {
    const text = typeof data === "string" ? data : Buffer.from(data).toString();
    if (Buffer.byteLength(text) <= options.limits().resultSize) return events.message(text);
    events.failed(Number(guessId(text.slice(0, 200), text.slice(-200))), resultTooLarge(options.limits()));
  };
  socket.onerror = ({ error }) => {
    cause = messageOf(error?.cause ?? error ?? "");
    reason = networkReason(error) ?? reason;
  };
  socket.onclose = ({ code }) => {
    const what = early ? `cannot open a WebSocket to ${url.host}` : `its WebSocket closed with code ${code}`;
    events.lost(
      new GatewayError("unavailable", cause ? `${what}: ${cause}` : what, {
        reason,
        delivery: early ? "unsent" : "unknown",
      }),
    );
  };

  return {
    streamPerRequest: false,
    send({ text, id }) {
      if (early) early.push(text);
      else if (socket.bufferedAmount <= options.limits().requestSize) socket.send(text);
      else if (id !== undefined) events.failed(id, notReading());
    },
    async close() {
      socket.close();
      await waitFor(closed, CLOSE_MS);
      await client.close();
    },
  };
}
