// Hosts' ways to write a server's settings. The schema would refuse each, so none changes a config that works.
import { dig, isObject, type JsonObject } from "../../protocol/json.ts";
import { fromText } from "../units.ts";

/** Hosts' words for each of our keys. */
type Synonyms = Record<string, string[]>;

export const SERVER_KEYS = {
  url: ["serverUrl", "server_url", "httpUrl", "baseUrl", "uri"],
  command: ["cmd"],
  args: ["arguments"],
  allow: ["includeTools", "allowedTools", "allowed_tools", "enabledTools", "enabled_tools"],
  deny: ["excludeTools", "blockedTools", "disabledTools", "disabled_tools", "deniedTools", "disallowedTools"],
  env: ["environment", "envs"],
  inheritEnv: ["env_vars"],
  headers: ["http_headers"],
  cwd: ["workingDirectory", "working_directory", "working_dir"],
  enabled: ["isActive"],
};
export const OAUTH_KEYS = {
  clientId: ["client_id", "CLIENT_ID"],
  clientSecret: ["client_secret", "CLIENT_SECRET"],
  scope: ["scopes"],
  callbackPort: ["callback_port"],
  redirectUri: ["redirect_uri"],
};
const TRANSPORTS = {
  stdio: ["stdio", "local"],
  http: ["http", "streamablehttp", "streamable", "httpstream"],
  sse: ["sse"],
  ws: ["ws", "websocket"],
  /** Any of the three that a URL can have. */
  remote: ["remote"],
};
/** Hosts' keys that name their number's unit, each with our key and that unit. */
const TIMEOUTS = {
  startup_timeout_sec: ["startTimeout", "s"],
  startup_timeout_ms: ["startTimeout", "ms"],
  tool_timeout_sec: ["timeout", "s"],
  timeoutMs: ["timeout", "ms"],
  requestTimeoutMs: ["timeout", "ms"],
} as const;

export const isBareNumber = (value: unknown): boolean =>
  typeof value !== "object" && /^\d+(\.\d+)?$/.test(String(value));

/** The kind of transport that a host's word stands for, if it is known. */
export function transportNamed(word: unknown): string | undefined {
  const plain = String(word).replace(/[-_]/g, "").toLowerCase();
  return Object.entries(TRANSPORTS).find(([, words]) => words.includes(plain))?.[0];
}

/** Where a key is given in two spellings, the second stays, and the schema refuses it as unknown. */
function rename(object: JsonObject, synonyms: Synonyms): void {
  for (const [ours, words] of Object.entries(synonyms)) {
    const theirs = words.find((word) => word in object);
    if (theirs === undefined || ours in object) continue;
    object[ours] = object[theirs];
    delete object[theirs];
  }
}

/** Moves the members of a nested map up into the entry, unless one would replace another. */
function lift(server: JsonObject, key: string, synonyms: Synonyms = {}): void {
  const nested = server[key];
  if (!isObject(nested)) return;
  const members = { ...nested };
  rename(members, synonyms);
  if (Object.keys(members).some((name) => name !== key && name in server)) return;
  delete server[key];
  Object.assign(server, members);
}

/** Turns a list of `NAME=value` or `Name: value` into a map. */
function asMap(value: unknown, pair: RegExp): unknown {
  if (!Array.isArray(value)) return value;
  const pairs = value.map((item) => (typeof item === "string" ? pair.exec(item)?.slice(1) : undefined));
  return pairs.every((found) => found !== undefined) ? Object.fromEntries(pairs) : value;
}

/** Codex names the variables that hold a token and headers. Other hosts give the token a key of its own. */
function respellHeaders(server: JsonObject): void {
  const { env_http_headers: variables = {}, headers = {} } = server;
  if (!isObject(variables) || !isObject(headers)) return;
  const added = Object.entries(variables).map(([header, variable]) => [header, `\${${variable}}`]);
  delete server.env_http_headers;
  for (const key of ["bearer_token_env_var", "bearer_token", "bearerToken", "authorization_token"]) {
    if (typeof server[key] !== "string") continue;
    added.push(["Authorization", `Bearer ${key.endsWith("env_var") ? `\${${server[key]}}` : server[key]}`]);
    delete server[key];
  }
  if (added.length > 0) server.headers = { ...Object.fromEntries(added), ...headers };
}

function respellOAuth(server: JsonObject): void {
  if (server.auth === "oauth" || server.auth === false) delete server.auth;
  if (dig(server.auth, "CLIENT_ID")) rename(server, { oauth: ["auth"] });
  // The gateway logs in only when told to, so there is nothing to turn on or off.
  if (typeof server.oauth === "boolean" || dig(server.oauth, "enabled") === false) delete server.oauth;
  if (!isObject(server.oauth)) return;
  const oauth = { ...server.oauth };
  if (oauth.enabled === true) delete oauth.enabled;
  rename(oauth, OAUTH_KEYS);
  if (Array.isArray(oauth.scope)) oauth.scope = oauth.scope.join(" ") || undefined;
  server.oauth = oauth;
}

/** Gives a copy of an entry in our own spelling. */
export function respell(entry: JsonObject): JsonObject {
  const server = { ...entry };
  lift(server, "command", { command: ["path"] });
  for (const key of ["transport", "requestOptions", "requestInit"]) lift(server, key);
  rename(server, SERVER_KEYS);
  // GitHub Copilot's list of `tools` is our `allow`. Were `false` dropped, every tool would be offered.
  if (server.tools === false) server.tools = [];
  if (Array.isArray(server.tools)) rename(server, { allow: ["tools"] });
  // A host's settings window saves the field that was not used as empty.
  if (server.url === "" && server.command) delete server.url;
  if (server.command === "" && server.url) delete server.command;
  if (Array.isArray(server.command) && !("args" in server)) {
    [server.command, server.args] = [server.command[0], server.command.slice(1)];
  }
  for (const key of ["args", "env", "headers"]) if (fromText(server[key]) === false) delete server[key];
  for (const key of ["inheritEnv", "roots", "deny", "tls"]) if (server[key] === false) delete server[key];
  if ("env" in server) server.env = asMap(server.env, /^(\w+)=(.*)$/s);
  if ("headers" in server) server.headers = asMap(server.headers, /^([\w-]+):(.*)$/s);
  for (const [theirs, [ours, unit]] of Object.entries(TIMEOUTS)) {
    if (ours in server || !isBareNumber(server[theirs])) continue;
    server[ours] = `${server[theirs]}${unit}`;
    delete server[theirs];
  }
  if (/^(yes|on|1|true)$/i.test(String(server.enabled))) server.enabled = true;
  if (/^(no|off|0|false)$/i.test(String(server.enabled))) server.enabled = false;
  respellHeaders(server);
  respellOAuth(server);
  return server;
}
