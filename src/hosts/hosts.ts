// The list of hosts, and how to find their configs and the servers in them.

import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Env } from "../config/variables.ts";
import { SERVER_SECTIONS } from "../config/yaml-file.ts";
import { leadsInside } from "../lib/paths.ts";
import { workTreeOf } from "../lib/repository.ts";
import { dig, entriesOf, isObject } from "../protocol/json.ts";
import { claudeCode } from "./apps/claude-code.ts";
import { claudeDesktop } from "./apps/claude-desktop.ts";
import { cline } from "./apps/cline.ts";
import { codex } from "./apps/codex.ts";
import { continueDev } from "./apps/continue.ts";
import { copilot } from "./apps/copilot.ts";
import { cursor } from "./apps/cursor.ts";
import { gemini } from "./apps/gemini.ts";
import { openCode } from "./apps/opencode.ts";
import { vsCode } from "./apps/vscode.ts";
import { windsurf } from "./apps/windsurf.ts";
import { zed } from "./apps/zed.ts";
import { type HostApp, type HostEntry, homeFolder } from "./host.ts";

/** In the order in which `import` reads them. If two have a server of the same name, the first keeps the name. */
const HOSTS = [
  claudeDesktop,
  claudeCode,
  cursor,
  vsCode,
  codex,
  gemini,
  openCode,
  windsurf,
  zed,
  cline,
  copilot,
  continueDev,
];
/** Stands for the host of a file that has no signs. Such a file is read the way that most hosts agree on. */
const UNKNOWN: HostApp = { id: "", title: "" };

const PROJECT_FILES = [
  ...HOSTS.flatMap((host) => host.projectFiles ?? []),
  ...HOSTS.flatMap((host) => host.importedProjectFiles ?? []),
];
const IN_PROJECT =
  /^(.*)[\\/]\.(?:cursor|vscode|gemini|codex|zed|roo|continue|opencode)[\\/](?:mcpServers[\\/])?[^\\/]+$/;
const SERVER_MAPS = [...SERVER_SECTIONS.map((key) => [key]), ["mcp", "servers"], ["settings", "mcp", "servers"]];

/** A host with the one config of it that `connect` and `disconnect` change. */
export interface HostConfig extends HostApp {
  key: string;
  file: string;
  /** All the places where that config may be. */
  candidates: string[];
  /** The folder that the config belongs to, if it is a project's. */
  project?: string;
}

/** Finds a host that `connect` can write to, by its id or its title, however that is spaced. */
export function findHost(name: string, env: Env, project?: string): HostConfig {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, "");
  const known = HOSTS.filter(({ files }) => files);
  const host = known.find(({ id, title }) => [id, title].map(plain).includes(plain(name)));
  if (!host) throw new Error(`there is no host ${name}; known: ${known.map(({ id }) => id).join(", ")}`);
  const own = host.files?.(env) ?? [];
  const candidates = project === undefined ? own : (host.projectFiles ?? []).map((path) => join(project, path));
  const existing = candidates.filter((file) => existsSync(file));
  const file = host.pickFile?.(existing, env, project) ?? existing[0] ?? candidates[0];
  if (file === undefined) throw new Error(`${host.title} has no config in a project; leave out --project`);
  if (project !== undefined && own.includes(file))
    throw new Error(`${file} applies in every project; run this in a project's folder, or leave out --project`);
  return { key: "mcpServers", ...host, file, candidates, project };
}

/** The user's own configs, each with its host. */
function userFiles(env: Env): Map<string, HostApp> {
  const listed = (kind: "files" | "importedFiles"): [string, HostApp][] =>
    HOSTS.flatMap((host) => (host[kind]?.(env) ?? []).map((file): [string, HostApp] => [file, host]));
  return new Map([...listed("files"), ...listed("importedFiles")]);
}

