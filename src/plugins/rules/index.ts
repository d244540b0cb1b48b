// Judges each tool call by the config's `rules`, and sets tools' fixed `arguments`.

import { requireBuilt } from "../../lib/lazy.ts";
import type { Fields, Manifest, ServerSettings } from "../../plugin.ts";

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

const loadConfigure = (): typeof import("./configure.ts") => requireBuilt("rules/configure");

const hasFixed = ({ tools }: ServerSettings): boolean => Object.values(tools).some((tool) => tool.arguments);
const hasLabels = ({ labels, tools }: ServerSettings): boolean =>
  Boolean(labels) || Object.values(tools).some((tool) => tool.labels);

const manifest: Manifest = {
  name: "rules",
  keys,
  escape: ([section, , key], before, text) =>
    section === "rules" && key === "when" ? loadConfigure().escapeInCondition(before, text) : undefined,
  configure(config, source, loading) {
    if (config.rules.length > 0 || loading.servers.some(hasFixed)) loadConfigure().configure(config, source, loading);
  },
  check: () => import("./check.ts"),
  isUsed: ({ rules, servers }) => rules.length > 0 || servers.some(hasFixed) || servers.some(hasLabels),
  load: () => import("./setup.ts"),
};

export default manifest;
