// What every edge does with a host's request: finds memory for it, counts it, and passes its progress back.

import type { Call, Caller, Client, Principal, Reply } from "../call.ts";
import type { Limits } from "../config/schema.ts";
import type { Gateway } from "../gateway.ts";
import { CallMap, Cancellation } from "../lib/async.ts";
import { formatSize } from "../lib/format.ts";
import { Reservation } from "../lib/limiter.ts";
import { buffers, heapFor, MAX_WEIGHT, SMALL_BYTES, TINY_BYTES } from "../lib/memory.ts";
import { joined, type Sendable } from "../lib/outbox.ts";
import { PRODUCT } from "../lib/product.ts";
import {
  MAX_MESSAGE_BYTES,
  messageTooHeavy,
  noRoomForMessage,
  noRoomForReply,
  REQUEST_COPIES,
  weigh,
} from "../protocol/bounds.ts";
import { APPS_EXTENSION, SKILLS_EXTENSION } from "../protocol/eras.ts";
import { GatewayError } from "../protocol/errors.ts";
import {
  dig,
  elements,
  type Json,
  type JsonData,
  measureEnvelope,
  members,
  nestsDeeperThan,
  quote,
} from "../protocol/json.ts";
import {
  ANONYMOUS,
  errorAnswer,
  failureReply,
  type Id,
  type Invalid,
  invalid,
  type Message,
  notificationText,
  overlongBatch,
  parseMessage,
  type Request,
  responseText,
  START_PROGRESS,
  unparsed,
  wantsLog,
} from "../protocol/messages.ts";
import { skeletonOf } from "../protocol/skeleton.ts";

/** How long a large message waits for room. */
const WAIT_MS = 10_000;
/** The gateway reads, copies and quotes what is outside a message's arguments and answers. The longest batch fits. */
const MAX_ENVELOPE = { members: 10_000, length: 2 ** 20 };
/** An id or a progress token is repeated in each notification of its request. */
const MAX_ID_LENGTH = TINY_BYTES;

export interface Admitted {
  message: Message | Message[];
  /** To be released once the message has been served. */
  reservation?: Reservation;
}

/** Whose share of memory a host uses. Hosts without a credential are told apart by their sessions. */
export const memoryOwner = (principal: Principal, sessionId: unknown): string =>
  principal === ANONYMOUS && typeof sessionId === "string" ? `session ${sessionId}` : principal.id;

/** Reserves the heap for what outlasts a request, such as a subscription. Throws if there is no room. */
export function reserveLasting({ id }: Principal, weight: number): Reservation {
  // This has an owner of its own, so that subscriptions cannot use up the share of the caller's requests.
  const reservation = new Reservation(heapFor(Infinity), `kept for ${id}`);
  if (!reservation.grow(weight)) throw noRoomForMessage();
  return reservation;
}

export const maxRequestBytes = ({ requestSize }: Limits): number => Math.min(requestSize, MAX_MESSAGE_BYTES);

/** Why a message of this size was dropped before it was whole. */
export function requestDropped(size: number, { requestSize }: Limits): GatewayError {
  if (size > requestSize)
    return new GatewayError("too_large", `The message is larger than limits.requestSize (${formatSize(requestSize)})`);
  return size > MAX_MESSAGE_BYTES ? messageTooHeavy() : noRoomForMessage();
}

export const requestOf = (message: Message | Message[]): Request | undefined =>
  !Array.isArray(message) && message.kind === "request" ? message : undefined;

/** Parses what a host sent, unless it is nested so deeply that parsing alone would hurt. */
function readMessage(text: string, nesting: number): Message | Message[] {
  if (nestsDeeperThan(text, nesting)) {
    const why = `The message is nested deeper than limits.nesting (${nesting})`;
    return unparsed(text, new GatewayError("invalid_request", why));
  }
  const parsed = parseMessage(text);
  if (text.length <= MAX_ID_LENGTH) return parsed;
  return Array.isArray(parsed) ? parsed.map(withShortIds) : withShortIds(parsed);
}

