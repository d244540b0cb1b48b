// Gathers the secrets of a config, in each form in which a server or an error may print them.

import { unescape as percentDecode } from "node:querystring";
import type { Loading } from "../plugin.ts";
import { MANIFESTS } from "../plugins/index.ts";
import { isOrdinary, namesCredential, opaquePartsOf } from "../secrets/ordinary.ts";
import { loginsIn, SECRET_NAME, secretsInArgument, secretsInText, secretsInValue } from "../secrets/patterns.ts";
import { MIN_LENGTH, type OrdinarySecrets } from "../secrets/secrets.ts";
import { namedPrincipals } from "./principals.ts";
import type { ConfigEntries } from "./schema.ts";
import type { ServerSettings } from "./servers.ts";
import type { Env, Expansion } from "./variables.ts";

const base64 = (text: string): string => Buffer.from(text).toString("base64");

/** Each URL's login as a client sends it, in `Authorization: Basic`. */
const basicTokens = (text: string): string[] =>
  loginsIn(text).flatMap(({ user, password }) =>
    [`${user}:${password}`, percentDecode(`${user}:${password}`)].map(base64),
  );

/** A server may print a secret after undoing its percent-encoding, or the base64 of a Basic login. */
function decodings(secret: string): string[] {
  const login = /^[A-Za-z\d+/]+=*$/.test(secret) ? Buffer.from(secret, "base64").toString() : "";
  const password = /^[ -9;-~]*:([^\p{Cc}\ufffd]+)$/u.exec(login)?.[1];
  return [secret, percentDecode(secret), percentDecode(secret.replaceAll("+", " ")), password ?? ""];
}

/** A secret, and what the config calls it. */
type Named = [secret: string, name: string];

/** Names each secret that was found in a text: by `name` if it is the whole text, else by the word before it. */
const named = (text: string, secrets: string[], name = "password"): Named[] =>
  [...secrets, ...basicTokens(text)].map((secret) => {
    if (secret === text) return [secret, name];
    const before = text.slice(0, Math.max(text.lastIndexOf(secret), 0)).slice(-100);
    const word = /(\w[\w.-]*)\W+$/.exec(before)?.[1] ?? "";
    return [secret, SECRET_NAME.test(word) ? word : "password"];
  });

const inText = (text: string): Named[] => named(text, secretsInText(text));

const inValues = (values: Record<string, string>): Named[] =>
  Object.entries(values).flatMap(([name, value]) => named(value, secretsInValue(name, value), name));

function inServer({ launch }: ServerSettings): Named[] {
  if ("url" in launch) {
    // `URL` escapes a password in its own way, and errors quote that.
    const urls = [launch.url, new URL(launch.url).href, launch.document ?? ""];
    return [...urls.flatMap(inText), ...inValues(launch.headers)];
  }
  if (launch.kind !== "process") return [];
  const inArguments = launch.args.flatMap((text, at, args) =>
    named(text, secretsInArgument(text, args[at - 1]), args[at - 1]?.replace(/^-+/, "")),
  );
  return [...inValues(launch.env), ...inArguments];
}

/** The URLs that a server is reached at, or is given, as a bridge such as mcp-remote is. */
function addressesOf({ launch }: ServerSettings): string[] {
  if ("url" in launch) return [launch.url, launch.document ?? ""];
  const given = launch.kind === "process" ? [...launch.args, ...Object.values(launch.env)] : [];
  return given.map((text) => text.replace(/^--[\w-]+=/, ""));
}

/** Whether the value that a reference was filled with is a secret. In `env` and `with`, any long one that is no path may be. */
const isSecret = ({ name, path, text, isFromCommand }: Expansion["filled"][number]): boolean =>
  isFromCommand ||
  name.startsWith("file:") ||
  SECRET_NAME.test(name) ||
  path[2] === "headers" ||
  ((path[2] === "env" || path[0] === "plugins") && text.length >= 12 && !/^([/~.]|\w:\\)/.test(text));

const isUrl = (text: string): boolean => text.includes("://") && URL.canParse(text);

/** Every caller's `variables`. */
const callerValues = (auth: ConfigEntries["auth"]): Named[] =>
  namedPrincipals({ auth }).flatMap(({ variables = {} }) =>
    Object.entries(variables).map(([name, value]): Named => [value, name]),
  );