/** The hosts' configs that exist: the user's own, then those of the project in `folder` and of all that hosts know of. */
export function installedConfigs(env: Env, folder: string): string[] {
  const known = HOSTS.flatMap((host) => {
    try {
      return host.projects?.(env) ?? [];
    } catch {
      // The broken file is reported when it is read for its servers.
      return [];
    }
  });
  // A work tree has its repository's servers, and the home's files would hold for every project below it.
  const others = known.filter((one) => isAbsolute(one) && !leadsInside(homeFolder(env), one) && !workTreeOf(one));
  const ofProjects = [folder, ...others].flatMap((project) => PROJECT_FILES.map((path) => join(project, path)));
  const files = new Set([...userFiles(env).keys(), ...ofProjects]);
  return [...files].filter((file) => existsSync(file));
}

export function scopeOf(file: string, env: Env): HostEntry["scope"] {
  if (userFiles(env).has(file)) return { kind: "user", folder: homeFolder(env) };
  const project = IN_PROJECT.exec(file)?.[1];
  if (project) return { kind: "project", folder: project };
  return { kind: PROJECT_FILES.includes(basename(file)) ? "project" : "loose", folder: dirname(file) };
}

/** Goes by the name of the file or of the hidden folder around it, then by its content. */
function detectHost(file: string, root: unknown, entries: { value: unknown }[]): HostApp {
  const names = [basename(file), /^\..*/.exec(basename(dirname(file)))?.[0] ?? ""].map((name) => name.toLowerCase());
  const words = entries.flatMap(({ value }) => (isObject(value) ? [...Object.keys(value), `type:${value.type}`] : []));
  // A file may have the signs of two hosts: Codex's has `projects`, Zed's has `theme`, and `.vscode/` may hold
  // Copilot's. The host whose signs are the more telling goes first.
  const hosts = [codex, zed, claudeDesktop, claudeCode, copilot, openCode, vsCode, cursor, windsurf, ...HOSTS];
  return (
    hosts.find(({ signs }) => names.some((name) => signs?.name?.test(name))) ??
    hosts.find(({ signs }) => signs?.top?.some((key) => dig(root, ...key.split(".")) !== undefined)) ??
    hosts.find(({ signs }) => words.some((word) => signs?.entry?.test(word))) ??
    UNKNOWN
  );
}

export const looksLikeServer = (value: unknown): boolean =>
  ["command", "url", "serverUrl", "httpUrl"].some((key) => typeof dig(value, key) === "string") ||
  Array.isArray(dig(value, "command")) ||
  dig(value, "command", "path") !== undefined;

/** The members of a map. Continue keeps its servers in a list instead, each with its own `name`. */
function byName(map: unknown): [string, unknown][] {
  if (!Array.isArray(map)) return entriesOf(map);
  return map.map((item, at) => [String(dig(item, "name") ?? dig(item, "uses") ?? `server-${at + 1}`), item]);
}

/** Finds the servers in any host's config, whatever the file is called. */
export function hostEntries(root: unknown, file: string, env: Env): HostEntry[] {
  const fileScope = scopeOf(file, env);
  const within = (path: string[], scope = fileScope): Omit<HostEntry, "host">[] =>
    byName(dig(root, ...path)).map(([name, value]) => ({ name, value, path, file, root, scope }));
  const projects = byName(dig(root, "projects")).map(([folder]) => folder);
  const found = [
    ...SERVER_MAPS.flatMap((path) => within(path)),
    // `mcp` holds OpenCode's servers, but other hosts' settings.
    ...within(["mcp"]).filter(({ value }) => looksLikeServer(value)),
    ...projects.flatMap((folder) => within(["projects", folder, "mcpServers"], { kind: "project", folder })),
  ];
  // A snippet is a bare `{"name": {…}}`. In a host's own file, such an object is some other setting.
  const mayBeSnippet = found.length === 0 && fileScope.kind !== "user" && !/settings\.json$/.test(file);
  const entries = mayBeSnippet ? within([]).filter(({ value }) => looksLikeServer(value)) : found;
  const host = userFiles(env).get(file) ?? detectHost(file, root, entries);
  return entries.map((entry) => ({ ...entry, host }));
}
