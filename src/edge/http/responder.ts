// One HTTP exchange with a host: reading its JSON-RPC, and writing the response within the memory for buffers.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Caller, Reply } from "../../call.ts";
import type { Limits } from "../../config/schema.ts";
import { Cancellation, endOfTurn } from "../../lib/async.ts";
import { Reservation } from "../../lib/limiter.ts";
import { buffers, Collector, SMALL_BYTES } from "../../lib/memory.ts";
import { bytesIn, inParts, joined, Outbox, type Sendable, surround } from "../../lib/outbox.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { errorAnswer, type Id, isExpendable, responseData, responseText } from "../../protocol/messages.ts";
import { type Admitted, admit, maxRequestBytes, type Outlet, requestDropped, unsentReply } from "../requests.ts";

const STREAM_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};
/** A host that stalls with this much of an open stream unread is dropped. */
const MAX_UNREAD_BYTES = 8 * 2 ** 20;
/** A host is also dropped if it reads nothing for this long, however little waits. */
const MAX_STALL_MS = 60_000;

const event = (message: Sendable): Sendable => surround("event: message\ndata: ", message, "\n\n");

type Headers = Record<string, string>;

/** As a flat list, which Node reads faster than an object. */
function jsonHeaders(text: Sendable, more?: Headers): string[] {
  const length = String(bytesIn(text));
  const list = ["content-type", "application/json", "content-length", length];
  for (const name in more) list.push(name, more[name] ?? "");
  return list;
}

/** One HTTP response. It is plain JSON, unless something must be sent before the answer and turns it into a stream. */
export class Responder {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Fires if the host hangs up before the response is complete. */
  readonly hangUp = new Cancellation();
  /** The JSON-RPC id to answer with, once the request has been read. */
  id: Id = "null";
  /** Set once the request is authenticated. */
  caller: Caller | undefined;
  /** Set while the host waits for an answer, which a keep-alive may then turn into a stream. */
  isWaiting = false;
  /** Whose share of memory the request and its answer use. */
  owner = "";
  maxUnreadBytes = MAX_UNREAD_BYTES;
  #isStreaming = false;
  #wasQuiet = false;
  #isFinished = false;
  /** Made only for a stream or a large answer. */
  #outbox: Outbox | undefined;

  constructor(request: IncomingMessage, response: ServerResponse) {
    this.request = request;
    this.response = response;
  }

