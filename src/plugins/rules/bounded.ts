// Evaluates a call's rules without holding up other calls. It tries in this process, within a budget and with the disk
// read in a thread. Whatever does not fit there starts again in a process that can be ended.

import { type Cancellation, nextSlice } from "../../lib/async.ts";
import { countValues, type Json } from "../../protocol/json.ts";
import type { Eventually } from "../../store/store.ts";
import { LIGHT_TEXT, withBudget } from "./budget.ts";
import type { ConditionOf } from "./conditions.ts";
import { Lookups } from "./disk.ts";
import { type Case, evaluate, type Outcome } from "./evaluate.ts";
import { evaluateApart } from "./processes.ts";
import { ANY } from "./reads.ts";

/** A call that takes longer than this is judged again in another process. */
const INLINE_MS = 20;
/** After this much judging, other work gets a turn. A call that takes under `TRIFLE_MS` costs no more than relaying it. */
const SLICE_MS = 10;
const TRIFLE_MS = 0.3;
const LIGHT_ARGUMENTS = { length: 2 ** 20, values: 10_000 };

/** The time that judging has taken in this turn of the event loop. */
let spentMs = 0;

export interface Job {
  given: Case;
  conditionOf: ConditionOf;
  isHeavy: boolean;
  /** The principal whose turn it takes in another process. */
  owner: string;
  cancellation?: Cancellation;
}

/** Whether reading these arguments, or one step of a condition on those that it `reads`, may take long. */
export function areHeavy(args: Json, reads: Set<string>): boolean {
  const { text } = args;
  if (text.length <= LIGHT_TEXT) return false;
  if (reads.has(ANY) || text.length > LIGHT_ARGUMENTS.length || countValues(text) > LIGHT_ARGUMENTS.values) return true;
  return [...reads].reduce((sum, name) => sum + (args.members.get(name)?.length ?? 0), 0) > LIGHT_TEXT;
}

/** Gives nothing if it is too much work for this process. */
function evaluateHere({ given, conditionOf }: Job, { lookUp }: Lookups): Outcome | undefined {
  const startedAt = performance.now();
  const outcome = withBudget(INLINE_MS, true, () => evaluate(given, conditionOf, lookUp));
  const tookMs = performance.now() - startedAt;
  if (tookMs < TRIFLE_MS) return outcome;
  if (spentMs === 0)
    setImmediate(() => {
      spentMs = 0;
    });
  spentMs += tookMs;
  return outcome;
}

/** Most outcomes come at once. Rejects if there is none within the other process's limits. */
export function outcomeOf(job: Job, lookups = new Lookups()): Eventually<Outcome> {
  if (spentMs > SLICE_MS) return nextSlice().then(() => outcomeOf(job, lookups));
  const { given, isHeavy, owner, cancellation } = job;
  const outcome = isHeavy ? undefined : evaluateHere(job, lookups);
  if (!outcome) return evaluateApart(given, owner, cancellation);
  if (!lookups.areOpen) return outcome;
  return lookups.settle().then((guesses) => {
    if (guesses === "confirmed") return outcome;
    return guesses === "corrected" ? outcomeOf(job, lookups) : evaluateApart(given, owner, cancellation);
  });
}
