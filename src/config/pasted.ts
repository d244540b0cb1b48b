// Makes sense of entries that were written for a host's config and pasted into ours.
import { isObject, type JsonObject } from "../protocol/json.ts";
import { fromText } from "./units.ts";
import { ConfigError, type Path, type YamlFile } from "./yaml-file.ts";

/** Each host's word for a transport. Those that name none leave it to the entry's `command` or `url`. */
const TRANSPORTS: Record<string, string | undefined> = {
  stdio: undefined,
  local: undefined,
  remote: undefined,
  http: "http",
  streamablehttp: "http",
  sse: "sse",
  ws: "ws",
  websocket: "ws",
};
const SPELLINGS = {
  serverUrl: "url",
  httpUrl: "url",
  includeTools: "allow",
  excludeTools: "deny",
  disabledTools: "deny",
  enabled_tools: "allow",
  disabled_tools: "deny",
  environment: "env",
  isActive: "enabled",
};
const HOSTS_OWN = [
  "autoApprove",
  "alwaysAllow",
  "trust",
  "description",
  "name",
  "envFile",
  "gallery",
  "version",
  "dev",
  "source",
  "icon",
  "watchPaths",
];
/** What stands beside the servers in a host's whole file. */
const HOSTS_SECTIONS = ["inputs", "globalShortcut", "preferences"];
const DURATIONS = ["timeout", "startTimeout", "idleTimeout", "cache"];

type Warn = (path: Path, message: string) => void;

const isBareNumber = (value: unknown): boolean => typeof value === "string" && /^\d+(\.\d+)?$/.test(value);

function adoptServer(entry: JsonObject, warn: Warn): JsonObject {
  const server = { ...entry };
  const ignore = (key: string, why: string): void => {
    if (key in server) warn([key], `ignored: ${why}`);
    delete server[key];
  };
  // A list of tools is GitHub Copilot's `allow`.
  const spellings = Array.isArray(server.tools) ? { ...SPELLINGS, tools: "allow" } : SPELLINGS;
  for (const [theirs, ours] of Object.entries(spellings)) {
    if (!(theirs in server) || ours in server) continue;
    server[ours] = server[theirs];
    delete server[theirs];
  }
  if (Array.isArray(server.command) && !("args" in server)) {
    [server.command, server.args] = [server.command[0], server.command.slice(1)];
  }
  for (const key of ["transport", "type", "transportType"]) {
    const named = String(server[key]).replace(/[-_]/g, "").toLowerCase();
    if (Object.hasOwn(TRANSPORTS, named)) {
      delete server[key];
      server.transport ??= TRANSPORTS[named];
    } else if (key !== "transport") ignore(key, "it names no known transport");
  }
  // Whatever is not plainly `false` turns the server off: `disabled: yes` must not leave it on.
  if ("disabled" in server && fromText(server.disabled) !== false) {
    if (fromText(server.disabled) !== true) warn(["disabled"], "taken as true; write true or false");
    server.enabled = false;
  }
  delete server.disabled;
  for (const key of HOSTS_OWN) ignore(key, "it is a setting of a host");
  for (const key of DURATIONS) {
    if (isBareNumber(server[key])) ignore(key, "hosts disagree on a bare number's unit; write 30s or 500ms");
  }
  const [unused, owner] = "url" in server ? ["env", "command"] : ["headers", "url"];
  if (Object.keys(server[unused] ?? {}).length > 0) ignore(unused, `only a server with a ${owner} takes it`);
  for (const key of ["env", "headers"]) {
    for (const [name, value] of Object.entries(server[key] ?? {})) {
      if (/^(Bearer )?\$[A-Z_][A-Z\d_]*$/.test(value))
        warn([key, name], "is taken as text; write a variable as ${NAME}");
    }
  }
  return server;
}

/** The file's settings in our own spelling. What cannot be carried over is added to `warnings`. */
export function adoptPasted(source: YamlFile, warnings: string[]): JsonObject {
  if (!isObject(source.value)) throw new ConfigError(source.say([], "expected a map with the key servers"));
  const { servers, mcpServers, $schema: _schema, ...rest } = source.value;
  // `x-…` keys are a place for YAML anchors.
  const settings = Object.fromEntries(Object.entries(rest).filter(([key]) => !key.startsWith("x-")));
  for (const key of HOSTS_SECTIONS) {
    if (key in settings) warnings.push(source.say([key], "ignored: it is a setting of a host"));
    delete settings[key];
  }
  // An empty `auth:` must not read as an absent one, which would allow more.
  if (settings.auth === null) settings.auth = {};
  if (servers === undefined && mcpServers === undefined) return settings;
  const maps = [servers ?? {}, mcpServers ?? {}];
  if (!maps.every(isObject)) return { ...settings, servers: maps.find((map) => !isObject(map)) };
  const adopted = new Map<string, unknown>();
  for (const [name, entry] of maps.flatMap((map) => Object.entries(map))) {
    if (adopted.has(name)) throw new ConfigError(source.say(["servers", name], "is in both servers and mcpServers"));
    const warn: Warn = (path, message) => warnings.push(source.say(["servers", name, ...path], message));
    adopted.set(name, isObject(entry) ? adoptServer(entry, warn) : (entry ?? {}));
  }
  return { ...settings, servers: Object.fromEntries(adopted) };
}
