// The gateway's own entry in a host's config: how to recognise it, and how to write it.

import { delimiter, join } from "node:path";
import type { Config } from "../config/load.ts";
import { normalizeEntry } from "../config/pasted/spellings.ts";
import type { Env } from "../config/variables.ts";
import { isLoopback } from "../http/loopback.ts";
import { realPath } from "../lib/paths.ts";
import { PACKAGE_ROOT, PRODUCT } from "../lib/product.ts";
import { isForOneShell, nodeProgram } from "../lib/programs.ts";
import { dig, entriesOf, isObject, type JsonObject } from "../protocol/json.ts";
import type { HostEditor } from "./edit/host-editor.ts";
import { type HostEntry, objectAt, type Texts, textsOf } from "./host.ts";
import { type HostConfig, scopeOf } from "./hosts.ts";
import { restrictionsIn } from "./policy.ts";

const MAIN = join(PACKAGE_ROOT, "dist", "bin", "switchboard.js");
const PROGRAM = /(^|[\\/])(mcp-)?switchboard(@[^\\/]*|\.cmd|\.exe|\.js)?$/;
/** A desktop host has none of the terminal's settings. These find the servers' programs, saved logins and CAs. */
const RECORDED = ["PATH", "SWITCHBOARD_STATE_DIR", "XDG_STATE_HOME", "NODE_EXTRA_CA_CERTS"];
/** What hosts give a call unless their settings say otherwise. */
const DEFAULT_TIMEOUT_MS = 60_000;

/** Set in the gateway's entry once it has replaced servers, so that `disconnect` can tell if their record is lost. */
export const REPLACED = "SWITCHBOARD_REPLACED";

type Launch = { command: string; args: string[]; env: Texts };

/** How to run this copy of Switchboard with `args`, away from the terminal that has `env`. */
export function ownLaunch(args: string[], env: Env): Launch {
  const names = [...RECORDED, ...(args.includes("--url") ? ["SWITCHBOARD_KEY"] : [])];
  const folders = env.PATH?.split(delimiter).map((folder) => (isForOneShell(folder) ? realPath(folder) : folder));
  const recorded = names.flatMap((name) =>
    env[name] ? [[name, name === "PATH" ? folders?.join(delimiter) : env[name]]] : [],
  );
  return { command: nodeProgram(), args: [MAIN, ...args], env: Object.fromEntries(recorded) };
}

function wordsOf(entry: unknown): string[] {
  const { command, args, url, httpUrl, serverUrl } = normalizeEntry(entry);
  return textsOf([command, args, url, httpUrl, serverUrl].flat());
}

export function startsGateway(entry: unknown): boolean {
  const words = wordsOf(entry);
  return words.some((word) => PROGRAM.test(word)) && words.includes("stdio");
}

/** Whether an entry names the gateway's own address, directly or through a bridge such as mcp-remote. */
export function reachesGateway(entry: unknown, port: unknown): boolean {
  const addresses = wordsOf(entry).map((word) => /^http:\/\/([^/]+):(\d+)\/(?:mcp|sse)\b/.exec(word) ?? []);
  return addresses.some(([, host = "", named]) => isLoopback(host) && named === String(port));
}

/** The variables of an entry in any layout. */
export function entryEnv(entry: unknown): JsonObject {
  const server = normalizeEntry(entry);
  return { ...objectAt(server, "environment"), ...objectAt(server, "env") };
}

export const serversPath = (host: HostConfig, root: unknown): string[] => host.serversPath?.(root) ?? [host.key];

/** The gateway's entry in a host's file. Its `value` is missing if there is none yet. */
export function findOwnEntry(host: HostConfig, root: unknown): HostEntry {
  const usual = serversPath(host, root);
  const [found = { name: PRODUCT.name, value: undefined, path: usual }] = [usual, [host.key]].flatMap((path) =>
    entriesOf(dig(root, ...path)).flatMap(([name, value]) => (startsGateway(value) ? [{ name, value, path }] : [])),
  );
  return { ...found, file: host.file, root, scope: scopeOf(host.file, process.env), host };
}

/** The gateway's entry in this host's layout. `timeout` is the milliseconds that the host must be told to wait. */
export function layOut(
  host: HostConfig,
  root: unknown,
  old: JsonObject | undefined,
  { variables, timeout: ms, ...own }: Launch & { variables: string[]; timeout?: number },
): JsonObject {
  const launch = { ...own, env: { ...entryEnv(old), ...own.env } };
  const path = serversPath(host, root);
  const models = old ? [old] : entriesOf(dig(root, ...path)).map(([, entry]) => entry);
  const nests = (key: string): boolean => models.some((entry) => isObject(dig(entry, key)));
  const timeout = (key: string, unit: number, within: unknown = old, max = Infinity): JsonObject =>
    ms ? { [key]: Math.max(Math.min(Math.ceil(ms / unit), max), Number(dig(within, key)) || 0) } : {};
  return host.layOut?.({ launch, old, path, variables, nests, timeout }) ?? { ...old, ...launch };
}

/** Adds the gateway's entry, or renews the one that is there. Gives the lines that describe the change. */
export function writeOwnEntry(
  editor: HostEditor,
  host: HostConfig,
  launch: Launch,
  variables: string[],
  config?: Config,
): string[] {
  const current = findOwnEntry(host, editor.root);
  const { name, path } = current;
  const old = isObject(current.value) ? current.value : undefined;
  if (!old && dig(editor.root, ...path, name) !== undefined)
    throw new Error(`${host.file} has another server called ${name}; rename or remove it first`);
  const given = host.minTimeout ?? restrictionsIn({ ...current, value: launch }, process.env, host.project).timeout;
  const slowest = Math.max(0, ...(config?.servers.map(({ timeout }) => timeout) ?? []));
  const timeout = slowest > (given ?? DEFAULT_TIMEOUT_MS) ? slowest : undefined;
  const entry = editor.print(path, name, layOut(host, editor.root, old, { ...launch, variables, timeout }));
  if (editor.has(entry)) return [];
  if (old) editor.remove(path, name);
  editor.add(entry);

  const changed = Object.keys(launch.env).filter((key) => entryEnv(old)[key] !== launch.env[key] && key !== REPLACED);
  const words = [launch.command, ...launch.args];
  const details = [
    ...(String(wordsOf(old)) === String(words) ? [] : [words.join(" ")]),
    ...(changed.length > 0 ? [`with this terminal's ${changed.join(", ")}`] : []),
  ];
  return [`  ${old ? "update" : "add   "}  ${name}`, ...details.map((line) => `          ${line}`)];
}
