// The commands that add a server to the config or take one out: add and remove.

import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { inheritedEnv } from "../config/child-env.ts";
import { parseEnv } from "../config/env-file.ts";
import { loadForServers } from "../config/load.ts";
import { pluginKindsOf } from "../config/plugin-keys.ts";
import { defaultConfig, isTrusted, PROJECT_FILE } from "../config/trust.ts";
import { openProject } from "../config/variables.ts";
import {
  addServers,
  ConfigDraft,
  EMPTY_CONFIG,
  editConfig,
  ownConfig,
  removeServer,
} from "../hosts/edit/config-draft.ts";
import { moveSecrets } from "../hosts/edit/move-secrets.ts";
import { writeText } from "../hosts/edit/text-file.ts";
import { escapeReferences, ownVariable, variablesIn } from "../hosts/edit/variables.ts";
import { removeFromList } from "../hosts/edit/yaml.ts";
import { listOf, type Texts, withoutEmpty } from "../hosts/host.ts";
import type { ImportedServer } from "../hosts/translate.ts";
import { deadlineSignal } from "../lib/async.ts";
import { isInside } from "../lib/paths.ts";
import { upToCheckout } from "../lib/repository.ts";
import { say } from "../lib/terminal/output.ts";
import { MANIFESTS } from "../plugins/index.ts";
import { explainBundled } from "./init.ts";
import type { NewServer } from "./registry.ts";
import { trustServers } from "./trust.ts";

export interface AddOptions {
  config?: string;
  project?: boolean;
  env?: string[];
  header?: string[];
  name?: string;
  openapi?: string;
  via?: string;
  yes?: boolean;
  timeout: number;
}

/** Reads `NAME=VALUE` or `Name: value`. The error repeats nothing of what was given, which may be a secret. */
function pairs(given: string[] | undefined, pattern: RegExp, usage: string): Texts | undefined {
  const entries = given?.map((text) => {
    const [, name, value = ""] = pattern.exec(text) ?? [];
    if (name === undefined) throw new Error(usage);
    return [name, value];
  });
  return entries && Object.fromEntries(entries);
}

const envOf = ({ env }: AddOptions): Texts | undefined => pairs(env, /^([^\s=]+)=(.*)$/s, "--env takes NAME=VALUE");

