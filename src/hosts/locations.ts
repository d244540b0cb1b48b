// Where each host keeps its servers.
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Env } from "../config/variables.ts";
import {
  appData,
  claudeCodeFile,
  codexFile,
  geminiFolder,
  homeFolder,
  OPENCODE_PROJECT_FILES,
  openCodeFiles,
  pathsIn,
  roamingConfig,
  zedFile,
} from "./folders.ts";

interface Location {
  title: string;
  /** The key that holds its servers. */
  key: string;
  /** Where its versions keep the config for all projects. The first that exists is the one in use. */
  files: string[];
  /** The one to create, if that is not the first. */
  fresh?: string;
  /** Its configs in a project. */
  inProject?: string[];
}

export type HostId =
  | "claude-desktop"
  | "claude-code"
  | "cursor"
  | "vscode"
  | "codex"
  | "gemini"
  | "opencode"
  | "windsurf"
  | "zed"
  | "cline";

export interface HostApp extends Pick<Location, "title" | "key" | "files"> {
  id: HostId;
  /** The one of its `files` to write to. */
  file: string;
  /** The folder that the file belongs to, if it is a project's. */
  project?: string;
}

/** Windows gives the Store's package a private copy of %APPDATA%. */
function packagedClaude({ LOCALAPPDATA: local }: Env): string[] {
  const packages = local ? pathsIn(join(local, "Packages"), /^Claude_/) : [];
  return packages.map((folder) => join(folder, "LocalCache/Roaming/Claude/claude_desktop_config.json"));
}

function clineFiles(env: Env): string[] {
  const settings = "settings/cline_mcp_settings.json";
  const data = env.CLINE_DATA_DIR || join(env.CLINE_DIR || join(homeFolder(env), ".cline"), "data");
  const inVsCode = join(appData(env), "Code/User/globalStorage/saoudrizwan.claude-dev", settings);
  return [env.CLINE_MCP_SETTINGS_PATH || join(data, settings), inVsCode].map((file) => resolve(file));
}

function locations(env: Env): Record<HostId, Location> {
  const [home, key] = [homeFolder(env), "mcpServers"];
  const claudeDesktop = [...packagedClaude(env), join(appData(env), "Claude/claude_desktop_config.json")];
  const windsurf = join(home, ".codeium/windsurf/mcp_config.json");
  const openCode = openCodeFiles(env);
  return {
    "claude-desktop": { title: "Claude Desktop", key, files: claudeDesktop },
    "claude-code": { title: "Claude Code", key, files: [claudeCodeFile(env)], inProject: [".mcp.json"] },
    cursor: { title: "Cursor", key, files: [join(home, ".cursor/mcp.json")], inProject: [".cursor/mcp.json"] },
    vscode: {
      title: "VS Code",
      key: "servers",
      files: [join(appData(env), "Code/User/mcp.json")],
      inProject: [".vscode/mcp.json"],
    },
    codex: { title: "Codex", key: "mcp_servers", files: [codexFile(env)], inProject: [".codex/config.toml"] },
    gemini: {
      title: "Gemini CLI",
      key,
      files: [join(geminiFolder(env), "settings.json")],
      inProject: [".gemini/settings.json"],
    },
    opencode: {
      title: "OpenCode",
      key: "mcp",
      files: openCode.toReversed(),
      fresh: openCode[1],
      inProject: OPENCODE_PROJECT_FILES,
    },
    windsurf: {
      title: "Windsurf",
      key,
      files: [join(roamingConfig(env), "devin/mcp_config.json"), windsurf],
      fresh: windsurf,
    },
    zed: { title: "Zed", key: "context_servers", files: [zedFile(env)], inProject: [".zed/settings.json"] },
    cline: { title: "Cline", key, files: clineFiles(env) },
  };
}

// Object.entries widens the keys to string.
const hosts = (env: Env): [HostId, Location][] => Object.entries(locations(env)) as [HostId, Location][];

/** Finds a host that `connect` can write to, by its id or its title, however that is spaced. */
export function findHost(name: string, env: Env, project?: string): HostApp {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, "");
  const found = hosts(env).find(([id, { title }]) => [id, title].map(plain).includes(plain(name)));
  if (!found) throw new Error(`there is no host ${name}; known: ${Object.keys(locations(env)).join(", ")}`);
  const [id, { title, key, inProject, fresh, ...user }] = found;
  const files = project === undefined ? user.files : (inProject ?? []).map((path) => join(project, path));
  const existing = files.filter((file) => existsSync(file));
  // OpenCode reads all of its files, so the entry goes where the other servers are.
  const withServers = id === "opencode" ? existing.find((file) => readFileSync(file).includes('"mcp"')) : undefined;
  const file = withServers ?? existing[0] ?? (project === undefined ? fresh : undefined) ?? files[0];
  if (file === undefined) throw new Error(`${title} has no config in a project; leave out --project`);
  if (project !== undefined && user.files.includes(file))
    throw new Error(`${file} applies in every project; run this in a project's folder, or leave out --project`);
  return { id, title, key, files, file, project };
}

/** The user's own configs, each with its host. */
export function userFiles(env: Env): Map<string, HostId | "copilot" | undefined> {
  const copilot = join(env.COPILOT_HOME || join(homeFolder(env), ".copilot"), "mcp-config.json");
  return new Map<string, HostId | "copilot" | undefined>([
    ...hosts(env).flatMap(([id, { files }]) => files.map((file) => [file, id] as const)),
    [join(appData(env), "Code/User/settings.json"), "vscode"],
    [copilot, "copilot"],
    [join(homeFolder(env), ".continue/config.yaml"), undefined],
  ]);
}

const projectFiles = (env: Env): string[] => [
  ...hosts(env).flatMap(([, { inProject = [] }]) => inProject),
  ".vscode/settings.json",
];

/** The hosts' configs that exist: the user's own, then those of the project in `folder`. */
export function installedConfigs(env: Env, folder: string): string[] {
  const files = new Set([...userFiles(env).keys(), ...projectFiles(env).map((path) => join(folder, path))]);
  return [...files].filter((file) => existsSync(file));
}

/** A project's servers run in its folder, and a user's wherever the host does. A `loose` file belongs to neither. */
export interface Scope {
  kind: "project" | "user" | "loose";
  /** Where relative paths start from. */
  folder: string;
}

export function scopeOf(file: string, env: Env): Scope {
  if (userFiles(env).has(file)) return { kind: "user", folder: homeFolder(env) };
  const [, project] =
    /^(.*)[\\/]\.(?:cursor|vscode|gemini|codex|zed|roo|continue|opencode)[\\/](?:mcpServers[\\/])?[^\\/]+$/.exec(
      file,
    ) ?? [];
  if (project) return { kind: "project", folder: project };
  return { kind: projectFiles(env).includes(basename(file)) ? "project" : "loose", folder: dirname(file) };
}
