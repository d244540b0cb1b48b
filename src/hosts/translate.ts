// Turns one server of a host's config into an entry of ours.

import { schemaMistakes } from "../config/mistakes.ts";
import { serverSchema } from "../config/server-schema.ts";
import { formatDuration } from "../config/units.ts";
import type { Env } from "../config/variables.ts";
import { messageOf } from "../protocol/errors.ts";
import { dig, isObject } from "../protocol/json.ts";
import { Fields } from "./fields.ts";
import type { HostEntry } from "./host-file.ts";
import { type ImportedLaunch, processLaunch, type Reading, remoteLaunch } from "./launch.ts";
import { homeFolder } from "./locations.ts";
import { referenceRewriter } from "./references.ts";

export interface ImportedServer extends ImportedLaunch {
  enabled?: false;
  allow?: string[];
  deny?: string[];
  timeout?: string;
  startTimeout?: string;
}

export type Translation =
  { server: ImportedServer; notes: string[]; private: Set<string> } | { server?: undefined; problem: string };

/** Hosts that count `timeout` in seconds stop at an hour, so anything more is milliseconds. */
const MOST_SECONDS = 3600;

function timeouts({ fields, entry, notes }: Reading): Pick<ImportedServer, "timeout" | "startTimeout"> {
  const duration = (unit: number, ...keys: string[]): string | undefined => {
    const ms = Math.round(Number(fields.take(...keys) ?? 0) * unit);
    if (Number.isNaN(ms)) notes.add(`not carried over: ${keys[0]}, which is not a number`);
    return ms > 0 ? formatDuration(ms) : undefined;
  };
  fields.lift("timeout");
  const bare = Number(dig(entry.value, "timeout"));
  const unit = entry.dialect.timeoutUnit ?? (bare > MOST_SECONDS ? 1 : 0);
  if (bare > 0 && unit === 0)
    notes.add(`timeout ${bare} has no clear unit; add \`timeout: ${bare}s\` or \`${bare}ms\``);
  return {
    timeout: duration(unit, "timeout") ?? duration(1000, "tool_timeout_sec") ?? duration(1, "execution", "request"),
    startTimeout:
      duration(1000, "startup_timeout_sec") ?? duration(1, "startup_timeout_ms", "connectionTimeout", "startup"),
  };
}

function isEnabled({ fields, entry: { name, root, path } }: Reading): boolean {
  const lists = (...keys: string[]): boolean | undefined => {
    const names = dig(root, ...keys);
    return Array.isArray(names) ? names.includes(name) : undefined;
  };
  const flags = [String(fields.take("enabled")) === "false", String(fields.take("disabled")) === "true"];
  const isListedOff =
    lists("mcp", "excluded") || lists("mcp", "allowed") === false || lists(...path.slice(0, -1), "disabledMcpServers");
  return !flags.includes(true) && !isListedOff;
}

/** OpenCode turns tools off at the top of its file, by globs on `<server>_<tool>`. */
function deniedAtTop({ name, root }: HostEntry): string[] {
  return Object.entries(dig(root, "tools") ?? {}).flatMap(([glob, isOn]) => {
    if (isOn !== false) return [];
    if (glob === `${name}*`) return ["*"];
    return glob.startsWith(`${name}_`) ? [glob.slice(name.length + 1)] : [];
  });
}

/** Leaves out what says nothing. An empty `allow` does say something. */
function tidy<Settings extends object>(settings: Settings): Partial<Settings> {
  const entries = Object.entries(settings)
    .map(([key, value]) => [key, key === "oauth" ? tidy(value) : value])
    .filter(([, value]) => value !== undefined)
    .filter(([key, value]) => key === "allow" || typeof value !== "object" || Object.keys(value ?? {}).length > 0);
  return Object.fromEntries(entries);
}

function read(reading: Reading): ImportedServer {
  const { fields, entry } = reading;
  fields.lift("transport");
  const type = fields.text("type", "transportType", "transport");
  const launch =
    (type === "stdio" ? processLaunch(reading) : undefined) ?? remoteLaunch(reading, type) ?? processLaunch(reading);
  if (!launch) throw new Error("it has no command or URL; an extension or a hub may provide it");
  for (const label of ["name", "source"]) fields.take(label);
  const server = tidy({
    ...launch,
    enabled: isEnabled(reading) ? undefined : (false as const),
    allow: fields.list("includeTools", "enabled_tools"),
    deny: [...(fields.list("excludeTools", "disabledTools", "disabled_tools") ?? []), ...deniedAtTop(entry)],
    ...timeouts(reading),
  });
  // One bad entry would keep the whole config from loading. A URL can be judged only once its variables are filled.
  const { error } = serverSchema.safeParse(server.url?.includes("${") ? { ...server, url: "http://host" } : server);
  const [mistake] = schemaMistakes(error?.issues ?? []);
  if (mistake) throw new Error(`${mistake.path.join(".")}: ${mistake.message}`);
  return server;
}

/** `folder` is that of the gateway's config. Secrets are still in the result. */
export function translate(entry: HostEntry, folder: string, env: Env): Translation {
  if (!isObject(entry.value) || entry.name === "") return { problem: "it is not a named server's settings" };
  const notes = new Set<string>();
  const rewrite = referenceRewriter(entry, homeFolder(env), notes);
  const reading: Reading = { entry, fields: new Fields(entry.value), rewrite, notes, private: new Set(), folder };
  try {
    const server = read(reading);
    const { unread } = reading.fields;
    if (unread.length > 0) notes.add(`not carried over: ${unread.join(", ")}`);
    return { server, notes: [...notes], private: reading.private };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}
