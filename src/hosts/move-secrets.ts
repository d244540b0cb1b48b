// Finds the secrets that an entry spells out, and puts variables in their place.
import { KNOWN_TOKEN, SECRET_NAME } from "../config/secret-patterns.ts";
import { mapValues } from "./fields.ts";
import type { ImportedServer } from "./translate.ts";

/** Keeps a secret under a name made from `key`, and gives that name if it could. */
type Keep = (key: string, secret: string) => string | undefined;

const TOKEN = new RegExp(`${KNOWN_TOKEN.source}|\\bBearer [\\w.~+/-]{8}`);
const NO_SECRET = /^(true|false|\d{0,3})$|^(~|\.{1,2})?\/[\w. -]+\/|^\.{1,2}\/|^\w:\\|^\w+:\/\//i;
/** In arguments a name is weaker evidence: `--auth oauth`, `--no-auth ./folder`. */
const SHORTEST_ARGUMENT = 8;

const hasReference = (text: string): boolean => /(?<!\$)\$\{[^{}]+\}/.test(text);

const isInUrl = (text: string): boolean =>
  /:\/\/[^\s/:@]*:[^\s/]+@/.test(text) ||
  [...text.matchAll(/[?&]([\w.-]+)=([^&#\s]+)/g)].some(
    ([, key = "", value = ""]) => SECRET_NAME.test(key) && !NO_SECRET.test(value),
  );

const isSecret = (text: string, key = ""): boolean =>
  (SECRET_NAME.test(key) && !NO_SECRET.test(text)) || TOKEN.test(text) || /\bpassword=/i.test(text) || isInUrl(text);

function isSecretArgument(text: string, at: number, all: string[]): boolean {
  // `--token=X`, docker's `-e TOKEN=X`, mcp-remote's `--header "X-Key: X"`, or else `--token X`.
  const [, key = /^--(?!no-)([\w-]+)$/.exec(all[at - 1] ?? "")?.[1] ?? "", value = text] =
    /^-*([\w-]+)(?:=|: *(?!\/\/))(?!=*$)(.*)$/s.exec(text) ?? [];
  const couldBeOne = value.length >= SHORTEST_ARGUMENT && !/^[-@]/.test(value);
  return !text.includes("${") && isSecret(value, couldBeOne ? key.split(/[-_]/).at(-1) : "");
}

/** What identifies a server, its command line or URL, stays as it was written. So a secret there is only pointed out. */
export function secretsLeft({ args = [], url = "" }: ImportedServer): string[] {
  const places = args.flatMap((text, at) => (isSecretArgument(text, at, args) ? [`argument ${at + 1}`] : []));
  if (!hasReference(url) && isSecret(url)) places.push("its URL");
  return places.map((place) => `${place} seems to hold a secret; put that in .env, and \${NAME} in its place`);
}

export function moveSecrets(server: ImportedServer, isPrivate: Set<string>, keep: Keep): ImportedServer {
  const move = (text: string, key: string): string => {
    if (text === "" || hasReference(text)) return text;
    const [, scheme = "", secret = ""] = /^((?:Bearer|Basic|Token) +)?(.*)$/is.exec(text) ?? [];
    const name = keep(key, secret.replace(/\$(\$\{[^{}]+\})/g, "$1"));
    return name === undefined ? text : `${scheme}\${${name}}`;
  };
  const moveAll = (values: Record<string, string>): Record<string, string> =>
    mapValues(values, (text, key) => (isPrivate.has(key) || isSecret(text, key) ? move(text, key) : text));

  const { env, headers, oauth } = server;
  return {
    ...server,
    ...(env && { env: moveAll(env) }),
    ...(headers && { headers: moveAll(headers) }),
    ...(oauth?.clientSecret && { oauth: { ...oauth, clientSecret: move(oauth.clientSecret, "CLIENT_SECRET") } }),
  };
}
