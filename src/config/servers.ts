// Turns a server's entry into the settings that the gateway runs it with.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { TlsFiles } from "../http/tls.ts";
import { mergeEnv } from "../lib/env.ts";
import { resolvePath } from "../lib/paths.ts";
import { PACKAGE_ROOT } from "../lib/product.ts";
import { nodeProgram } from "../lib/programs.ts";
import type { PluginLaunches, PluginSettings } from "../plugin.ts";
import { digest } from "../protocol/digest.ts";
import { dig, type JsonObject } from "../protocol/json.ts";
import { builtinEnv, inheritedByGlob } from "./child-env.ts";
import { pluginKindsOf } from "./plugin-keys.ts";
import type { ServerEntry } from "./server-schema.ts";
import { type Env, type Expansion, fillTemplate, type Template, workspaceFolder } from "./variables.ts";

export interface ProcessLaunch {
  kind: "process";
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
}

/** What every server that is reached over HTTP has. `"url" in launch` tests for one. */
export interface HttpLaunch {
  kind: string;
  url: string;
  transport?: ServerEntry["transport"];
  headers: Record<string, string>;
  tls?: TlsFiles;
  /** The URL of a description that the gateway reads in place of asking the server. It may be a file's. */
  document?: string;
}

/** An MCP server over HTTP or a WebSocket. */
export interface RemoteLaunch extends HttpLaunch {
  kind: "remote";
}

export type Launch = ProcessLaunch | RemoteLaunch | PluginLaunches[keyof PluginLaunches];

type LaunchKeys = "builtin" | "command" | "args" | "env" | "cwd" | "url" | "transport" | "headers" | "tls";

export interface ServerSettings extends Omit<ServerEntry, LaunchKeys | "enabled" | "prefix">, PluginSettings {
  name: string;
  /** Empty for none. */
  prefix: string;
  /** Set if its names go to another gateway, which makes them fit for hosts. */
  keepsNames?: boolean;
  launch: Launch;
  /** Where its relative paths start from: the folder of the file that has it. */
  folder: string;
  /** The variables that a caller must have to see this server. */
  callerVariables: string[];
  /** The values in its `env` or `headers` that hold such variables. */
  templates: Record<string, Template>;
  /** A digest of the settings that a running server cannot change. */
  fingerprint: string;
  /** Its saved catalog holds while this stays the same. If it is empty, none is saved. */
  catalogKey: string;
  /** The open project, if the server depends on it. It then has a saved catalog for each. */
  project?: string;
}

/** What an entry needs of the config around it. */
interface LoadContext extends Pick<Expansion, "filled" | "templates"> {
  /** The settings before their variables were filled in. */
  written: JsonObject;
  folder: string;
  env: Env;
  /** The variables that `inheritEnv` may pass on. */
  inheritable: Env;
}

const asUrl = (folder: string, path: string): string =>
  /^(https?|file):\/\//i.test(path) ? new URL(path).href : pathToFileURL(resolvePath(folder, path)).href;

function launchOf(entry: ServerEntry, { folder, env: gatewayEnv, inheritable }: LoadContext): Launch {
  const { builtin, command = "", args, url, headers } = entry;
  const tls =
    entry.tls && Object.fromEntries(Object.entries(entry.tls).map(([key, path]) => [key, resolvePath(folder, path)]));
  const [added] = pluginKindsOf(entry);
  if (added) return added.launch(entry, { headers, tls }, (path) => asUrl(folder, path));
  if (url !== undefined) {
    const transport = entry.transport ?? (/^ws/i.test(url) ? "ws" : undefined);
    return { kind: "remote", url, transport, headers, tls };
  }
  const cwd = resolvePath(folder, entry.cwd ?? ".");
  const inherited = inheritedByGlob(entry.inheritEnv, inheritable);
  const env = mergeEnv(inherited, builtin ? builtinEnv(builtin, gatewayEnv) : {}, entry.env);
  if (!builtin) return { kind: "process", cwd, command, args, env };
  const main = join(PACKAGE_ROOT, "dist", "servers", builtin, "main.js");
  return { kind: "process", cwd, command: nodeProgram(), args: [main, ...args], env };
}

