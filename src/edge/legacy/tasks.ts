// The tasks of one legacy host (2025-11-25). A task is a plain call that goes on after its request has been answered,
// so it passes every stage, works with any server, and exists only in the session that began it.

import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Call, Reply } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import { Cancellation, Deadline } from "../../lib/async.ts";
import type { Reservation } from "../../lib/limiter.ts";
import { MAX_WEIGHT, SMALL_BYTES } from "../../lib/memory.ts";
import type { Sendable } from "../../lib/outbox.ts";
import { noRoomForReply, REQUEST_COPIES, weigh } from "../../protocol/bounds.ts";
import { RELATED_TASK } from "../../protocol/eras.ts";
import { cancelledError, GatewayError, shownName } from "../../protocol/errors.ts";
import { dig, isObject, Json, quote } from "../../protocol/json.ts";
import { failureReply, notificationText, type Request, textParam } from "../../protocol/messages.ts";
import { notifier, type Outlet, reserveLasting, serve } from "../requests.ts";
import { type Ask, runRounds } from "./rounds.ts";
import type { LegacySession } from "./session.ts";

const POLL_MS = 500;
const MAX_STATUS_LENGTH = 500;
/** What a task holds of the heap beside its arguments or its result. */
const TASK_BYTES = 4096;

/** The most memory for results that their hosts have collected, in all sessions together. */
const MAX_COLLECTED = Math.floor(MAX_WEIGHT / 8);

/** Each such task, with what drops it. Hosts seldom ask again, so these must not use up the memory for new results. */
const collected = new LRUCache<Task, () => void>({
  maxSize: MAX_COLLECTED,
  sizeCalculation: (_drop, task) => Math.min(weightOf(task.reply?.body.text ?? ""), MAX_COLLECTED),
  disposeAfter: (drop, _task, reason) => reason === "evict" && drop(),
});

const weightOf = (result: string): number => TASK_BYTES + weigh(result, 1);

type Status = "working" | "input_required" | "completed" | "failed" | "cancelled";

const result = (value: object): Reply => ({ kind: "result", body: Json.of({ ...value }), era: "legacy" });
const invalid = (why: string): GatewayError => new GatewayError("invalid_params", why);

/** Serves the requests that begin a task or are about one. */
export class HostTasks {
  #gateway: Gateway;
  #session: LegacySession;
  #stream: Outlet;
  #tasks = new Map<string, Task>();

