// Claude Code's settings files: https://code.claude.com/docs/en/settings

import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Env, expand } from "../../config/variables.ts";
import { leadsInside } from "../../lib/paths.ts";
import { dig, entriesOf } from "../../protocol/json.ts";
import type { Approval } from "../approvals.ts";
import {
  agentsIn,
  gather,
  type HostApp,
  type HostEntry,
  homeFolder,
  listOf,
  pathsIn,
  settingsIn,
  systemFolder,
  textsOf,
} from "../host.ts";
import {
  afterPrefix,
  coversAnyServer,
  lostHook,
  matchesAny,
  type Policy,
  plainName,
  type ToolRule,
} from "../policy.ts";

/** How long Claude Code lets a call be silent. */
const IDLE_MS = { process: 30 * 60_000, remote: 5 * 60_000 };

const stateFile = (env: Env): string => join(env.CLAUDE_CONFIG_DIR || homeFolder(env), ".claude.json");
const projects = (env: Env): [string, unknown][] => entriesOf(settingsIn(stateFile(env)).projects);
/** What `.claude.json` remembers of a project. */
const projectState = (env: Env, project: string): unknown =>
  dig(settingsIn(stateFile(env)), "projects", project.replaceAll("\\", "/"));

const userFolder = (env: Env): string => env.CLAUDE_CONFIG_DIR || join(homeFolder(env), ".claude");
const userSettings = (env: Env): unknown => settingsIn(join(userFolder(env), "settings.json"));
const settingsFiles = (project: string): string[] =>
  ["settings.json", "settings.local.json"].map((name) => join(project, ".claude", name));
const projectSettings = (project: string): unknown[] => settingsFiles(project).map(settingsIn);

/** The server's tools that a name in a permission or an agent's file stands for. */
function toolsNamed(glob: string, name: string): string[] {
  const server = `mcp__${plainName(name)}`;
  return glob === server ? ["*"] : afterPrefix(glob, `${server}__`);
}

function approvals({ name }: HostEntry, env: Env, folders: string[]): Approval[] {
  const files = new Set([join(userFolder(env), "settings.json"), ...folders.flatMap(settingsFiles)]);
  const places: [string, string[]][] = [
    ...[...files].map((file): [string, string[]] => [file, ["permissions", "allow"]]),
    // Older versions kept a project's approvals here.
    ...folders.map((folder): [string, string[]] => [stateFile(env), ["projects", folder, "allowedTools"]]),
  ];
  // `mcp__a__b` is a tool of `a`, and never the server `a__b`. A rule with no server's name approves nothing.
  const start = `mcp__${plainName(name)}`;
  const isAbout = (rule: string): boolean => (rule === start && !name.includes("__")) || rule.startsWith(`${start}__`);
  return places.flatMap(([file, path]) =>
    textsOf(dig(settingsIn(file), ...path))
      .map((rule) => rule.trim().replace(/\(\*?\)$/, ""))
      .filter((rule) => isAbout(rule) && !rule.includes("("))
      .flatMap((rule) => toolsNamed(rule, name))
      .map((tool) => ({
        tool,
        file,
        takesGlobs: true,
        grant: (named: string, gateway: string) => ({
          path,
          value: `mcp__${plainName(gateway)}__${named}`,
          isItem: true,
        }),
      })),
  );
}

/** The gateway cannot tell one agent from another, so a server that an agent's file names must keep its name. */
function agentLimits({ name }: HostEntry, env: Env, project?: string): Policy {
  const agents = agentsIn([join(userFolder(env), "agents"), ...(project ? [join(project, ".claude/agents")] : [])]);
  const naming = (key: string): string | undefined =>
    agents.find(([, agent]) =>
      textsOf(dig(agent, key))
        .flatMap((text) => text.match(/mcp__[\w*-]+/g) ?? [])
        .some((glob) => !coversAnyServer(glob) && toolsNamed(glob, name).length > 0),
    )?.[0];
  const [denying, listing] = [naming("disallowedTools"), naming("tools")];
  return {
    inexpressible: denying && `the agent ${denying} denies some of its tools`,
    stricter: listing && `the agent ${listing} lists its tools by names that would change`,
  };
}

function managedSettings(): unknown[] {
  const folder = systemFolder("claude-code", "ClaudeCode", "C:\\Program Files\\ClaudeCode");
  const files = [join(folder, "managed-settings.json"), ...pathsIn(join(folder, "managed-settings.d"), /\.json$/)];
  return files.map(settingsIn);
}

