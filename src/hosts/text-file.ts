// Reading and replacing a file that belongs to the user.
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import writeAtomically from "write-file-atomic";
import { messageOf } from "../protocol/errors.ts";

export const OWNER_ONLY = 0o600;
const KEPT_BACKUPS = 3;

/** Undefined if there is no such file. Other encodings are refused, as writing them back would garble them. */
export function readText(file: string): string | undefined {
  if (!existsSync(file)) return undefined;
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (cause) {
    const why = cause instanceof TypeError ? "it is not UTF-8 text; save it as UTF-8" : messageOf(cause);
    throw new Error(`${file}: ${why}`, { cause });
  }
}

/** Replaces a file in one step, through any symlink. Without `mode`, it keeps the one that it has. */
export function writeText(file: string, content: string | Buffer, mode?: number): void {
  mkdirSync(dirname(file), { recursive: true });
  // The library follows only a link whose target exists.
  const isDangling = !existsSync(file) && lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  const target = isDangling ? resolve(realpathSync(dirname(file)), readlinkSync(file)) : file;
  // On a nearly full disk the library would leave half a file, as it misses a short write. So this writes it first.
  const tmpfileCreated = (draft: string): void => {
    // The draft of a read-only file is read-only too. The library sets its mode again afterwards.
    if (existsSync(target)) chmodSync(draft, OWNER_ONLY);
    writeFileSync(draft, content);
  };
  writeAtomically.sync(target, content, { tmpfileCreated, ...(mode !== undefined && { mode }) });
}

/** Copies a file to a new name beside it, and gives that name. Older copies go, as they may hold keys. */
export function backUp(file: string): string {
  const backup = `${file}.switchboard-${new Date().toISOString().replace(/[-:.]/g, "")}.bak`;
  writeText(backup, readFileSync(file), OWNER_ONLY);
  const isOwn = (name: string): boolean =>
    name.replace(/\.switchboard-\d{8}T\d{9}Z\.bak$/, "/") === `${basename(file)}/`;
  const older = readdirSync(dirname(file)).filter((name) => isOwn(name) && name !== basename(backup));
  for (const name of older.sort().slice(0, 1 - KEPT_BACKUPS)) rmSync(join(dirname(file), name), { force: true });
  return backup;
}

/** Gives `addition` the line endings of the text that it will join. */
export const withEndingsOf = (text: string, addition: string): string =>
  addition.replace(/\r?\n/g, text.includes("\r\n") ? "\r\n" : "\n");

export const endLine = (text: string): string =>
  text === "" || text.endsWith("\n") ? text : text + withEndingsOf(text, "\n");

export const lineStart = (text: string, offset: number): number => text.slice(0, offset).lastIndexOf("\n") + 1;
