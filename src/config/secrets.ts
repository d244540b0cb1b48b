import type { ConfigEntries } from "./schema.ts";
import type { ServerSettings } from "./servers.ts";
import type { Env, Expansion } from "./variables.ts";

/** Names of variables, flags, headers and parameters that usually hold a secret. */
export const SECRET_NAME = /key|token|secret|passw|credential|auth|cookie|signature|(^|[_-])(pat|dsn|pass|pwd|sig)$/i;

/** Masking anything shorter would garble the log and hide nothing. */
const SHORTEST = 6;

function inUrl(text: string): string[] {
  if (!URL.canParse(text)) return [];
  const { password, searchParams } = new URL(text);
  return [password, ...[...searchParams].filter(([name]) => SECRET_NAME.test(name)).map(([, value]) => value)];
}

const inValues = (values: Env): string[] =>
  Object.entries(values).flatMap(([name, value = ""]) =>
    // The last word too, for `Bearer TOKEN`.
    SECRET_NAME.test(name) ? [value, value.split(" ").at(-1) ?? ""] : inUrl(value),
  );

function inServer({ launch }: ServerSettings): string[] {
  if (launch.kind === "remote") {
    return [...inUrl(launch.url), ...inValues(launch.headers), launch.oauth?.clientSecret ?? ""];
  }
  const inArgs = launch.args.flatMap((arg, at) => {
    const [, flag = "", value = launch.args[at + 1]] = /^(--[\w-]+)(?:=(.*))?$/.exec(arg) ?? [];
    return flag ? inValues({ [flag]: value }) : inUrl(arg);
  });
  return [...inValues(launch.env), ...inArgs];
}

/** Every configured value that must stay out of logs and errors. */
export function findSecrets(
  entries: ConfigEntries,
  servers: ServerSettings[],
  filled: Expansion["filled"],
  env: Env,
): string[] {
  const callers = [...Object.values(entries.auth?.keys ?? {}), ...Object.values(entries.auth?.jwt?.subjects ?? {})];
  const isSecret = ({ name, path, text }: Expansion["filled"][number]): boolean =>
    name.startsWith("file:") ||
    SECRET_NAME.test(name) ||
    path[2] === "headers" ||
    (path[2] === "env" && text.length >= 12 && !/^([/~.]|\w:\\)/.test(text));
  const secrets = [
    ...filled.filter(isSecret).map(({ text }) => text),
    ...servers.flatMap(inServer),
    ...callers.flatMap((caller) => Object.values(caller.variables ?? {})),
    ...Object.values(entries.auth?.keys ?? {}).map(({ key }) => key),
    ...[entries.redis, env.HTTPS_PROXY, env.https_proxy, env.HTTP_PROXY, env.http_proxy].flatMap((url) =>
      inUrl(url ?? ""),
    ),
    entries.secret ?? "",
  ];
  // A server's stderr is logged line by line, so a secret of several lines is masked line by line.
  return secrets
    .flatMap((secret) => secret.split(/\r?\n/))
    .filter((line) => line.length >= SHORTEST && !line.includes("${"));
}
