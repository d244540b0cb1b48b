// What a child process gets of the gateway's environment, beyond the basics that the gateway itself depends on.
import { unescape as percentDecode } from "node:querystring";
import picomatch from "picomatch";
import type { ConfigEntries } from "./schema.ts";
import type { Env } from "./variables.ts";

/** Variables that say where things are, and hold no secret. */
export const WHEREABOUTS = /^(DOCKER_HOST|DOCKER_CONTEXT|TMPDIR|LANG|LC_\w+|TZ|XDG_\w+|DISPLAY)$/;

/** The process's environment without the gateway's own settings and keys, whatever variables hold them. */
export function inheritable(environment: Env, { auth, secret, redis, agent }: ConfigEntries): Env {
  const keys = Object.values(auth?.keys ?? {});
  const callers = [...keys, ...Object.values(auth?.jwt?.subjects ?? {})];
  const own = [
    ...keys.map(({ key }) => key),
    ...callers.flatMap(({ variables }) => Object.values(variables ?? {})),
    ...[secret, agent.apiKey, redis && percentDecode(new URL(redis).password)],
  ].filter((text): text is string => Boolean(text));
  // A short key is part of many a harmless value.
  const holdsKey = (value: string): boolean =>
    value === redis || own.some((key) => (key.length < 8 ? value.trim() === key : value.includes(key)));
  return Object.fromEntries(
    Object.entries(environment).filter(([name, value]) => value && !/^SWITCHBOARD_/i.test(name) && !holdsKey(value)),
  );
}

/** The variables that a server's `inheritEnv` names, in a fixed order. */
export function inheritedByGlob(globs: string[] | undefined, environment: Env): Record<string, string> {
  if (!globs?.length) return {};
  const matches = picomatch(globs, { nonegate: true, nocase: process.platform === "win32" });
  const names = Object.keys(environment).filter((name) => matches(name));
  return Object.fromEntries(names.sort().map((name) => [name, environment[name] ?? ""]));
}
