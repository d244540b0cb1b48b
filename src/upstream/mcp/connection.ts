import { CallMap, keepSweeping } from "../../lib/async.ts";
import { formatDuration } from "../../lib/format.ts";
import { PRODUCT } from "../../lib/product.ts";
import { TOO_HEAVY } from "../../protocol/bounds.ts";
import { APPS_EXTENSION, type Era, META, MODERN_VERSION, RELATED_TASK, TASKS_EXTENSION } from "../../protocol/eras.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { escaped, isObject, Json, type JsonData, quoteKey, serialText } from "../../protocol/json.ts";
import { parseLargeResult } from "../../protocol/large-result.ts";
import type { Answer, Id, Invalid, Message } from "../../protocol/messages.ts";
import {
  errorAnswer,
  guessId,
  idOf,
  notificationText,
  parseMessage,
  requestData,
  responseText,
} from "../../protocol/messages.ts";
import type { Target } from "../source.ts";
import type { Transport, TransportEvents, TransportOptions } from "../transports/transport.ts";
import type { McpBackend } from "./backend.ts";
/** Whoever waits for a request's answer. Exactly one of `answer` and `fail` is called. */
export interface Waiter {
  /** The longest silence; `Infinity` for a stream that is meant to stay open. */
  timeout: number;
  answer(answer: Answer): void;
  fail(error: GatewayError): void;
  progress?(params: Json): void;
  /** While true, silence is not the server's fault. */
  isPaused?(): boolean;
}

interface Pending {
  waiter: Waiter;
  method: string;
  startedAt: number;
  heardAt: number;
}

/** What the gateway declares when it asks for itself. Servers may list more tools to a more capable client. */
export const OWN_CAPABILITIES = {
  elicitation: { form: {}, url: {} },
  sampling: { tools: {} },
  extensions: APPS_EXTENSION,
};
const OWN_META = JSON.stringify({
  [META.version]: MODERN_VERSION,
  [META.clientInfo]: PRODUCT,
  [META.capabilities]: { ...OWN_CAPABILITIES, extensions: { ...APPS_EXTENSION, [TASKS_EXTENSION]: {} } },
});
export const withOwnMeta = (params: Json): Json => params.plus("_meta", OWN_META);

/** The members of a host's `_meta` that the gateway writes anew or drops. The others, such as trace context, pass through. */
const REWRITTEN = new Set<string>([
  "progressToken",
  RELATED_TASK,
  META.version,
  META.capabilities,
  META.clientInfo,
  META.logLevel,
]);

/** A call's `params` as its server must see them. `meta` holds the members of `_meta` that the gateway writes. */
export function serverParams(params: Json, { changes }: Target, meta: string, dropped?: ReadonlySet<string>): Json {
  let [body, passed] = ["", ""];
  for (const [key, text] of params.skeletonMembers) {
    if (key === "_meta" || dropped?.has(key)) continue;
    body += `"${escaped(key)}":${Object.hasOwn(changes, key) ? changes[key] : text},`;
  }
  const given = params.value._meta;
  // Most calls have nothing to pass, and their `_meta` is not split into members.
  if (isObject(given) && Object.keys(given).some((key) => !REWRITTEN.has(key))) {
    for (const [key, text] of params.object("_meta")?.members ?? [])
      if (!REWRITTEN.has(key)) passed += `,${quoteKey(key)}:${text}`;
  }
  return new Json(`{${body}"_meta":{${meta}${passed}}}`, undefined, params.long);
}

/** JSON-RPC with one server: ids, answers, progress, timeouts and cancellation. */
export class Connection {
  readonly transport: Transport;
  /** Set once no new request can be sent. */
  lostBecause: GatewayError | undefined;
  era: Era = "legacy";
  /** Takes what the server sends on its own, once the handshake is over. */
  listener: McpBackend | undefined;
  /** How many messages have come, which tells a busy server from a dead one. */
  heard = 0;
  #options: TransportOptions;
  #pending = new CallMap<Pending>();
  #lastId = 0;
  #isSwept = false;
  #closing: Promise<void> | undefined;

