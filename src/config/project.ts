// A project's own `.switchboard.yaml`, and what an open work tree changes for a project's servers. This is loaded only
// where there is one of the two.

import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import { envName } from "../lib/env.ts";
import { allowedByBoth } from "../lib/globs.ts";
import { isInside, realPath, resolvePath } from "../lib/paths.ts";
import { readUtf8 } from "../lib/utf8.ts";
import { digest } from "../protocol/digest.ts";
import { dig, isObject, type JsonObject } from "../protocol/json.ts";
import { takeEnvFiles, withEnvFile } from "./env-file.ts";
import type { Layer } from "./load.ts";
import { adoptPasted } from "./pasted/sections.ts";
import type { ServerEntry } from "./server-schema.ts";
import { isTrusted, readTrust, trustFile } from "./trust.ts";
import { type Env, expand, type Fillers } from "./variables.ts";
import { type Path, YamlFile } from "./yaml-file.ts";

/** What the user's config says of a name holds for a project's server of that name. Rules go by the prefix. */
const KEPT_KEYS = ["deny", "labels", "sandbox", "prefix", "rateLimit", "toolsOnly"];
/** The same for each of its tools, beside their fixed arguments. Rules may go by a tool's new name. */
const KEPT_TOOL_KEYS = ["name", "rateLimit", "readOnly"];

const listOf = (value: unknown): unknown[] => (value == null ? [] : [value].flat());
const serversOf = (settings: unknown): JsonObject => Object(dig(settings, "servers"));

/** What trust records of a server, from its entry as it is written. */
export const serverDigest = (name: string, entry: unknown): string => digest(JSON.stringify([name, entry]));

/** Throws unless a project's file has only what a project may set. */
function checkKeys({ written, source }: Layer): void {
  const others = Object.keys(written).filter((key) => key !== "servers" && key !== "rules");
  source.failIfAny(others.map((key) => ({ path: [key], message: "a project's file has only servers and rules" })));
  if (!isObject(written.servers ?? {})) source.fail([{ path: ["servers"], message: "expected a map of servers" }]);
  if (!Array.isArray(written.rules ?? []))
    source.fail([{ path: ["rules"], message: "expected a list of rules, each after a dash" }]);
}

/** The user's sandbox, with paths that mean the same in a project's entry. */
function anchored(sandbox: unknown, folder: string): unknown {
  if (!isObject(sandbox)) return sandbox;
  const paths = ["read", "write"].map((key) => [key, listOf(sandbox[key]).map((one) => resolvePath(folder, `${one}`))]);
  return { ...sandbox, ...Object.fromEntries(paths) };
}

/** A tool's labels replace its server's, so each tool that has any also gets those that the user's entry gives it. */
function keepToolLabels(own: unknown, entry: JsonObject): void {
  const tools = entry.tools ?? {};
  if (!isObject(tools)) return;
  for (const id of Object.keys({ ...Object(dig(own, "tools")), ...tools })) {
    const [users, projects] = [dig(own, "tools", id, "labels"), dig(tools, id, "labels")];
    if (users === undefined && projects === undefined) continue;
    const labels = [...listOf(users ?? dig(own, "labels")), ...listOf(projects ?? entry.labels)];
    entry.tools = Object.assign(tools, { [id]: { ...Object(tools[id]), labels: [...new Set(labels)] } });
  }
}

/** Copies the user's settings for single tools over the project's. Gives their paths within the entry. */
function keepToolSettings(own: unknown, entry: JsonObject): string[][] {
  const paths = Object.keys(Object(dig(own, "tools"))).flatMap((id) => {
    const fixed = Object.keys(Object(dig(own, "tools", id, "arguments"))).map((key) => ["arguments", key]);
    return [...KEPT_TOOL_KEYS.map((key) => [key]), ...fixed].map((keys) => ["tools", id, ...keys]);
  });
  const given = paths.filter((path) => dig(own, ...path) !== undefined);
  for (const path of given) Object.assign(entry, withValue(entry, path, dig(own, ...path)));
  return given;
}

const withValue = (node: unknown, [key, ...rest]: string[], value: unknown): unknown =>
  key === undefined ? value : { ...Object(node), [key]: withValue(dig(node, key), rest, value) };

/** Puts into a project's entry what holds of the user's `own`. Gives the paths within it whose values are the user's. */
function keepUsers(own: unknown, entry: JsonObject, userFolder: string): string[][] {
  keepToolLabels(own, entry);
  const kept = keepToolSettings(own, entry);
  // A project's `allow` can only narrow the user's.
  if (dig(own, "allow") != null) {
    const narrower = entry.allow == null ? undefined : listOf(entry.allow).map(String);
    entry.allow = allowedByBoth(listOf(dig(own, "allow")).map(String), narrower);
    kept.push(["allow"]);
  }
  // A project may turn masking on, but never off: without a value of its own, a server has the top-level one.
  if (String(entry.redact) === "false") delete entry.redact;
  if (String(dig(own, "redact")) === "true") entry.redact = true;
  // The user's prefix holds even if it is only the default, since another can change what `tool.server` is.
  if (isObject(own)) delete entry.prefix;
  for (const key of KEPT_KEYS) {
    const value = dig(own, key);
    if (value === undefined || (key === "sandbox" && String(value) === "false")) continue;
    if (key === "deny" || key === "labels") entry[key] = [...listOf(value), ...listOf(entry[key])];
    else entry[key] = key === "sandbox" ? anchored(value, userFolder) : value;
    kept.push([key]);
  }
  return kept;
}