  get #canStream(): boolean {
    const { accept = "*/*" } = this.request.headers;
    return this.#isStreaming || accept.includes("text/event-stream") || accept.includes("*/*");
  }

  get #isOpen(): boolean {
    return !this.#isFinished && !this.response.writableEnded && !this.response.destroyed;
  }

  /** When memory is short, progress and logs are dropped, to leave room for questions and answers. */
  send: Outlet = (text) => !(this.#outbox?.isOverdrawn && isExpendable(text)) && this.write(event(text));

  /** Writes to the event stream, opening it if need be. Says whether that was possible. */
  write(frame: Sendable): boolean {
    return this.#openStream() && this.#openOutbox().offer(frame);
  }

  #openStream(): boolean {
    if (!this.#isOpen || !this.#canStream) return false;
    if (!this.#isStreaming) this.response.writeHead(200, STREAM_HEADERS);
    this.#isStreaming = true;
    this.#wasQuiet = false;
    return true;
  }

  /** Called at intervals. Proxies and HTTP clients give up on a response that stays silent. */
  keepAlive(): void {
    if (this.#wasQuiet && (this.isWaiting || this.#isStreaming)) this.write(": keep-alive\n\n");
    this.#wasQuiet = true;
  }

  reply(reply: Reply, status: number): void {
    this.finish(status, responseData(this.id, reply), reply.headers);
  }

  refuse(error: GatewayError, headers?: Headers): void {
    this.finish(error.status === 200 ? 500 : error.status, responseText(this.id, errorAnswer(error)), headers);
  }

  refuseMethod(allow: string, advice: string): void {
    this.refuse(new GatewayError("method_not_allowed", advice), { allow });
  }

  /** Ends the response, with a JSON body or a last event if there is `text`. */
  finish(status: number, text?: Sendable, headers?: Headers): void {
    const { response } = this;
    if (!this.#isOpen) return;
    this.#isFinished = true;
    if (this.#isStreaming) {
      const outbox = this.#openOutbox();
      if (text && !outbox.offer(event(text))) outbox.forceWrite(event(unsentReply(text)));
      this.#endWhenSent(outbox);
    } else if (text === undefined) response.writeHead(status, headers).end();
    else if ((typeof text === "string" ? text.length : bytesIn(text)) <= SMALL_BYTES) {
      // `end(text)` would add an empty chunk, and so take the slower way of a vectored write.
      response.writeHead(status, jsonHeaders(text, headers)).cork();
      response.write(joined(text));
      response.uncork();
      response.end();
    } else {
      // The listeners hold the call and its result, which would stay in memory for as long as a slow host reads.
      this.hangUp.forget();
      const outbox = this.#openOutbox();
      const body = inParts(outbox.hasRoomFor(text) ? text : unsentReply(text));
      response.writeHead(status, jsonHeaders(body, headers));
      outbox.forceWrite(body);
      this.#endWhenSent(outbox);
    }
  }

  #endWhenSent(outbox: Outbox): void {
    const { response } = this;
    outbox.whenEmpty(() => {
      if (response.destroyed) return;
      response.end();
      if (outbox.isBehind) response.setTimeout(MAX_STALL_MS, () => response.destroy());
    });
  }

  #openOutbox(): Outbox {
    this.#outbox ??= new Outbox(this.response, {
      owner: this.owner,
      evict: () => this.response.destroy(),
      stalled: (idleMs) => {
        const isPilingUp = !this.#isFinished && (this.#outbox?.size ?? 0) > this.maxUnreadBytes;
        if (!isPilingUp && idleMs < MAX_STALL_MS) return;
        this.response.destroy();
        // A response that waits behind another on its connection never says that it has closed.
        this.#outbox?.close();
      },
    });
    return this.#outbox;
  }
}

const cutShort = (cause: unknown): GatewayError =>
  new GatewayError("invalid_request", "The request was cut short", { cause });

/** Only bytes that have come count against `owner`, so a slow upload reserves nothing. */
function collect(request: IncomingMessage, owner: string, limits: Limits): Promise<Admitted> {
  return new Promise((resolve, reject) => {
    if (request.destroyed) throw cutShort(request.errored);
    const maxBytes = maxRequestBytes(limits);
    let body: Collector | undefined = new Collector(new Reservation(buffers.fromHosts, owner));
    const fail = (error: GatewayError): void => {
      body?.clear();
      body = undefined;
      reject(error);
    };
    request.on("data", (chunk: Buffer) => {
      if (body && (!body.add(chunk) || body.size > maxBytes)) fail(requestDropped(body.size, limits));
    });
    request.on("end", () => body && resolve(admit(body.take(), owner, limits)));
    request.on("error", (cause) => fail(cutShort(cause)));
  });
}

/** Takes all that has arrived. In Node 26, `read()` gives one chunk at a time. */
function buffered(request: IncomingMessage): Buffer {
  const chunks: Buffer[] = [];
  while (request.readableLength > 0) chunks.push(request.read());
  return (chunks.length === 1 && chunks[0]) || Buffer.concat(chunks);
}

/** Reads the JSON-RPC in a POST. One that is too large is refused as soon as that is known. */
export function readPosted(request: IncomingMessage, owner: string, limits: Limits): Promise<Admitted> {
  const { "content-type": type = "", "content-length": declared } = request.headers;
  // A browser lets any page post other types without a CORS preflight.
  if (!/^application\/json\s*(;|$)/i.test(type))
    throw new GatewayError("media_type", "Content-Type must be application/json");
  const maxBytes = maxRequestBytes(limits);
  if (Number(declared) > maxBytes) throw requestDropped(Number(declared), limits);
  // A small body has come by the end of the turn. Taking it whole saves a stream's listeners and events.
  return endOfTurn().then(() =>
    request.complete && request.readableLength <= maxBytes
      ? admit(buffered(request), owner, limits)
      : collect(request, owner, limits),
  );
}