  constructor(open: (events: TransportEvents) => Transport, options: TransportOptions) {
    this.#options = options;
    this.transport = open({
      message: (text, via) => this.#receive(text, via),
      dropped: (head, tail, error) => this.#dropped(head, tail, error),
      failed: (id, error) => this.#take(id)?.fail(error),
      missed: () => this.listener?.onMissed(),
      lost: (error) => this.#lose(error, !this.transport.streamPerRequest),
    });
  }

  /** The id for a request, which is also its progress token. */
  nextId(): number {
    return ++this.#lastId;
  }

  start(id: number, method: string, params: Json, waiter: Waiter, headers?: Record<string, string>): void {
    if (this.lostBecause) {
      const { message, details } = this.lostBecause;
      return void waiter.fail(
        new GatewayError("unavailable", message, { delivery: "unsent", unquoted: details.unquoted }),
      );
    }
    const now = performance.now();
    this.#pending.add(id, { waiter, method, startedAt: now, heardAt: now });
    if (waiter.timeout !== Infinity && !this.#isSwept) {
      this.#isSwept = true;
      keepSweeping(this.#sweep);
    }
    this.transport.send({ text: requestData(serialText(id), method, params), era: this.era, id, method, headers });
  }

  /** A request of the gateway's own. */
  request(method: string, params: Json, timeout: number, headers?: Record<string, string>): Promise<Answer> {
    const full = this.era === "modern" ? withOwnMeta(params) : params;
    return new Promise((answer, fail) => this.start(this.nextId(), method, full, { timeout, answer, fail }, headers));
  }

  notify(method: string, params?: Json): Promise<void> | undefined {
    return this.transport.send({ text: notificationText(method, params), era: this.era, method });
  }

  respond(id: Id, answer: Answer): void {
    this.transport.send({ text: responseText(id, answer), era: this.era });
  }

  /** Restarts a request's timeout, as the server has shown in another way that it works on it. */
  keepAlive(id: number): void {
    const pending = this.#pending.get(id);
    if (pending) pending.heardAt = performance.now();
  }

  /** Gives up on a request, and tells the server. */
  cancel(id: number, error: GatewayError): void {
    const waiter = this.#take(id);
    if (!waiter) return;
    // On modern HTTP, closing the response is the cancellation.
    if (this.era === "legacy" || !this.transport.streamPerRequest) {
      this.notify("notifications/cancelled", Json.of({ requestId: id, reason: error.message }));
    }
    this.transport.abandon?.(id);
    waiter.fail(error);
  }

  /** Stops waiting for a request without telling the server. */
  forget(id: number): void {
    this.#take(id);
    this.transport.abandon?.(id);
  }

  close(reason = new GatewayError("unavailable", "it was stopped")): Promise<void> {
    this.#lose(reason, true);
    this.#closing ??= this.transport.close();
    return this.#closing;
  }

  #lose(error: GatewayError, failPending: boolean): void {
    this.lostBecause ??= error;
    this.listener?.onLost(error);
    if (failPending) for (const [id] of this.#pending.entries()) this.#take(id)?.fail(error);
  }

  #take(id: number): Waiter | undefined {
    return this.#pending.delete(id)?.waiter;
  }