export function resolveServer(name: string, entry: ServerEntry, context: LoadContext): ServerSettings {
  const { builtin, command, args, env, cwd, url, transport, headers, tls, enabled, prefix, ...rest } = entry;
  const launch = launchOf(entry, context);
  const asRoot = (root: string): string => (root.startsWith("file:") ? root : asUrl(context.folder, root));
  const roots = Array.isArray(rest.roots) ? rest.roots.map(asRoot) : rest.roots;
  const section = "url" in launch ? "headers" : "env";
  const own = context.templates.filter(({ path }) => path[1] === name && path[2] === section);
  const templates = Object.fromEntries(own.map(({ path, template }) => [String(path[3]), template]));
  const callerVariables = own.flatMap(({ template }) =>
    template.flatMap((piece) => (typeof piece === "string" ? [] : piece.caller)),
  );
  // In `launch`, `${caller:X}` and the escaped `$${caller:X}` look alike. Only the templates tell them apart.
  const fixed = [name, launch, roots, rest.isolation, rest.era, templates];
  const isWorkspace = ({ path, name: variable }: Expansion["filled"][number]): boolean =>
    path[0] === "servers" && path[1] === name && variable === "workspaceFolder";
  return {
    ...rest,
    name,
    folder: context.folder,
    prefix: prefix === false ? "" : (prefix ?? name),
    // This depends on which files exist, so it stays out of the fingerprint.
    launch: launch.kind === "process" ? withHomePaths(launch) : launch,
    era: rest.era ?? (builtin ? "modern" : undefined),
    roots,
    callerVariables,
    templates,
    fingerprint: digest(JSON.stringify(fixed)),
    catalogKey: catalogKey(name, entry, context),
    project: entry.projects || context.filled.some(isWorkspace) ? workspaceFolder(context.env) : undefined,
  };
}

/** These keys change what the gateway makes of a server's lists, and never what the server lists. */
const GATEWAY_KEYS =
  /^(allow|deny|tools|toolsOnly|prefix|cache|timeout|startTimeout|start|idleTimeout|rateLimit|enabled|projects|share)$/;

/** Unlike the fingerprint, this leaves out what may differ at each start: the project, commands' values and `inheritEnv`'s. */
function catalogKey(server: string, entry: ServerEntry, { written, filled, env }: LoadContext): string {
  const varies = ({ name }: { name: string }): boolean =>
    name === "workspaceFolder" || dig(written, "variables", name.replace(/^env:/, "")) !== undefined;
  // Saved keys have `isolation` just before `roots`, from when it had a plain default.
  const { roots, ...others } = entry;
  const settings = Object.entries({
    ...others,
    isolation: entry.isolation ?? "shared",
    ...(roots && { roots }),
  }).flatMap(([key, value]) => {
    if (GATEWAY_KEYS.test(key)) return [];
    const own = filled.filter(({ path }) => path[0] === "servers" && path[1] === server && path[2] === key);
    if (!own.some(varies)) return [key, value];
    return [key, dig(written, "servers", server, key), own.filter((one) => !varies(one)).map(({ text }) => text)];
  });
  return digest(JSON.stringify([server, settings, entry.builtin && builtinEnv(entry.builtin, env)]));
}

/** These programs expand `~` themselves, perhaps as a home on another machine. */
const EXPANDS_HOME = /^(ssh|wsl|kubectl|(ba|z|da|fi)?sh)(\.exe)?$/i;
const CONTAINERS = /^(docker|podman)(\.exe)?$/i;

/** People write commands as in a shell. So `~/` is expanded in the command, and in each argument whose path then exists. */
function withHomePaths(launch: ProcessLaunch): ProcessLaunch {
  const { command, args, cwd, env } = launch;
  // A folder that is really called `~` keeps its meaning.
  const expanded = (path: string): string =>
    /^~[\\/]/.test(path) && !existsSync(resolve(cwd, path)) ? join(homedir(), path.slice(1)) : path;
  const program = basename(command);
  const keepsArguments = EXPANDS_HOME.test(program) || "HOME" in env;
  const argument = (text: string, at: number): string => {
    const [, option = "", path] = /^(--?[\w-]+=)?(~[\\/].*)$/.exec(text) ?? [];
    // A container's arguments may be paths inside it. Only `--env-file` is surely on this machine.
    if (!path || (CONTAINERS.test(program) && !(option || args[at - 1])?.startsWith("--env-file"))) return text;
    return existsSync(expanded(path)) ? option + expanded(path) : text;
  };
  return { ...launch, command: expanded(command), args: keepsArguments ? args : args.map(argument) };
}

/** The file that holds a server's `document`, if it is a local one. */
export const documentFile = ({ launch }: ServerSettings): string[] =>
  "url" in launch && launch.document?.startsWith("file:///") ? [fileURLToPath(launch.document)] : [];

/** How to start or reach a server for the caller who has these variables. */
export function launchFor({ launch, templates }: ServerSettings, variables: Env = {}): Launch {
  if (Object.keys(templates).length === 0 || (launch.kind !== "process" && !("url" in launch))) return launch;
  const values = { ...(launch.kind === "process" ? launch.env : launch.headers) };
  for (const [key, template] of Object.entries(templates)) {
    const text = fillTemplate(template, (name) => {
      const value = variables[name] ?? "";
      const isClaimInHeader = launch.kind !== "process" && name.startsWith("claims.");
      return isClaimInHeader ? value.replace(/[^ -~]+/g, encodeURIComponent) : value;
    });
    values[key] = launch.kind === "process" ? text : text.trim();
  }
  return launch.kind === "process" ? { ...launch, env: values } : { ...launch, headers: values };
}