function withShortIds(message: Message): Message {
  if (message.kind !== "request") return message;
  const { id, params } = message;
  const token = dig(params.value, "_meta", "progressToken") ?? "";
  if (id.length <= MAX_ID_LENGTH && quote(token).length <= MAX_ID_LENGTH) return message;
  return invalid(id, `an id or a progress token may have at most ${MAX_ID_LENGTH} characters`);
}

function refusalOf(text: string, weight: number): Invalid | undefined {
  if (weight > MAX_WEIGHT) return unparsed(text, messageTooHeavy());
  const { members, length } = measureEnvelope(text, MAX_ENVELOPE.members);
  if (members <= MAX_ENVELOPE.members && length <= MAX_ENVELOPE.length) return undefined;
  const why = `Outside its arguments, a message may have at most ${MAX_ENVELOPE.members} members and ${formatSize(MAX_ENVELOPE.length)}; put bulk data in arguments`;
  return unparsed(text, new GatewayError("invalid_request", why));
}

/**
 * Admits a request whose arguments are mostly long strings, which stay bytes. For any other message it gives nothing,
 * and so it does if there is a fault or no room, which the usual way then deals with.
 */
function admitBytes(bytes: Buffer, owner: string, nesting: number): Admitted | undefined {
  const skeleton = skeletonOf(bytes);
  if (!skeleton) return undefined;
  const { text, long } = skeleton;
  const weight = weigh(text, REQUEST_COPIES) + long.textBytes * REQUEST_COPIES;
  const reservation = new Reservation(heapFor(weight), owner);
  if (refusalOf(text, weight) || !reservation.grow(weight)) return undefined;
  const request = requestOf(readMessage(text, nesting));
  if (request && long.areAllIn(request.params.members.get("arguments") ?? ""))
    return { message: { ...request, params: request.params.withLongStrings(long) }, reservation };
  reservation.release();
  return undefined;
}

/** Parses a message within its sender's share of the heap. One that is refused comes back as `invalid`. */
export function admit(data: JsonData, owner: string, { nesting }: Limits): Admitted | Promise<Admitted> {
  const asBytes = typeof data !== "string" && data.length > SMALL_BYTES && admitBytes(data, owner, nesting);
  if (asBytes) return asBytes;
  const text = data.toString();
  if (text.length <= TINY_BYTES) return { message: readMessage(text, nesting) };
  const overlong = overlongBatch(text);
  if (overlong) return { message: overlong };
  const weight = weigh(text, REQUEST_COPIES);
  const refusal = refusalOf(text, weight);
  if (refusal) return { message: refusal };
  const reservation = new Reservation(heapFor(weight), owner);
  if (reservation.grow(weight)) return { message: readMessage(text, nesting), reservation };

  // The message waits as bytes, outside the heap. SMALL_BYTES pays for its connection, which stays open meanwhile.
  const [bytes, waiting] = [Buffer.from(text), new Reservation(buffers.fromHosts, owner)];
  const refuse = (): Admitted => ({ message: unparsed(bytes.toString(), noRoomForMessage()) });
  if (!waiting.grow(bytes.length + SMALL_BYTES)) return refuse();
  return reservation.growWithin(weight, WAIT_MS).then((hasRoom) => {
    waiting.release();
    return hasRoom ? { message: readMessage(bytes.toString(), nesting), reservation } : refuse();
  });
}

/** Sends a message to a host, and says whether that was possible. */
export type Outlet = (message: Sendable) => boolean;

/** What a transport gives one request. */
export interface Exchange {
  caller: Caller;
  send: Outlet;
  cancellation: Cancellation;
  headers?: Call["headers"];
}

/** The error that replaces a response, or each in a batch, when there is no memory to queue it for its host. */
export function unsentReply(response: Sendable): string {
  const text = String(joined(response));
  if (text.startsWith("[")) return `[${elements(text).map(unsentReply).join(",")}]`;
  // The id is a slice of the text, and would keep all of it alive.
  const id = structuredClone(members(text).get("id") ?? "null");
  return responseText(id, errorAnswer(noRoomForReply()));
}