  /** `stream` sends on the session's own stream. */
  constructor(gateway: Gateway, session: LegacySession, stream: Outlet) {
    this.#gateway = gateway;
    this.#session = session;
    this.#stream = stream;
    session.closed.onCancel(() => {
      for (const task of this.#tasks.values()) this.#drop(task);
    });
  }

  get isBusy(): boolean {
    return [...this.#tasks.values()].some((task) => !task.reply);
  }

  serve(request: Request, send: Outlet, cancellation: Cancellation): Reply | Promise<Reply> {
    const { method, params } = request;
    if (cancellation.cancelled) throw cancelledError();
    if (method === "tools/call") return result({ task: this.#begin(request).state });
    if (method === "tasks/list") {
      if (params.value.cursor) throw invalid("Invalid cursor: this list has one page");
      return result({ tasks: [...this.#tasks.values()].map(({ state }) => state) });
    }
    if (!/^tasks\/(get|result|cancel)$/.test(method))
      throw new GatewayError("unknown_method", `Method not found: ${shownName(method)}`);
    const task = this.#tasks.get(textParam(params, "taskId"));
    if (!task) throw invalid("Task not found");
    if (method === "tasks/result") return this.#collect(task, send, cancellation);
    if (method === "tasks/cancel") {
      if (task.reply) throw invalid(`The task cannot be cancelled: it is already ${task.state.status}`);
      this.#end(task, failureReply(cancelledError()), "cancelled");
    }
    return result(task.state);
  }

  #begin(request: Request): Task {
    const [gateway, session] = [this.#gateway, this.#session];
    const { sessionTimeout, questionTimeout } = gateway.config.limits;
    const { id, method, params } = request;
    const { caller, client } = session;
    const ttl = dig(params.value.task, "ttl") ?? sessionTimeout;
    if (!isObject(params.value.task) || typeof ttl !== "number" || ttl < 0)
      throw invalid("Invalid params: task must be an object, and its ttl a number of milliseconds");
    this.#makeRoom();
    const memory = reserveLasting(caller.principal, TASK_BYTES + weigh(params.text, REQUEST_COPIES));
    const task = new Task(Math.min(ttl, sessionTimeout), memory, this.#stream);
    this.#tasks.set(task.state.taskId, task);

    const { cancellation } = task;
    const pass = notifier(params, client, { caller, send: task.send, cancellation });
    const notify: Call["notify"] = (notice, update) => {
      const { message } = update.value;
      if (notice === "notifications/progress" && typeof message === "string") task.update(task.state.status, message);
      pass(notice, task.tagged(update));
    };
    const ask: Ask = (asked, question, asking) =>
      task.whileAsking(session.questions.ask(asked, task.tagged(question), task.sendOrHold, questionTimeout, asking));
    const context = gateway.pipeline.context();
    const call = { requestId: id, method, params, caller, client, context, cancellation, notify };
    serve(gateway, request, () => runRounds(gateway, call, ask)).then((reply) => this.#end(task, reply));
    return task;
  }

  async #collect(task: Task, send: Outlet, cancellation: Cancellation): Promise<Reply> {
    const reply = await task.read(send, cancellation);
    if (this.#tasks.has(task.state.taskId) && !collected.has(task)) collected.set(task, () => this.#drop(task));
    return reply;
  }

  /** The oldest task whose result has been collected gives way, or else the oldest that has ended. */
  #makeRoom(): void {
    const { subscriptions } = this.#gateway.config.limits;
    if (this.#tasks.size < subscriptions) return;
    const tasks = [...this.#tasks.values()];
    const ended = tasks.find((task) => collected.has(task)) ?? tasks.find((task) => task.reply);
    if (!ended)
      throw new GatewayError("not_accepting", `This session runs limits.subscriptions (${subscriptions}) tasks`);
    this.#drop(ended);
  }

  #end(task: Task, given: Reply, status?: Status): void {
    if (task.reply) return;
    let reply = given.kind === "result" ? { ...given, body: task.tagged(given.body) } : given;
    task.memory.release();
    try {
      task.memory = reserveLasting(this.#session.caller.principal, weightOf(reply.body.text));
    } catch {
      reply = failureReply(noRoomForReply());
    }
    const hasFailed = reply.kind === "error" || given.body.value.isError === true;
    // The copy drops what was parsed, which the reservation does not cover.
    const kept = { ...reply, body: new Json(reply.body.text) };
    task.end(kept, status ?? (hasFailed ? "failed" : "completed"), hasFailed ? reasonIn(reply) : undefined);
    task.expiry = new Deadline(task.state.ttl, () => this.#drop(task)).unref();
  }

  #drop(task: Task): void {
    this.#end(task, failureReply(cancelledError()), "cancelled");
    this.#tasks.delete(task.state.taskId);
    collected.delete(task);
    task.expiry?.clear();
    task.memory.release();
  }
}

/** Hosts seldom ask for a failed task's result, so its status must say why it failed. */
function reasonIn({ kind, body }: Reply): string | undefined {
  if (body.size > SMALL_BYTES) return undefined;
  const reason = kind === "error" ? body.value.message : body.array("content")[0]?.value.text;
  return typeof reason === "string" ? reason : undefined;
}

/** One task's state, and the way to its host. */
class Task {
  /** As the protocol spells it. */
  readonly state: {
    taskId: string;
    status: Status;
    statusMessage?: string;
    createdAt: string;
    lastUpdatedAt: string;
    ttl: number;
    pollInterval: number;
  };
  /** Fires when the task ends, however it does. */
  readonly cancellation = new Cancellation();
  reply: Reply | undefined;
  memory: Reservation;
  expiry: Deadline | undefined;
  #stream: Outlet;
  /** The `tasks/result` requests that wait, each with what wakes it. */
  #readers = new Map<Outlet, () => void>();
  /** Questions that wait for such a request. */
  #held: Sendable[] = [];
  #openQuestions = 0;

  constructor(ttl: number, memory: Reservation, stream: Outlet) {
    const now = new Date().toISOString();
    const times = { createdAt: now, lastUpdatedAt: now, ttl, pollInterval: POLL_MS };
    this.state = { taskId: randomUUID(), status: "working", ...times };
    this.memory = memory;
    this.#stream = stream;
  }

  /** Marks a message or a result as this task's. */
  tagged(json: Json): Json {
    const related = { [RELATED_TASK]: quote({ taskId: this.state.taskId }) };
    if (json.value._meta === undefined) return json.plus("_meta", Json.empty.with(related).text);
    return json.with({ _meta: (json.object("_meta") ?? Json.empty).with(related).text });
  }

  send: Outlet = (text) => this.#sendToReader(text) || this.#stream(text);

  /** A host that sees `input_required` asks for the result, and expects the question on that request's stream. */
  sendOrHold: Outlet = (text) => {
    if (!this.#sendToReader(text)) this.#held.push(text);
    return true;
  };

  async whileAsking<Value>(answer: Promise<Value>): Promise<Value> {
    this.#openQuestions++;
    this.update("input_required", this.state.statusMessage);
    try {
      return await answer;
    } finally {
      if (--this.#openQuestions === 0) {
        this.#held = [];
        this.update("working", this.state.statusMessage);
      }
    }
  }

  /** Waits for the task's reply. A host that stops waiting does not end the task. */
  async read(send: Outlet, cancellation: Cancellation): Promise<Reply> {
    if (!this.reply) {
      const woken = new Promise<void>((wake) => this.#readers.set(send, wake));
      this.#held = this.#held.filter((text) => !send(text));
      await cancellation.race(woken);
      this.#readers.delete(send);
    }
    if (!this.reply) throw cancelledError();
    // A reply's `failure` would be taken for that of this request.
    return { kind: this.reply.kind, body: this.reply.body, era: "legacy" };
  }

  update(status: Status, message: string | undefined): void {
    // A slice alone would keep the whole text alive.
    const statusMessage = structuredClone(message?.slice(0, MAX_STATUS_LENGTH));
    if (this.reply || (status === this.state.status && statusMessage === this.state.statusMessage)) return;
    Object.assign(this.state, { status, statusMessage, lastUpdatedAt: new Date().toISOString() });
    this.send(notificationText("notifications/tasks/status", Json.of(this.state)));
  }

  end(reply: Reply, status: Status, message: string | undefined): void {
    this.update(status, message);
    this.reply = reply;
    // This also ends the call at a server that still waits for the answer to a question.
    this.cancellation.cancel();
    for (const wake of this.#readers.values()) wake();
  }

  #sendToReader(text: Sendable): boolean {
    return [...this.#readers.keys()].some((send) => send(text));
  }
}
