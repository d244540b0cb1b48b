// How a host starts or reaches a server, in our words.
import { resolve, win32 } from "node:path";
import { parse as parseEnv } from "dotenv";
import { dig } from "../protocol/json.ts";
import { ADDED_HEADING } from "./env-file.ts";
import { type Fields, mapValues } from "./fields.ts";
import type { HostEntry } from "./host-file.ts";
import { escapeReferences } from "./references.ts";
import { readText } from "./text-file.ts";

export interface ImportedLaunch {
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
  url?: string;
  transport?: string;
  headers?: Record<string, string>;
  oauth?: { clientId?: string; clientSecret?: string; scope?: string; callbackPort?: string };
}

export interface Reading {
  entry: HostEntry;
  fields: Fields;
  rewrite(text: string): string;
  notes: Set<string>;
  /** The names in `env` whose values came from an `envFile`, and so belong in no config. */
  private: Set<string>;
  /** The folder of the gateway's config. */
  folder: string;
}

/** Absolute on some platform, or starting from the home folder or a variable. */
const isAnchored = (path: string): boolean => win32.isAbsolute(path) || /^(~|\$\{)/.test(path);

const looksRelative = (word: string): boolean =>
  /(^|=)\.\.?([\\/]|$)/.test(word) ||
  (!isAnchored(word) && /^[^-@:][^:]*\.([cm]?[jt]s|py|sh|rb|php|jar|dll|json|ya?ml|toml|db|sqlite3?)$/.test(word));

function fromEnvFile(reading: Reading): Record<string, string> {
  const given = reading.fields.text("envFile");
  if (given === undefined) return {};
  const file = resolve(reading.entry.scope.folder, reading.rewrite(given));
  const text = readText(file);
  // What `import` has added there belongs to other servers.
  const values = parseEnv(text?.split(ADDED_HEADING)[0] ?? "");
  if (file === resolve(reading.folder, ".env") && text) return mapValues(values, (_, name) => `\${${name}:-}`);
  for (const name of Object.keys(values)) reading.private.add(name);
  reading.notes.add(
    text === undefined
      ? `its envFile ${file} does not exist, so add what it needs to \`env\``
      : `the variables of ${file} were copied; later changes there do not apply`,
  );
  return mapValues(values, escapeReferences);
}

/** The gateway would start it in the config's folder, which changes what its relative paths mean. */
function workingFolder(
  { entry: { scope }, fields, rewrite, notes, folder }: Reading,
  words: string[],
): string | undefined {
  const given = rewrite(fields.text("cwd") ?? "");
  if (isAnchored(given)) return given;
  const [command = ""] = words;
  const hasRelativePaths = words.some(looksRelative) || (/[\\/]/.test(command) && !isAnchored(command));
  if (!given && !hasRelativePaths && scope.kind !== "project") return undefined;
  const cwd = given ? resolve(scope.folder, given) : scope.folder;
  if (scope.kind !== "project") notes.add(`its relative paths now start from ${cwd}; change \`cwd\` if that is wrong`);
  return cwd === folder ? undefined : cwd;
}

export function processLaunch(reading: Reading): ImportedLaunch | undefined {
  const { fields, rewrite, notes } = reading;
  // Zed's older form is `command: { path, args, env }`, and OpenCode's `command` holds the arguments too.
  fields.lift("command");
  const program = fields.list("command", "path");
  if (!program?.[0]?.trim()) return undefined;
  const words = [program[0].trim(), ...program.slice(1), ...(fields.list("args") ?? [])].map(rewrite);
  const [command = "", ...args] = words;
  if (args.length === 0 && / -/.test(command)) notes.add("`command` seems to hold arguments; move them to `args`");
  const passedOn = Object.fromEntries((fields.list("env_vars") ?? []).map((name) => [name, `\${${name}:-}`]));
  const own = mapValues(fields.map("env", "environment"), rewrite);
  const env = { ...passedOn, ...fromEnvFile(reading), ...own };
  return { command, args, env, cwd: workingFolder(reading, [...words, ...Object.values(own)]) };
}

function oauthSettings({ fields, rewrite }: Reading): ImportedLaunch["oauth"] {
  const given = fields.take("oauth", "auth");
  const text = (value: unknown): string | undefined => (value ? rewrite([value].flat().join(" ")) : undefined);
  return {
    clientId: text(dig(given, "clientId") ?? dig(given, "client_id") ?? dig(given, "CLIENT_ID")),
    clientSecret: text(dig(given, "clientSecret") ?? dig(given, "client_secret") ?? dig(given, "CLIENT_SECRET")),
    scope: text(dig(given, "scope") ?? dig(given, "scopes") ?? fields.take("scopes")),
    callbackPort: text(dig(given, "callbackPort")),
  };
}

const TRANSPORTS: [RegExp, string][] = [
  [/^(streamable[-_]?)?http$/i, "http"],
  [/^sse$/i, "sse"],
  [/^(ws|websocket)$/i, "ws"],
];

export function remoteLaunch(reading: Reading, type: string | undefined): ImportedLaunch | undefined {
  const { fields, rewrite, entry } = reading;
  const url = fields.text("httpUrl", "url", "serverUrl");
  if (url === undefined) return undefined;
  const named = dig(entry.value, "httpUrl") ? "http" : (type ?? entry.dialect.untyped ?? "");
  const transport = TRANSPORTS.find(([pattern]) => pattern.test(named))?.[1];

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
