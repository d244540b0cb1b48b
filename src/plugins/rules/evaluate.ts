// Tries a call's rules in their order. It takes and gives plain data, so that another process can do it.

import { messageOf } from "../../protocol/errors.ts";
import { checkAgainstSchema, readArguments } from "./arguments.ts";
import { tick } from "./budget.ts";
import type { Condition, Facts } from "./conditions.ts";
import type { Lookups } from "./disk.ts";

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

export type Evaluation = Generator<undefined, Outcome>;

/** Pauses whenever `lookups` must be settled. Without them it reads the disk itself, and never pauses. */
export function* evaluate(given: Case, conditionOf: (when: string) => Condition, lookups?: Lookups): Evaluation {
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
      return conditionOf(when).holds(facts, isLocal, lookups?.lookUp);
    } catch (error) {
      const isBlind = !seen && conditionOf(when).reads.some(([name]) => name === "seen");
      return isBlind ? UNREADABLE : messageOf(error).slice(0, 200);
    }
  }
  let at = -1;
  for (const { when, isLoose, misspelling } of steps) {
    at++;
    if (misspelling) return { matches: [...matches, at], failure: misspelling };
    let holds = when === undefined || attempt(when);
    while (when !== undefined && lookups?.areOpen) {
      yield;
      holds = attempt(when);
    }
    if (typeof holds === "string") return { matches: [...matches, at], failure: holds };
    if (!holds) continue;
    matches.push(at);
    if (!isLoose) break;
  }
  return { matches };
}
