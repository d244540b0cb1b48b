// Judges heavy calls in child processes. A thread would not do: one allocation that is too large ends all of a process.

import { type ChildProcess, fork } from "node:child_process";
import { type Cancellation, Deadline } from "../../lib/async.ts";
import { Limiter } from "../../lib/limiter.ts";
import { programFile } from "../../lib/product.ts";
import { cancelledError, notCalled } from "../../protocol/errors.ts";
import type { Case, Outcome } from "./evaluate.ts";

const MAIN = programFile("rules-process");
const MAX_SECONDS = 10;
const HEAP_MB = 256;
const WAIT_MS = 30_000;
const IDLE_MS = 10_000;

/** The second process goes only to a caller who has none, so that nobody can hold up the others. */
const turns = new Limiter(2, 1);
const idle = new Map<ChildProcess, NodeJS.Timeout>();

function take(): ChildProcess {
  for (const [child, timer] of idle) {
    clearTimeout(timer);
    idle.delete(child);
    if (child.connected) return child;
  }
  const child = fork(MAIN, {
    execArgv: [`--max-old-space-size=${HEAP_MB}`],
    env: {},
    serialization: "advanced",
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  child.on("error", () => {}).unref();
  child.channel?.unref();
  return child;
}

function putBack(child: ChildProcess): void {
  const retire = (): void => {
    idle.delete(child);
    child.kill("SIGKILL");
  };
  idle.set(child, setTimeout(retire, IDLE_MS).unref());
}

/** Throws if the rules give no answer within the limits. */
export async function evaluateApart(given: Case, owner: string, cancellation?: Cancellation): Promise<Outcome> {
  if (!(await turns.acquire(owner, 1, WAIT_MS, cancellation)))
    throw cancellation?.cancelled ? cancelledError() : notCalled("too many large calls wait for the rules; try again");
  try {
    return await run(take(), given, cancellation);
  } finally {
    turns.release(owner);
  }
}

function run(child: ChildProcess, given: Case, cancellation?: Cancellation): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    let isDone = false;
    function finish(ending: Outcome | Error): void {
      if (isDone) return;
      isDone = true;
      deadline.clear();
      child.off("message", answered).off("exit", died).off("error", failed);
      if (ending instanceof Error) {
        child.kill("SIGKILL");
        reject(ending);
      } else {
        putBack(child);
        resolve(ending);
      }
    }
    const over = (limit: string): Error =>
      notCalled(`the rules need over ${limit} for these arguments; send less at a time`);
    const answered = ({ outcome }: { outcome?: Outcome }): void => finish(outcome ?? over(`${MAX_SECONDS} s`));
    // V8 aborts when its heap is full.
    const died = (code: number | null, signal: string | null): void =>
      signal === "SIGABRT" || code === 134
        ? finish(over(`${HEAP_MB} MB`))
        : failed(new Error(`exit ${signal ?? code}`));
    const failed = ({ message }: Error): void => finish(notCalled(`the rules' process failed (${message})`));
    const deadline = new Deadline(MAX_SECONDS * 1000, () => answered({}));
    child.on("message", answered).on("exit", died).on("error", failed);
    child.send?.({ given, ms: MAX_SECONDS * 1000 });
    cancellation?.onCancel(() => finish(cancelledError()));
  });
}
