// The gateway's side of the worker threads in which scripts run.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import type { Worker } from "node:worker_threads";
import { type Cancellation, Deadline } from "../../lib/async.ts";
import { formatDuration, formatSize } from "../../lib/format.ts";
import { lazy } from "../../lib/lazy.ts";
import { Limiter } from "../../lib/limiter.ts";
import { startThread } from "../../lib/workers.ts";
import type { Limits, Services } from "../../plugin.ts";
import { MAX_MESSAGE_BYTES, TOO_HEAVY } from "../../protocol/bounds.ts";
import { cancelledError, GatewayError } from "../../protocol/errors.ts";
import { CpuClock } from "./cpu-clock.ts";
import type {
  FromScript,
  FromWorker,
  Outcome,
  Program,
  Settlement,
  ToWorker,
  WorkerData,
  WorkerLimit,
} from "./messages.ts";

/** Node has this global, but only the browser's typings declare it. */
declare const WebAssembly: { compile(bytes: Uint8Array): Promise<object> };

/** Starting a thread takes many times as long as a script, so one that is done stays for the next. */
const IDLE_MS = 60_000;
const MAX_IDLE = 2;
/** How long a script waits for a thread. Most hosts wait longer for a call. */
const THREAD_WAIT_MS = 30_000;
const WATCH_MS = 50;

const loadEngine = lazy(async () =>
  WebAssembly.compile(await readFile(createRequire(import.meta.url).resolve("quickjs-wasi/quickjs.wasm"))),
);

/** Lends out at most `limits.scripts` threads at a time, in the order of asking. */
export class ThreadPool {
  #maxThreads: () => number;
  #limiter: Limiter;
  #busy = new Set<Thread>();
  #idle: { thread: Thread; expiry: NodeJS.Timeout }[] = [];
  #isClosed = false;

  constructor(services: Services) {
    this.#maxThreads = () => services.config.limits.scripts;
    // A script may wait minutes for an answer, so the last thread is kept for a caller who has none.
    this.#limiter = new Limiter(this.#maxThreads, () => (services.auth.hasSeveralPrincipals ? 1 : 0));
  }

