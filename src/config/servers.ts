import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { PACKAGE_ROOT } from "../product.ts";
import { digest } from "../protocol/digest.ts";
import type { PinnedTools } from "./lock.ts";
import type { OAuthSettings, ServerEntry } from "./server-schema.ts";
import { callerVariables, type Env } from "./variables.ts";

export interface ProcessLaunch {
  kind: "process";
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
}

export interface RemoteLaunch {
  kind: "remote";
  url: string;
  transport: ServerEntry["transport"];
  headers: Record<string, string>;
  oauth: OAuthSettings | undefined;
}

export type Launch = ProcessLaunch | RemoteLaunch;

type LaunchKeys = "builtin" | "command" | "args" | "env" | "cwd" | "url" | "transport" | "headers" | "oauth";

export interface ServerSettings extends Omit<ServerEntry, LaunchKeys | "enabled" | "prefix"> {
  name: string;
  /** Empty for none. */
  prefix: string;
  launch: Launch;
  /** The variables that a caller must have to see this server. */
  callerVariables: string[];
  /** Its tools as `gateway.lock` has them, if it is pinned. */
  pins?: PinnedTools;
  /** A digest of the settings that a running server cannot change. */
  fingerprint: string;
}

const BUILTIN_VARIABLES = { weather: /^(WTTR|OPEN_METEO|OPENWEATHER)_/, search: /^(SERPER|SEARXNG|WIKIPEDIA)_/ };
const POSIX_BASICS = "HOME|LOGNAME|PATH|SHELL|TERM|USER";
const WINDOWS_BASICS =
  "APPDATA|COMSPEC|HOMEDRIVE|HOMEPATH|LOCALAPPDATA|PATH|PATHEXT|PROCESSOR_ARCHITECTURE|PROGRAMFILES|SYSTEMDRIVE|SYSTEMROOT|TEMP|USERNAME|USERPROFILE";
const NETWORK =
  "(HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|NODE_USE_SYSTEM_CA|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE";
const INHERITED = new RegExp(`^(${process.platform === "win32" ? WINDOWS_BASICS : POSIX_BASICS}|${NETWORK})$`, "i");

function pick(env: Env, names: RegExp): Record<string, string> {
  const entries = Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.flatMap(([name, value]) => (value && names.test(name) ? [[name, value]] : [])));
}

/** What every server gets of the gateway's environment: the basics and network settings, and no secrets. */
export const inheritedEnv = (env: Env): Record<string, string> => pick(env, INHERITED);

export const resolvePath = (folder: string, path: string): string =>
  resolve(folder, path.replace(/^~(?=$|[\\/])/, homedir()));

export function resolveServer(name: string, entry: ServerEntry, folder: string, environment: Env): ServerSettings {
  const { builtin, command, args, env, cwd, url, transport, headers, oauth, enabled: _, prefix, ...rest } = entry;
  const child = { kind: "process", cwd: resolvePath(folder, cwd ?? ".") } as const;
  let launch: Launch = { ...child, command: command ?? "", args, env };
  if (url !== undefined) {
    launch = { kind: "remote", url, transport: transport ?? (/^ws/i.test(url) ? "ws" : undefined), headers, oauth };
  } else if (builtin) {
    const main = join(PACKAGE_ROOT, "dist", "servers", builtin, "main.js");
    const documented = pick(environment, BUILTIN_VARIABLES[builtin]);
    launch = { ...child, command: process.execPath, args: [main, ...args], env: { ...documented, ...env } };
  }
  const asUri = (root: string): string =>
    root.startsWith("file:") ? root : pathToFileURL(resolvePath(folder, root)).href;
  const roots = Array.isArray(rest.roots) ? rest.roots.map(asUri) : rest.roots;
  return {
    ...rest,
    name,
    prefix: prefix === false ? "" : (prefix ?? name),
    launch,
    roots,
    callerVariables: callerVariables(url === undefined ? env : headers),
    fingerprint: digest(JSON.stringify([name, launch, roots, rest.isolation, rest.era])),
  };
}
