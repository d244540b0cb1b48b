// Finds the secrets that an entry spells out, and puts variables in their place.
import { SECRET_NAME } from "../secrets.ts";
import { mapValues } from "./fields.ts";
import type { ImportedServer } from "./translate.ts";

/** Keeps a secret under a name made from `key`, and gives that name if it could. */
type Keep = (key: string, secret: string) => string | undefined;

/** How some well-known tokens start, which gives them away under any name. */
const TOKEN =
  /\b(gh[opsu]_|github_pat_|glpat-|xox[abp]-|[sr]k[-_](live|test|proj|ant)?[-_]?(?=\w{20}))[\w-]{16}|\bBearer [\w.~+/-]{8}/;
const NO_SECRET = /^(true|false|\d{0,3})$|^(~|\.{1,2})?\/[\w. -]+\/|^\.{1,2}\/|^\w:\\|^\w+:\/\//i;
/** In arguments a name is weaker evidence: `--auth oauth`, `--no-auth ./folder`. */
const SHORTEST_ARGUMENT = 8;

export function moveSecrets(server: ImportedServer, isPrivate: Set<string>, keep: Keep): ImportedServer {
  const move = (key: string, text: string): string => {
    if (text === "" || /(?<!\$)\$\{[^{}]+\}/.test(text)) return text;
    const [, scheme = "", secret = ""] = /^((?:Bearer|Basic|Token) +)?(.*)$/is.exec(text) ?? [];
    const name = keep(key, secret.replace(/\$(\$\{[^{}]+\})/g, "$1"));
    return name === undefined ? text : `${scheme}\${${name}}`;
  };

  const inUrl = (text: string): string =>
    text
      .replace(/(:\/\/[^\s/:@]*:)([^\s/]+)(?=@)/, (_, before, password) => before + move("PASSWORD", password))
      .replace(/(?<=[?&])([\w.-]+)=([^&#\s]+)/g, (whole, key, value) =>
        SECRET_NAME.test(key) && !NO_SECRET.test(value) ? `${key}=${move(key, value)}` : whole,
      );

  const inValue = (text: string, key: string): string => {
    if (text.includes("://") && inUrl(text) !== text) return inUrl(text);
    const isSecret = (SECRET_NAME.test(key) && !NO_SECRET.test(text)) || TOKEN.test(text) || /\bpassword=/i.test(text);
    return isSecret ? move(key, text) : text;
  };

  const inArgument = (text: string, at: number, all: string[]): string => {
    if (text.includes("${")) return inUrl(text);
    // `--token=X`, docker's `-e TOKEN=X`, mcp-remote's `--header "X-Key: X"`, or else `--token X`.
    const [, label = "", key = /^--(?!no-)([\w-]+)$/.exec(all[at - 1] ?? "")?.[1] ?? "", value = text] =
      /^(-*([\w-]+)(?:=|: *(?!\/\/)))(?!=*$)(.*)$/s.exec(text) ?? [];
    const isNamedSecret = SECRET_NAME.test(key.split(/[-_]/).at(-1) ?? "");
    const couldBeOne = value.length >= SHORTEST_ARGUMENT && !/^[-@]/.test(value);
    return label + inValue(value, isNamedSecret && couldBeOne ? key : "VALUE");
  };

  const { args, env, url, headers, oauth } = server;
  return {
    ...server,
    ...(args && { args: args.map(inArgument) }),
    ...(env && { env: mapValues(env, (text, key) => (isPrivate.has(key) ? move(key, text) : inValue(text, key))) }),
    ...(url && { url: inUrl(url) }),
    ...(headers && { headers: mapValues(headers, inValue) }),
    ...(oauth?.clientSecret && { oauth: { ...oauth, clientSecret: move("CLIENT_SECRET", oauth.clientSecret) } }),
  };
}
