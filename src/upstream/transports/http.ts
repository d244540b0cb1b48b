import type { RemoteLaunch } from "../../config/servers.ts";
import { retryAfterMs } from "../../http/interceptors.ts";
import { type BodyReader, mergedHeaders, type ResponseHandler, readBody } from "../../http/request.ts";
import { CallMap, Deadline, waitFor } from "../../lib/async.ts";
import { Backoff } from "../../lib/backoff.ts";
import { joined } from "../../lib/outbox.ts";
import { MODERN_VERSION } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { encodeHeader } from "../../protocol/headers.ts";
import type { JsonData } from "../../protocol/json.ts";
import { parseMessage } from "../../protocol/messages.ts";
import { isEventStream, readEvents } from "./event-stream.ts";
import { decodedIfSmall, lostSession, mayWrite, RemoteClient } from "./remote.ts";
import type { Outgoing, Transport, TransportEvents, TransportOptions } from "./transport.ts";

const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const RECONNECT_MS = 1000;
/** How long to wait for what a session can do without: its GET stream, and the DELETE that ends it. */
const OPTIONAL_MS = 1000;
/** How long a response may stay open once nothing more is wanted of it. */
const LINGER_MS = 1000;
/** The longest wait for a server to take a notification, or before a stream is resumed. */
const DELIVERY_MS = 30_000;

/** One request's response. */
interface Stream {
  id: number;
  lastEventId?: string;
  retryMs?: number;
  isAnswered?: boolean;
  abandon?(): void;
}

