import { existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import nodePath, { join, resolve } from "node:path";
import envPaths from "env-paths";
import { moveFormerState } from "./former-state.ts";
import { PACKAGE_ROOT } from "./product.ts";

const platform = envPaths("switchboard", { suffix: "" });

export const USER_CONFIG = join(platform.config, "gateway.yaml");
export const BUNDLED_CONFIG = join(PACKAGE_ROOT, "gateway.yaml");

/** Makes a path of the config absolute. It starts from `folder`, or with `~` from the home. */
export const resolvePath = (folder: string, path: string): string =>
  resolve(folder, path.replace(/^~(?=$|[\\/])/, homedir));

export const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;

/** Whether `path` is `folder` or lies in it, judged by their text. Symbolic links are not followed. */
export function isInside(path: string, folder: string, { relative, isAbsolute, sep } = nodePath): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** Follows the symbolic links of a path that exists. */
export const realPath = (path: string): string => (existsSync(path) ? realpathSync.native(path) : path);

/** Like `isInside`, but after following symbolic links. */
export const leadsInside = (path: string, folder: string): boolean => isInside(realPath(path), realPath(folder));

let windowsState: string | undefined;

/** It is not under AppData, where Windows gives each program that Claude Desktop starts a private copy. */
function stateOnWindows(): string {
  if (!windowsState) {
    windowsState = join(homedir(), ".local", "state", "switchboard");
    moveFormerState(resolve(platform.data, "..", ".."), windowsState);
  }
  return windowsState;
}

/** Where saved catalogs and tokens live. On Linux, env-paths calls the XDG state folder `log`. */
export function stateFolder(env: NodeJS.Dict<string>): string {
  if (env.SWITCHBOARD_STATE_DIR) return resolve(env.SWITCHBOARD_STATE_DIR);
  if (process.platform === "win32") return stateOnWindows();
  return resolve(process.platform === "linux" ? platform.log : platform.data);
}
