// Zed's tool permissions and agent profiles: https://zed.dev/docs/ai/mcp

import { join } from "node:path";
import type { Env } from "../../config/variables.ts";
import { dig, entriesOf } from "../../protocol/json.ts";
import type { Approval } from "../approvals.ts";
import { gather, type HostApp, type HostEntry, layers, listOf, roamingConfig } from "../host.ts";
import type { Policy, ToolRule } from "../policy.ts";

const ACTIONS: Record<string, ToolRule["action"]> = { deny: "deny", confirm: "ask" };

const files = (env: Env): string[] => [
  join(roamingConfig(env), process.platform === "win32" ? "Zed" : "zed", "settings.json"),
];

function policy(entry: HostEntry, env: Env): Policy {
  const settings = layers(files(env), entry);
  const all = (...path: string[]): [string, unknown][] => gather(settings, ...path).flatMap(entriesOf);
  const last = (...path: string[]): unknown => gather(settings, ...path).findLast(Boolean);
  const prefix = `mcp:${entry.name}:`;
  const permissions = all("agent", "tool_permissions", "tools").filter(([key]) => key.startsWith(prefix));
  const switched = (profile: unknown, isOn: boolean): string[] =>
    entriesOf(dig(profile, "context_servers", entry.name, "tools")).flatMap(([tool, on]) => (on === isOn ? tool : []));

  const profile = last("agent", "profiles", String(last("agent", "default_profile") ?? "write"));
  const denied = switched(profile, false);
  const [stricter] =
    all("agent", "profiles").find(([, other]) => switched(other, false).some((tool) => !denied.includes(tool))) ?? [];
  const hasPatterns = ([, its]: [string, unknown]): boolean =>
    ["always_deny", "always_confirm"].some((key) => listOf(dig(its, key)).length > 0);
  const [patterned] = permissions.find(hasPatterns) ?? [];
  const rules = permissions.flatMap(([key, its]) => {
    const action = ACTIONS[String(dig(its, "default"))];
    return action ? [{ tools: [key.slice(prefix.length)], action }] : [];
  });
  return {
    allow: dig(profile, "enable_all_context_servers") === false ? switched(profile, true) : undefined,
    rules: [{ tools: denied, action: "deny" }, ...rules],
    inexpressible:
      (patterned && `${patterned} has patterns`) ?? (stricter && `the profile ${stricter} turns some of its tools off`),
    timeout: Number(last("context_server_timeout")) * 1000 || undefined,
  };
}

export const zed: HostApp = {
  id: "zed",
  title: "Zed",
  key: "context_servers",
  files,
  projectFiles: [".zed/settings.json"],
  signs: { top: ["context_servers"] },
  variables: "none",
  timeoutUnit: 1000,
  policy,
  approvals({ name, root, file }) {
    const [path, prefix] = [["agent", "tool_permissions", "tools"], `mcp:${name}:`];
    const grant: Approval["grant"] = (tool, gateway) => ({
      path: [...path, `mcp:${gateway}:${tool}`],
      value: { default: "allow" },
    });
    return entriesOf(dig(root, ...path)).flatMap(([key, its]) =>
      key.startsWith(prefix) && dig(its, "default") === "allow" ? { tool: key.slice(prefix.length), file, grant } : [],
    );
  },
  layOut({ old, launch, nests, timeout }) {
    if (nests("command")) return { ...old, command: { path: launch.command, args: launch.args, env: launch.env } };
    return { ...old, ...launch, ...timeout("timeout", 1000) };
  },
};
