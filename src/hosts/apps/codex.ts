// Codex's config.toml: https://developers.openai.com/codex/config-reference

import { join } from "node:path";
import type { Env } from "../../config/variables.ts";
import { leadsInside } from "../../lib/paths.ts";
import { dig, entriesOf } from "../../protocol/json.ts";
import type { Approval } from "../approvals.ts";
import { gather, type HostApp, type HostEntry, homeFolder, listOf, settingsIn, textsOf } from "../host.ts";
import { lostHook, type Policy, type ToolRule } from "../policy.ts";

const DEFAULT_TIMEOUT_MS = 5 * 60_000;

const userFolder = (env: Env): string => env.CODEX_HOME || join(homeFolder(env), ".codex");
const userFile = (env: Env): string => join(userFolder(env), "config.toml");
const projects = (env: Env): [string, unknown][] => entriesOf(settingsIn(userFile(env)).projects);

/** The variables that `env_vars` passes on. It holds names, or tables with a `name`. */
export const variableNames = (list: unknown): string[] => listOf(list).map((item) => String(dig(item, "name") ?? item));

function isTrusted(folder: string, env: Env): boolean {
  const around = projects(env).filter(([project]) => leadsInside(folder, project));
  const [, nearest] = around.sort(([a], [b]) => b.length - a.length)[0] ?? [];
  return dig(nearest, "trust_level") === "trusted";
}

/** The mode `auto` needs no rule: Codex then goes by a tool's hints, and the gateway passes those on. */
const approval = (tool: string, mode: unknown): ToolRule => ({
  tools: [tool],
  action: mode === "prompt" || mode === "writes" ? "ask" : "allow",
  exceptReadOnly: mode === "writes",
});

function policy({ name, value }: HostEntry, env: Env, project?: string): Policy {
  // A trusted project's table of the same name is merged over the user's.
  const trusted = project && isTrusted(project, env) ? [join(project, ".codex")] : [];
  const tables = [...trusted.map((folder) => dig(settingsIn(join(folder, "config.toml")), "mcp_servers", name)), value];
  const setting = (key: string): unknown => tables.map((table) => dig(table, key)).find((one) => one !== undefined);
  const modes = gather(tables, "tools").flatMap(entriesOf);
  const withHooks = [userFolder(env), ...trusted].flatMap((folder) =>
    ["config.toml", "hooks.json"].map((file) => settingsIn(join(folder, file))),
  );
  const toolPrefix = (server: string): string => `mcp__${server.replace(/\W/g, "_")}__`;
  return {
    off: setting("enabled") === false ? "enabled" : undefined,
    inexpressible: lostHook(withHooks, ["PreToolUse", "PermissionRequest"], name, toolPrefix),
    timeout: DEFAULT_TIMEOUT_MS,
    allow: setting("enabled_tools") === undefined ? undefined : textsOf(setting("enabled_tools")),
    rules: [
      { tools: textsOf(setting("disabled_tools")), action: "deny" },
      ...modes.flatMap(([tool, its]) => (dig(its, "approval_mode") ? approval(tool, dig(its, "approval_mode")) : [])),
      approval("*", setting("default_tools_approval_mode")),
    ],
  };
}

/** Codex has no globs, so the approval of a whole server becomes one for each tool that it has today. */
function approvals({ value }: HostEntry): Approval[] {
  const modes = entriesOf(dig(value, "tools")).filter(([, its]) => dig(its, "approval_mode"));
  const grant: Approval["grant"] = (tool) => ({ path: ["tools", tool, "approval_mode"], value: "approve" });
  const single = modes.flatMap(([tool, its]) => (dig(its, "approval_mode") === "approve" ? { tool, grant } : []));
  const isWhole = dig(value, "default_tools_approval_mode") === "approve";
  return isWhole ? [...single, { tool: "*", except: modes.map(([tool]) => tool), grant }] : single;
}

export const codex: HostApp = {
  id: "codex",
  title: "Codex",
  key: "mcp_servers",
  files: (env) => [userFile(env)],
  projectFiles: [".codex/config.toml"],
  signs: { top: ["mcp_servers"] },
  startsInProject: true,
  variables: "none",
  policy,
  approvals,
  policyKeys: ["tools", "default_tools_approval_mode"],
  projects: (env) => projects(env).map(([folder]) => folder),
  isApproved: ({ scope }, env) => isTrusted(scope.folder, env),
  // The default differs between versions of Codex, and this is the shortest.
  minTimeout: 60_000,
  layOut({ old, launch, variables, timeout }) {
    const missing = variables.filter((name) => !variableNames(old?.env_vars).includes(name));
    const passed = missing.length > 0 && { env_vars: [old?.env_vars ?? [], missing].flat() };
    return { ...old, ...launch, ...passed, ...timeout("tool_timeout_sec", 1000) };
  },
};