/** Streamable HTTP in both eras. */
export class HttpTransport implements Transport {
  readonly streamPerRequest = true;
  #client: RemoteClient;
  #events: TransportEvents;
  #requests = new CallMap<Stream>();
  #notifications: NotificationStream;
  /** The legacy session's headers. */
  #session: Record<string, string> = {};
  #lingerTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(launch: RemoteLaunch, options: TransportOptions, events: TransportEvents) {
    this.#client = new RemoteClient(launch, options);
    this.#events = events;
    this.#notifications = new NotificationStream(this.#client, this.#session, events);
  }

  send({ text, era, id, method, headers: mirrored }: Outgoing): Promise<void> | undefined {
    const headers = mergedHeaders(POST_HEADERS, era === "legacy" ? this.#session : mirrored);
    if (era === "modern") {
      headers["mcp-protocol-version"] = MODERN_VERSION;
      headers["mcp-method"] = encodeHeader(method ?? "");
    }
    if (id === undefined) return this.#deliver("POST", headers, joined(text));
    const stream: Stream = { id };
    this.#requests.add(id, stream);
    const start: ResponseHandler["start"] = (status, { "content-type": type, "mcp-session-id": session }) => {
      if (method === "initialize" && status < 300 && typeof session === "string")
        this.#session["mcp-session-id"] = session;
      if (status < 300 && isEventStream(type)) return this.#readStream(stream);
      return readBody(this.#client.bounds(), (bytes) => {
        const body = decodedIfSmall(bytes);
        this.#requests.delete(id);
        if (!isAnswer(status, body))
          return this.#refused(id, status, String(body), era === "legacy" && method !== "initialize");
        this.#events.message(body, id);
        // This does nothing if the body held the answer.
        this.#events.failed(id, NO_ANSWER);
      });
    };
    const error = (cause: GatewayError): void => this.#interrupted(stream, cause);
    stream.abandon = this.#client.request(
      {
        method: "POST",
        headers,
        body: joined(text),
        mayWrite: mayWrite(method),
        isStream: method === "subscriptions/listen",
      },
      { start, error },
    );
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
    this.#lingerTimer ??= setTimeout(() => {
      this.#lingerTimer = undefined;
      for (const [open, { isAnswered }] of this.#requests.entries()) if (isAnswered) this.abandon(open);
    }, LINGER_MS);
  }

  negotiated(version: string): void {
    this.#session["mcp-protocol-version"] = version;
  }

  initialized(): Promise<void> {
    return waitFor(this.#notifications.open(), OPTIONAL_MS);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#lingerTimer);
    this.#notifications.close();
    for (const stream of this.#requests.values()) stream.abandon?.();
    if (this.#session["mcp-session-id"]) await waitFor(this.#deliver("DELETE", this.#session), OPTIONAL_MS);
    await this.#client.close();
  }

  /** Sends what needs no answer. */
  #deliver(method: "POST" | "DELETE", headers: Record<string, string>, body?: JsonData): Promise<void> {
    return new Promise((resolve) => {
      const deadline = new Deadline(DELIVERY_MS, () => resolve(abandon()));
      const end = (): void => resolve(deadline.clear());
      const abandon = this.#client.request(
        { method, headers, body, isBackground: true },
        { start: () => this.#client.readText(end), error: end },
      );
    });
  }

  #readStream(stream: Stream): BodyReader {
    return readEvents(this.#client.bounds(), {
      event: ({ id, event, data }) => {
        // A server of the older transport may open its stream whatever the method.
        if (event === "endpoint" && !stream.isAnswered) {
          stream.abandon?.();
          return this.#fail(stream.id, OLDER_TRANSPORT);
        }
        if (id) stream.lastEventId = id;
        if (data) this.#events.message(data, stream.id);
      },
      retry: (ms) => {
        stream.retryMs = Math.min(ms, DELIVERY_MS);
      },
      end: () => this.#interrupted(stream, NO_ANSWER),
    });
  }

  /** A stream has ended. A legacy server may do that on purpose, and expects it to be resumed by a GET. */
  #interrupted(stream: Stream, error: GatewayError): void {
    const { id } = stream;
    if (stream.isAnswered) this.#requests.delete(id);
    if (this.#isClosed || !this.#requests.get(id)) return;
    const unreachable = error.details.delivery === "unsent";
    if (unreachable) this.#events.lost(error);
    const resumable = stream.lastEventId !== undefined && "mcp-protocol-version" in this.#session;
    if (unreachable || !resumable || error.code === "limit") {
      this.#fail(id, resumable && unreachable ? NO_ANSWER : error);
    } else {
      const timer = setTimeout(() => this.#resume(stream), stream.retryMs ?? RECONNECT_MS);
      stream.abandon = () => clearTimeout(timer);
    }
  }

  #resume(stream: Stream): void {
    const lastEventId = encodeHeader(stream.lastEventId ?? "");
    const headers = { ...this.#session, accept: "text/event-stream", "last-event-id": lastEventId };
    const start: ResponseHandler["start"] = (status, received) =>
      status === 200 && isEventStream(received["content-type"])
        ? this.#readStream(stream)
        : this.#client.readText(() => this.#fail(stream.id, NO_ANSWER));
    const error = (cause: GatewayError): void => this.#interrupted(stream, cause);
    stream.abandon = this.#client.request({ method: "GET", headers, isBackground: true }, { start, error });
  }

  #refused(id: number, status: number, body: string, inSession: boolean): void {
    const lost = inSession && lostSession(status, body, "mcp-session-id" in this.#session);
    if (lost) this.#events.lost(lost);
    const message = parseMessage(body);
    const isOwnError = !Array.isArray(message) && message.kind === "error" && message.id === String(id);
    // The server's own words reach the host, unless the call is going to be sent again.
    if (lost && (!isOwnError || lost.details.delivery === "unsent")) this.#fail(id, lost);
    else if (isOwnError && status !== 401) this.#events.message(body, id);
    else this.#fail(id, this.#client.failure(status, body));
  }

  #fail(id: number, error: GatewayError): void {
    this.#requests.delete(id);
    this.#events.failed(id, error);
  }
}

/** An error with a null id is a refusal of the request as a whole, even where it comes with 200. */
function isAnswer(status: number, body: JsonData): boolean {
  if (status !== 200) return status < 300 && body.includes('"jsonrpc"');
  const message = body.length < 2000 && body.includes('"error"') && parseMessage(String(body));
  return !message || Array.isArray(message) || message.kind !== "error" || message.id !== "null";
}

const NO_ANSWER = new GatewayError("unavailable", "it ended its response without an answer", {
  reason: "wrong_transport",
  delivery: "unknown",
});