  #receive(data: JsonData, via: number | undefined): void {
    // Saves a failed parse, which is slow, for each line of a flood of plain text.
    if (!data.includes("{")) return void this.#options.output(String(data));
    try {
      const result = typeof data !== "string" && parseLargeResult(data);
      if (result) return void this.#dispatch(result, via);
      const text = String(data);
      // .NET and PowerShell may begin with a byte order mark.
      const parsed = parseMessage(text[0] === "\ufeff" ? text.slice(1) : text);
      if (!Array.isArray(parsed) && parsed.kind === "invalid" && parsed.error.code === "too_large") {
        const error = new GatewayError("limit", `its reply ${TOO_HEAVY}`);
        return void this.#dropped(text.slice(0, 200), text.slice(-200), error, via);
      }
      let isReadable = true;
      for (const message of Array.isArray(parsed) ? parsed : [parsed]) {
        if (message.kind === "invalid") isReadable = false;
        else this.#dispatch(message, via);
      }
      if (!isReadable) this.#unreadable(text, via);
    } catch (error) {
      // This runs in a stream's event handler, where a throw would end the process.
      this.#options.output(`ignored a message that cannot be handled: ${messageOf(error)}`);
    }
  }

  #dispatch(message: Exclude<Message, Invalid>, via: number | undefined): void {
    this.heard++;
    if (message.kind === "request") return void this.listener?.onRequest(message, via);
    if (message.kind === "notification") {
      if (message.method !== "notifications/progress") return void this.listener?.onNotification(message, via);
      const pending = this.#pending.get(Number(message.params.value.progressToken));
      if (pending) pending.heardAt = performance.now();
      return void pending?.waiter.progress?.(message.params);
    }
    // Some servers send a numeric id back as a string.
    const id = Number(message.id[0] === '"' ? message.id.slice(1, -1) : message.id);
    // On a request's own stream, an answer to any other is a mistake that must not reach that other's host.
    const waiter = via === undefined || via === id ? this.#take(id) : undefined;
    if (waiter) {
      this.transport.answered?.(id);
      waiter.answer(message);
    } else if (via === undefined && id >= 1 && id <= this.#lastId) this.listener?.onLateAnswer(id);
    else this.#options.output(`ignored an answer to id ${message.id.slice(0, 80)}, which was never sent`);
  }

  /** Tells whoever would wait for a message that was too large: the server if it asked, or else the call. */
  #dropped(head: string, tail: string, error: GatewayError, via?: number): void {
    this.heard++;
    this.#options.output(error.message);
    const id = guessId(head, tail);
    if (/^\s*\{[^{]*"method"\s*:/.test(head)) {
      if (id !== undefined) this.respond(id, errorAnswer(error));
      return;
    }
    const answered = via ?? Number(id?.replaceAll('"', ""));
    this.transport.answered?.(answered);
    this.#take(answered)?.fail(error);
  }

  /** Text that is no message: a banner, or an answer so broken that its call would otherwise hang. */
  #unreadable(text: string, via: number | undefined): void {
    const isAnswer = /^\s*\{/.test(text) && text.includes('"jsonrpc"') && !text.includes('"method"');
    const id = via ?? Number(idOf(text));
    const waiter = isAnswer ? this.#take(id) : undefined;
    if (waiter) {
      this.transport.answered?.(id);
      return void waiter.fail(new GatewayError("unavailable", "its answer is not valid JSON-RPC"));
    }
    // A banner that lacks its line break has the next message stuck to it.
    const stuck = /^\s*[[{]\s*["{]/.test(text) ? -1 : text.search(/\{"(jsonrpc|result|id)":/);
    this.#options.output(stuck > 0 ? text.slice(0, stuck) : text);
    if (stuck > 0) this.#receive(text.slice(stuck), via);
  }

  #sweep = (now: number, pausedMs: number): boolean => {
    let watched = 0;
    for (const [id, pending] of this.#pending.entries()) {
      pending.startedAt = Math.min(pending.startedAt + pausedMs, now);
      pending.heardAt = Math.min(pending.heardAt + pausedMs, now);
      const { waiter, startedAt } = pending;
      if (waiter.timeout === Infinity) continue;
      watched++;
      const { callDuration } = this.#options.limits();
      if (waiter.isPaused?.()) pending.heardAt = now;
      if (now - pending.heardAt > waiter.timeout) {
        this.cancel(id, new GatewayError("timeout", `timed out: it was silent for ${formatDuration(waiter.timeout)}`));
      } else if (now - startedAt > callDuration) {
        this.cancel(
          id,
          new GatewayError("limit", `timed out after limits.callDuration (${formatDuration(callDuration)})`),
        );
      }
    }
    this.#isSwept = watched > 0;
    return this.#isSwept;
  };
}
