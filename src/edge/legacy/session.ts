// The session of one legacy host, on any transport.

import type { Caller, Client, Host, Reply } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import type { Cancellation } from "../../lib/async.ts";
import { nextSlice } from "../../lib/async.ts";
import { lazy } from "../../lib/lazy.ts";
import { Reservation } from "../../lib/limiter.ts";
import { heapFor, SMALL_BYTES, TINY_BYTES } from "../../lib/memory.ts";
import type { Sendable } from "../../lib/outbox.ts";
import { checkMembers } from "../../pipeline/route.ts";
import { noRoomForReply, textBytes, weigh } from "../../protocol/bounds.ts";
import { digest } from "../../protocol/digest.ts";
import { LATEST_LEGACY_VERSION, LEGACY_VERSIONS, severity, TASKS_EXTENSION } from "../../protocol/eras.ts";
import { GatewayError, RPC } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { isObject, Json } from "../../protocol/json.ts";
import { FEATURES, LIST_BY_METHOD } from "../../protocol/lists.ts";
import type { Answer, Message, Request, Response } from "../../protocol/messages.ts";
import {
  errorAnswer,
  invalid,
  notificationText,
  responseData,
  responseText,
  textParam,
  wantsLog,
  withCode,
} from "../../protocol/messages.ts";
import { lacksCapability, missingCapability } from "../../protocol/questions.ts";
import type { Outlet } from "../requests.ts";
import { CAPABILITIES, memoryOwner, notifier, OpenRequests, reserveLasting, SERVER_INFO, serve } from "../requests.ts";
import { Subscriber } from "../subscriptions.ts";
import type { Ask } from "./rounds.ts";
import { HostQuestions, runRounds } from "./rounds.ts";
import type { HostTasks } from "./tasks.ts";

const loadTasks = lazy(() => import("./tasks.ts"));

const TASKS_VERSION = "2025-11-25";
const TASKS_CAPABILITY = { list: {}, cancel: {}, requests: { tools: { call: {} } } };

/** How many different notices are kept for a host whose stream is not open. */
const MAX_HELD_NOTICES = 32;
/** A lighter declaration is not counted, as `limits.sessions` bounds those. */
const USUAL_DECLARATION = 12_288;

const BATCHED_AT_ONCE = 4;
/** JSON-RPC batches were removed in 2025-06-18. */
const BATCH_VERSIONS = ["2025-03-26", "2024-11-05"];

export const batchRefused = (): GatewayError =>
  new GatewayError("invalid_request", "Invalid request: batches need a session of protocol version 2025-03-26");

const legacyResult = (body: Json = Json.empty): Reply => ({ kind: "result", body, era: "legacy" });

/** A legacy host cannot take a server's task handle, nor run a server's question as a task, whatever it declares. */
function withoutTasks(capabilities: unknown): JsonObject {
  if (!isObject(capabilities)) return {};
  const { tasks: _legacy, extensions, ...rest } = capabilities;
  if (!isObject(extensions)) return rest;
  const { [TASKS_EXTENSION]: _modern, ...others } = extensions;
  return { ...rest, extensions: others };
}

/** Holds what the host declared, its calls in flight, and the questions put to it. */
export class LegacySession implements Host {
  readonly id: string;
  readonly lifetime = "session";
  readonly session: string;
  readonly questions = new HostQuestions();
  version = LATEST_LEGACY_VERSION;
  /** Until a host sets a level it gets every message, as it would from an SDK server. */
  client: Client = { era: "legacy", capabilities: {}, logLevel: "debug" };
  #gateway: Gateway;
  /** Whether another replica may get its requests. That never happens on stdio or `/sse`. */
  #canMove: boolean;
  #subscriber: Subscriber;
  #requests = new OpenRequests();
  #stream: Outlet | undefined;
  /** Made for the first request about a task. */
  #tasks: HostTasks | undefined;
  /** Notices that wait for a stream. */
  #held: Set<string> | undefined;
  /** The memory for what the host declared, if that is large. */
  #declared: Reservation | undefined;

  constructor(gateway: Gateway, id: string, caller: Caller, canMove = false) {
    this.id = id;
    this.#canMove = canMove;
    this.session = digest(id).slice(0, 12);
    this.#gateway = gateway;
    this.#subscriber = new Subscriber(gateway, { ...caller, host: caller.host ?? this }, "legacy", (method, params) =>
      this.#announce(method, params),
    );
    this.closed.onCancel(() => this.#declared?.release());
  }

  get caller(): Caller {
    return this.#subscriber.caller;
  }

  /** The same principal may come with a new token, or with settings that a reload has changed. */
  set caller({ principal }: Caller) {
    if (principal !== this.caller.principal) this.#subscriber.caller = { ...this.caller, principal };
  }