const OLDER_TRANSPORT = new GatewayError("unavailable", "it answers as a server of the older SSE transport does", {
  reason: "wrong_transport",
});

const PING = '{"jsonrpc":"2.0","id":0,"method":"ping"}';
/** After this many failed connections in a row, a ping finds out whether the whole server is gone. */
const MAX_CONNECT_FAILURES = 3;

/** A legacy session's optional GET stream. It is opened again whenever it ends, and its failure ends no live session. */
class NotificationStream {
  #client: RemoteClient;
  #session: Record<string, string>;
  #events: TransportEvents;
  #backoff = new Backoff();
  #lastEventId: string | undefined;
  #hasOpened = false;
  /** Set while notifications may be getting lost. */
  #hasGap = false;
  #connectFailures = 0;
  #timer: NodeJS.Timeout | undefined;
  #abandonGet: (() => void) | undefined;
  #abandonPing: (() => void) | undefined;
  #isClosed = false;

  constructor(client: RemoteClient, session: Record<string, string>, events: TransportEvents) {
    this.#client = client;
    this.#session = session;
    this.#events = events;
  }

  /** Resolves when the server has responded. */
  open(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const headers: Record<string, string> = { ...this.#session, accept: "text/event-stream" };
    if (this.#lastEventId) headers["last-event-id"] = encodeHeader(this.#lastEventId);
    this.#backoff.begin();
    return new Promise((responded) => {
      const start: ResponseHandler["start"] = (status, { "content-type": type, "retry-after": wait }) => {
        responded();
        this.#connectFailures = 0;
        if (status !== 200 || !isEventStream(type))
          return this.#client.readText(() => this.#refused(status, retryAfterMs(status, wait)));
        if (this.#hasGap) this.#events.missed();
        [this.#hasOpened, this.#hasGap] = [true, false];
        return readEvents(this.#client.bounds(), {
          event: ({ id, data }) => {
            if (id) this.#lastEventId = id;
            if (!data) return;
            this.#backoff.reset();
            this.#events.message(data);
          },
          retry: (ms) => {
            this.#backoff.firstMs = ms;
          },
          end: () => this.#reopen(),
        });
      };
      const error = (cause: GatewayError): void => {
        responded();
        const isUnreachable = cause.details.delivery === "unsent";
        this.#hasGap ||= isUnreachable;
        if (isUnreachable && ++this.#connectFailures >= MAX_CONNECT_FAILURES) this.#checkSession();
        // A redirect or a challenge at the first try means that the server offers no such stream.
        if (this.#hasOpened || cause.details.httpStatus === undefined) this.#reopen();
      };
      const request = { method: "GET", headers, isBackground: true, isStream: true };
      this.#abandonGet = this.#client.request(request, { start, error });
    });
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#abandonGet?.();
    this.#abandonPing?.();
  }

  #refused(status: number, waitMs: number): void {
    const isTemporary = [408, 409, 429].includes(status) || status > 501;
    // A lasting refusal at the first try means that the server offers no such stream.
    if (!this.#hasOpened && !isTemporary) return;
    this.#hasGap = true;
    if (!isTemporary) {
      // The server may have forgotten either the event id or the session.
      this.#lastEventId = undefined;
      this.#checkSession();
    }
    if (status !== 405) this.#reopen(waitMs);
  }

  #reopen(minMs = 0): void {
    const delay = Math.max(this.#backoff.next(), minMs, this.#client.pause.leftMs);
    this.#timer = setTimeout(() => this.open(), delay);
  }

  /** Only the answer to a POST tells whether the session lives. */
  #checkSession(): void {
    const headers = { ...this.#session, ...POST_HEADERS };
    const start: ResponseHandler["start"] = (status) =>
      this.#client.readText((body) => {
        const lost = status >= 400 && lostSession(status, body, "mcp-session-id" in headers);
        if (lost) this.#events.lost(lost);
      });
    const error = (cause: GatewayError): void => {
      if (cause.details.delivery === "unsent") this.#events.lost(cause);
    };
    this.#abandonPing?.();
    this.#abandonPing = this.#client.request({ method: "POST", headers, body: PING }, { start, error });
  }
}
