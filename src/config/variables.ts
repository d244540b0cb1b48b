// Fills in the `${…}` references of a config, and finds the project that `${workspaceFolder}` and `projects` refer to.

import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, sep } from "node:path";
import { envName } from "../lib/env.ts";
import { realPath, resolvePath, stateFolder } from "../lib/paths.ts";
import { isInProject } from "../lib/repository.ts";
import { readUtf8 } from "../lib/utf8.ts";
import { MANIFESTS } from "../plugins/index.ts";
import { messageOf, type Reason } from "../protocol/errors.ts";
import { dig, isObject } from "../protocol/json.ts";
import type { Outcome } from "./command-variables.ts";
import type { Path } from "./yaml-file.ts";

export type Env = Record<string, string | undefined>;

/** A `${…}`, with a second `$` if it is escaped. A default may hold braces of its own, as in `${A:-${B}}`. */
export const REFERENCE = /\$(\$?)\{((?:[^{}]|\{[^{}]*\})+)\}/g;

/** What Cursor and VS Code fill in themselves. */
const HOST_VARIABLES = new Map([
  ["userHome", homedir()],
  ["pathSeparator", sep],
  ["/", sep],
]);

/** Text with gaps for a caller's variables. Kept in pieces, so that text which only looks like a gap stays text. */
export type Template = (string | { caller: string })[];

export const fillTemplate = (template: Template, lookUp: (name: string) => string): string =>
  template.map((piece) => (typeof piece === "string" ? piece : lookUp(piece.caller))).join("");

export interface Expansion {
  value: unknown;
  /** References that could not be filled. */
  problems: { path: Path; message: string; reason?: Reason }[];
  /** What each reference was filled with. */
  filled: { path: Path; name: string; text: string; isFromCommand: boolean }[];
  /** The values that hold a `${caller:NAME}`. */
  templates: { path: Path; template: Template }[];
  /** The files that `${file:PATH}` names. */
  files: string[];
}

/** Whether a plugin takes the value at this path as YAML gives it. */
export const isVerbatim = (path: Path): boolean => MANIFESTS.some((plugin) => plugin.isVerbatim?.(path));

/**
 * A key with nothing after it, as when all its lines are commented out, counts as absent. Where absence could allow
 * more, it stays, and the schema refuses it. A tool's fixed argument may be `null`.
 */
const mayBeEmpty = (parent: Path, key: string): boolean =>
  !["allow", "projects", "sandbox"].includes(key) &&
  (parent.length < 2 || (parent[0] === "servers" && parent[4] !== "arguments"));

function whyUnset(name: string, outcome: Outcome | undefined): { message: string; reason: Reason } {
  if (outcome && "problem" in outcome)
    return { message: `${name} is not set: ${outcome.problem}`, reason: "variable_command_failed" };
  if (name.startsWith("file:"))
    return { message: `${name} is empty or cannot be read as UTF-8 text`, reason: "file_unreadable" };
  return { message: `${name} is not set`, reason: "variable_unset" };
}

/** What fills the references that the environment does not. */
export interface Fillers {
  workspace?(): string;
  fromCommand?(name: string, path: Path): Outcome | undefined;
  /** A text that passes for an unset variable. `before` is what precedes the reference in the `whole` setting. */
  standIn?(name: string, path: Path, whole: string, before: string): string | undefined;
}