const headersOf = ({ header }: AddOptions): Texts | undefined =>
  pairs(header, /^([\w!#$%&'*+.^`|~-]+):\s*(.*?)\s*$/, '--header takes "Name: value", on one line');

/** A server as the command line describes it. */
function describedServer(words: string[], options: AddOptions, configFolder: string): ImportedServer {
  const [first = "", ...args] = words;
  const [env, headers] = [envOf(options), headersOf(options)];
  if (/^\w+:\/\//.test(first)) {
    if (args.length > 0) throw new Error("nothing may follow the URL; put a header in quotes after --header");
    if (env) throw new Error("--env is for a command; a URL takes --header");
    return withoutEmpty({ url: first, headers });
  }
  // Without `--`, the command's own options could be taken for ours.
  if (first === "" || process.argv.at(-words.length - 1) !== "--")
    throw new Error(
      "give a URL that starts with https:// or http://, or a command after --: add NAME -- npx -y PACKAGE",
    );
  if (headers) throw new Error("--header is for a URL; a command takes --env");
  // A command always gets a `cwd`: any word may be a relative path, and `npm start` depends on its folder too.
  const cwd = process.cwd() === configFolder ? undefined : escapeReferences(process.cwd());
  return withoutEmpty({ command: first, args, env, cwd });
}

function apiServer(words: string[], options: AddOptions, folder: string): ImportedServer {
  const { openapi: document = "" } = options;
  const [url, ...more] = words;
  if (more.length > 0 || (url !== undefined && !/^https?:\/\//i.test(url)))
    throw new Error("with --openapi, only the API's URL may follow the name");
  if (options.env) throw new Error("--env is for a command; an API takes --header");
  const headers = headersOf(options);
  const isKept = /^(\w{2,}:\/\/|~|\$\{)/.test(document) || process.cwd() === folder;
  const openapi = isKept ? document : escapeReferences(resolve(document));
  return { openapi, ...(url && { url }), ...(headers && { headers }) };
}

function checkName(name: string, draft: ConfigDraft, how = ""): void {
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(name))
    throw new Error("the server's name comes first, and is made of letters, digits, _, - and .");
  if (draft.servers.has(name))
    throw new Error(
      `${draft.file} already has a server ${name}; choose another name${how}, or \`switchboard remove ${name}\``,
    );
}

function addTo(draft: ConfigDraft, name: string, { server: given, values = {}, prefix }: NewServer): void {
  checkName(name, draft);
  const { envFile, file } = draft;
  const inUse = new Set([...draft.variablesInUse, ...variablesIn(JSON.stringify(given))]);
  for (const [variable, value] of Object.entries(values)) {
    if (envFile.store(variable, value, new Set()) !== variable)
      throw new Error(`Nothing was added, as ${variable} cannot be saved in ${envFile.file}`);
  }
  const { server, notes } = moveSecrets(name, given, envFile, { inUse, prefix });
  draft.holdsSecret = notes.length > 0;
  draft.text = addServers(draft.text, file, new Map([[name, server]]));
  draft.save(name);
  say(`Added ${name} to ${file}`);
  if (server.cwd) say(`It runs in ${server.cwd}`);
  if (envFile.added.length > 0) say(`Saved in ${envFile.file}: ${envFile.added.join(", ")}`);
  for (const note of notes) say(`Note: ${note}`);
}

/** Gives the server's name and what to add. If nothing follows it, `named` may be the name of a registry's entry. */
async function proposalFor(
  named: string,
  words: string[],
  config: string,
  options: AddOptions,
): Promise<[string, NewServer]> {
  if (options.openapi !== undefined) {
    return [named, { server: apiServer(words, options, dirname(config)) }];
  }
  if (words.length > 0 || !/^[\w.-]+\/[\w.-]+$/.test(named)) {
    if (options.name || options.via) throw new Error("--name and --via are for a server of the registry");
    return [named, { server: describedServer(words, options, dirname(config)) }];
  }
  const [{ propose }, { shortName }] = await Promise.all([import("./registry.ts"), import("./registry-entry.ts")]);
  const name = options.name ?? shortName(named);
  // This only reads the config, so that it is not locked while the user reads and types.
  const draft = new ConfigDraft(config, EMPTY_CONFIG);
  checkName(name, draft, " with --name");
  return [name, await propose(named, name, draft, { ...options, inputs: envOf(options), headers: headersOf(options) })];
}

const EMPTY_PROJECT =
  "# This project's servers and rules for Switchboard. Paths and .env start from this folder.\nservers:\n";

/** The file that the open project uses, or else a new one at the top of its repository. */
function projectFile(): string {
  const workspace = openProject(process.env);
  if (!workspace) throw new Error("--project needs a project; run this in its folder");
  const candidates = upToCheckout(workspace).map((folder) => join(folder, PROJECT_FILE));
  return candidates.find(existsSync) ?? candidates.at(-1) ?? PROJECT_FILE;
}

/** A gateway.yaml that came with the project is not the user's config, and must not run just to try a server. */
const hostsConfig = (given: string | undefined): string => given ?? defaultConfig();

/** Gives whether the server may run. A file that was there before may be a stranger's, so adding to it trusts nothing. */
function addToProject(draft: ConfigDraft, name: string, proposal: NewServer): boolean {
  const { server } = proposal;
  // The file is shared with other checkouts, so it holds no path of this one.
  const portable = (path: string): string =>
    isAbsolute(path) && isInside(path, draft.folder) ? relative(draft.folder, path) || "." : path;
  for (const key of ["cwd", "openapi"] as const) if (server[key]) server[key] = portable(server[key]);
  addTo(draft, name, proposal);
  if (!draft.isNew && !isTrusted(draft.folder)) {
    say(`It is off, as ${draft.folder} is not trusted. Read ${PROJECT_FILE}, and run \`switchboard trust\` there.`);
    return false;
  }
  if (!isTrusted(draft.folder)) say(`Trusted ${draft.folder}`);
  trustServers(draft.folder, name);
  return true;
}

export async function add(named: string, words: string[], options: AddOptions): Promise<number> {
  const file = options.project ? projectFile() : ownConfig(options.config);
  const [name, proposal] = await proposalFor(named, words, file, options);
  const isUsable = await editConfig(file, options.project ? EMPTY_PROJECT : EMPTY_CONFIG, (draft) => {
    if (options.project) return addToProject(draft, name, proposal);
    addTo(draft, name, proposal);
    explainBundled(draft, options.config);
    return true;
  });
  if (!isUsable) return 0;
  const config = options.project ? hostsConfig(options.config) : file;
  // `remove` does not need to load the gateway.
  const { check } = await import("./check.ts");
  const exitCode = await check([name], { config, timeout: options.timeout });
  for (const line of await adviceFor(name, proposal.server, config, options.timeout * 1000)) say(line);
  if (exitCode === 1)
    say(`It is kept. Mend it and run \`switchboard check ${name}\`, or \`switchboard remove ${name}\`.`);
  return exitCode;
}

/** What the plugin of a new server's kind says is still to be set. */
async function adviceFor(name: string, entry: ImportedServer, config: string, timeoutMs: number): Promise<string[]> {
  const [kind] = pluginKindsOf({ ...entry });
  if (!kind?.advice) return [];
  const { servers, env, limits } = loadForServers(config, [name]);
  const launch = servers.find((server) => server.name === name)?.launch;
  const variable = (key: string): string => ownVariable(name, key);
  const context = { name, env: inheritedEnv(env), limits, signal: deadlineSignal(timeoutMs), variable };
  return launch ? kind.advice(launch, { ...context, hasLogin: entry.oauth !== undefined }) : [];
}

export function remove(name: string, options: { config?: string; project?: boolean }): Promise<number> {
  return editConfig(options.project ? projectFile() : options.config, undefined, (draft) => {
    const known = [...draft.servers.keys()];
    const forget = (): string[] => MANIFESTS.flatMap((one) => one.forget?.(name, dirname(draft.file), writeText) ?? []);
    if (!known.includes(name)) {
      // A server that was renamed, or deleted by hand, may have left something behind.
      const dropped = forget();
      if (dropped.length === 0)
        throw new Error(`${draft.file} has no server ${name}; it has: ${known.join(", ") || "none"}`);
      for (const line of dropped) say(line);
      return 0;
    }
    const wereInUse = draft.variablesInUse;
    draft.text = removeServer(draft.text, draft.file, name);
    const lists = (profile: string): boolean => listOf(draft.at("profiles", profile, "servers")).includes(name);
    const profiles = draft.namesAt("profiles").filter(lists);
    for (const profile of profiles)
      while (lists(profile)) draft.text = removeFromList(draft.text, ["profiles", profile, "servers"], name);
    draft.save();

    say(`Removed ${name} from ${draft.file}`);
    for (const line of forget()) say(line);
    if (profiles.length > 0) say(`It is also gone from the \`servers\` of these profiles: ${profiles.join(", ")}`);
    // The server's secrets stay in `.env`, which may hold the user's only copy.
    const { envFile, variablesInUse } = draft;
    const saved = parseEnv(envFile.text);
    const left = [...wereInUse].filter((variable) => !variablesInUse.has(variable) && variable in saved);
    if (left.length > 0) say(`Still in ${envFile.file}, and no longer used: ${left.join(", ")}`);
    return 0;
  });
}
