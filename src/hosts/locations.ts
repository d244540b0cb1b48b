// Where each host keeps its servers.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import type { Env } from "../config/variables.ts";

export interface HostApp {
  title: string;
  /** The config that applies in every project. */
  file: string;
  /** The key that holds its servers. */
  key: string;
  /** What it wants in an entry beside the command. */
  extra?: { type: "stdio" };
  /** It runs in a terminal and hands that whole environment to its servers. */
  passesEnv?: boolean;
}

export const homeFolder = (env: Env): string =>
  (process.platform === "win32" ? env.USERPROFILE : env.HOME) || homedir();

const dotConfig = (env: Env): string => env.XDG_CONFIG_HOME || join(homeFolder(env), ".config");

function appData(env: Env): string {
  if (process.platform === "darwin") return join(homeFolder(env), "Library/Application Support");
  return process.platform === "win32" ? env.APPDATA || join(homeFolder(env), "AppData/Roaming") : dotConfig(env);
}

function connectable(env: Env): Record<string, HostApp> {
  const home = homeFolder(env);
  const [key, extra] = ["mcpServers", { type: "stdio" }] as const;
  const claudeCode = join(env.CLAUDE_CONFIG_DIR || home, ".claude.json");
  return {
    "claude-desktop": { title: "Claude Desktop", file: join(appData(env), "Claude/claude_desktop_config.json"), key },
    "claude-code": { title: "Claude Code", file: claudeCode, key, extra, passesEnv: true },
    cursor: { title: "Cursor", file: join(home, ".cursor/mcp.json"), key },
    vscode: { title: "VS Code", file: join(appData(env), "Code/User/mcp.json"), key: "servers", extra },
    codex: { title: "Codex", file: join(env.CODEX_HOME || join(home, ".codex"), "config.toml"), key: "mcp_servers" },
    gemini: { title: "Gemini CLI", file: join(home, ".gemini/settings.json"), key },
  };
}

/** Finds a host that `connect` can write to, by its id or its title, however that is spaced. */
export function findHost(name: string, env: Env): HostApp {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, "");
  const hosts = Object.entries(connectable(env));
  const found = hosts.find(([id, { title }]) => [id, title].map(plain).includes(plain(name)));
  if (!found) throw new Error(`there is no host ${name}; known: ${hosts.map(([id]) => id).join(", ")}`);
  return found[1];
}

function userFiles(env: Env): string[] {
  const under = (folder: string, ...paths: string[]): string[] => paths.map((path) => join(folder, path));
  const cline = "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json";
  return [
    ...Object.values(connectable(env)).map(({ file }) => file),
    ...under(appData(env), "Code/User/settings.json", cline, "Zed/settings.json"),
    ...under(homeFolder(env), ".codeium/windsurf/mcp_config.json", ".continue/config.yaml"),
    ...under(dotConfig(env), "devin/mcp_config.json", "zed/settings.json"),
    ...under(dotConfig(env), "opencode/opencode.json", "opencode/opencode.jsonc"),
  ];
}

const PROJECT_FILES = [
  ".mcp.json",
  ".cursor/mcp.json",
  ".vscode/mcp.json",
  ".vscode/settings.json",
  ".gemini/settings.json",
  ".codex/config.toml",
  ".zed/settings.json",
  "opencode.json",
  "opencode.jsonc",
];

/** The hosts' configs that exist: the user's own, then those of the project in `folder`. */
export function installedConfigs(env: Env, folder: string): string[] {
  const files = new Set([...userFiles(env), ...PROJECT_FILES.map((path) => join(folder, path))]);
  return [...files].filter((file) => existsSync(file));
}

/** A project's servers run in its folder. A user's run wherever the host does. Of a loose file, nothing is known. */
export interface Scope {
  kind: "project" | "user" | "loose";
  /** Where relative paths start from. */
  folder: string;
}

export function scopeOf(file: string, env: Env): Scope {
  if (userFiles(env).includes(file)) return { kind: "user", folder: homeFolder(env) };
  const [, project] =
    /^(.*)[\\/]\.(?:cursor|vscode|gemini|codex|zed|roo|continue)[\\/](?:mcpServers[\\/])?[^\\/]+$/.exec(file) ?? [];
  if (project) return { kind: "project", folder: project };
  return { kind: PROJECT_FILES.includes(basename(file)) ? "project" : "loose", folder: dirname(file) };
}
