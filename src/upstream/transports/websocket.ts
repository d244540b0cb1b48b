import { Writable } from "node:stream";
import { WebSocket } from "undici";
import { waitFor } from "../../async/cancellation.ts";
import type { RemoteLaunch } from "../../config/servers.ts";
import { SMALL_BYTES } from "../../memory/heap.ts";
import { networkReason } from "../../net/reasons.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/reasons.ts";
import { HttpClient } from "./http-client.ts";
import { serverInput } from "./input.ts";
import {
  mostResultBytes,
  resultDropped,
  type Transport,
  type TransportEvents,
  type TransportOptions,
} from "./transport.ts";

const CLOSE_MS = 500;
const POLL_MS = 5;

/** A WebSocket as a stream of messages. It has no event for the moment when its buffer empties. */
function frames(socket: WebSocket): Writable {
  return new Writable({
    decodeStrings: false,
    write(message: string | Buffer, _, done) {
      const finish = (): void => {
        if (socket.bufferedAmount > SMALL_BYTES && socket.readyState === WebSocket.OPEN) setTimeout(finish, POLL_MS);
        else done();
      };
      socket.send(message.toString());
      finish();
    },
  });
}

/** One message in each WebSocket frame, under the subprotocol `mcp`. */
export function webSocketTransport(
  launch: RemoteLaunch,
  options: TransportOptions,
  events: TransportEvents,
): Transport {
  const client = new HttpClient(launch, options);
  const { url, net } = client;
  const [headers, dispatcher] = [net.headersFor(url, client.headers), net.dispatcherFor(url)];
  const socket = new WebSocket(url, { protocols: ["mcp"], headers, dispatcher });
  const closed = new Promise((resolve) => socket.addEventListener("close", resolve));
  const input = frames(socket);
  input.cork();
  let hasOpened = false;
  let cause = "";
  let reason: Reason = "wrong_transport";
  socket.binaryType = "arraybuffer";

  socket.onopen = () => {
    hasOpened = true;
    input.uncork();
  };
  socket.onmessage = ({ data }) => {
    const [size, limits] = [Buffer.byteLength(data), options.limits()];
    const message = typeof data === "string" ? data : Buffer.from(data);
    if (size <= mostResultBytes(limits)) return events.message(message.toString());
    events.dropped(message.slice(0, 200).toString(), message.slice(-200).toString(), resultDropped(size, limits));
  };
  socket.onerror = ({ error }) => {
    cause = messageOf(error?.cause ?? error ?? "");
    reason = networkReason(error) ?? reason;
  };
  socket.onclose = ({ code }) => {
    input.destroy();
    const what = hasOpened ? `its WebSocket closed with code ${code}` : `cannot open a WebSocket to ${url.host}`;
    events.lost(
      new GatewayError("unavailable", cause ? `${what}: ${cause}` : what, {
        reason,
        delivery: hasOpened ? "unknown" : "unsent",
      }),
    );
  };

  return {
    streamPerRequest: false,
    ...serverInput(input, "frames", options, events),
    async close() {
      input.destroy();
      socket.close();
      await waitFor(closed, CLOSE_MS);
      await client.close();
    },
  };
}