  get isBusy(): boolean {
    return this.#requests.size > 0 || this.#stream !== undefined || this.#tasks?.isBusy === true;
  }

  /** A task lives in this process, where another replica could not find it. Without tasks, a host makes plain calls. */
  get #offersTasks(): boolean {
    return this.version === TASKS_VERSION && !this.#canMove;
  }

  get takesBatches(): boolean {
    return BATCH_VERSIONS.includes(this.version);
  }

  /** Fires when the session ends. */
  get closed(): Cancellation {
    return this.#subscriber.closed;
  }

  /** Sets or removes the stream for messages that belong to no call. */
  attach(stream: Outlet | undefined): void {
    this.#stream = stream;
    if (!stream) return;
    for (const text of this.#held ?? []) stream(text);
    this.#held = undefined;
  }

  /** Starts announcing list changes. A host that never lists, such as a hand-written one, is never sent any. */
  followLists(): void {
    this.#subscriber.follow(FEATURES);
  }

  /** Reserves the heap for what the host declared, which lasts as long as the session. Throws if there is no room. */
  reserveDeclared(text: string): void {
    // It is held both as values and as the text that modern servers are sent.
    const weight = weigh(text, 2);
    this.#declared?.release();
    const isCounted = weight > USUAL_DECLARATION && !this.closed.cancelled;
    this.#declared = isCounted ? reserveLasting(this.caller.principal, weight) : undefined;
  }

  notify(method: string, params: Json): void {
    if (method !== "notifications/message") this.#announce(method, params);
    else if (wantsLog(this.client, params)) this.#stream?.(notificationText(method, params));
  }

  async ask(method: string, params: Json): Promise<Answer | undefined> {
    const missing = missingCapability(method, params.value, this.client.capabilities);
    if (missing) return errorAnswer(new GatewayError("unknown_method", lacksCapability(missing)));
    if (!this.#stream) return undefined;
    const asked = this.questions.ask(method, params, this.#stream, this.#gateway.config.limits.questionTimeout);
    return asked.catch((error) => errorAnswer(GatewayError.from(error)));
  }

  /** Takes any message or batch, and gives what to send back, if anything. */
  async respond(input: Message | Message[], send: Outlet): Promise<Sendable | undefined> {
    if (Array.isArray(input))
      return this.takesBatches ? this.#respondToBatch(input, send) : responseText("null", errorAnswer(batchRefused()));
    const response = await this.#receive(input, send);
    return response && responseData(response.id, response);
  }

  /** Serves one request. Never throws; a cancelled request gets no reply. */
  async serve(request: Request, outlet: Outlet): Promise<Reply | undefined> {
    const { id, method } = request;
    const [cancellation, serial] = this.#requests.begin(id);
    const reply = await serve(this.#gateway, request, () => this.#dispatch(request, outlet, cancellation));
    this.#requests.end(serial);
    if (cancellation.cancelled) return undefined;
    if (!reply.failure) return reply;
    // This ends the call at a server that is still waiting for the answer to a question.
    cancellation.cancel();
    const isNotFound = reply.failure.code === "unknown_resource" && /^resources\/(read|subscribe)$/.test(method);
    return isNotFound ? withCode(reply, RPC.legacyResourceNotFound) : reply;
  }

  /** Takes a notification or an answer. Gives false for an answer or a cancellation that nobody here waits for. */
  accept(message: Message): boolean {
    if (message.kind === "result" || message.kind === "error") return this.questions.answered(message);
    if (message.kind !== "notification") return false;
    if (message.method === "notifications/cancelled") {
      // With no other replica to run it, an unknown call has simply ended.
      return this.#requests.cancel(message.params.members.get("requestId")) || !this.#canMove;
    }
    if (message.method === "notifications/roots/list_changed") {
      for (const upstream of this.#gateway.servers) upstream.rootsChanged(this);
    }
    return true;
  }

  close(): void {
    this.#stream = undefined;
    this.questions.abandon();
    this.#requests.cancelAll();
    this.#subscriber.close();
    this.#gateway.release(this);
  }

  async #receive(message: Message, send: Outlet): Promise<Response | undefined> {
    if (message.kind === "invalid") return { id: message.id, ...errorAnswer(message.error) };
    if (message.kind !== "request") return void this.accept(message);
    const reply = await this.serve(message, send);
    return reply && { id: message.id, kind: reply.kind, body: reply.body };
  }

  /** A batch's replies stay in memory until the last has come. One that finds no room there becomes an error. */
  async #respondToBatch(messages: Message[], send: Outlet): Promise<Sendable | undefined> {
    const reservation = new Reservation(heapFor(Infinity), memoryOwner(this.caller.principal, this.id));
    const keep = async (response: Response | undefined): Promise<Buffer[]> => {
      if (!response) return [];
      // Only the body is weighed, as writing the response would copy it even if it is then dropped.
      const { text } = response.body;
      // It is held both as text and as bytes.
      const hasRoom = text.length <= TINY_BYTES || reservation.grow(2 * textBytes(text));
      if (!hasRoom) return [Buffer.from(responseText(response.id, errorAnswer(noRoomForReply())))];
      // Each is encoded in a turn of its own, as encoding them all at the end would hold up other hosts.
      if (text.length > SMALL_BYTES) await nextSlice();
      return [Buffer.from(responseText(response.id, response))];
    };
    const kept = messages.map(async (message, at) => {
      // All in one turn, a long batch would hold up other hosts for as long as its calls take together.
      if (at >= BATCHED_AT_ONCE) await nextSlice();
      if (this.closed.cancelled) return [];
      const isInitialize = message.kind === "request" && message.method === "initialize";
      return this.#receive(isInitialize ? invalid(message.id, "initialize cannot be batched") : message, send).then(
        keep,
      );
    });
    try {
      const parts = (await Promise.all(kept)).flat().flatMap((part, at) => [Buffer.from(at === 0 ? "[" : ","), part]);
      return parts.length === 0 ? undefined : [...parts, Buffer.from("]")];
    } finally {
      reservation.release();
    }
  }

  #dispatch(request: Request, outlet: Outlet, cancellation: Cancellation): Reply | Promise<Reply> {
    const { id, method, params } = request;
    if (method === "initialize") return this.#initialize(params);
    if (method === "ping") return legacyResult();
    if (method === "resources/subscribe") return this.#subscribe(params);
    if (method === "resources/unsubscribe") {
      this.#subscriber.unwatch({ kind: "resourceSubscriptions", id: textParam(params, "uri") });
      return legacyResult();
    }
    if (method === "logging/setLevel") {
      if (severity(params.value.level) < 0)
        throw new GatewayError("invalid_params", "Invalid params: unknown log level");
      this.client = { ...this.client, logLevel: textParam(params, "level") };
      return legacyResult();
    }
    const { caller, client } = this;
    // A legacy call outlives a dropped response stream, and then sends its messages on the session's stream.
    const send: Outlet = (text) => outlet(text) || (this.#stream?.(text) ?? false);
    const isAboutTask = method === "tools/call" ? params.value.task != null : method.startsWith("tasks/");
    if (isAboutTask && this.#offersTasks)
      return loadTasks().then(({ HostTasks }) => {
        this.#tasks ??= new HostTasks(this.#gateway, this, (text) => this.#stream?.(text) ?? false);
        return this.#tasks.serve(request, send, cancellation);
      });
    const context = this.#gateway.pipeline.context();
    const notify = notifier(params, client, { caller, send, cancellation });
    const ask: Ask = (asked, question, asking) =>
      this.questions.ask(asked, question, send, this.#gateway.config.limits.questionTimeout, asking);
    const call = { requestId: id, method, params, caller, client, context, cancellation, notify };
    const reply = runRounds(this.#gateway, call, ask);
    if (!LIST_BY_METHOD.has(method)) return reply;
    return reply.then((list) => {
      this.followLists();
      return list;
    });
  }

  async #initialize(params: Json): Promise<Reply> {
    const requested = textParam(params, "protocolVersion");
    this.reserveDeclared(params.text);
    this.version = LEGACY_VERSIONS.includes(requested) ? requested : LATEST_LEGACY_VERSION;
    this.client = {
      ...this.client,
      capabilities: withoutTasks(params.value.capabilities),
      info: params.value.clientInfo,
    };
    await this.#gateway.views.settled(this.caller);
    const { instructions } = this.#gateway.views.for(this.caller);
    const capabilities = { ...CAPABILITIES, tasks: this.#offersTasks ? TASKS_CAPABILITY : undefined };
    return legacyResult(
      Json.of({ protocolVersion: this.version, capabilities, serverInfo: SERVER_INFO, instructions }),
    );
  }

  async #subscribe(params: Json): Promise<Reply> {
    // The pipeline gets only the URI, so a second `uri` in another letter case must be refused here.
    checkMembers(params.value);
    const uri = textParam(params, "uri");
    await this.#gateway.views.settled(this.caller);
    const refusal = await this.#subscriber.watch({ kind: "resourceSubscriptions", id: uri }, this.client);
    return refusal ?? legacyResult();
  }

  #announce(method: string, params?: Json): void {
    const text = notificationText(method, params);
    if (this.#stream?.(text)) return;
    this.#held ??= new Set();
    if (this.#held.size < MAX_HELD_NOTICES || !params) this.#held.add(text);
  }
}
