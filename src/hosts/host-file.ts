// Finds the servers in any host's config, whatever the file is called.
import type { Env } from "../config/variables.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { dig } from "../protocol/json.ts";
import { type Dialect, detectDialect, dialectOf } from "./dialects.ts";
import { type Scope, scopeOf, userFiles } from "./locations.ts";
import { jsonc } from "./syntax/jsonc.ts";
import { toml } from "./syntax/toml.ts";
import { entriesOf } from "./values.ts";

/** A server as a host's file has it. */
export interface HostEntry {
  name: string;
  value: unknown;
  /** The keys that lead to the map that holds it. */
  path: string[];
  file: string;
  /** The whole file, where some hosts keep more settings of the server. */
  root: unknown;
  scope: Scope;
  dialect: Dialect;
  /** The user named its file to `import`, which counts as approving it. */
  isNamed?: boolean;
}

const SERVER_MAPS = [
  ["mcpServers"],
  ["servers"],
  ["mcp_servers"],
  ["context_servers"],
  ["mcp", "servers"],
  ["mcp.servers"],
  ["settings", "mcp", "servers"],
];

/** Reads JSON with comments, TOML or YAML. */
export function parseAnySyntax(saved: string, file: string): unknown {
  // A README's snippet often comes with its Markdown fence, or without its outer braces.
  const text = saved.replace(/^(\s*)```\w*([\s\S]*)```\s*$/, "$1$2");
  if (/^\s*"[^\n"]*"\s*:\s*\{/.test(text) && !/\.ya?ml$/i.test(file)) return jsonc.parse(`{${text}\n}`, file);
  if (/^\s*[{/]/.test(text)) return jsonc.parse(text, file);
  if (/\.toml$/i.test(file) || /^\s*\[?\s*mcp_servers\s*[.\]=]/m.test(text)) return toml.parse(text, file);
  const isJson = /\.jsonc?$/i.test(file) && !/^mcpServers:/m.test(text);
  return isJson ? jsonc.parse(text, file) : new YamlFile(file, text).value;
}

export const looksLikeServer = (value: unknown): boolean =>
  ["command", "url", "serverUrl", "httpUrl"].some((key) => typeof dig(value, key) === "string") ||
  Array.isArray(dig(value, "command")) ||
  dig(value, "command", "path") !== undefined;

/** Continue keeps its servers in a list, each with its own `name`. */
function named(map: unknown): [string, unknown][] {
  if (!Array.isArray(map)) return entriesOf(map);
  return map.map((item, at) => [String(dig(item, "name") ?? dig(item, "uses") ?? `server-${at + 1}`), item]);
}

export function hostEntries(root: unknown, file: string, env: Env): HostEntry[] {
  const within = (path: string[], scope = scopeOf(file, env)): Omit<HostEntry, "dialect">[] =>
    named(dig(root, ...path)).map(([name, value]) => ({ name, value, path, file, root, scope }));
  const projects = named(dig(root, "projects")).map(([folder]) => folder);
  const found = [
    ...SERVER_MAPS.flatMap((path) => within(path)),
    // `mcp` holds OpenCode's servers, but other hosts' settings.
    ...within(["mcp"]).filter(({ value }) => looksLikeServer(value)),
    ...projects.flatMap((folder) => within(["projects", folder, "mcpServers"], { kind: "project", folder })),
  ];
  // A bare `{"name": {…}}`. In a host's own file, such an object is some other setting.
  const mayBeSnippet = found.length === 0 && scopeOf(file, env).kind !== "user" && !/settings\.json$/.test(file);
  const entries = mayBeSnippet ? within([]).filter(({ value }) => looksLikeServer(value)) : found;
  const values = entries.map(({ value }) => value);
  const owner = userFiles(env).get(file);
  const dialect = owner ? dialectOf(owner) : detectDialect(file, root, values);
  return entries.map((entry) => ({ ...entry, dialect }));
}
