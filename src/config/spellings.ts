// Other hosts' ways to write a server's settings. Each is an error in our own spelling, so none changes a config that works.
import { dig, isObject, type JsonObject } from "../protocol/json.ts";
import { fromText } from "./units.ts";

const KEYS = {
  serverUrl: "url",
  server_url: "url",
  httpUrl: "url",
  baseUrl: "url",
  uri: "url",
  cmd: "command",
  arguments: "args",
  includeTools: "allow",
  allowedTools: "allow",
  allowed_tools: "allow",
  enabledTools: "allow",
  enabled_tools: "allow",
  excludeTools: "deny",
  blockedTools: "deny",
  disabledTools: "deny",
  disabled_tools: "deny",
  environment: "env",
  envs: "env",
  env_vars: "inheritEnv",
  http_headers: "headers",
  workingDirectory: "cwd",
  working_directory: "cwd",
  working_dir: "cwd",
  isActive: "enabled",
};
const OAUTH_KEYS = {
  client_id: "clientId",
  CLIENT_ID: "clientId",
  client_secret: "clientSecret",
  CLIENT_SECRET: "clientSecret",
  scopes: "scope",
  callback_port: "callbackPort",
  redirect_uri: "redirectUri",
};
/** Numbers whose key names their unit. */
const TIMES = {
  startup_timeout_sec: ["startTimeout", "s"],
  startup_timeout_ms: ["startTimeout", "ms"],
  tool_timeout_sec: ["timeout", "s"],
  timeoutMs: ["timeout", "ms"],
  requestTimeoutMs: ["timeout", "ms"],
} as const;

/** Where both spellings are given, theirs stays, and is refused as unknown. */
function rename(object: JsonObject, keys: Record<string, string>): void {
  for (const [theirs, ours] of Object.entries(keys)) {
    if (!(theirs in object) || ours in object) continue;
    object[ours] = object[theirs];
    delete object[theirs];
  }
}

/** Moves the members of a section up into the entry, unless one would replace another. */
function lift(server: JsonObject, key: string, keys: Record<string, string> = {}): void {
  const section = server[key];
  if (!isObject(section)) return;
  const members = { ...section };
  rename(members, keys);
  if (Object.keys(members).some((name) => name !== key && name in server)) return;
  delete server[key];
  Object.assign(server, members);
}

/** `[NAME=value]` or `["Name: value"]` as a map. */
function asMap(value: unknown, separator: RegExp): unknown {
  if (!Array.isArray(value)) return value;
  const pairs = value.map((item) => (typeof item === "string" ? separator.exec(item)?.slice(1) : undefined));
  return pairs.every((pair) => pair !== undefined) ? Object.fromEntries(pairs) : value;
}

/** Codex names the variables that hold a token and headers. Others give the token a key of its own. */
function addHeaders(server: JsonObject): void {
  const { bearer_token_env_var: token, env_http_headers: named = {}, headers = {} } = server;
  if (!isObject(named) || !isObject(headers)) return;
  const added = Object.entries(named).map(([header, variable]) => [header, `\${${variable}}`]);
  if (typeof token === "string") added.push(["Authorization", `Bearer \${${token}}`]);
  for (const key of ["bearer_token", "bearerToken", "authorization_token"]) {
    if (typeof server[key] !== "string") continue;
    added.push(["Authorization", `Bearer ${server[key]}`]);
    delete server[key];
  }
  if (added.length > 0) server.headers = { ...Object.fromEntries(added), ...headers };
  if (typeof token === "string") delete server.bearer_token_env_var;
  delete server.env_http_headers;
}

function respellOAuth(server: JsonObject): void {
  if (server.auth === "oauth" || server.auth === false) delete server.auth;
  if (dig(server.auth, "CLIENT_ID")) rename(server, { auth: "oauth" });
  // The gateway logs in only when told to, so there is nothing to turn on or off.
  if (typeof server.oauth === "boolean" || dig(server.oauth, "enabled") === false) delete server.oauth;
  if (!isObject(server.oauth)) return;
  const oauth = { ...server.oauth };
  if (oauth.enabled === true) delete oauth.enabled;
  rename(oauth, OAUTH_KEYS);
  if (Array.isArray(oauth.scope)) oauth.scope = oauth.scope.join(" ") || undefined;
  server.oauth = oauth;
}

/** A copy of an entry in our own spelling. */
export function respell(entry: JsonObject): JsonObject {
  const server = { ...entry };
  lift(server, "command", { path: "command" });
  for (const key of ["transport", "requestOptions", "requestInit"]) lift(server, key);
  // A list of tools is GitHub Copilot's `allow`. `false` must not read as absent, which would offer them all.
  if (server.tools === false) server.tools = [];
  rename(server, Array.isArray(server.tools) ? { ...KEYS, tools: "allow" } : KEYS);
  // A host's form saves the field that was not used as empty.
  if (server.url === "" && server.command) delete server.url;
  if (server.command === "" && server.url) delete server.command;
  if (Array.isArray(server.command) && !("args" in server)) {
    [server.command, server.args] = [server.command[0], server.command.slice(1)];
  }
  for (const key of ["args", "env", "headers"]) if (fromText(server[key]) === false) delete server[key];
  for (const key of ["inheritEnv", "roots", "deny", "tls"]) if (server[key] === false) delete server[key];
  if ("env" in server) server.env = asMap(server.env, /^(\w+)=(.*)$/s);
  if ("headers" in server) server.headers = asMap(server.headers, /^([\w-]+):(.*)$/s);
  for (const [theirs, [ours, unit]] of Object.entries(TIMES)) {
    if (ours in server || !/^\d+(\.\d+)?$/.test(String(server[theirs]))) continue;
    server[ours] = `${server[theirs]}${unit}`;
    delete server[theirs];
  }
  if (/^(yes|on|1|true)$/i.test(String(server.enabled))) server.enabled = true;
  if (/^(no|off|0|false)$/i.test(String(server.enabled))) server.enabled = false;
  addHeaders(server);
  respellOAuth(server);
  return server;
}
