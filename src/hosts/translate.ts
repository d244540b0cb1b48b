// Turns one server of a host's config into an entry of ours. Its keys get our spelling as a pasted entry's do. What
// is left here needs to know the host and its file: variables, relative paths, units and restrictions.

import { resolve, win32 } from "node:path";
import { ADDED_HEADING, parseEnv } from "../config/env-file.ts";
import { schemaMistakes } from "../config/mistakes.ts";
import {
  HARMLESS_KEYS,
  normalizeEntry,
  OAUTH_KEYS,
  rename,
  SERVER_KEYS,
  TIMEOUT_KEYS,
  takeHeaders,
  transportNamed,
} from "../config/pasted/spellings.ts";
import { serverSchema } from "../config/server-schema.ts";
import type { Env } from "../config/variables.ts";
import { isLoopback } from "../http/loopback.ts";
import { formatDuration } from "../lib/format.ts";
import { allowedByBoth } from "../lib/globs.ts";
import { messageOf } from "../protocol/errors.ts";
import { dig, entriesOf, isObject, type JsonObject } from "../protocol/json.ts";
import { variableNames } from "./apps/codex.ts";
import { readSandbox } from "./apps/vscode.ts";
import { readText } from "./edit/text-file.ts";
import { escapeReferences, WORKSPACE } from "./edit/variables.ts";
import { expandHome, firstReason, type HostEntry, homeFolder, mapValues, type Texts, withoutEmpty } from "./host.ts";
import { type Ask, isApproved, type Restrictions, restrictionsOf } from "./policy.ts";
import { referenceRewriter } from "./references.ts";

/** A server as a command writes it into the config. */
export interface ImportedServer {
  command?: string;
  args?: string[];
  env?: Texts;
  inheritEnv?: string[];
  cwd?: string;
  url?: string;
  openapi?: string;
  transport?: string;
  headers?: Texts;
  oauth?: Partial<Texts>;
  prefix?: string;
  projects?: string[];
  enabled?: boolean;
  sandbox?: object | true;
  allow?: string[];
  deny?: string[];
  timeout?: string;
  startTimeout?: string;
}

export interface Translated {
  server: ImportedServer;
  /** The calls that the host asks about. */
  asks: Ask[];
  notes: string[];
  privateKeys: Reading["privateKeys"];
  /** Why the gateway cannot take the place of the host's entry. */
  whyItStays?: string;
  /** The server is off only because it is a project's, and its host has no record that the user approved it. */
  isUnapproved: boolean;
  /** Set if it is off because the host forbids it, or some of what it does. */
  denial?: string;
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
  home: string;
}

/** Comments, and more keys that a server loses nothing without. */
const ALSO_HARMLESS = /^([$_]|\/\/)|^(comments?|metadata|catalog|id|supports_parallel_tool_calls)$/;
/** Hosts that count `timeout` in seconds stop at an hour, so anything more is milliseconds. */
const MAX_SECONDS = 3600;
/** People write a huge number for "never", and a timer holds 24 days. */
const MAX_TIMEOUT_MS = 24 * 86_400_000;

const isEmpty = (value: unknown): boolean => !value || (typeof value === "object" && Object.keys(value).length === 0);
const withoutNulls = (value: unknown): JsonObject =>
  Object.fromEntries(entriesOf(value).filter(([, item]) => item !== null));

function asText(key: string, value: unknown): string {
  if (typeof value === "object") throw new Error(`${key} must hold only text`);
  return String(value);
}

/** Settings that are taken out one by one, so that whatever is left at the end can be reported. */
class Fields {
  readonly rest: JsonObject;

  constructor(settings: JsonObject) {
    this.rest = withoutNulls(settings);
  }

  /** Takes the first of these keys that is there. */
  take(...keys: string[]): unknown {
    const key = keys.find((name) => dig(this.rest, name) !== undefined) ?? "";
    const value = dig(this.rest, key);
    delete this.rest[key];
    return value;
  }

  text(...keys: string[]): string | undefined {
    return asText(keys.join(" or "), this.take(...keys) ?? "").trim() || undefined;
  }

  list(...keys: string[]): string[] | undefined {
    const value = this.take(...keys);
    return value === undefined ? undefined : [value].flat().map((item) => asText(keys.join(" or "), item));
  }

  map(key: string): Texts {
    const value = this.take(key);
    if (!isObject(value) && !isEmpty(value)) throw new Error(`${key} must be a map of names to values`);
    const entries = Object.entries(withoutNulls(value));
    return Object.fromEntries(entries.map(([name, item]) => [name, asText(`${key}.${name}`, item)]));
  }

