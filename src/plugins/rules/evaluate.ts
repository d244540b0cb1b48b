// Tries a call's rules in their order. It takes and gives plain data, so that another process can do it.

import { messageOf } from "../../protocol/errors.ts";
import { readArguments } from "./arguments.ts";
import { tick } from "./budget.ts";
import type { ConditionOf, Facts } from "./conditions.ts";
import { checkAgainstSchema } from "./schema-check.ts";
import type { LookUp } from "./under.ts";

/** A rule that covers the call. */
export interface Step {
  when: string | undefined;
  /** Set on an `ask` that covers the tool only under another of its names, or nearly. A later `deny` still wins. */
  isLoose?: boolean;
  /** Set if the condition misspells one of this tool's arguments. It says how. */
  misspelling?: string;
}

export interface Case extends Pick<Facts, "tool" | "caller" | "seen"> {
  steps: Step[];
  /** JSON text. */
  args: string;
  fixed: Record<string, string> | undefined;
  schema: unknown;
  /** Whether the server's paths are this machine's. */
  isLocal: boolean;
}

export interface Outcome {
  /** The steps that match. All but the last are loose. */
  matches: number[];
  /** Why the last of them has no answer. */
  failure?: string;
  /** The whole message for arguments that no rule could read as the server would. */
  refusal?: string;
}

const UNREADABLE = "`seen` cannot be read while Redis is unavailable";

export function evaluate(given: Case, conditionOf: ConditionOf, lookUp: LookUp): Outcome {
  const { steps, fixed, schema, tool, caller, seen, isLocal } = given;
  const matches: number[] = [];
  let facts: Facts;
  try {
    const args = readArguments(given.args, fixed);
    checkAgainstSchema(args, schema, fixed);
    facts = { args, tool, caller, ...(seen && { seen }) };
  } catch (error) {
    return { matches, refusal: messageOf(error) };
  }
  /** Gives a text if the condition fails. */
  function attempt(when: string): boolean | string {
    try {
      tick();
      return conditionOf(when).holds(facts, isLocal, lookUp);
    } catch (error) {
      const isBlind = !seen && conditionOf(when).reads.some(([name]) => name === "seen");
      return isBlind ? UNREADABLE : messageOf(error).slice(0, 200);
    }
  }
  for (const [at, { when, isLoose, misspelling }] of steps.entries()) {
    if (misspelling) return { matches: [...matches, at], failure: misspelling };
    const holds = when === undefined || attempt(when);
    if (typeof holds === "string") return { matches: [...matches, at], failure: holds };
    if (!holds) continue;
    matches.push(at);
    if (!isLoose) break;
  }
  return { matches };
}
