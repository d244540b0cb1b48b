// Makes sense of entries that were written for a host's config and pasted into ours.
import { isObject, type JsonObject } from "../protocol/json.ts";
import { configSchema } from "./schema.ts";
import { respell } from "./spellings.ts";
import { fromText } from "./units.ts";
import { ConfigError, type Path, SERVER_SECTIONS, type YamlFile } from "./yaml-file.ts";

/** Each host's word for a transport. Those that name none leave it to the entry's `command` or `url`. */
const TRANSPORTS: Record<string, string | undefined> = {
  stdio: undefined,
  local: undefined,
  remote: undefined,
  http: "http",
  streamablehttp: "http",
  streamable: "http",
  httpstream: "http",
  sse: "sse",
  ws: "ws",
  websocket: "ws",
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
  "autoApproveTools",
  "directTools",
  "displayName",
  "iconPath",
  "alwaysLoad",
  "required",
  "lifecycle",
  "title",
  "tags",
  "logoUrl",
];
/** What stands beside the servers in a host's whole file. */
const HOSTS_SECTIONS = ["inputs", "globalShortcut", "preferences"];
/** Sections that `false` turns off, as leaving them out does. */
const OFF_WHEN_FALSE = ["auth", "audit", "redis", "profiles", "rules", "variables"];
const DURATIONS = ["timeout", "startTimeout", "idleTimeout", "cache"];

type Warn = (path: Path, message: string) => void;

const isBareNumber = (value: unknown): boolean => typeof value === "string" && /^\d+(\.\d+)?$/.test(value);

function adoptServer(entry: JsonObject, warn: Warn): JsonObject {
  const server = respell(entry);
  const ignore = (key: string, why: string): void => {
    if (key in server) warn([key], `ignored: ${why}`);
    delete server[key];
  };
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
  // JSON has no comments, so people write them as members.
  for (const key of Object.keys(server)) if (/^(\/\/|[_$]comment)/.test(key)) delete server[key];
  for (const key of DURATIONS) {
    if (isBareNumber(server[key])) ignore(key, "hosts disagree on a bare number's unit; write 30s or 500ms");
  }
  const [unused, owner] = "url" in server || "openapi" in server ? ["env", "command"] : ["headers", "url"];
  if (Object.keys(server[unused] ?? {}).length > 0) ignore(unused, `only a server with a ${owner} takes it`);
  for (const key of ["env", "headers"]) {
    for (const [name, value] of Object.entries(server[key] ?? {})) {
      if (/^(Bearer )?(\$[A-Z_][A-Z\d_]*|\{env:\w+\})$/.test(value))
        warn([key, name], "is taken as text; write a variable as ${NAME}");
    }
  }
  return server;
}

export const isEntry = (value: unknown): boolean =>
  isObject(value) && ["command", "url", "builtin"].some((key) => key in respell(value));

/** Takes the servers out of `settings`, from wherever a host keeps them, and gives them as maps by name. */
function takeServers(settings: JsonObject): unknown[] {
  const take = (from: JsonObject, keys: string[]): JsonObject => {
    const taken = Object.fromEntries(keys.filter((key) => key in from).map((key) => [key, from[key]]));
    for (const key of keys) delete from[key];
    return taken;
  };
  const takeFrom = (from: JsonObject): unknown[] => {
    const maps = Object.values(take(from, SERVER_SECTIONS));
    const bare = Object.keys(from).filter((key) => !Object.hasOwn(configSchema.shape, key) && isEntry(from[key]));
    return bare.length > 0 ? [...maps, take(from, bare)] : maps;
  };
  const maps = takeFrom(settings);
  if (!isObject(settings.mcp)) return maps;
  // VS Code's and OpenCode's wrapper. What else it holds may be a restriction, and stays to be refused.
  const { inputs: _inputs, ...wrapper } = settings.mcp;
  maps.push(...takeFrom(wrapper));
  if (Object.keys(wrapper).length === 0) delete settings.mcp;
  return maps;
}

/** The file's settings in our own spelling. What cannot be carried over is added to `warnings`. */
export function adoptPasted(source: YamlFile, warnings: string[]): JsonObject {
  if (!isObject(source.value)) throw new ConfigError(source.say([], "expected a map with the key servers"));
  if (typeof source.value.command === "string" || typeof source.value.url === "string")
    throw new ConfigError(source.say([], "this is one server's entry; put it under servers, with a name"));
  const { $schema: _schema, ...rest } = source.value;
  // `x-…` keys are a place for YAML anchors.
  const settings = Object.fromEntries(Object.entries(rest).filter(([key]) => !key.startsWith("x-")));
  for (const key of HOSTS_SECTIONS) {
    if (key in settings) warnings.push(source.say([key], "ignored: it is a setting of a host"));
    delete settings[key];
  }
  // An empty `auth:` must not read as an absent one, which would allow more.
  if (settings.auth === null) settings.auth = {};
  for (const key of OFF_WHEN_FALSE) if (settings[key] === false) delete settings[key];
  if (settings.log === false) settings.log = { level: "silent" };
  const maps = takeServers(settings).map((map) => map ?? {});
  if (maps.length === 0) return settings;
  if (!maps.every(isObject)) return { ...settings, servers: maps.find((map) => !isObject(map)) };
  const adopted = new Map<string, unknown>();
  for (const [name, entry] of maps.flatMap((map) => Object.entries(map))) {
    if (adopted.has(name))
      throw new ConfigError(
        source.say(["servers", name], "is in both servers and mcpServers, or another such section"),
      );
    if (SERVER_SECTIONS.includes(name) && isObject(entry) && !isEntry(entry) && Object.values(entry).some(isEntry))
      throw new ConfigError(source.say(["servers", name], "is a section of its own; move it to the top level"));
    const warn: Warn = (path, message) => warnings.push(source.say(["servers", name, ...path], message));
    adopted.set(name, isObject(entry) ? adoptServer(entry, warn) : (entry ?? {}));
  }
  return { ...settings, servers: Object.fromEntries(adopted) };
}