/** What a project's file has added to a config. */
export interface Project {
  file: string;
  servers: string[];
  /** The config's rules from this index on are the project's. */
  firstRule: number;
  /** The servers that are off, as they are not what was trusted. */
  untrusted: string[];
}

/**
 * Adds the first of these files that exists and is trusted. `inputs` are the files that could change what it adds.
 * Whoever can change its `variableFiles` can change what its servers run.
 */
export function addNearest(
  candidates: string[],
  user: Layer,
  environment: Env,
  fillers: Fillers,
  warnings: string[],
): { inputs: string[]; layer?: Layer; project?: Project; variableFiles?: string[] } {
  const advice = "Read it, and run `switchboard trust` there.";
  const inputs: string[] = [];
  // An untrusted file is passed over, or adding one to a subfolder would switch off the rules above it.
  const file = candidates.filter(existsSync).find((found) => {
    inputs.push(found, trustFile(dirname(found)));
    if (isTrusted(dirname(found))) return true;
    warnings.push(`${found} is not used, as its folder is not trusted. ${advice}`);
    return false;
  });
  if (!file) return { inputs };

  const folder = dirname(file);
  const [source, env] = [new YamlFile(file, readUtf8(file)), withEnvFile(environment, folder)];
  const written = source.value === null ? {} : adoptPasted(source, warnings);
  const expansion = expand(written, env, folder, fillers);
  const layer = { source, folder, env, written, expansion, envFiles: takeEnvFiles(expansion, folder) };
  const project = addProject(user, layer);
  for (const name of project.untrusted)
    warnings.push(`${name} in ${file} is off, as it is new or has changed since you trusted that folder. ${advice}`);

  const [{ filled, files }, envFile] = [expansion, join(folder, ".env")];
  const variables = filled.map(({ name }) => name.replace(/^env:/, ""));
  const variableFiles = variables.some((name) => env[envName(name)] && !environment[name])
    ? [...files, envFile]
    : files;
  return { inputs: [...inputs, envFile, ...files], layer, project, variableFiles };
}

/** Adds a trusted project's servers and rules to the user's settings, before those are checked. */
function addProject(user: Layer, project: Layer): Project {
  checkKeys(project);
  const [ours, theirs] = [user.expansion, project.expansion];
  const settings: JsonObject = Object(ours.value);
  const written = serversOf(project.written);
  const trusted = Object.values(readTrust(project.folder)?.servers ?? {});
  const names = Object.keys(written).filter((name) => trusted.includes(serverDigest(name, written[name])));
  const isTaken = (path: Path): boolean => path[0] === "servers" && names.includes(String(path[1]));
  /** The paths within `servers` whose values are the user's. */
  const kept: string[][] = [];

  for (const name of names) {
    const [own, entry] = [dig(settings, "servers", name), dig(theirs.value, "servers", name)];
    if (isObject(entry)) kept.push(...keepUsers(own, entry, user.folder).map((path) => [name, ...path]));
    settings.servers = { ...serversOf(settings), [name]: entry };
  }

  const firstRule = listOf(settings.rules).length;
  const rules = listOf(dig(theirs.value, "rules"));
  // Trust does not record rules, and a model reads their messages. So a checkout must not put a variable or a file in one.
  for (const [at, rule] of rules.entries())
    if (isObject(rule) && rule.message) rule.message = dig(listOf(project.written.rules)[at], "message");
  if (rules.length > 0 && Array.isArray(settings.rules ?? [])) settings.rules = [...listOf(settings.rules), ...rules];

  const isKept = (path: Path): boolean => kept.some((keys) => keys.every((key, at) => key === String(path[at + 1])));
  const isProjects = (path: Path): boolean => isTaken(path) && !isKept(path);
  const merged = <Item extends { path: Path }>(own: Item[], added: Item[]): Item[] => [
    ...own.filter(({ path }) => !isProjects(path)),
    ...added.flatMap((item) => {
      const [key, at, ...rest] = item.path;
      if (key === "rules") return [{ ...item, path: [key, Number(at) + firstRule, ...rest] }];
      return isTaken(item.path) ? [item] : [];
    }),
  ];
  ours.problems = merged(ours.problems, theirs.problems);
  ours.templates = merged(ours.templates, theirs.templates);
  // The values of a server that was replaced are still secrets.
  ours.filled.push(...merged([], theirs.filled));
  user.source.elsewhere = (path) => {
    const [key, at, ...rest] = path;
    if (key === "rules" && Number(at) >= firstRule) return [project.source, [key, Number(at) - firstRule, ...rest]];
    return isProjects(path) ? [project.source, path] : undefined;
  };
  const untrusted = Object.keys(written).filter((name) => !names.includes(name));
  return { file: project.source.file, servers: names, firstRule, untrusted };
}

/** Moves a server's paths from the main checkout to the open work tree, as far as that has them. */
export function inWorkTree(entry: ServerEntry, folder: string, { tree, main }: { tree: string; main: string }): void {
  const moved = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(moved);
    if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, moved(item)]));
    if (typeof value !== "string" || !isAbsolute(value)) return value;
    const real = realPath(value);
    // Claude Code keeps its work trees inside the main checkout.
    if (!isInside(real, main) || isInside(real, tree)) return value;
    const there = join(tree, relative(main, real));
    // What git ignores, such as a virtual environment, is only in the main checkout.
    return existsSync(there) ? there : value;
  };
  const { args, env, roots, cwd } = entry;
  const sandbox = anchored(dig(entry, "sandbox"), folder);
  const paths = { args, env, ...(roots && { roots }), ...(cwd && { cwd: resolvePath(folder, cwd) }) };
  Object.assign(entry, moved(sandbox ? { ...paths, sandbox } : paths));
}
