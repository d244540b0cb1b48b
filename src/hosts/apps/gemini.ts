// Gemini CLI's settings and policy engine: docs/reference/policy-engine.md in its package.

import { dirname, join } from "node:path";
import type { Env } from "../../config/variables.ts";
import { leadsInside, resolvePath } from "../../lib/paths.ts";
import { dig, entriesOf } from "../../protocol/json.ts";
import type { Approval } from "../approvals.ts";
import {
  firstReason,
  gather,
  type HostApp,
  type HostEntry,
  homeFolder,
  layers,
  listOf,
  pathsIn,
  settingsIn,
  systemFolder,
  textsOf,
} from "../host.ts";
import { afterPrefix, coversAnyServer, lostHook, type Policy, type ToolRule } from "../policy.ts";

const DEFAULT_TIMEOUT_MS = 10 * 60_000;
const SYSTEM = systemFolder("gemini-cli", "GeminiCli", "C:\\ProgramData\\gemini-cli");
const ACTIONS: Record<string, ToolRule["action"]> = { allow: "allow", deny: "deny", ask_user: "ask" };
const CONDITIONS = ["argsPattern", "toolAnnotations", "subagent", "commandPrefix", "commandRegex", "interactive"];
/** The priorities that Gemini CLI gives to its settings. Those of the user's own policies run from 0 to 999. */
const RANK = { admin: 1000, confirmationRequired: 350, allowed: 300, core: 250 };

const userPath = (env: Env, name: string): string => join(env.GEMINI_CLI_HOME || homeFolder(env), ".gemini", name);

/** Each folder that the user has decided on, the deepest first, and whether it is trusted. */
function trustedFolders(env: Env): [string, boolean][] {
  return entriesOf(settingsIn(env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || userPath(env, "trustedFolders.json")))
    .sort(([a], [b]) => b.length - a.length)
    .map(([path, level]) => [level === "TRUST_PARENT" ? dirname(path) : path, /^TRUST_/.test(String(level))]);
}

function isTrusted(folder: string, env: Env): boolean {
  if (dig(settingsIn(userPath(env, "settings.json")), "security", "folderTrust", "enabled") === false) return true;
  return trustedFolders(env).find(([around]) => leadsInside(folder, around))?.[1] === true;
}

const toolPrefix = (server: string): string =>
  `${server.startsWith("mcp_") ? "" : "mcp_"}${server.replace(/[^\w.:-]/g, "_")}_`;

/** The server's tools that a name in a setting or a policy stands for. */
function toolsNamed(glob: string, server: string, mayLackPrefix: boolean): string[] {
  if (glob === "*" || glob.startsWith("mcp_")) return afterPrefix(glob, toolPrefix(server));
  // Older versions of Gemini CLI wrote `server__tool`.
  if (glob.startsWith(`${server}__`)) return [glob.slice(server.length + 2)];
  return mayLackPrefix && !/[(),]|__/.test(glob) ? [glob] : [];
}

function policyRules(server: string, settings: unknown[], env: Env, project = process.cwd()): Policy {
  const setting = (key: string): string[] => textsOf(gather(settings, "tools", key));
  const paths = (key: string): string[] => textsOf(gather(settings, key)).map((path) => resolvePath(project, path));
  const rulesIn = (places: string[], tier: number): [unknown, number][] =>
    places
      .flatMap((path) => (path.endsWith(".toml") ? [path] : pathsIn(path, /\.toml$/)))
      .flatMap((file) => listOf(settingsIn(file).rule))
      .map((rule) => [rule, tier + Number(dig(rule, "priority") ?? 0)]);
  // Paths in the settings take the place of the user's folder.
  const own = paths("policyPaths");
  const hasCore = settings.some((layer) => Array.isArray(dig(layer, "tools", "core")));
  const ranked: [unknown, number][] = [
    ...rulesIn([join(SYSTEM, "policies"), ...paths("adminPolicyPaths")], RANK.admin),
    ...rulesIn(own.length > 0 ? own : [userPath(env, "policies")], 0),
    [{ toolName: setting("confirmationRequired"), decision: "ask_user" }, RANK.confirmationRequired],
    [{ toolName: setting("allowed"), decision: "allow" }, RANK.allowed],
    [{ toolName: setting("core"), decision: "allow" }, RANK.core],
    [{ toolName: hasCore ? "*" : [], decision: "deny" }, RANK.core - 10],
  ];

  const excluded = setting("exclude").flatMap((glob) => toolsNamed(glob, server, true));
  const rules: ToolRule[] = [{ tools: excluded, action: "deny" }];
  let inexpressible = lostHook(settings, ["BeforeTool"], server, toolPrefix);
  for (const [rule] of ranked.sort(([, a], [, b]) => b - a)) {
    const [owner, action] = [dig(rule, "mcpName"), ACTIONS[String(dig(rule, "decision"))]];
    if (!action || (owner !== undefined && owner !== "*" && owner !== server)) continue;
    const globs = textsOf(dig(rule, "toolName") ?? "*");
    const tools = globs.flatMap((glob) => toolsNamed(glob, server, owner !== undefined));
    const modes = textsOf(dig(rule, "modes"));
    const isForSomeModes = modes.length > 0 && !modes.includes("default");
    const condition = CONDITIONS.find((key) => dig(rule, key) !== undefined) ?? (isForSomeModes ? "modes" : undefined);
    // A rule about every server still applies in the host once this server is behind the gateway.
    const outlivesMove = owner !== server && globs.every(coversAnyServer);
    if (!condition) rules.push({ tools, action: action === "ask" && outlivesMove ? "allow" : action });
    else if (tools.length > 0 && action !== "allow" && !outlivesMove) inexpressible = `a policy with ${condition}`;
  }
  return { rules, inexpressible };
}

