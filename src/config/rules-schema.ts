import { z } from "zod";
import { globs, scalar } from "./units.ts";

const ruleSchema = z.strictObject({
  tools: globs.optional().describe("Globs on prefixed tool names. Default: all."),
  when: scalar.optional().describe("A condition in CEL on `args`, `tool` and `caller`. Default: always."),
  action: z.enum(["allow", "deny", "ask"]).describe("`ask` runs the call only once someone approves it."),
  message: z.string().min(1).optional().describe("Tells the model why it is denied, or the approver why it asks."),
  approver: z.enum(["caller", "admin"]).optional().describe("Who may approve, with `ask`. Default: the caller."),
});

export const rulesSchema = z
  .array(ruleSchema, { error: "expected a list of rules, each after a dash" })
  .default([])
  .describe("What may be called, and with which arguments. The first rule that matches decides.");

export type RuleEntry = z.output<typeof ruleSchema>;

export interface Rule extends RuleEntry {
  /** Its file's name and its line. Hosts are told this, so the folder is left out. */
  where: string;
}
