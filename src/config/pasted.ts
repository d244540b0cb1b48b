// Makes sense of entries that were written for a host's config and pasted into ours.
import { isObject, type JsonObject } from "../protocol/json.ts";
import { ConfigError, type Path, type Source } from "./source.ts";

const TRANSPORTS: Record<string, string> = {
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
];
const DURATIONS = ["timeout", "startTimeout", "idleTimeout", "cache"];

type Warn = (path: Path, message: string) => void;

const isBareNumber = (value: unknown): boolean => typeof value === "number" || /^\d+$/.test(String(value));

function adoptServer(entry: JsonObject, warn: Warn): JsonObject {
  const { type, transportType, disabled, ...server } = entry;
  const ignore = (key: string, why: string): void => {
    warn([key], `ignored: ${why}`);
    delete server[key];
  };
  for (const [theirs, ours] of Object.entries(SPELLINGS)) {
    if (!(theirs in server) || ours in server) continue;
    server[ours] = server[theirs];
    delete server[theirs];
  }
  const named = String(server.transport ?? type ?? transportType)
    .replace(/[-_]/g, "")
    .toLowerCase();
  if (named === "stdio") delete server.transport;
  else if (Object.hasOwn(TRANSPORTS, named)) server.transport = TRANSPORTS[named];
  if (disabled === true || disabled === "true") server.enabled = false;
  for (const key of HOSTS_OWN) if (key in server) ignore(key, "it is a setting of a host");
  if (Array.isArray(server.tools)) ignore("tools", "to choose tools, use allow");
  for (const key of DURATIONS) {
    if (isBareNumber(server[key])) ignore(key, "hosts disagree on a bare number's unit; write 30s or 500ms");
  }
  return server;
}

/** The file's settings in our own spelling. What cannot be carried over is added to `warnings`. */
export function adoptPasted(source: Source, warnings: string[]): JsonObject {
  if (!isObject(source.value)) throw new ConfigError(source.say([], "expected a map with the key servers"));
  const { servers, mcpServers, $schema: _schema, ...rest } = source.value;
  // `x-…` keys are a place for YAML anchors.
  const settings = Object.fromEntries(Object.entries(rest).filter(([key]) => !key.startsWith("x-")));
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
