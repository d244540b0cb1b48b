// What the commands know of a host: a program, such as Claude Code or Cursor, that runs MCP servers for its user.
// Each host is one file in apps/, and one row of the list in hosts.ts. Below the types is what those files use to find
// and read a host's settings, in which any value may be missing or of another type than it should be.

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Env } from "../config/variables.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { isFolder } from "../lib/paths.ts";
import { isFile } from "../lib/programs.ts";
import { dig, entriesOf, isObject, type JsonObject } from "../protocol/json.ts";
import type { Approval } from "./approvals.ts";
import { jsonc } from "./edit/jsonc.ts";
import { readText } from "./edit/text-file.ts";
import { toml } from "./edit/toml.ts";
import type { Policy } from "./policy.ts";

export interface HostApp {
  id: string;
  title: string;
  /** The key that holds its servers. Default: `mcpServers`. */
  key?: string;
  /** Where its versions keep the user's config. The first that exists is in use. Without this, `connect` cannot write. */
  files?(env: Env): string[];
  /** Its configs in a project. */
  projectFiles?: string[];
  /** Picks the config to write to, if that may not be the first that exists. `project` is unset for the user's own. */
  pickFile?(existing: string[], env: Env, project?: string): string | undefined;
  /** More of the user's configs, which only `import` reads. */
  importedFiles?(env: Env): string[];
  importedProjectFiles?: string[];
  /** Where `connect` may once have written, so that `disconnect` finds what was set aside from there. */
  formerFile?(env: Env): string;
  /** How to recognise a copy of its config: by the file's name, keys at the top, or a server's keys and `type:…`. */
  signs?: { name?: RegExp; top?: string[]; entry?: RegExp };

  /** It runs in a terminal, and starts the user's servers in the project that is open. */
  startsInProject?: boolean;
  /** Globs on the variables of that terminal that its servers get. */
  passesEnv?: string[];
  /** `none`: a `${…}` reaches the server unfilled. `bare`: `$NAME` and `%NAME%` are filled in too. */
  variables?: "none" | "bare";
  /** The milliseconds in one unit of an entry's `timeout`. */
  timeoutUnit?: number;
  /** Gives our `transport` for the one that a remote entry names, if the host means something else by it. */
  transport?(named: string | undefined): string | undefined;
  /** The OAuth redirect that it uses. A client that was registered by hand accepts no other. */
  redirectUri?(port: string | undefined): string | undefined;

  /** What the user's settings, and those of `project` if there is one, say about a server outside its entry. */
  policy?(entry: HostEntry, env: Env, project?: string): Policy;
  /** Keys of an entry that `policy` reads, so that `import` does not report them as lost. */
  policyKeys?: string[];
  /** The tools of a server that it runs without asking, by the user's settings and those of these projects. */
  approvals?(entry: HostEntry, env: Env, projects: string[]): Approval[];
  /** The projects that it has opened. */
  projects?(env: Env): string[];
  /** Whether the user has let it run this entry of a project's file. Absent if it keeps no record of that. */
  isApproved?(entry: HostEntry, env: Env): boolean;

  /** The keys that lead to its servers, if they may be further down than `key`. */
  serversPath?(root: unknown): string[];
  /** Writes the gateway's own entry. Default: `{ ...old, ...launch }`. */
  layOut?(parts: EntryParts): JsonObject;
  /** Whether it fills in `${workspaceFolder}` in the gateway's entry. */
  fillsWorkspace?(project?: string): boolean;
  /** The milliseconds that `connect` can count on for a call, if that may be less than `policy` says. */
  minTimeout?: number;
}

/** What the gateway's entry is made from. */
interface EntryParts {
  launch: { command: string; args: string[]; env: JsonObject };
  /** The gateway's present entry, which may have settings that the user added. */
  old?: JsonObject;
  path: string[];
  /** The terminal's variables that the config needs, and that a host may hold back. */
  variables: string[];
  /** Whether the file's entries have a map under `key`. Of a host's two layouts, the one in use is kept. */
  nests(key: string): boolean;
  /** Gives `{ [key]: timeout }` in units of `unit` ms, or `{}` if the host waits long enough. It never lowers `within`'s. */
  timeout(key: string, unit: number, within?: unknown, max?: number): JsonObject;
}

/** A server as a host's file has it. */
export interface HostEntry {
  name: string;
  value: unknown;
  /** The keys that lead to the map that holds it. */
  path: string[];
  file: string;
  /** The whole file, where some hosts keep more settings of the server. */
  root: unknown;
  /** Whose file it is, and where its relative paths start from. A `loose` file is neither a project's nor the user's. */
  scope: { kind: "project" | "user" | "loose"; folder: string };
  host: HostApp;
  /** The user named its file to `import`, which counts as approving it. */
  isNamed?: boolean;
}

export const homeFolder = (env: Env): string =>
  (process.platform === "win32" ? env.USERPROFILE : env.HOME) || homedir();

export const expandHome = (path: string, home: string): string => path.replace(/^~(?=$|[\\/])/, () => home);

export const dotConfig = (env: Env): string => env.XDG_CONFIG_HOME || join(homeFolder(env), ".config");