/** Passes on what the host asked to hear during a request: progress under its own token, and logs at its level. */
export function notifier(request: Json, client: Client, { send, cancellation }: Exchange): Call["notify"] {
  let progress = -Infinity;
  return (method, params) => {
    if (cancellation.cancelled) return;
    if (method !== "notifications/progress") {
      if (wantsLog(client, params)) send(notificationText(method, params));
      return;
    }
    const progressToken = request.object("_meta")?.members.get("progressToken");
    const given = Number(params.value.progress);
    // A server's first report is often 0, and must still follow those of its start.
    const isRaised = given === 0 && progress > 0 && progress < START_PROGRESS.below;
    // Progress must not go back, as it would when a call is sent again after a question or a crash.
    if (progressToken === undefined || (given < progress && !isRaised)) return;
    progress = isRaised ? progress + START_PROGRESS.step : given;
    send(notificationText(method, params.with({ progressToken, ...(isRaised && { progress: String(progress) }) })));
  };
}

/** One host's requests in flight. A careless host may give several the same id, so they are kept by a serial number. */
export class OpenRequests {
  #open = new CallMap<{ id: Id; cancellation: Cancellation }>();
  #lastSerial = 0;

  get size(): number {
    return this.#open.size;
  }

  /** Gives the request's cancellation, and the serial number to `end` it by. */
  begin(id: Id): [Cancellation, number] {
    const cancellation = new Cancellation();
    this.#open.add(++this.#lastSerial, { id, cancellation });
    return [cancellation, this.#lastSerial];
  }

  end(serial: number): void {
    this.#open.delete(serial);
  }

  /** Says whether any request had this id. */
  cancel(id: Id | undefined): boolean {
    const meant = this.#open.values().filter((request) => request.id === id);
    for (const { cancellation } of meant) cancellation.cancel();
    return meant.length > 0;
  }

  cancelAll(): void {
    for (const { cancellation } of this.#open.values()) cancellation.cancel();
  }
}

/** A listen never ends by itself, so shutdown must not wait for it. */
export const isListen = ({ method }: Pick<Request, "method">): boolean => method === "subscriptions/listen";

export const shuttingDown = (): GatewayError => new GatewayError("not_accepting", "The gateway is shutting down");

/** Runs `answer` unless the gateway is stopping, makes shutdown wait for it, and turns a failure into a reply. */
export async function serve(
  gateway: Gateway,
  request: Pick<Request, "method" | "params">,
  answer: () => Reply | Promise<Reply>,
  translateFailure = (reply: Reply): Reply => reply,
): Promise<Reply> {
  const isCounted = !isListen(request);
  const isRetry = request.params.value.requestState !== undefined;
  if (isCounted) gateway.requests.begin();
  try {
    // A retry goes on with a call that began before the drain.
    if (gateway.isStopping && !isRetry) throw shuttingDown();
    while (gateway.reloading) await gateway.reloading;
    return await answer();
  } catch (thrown) {
    // The pipeline logs its own errors, and throws only GatewayErrors.
    if (!(thrown instanceof GatewayError)) gateway.log.error({ err: thrown }, "a request failed inside the gateway");
    const failure = GatewayError.from(thrown);
    const hasNotRun = failure.code === "invalid_params" || failure.details.delivery === "unsent";
    // Answer 503, so that the load balancer tries the replica that issued this `requestState`.
    const belongsElsewhere = gateway.isStopping && isRetry && hasNotRun;
    const told = belongsElsewhere ? new GatewayError("not_accepting", failure.message) : failure;
    return translateFailure(failureReply(told, request.method));
  } finally {
    if (isCounted) gateway.requests.end();
  }
}

export const SERVER_INFO = { ...PRODUCT, title: "Switchboard" };

/** Everything is always advertised: a server that offers it may join at any time. */
export const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
  extensions: { ...APPS_EXTENSION, [SKILLS_EXTENSION]: { directoryRead: true } },
};