/** Whether an item of `allowedMcpServers` or `deniedMcpServers` means this entry. Both may hold variables. */
function describes(item: unknown, { name, value }: HostEntry, env: Env): boolean {
  const [wanted, server] = [item, value].map((settings) => expand(settings, env, ".").value);
  const words = [dig(server, "command"), ...listOf(dig(server, "args"))];
  const [pattern, url] = [dig(wanted, "serverUrl"), dig(server, "url")].map((text) => String(text ?? "").toLowerCase());
  const bare = (text = ""): string => text.replace(/\/?(\?.*)?$/, "");
  // A pattern with no path stands for every URL on that host.
  const patterns = pattern && url ? [bare(pattern), ...(/\/\/.*\//.test(pattern) ? [] : [`${pattern}/*`])] : [];
  return (
    dig(wanted, "serverName") === name ||
    isDeepStrictEqual(dig(wanted, "serverCommand"), words) ||
    [bare(url), `${bare(url)}/`].some((text) => matchesAny(patterns, text))
  );
}

function whyOff(entry: HostEntry, env: Env, settings: unknown[]): string | undefined {
  const names = (key: string): boolean => textsOf(gather(settings, key)).map(plainName).includes(plainName(entry.name));
  const isInProjectFile = entry.scope.kind === "project" && entry.path[0] !== "projects";
  if (names("disabledMcpServers")) return "disabledMcpServers";
  if (isInProjectFile && names("disabledMcpjsonServers")) return "disabledMcpjsonServers";
  if (gather(settings, "deniedMcpServers").some((item) => describes(item, entry, env))) return "deniedMcpServers";
  if (!settings.some((layer) => Array.isArray(dig(layer, "allowedMcpServers")))) return undefined;
  // Once the list names commands or URLs, a server of that kind cannot get in by its name.
  const allowed = gather(settings, "allowedMcpServers");
  const exact = allowed.filter((item) => dig(item, dig(entry.value, "command") ? "serverCommand" : "serverUrl"));
  return (exact.length > 0 ? exact : allowed).some((item) => describes(item, entry, env))
    ? undefined
    : "allowedMcpServers";
}

function permissions({ name }: HostEntry, settings: unknown[]): Policy {
  const rules: ToolRule[] = [];
  let inexpressible: string | undefined;
  for (const action of ["deny", "ask"] as const) {
    for (const rule of textsOf(gather(settings, "permissions", action))) {
      const [, glob = "", condition = ""] = /^([^(]*)(?:\((.*)\))?$/s.exec(rule.trim()) ?? [];
      const tools = toolsNamed(glob, name);
      const isConditional = !/^\*?$/.test(condition);
      if (tools.length === 0 || (coversAnyServer(glob) && (action === "ask" || isConditional))) continue;
      if (isConditional) inexpressible = `permissions.${action} judges the arguments of ${glob}`;
      else rules.push({ tools, action });
    }
  }
  inexpressible ??= lostHook(settings, ["PreToolUse", "PermissionRequest"], name, (its) => `mcp__${plainName(its)}__`);
  return { rules, inexpressible };
}

function policy(entry: HostEntry, env: Env, project?: string): Policy {
  // The entry's own file may be a copy of `.claude.json`.
  const state = project && (dig(entry.root, "projects", project) ?? projectState(env, project));
  const settings = [userSettings(env), state, ...(project ? projectSettings(project) : []), ...managedSettings()];
  const limits = [env.MCP_TOOL_TIMEOUT, ...gather(settings, "env", "MCP_TOOL_TIMEOUT")].map(Number);
  const timeout = limits.findLast((ms) => ms > 0) ?? IDLE_MS[dig(entry.value, "command") ? "process" : "remote"];
  const [own, ofAgents] = [permissions(entry, settings), agentLimits(entry, env, project)];
  const inexpressible = own.inexpressible ?? ofAgents.inexpressible;
  return { ...ofAgents, ...own, inexpressible, off: whyOff(entry, env, settings), timeout };
}

export const claudeCode: HostApp = {
  id: "claude-code",
  title: "Claude Code",
  files: (env) => [stateFile(env)],
  projectFiles: [".mcp.json"],
  signs: { name: /claude|^\.mcp\.json/, top: ["projects", "numStartups"] },
  startsInProject: true,
  passesEnv: ["*"],
  timeoutUnit: 1,
  redirectUri: (port) => port && `http://localhost:${port}/callback`,
  policy,
  approvals,
  projects: (env) => projects(env).map(([folder]) => folder),
  isApproved({ name, scope: { folder } }, env) {
    const state = projectState(env, folder);
    const trust = (its: unknown): unknown => dig(its, "hasTrustDialogAccepted");
    const isTrusted = projects(env).some(([above, its]) => trust(its) === true && leadsInside(folder, above));
    // A cloned project could bring its own approval. Claude Code saves the user's in settings.local.json.
    const [shared, local] = projectSettings(folder);
    const believed = isTrusted ? [shared, local] : state !== undefined && trust(state) !== false ? [local] : [];
    const settings = [userSettings(env), state, ...believed, ...managedSettings()];
    const approvesAll = settings.some((layer) => dig(layer, "enableAllProjectMcpServers") === true);
    return approvesAll || gather(settings, "enabledMcpjsonServers").includes(name);
  },
  layOut: ({ old, launch, timeout }) => ({ type: "stdio", ...old, ...launch, ...timeout("timeout", 1) }),
};
