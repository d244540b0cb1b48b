import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { TlsFiles } from "../net/tls.ts";
import { PACKAGE_ROOT } from "../product.ts";
import { digest } from "../protocol/digest.ts";
import { inheritedByGlob, WHEREABOUTS } from "./child-env.ts";
import { withHomePaths } from "./home-paths.ts";
import type { PinnedTools } from "./lock.ts";
import { documentUrl, type OpenApiLaunch } from "./openapi.ts";
import type { Sandbox } from "./sandbox/schema.ts";
import type { ScriptsLaunch } from "./scripts.ts";
import type { OAuthSettings, ServerEntry } from "./server-schema.ts";
import { type Env, type Expansion, fillTemplate, type Template } from "./variables.ts";

export interface ProcessLaunch {
  kind: "process";
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
  sandbox?: Sandbox;
}

export interface RemoteLaunch {
  kind: "remote";
  url: string;
  transport: ServerEntry["transport"];
  headers: Record<string, string>;
  oauth: OAuthSettings | undefined;
  tls?: TlsFiles;
  /** Set for a REST API. */
  openapi?: OpenApiLaunch;
}

export type Launch = ProcessLaunch | RemoteLaunch | ScriptsLaunch;

type LaunchKeys = "builtin" | "command" | "args" | "env" | "cwd" | "url" | "transport" | "headers" | "oauth" | "tls";

export interface ServerSettings extends Omit<ServerEntry, LaunchKeys | "enabled" | "prefix"> {
  name: string;
  /** Empty for none. */
  prefix: string;
  launch: Launch;
  /** The variables that a caller must have to see this server. */
  callerVariables: string[];
  /** Those of its `env` or `headers` that hold such variables. */
  templates: Record<string, Template>;
  /** Its tools as `gateway.lock` has them, if it is pinned. */
  pins?: PinnedTools;
  /** A digest of the settings that a running server cannot change. */
  fingerprint: string;
  /** What its saved catalog is good for. Default: the fingerprint. */
  catalogKey?: string;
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

/** What every child process starts from. */
export const childEnv = (env: Env): Record<string, string> => ({ ...inheritedEnv(env), ...pick(env, WHEREABOUTS) });

export const resolvePath = (folder: string, path: string): string =>
  resolve(folder, path.replace(/^~(?=$|[\\/])/, homedir()));

const tlsFiles = (given: TlsFiles, folder: string): TlsFiles =>
  Object.fromEntries(Object.entries(given).map(([key, path]) => [key, resolvePath(folder, path)]));

export function resolveServer(
  name: string,
  entry: ServerEntry,
  folder: string,
  environment: Env,
  allTemplates: Expansion["templates"],
  inheritable: Env,
): ServerSettings {
  const { builtin, command, args, env, cwd, url, transport, headers, oauth, tls, enabled: _, prefix, ...rest } = entry;
  const child = { kind: "process", cwd: resolvePath(folder, cwd ?? ".") } as const;
  let launch: Launch = { ...child, command: command ?? "", args, env };
  const document = rest.openapi && documentUrl(rest.openapi, (path) => resolvePath(folder, path));
  const address = url ?? document;
  if (address !== undefined) {
    const chosen = transport ?? (/^ws/i.test(address) ? "ws" : undefined);
    launch = { kind: "remote", url: address, transport: chosen, headers, oauth };
    if (document) launch.openapi = { document, hasUrl: url !== undefined };
    if (tls) launch.tls = tlsFiles(tls, folder);
  } else if (rest.scripts) {
    launch = { kind: "scripts", scripts: rest.scripts };
  } else if (builtin) {
    const main = join(PACKAGE_ROOT, "dist", "servers", builtin, "main.js");
    const documented = pick(environment, BUILTIN_VARIABLES[builtin]);
    launch = { ...child, command: process.execPath, args: [main, ...args], env: { ...documented, ...env } };
  }
  if (launch.kind === "process") launch.env = { ...inheritedByGlob(rest.inheritEnv, inheritable), ...launch.env };
  const asUri = (root: string): string =>
    root.startsWith("file:") ? root : pathToFileURL(resolvePath(folder, root)).href;
  const roots = Array.isArray(rest.roots) ? rest.roots.map(asUri) : rest.roots;
  const [section, values] = address === undefined ? ["env", env] : ["headers", headers];
  const own = allTemplates.filter(({ path }) => path[1] === name && path[2] === section);
  const templates = Object.fromEntries(own.map(({ path, template }) => [String(path[3]), template]));
  const callerVariables = own.flatMap(({ template }) =>
    template.flatMap((piece) => (typeof piece === "string" ? [] : piece.caller)),
  );
  // `launch` spells a reference and its escaped form alike, so only the templates tell such settings apart.
  const hasEscapes = Object.values(values).join().split("${caller:").length - 1 > callerVariables.length;
  const fixed = [name, launch, roots, rest.isolation, rest.era, ...(hasEscapes ? [templates] : [])];
  return {
    ...rest,
    name,
    prefix: prefix === false ? "" : (prefix ?? name),
    // After the fingerprint, which does not depend on what files exist.
    launch: launch.kind === "process" ? withHomePaths(launch) : launch,
    roots,
    callerVariables,
    templates,
    fingerprint: digest(JSON.stringify(fixed)),
  };
}

/** How to start or reach a server for the caller who has these variables. */
export function launchFor({ launch, templates }: ServerSettings, variables: Env = {}): Launch {
  if (launch.kind === "scripts") return launch;
  const filled = (tidy: (text: string) => string): Record<string, string> =>
    Object.fromEntries(
      Object.entries(templates).map(([key, template]) => [
        key,
        tidy(fillTemplate(template, (name) => variables[name] ?? "")),
      ]),
    );
  return launch.kind === "process"
    ? { ...launch, env: { ...launch.env, ...filled((text) => text) } }
    : { ...launch, headers: { ...launch.headers, ...filled((text) => text.trim()) } };
}