  get unread(): string[] {
    return Object.keys(this.rest).filter((key) => !isEmpty(this.rest[key]));
  }
}

/** Absolute on some platform, or starting from the home folder or a variable. */
const isAnchored = (path: string): boolean => win32.isAbsolute(path) || /^(~|\$\{)/.test(path);

const looksRelative = (word: string): boolean =>
  /(^|=)\.\.?([\\/]|$)/.test(word) ||
  (!isAnchored(word) && /^[^-@:][^:]*\.([cm]?[jt]s|py|sh|rb|php|jar|dll|json|ya?ml|toml|db|sqlite3?)$/.test(word));

function fromEnvFile({ entry, fields, rewrite, notes, gaps, privateKeys, folder, home }: Reading): Texts {
  const path = rewrite(fields.text("envFile") ?? "");
  if (path.includes(WORKSPACE)) gaps.push("its envFile is another in each project");
  if (path === "" || path.includes(WORKSPACE)) return {};
  const file = resolve(entry.scope.folder, expandHome(path, home));
  const text = readText(file);
  // What our commands have added to that file belongs to other servers.
  const values = parseEnv(text?.split(ADDED_HEADING)[0] ?? "");
  if (file === resolve(folder, ".env") && text) return mapValues(values, (_, name) => `\${${name}:-}`);
  for (const name of Object.keys(values)) privateKeys.add(name);
  if (text === undefined) notes.add(`its envFile ${file} does not exist, so add what it needs to \`env\``);
  else notes.add(`the variables of ${file} were copied; later changes there do not apply`);
  return mapValues(values, escapeReferences);
}

/** The `cwd` that keeps the meaning of a server's relative paths. The default would be the config's folder. */
function workingFolder({ entry, fields, rewrite, notes, folder }: Reading, words: string[]): string | undefined {
  const { scope, host } = entry;
  const given = rewrite(fields.text("cwd") ?? "");
  if (isAnchored(given)) return given;
  if (scope.kind === "user" && host.startsInProject)
    return /^\.?\/?$/.test(given) ? WORKSPACE : `${WORKSPACE}/${given.replace(/^\.\//, "")}`;
  const [command = ""] = words;
  const hasRelativePaths = words.some(looksRelative) || (/[\\/]/.test(command) && !isAnchored(command));
  if (!given && !hasRelativePaths && scope.kind !== "project") return undefined;
  const cwd = given ? resolve(scope.folder, given) : scope.folder;
  if (scope.kind === "project") return escapeReferences(cwd);
  notes.add(`its relative paths now start from ${cwd}; change \`cwd\` if that is wrong`);
  return cwd === folder ? undefined : cwd;
}

function processLaunch(reading: Reading): ImportedServer | undefined {
  const { entry, fields, rewrite, notes } = reading;
  const [program = "", ...more] = fields.list("command", "path") ?? [];
  if (!program.trim()) return undefined;
  const words = [program.trim(), ...more, ...(fields.list("args") ?? [])].map(rewrite);
  const [command = "", ...args] = words;
  if (args.length === 0 && / -/.test(command)) notes.add("`command` seems to hold arguments; move them to `args`");
  // Codex's `env_vars` become references, which unlike `inheritEnv` are also filled from `.env`.
  const names = dig(entry.value, "env_vars") ? variableNames(fields.take("env_vars", "inheritEnv")) : [];
  const own = mapValues(fields.map("env"), rewrite);
  const env = { ...Object.fromEntries(names.map((name) => [name, `\${${name}:-}`])), ...fromEnvFile(reading), ...own };
  return {
    command,
    args,
    env,
    inheritEnv: entry.host.passesEnv,
    cwd: workingFolder(reading, [...words, ...Object.values(own)]),
  };
}

/** The host's OAuth client for a server, with the redirect that the client was registered for. */
function oauthClient({ fields, rewrite, entry, notes }: Reading): ImportedServer["oauth"] {
  const own = new Fields(rename(withoutNulls(fields.take("oauth", "auth")), OAUTH_KEYS));
  const text = (value: unknown): string | undefined => (value ? rewrite([value].flat().join(" ")) : undefined);
  const clientId = text(own.take("clientId"));
  // Codex also has these two at the top of its file, for all its servers.
  const shared = (key: string): unknown => clientId && dig(entry.root, key);
  const port = text(own.take("callbackPort") ?? shared("mcp_oauth_callback_port"));
  const named = text(own.take("redirectUri", "callback_url") ?? shared("mcp_oauth_callback_url"));
  const registered = named ?? (clientId && entry.host.redirectUri?.(port));
  const isLocal = registered?.startsWith("http://") && isLoopback(URL.parse(registered)?.hostname ?? "");
  const redirectUri = isLocal ? registered : undefined;
  const oauth = withoutEmpty({
    clientId,
    clientSecret: text(own.take("clientSecret")),
    scope: text(own.take("scope") ?? fields.take("scopes")),
    callbackPort: redirectUri ? undefined : port,
    redirectUri,
    ...Object.fromEntries(["issuer", "authorizationUrl", "tokenUrl"].map((key) => [key, text(own.take(key))])),
  });
  if ((clientId || named) && !redirectUri)
    notes.add("if `login` is refused, set `oauth.redirectUri` to a loopback address that its client is registered for");
  own.take("enabled");
  if (own.unread.length > 0) notes.add(`not carried over: ${own.unread.map((key) => `oauth.${key}`).join(", ")}`);
  return oauth;
}

function remoteLaunch(reading: Reading, type: string | undefined): ImportedServer | undefined {
  const { fields, rewrite, entry } = reading;
  const url = fields.text("httpUrl", "url");
  if (url === undefined) return undefined;
  const named = dig(entry.value, "httpUrl") ? "http" : type && (transportNamed(type) ?? type);
  const meant = entry.host.transport ? entry.host.transport(named) : named;
  fields.rest.bearer_token ??= fields.text("apiKey");
  return {
    url: rewrite(url),
    transport: ["http", "sse", "ws"].find((ours) => ours === meant),
    headers: { ...mapValues(fields.map("headers"), rewrite), ...takeHeaders(fields.rest, rewrite) },
    oauth: oauthClient(reading),
  };
}

/** `hostDefault` is the milliseconds that the host gives a call if the entry names none. */
function timeouts({ fields, entry, notes }: Reading, hostDefault: number | undefined): ImportedServer {
  const first = (units: Record<string, number>, fallback?: number): string | undefined => {
    let ms = 0;
    for (const [key, unit] of Object.entries(units)) {
      if (ms > 0) break;
      ms = Math.round(Number(fields.take(key) ?? 0) * unit);
      if (Number.isNaN(ms)) notes.add(`not carried over: ${key}, which is not a number`);
    }
    const found = ms > 0 ? ms : fallback;
    return found ? formatDuration(Math.min(Math.round(found), MAX_TIMEOUT_MS)) : undefined;
  };
  // OpenCode 2 has a map of timeouts.
  if (isObject(fields.rest.timeout)) Object.assign(fields.rest, fields.take("timeout"));
  const bare = Number(dig(entry.value, "timeout"));
  const unit = entry.host.timeoutUnit ?? (bare > MAX_SECONDS ? 1 : 0);
  if (bare > 0 && unit === 0)
    notes.add(`timeout ${bare} has no clear unit; add \`timeout: ${bare}s\` or \`${bare}ms\``);
  return {
    timeout: first({ timeout: unit, ...TIMEOUT_KEYS.timeout, execution: 1, request: 1 }, hostDefault),
    startTimeout: first({ ...TIMEOUT_KEYS.startTimeout, connectionTimeout: 1, startup: 1 }),
  };
}

/** An entry may have several lists of tools, in several spellings. All of them hold. */
function toolFilters({ fields }: Reading, host: Restrictions): ImportedServer {
  const lists = ["allow", ...SERVER_KEYS.allow, ...(Array.isArray(fields.rest.tools) ? ["tools"] : [])];
  // Gemini CLI ignores what follows a name in parentheses.
  const names = (key: string): string[] | undefined => fields.list(key)?.map((name) => name.replace(/\(.*/s, ""));
  const allow = lists.map(names).reduce(allowedByBoth, host.allow);
  const deny = new Set([...["deny", ...SERVER_KEYS.deny].flatMap((key) => names(key) ?? []), ...host.deny]);
  return { allow: allow?.includes("*") ? undefined : allow, deny: [...deny] };
}

/** Notes the keys that were not read. Gives one that may be a restriction, as that must not get lost. */
function reportUnread({ entry, fields, notes, gaps }: Reading): string | undefined {
  const synonyms = new Map(Object.entries(SERVER_KEYS));
  const asWritten = (key: string): string => synonyms.get(key)?.find((word) => dig(entry.value, word)) ?? key;
  const unread = fields.unread.map((key) => (dig(entry.value, key) ? key : asWritten(key)));
  if (unread.length > 0) notes.add(`not carried over: ${unread.join(", ")}`);
  const needed = unread.filter((key) => !HARMLESS_KEYS.test(key) && !ALSO_HARMLESS.test(key));
  if (needed.length > 0) gaps.push(`the gateway has no ${needed.join(", ")}`);
  return needed.find((key) => /tool|permission|sandbox/i.test(key));
}

/** One bad entry would keep the whole config from loading, so each is checked by itself. */
function validate(server: ImportedServer): void {
  // A URL can be judged only once its variables are filled.
  const { error } = serverSchema.safeParse(server.url?.includes("${") ? { ...server, url: "http://host" } : server);
  const [mistake] = schemaMistakes(error?.issues ?? []);
  if (mistake) throw new Error(`${mistake.path.join(".")}: ${mistake.message}`);
}

function read(reading: Reading, env: Env): Translated {
  const { fields, entry, notes, gaps, privateKeys } = reading;
  const type = fields.text("type", "transportType", "transport");
  const launch =
    (type === "stdio" ? processLaunch(reading) : undefined) ?? remoteLaunch(reading, type) ?? processLaunch(reading);
  if (!launch) throw new Error("it has no command or URL; an extension or a hub may provide it");
  const host = restrictionsOf(entry, env);
  const { sandbox, inexpressible } = readSandbox(reading, launch);
  const settings = { ...toolFilters(reading, host), ...timeouts(reading, host.timeout), sandbox };
  const wasOff = [fields.take("enabled"), fields.take("isActive")].map(String).includes("false");
  for (const key of ["name", "source", ...(entry.host.policyKeys ?? [])]) fields.take(key);

  const unknownFilter = reportUnread(reading);
  const looser = inexpressible ?? host.inexpressible ?? (unknownFilter && `${unknownFilter} may restrict it`);
  const isUnapproved = !isApproved(entry, env);
  const off = firstReason(
    wasOff && "off, as it was",
    host.off && `off, as the host's ${host.off} has it`,
    looser && "off, so that it gets no more than the host allowed",
    isUnapproved && "off, as there is no sign that you approved it in its host; to run it, set `enabled: true`",
  );
  // The servers of a file that the user named are for every project, unless the file itself lists them by project.
  const isForOneProject = entry.scope.kind === "project" && (!entry.isNamed || entry.path[0] === "projects");
  const projects = isForOneProject ? [escapeReferences(entry.scope.folder)] : undefined;
  const server = withoutEmpty({ ...launch, projects, enabled: off ? false : undefined, ...settings });
  validate(server);
  return {
    server,
    asks: host.asks,
    notes: [...notes, ...host.notes, ...(off ? [off] : [])],
    privateKeys,
    whyItStays: looser ?? host.stricter ?? gaps[0],
    denial: firstReason(looser, /denied|allowed|excluded/.test(host.off ?? "") && `its ${host.off} rules it out`),
    isUnapproved: isUnapproved && !wasOff && !host.off && !looser,
  };
}

/** Some hosts note what a server offers as a list of objects under `tools`. Only a tool that is off there restricts it. */
function withoutToolList(entry: JsonObject): JsonObject {
  const { tools, ...rest } = entry;
  if (!Array.isArray(tools) || !tools.some(isObject)) return entry;
  const nameOf = (tool: unknown): unknown => (isObject(tool) ? tool.name : tool);
  const off = tools.filter((tool) => dig(tool, "enabled") === false || dig(tool, "disabled") === true).map(nameOf);
  // Plain names among them make it a list of the allowed tools.
  return { ...rest, ...(!tools.every(isObject) && { tools: tools.map(nameOf) }), deny: [rest.deny ?? [], off].flat() };
}

/** `folder` is that of the gateway's config. Secrets are still in the result. */
export function translate(
  entry: HostEntry,
  folder: string,
  env: Env,
): Translated | { server?: never; problem: string } {
  if (!isObject(entry.value) || entry.name === "") return { problem: "it is not a named server's settings" };
  const [home, notes] = [homeFolder(env), new Set<string>()];
  const rewrite = referenceRewriter(entry, home, notes);
  const fields = new Fields(normalizeEntry(withoutToolList(withoutNulls(entry.value))));
  try {
    return read({ entry, fields, rewrite, notes, gaps: [], privateKeys: new Set(), folder, home }, env);
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
