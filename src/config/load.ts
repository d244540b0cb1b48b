// Reads a config: the file, `.env` and the variables, then the schema, and then what each plugin makes of it.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { mergeEnv } from "../lib/env.ts";
import { requireBuilt } from "../lib/lazy.ts";
import { isFolder, resolvePath, stateFolder, USER_CONFIG } from "../lib/paths.ts";
import { upToCheckout, workTreeOf } from "../lib/repository.ts";
import { readUtf8 } from "../lib/utf8.ts";
import type { Loading } from "../plugin.ts";
import { MANIFESTS } from "../plugins/index.ts";
import type { Reason } from "../protocol/errors.ts";
import { dig, isObject, type JsonObject } from "../protocol/json.ts";
import type { OrdinarySecrets } from "../secrets/secrets.ts";
import type { Outcome, VariableOptions } from "./command-variables.ts";
import { takeEnvFiles, withEnvFile } from "./env-file.ts";
import { checkSettings } from "./mistakes.ts";
import { adoptPasted } from "./pasted/sections.ts";
import type { Project } from "./project.ts";
import type { ConfigEntries } from "./schema.ts";
import { findSecrets, inheritable } from "./secrets.ts";
import { documentFile, resolveServer, type ServerSettings } from "./servers.ts";
import { defaultConfig, findConfig, folderOf, PROJECT_FILE, requireTrust, trustFile } from "./trust.ts";
import { type Env, type Expansion, expand, isOfferedHere, openProject, workspaceFolder } from "./variables.ts";
import { type Path, YamlFile } from "./yaml-file.ts";

export interface Config extends Omit<ConfigEntries, "servers" | "plugins"> {
  plugins: PluginEntry[];
  /** Where `profiles` name a server that the config lacks. Each is an error unless a plugin has that name. */
  unknownServers: { name: string; error: string }[];
  file: string;
  /** Of the file's text, before its variables are filled in: the start of what `sha256sum` prints. */
  digest: string;
  /** Where relative paths start from. */
  folder: string;
  /** Whether that is the current folder, and nobody named it, so that its files need trust. */
  isFound?: boolean;
  /** Whether its one server is another gateway, which `--url` has named. */
  isBridge?: boolean;
  /** The project that is open, if any is. */
  workspace?: string;
  /** What that project's own file has added. */
  project?: Project;
  /** The servers to run, in the file's order. */
  servers: ServerSettings[];
  /** The servers whose `projects` do not include this one. */
  otherProjects: ServerSettings[];
  /** Every server that the file has, whether or not it runs. An empty prefix is none. */
  declaredServers: { name: string; prefix: string }[];
  /** Servers that are left out, each with a problem unless it was turned off on purpose. */
  disabled: { name: string; problem?: string; reason?: Reason }[];
  /** The names of the API keys that are left out because a variable is unset. They may come back. */
  keysTurnedOff: string[];
  warnings: string[];
  /** The process's environment over `.env`. */
  env: Env;
  secrets: string[];
  ordinarySecrets: OrdinarySecrets;
  /** What the commands of `variables` gave, for a reload to use again. */
  commandOutcomes: Map<string, Outcome>;
  /** Every file that went into this config, whether or not it exists. */
  inputs: string[];
}

// Few configs need these, so each is loaded only for a config that does.
const loadCommandVariables = (): typeof import("./command-variables.ts") => requireBuilt("../config/command-variables");
const loadProject = (): typeof import("./project.ts") => requireBuilt("../config/project");
const loadStandIn = (): typeof import("./stand-in.ts") => requireBuilt("../config/stand-in");

/** Marks a config that was found in the current folder. A change of that folder's trust causes a reload. */
const asFound = (config: Config): Config =>
  Object.assign(config, { isFound: true, inputs: [...config.inputs, trustFile(config.folder)] });

/** Reads and checks a config: the given file, else a trusted `./gateway.yaml`, else the user's, else the bundled one. */
export function loadConfig(path?: string, environment: Env = process.env, options?: VariableOptions): Config {
  const file = findConfig(path);
  const folder = folderOf(file, path !== undefined);
  const config = parseConfig(readUtf8(file), file, environment, folder, { ...options, withProject: true });
  return path === undefined && file !== USER_CONFIG ? asFound(config) : config;
}

