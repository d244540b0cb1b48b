// Threads and child processes for work that would hold up other calls. Work that may use up its heap needs a process,
// as a thread that runs out of memory can end the whole gateway.

import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Cancellation } from "./async.ts";
import { programFile } from "./product.ts";

type AnyWorker = Worker | ChildProcess;

/** The thread needs none of the gateway's variables or flags, and nothing that it prints may reach a stdio host. */
export const startThread = (program: string, workerData?: unknown): Worker =>
  new Worker(programFile(program), { workerData, env: {}, execArgv: [], stdout: true });

/** The process gets only the variables in `env`, as the gateway's own hold secrets. */
export const startProcess = (program: string, flags: string[], env: NodeJS.ProcessEnv = {}): ChildProcess =>
  fork(programFile(program), { execArgv: flags, env, serialization: "advanced", stdio: "ignore" });

export class OutOfMemory extends Error {}

/** Runs jobs in workers whose program answers each message with one. A `Limiter` beside it says how many run at once. */
export class JobPool<Job extends object, Answer> {
  #start: () => AnyWorker;
  #idleMs: number;
  #idle = new Map<AnyWorker, NodeJS.Timeout>();

  /** A worker that has answered waits `idleMs` for the next job. Meanwhile it does not keep the gateway alive. */
  constructor(start: () => AnyWorker, idleMs: number) {
    this.#start = start;
    this.#idleMs = idleMs;
  }

  /** Rejects if the worker fails or ends first. Cancelling ends the worker, and rejects with an `AbortError`. */
  async run(job: Job, cancellation?: Cancellation): Promise<Answer> {
    const worker = this.#take();
    const handles = worker instanceof Worker ? [worker] : [worker, worker.channel];
    const waiting = new AbortController();
    cancellation?.onCancel(() => waiting.abort());
    try {
      for (const handle of handles) handle?.ref();
      if (worker instanceof Worker) worker.postMessage(job);
      // A process that could not start says so by an event.
      else if (worker.connected) worker.send(job, () => {});
      const [answer] = await Promise.race([once(worker, "message", waiting), failAtExit(worker, waiting.signal)]);
      for (const handle of handles) handle?.unref();
      this.#idle.set(worker, setTimeout(() => this.#end(worker), this.#idleMs).unref());
      return answer;
    } catch (error) {
      this.#end(worker);
      throw error;
    } finally {
      waiting.abort();
    }
  }

  /** Ends the idle workers. A job that is running goes on. */
  close(): void {
    for (const worker of this.#idle.keys()) this.#end(worker);
  }

  #take(): AnyWorker {
    const [idle] = this.#idle.keys();
    if (idle) {
      this.#forget(idle);
      return idle;
    }
    const worker = this.#start();
    // An error while no job waits must not end the gateway.
    worker.on("error", () => {}).on("exit", () => this.#forget(worker));
    return worker;
  }

  #forget(worker: AnyWorker): void {
    clearTimeout(this.#idle.get(worker));
    this.#idle.delete(worker);
  }

  #end(worker: AnyWorker): void {
    this.#forget(worker);
    if (worker instanceof Worker) worker.terminate();
    else if (worker.pid) worker.kill("SIGKILL");
  }
}

async function failAtExit(worker: AnyWorker, signal: AbortSignal): Promise<never> {
  const [code, cause] = await once(worker, "exit", { signal });
  // V8 aborts when its heap is full. Windows has no such signal, and gives this code.
  if (cause === "SIGABRT" || code === 134) throw new OutOfMemory("its worker ran out of memory");
  throw new Error(`its worker ended (${cause ?? code})`);
}
