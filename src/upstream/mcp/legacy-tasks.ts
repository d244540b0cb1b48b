// Runs a call as a task of a legacy server (2025-11-25), and waits for its result. To the core it is a plain call, so
// every stage sees that result, and no caller ever learns the server's id for the task.

import { setTimeout as sleep } from "node:timers/promises";
import { RELATED_TASK } from "../../protocol/eras.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { dig, Json } from "../../protocol/json.ts";
import { type Answer, type Notification, type Request, START_PROGRESS } from "../../protocol/messages.ts";
import type { LegacyBackend, LegacyCall } from "./legacy.ts";

const POLL_MS = { least: 100, usual: 1000 };
/** No request has this id, so a message that is put down to it reaches no call. */
const NO_CALL = 0;

interface Task {
  /** Its id is that of the `tasks/result` request, and is the task's progress token. */
  sent: LegacyCall;
  reports: number;
  pollMs: number;
}

/** The tasks that run on one connection. */
export class LegacyTasks {
  #backend: LegacyBackend;
  /** By the id of the request that creates each. */
  #starting = new Map<number, LegacyCall>();
  /** By the server's id. */
  #running = new Map<unknown, Task>();

  constructor(backend: LegacyBackend) {
    this.#backend = backend;
  }

  /** The request that creates a task is never cancelled, as only its answer says which task to cancel. */
  start(sent: LegacyCall, params: Json): void {
    const { connection, context } = this.#backend;
    const id = connection.nextId();
    this.#starting.set(id, sent);
    // The server may drop a task when its `ttl` ends, even one that still runs.
    const task = JSON.stringify({ ttl: context.limits().callDuration });
    connection.start(id, "tools/call", params.plus("task", task), {
      timeout: sent.timeout,
      isPaused: () => sent.isPaused(),
      answer: (answer) => {
        this.#starting.delete(id);
        const created = answer.kind === "result" && answer.body.value.task ? answer.body.object("task") : undefined;
        if (typeof created?.value.taskId === "string") this.#follow(sent, created);
        else if (!sent.hasOutcome) sent.answer(answer);
      },
      fail: (error) => {
        this.#starting.delete(id);
        if (!sent.hasOutcome) sent.fail(error);
      },
    });
  }

  /** A message without its task's id, and the call that it belongs to. This holds even on a shared stream. */
  attribute<Message extends Request | Notification>(message: Message, via?: number): [Message, number | undefined] {
    const taskId = dig(message.params.value, "_meta", RELATED_TASK, "taskId");
    if (taskId === undefined) return [message, this.#starting.get(via ?? NO_CALL)?.id ?? via];
    return [{ ...message, params: withoutTask(message.params) }, this.#running.get(taskId)?.sent.id ?? NO_CALL];
  }

  /** Takes a task's state. It shows that the server is alive, and reaches the host as progress. */
  report({ value: { taskId, status, statusMessage, pollInterval } }: Json): void {
    const task = this.#running.get(taskId);
    if (!task) return;
    if (typeof pollInterval === "number") task.pollMs = pollInterval;
    // A server that leaves `tasks/result` unanswered after the task's end is timed like any silent one.
    if (status !== "working" && status !== "input_required") return;
    this.#backend.connection.keepAlive(task.sent.id);
    const message = typeof statusMessage === "string" ? statusMessage : undefined;
    task.sent.progress(Json.of({ progress: ++task.reports * START_PROGRESS.step, message }));
  }

  #follow(sent: LegacyCall, created: Json): void {
    const { connection } = this.#backend;
    const { taskId } = created.value;
    const ask = (method: string): Promise<Answer | undefined> =>
      connection.request(method, Json.of({ taskId }), sent.timeout).catch(() => undefined);
    if (sent.hasOutcome) return void ask("tasks/cancel");
    const task = { sent, reports: 0, pollMs: POLL_MS.usual };
    this.#running.set(taskId, task);
    connection.start(sent.id, "tasks/result", Json.of({ taskId }), {
      timeout: sent.timeout,
      isPaused: () => sent.isPaused(),
      progress: (params) => sent.progress(withoutTask(params)),
      answer: ({ kind, body }) => {
        this.#running.delete(taskId);
        sent.answer({ kind, body: withoutTask(body) });
      },
      fail: ({ code, message, details }) => {
        this.#running.delete(taskId);
        ask("tasks/cancel");
        // The task has begun even if this request was never sent, so the call must not be repeated as an unsent one.
        sent.fail(new GatewayError(code, message, { ...details, delivery: details.delivery && "unknown" }));
      },
    });
    this.report(created);
    this.#poll(task, () => ask("tasks/get"));
  }

  async #poll(task: Task, get: () => Promise<Answer | undefined>): Promise<void> {
    const { sent } = task;
    for (;;) {
      await sleep(Math.min(Math.max(task.pollMs, POLL_MS.least), sent.timeout / 3), undefined, { ref: false });
      if (sent.hasOutcome) return;
      const answer = await get();
      if (answer?.kind === "result") this.report(answer.body);
    }
  }
}

function withoutTask(json: Json): Json {
  const meta = json.mentions("related-task") ? json.object("_meta")?.with({ [RELATED_TASK]: undefined }) : undefined;
  return meta ? json.with({ _meta: meta.text === "{}" ? undefined : meta.text }) : json;
}
