import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { parse as parseEnv } from "dotenv";
import { messageOf } from "../protocol/errors.ts";
import { dig, isObject } from "../protocol/json.ts";
import type { Reason } from "../protocol/reasons.ts";
import { catalogKey } from "./catalog-key.ts";
import { inheritable } from "./child-env.ts";
import { CommandVariables, type VariableOptions } from "./command-variables.ts";
import { encodeFixedArguments } from "./fixed-arguments.ts";
import { readLock } from "./lock.ts";
import { type Mistake, referenceMistakes, schemaMistakes } from "./mistakes.ts";
import { localDocuments } from "./openapi.ts";
import { adoptPasted } from "./pasted.ts";
import { BUNDLED_CONFIG, findConfig, stateFolder } from "./paths.ts";
import { placeRules, ruleMistakes } from "./rules.ts";
import type { Rule } from "./rules-schema.ts";
import type { Outcome } from "./run-command.ts";
import { confine } from "./sandbox/confine.ts";
import { type ConfigEntries, configSchema } from "./schema.ts";
import { readScripts } from "./scripts.ts";
import { findSecrets } from "./secrets.ts";
import { resolvePath, resolveServer, type ServerSettings } from "./servers.ts";
import { signInMistakes, signInWarnings } from "./sign-in.ts";
import { type Env, type Expansion, expand } from "./variables.ts";
import { isOfferedHere, workspaceFolder } from "./workspace.ts";
import { ConfigError, YamlFile } from "./yaml-file.ts";

export interface Config extends Omit<ConfigEntries, "servers"> {
  file: string;
  lockFile: string;
  /** Where relative paths start from. */
  folder: string;
  /** The servers to run, in the file's order. */
  servers: ServerSettings[];
  /** Those that `projects` keeps for other folders than this one. */
  otherProjects: ServerSettings[];
  /** Servers that are left out, each with a problem unless it was turned off on purpose. */
  disabled: { name: string; problem?: string; reason?: Reason }[];
  rules: Rule[];
  /** Whether it has a rule or a fixed argument. */
  hasRules: boolean;
  warnings: string[];
  /** The process's environment over `.env`. */
  env: Env;
  secrets: string[];
  /** What the commands of `variables` gave, for a reload to use again. */
  commandOutcomes: Map<string, Outcome>;
  /** Every file that went into this config, whether or not it exists. */
  inputs: string[];
}

function read(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (cause) {
    throw new ConfigError(`${file}: ${existsSync(file) ? messageOf(cause) : "there is no such file"}`, { cause });
  }
}

/** Reads and checks a config: the given file, else `./gateway.yaml`, else the user's, else the bundled one. */
export function loadConfig(path?: string, environment: Env = process.env, options?: VariableOptions): Config {
  const file = findConfig(path);
  // In a clone, the bundled file is also the one that people edit and name with --config.
  return parseConfig(read(file), file, environment, path === undefined ? folderOf(file) : dirname(file), options);
}

/** Reads a config again, from where it came. */
export const reloadConfig = ({ file, folder }: Config, options?: VariableOptions): Config =>
  parseConfig(read(file), file, process.env, folder, options);

/** A config with the servers of every project, for commands that look after servers instead of offering them. */
export const inEveryProject = (config: Config): Config => ({
  ...config,
  servers: [...config.servers, ...config.otherProjects],
  otherProjects: [],
});

/** Loads a config for such a command. Of `variables`, it runs what the named servers need, or with no names what any does. */
export const loadForServers = (path: string | undefined, names: string[]): Config =>
  inEveryProject(loadConfig(path, process.env, { isNeeded: (name) => names.length === 0 || names.includes(name) }));

const folderOf = (file: string): string => (file === BUNDLED_CONFIG ? process.cwd() : dirname(file));

/** A Python project's `.env` is often one. */
const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;

function withEnvFile(environment: Env, folder: string): Env {
  const envFile = join(folder, ".env");
  const env: Env = { ...environment };
  const hasEnvFile = existsSync(envFile) && !isFolder(envFile);
  for (const [name, value] of Object.entries(hasEnvFile ? parseEnv(read(envFile)) : {})) env[name] ||= value;
  // A desktop host starts the gateway anywhere, so a path in `.env` starts from that file.
  if (env.NODE_EXTRA_CA_CERTS && !environment.NODE_EXTRA_CA_CERTS)
    env.NODE_EXTRA_CA_CERTS = resolvePath(folder, env.NODE_EXTRA_CA_CERTS);
  return env;
}

