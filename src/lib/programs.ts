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
  // Beside npm's `npx.cmd` lies an `npx` for Git Bash, which Windows cannot run.
  const needsEnding = process.platform === "win32" && !/\.(com|exe|bat|cmd)$/i.test(command);
  const names = needsEnding ? [".com", ".exe", ".bat", ".cmd"].map((ending) => command + ending) : [command];
  if (command.includes(sep) || command.includes("/"))
    return names.map((name) => resolve(cwd, name)).find(isProgram) ?? resolve(cwd, command);
  return pathFolders(path)
    .flatMap((folder) => names.map((name) => join(folder, name)))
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

/** A program of Windows itself. Windows would look for a bare name in the current folder first. */
export const systemProgram = (name: string): string => join(process.env.SystemRoot ?? "C:\\Windows", "System32", name);

/** The command that ends a Windows process and all its descendants. */
export const taskkill = (pid: number | undefined): [string, string[]] => [
  systemProgram("taskkill.exe"),
  ["/pid", String(pid), "/t", "/f"],
];

/** Whether this process runs, and is ours to signal. Once a named pipe's process has ended, any user may take its name. */
export function isOwnProcess(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