  async acquire(owner: string, cancellation: Cancellation): Promise<Thread> {
    if (!(await this.#limiter.acquire(owner, 1, THREAD_WAIT_MS, cancellation))) {
      const why = `The script did not run: limits.scripts (${this.#maxThreads()}) are running. Try again later.`;
      throw cancellation.cancelled ? cancelledError() : new GatewayError("limit", why);
    }
    try {
      const engine = await loadEngine();
      const idle = this.#idle.pop();
      clearTimeout(idle?.expiry);
      const thread = idle?.thread.isReusable ? idle.thread : new Thread(engine);
      await thread.ready();
      if (this.#isClosed) {
        await thread.end();
        throw new GatewayError("unavailable", "the gateway is shutting down");
      }
      this.#busy.add(thread);
      return thread;
    } catch (error) {
      this.#limiter.release(owner);
      throw error;
    }
  }

  release(owner: string, thread: Thread): void {
    this.#busy.delete(thread);
    this.#keep(thread);
    this.#limiter.release(owner);
  }

  /** Starts a thread if there is none, so that a script which is about to come need not wait for one. */
  async warmUp(): Promise<void> {
    const engine = await loadEngine();
    if (!this.#isClosed && this.#busy.size + this.#idle.length === 0) this.#keep(new Thread(engine));
  }

  #keep(thread: Thread): void {
    thread.markIdle();
    if (thread.isReusable && this.#idle.length < MAX_IDLE) {
      const expire = (): void => {
        this.#idle = this.#idle.filter((one) => one.thread !== thread);
        thread.end();
      };
      this.#idle.push({ thread, expiry: setTimeout(expire, IDLE_MS).unref() });
    } else thread.end();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const { expiry } of this.#idle) clearTimeout(expiry);
    const all = [...this.#busy, ...this.#idle.splice(0).map(({ thread }) => thread)];
    await Promise.all(all.map((thread) => thread.end({ failure: "the gateway is shutting down" })));
  }
}

function overLimit(limit: WorkerLimit | "scriptTime", limits: Limits): Outcome {
  if (limit === "heap") return { failure: `what it returns or sends ${TOO_HEAVY}`, advice: "Return or send less." };
  const texts: Record<typeof limit, [value: string, advice: string]> = {
    scriptTime: [formatDuration(limits.scriptTime), "Look for an endless loop, or do less in one script."],
    scriptMemory: [formatSize(limits.scriptMemory), "Ask the tools for less, and keep only what the answer needs."],
    scriptCalls: [String(limits.scriptCalls), "Use a tool that takes many items at once, or go on in another script."],
    requestSize: [formatSize(limits.requestSize), "Send smaller arguments."],
    resultSize: [formatSize(limits.resultSize), "Return less."],
  };
  const [value, advice] = texts[limit];
  return { failure: `it went past limits.${limit} (${value})`, advice };
}

/** Runs one outermost script at a time, with the stored scripts that it calls. A limit ends them all, and the thread. */
export class Thread {
  /** Whether it may take another outermost script. */
  isReusable = true;
  #worker: Worker;
  #started: Promise<unknown>;
  #backlog = new Int32Array(new SharedArrayBuffer(4));
  #clock: CpuClock;
  #listeners = new Map<number, (message: FromScript) => void>();
  #lastScript = 0;
  #limits: Limits | undefined;
  #watchdog: NodeJS.Timeout | undefined;
  #deadline: Deadline | undefined;

  constructor(engine: object) {
    const workerData: WorkerData = { engine, backlog: this.#backlog, maxTextBytes: MAX_MESSAGE_BYTES };
    const worker = startThread("code-worker", workerData);
    this.#worker = worker;
    this.#clock = new CpuClock(worker);
    this.#started = once(worker, "message");
    // Nobody may be waiting yet, and the listener below marks a thread that failed.
    this.#started.catch(() => {});
    worker.on("message", (message: FromWorker) => this.#receive(message));
    worker.on("error", (error) => this.end({ failure: `its engine failed: ${error.message}` }));
  }

  /** Takes it into use, which keeps the process alive until `markIdle`. Rejects if it cannot start. */
  async ready(): Promise<void> {
    this.#worker.ref();
    await this.#started;
  }

  /** Starts a script, and gives its number. An outermost one comes with the `limits` that all share. */
  run(program: Program, listener: (message: FromScript) => void, limits?: Limits): number {
    const script = ++this.#lastScript;
    this.#listeners.set(script, listener);
    if (limits) this.#watchTime(limits);
    this.#post({ type: "start", script, program, limits });
    return script;
  }

  /** Gives a script its call's result. Results queue up while the script computes, so they count towards its memory. */
  settle(settlement: Settlement): void {
    const { length } = settlement.text;
    const backlog = Atomics.add(this.#backlog, 0, length) + length;
    if (this.#limits && backlog > this.#limits.scriptMemory) this.end(overLimit("scriptMemory", this.#limits));
    else this.#post({ type: "settle", ...settlement });
  }

  /** Forgets a script whose answer nobody waits for. It may be computing, so the thread is not reused. */
  abandon(script: number): void {
    if (!this.#listeners.delete(script)) return;
    this.isReusable = false;
    this.#post({ type: "abandon", script });
  }

  /** Call this once the outermost script has ended. An idle thread does not keep the process alive. */
  markIdle(): void {
    // An inner script may still run, for another caller who shares it through the cache. No limit would hold it now.
    if (this.#listeners.size > 0) this.isReusable = false;
    clearInterval(this.#watchdog);
    this.#deadline?.clear();
    this.#worker.unref();
  }

  /** Ends the thread, and its scripts with `outcome`. */
  async end(outcome: Outcome = { failure: "it was cancelled" }): Promise<void> {
    this.isReusable = false;
    clearInterval(this.#watchdog);
    const listeners = [...this.#listeners.values()];
    this.#listeners.clear();
    for (const listener of listeners) listener({ type: "end", outcome });
    await this.#worker.terminate();
  }

  #post(message: ToWorker): void {
    this.#worker.postMessage(message);
  }

  #receive(message: FromWorker): void {
    if (message.type === "ready") return;
    if (message.type === "limit") return void this.end(this.#limits && overLimit(message.limit, this.#limits));
    const listener = this.#listeners.get(message.script);
    if (message.type === "end" || message.type === "refused") this.#listeners.delete(message.script);
    if (message.type === "end" && message.hasGrown) this.isReusable = false;
    listener?.(message);
  }

  /** Enforces `limits.callDuration` and `limits.scriptTime`. */
  #watchTime(limits: Limits): void {
    this.#limits = limits;
    this.#deadline = new Deadline(limits.callDuration, () => this.end({ failure: "it went past limits.callDuration" }));
    const endsAt = this.#clock.read() + limits.scriptTime;
    this.#watchdog = setInterval(() => {
      if (this.#clock.read() >= endsAt) this.end(overLimit("scriptTime", limits));
    }, WATCH_MS);
  }
}
