// Judges heavy calls in child processes. A thread would not do: one allocation that is too large ends all of a process.

import { Cancellation, Deadline } from "../../lib/async.ts";
import { Limiter } from "../../lib/limiter.ts";
import { JobPool, OutOfMemory, startProcess } from "../../lib/workers.ts";
import { cancelledError, type GatewayError, messageOf, notCalled } from "../../protocol/errors.ts";
import type { Case, Outcome } from "./evaluate.ts";

const MAX_SECONDS = 10;
const HEAP_MB = 256;
const WAIT_MS = 30_000;
const IDLE_MS = 10_000;

/** The second process goes only to a caller who has none, so that nobody can hold up the others. */
const turns = new Limiter(2, 1);
const pool = new JobPool<{ given: Case; ms: number }, { outcome?: Outcome }>(
  () => startProcess("rules-process", [`--max-old-space-size=${HEAP_MB}`]),
  IDLE_MS,
);

const over = (limit: string): GatewayError =>
  notCalled(`the rules need over ${limit} for these arguments; send less at a time`);

/** Throws if the rules give no answer within the limits. */
export async function evaluateApart(given: Case, owner: string, cancellation?: Cancellation): Promise<Outcome> {
  if (!(await turns.acquire(owner, 1, WAIT_MS, cancellation)))
    throw cancellation?.cancelled ? cancelledError() : notCalled("too many large calls wait for the rules; try again");
  const ending = new Cancellation();
  const deadline = new Deadline(MAX_SECONDS * 1000, () => ending.cancel());
  cancellation?.onCancel(() => ending.cancel());
  try {
    const { outcome } = await pool.run({ given, ms: MAX_SECONDS * 1000 }, ending);
    if (outcome) return outcome;
  } catch (error) {
    if (cancellation?.cancelled) throw cancelledError();
    if (error instanceof OutOfMemory) throw over(`${HEAP_MB} MB`);
    if (!ending.cancelled) throw notCalled(`the rules' process failed (${messageOf(error)})`);
  } finally {
    deadline.clear();
    turns.release(owner);
  }
  throw over(`${MAX_SECONDS} s`);
}
