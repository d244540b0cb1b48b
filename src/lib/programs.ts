// Finds the file that a command would run.

import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, isAbsolute, join, resolve, sep } from "node:path";
import { realPath } from "./paths.ts";

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return isFile(path);
  } catch {
    return false;
  }
}

export const pathFolders = (path = ""): string[] => path.split(delimiter).filter((folder) => isAbsolute(folder));

/** The file that a command would run. One that is written as a path need not exist. */
export function findProgram(command: string, path: string | undefined, cwd: string): string | undefined {
  if (command.includes(sep)) return resolve(cwd, command);
  return pathFolders(path)
    .map((folder) => join(folder, command))
    .find(isProgram);
}

/** fnm makes such a folder for each shell, and it does not outlast that. */
export const isForOneShell = (folder: string): boolean => /[\\/]fnm_multishells[\\/]/.test(folder);

/** Homebrew's `PREFIX/Cellar/FORMULA/VERSION/`, which an upgrade deletes. `PREFIX/opt/FORMULA/` leads to the current one. */
const HOMEBREW_VERSION = /\/Cellar\/([^/]+)\/[^/]+\//;

/** A path to the running Node.js that outlasts an upgrade. `process.execPath` has its links resolved, and may not. */
export function nodeProgram(path = process.env.PATH, running = process.execPath): string {
  const onPath = pathFolders(path)
    .filter((folder) => !isForOneShell(folder) && !HOMEBREW_VERSION.test(folder) && !folder.includes("node_modules"))
    .map((folder) => join(folder, basename(running)))
    .find((file) => isFile(file) && realPath(file) === running);
  return onPath ?? [running.replace(HOMEBREW_VERSION, "/opt/$1/")].find(isFile) ?? running;
}
