import { basename } from "node:path";
import { messageOf } from "../protocol/errors.ts";
import { parseCondition } from "./conditions.ts";
import type { Mistake } from "./mistakes.ts";
import type { Rule, RuleEntry } from "./rules-schema.ts";
import type { YamlFile } from "./yaml-file.ts";

/** Finds conditions that do not compile, and approvers who would never be asked. */
export function ruleMistakes(rules: RuleEntry[]): Mistake[] {
  const mistakes: Mistake[] = [];
  for (const [at, { when, action, approver }] of rules.entries()) {
    if (approver && action !== "ask") mistakes.push({ path: ["rules", at, "approver"], message: "needs action: ask" });
    try {
      if (when !== undefined) parseCondition(when);
    } catch (error) {
      mistakes.push({ path: ["rules", at, "when"], message: messageOf(error).replace(/^<input>:/, "at ") });
    }
  }
  return mistakes;
}

export const placeRules = (rules: RuleEntry[], source: YamlFile): Rule[] =>
  rules.map((rule, at) => ({ ...rule, where: basename(source.where(["rules", at])) }));
