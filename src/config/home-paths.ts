// A shell turns `~/` into the home folder, and people write commands as they would type them there.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import type { ProcessLaunch } from "./servers.ts";

/** These programs expand `~` themselves, perhaps as a home on another machine. */
const EXPANDS_HOME = /^(ssh|wsl|kubectl|(ba|z|da|fi)?sh)(\.exe)?$/i;
const CONTAINERS = /^(docker|podman)(\.exe)?$/i;

/** Expands `~/` in the command, and in each argument or `--option=` whose path then exists. */
export function withHomePaths(launch: ProcessLaunch): ProcessLaunch {
  const { command, args, cwd, env } = launch;
  // A folder that is really called `~` keeps its meaning.
  const expanded = (path: string): string =>
    /^~[\\/]/.test(path) && !existsSync(resolve(cwd, path)) ? join(homedir(), path.slice(1)) : path;
  const program = basename(command);
  const keepsArguments = EXPANDS_HOME.test(program) || "HOME" in env;
  const argument = (text: string, at: number): string => {
    const [, option = "", path] = /^(--?[\w-]+=)?(~[\\/].*)$/.exec(text) ?? [];
    // A container's arguments may be paths inside it. Only `--env-file` is surely on this machine.
    if (!path || (CONTAINERS.test(program) && !(option || args[at - 1])?.startsWith("--env-file"))) return text;
    return existsSync(expanded(path)) ? option + expanded(path) : text;
  };
  return { ...launch, command: expanded(command), args: keepsArguments ? args : args.map(argument) };
}
