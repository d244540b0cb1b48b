// What a child process gets of the gateway's environment.

import picomatch from "picomatch";
import type { Env } from "./variables.ts";

const POSIX_BASICS = "HOME|LOGNAME|PATH|SHELL|TERM|USER";
/** Programs fail in odd ways without these: `ssh.exe` exits with 255 if it has no PROGRAMDATA. */
const WINDOWS_BASICS = [
  "COMSPEC|PATH|PATHEXT|SYSTEMDRIVE|SYSTEMROOT|WINDIR|TEMP|TMP",
  "APPDATA|LOCALAPPDATA|HOME|HOMEDRIVE|HOMEPATH|USERDOMAIN|USERNAME|USERPROFILE",
  "ALLUSERSPROFILE|PROGRAMDATA|PUBLIC|(COMMON)?PROGRAM(FILES|FILES\\(X86\\)|W6432)",
  "COMPUTERNAME|NUMBER_OF_PROCESSORS|OS|PROCESSOR_ARCHITECTURE",
].join("|");
const NETWORK =
  "(HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|NODE_USE_SYSTEM_CA|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE";
const INHERITED = new RegExp(`^(${process.platform === "win32" ? WINDOWS_BASICS : POSIX_BASICS}|${NETWORK})$`, "i");
/** Variables that say where things are, and hold no secret. */
const LOCATIONS = /^(DOCKER_HOST|DOCKER_CONTEXT|TMPDIR|LANG|LC_\w+|TZ|XDG_\w+|DISPLAY)$/;
const BUILTIN_VARIABLES = { weather: /^(WTTR|OPEN_METEO|OPENWEATHER)_/, search: /^(SERPER|SEARXNG|WIKIPEDIA)_/ };

/** Sorts the names, so that a server's fingerprint does not depend on their order. */
function pick(env: Env, isWanted: (name: string) => boolean): Record<string, string> {
  const names = Object.keys(env).filter((name) => isWanted(name));
  return Object.fromEntries(names.sort().flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
}

/** What every server depends on: the basics and the network's settings, and no secrets. */
export const inheritedEnv = (env: Env): Record<string, string> => pick(env, (name) => INHERITED.test(name));

/** What every child process starts from. */
export const childEnv = (env: Env): Record<string, string> =>
  pick(env, (name) => INHERITED.test(name) || LOCATIONS.test(name));

/** The variables that a bundled server documents. */
export const builtinEnv = (builtin: keyof typeof BUILTIN_VARIABLES, env: Env): Record<string, string> =>
  pick(env, (name) => BUILTIN_VARIABLES[builtin].test(name));

/** The variables that a server's `inheritEnv` names. */
export const inheritedByGlob = (globs: string[] | undefined, env: Env): Record<string, string> =>
  globs?.length ? pick(env, picomatch(globs, { nonegate: true, nocase: process.platform === "win32" })) : {};