function policy(entry: HostEntry, env: Env, project?: string): Policy {
  const local = project && isTrusted(project, env) ? [join(project, ".gemini/settings.json")] : [];
  const system = env.GEMINI_CLI_SYSTEM_SETTINGS_PATH || join(SYSTEM, "settings.json");
  const settings = layers([userPath(env, "settings.json"), ...local, system], entry);
  const id = entry.name.toLowerCase().trim();
  const lists = (key: string): unknown[][] => settings.map((layer) => dig(layer, "mcp", key)).filter(Array.isArray);
  const hasServer = (names: unknown[]): boolean => textsOf(names).some((name) => name.toLowerCase().trim() === id);
  const enablement = settingsIn(userPath(env, "mcp-server-enablement.json"));
  const off = firstReason(
    lists("excluded").some(hasServer) && "mcp.excluded",
    !lists("allowed").every(hasServer) && "mcp.allowed",
    dig(enablement, id, "enabled") === false && "mcp-server-enablement.json",
  );
  return { ...policyRules(entry.name, settings, env, project), off, timeout: DEFAULT_TIMEOUT_MS };
}

function approvals({ name, value, file: own }: HostEntry, env: Env, projects: string[]): Approval[] {
  const path = ["tools", "allowed"];
  const grant: Approval["grant"] = (tool, gateway) => ({ path, value: toolPrefix(gateway) + tool, isItem: true });
  const local = projects.filter((one) => isTrusted(one, env)).map((one) => join(one, ".gemini/settings.json"));
  const listed = [...new Set([userPath(env, "settings.json"), ...local])].flatMap((file) =>
    textsOf(dig(settingsIn(file), ...path))
      .filter((glob) => !coversAnyServer(glob))
      .flatMap((glob) => toolsNamed(glob, name, false))
      .map((tool) => ({ tool, file, grant })),
  );
  // `trust` on the gateway's entry would cover every server behind it.
  return dig(value, "trust") === true ? [...listed, { tool: "*", file: own, grant }] : listed;
}

export const gemini: HostApp = {
  id: "gemini",
  title: "Gemini CLI",
  files: (env) => [userPath(env, "settings.json")],
  projectFiles: [".gemini/settings.json"],
  formerFile: (env) => join(homeFolder(env), ".gemini/settings.json"),
  signs: {
    name: /gemini/,
    top: ["theme", "ui", "general", "security", "selectedAuthType", "mcp.excluded", "mcp.allowed"],
    entry: /^(httpUrl|trust|includeTools|excludeTools)$/,
  },
  startsInProject: true,
  // It holds back the variables whose names sound secret.
  passesEnv: ["!(*TOKEN*|*SECRET*|*PASSW*|*KEY*|*AUTH*|*CRED*|*PRIVATE*|*CERT*)"],
  variables: "bare",
  timeoutUnit: 1,
  policy,
  approvals,
  projects: (env) => trustedFolders(env).flatMap(([folder, isOn]) => (isOn ? [folder] : [])),
  isApproved: ({ scope }, env) => isTrusted(scope.folder, env),
  layOut({ old, launch, variables, timeout }) {
    // Gemini CLI passes on no variable whose name sounds secret, unless the entry names it.
    const env = { ...Object.fromEntries(variables.map((name) => [name, `$${name}`])), ...launch.env };
    return { ...old, ...launch, env, ...timeout("timeout", 1) };
  },
};