/** A reference's value goes by the variable's name, and by the key in `env` or `headers` that it fills. */
const namesOf = ({ name, path, text }: Expansion["filled"][number]): Named[] =>
  [name.replace(/^env:/, ""), ...(path[0] === "servers" && path[2] === "args" ? [] : path.slice(-1))].map((one) => [
    text,
    String(one),
  ]);

const pluginCredentials = (entries: ConfigEntries): string[] =>
  MANIFESTS.flatMap(({ credentials }) => credentials?.(entries) ?? []).flatMap((value) => value || []);

/** Every configured value that must stay out of logs and errors. */
export function findSecrets(
  { entries, servers, secrets: ofPlugins }: Loading,
  filled: Expansion["filled"],
  env: Env,
): { secrets: string[]; ordinarySecrets: OrdinarySecrets } {
  const values = [...filled.filter(isSecret).flatMap(namesOf), ...callerValues(entries.auth)];
  const proxies = Object.entries(env).flatMap(([name, url]) =>
    url && /^(https?|all)_proxy$/i.test(name) ? [url.includes("://") ? url : `http://${url}`] : [],
  );
  const keys = [...Object.values(entries.auth?.keys ?? {}).map(({ key }) => key), entries.secret, ...ofPlugins];
  const found: Named[] = [
    ...values,
    ...pluginCredentials(entries).flatMap((value): Named[] => (isUrl(value) ? inText(value) : [[value, "secret"]])),
    ...[...values.map(([value]) => value), ...proxies].flatMap(inText),
    ...servers.flatMap(inServer),
    ...keys.map((key): Named => [key ?? "", "key"]),
  ];
  const names = new Map<string, string[]>();
  for (const [secret, name] of found) {
    for (const decoded of decodings(secret)) {
      // A server's stderr is logged line by line, so a secret of several lines is masked line by line. Some of those
      // lines, such as a key's header, are no credential, so they do not take its name.
      const lines = decoded.split(/\r?\n/).filter((line) => line !== "");
      // A reference that a caller or the server itself fills in is no secret, and errors name it.
      for (const line of lines.filter((one) => !/^(\w+ )?\$\{[^{}]+\}$/.test(one)))
        names.set(line, [...new Set([...(names.get(line) ?? []), ...(lines.length > 1 ? [] : [name])])]);
    }
  }
  const ordinary = [...names].filter(([secret, own]) =>
    // A very short value is masked only if its name is a credential's.
    secret.length < MIN_LENGTH
      ? own.some(namesCredential) && !/^(true|false|none|null)$/i.test(secret)
      : isOrdinary(secret, own),
  );
  // Results may be full of an id that stands in a server's URL, so there it is masked only as a part of that URL.
  const inUrls = servers
    .flatMap(addressesOf)
    .flatMap(opaquePartsOf)
    .flatMap(([part, own]) => [part, percentDecode(part)].map((one): [string, string[]] => [one, own]))
    .filter(([part]) => !names.has(part));
  return {
    secrets: [...names.keys(), ...inUrls.map(([part]) => part)],
    ordinarySecrets: new Map([...ordinary, ...inUrls]),
  };
}

/** What `inheritEnv` may pass on: no setting of the gateway's, and no variable that holds one of its keys. */
export function inheritable<Value extends string | undefined>(
  environment: Record<string, Value>,
  entries: ConfigEntries,
): Record<string, Value> {
  const { auth, secret, agent } = entries;
  const ofPlugins = pluginCredentials(entries);
  const keys = [
    ...Object.values(auth?.keys ?? {}).map(({ key }) => key),
    ...callerValues(auth).map(([value]) => value),
    ...ofPlugins.map((value) => (isUrl(value) ? percentDecode(new URL(value).password) : value)),
    secret,
    agent.apiKey,
  ].filter((key): key is string => Boolean(key));
  // A short key must match the whole value, since it would be found inside many harmless ones.
  const holdsKey = (value = ""): boolean =>
    ofPlugins.includes(value) || keys.some((key) => (key.length < 8 ? value.trim() === key : value.includes(key)));
  const variables = Object.entries(environment);
  return Object.fromEntries(variables.filter(([name, value]) => !/^SWITCHBOARD_/i.test(name) && !holdsKey(value)));
}