/** Expands `${VAR}`, `${VAR:-default}` and `${file:PATH}` in every string. `$${…}` stays as `${…}`. */
export function expand(input: unknown, env: Env, folder: string, fillers: Fillers = {}): Expansion {
  const { workspace, fromCommand, standIn } = fillers;
  const found: Omit<Expansion, "value"> = { problems: [], filled: [], templates: [], files: [] };

  const lookUp = (name: string): string | undefined => {
    // Cursor and VS Code write `${env:VAR}`.
    const variable = envName(name.replace(/^env:/, ""));
    if (!name.startsWith("file:")) return Object.hasOwn(env, variable) ? env[variable] : undefined;
    const file = resolvePath(folder, name.slice("file:".length));
    found.files.push(file);
    try {
      return readUtf8(file).trim();
    } catch {
      return undefined;
    }
  };

  const fill = (reference: string, inside: string, path: Path, before: Template): Template => {
    const [name = "", ...fallback] = inside.split(":-");
    if (name.startsWith("caller:")) {
      const fits = path[0] === "servers" && (path[2] === "headers" || path[2] === "env") && fallback.length === 0;
      if (!fits) found.problems.push({ path, message: `${name} works only in headers and env, with no default` });
      const caller = name.slice("caller:".length);
      return [/^[^{}]+$/.test(caller) ? { caller } : reference];
    }
    const given = lookUp(name);
    const outcome = given ? undefined : fromCommand?.(name.replace(/^env:/, ""), path);
    const printed = outcome && "text" in outcome ? outcome.text : undefined;
    const text =
      given || printed || HOST_VARIABLES.get(inside) || (inside === "workspaceFolder" ? workspace?.() : undefined);
    if (text) {
      found.filled.push({ path, name, text, isFromCommand: printed !== undefined });
      try {
        return [MANIFESTS.reduce((own, plugin) => plugin.escape?.(path, before.join(""), own) ?? own, text)];
      } catch (error) {
        found.problems.push({ path, message: `${name} ${messageOf(error)}` });
        return [reference];
      }
    }
    if (fallback.length > 0) return fillAll(fallback.join(":-"), path, before);
    // A program such as mcp-remote fills this in from its own `env`, which keeps the secret out of `ps`.
    const isArgument = path[0] === "servers" && path[2] === "args";
    if (isArgument && dig(input, "servers", String(path[1]), "env", name) != null) return [reference];
    const whole = String(path.reduce((value, key) => Object(value)[key], input));
    const invented = standIn?.(name, path, whole, whole.split(reference)[0] ?? "");
    if (invented === undefined) found.problems.push({ path, ...whyUnset(name, outcome) });
    return [invented ?? reference];
  };

  const fillAll = (text: string, path: Path, before: Template = []): Template => {
    const pieces: Template = [];
    let done = 0;
    for (const { 0: whole, 1: escaped, 2: inside = "", index } of text.matchAll(REFERENCE)) {
      pieces.push(text.slice(done, index));
      pieces.push(...(escaped ? [whole.slice(1)] : fill(whole, inside, path, [...before, ...pieces])));
      done = index + whole.length;
    }
    return [...pieces, text.slice(done)];
  };

  const expandText = (text: string, path: Path): string => {
    const template = fillAll(text, path);
    if (template.some((piece) => typeof piece !== "string")) found.templates.push({ path, template });
    return fillTemplate(template, (name) => `\${caller:${name}}`);
  };

  const walk = (value: unknown, path: Path): unknown => {
    if (value !== null && isVerbatim(path)) return value;
    if (typeof value === "string") return expandText(value, path);
    if (Array.isArray(value)) return value.map((item, at) => walk(item, [...path, at]));
    if (!isObject(value)) return value;
    const entries = Object.entries(value).filter(([key, item]) => item !== null || !mayBeEmpty(path, key));
    return Object.fromEntries(entries.map(([key, item]) => [key, walk(item, [...path, key])]));
  };

  return { value: walk(input, []), ...found };
}

/** `--workspace` arrives as SWITCHBOARD_WORKSPACE. A host with no open folder passes `${…}` there, unfilled. */
function projectFolder(env: Env): string {
  const given = env.SWITCHBOARD_WORKSPACE ?? "";
  return resolvePath(process.cwd(), env[envName("workspaceFolder")] || (given.includes("${") ? "" : given));
}

/** The folder that the host has open. Desktop hosts start the gateway in `/`, the home or System32, which are no project. */
export function openProject(env: Env): string | undefined {
  const folder = projectFolder(env);
  const { SYSTEMROOT: windows } = env;
  const system = windows ? ["", "System32", "SysWOW64"].map((name) => join(windows, name)) : [];
  const others = [env.HOME, env.USERPROFILE, homedir(), ...system].flatMap((one) => (one ? realPath(one) : []));
  return dirname(folder) !== folder && !others.includes(realPath(folder)) ? folder : undefined;
}

/** With no project open, a server gets an empty folder. */
export function workspaceFolder(env: Env): string {
  const folder = openProject(env);
  if (folder) return folder;
  const empty = join(stateFolder(env), "no-project");
  try {
    mkdirSync(empty, { recursive: true, mode: 0o700 });
  } catch {
    // Then only the servers that need the folder fail, and their errors name it.
  }
  return empty;
}

/** Whether a server with these `projects`, which start from the config's `folder`, is offered here. */
export const isOfferedHere = (projects: unknown, folder: string, env: Env): boolean =>
  !Array.isArray(projects) ||
  projects.some((project) => isInProject(projectFolder(env), resolvePath(folder, String(project))));