/** The environment that a config would have, whether or not it loads. */
export function configEnv(path?: string): Env {
  const file = findConfig(path);
  return withEnvFile(process.env, path === undefined ? folderOf(file) : dirname(file));
}

export function parseConfig(
  text: string,
  file: string,
  environment: Env,
  folder = folderOf(file),
  options: VariableOptions = {},
): Config {
  const envFile = join(folder, ".env");
  const env = withEnvFile(environment, folder);
  const source = new YamlFile(file, text);
  const warnings: string[] = [];
  const written = adoptPasted(source, warnings);
  const commands = new CommandVariables(written, env, folder, options);
  const workspace = (): string => workspaceFolder(env);
  const { value, problems, filled, templates, files } = expand(written, env, folder, workspace, commands.lookUp);
  const fail = (mistakes: Mistake[]): never => {
    throw new ConfigError(mistakes.map(({ path, message }) => source.say(path, message)).join("\n"));
  };
  const elsewhere = problems.filter(({ path }) => path[0] !== "servers" && path[0] !== "variables");
  if (elsewhere.length > 0) fail(elsewhere);

  const disabled = takeOutUnfilled(dig(value, "servers"), problems, source);
  encodeFixedArguments(dig(value, "servers"), source);
  const parsed = configSchema.safeParse(value);
  const entries = parsed.data ?? fail(unknownKeysFirst(schemaMistakes(parsed.error?.issues ?? [])));
  const dangling = referenceMistakes(
    entries,
    disabled.map(({ name }) => name),
  );
  dangling.push(...signInMistakes(entries, source.value));
  if (dangling.length > 0) fail(dangling);
  warnings.push(...signInWarnings(entries));
  const unsound = ruleMistakes(entries.rules);
  if (unsound.length > 0) fail(unsound);

  files.push(...readScripts(entries.servers, source, (script) => resolvePath(folder, script)));
  const lockFile = join(folder, "gateway.lock");
  const lock = readLock(lockFile);
  const passable = inheritable(environment, entries);
  const servers: ServerSettings[] = [];
  for (const [name, entry] of Object.entries(entries.servers)) {
    if (entry.enabled)
      servers.push({
        ...resolveServer(name, entry, folder, env, templates, passable),
        pins: lock.get(name),
        redact: entry.redact ?? entries.redact,
      });
    else disabled.push({ name });
  }
  for (const server of servers)
    server.catalogKey = catalogKey(server, dig(written, "servers", server.name), filled, (name) => commands.has(name));
  const audit = entries.audit && resolvePath(folder, entries.audit);
  const ownFiles = [file, isFolder(envFile) ? [] : envFile, lockFile, stateFolder(env), files, audit || []].flat();
  const programs = Object.values(entries.variables ?? {}).map(({ command }) => command);
  const escapes = confine(servers, entries.servers, { folder, env, ownFiles, commands: programs });
  if (escapes.length > 0) fail(escapes);
  const secrets = findSecrets(entries, servers, filled, env);
  const isHere = ({ projects }: ServerSettings): boolean => isOfferedHere(projects, folder, env);
  return {
    ...entries,
    file,
    folder,
    servers: servers.filter(isHere),
    otherProjects: servers.filter((server) => !isHere(server)),
    disabled: disabled.filter(({ name }) => !commands.skipped.has(name)),
    rules: placeRules(entries.rules, source),
    hasRules:
      entries.rules.length > 0 || servers.some(({ tools }) => Object.values(tools).some((tool) => tool.arguments)),
    warnings,
    env,
    audit,
    secrets,
    commandOutcomes: commands.outcomes,
    lockFile,
    inputs: [file, envFile, lockFile, ...files, ...localDocuments(servers)],
  };
}

/** A misspelt key often causes the other complaints. */
const unknownKeysFirst = (mistakes: Mistake[]): Mistake[] =>
  mistakes.toSorted((a, b) => Number(b.message.startsWith("unknown")) - Number(a.message.startsWith("unknown")));

/** Removes each server that lacks a variable, since its values cannot be checked, and says why. */
function takeOutUnfilled(servers: unknown, problems: Expansion["problems"], source: YamlFile): Config["disabled"] {
  if (!isObject(servers)) return [];
  return Object.keys(servers).flatMap((name) => {
    const own = problems.filter(({ path }) => path[1] === name);
    if (own.length === 0) return [];
    const wanted = String(dig(servers, name, "enabled")) !== "false";
    delete servers[name];
    const problem = own.map(({ path, message }) => `${message} (${source.where(path)})`).join("; ");
    return [{ name, problem: wanted ? problem : undefined, reason: own[0]?.reason }];
  });
}
