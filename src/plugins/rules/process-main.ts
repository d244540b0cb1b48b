// The process that judges the calls which are too much work for the gateway's own. It ends with the gateway's channel.

import { withBudget } from "./budget.ts";
import { type Condition, compileCondition } from "./conditions.ts";
import { type Case, evaluate } from "./evaluate.ts";

const conditions = new Map<string, Condition>();

function conditionOf(when: string): Condition {
  const condition = conditions.get(when) ?? compileCondition(when);
  conditions.set(when, condition);
  return condition;
}

process.on("message", ({ given, ms }: { given: Case; ms: number }) => {
  // The gateway ends this process at the same time, unless it has been killed itself.
  process.send?.({ outcome: withBudget(ms, false, () => evaluate(given, conditionOf).next().value) });
});