/** As `loadConfig`, for a program, which has chosen its own folder and so needs no trust. */
export function loadForLibrary(path?: string, environment: Env = process.env): Config {
  const passes = (): void => {};
  const file = findConfig(path, passes);
  return parseConfig(readUtf8(file), file, environment, folderOf(file, path !== undefined, passes));
}

/** The user's own config, else the bundled one, whatever config or `.env` the current folder has. */
export function loadDefault(): Config {
  const file = defaultConfig();
  return parseConfig(readUtf8(file), file, process.env, dirname(file), { withProject: true });
}

/** Reads a config again, from where it came. */
export function reloadConfig({ file, folder, isFound }: Config, options?: VariableOptions): Config {
  // The trust may have ended since, or a checkout may have brought a `.env`.
  if (isFound) for (const found of [file, join(folder, ".env")]) requireTrust(found);
  const config = parseConfig(readUtf8(file), file, process.env, folder, { ...options, withProject: true });
  return isFound ? asFound(config) : config;
}

/** A config with the servers of every project, for commands that look after servers instead of offering them. */
export const inEveryProject = (config: Config): Config => ({
  ...config,
  servers: [...config.servers, ...config.otherProjects],
  otherProjects: [],
});

/** Loads a config for such a command. It runs only the `variables` that the named servers need; no name means all. */
export const loadForServers = (path: string | undefined, names: string[]): Config =>
  inEveryProject(loadConfig(path, process.env, { isNeeded: (name) => names.length === 0 || names.includes(name) }));

/** One file's settings, with their variables filled in. */
export interface Layer {
  source: YamlFile;
  folder: string;
  env: Env;
  /** The settings before that. */
  written: JsonObject;
  expansion: Expansion;
  /** The variables of each server's `envFile`. */
  envFiles: Map<string, Record<string, string>>;
}

export function parseConfig(
  text: string,
  file: string,
  environment: Env,
  folder = folderOf(file),
  { withProject, isBridge, ...options }: VariableOptions & { withProject?: boolean; isBridge?: boolean } = {},
): Config {
  const env = withEnvFile(environment, folder);
  const source = new YamlFile(file, text);
  const warnings: string[] = [];
  const written = adoptPasted(source, warnings);

  // Fill in the variables. A missing one turns off the server or key that uses it, and is an error anywhere else.
  const standIn = options.needsNoSecrets ? loadStandIn().forVariable : undefined;
  const commands =
    written.variables && !standIn ? loadCommandVariables().forConfig(written, env, folder, options) : undefined;
  const workspace = (): string => workspaceFolder(env);
  const expansion = expand(written, env, folder, { workspace, fromCommand: commands?.lookUp, standIn });
  const envFiles = takeEnvFiles(expansion, folder);
  const user: Layer = { source, folder, env, written, expansion, envFiles };

  const open = openProject(env);
  const projectFiles = open && withProject ? upToCheckout(open).map((one) => join(one, PROJECT_FILE)) : [];
  const added =
    open && projectFiles.some(existsSync)
      ? loadProject().addNearest(projectFiles, user, environment, { workspace: () => open, standIn }, warnings)
      : undefined;
  const project = added?.project;
  const { value, problems, filled, templates, files } = expansion;
  if (standIn) problems.splice(0, Infinity, ...problems.filter(({ path }) => path[2] !== "envFile"));
  const others = problems.filter(({ path }) => path[0] !== "servers" && path[0] !== "variables");
  source.failIfAny(others.filter((problem) => !isOfKey(problem)));
  warnings.push(...takeOutUnfilledKeys(dig(value, "auth", "keys"), others, source));
  const disabled = takeOutUnfilled(dig(value, "servers"), problems, source);

  const { entries, unknownServers } = checkSettings(value, disabled, source);

  const envFile = join(folder, ".env");
  const context = { filled, templates, inheritable: inheritable(environment, entries) };
  const servers: ServerSettings[] = [];
  for (const [name, entry] of Object.entries(entries.servers)) {
    const from = (project?.servers.includes(name) && added?.layer) || user;
    const fromFile = from.envFiles.get(name);
    if (fromFile) entry.env = mergeEnv(inheritable(fromFile, entries), entry.env);
    const workTree = open && entry.projects && workTreeOf(open);
    if (workTree) loadProject().inWorkTree(entry, from.folder, workTree);
    // Such a server is for its own project alone, and so has a catalog of its own.
    if (from !== user) entry.projects = (entry.projects ?? ["."]).map((path) => resolvePath(from.folder, path));
    if (entry.enabled) servers.push(resolveServer(name, entry, { ...from, ...context }));
    else disabled.push({ name });
  }
  const plugins = readPluginEntries(entries.plugins, source, folder);
  files.push(...plugins.flatMap(({ path }) => path ?? []));
  const documents = servers.flatMap(documentFile);
  // The records of trust stay in the usual state folder when `.env` names another.
  const state = new Set([stateFolder(env), stateFolder(environment)]);
  const ownFiles = [file, isFolder(envFile) ? [] : envFile, ...state, files, added?.variableFiles ?? []].flat();
  const declared = new Set([...Object.keys(Object(written.servers)), ...(project?.servers ?? [])]);

  const isHere = ({ projects }: ServerSettings): boolean => isOfferedHere(projects, folder, env);
  const config: Config = {
    ...entries,
    file,
    digest: createHash("sha256").update(text).digest("hex").slice(0, 12),
    folder,
    isBridge,
    workspace: open,
    project,
    servers: servers.filter(isHere),
    otherProjects: servers.filter((server) => !isHere(server)),
    disabled: disabled.filter(({ name }) => !commands?.skipped.has(name)),
    declaredServers: [...declared].map((name) => {
      const prefix = String(entries.servers[name]?.prefix ?? dig(written, "servers", name, "prefix") ?? name);
      return { name, prefix: prefix === "false" ? "" : prefix };
    }),
    plugins,
    unknownServers,
    keysTurnedOff: others.map(({ path }) => String(path[2])),
    warnings,
    env,
    secrets: [],
    ordinarySecrets: new Map(),
    commandOutcomes: commands?.outcomes ?? new Map(),
    // A reload starts a failed server at once, so mending its document should cause one.
    inputs: [file, envFile, ...files, ...documents, ...projectFiles.slice(-1), ...(added?.inputs ?? [])],
  };
  const loading: Loading = { entries, servers, ownFiles, secrets: [] };
  for (const { configure } of MANIFESTS) configure?.(config, source, loading);
  Object.assign(config, findSecrets(loading, filled, env));
  return config;
}

