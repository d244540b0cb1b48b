// Judges each tool call by the config's `rules`, and sets tools' fixed `arguments`.

import { requireBuilt } from "../../lib/lazy.ts";
import type { Config, Fields, Manifest } from "../../plugin.ts";
import { exactJson } from "../../protocol/json.ts";

const keys = ({ z, globs, scalar }: Fields) => {
  const rule = z.strictObject({
    tools: globs
      .optional()
      .describe("Globs on prefixed tool names; with `deny` or `ask`, on any of a tool's names. Default: all."),
    when: scalar.optional().describe("A condition in CEL on `args`, `tool`, `caller` and `seen`. Default: always."),
    action: z.enum(["allow", "deny", "ask"]).describe("`ask` runs the call only once someone approves it."),
    message: z.string().min(1).optional().describe("Tells the model why it is denied, or the approver why it asks."),
    approver: z.enum(["caller", "admin"]).optional().describe("Who may approve, with `ask`. Default: the caller."),
  });
  const rules = z
    .array(rule, { error: "expected a list of rules, each after a dash" })
    .default([])
    .describe("What may be called, and with which arguments. The first rule that matches decides.");
  // `configure` replaces each value with its JSON text.
  const fixed = z
    .record(z.string(), z.custom<string>())
    .optional()
    .describe("Arguments that are set on every call, and left out of the listed schema.");
  const labels = z
    .array(z.string().regex(/^[\p{L}\p{N}_.:/-]{1,64}$/u, "expected one word, such as private"), {
      error: "expected a list, such as [private]",
    })
    .optional();
  return {
    config: { rules },
    server: { labels: labels.describe("Words such as `private`, for `seen` and `tool.labels` in rules.") },
    tool: { arguments: fixed, labels: labels.describe("Replaces the server's labels.") },
  };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    rules: ReturnType<typeof keys>;
  }
}

export type Rule = Config["rules"][number] & {
  /** The file's name and the line, which `configure` adds. Hosts are told this, so the folder is left out. */
  where?: string;
  /** The labels of the servers that are turned off or belong to another project, which its condition may name too. */
  idleLabels?: string[];
};

const usesRules = ({ rules, servers }: Config): boolean =>
  rules.length > 0 ||
  servers.some(({ labels, tools }) => labels || Object.values(tools).some((tool) => tool.arguments || tool.labels));

const manifest: Manifest = {
  name: "rules",
  keys,
  escape: ([section, , key], before, text) =>
    section === "rules" && key === "when"
      ? requireBuilt<typeof import("./conditions.ts")>("rules/conditions").escapeInCondition(before, text)
      : undefined,
  configure(config, source, { servers, entries }) {
    for (const { name, tools } of servers) {
      for (const [id, tool] of Object.entries(tools)) {
        if (!tool.arguments) continue;
        // One by one, as some may be from the user's file and others from a project's.
        for (const [key, item] of Object.entries(tool.arguments))
          tool.arguments[key] = exactJson(source.withTypes(["servers", name, "tools", id, "arguments", key], item));
      }
    }
    if (config.rules.length > 0)
      requireBuilt<typeof import("./conditions.ts")>("rules/conditions").readRules(config, source, entries);
  },
  check: () => import("./check.ts"),
  isUsed: usesRules,
  load: () => import("./setup.ts"),
};

export default manifest;
