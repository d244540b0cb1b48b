import { CallMap } from "../../async/call-map.ts";
import { waitFor } from "../../async/cancellation.ts";
import { Deadline } from "../../async/deadline.ts";
import type { RemoteLaunch } from "../../config/servers.ts";
import { MODERN_VERSION } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { encodeHeader } from "../../protocol/headers.ts";
import { parseMessage } from "../../protocol/messages.ts";
import { isEventStream, readEvents, readText } from "./bodies.ts";
import { type BodyReader, HttpClient, type ResponseHandler, statusFailure } from "./http-client.ts";
import type { Outgoing, Transport, TransportEvents, TransportOptions } from "./transport.ts";

const RECONNECT_MS = 1000;
const COURTESY_MS = 1000;
/** How long a response may stay open once nothing more is wanted of it. */
const LINGER_MS = 1000;
const DELIVERY_MS = 30_000;

/** One of the server's streams: a request's, or without `id` the legacy GET stream. */
interface Stream {
  id?: number;
  lastEventId?: string;
  retryMs?: number;
  isAnswered?: boolean;
  abandon?(): void;
}

/** Streamable HTTP in both eras. */
export class HttpTransport implements Transport {
  readonly streamPerRequest = true;
  #client: HttpClient;
  #options: TransportOptions;
  #events: TransportEvents;
  #requests = new CallMap<number, Stream>();
  #notices: Stream = {};
  /** The legacy session's headers. */
  #session: Record<string, string> = {};
  #reaper: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(launch: RemoteLaunch, options: TransportOptions, events: TransportEvents) {
    this.#client = new HttpClient(launch, options);
    this.#options = options;
    this.#events = events;
  }

  send({ text, era, id, method, headers: mirrored }: Outgoing): Promise<void> | undefined {
    const headers: Record<string, string> = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      ...(era === "legacy" ? this.#session : mirrored),
    };
    if (era === "modern") {
      headers["mcp-protocol-version"] = MODERN_VERSION;
      headers["mcp-method"] = encodeHeader(method ?? "");
    }
    if (id === undefined) return this.#deliver("POST", headers, text);
    const stream: Stream = { id };
    this.#requests.set(id, stream);
    const start: ResponseHandler["start"] = (status, { "content-type": type, "mcp-session-id": session }) => {
      if (method === "initialize" && typeof session === "string") this.#session["mcp-session-id"] = session;
      if (status === 200 && isEventStream(type)) return this.#readStream(stream);
      return readText(this.#options, (body) => {
        this.#requests.delete(id);
        if (status !== 200) return this.#refused(id, status, body, era === "legacy" && method !== "initialize");
        this.#events.message(body, id);
        this.#events.failed(id, NO_ANSWER);
      });
    };
    const error = (cause: GatewayError): void => this.#interrupted(stream, cause);
    stream.abandon = this.#client.request({ method: "POST", headers, body: text }, { start, error });
    return undefined;
  }

  abandon(id: number): void {
    this.#requests.delete(id)?.abandon?.();
  }

  /** A server should now end the stream. One that never does would cost a socket for every call. */
  answered(id: number): void {
    const stream = this.#requests.get(id);
    if (!stream) return;
    stream.isAnswered = true;
    this.#reaper ??= setTimeout(() => {
      this.#reaper = undefined;
      for (const [open, { isAnswered }] of this.#requests.entries()) if (isAnswered) this.abandon(open);
    }, LINGER_MS);
  }

  negotiated(version: string): void {
    this.#session["mcp-protocol-version"] = version;
  }

  initialized(): Promise<void> {
    return waitFor(this.#get(this.#notices), COURTESY_MS);
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#reaper);
    for (const stream of [this.#notices, ...this.#requests.values()]) stream.abandon?.();
    if (this.#session["mcp-session-id"]) await waitFor(this.#deliver("DELETE", this.#session), COURTESY_MS);
    await this.#client.close();
  }

  /** Sends what needs no answer. */
  #deliver(method: "POST" | "DELETE", headers: Record<string, string>, body?: string): Promise<void> {
    return new Promise((resolve) => {
      const deadline = new Deadline(DELIVERY_MS, () => resolve(abandon()));
      const end = (): void => resolve(deadline.clear());
      const abandon = this.#client.request(
        { method, headers, body },
        { start: () => ({ data() {}, end }), error: end },
      );
    });
  }

  #readStream(stream: Stream): BodyReader {
    return readEvents(this.#options, {
      event: ({ id, data }) => {
        if (id) stream.lastEventId = id;
        if (data) this.#events.message(data, stream.id);
      },
      retry: (ms) => {
        // Zero would spin, and a timer takes a huge number as zero.
        stream.retryMs = Math.min(Math.max(ms, 20), DELIVERY_MS);
      },
      end: () => this.#interrupted(stream, NO_ANSWER),
    });
  }

  /** A stream has ended. A legacy server may do that on purpose, and expects it to be resumed by a GET. */
  #interrupted(stream: Stream, error: GatewayError): void {
    const { id } = stream;
    if (id !== undefined && stream.isAnswered) this.#requests.delete(id);
    if (this.#closed || (id !== undefined && !this.#requests.get(id))) return;
    const unreachable = error.details.delivery === "unsent";
    if (unreachable) this.#events.lost(error);
    const resumable = stream.lastEventId !== undefined && "mcp-protocol-version" in this.#session;
    if (id !== undefined && (unreachable || !resumable || error.code === "limit")) {
      this.#fail(id, resumable && unreachable ? NO_ANSWER : error);
    } else if (!unreachable) {
      const timer = setTimeout(() => this.#get(stream), stream.retryMs ?? RECONNECT_MS);
      stream.abandon = () => clearTimeout(timer);
    }
  }

  /** Opens the stream of notices, or resumes any stream. Resolves when the server has responded. */
  #get(stream: Stream): Promise<void> {
    const isFirst = stream.abandon === undefined;
    const headers: Record<string, string> = { ...this.#session, accept: "text/event-stream" };
    if (stream.lastEventId) headers["last-event-id"] = encodeHeader(stream.lastEventId);
    return new Promise((responded) => {
      const start: ResponseHandler["start"] = (status, received) => {
        responded();
        if (status === 200 && isEventStream(received["content-type"])) return this.#readStream(stream);
        return readText(this.#options, (body) => {
          if (stream.id !== undefined) this.#fail(stream.id, NO_ANSWER);
          // A server that never gave this stream has none. One that now refuses it may have missed changes to tell.
          else if (!isFirst) this.#events.lost(statusFailure(status, body));
        });
      };
      const error = (cause: GatewayError): void => {
        responded();
        this.#interrupted(stream, cause);
      };
      stream.abandon = this.#client.request({ method: "GET", headers }, { start, error });
    });
  }

  #refused(id: number, status: number, body: string, inSession: boolean): void {
    // The specification says 404 for a forgotten session, but many servers say 400.
    const forgotten =
      status === 404 ? "mcp-session-id" in this.#session : status === 400 && /session|not initiali/i.test(body);
    if (inSession && forgotten) {
      const error = new GatewayError("unavailable", "it has forgotten the session", { delivery: "unsent" });
      this.#events.lost(error);
      return void this.#fail(id, error);
    }
    const message = parseMessage(body);
    const isOwnError = !Array.isArray(message) && message.kind === "error" && message.id === String(id);
    if (isOwnError && status !== 401) this.#events.message(body, id);
    else this.#fail(id, statusFailure(status, body));
  }

  #fail(id: number, error: GatewayError): void {
    this.#requests.delete(id);
    this.#events.failed(id, error);
  }
}

const NO_ANSWER = new GatewayError("unavailable", "it ended its response without an answer", {
  reason: "wrong_transport",
  delivery: "unknown",
});
