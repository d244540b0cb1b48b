// What a program needs to see in order to start.

import { closeSync, existsSync, openSync, readFileSync, readSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { isInside } from "../../lib/paths.ts";
import { findProgram, isFile } from "../../lib/programs.ts";
import { ancestors, follow, passesThrough, placesOf } from "./paths.ts";

const PACKAGE_FILES = ["package.json", "pyproject.toml", "setup.py", "requirements.txt", "deno.json", "Gemfile"];
/**
 * The parts of a runtime's installation to show, by the name of the folder that its program lies in. The whole is not
 * shown, as one such as `~/.cargo` also holds credentials.
 */
const RUNTIME_PARTS = new Map([
  ["bin", ["bin", "lib", "lib64", "libexec", "include", "conf", "ssl", "pyvenv.cfg"]],
  ["shims", ["shims", "bin", "libexec", "plugins", "pyenv.d", "version", "versions"]],
]);

export const isPackage = (folder: string): boolean => PACKAGE_FILES.some((name) => existsSync(join(folder, name)));

interface Command {
  programs: string[];
  /** Its arguments, as the paths that they may be. */
  files: string[];
  path: string | undefined;
  /** The real paths of the user's homes. Neither they nor a folder above them is ever shown. */
  homes: string[];
  /** The real paths that sandboxed servers may write to. */
  untrusted: string[];
}

/** The programs that a script's first line names. */
function interpreters(script: string): string[] {
  const start = Buffer.alloc(256);
  const descriptor = openSync(script, "r");
  try {
    const [, line = ""] = /^#!(.*)/.exec(start.toString("utf8", 0, readSync(descriptor, start))) ?? [];
    const [first = "", ...rest] = line.trim().split(/\s+/);
    return basename(first) === "env" ? rest.filter((word) => !/^-|=/.test(word)).slice(0, 1) : [first].filter(Boolean);
  } finally {
    closeSync(descriptor);
  }
}

/** The command's runtime, and the packages that it and the files among its arguments belong to. */
export function neededPaths({ programs, files, path, homes, untrusted }: Command): string[] {
  const needed = new Set<string>();
  const holdsNoHome = (folder: string): boolean => !homes.some((home) => isInside(home, folder));

  const addPackage = (file: string): void => {
    const folders = ancestors(file).filter(holdsNoHome);
    // An installed package's dependencies lie beside it, and a project's may lie in any folder above.
    const installed = folders.findLast((folder) => basename(folder) === "node_modules");
    const root = installed ?? folders.find(isPackage);
    const dependencies = installed ? [] : folders.map((folder) => join(folder, "node_modules"));
    for (const found of [root ?? file, ...dependencies]) needed.add(found);
  };

  const addRuntime = (place: string): void => {
    const prefix = dirname(dirname(place));
    const parts = RUNTIME_PARTS.get(basename(dirname(place)));
    if (!parts || !holdsNoHome(prefix)) return;
    for (const part of parts) needed.add(join(prefix, part));
    // A virtual environment need not link to the Python whose library it uses.
    const settings = join(prefix, "pyvenv.cfg");
    if (!isFile(settings) || passesThrough(settings, untrusted)) return;
    const [, base] = /^home *= *(\/.*?)\s*$/m.exec(readFileSync(settings, "utf8")) ?? [];
    if (base) add(join(base, "python3"), true);
  };

  const add = (file: string | undefined, isProgram: boolean): void => {
    if (!file || needed.has(file) || !isFile(file)) return;
    // A server that can change this file could make it a link to a secret, or name one in its `#!` line.
    if (passesThrough(file, untrusted)) return;
    const trail = follow(file);
    needed.add(file);
    // A runtime's binary belongs to no package. nvm's lies below a `package.json`, which would show all of `~/.nvm`.
    const isInstalledRuntime = isProgram && basename(dirname(trail.real)) === "bin" && interpreters(file).length === 0;
    if (!isInstalledRuntime) addPackage(trail.real);
    if (!isProgram) return;
    placesOf(trail).forEach(addRuntime);
    for (const name of interpreters(file)) add(findProgram(name, path, sep), true);
  };

  for (const program of programs) add(program, true);
  for (const file of files) add(file, false);
  return [...needed].filter(
    (one) => existsSync(one) && !passesThrough(one, untrusted) && holdsNoHome(follow(one).real),
  );
}
