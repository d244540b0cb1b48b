// The process that judges the calls which are too much work for the gateway's own. It ends with the gateway's channel.

import { withBudget } from "./budget.ts";
import { conditionCache } from "./conditions.ts";
import { type Case, evaluate } from "./evaluate.ts";
import { diskReader } from "./under.ts";

const conditionOf = conditionCache();

process.on("message", ({ given, ms }: { given: Case; ms: number }) => {
  // The gateway ends this process at the same time, unless it has been killed itself.
  process.send?.({ outcome: withBudget(ms, false, () => evaluate(given, conditionOf, diskReader())) });
});
