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
  child.unref();
  child.channel?.unref();
  return child;
}

function putBack(child: ChildProcess): void {
  for (const event of ["message", "exit", "error"]) child.removeAllListeners(event);
  child.on("error", () => {});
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

async function run(child: ChildProcess, given: Case, cancellation?: Cancellation): Promise<Outcome> {
  let deadline: Deadline | undefined;
  const ending = await new Promise<Outcome | Error>((resolve) => {
    const over = (limit: string): void =>
      resolve(notCalled(`the rules need over ${limit} for these arguments; send less at a time`));
    const failed = (why: string): void => resolve(notCalled(`the rules' process failed (${why})`));
    child.on("message", ({ outcome }: { outcome?: Outcome }) =>
      outcome ? resolve(outcome) : over(`${MAX_SECONDS} s`),
    );
    // V8 aborts when its heap is full.
    child.on("exit", (code, signal) =>
      signal === "SIGABRT" || code === 134 ? over(`${HEAP_MB} MB`) : failed(`exit ${signal ?? code}`),
    );
    child.on("error", ({ message }) => failed(message));
    child.send?.({ given, ms: MAX_SECONDS * 1000 });
    deadline = new Deadline(MAX_SECONDS * 1000, () => over(`${MAX_SECONDS} s`));
    cancellation?.onCancel(() => resolve(cancelledError()));
  });
  deadline?.clear();
  if (ending instanceof Error) {
    child.kill("SIGKILL");
    throw ending;
  }
  putBack(child);
  return ending;
}
