// How each host wants the gateway's entry written.
import type { Env } from "../../config/variables.ts";
import { dig, isObject, type JsonObject } from "../../protocol/json.ts";
import { variableNames } from "../import/launch.ts";
import type { HostApp } from "../locations.ts";
import { entriesOf, objectAt } from "../values.ts";

interface OwnSettings {
  command: string;
  args: string[];
  env: Env;
  /** The terminal's variables that the config needs, and that a host may hold back. */
  variables: string[];
  /** The milliseconds that a call must be given, if the host would give it fewer. */
  timeout?: number;
}

/** Cline refuses a longer timeout. */
const CLINE_MOST_SECONDS = 3600;

/** The keys that lead to a host's servers. OpenCode 2 has them one level further down. */
export function serversPath({ id, key }: HostApp, root: unknown): string[] {
  const nested = dig(root, key, "servers");
  return id === "opencode" && isObject(nested) && typeof nested.type !== "string" ? [key, "servers"] : [key];
}

/** The variables of an entry in any layout. */
export const envOf = (entry: unknown): JsonObject => ({
  ...objectAt(dig(entry, "command"), "env"),
  ...objectAt(dig(entry, "transport"), "env"),
  ...objectAt(entry, "environment"),
  ...objectAt(entry, "env"),
});

/** The gateway's entry, with whatever else the user has added to the `old` one. */
export function layOut(host: HostApp, root: unknown, old: JsonObject | undefined, wanted: OwnSettings): JsonObject {
  const { command, args, variables, timeout } = wanted;
  const launch = { command, args, env: { ...envOf(old), ...wanted.env } };
  const path = serversPath(host, root);
  // Where a host has two layouts, the one that its file already uses is kept.
  const nests = (key: string): boolean =>
    (old ? [old] : entriesOf(dig(root, ...path)).map(([, entry]) => entry)).some((entry) => isObject(dig(entry, key)));
  // A timeout in the host's unit. It never shortens one that the user has set.
  const limit = (key: string, unit: number, within: unknown = old, most = Infinity): JsonObject =>
    timeout ? { [key]: Math.max(Math.min(Math.ceil(timeout / unit), most), Number(dig(within, key)) || 0) } : {};

  switch (host.id) {
    case "claude-code":
      return { type: "stdio", ...old, ...launch, ...limit("timeout", 1) };
    case "vscode":
      return { type: "stdio", ...old, ...launch };
    case "codex": {
      const missing = variables.filter((name) => !variableNames(old?.env_vars).includes(name));
      const passed = missing.length > 0 && { env_vars: [old?.env_vars ?? [], missing].flat() };
      return { ...old, ...launch, ...passed, ...limit("tool_timeout_sec", 1000) };
    }
    case "gemini": {
      // It passes on no variable whose name sounds secret, unless the entry names it.
      const env = { ...Object.fromEntries(variables.map((name) => [name, `$${name}`])), ...launch.env };
      return { ...old, ...launch, env, ...limit("timeout", 1) };
    }
    case "opencode": {
      const entry = { type: "local", ...old, command: [command, ...args], environment: launch.env };
      if (path.length === 1 || !timeout) return { ...entry, ...limit("timeout", 1) };
      return { ...entry, timeout: { ...objectAt(old, "timeout"), ...limit("execution", 1, old?.timeout) } };
    }
    case "zed":
      if (nests("command")) return { ...old, command: { path: command, args, env: launch.env } };
      return { ...old, ...launch, ...limit("timeout", 1000) };
    case "cline": {
      const placed = nests("transport")
        ? { transport: { ...objectAt(old, "transport"), type: "stdio", ...launch } }
        : launch;
      return { ...old, ...placed, ...limit("timeout", 1000, old, CLINE_MOST_SECONDS) };
    }
    default:
      return { ...old, ...launch };
  }
}