/** Removes each server that lacks a variable, since its values cannot be checked, and says why. */
function takeOutUnfilled(servers: unknown, problems: Expansion["problems"], source: YamlFile): Config["disabled"] {
  if (!isObject(servers)) return [];
  return Object.keys(servers).flatMap((name) => {
    const own = problems.filter(({ path }) => path[0] === "servers" && path[1] === name);
    if (own.length === 0) return [];
    const isWanted = String(dig(servers, name, "enabled")) !== "false";
    delete servers[name];
    const problem = own.map(({ path, message }) => `${message} (${source.where(path)})`).join("; ");
    return [{ name, problem: isWanted ? problem : undefined, reason: own[0]?.reason }];
  });
}

const isOfKey = ({ path }: { path: Path }): boolean => path[0] === "auth" && path[1] === "keys" && path.length > 3;

/** Refusing the config instead would leave a running gateway with the key that was just deleted from `.env`. */
function takeOutUnfilledKeys(keys: unknown, problems: Expansion["problems"], source: YamlFile): string[] {
  return problems.map(({ path, message }) => {
    if (isObject(keys)) delete keys[String(path[2])];
    return `the key ${String(path[2])} is turned off: ${message} (${source.where(path)})`;
  });
}

/** An entry of `plugins`. Its code is loaded when the config is put in use. */
export interface PluginEntry {
  use: string;
  /** The plugin's file, unless it is a package. */
  path: string | undefined;
  /** Its `with`. */
  options: unknown;
  /** Words an error about the entry, or about the key at this path in it, with its line. */
  say(path: Path, message: string): string;
}

function readPluginEntries(entries: ConfigEntries["plugins"], source: YamlFile, folder: string): PluginEntry[] {
  return entries.map(({ use, with: options }, at) => ({
    use,
    path:
      isAbsolute(use) || /^(\.\.?|~)[\\/]/.test(use) || (/\.[cm]?[jt]s$/.test(use) && existsSync(join(folder, use)))
        ? resolvePath(folder, use)
        : undefined,
    options: source.withTypes(["plugins", String(at), "with"], options, Number) ?? {},
    say: (path, message) => source.say(["plugins", at, ...path], message),
  }));
}
