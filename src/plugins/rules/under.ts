// The condition `under(path, folder)`.

import { lstatSync, readlinkSync, type Stats } from "node:fs";
import { dirname, isAbsolute, join, parse, posix, resolve, sep, win32 } from "node:path";
import { isInside, realPath } from "../../lib/paths.ts";
import { tick } from "./budget.ts";

const IS_WINDOWS = process.platform === "win32";
const MAX_LINKS = 40;

function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    const { code } = Object(error);
    if (code === "ENOTDIR" || code === "EACCES") return undefined;
    // The error's own message would tell the caller where a link leads.
    throw new Error(`the path cannot be looked up (${code})`);
  }
}

/** Gives nothing if there is no such file. */
function isNoLink(path: string): boolean | undefined {
  const stat = statOf(path);
  return stat && !stat.isSymbolicLink();
}

/** Quicker than `join`, for parts that need no tidying. */
const below = (folder: string, name: string): string => (folder.endsWith(sep) ? folder + name : folder + sep + name);

const partsOf = (path: string): string[] => path.slice(parse(path).root.length).split(IS_WINDOWS ? /[\\/]/ : "/");

/**
 * Follows links as the system would. Unlike `realpath`, it takes a file that a write would create, also through a link.
 * `plain` collects the paths that exist and are no links, which are not read again.
 */
function followLinks(path: string, plain: Set<string>): string {
  let [real, links] = [parse(path).root, 0];
  const absent: string[] = [];
  const ahead = partsOf(path).reverse();
  for (let part = ahead.pop(); part !== undefined; part = ahead.pop()) {
    tick();
    if (part === "" || part === ".") continue;
    if (part === "..") {
      if (absent.pop() === undefined) real = dirname(real);
      continue;
    }
    const next = below(real, part);
    const isPlain = absent.length === 0 ? plain.has(next) || isNoLink(next) : undefined;
    if (isPlain === undefined) absent.push(part);
    else if (isPlain) {
      plain.add(next);
      real = next;
    } else {
      // A link such as /proc/self/cwd leads elsewhere for the server than for the gateway.
      if (++links > MAX_LINKS || isInside(real, "/proc")) throw new Error("the path's links cannot be followed");
      const target = readlinkSync(next);
      if (isAbsolute(target)) real = parse(resolve(real, target)).root;
      ahead.push(...partsOf(target).reverse());
    }
  }
  // Windows also has short names, such as PROGRA~1.
  if (IS_WINDOWS) real = realPath(resolve(real));
  return absent.length > 0 ? below(real, absent.join(sep)) : real;
}

const fold = (path: string): string => path.normalize("NFC").toLowerCase();

function isSameFile(a: string, b: string): boolean {
  const [one, other] = [statOf(a), statOf(b)];
  return one !== undefined && one.ino === other?.ino && one.dev === other.dev;
}

/** Whether the disk takes two paths that differ only in case for the same. They need not exist. */
function areAlike(spelt: string, folder: string): boolean {
  if (statOf(folder)) return isSameFile(spelt, folder);
  let known = dirname(folder);
  while (!statOf(known) && known !== dirname(known)) known = dirname(known);
  const { dir, base } = parse(known);
  const other = base === base.toUpperCase() ? base.toLowerCase() : base.toUpperCase();
  return other === base ? process.platform === "darwin" : isSameFile(join(dir, other), known);
}

function isOnDiskInside(path: string, folder: string): boolean {
  if (IS_WINDOWS) return isInside(path, folder);
  const [inner, outer] = [below(path, ""), below(folder, "")];
  if (inner.startsWith(outer)) return true;
  if (!fold(inner).startsWith(fold(outer))) return false;
  return areAlike(path.split(sep, folder.split(sep).length).join(sep), folder);
}

/** A Windows path that says where it starts: on a drive or a share. */
const WINDOWS_ROOT = /^([a-z]:[\\/]|\\\\[^\\/]+[\\/][^\\/]+)/i;
/** Programs differ on these names: a final dot or space may be dropped, `:` begins a stream, and some are devices. */
const AMBIGUOUS_NAME = /[. ]$|[:*?"<>|]|^(con|prn|aux|nul|(com|lpt)[\d¹²³]|con(in|out)\$) *(\.|$)/i;

/** Writes a Windows path with backslashes and without `\\?\`. Throws if it could name more than one file. */
function plainWindowsPath(given: string): string {
  const path = given
    .replaceAll("/", "\\")
    .replace(/^\\\\[?.]\\(?=[a-z]:\\)/i, "")
    .replace(/^\\\\[?.]\\UNC\\/i, "\\\\");
  const names = path.replace(/^[a-z]:/i, "").split("\\");
  if (/^\\\\\.\\/.test(path) || names.some((name) => name !== "." && name !== ".." && AMBIGUOUS_NAME.test(name)))
    throw new Error("the path must not name a device or a stream, or have a name that ends in a dot or a space");
  return path;
}

export function expectFolder(folder: string): void {
  if (!isAbsolute(folder) && !WINDOWS_ROOT.test(folder))
    throw new Error("under needs an absolute folder, such as /srv/notes or ${userHome}/notes");
}

/** Whether a path on this machine leads into a folder, once the links of both are followed. */
export type LookUp = (path: string, folder: string) => boolean;

/** Whether `path` is `folder` or lies in it. For a server on another machine, only their text can tell. */
export function isUnder(path: string, folder: string, isLocal: boolean, lookUp = diskReader()): boolean {
  expectFolder(folder);
  // A server that is written in C would take the path to end there.
  if (path.includes("\0")) throw new Error("the path holds a null character");
  // The folder's form tells which system a remote server runs on.
  if (WINDOWS_ROOT.test(folder) || (IS_WINDOWS && isLocal))
    return isUnderOnWindows(plainWindowsPath(path), plainWindowsPath(folder), IS_WINDOWS && isLocal && lookUp);
  if (!posix.isAbsolute(path)) throw new Error("the path must be absolute");
  return isLocal ? lookUp(path, folder) : isInside(path, folder, posix);
}

function isUnderOnWindows(path: string, folder: string, lookUp: LookUp | false): boolean {
  // Without a drive, a path starts from whichever one the server is on.
  if (!win32.isAbsolute(path) || WINDOWS_ROOT.test(path) !== WINDOWS_ROOT.test(folder))
    throw new Error("the path must be absolute, with a drive if the folder has one");
  // A share may be another name for a drive, and looking it up would send its host the user's credentials.
  const rootOf = (one: string): string => fold(win32.parse(win32.resolve(one)).root);
  if (path.startsWith("\\\\") && rootOf(path) !== rootOf(folder)) throw new Error("the path is on another share");
  if (lookUp) return lookUp(path, folder);
  const isIn = isInside(path, folder, win32);
  if (!isIn && /~\d/.test(path)) throw new Error("the path must not have a short name, such as PROGRA~1");
  return isIn;
}

/** It reads synchronously, so the gateway's own thread never calls it. It remembers folders, so it must not be kept. */
export function diskReader(): LookUp {
  const plain = new Set<string>();
  return (path, folder) => {
    const real = followLinks(folder, plain);
    const isIn = isOnDiskInside(followLinks(path, plain), real);
    // The system takes `..` after following a link, and many servers take it before.
    if (path.includes("..") && isIn !== isOnDiskInside(followLinks(resolve(path), plain), real))
      throw new Error("the path has .. after a symbolic link");
    return isIn;
  };
}