export function appData(env: Env): string {
  if (process.platform === "darwin") return join(homeFolder(env), "Library/Application Support");
  return process.platform === "win32" ? env.APPDATA || join(homeFolder(env), "AppData/Roaming") : dotConfig(env);
}

/** Where a program that uses `~/.config` on macOS and Linux keeps its settings. */
export const roamingConfig = (env: Env): string => (process.platform === "win32" ? appData(env) : dotConfig(env));

/** Where an administrator's settings for a host are, given the host's name for that folder on each platform. */
export function systemFolder(linux: string, macOs: string, windows: string): string {
  if (process.platform === "win32") return windows;
  return process.platform === "darwin" ? join("/Library/Application Support", macOs) : join("/etc", linux);
}

/** The paths in a folder whose names match, in order. A folder that is not there has none. */
export function pathsIn(folder: string, pattern: RegExp): string[] {
  const names = isFolder(folder) ? readdirSync(folder).sort() : [];
  return names.filter((name) => pattern.test(name)).map((name) => join(folder, name));
}

/** Reads JSON with comments, TOML or YAML. */
export function parseAnySyntax(saved: string, file: string): unknown {
  // A README's snippet often comes with its Markdown fence, or without its outer braces.
  const text = saved.replace(/^(\s*)```\w*([\s\S]*)```\s*$/, "$1$2");
  if (/^\s*"[^\n"]*"\s*:\s*\{/.test(text) && !/\.ya?ml$/i.test(file)) return jsonc.parse(`{${text}\n}`, file);
  if (/^\s*[{/]/.test(text)) return jsonc.parse(text, file);
  if (/\.toml$/i.test(file) || /^\s*\[?\s*mcp_servers\s*[.\]=]/m.test(text)) return toml.parse(text, file);
  const isJson = /\.jsonc?$/i.test(file) && !/^mcpServers:/m.test(text);
  return isJson ? jsonc.parse(text, file) : new YamlFile(file, text).value;
}

const parsed = new Map<string, JsonObject>();

/** A file of settings, which is empty if it is missing. Claude Code's runs to megabytes, so each is parsed once. */
export function settingsIn(file: string): JsonObject {
  if (!existsSync(file)) return {};
  const stats = statSync(file, { bigint: true });
  const version = [file, stats.ino, stats.size, stats.mtimeNs].join();
  const value = parsed.get(version) ?? parseAnySyntax(readText(file) ?? "", file) ?? {};
  if (!isObject(value)) throw new Error(`${file}: expected a map of settings`);
  parsed.set(version, value);
  return value;
}

/** The front matter of each Markdown file in these folders, by the file. */
export function agentsIn(folders: string[]): [string, unknown][] {
  const files = folders
    .filter(isFolder)
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)));
  return files
    .filter((file) => file.endsWith(".md") && isFile(file))
    .map((file) => {
      const matter = /^\uFEFF?---[ \t]*\r?\n([\s\S]*?)\n---/.exec(readFileSync(file, "utf8"))?.[1] ?? "";
      // Each key is read alone, as a description often holds an unquoted colon, which hosts put up with.
      const blocks = [...matter.matchAll(/^([\w-]+):(.*(?:[\r\n]+[ \t#-].*)*)/gm)];
      return [file, Object.fromEntries(blocks.map(([block, key = "", text]) => [key, valueIn(block, key) ?? text]))];
    });
}

function valueIn(text: string, key: string): unknown {
  try {
    return dig(new YamlFile("", text).value, key);
  } catch {
    return undefined;
  }
}

/** The settings of these files, and last those of the entry's own file if it is none of them. */
export const layers = (files: string[], { file, root }: HostEntry): unknown[] => [
  ...files.map(settingsIn),
  ...(files.includes(file) ? [] : [root]),
];

/** One value stands for a list of one. */
export const listOf = (value: unknown): unknown[] => (value === undefined || value === null ? [] : [value].flat());

export const textsOf = (value: unknown): string[] => listOf(value).filter((item) => typeof item === "string");

export const objectAt = (value: unknown, key: string): JsonObject => Object.fromEntries(entriesOf(dig(value, key)));

/** What the layers have at `path`, as one list. */
export const gather = (settings: unknown[], ...path: string[]): unknown[] =>
  settings.flatMap((layer) => listOf(dig(layer, ...path)));

export type Texts = Record<string, string>;

export const mapValues = (values: Texts, change: (value: string, name: string) => string): Texts =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, change(value, name)]));

/** The first that applies, of reasons that are each written as `condition && "text"`. */
export const firstReason = (...reasons: unknown[]): string | undefined => textsOf(reasons).find((text) => text !== "");

/** Leaves out the members that are unset or empty, except for an empty `allow`, which hides every tool. */
export function withoutEmpty<Settings extends object>(settings: Settings): Partial<Settings> {
  const isSet = ([key, value]: [string, unknown]): boolean =>
    typeof value === "object" ? key === "allow" || Object.keys(value ?? {}).length > 0 : value !== undefined;
  // `fromEntries` widens the keys to string.
  return Object.fromEntries(Object.entries(settings).filter(isSet)) as Partial<Settings>;
}
