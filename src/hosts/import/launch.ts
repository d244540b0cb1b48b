// How a host starts or reaches a server, in our words.
import { resolve, win32 } from "node:path";
import { parse as parseEnv } from "dotenv";
import { transportNamed } from "../../config/pasted/spellings.ts";
import { dig } from "../../protocol/json.ts";
import { ADDED_HEADING } from "../editing/env-file.ts";
import { escapeReferences, WORKSPACE } from "../editing/variable-text.ts";
import type { HostEntry } from "../host-file.ts";
import { readText } from "../text-file.ts";
import { listOf, mapValues } from "../values.ts";
import type { Fields } from "./fields.ts";
import { type ImportedOAuth, oauthSettings } from "./oauth.ts";

export interface ImportedLaunch {
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
  url?: string;
  openapi?: string;
  transport?: string;
  headers?: Record<string, string>;
  oauth?: ImportedOAuth;
}

/** One of a host's entries while it is being read. */
export interface Reading {
  entry: HostEntry;
  fields: Fields;
  /** Turns the host's variables into ours. */
  rewrite(text: string): string;
  notes: Set<string>;
  /** What the server could do in its host, and cannot in the gateway. */
  gaps: string[];
  /** The names in `env` whose values came from an `envFile`, and so belong in no config. */
  privateKeys: Set<string>;
  /** The folder of the gateway's config. */
  folder: string;
}

/** Absolute on some platform, or starting from the home folder or a variable. */
const isAnchored = (path: string): boolean => win32.isAbsolute(path) || /^(~|\$\{)/.test(path);

export const looksRelative = (word: string): boolean =>
  /(^|=)\.\.?([\\/]|$)/.test(word) ||
  (!isAnchored(word) && /^[^-@:][^:]*\.([cm]?[jt]s|py|sh|rb|php|jar|dll|json|ya?ml|toml|db|sqlite3?)$/.test(word));

function fromEnvFile(reading: Reading): Record<string, string> {
  const given = reading.fields.text("envFile");
  if (given === undefined) return {};
  const path = reading.rewrite(given);
  if (path.includes(WORKSPACE)) {
    reading.gaps.push("its envFile is another in each project");
    return {};
  }
  const file = resolve(reading.entry.scope.folder, path);
  const text = readText(file);
  // What `import` has added there belongs to other servers.
  const values = parseEnv(text?.split(ADDED_HEADING)[0] ?? "");
  if (file === resolve(reading.folder, ".env") && text) return mapValues(values, (_, name) => `\${${name}:-}`);
  for (const name of Object.keys(values)) reading.privateKeys.add(name);
  reading.notes.add(
    text === undefined
      ? `its envFile ${file} does not exist, so add what it needs to \`env\``
      : `the variables of ${file} were copied; later changes there do not apply`,
  );
  return mapValues(values, escapeReferences);
}

/** The `cwd` that keeps the meaning of a server's relative paths. The default would be the config's folder. */
function workingFolder(
  { entry: { scope, dialect }, fields, rewrite, notes, folder }: Reading,
  words: string[],
): string | undefined {
  const given = rewrite(fields.text("cwd") ?? "");
  if (isAnchored(given)) return given;
  if (scope.kind === "user" && dialect.startsInProject)
    return /^\.?\/?$/.test(given) ? WORKSPACE : `${WORKSPACE}/${given.replace(/^\.\//, "")}`;
  const [command = ""] = words;
  const hasRelativePaths = words.some(looksRelative) || (/[\\/]/.test(command) && !isAnchored(command));
  if (!given && !hasRelativePaths && scope.kind !== "project") return undefined;
  const cwd = given ? resolve(scope.folder, given) : scope.folder;
  if (scope.kind === "project") return escapeReferences(cwd);
  notes.add(`its relative paths now start from ${cwd}; change \`cwd\` if that is wrong`);
  return cwd === folder ? undefined : cwd;
}

/** Codex's `env_vars` holds names, or tables with a `name`. */
export const variableNames = (list: unknown): string[] => listOf(list).map((item) => String(dig(item, "name") ?? item));

export function processLaunch(reading: Reading): ImportedLaunch | undefined {
  const { fields, rewrite, notes } = reading;
  // Zed's older form is `command: { path, args, env }`, and OpenCode's `command` holds the arguments too.
  fields.lift("command");
  const program = fields.list("command", "path");
  if (!program?.[0]?.trim()) return undefined;
  const words = [program[0].trim(), ...program.slice(1), ...(fields.list("args") ?? [])].map(rewrite);
  const [command = "", ...args] = words;
  if (args.length === 0 && / -/.test(command)) notes.add("`command` seems to hold arguments; move them to `args`");
  const passedOn = Object.fromEntries(variableNames(fields.take("env_vars")).map((name) => [name, `\${${name}:-}`]));
  const own = mapValues(fields.map("env", "environment"), rewrite);
  const env = { ...passedOn, ...fromEnvFile(reading), ...own };
  return { command, args, env, cwd: workingFolder(reading, [...words, ...Object.values(own)]) };
}

export function remoteLaunch(reading: Reading, type: string | undefined): ImportedLaunch | undefined {
  const { fields, rewrite, entry } = reading;
  const url = fields.text("httpUrl", "url", "serverUrl");
  if (url === undefined) return undefined;
  const named = dig(entry.value, "httpUrl") ? "http" : (type ?? entry.dialect.untyped ?? "");
  const transport = ["http", "sse", "ws"].find((ours) => ours === transportNamed(named));

  fields.lift("requestOptions");
  const headers = {
    ...mapValues(fields.map("headers", "http_headers"), rewrite),
    ...mapValues(fields.map("env_http_headers"), (name) => `\${${name}}`),
  };
  const [variable, token] = [fields.text("bearer_token_env_var"), fields.text("bearer_token", "apiKey")];
  if (variable || token) headers.Authorization = `Bearer ${token ? rewrite(token) : `\${${variable}}`}`;
  return {
    url: rewrite(url),
    transport: transport === "http" && entry.dialect.fallsBackToSse ? undefined : transport,
    headers,
    oauth: oauthSettings(reading),
  };
}
