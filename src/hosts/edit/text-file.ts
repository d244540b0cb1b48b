// Reads, replaces and edits the text of a file that belongs to the user.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import writeAtomically from "write-file-atomic";
import type { Env } from "../../config/variables.ts";
import { realPath, stateFolder } from "../../lib/paths.ts";
import { findProgram } from "../../lib/programs.ts";
import { readUtf8 } from "../../lib/utf8.ts";
import { digest } from "../../protocol/digest.ts";
import { retryWhileOpen } from "../../store/files.ts";

export const OWNER_ONLY = 0o600;
const MAX_BACKUPS = 3;

/** Undefined if there is no such file. Other encodings are refused, as writing them back would garble them. */
export const readText = (file: string): string | undefined => (fs.existsSync(file) ? readUtf8(file) : undefined);

/** Replaces a file in one step, through any symlink. Without `mode`, the file keeps its permissions. */
export function writeText(file: string, content: string | Buffer, mode?: number): void {
  fs.mkdirSync(dirname(file), { recursive: true });
  // write-file-atomic follows only a link whose target exists.
  const isDangling = !fs.existsSync(file) && fs.lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink();
  const target = isDangling ? resolve(fs.realpathSync(dirname(file)), fs.readlinkSync(file)) : file;
  // The library misses a short write, so on a nearly full disk it would leave half a file. This write fails instead.
  const tmpfileCreated = (draft: string): void => {
    // The draft of a read-only file is read-only too. The library sets its mode again afterwards.
    if (fs.existsSync(target)) fs.chmodSync(draft, OWNER_ONLY);
    fs.writeFileSync(draft, content);
  };
  retryWhileOpen(file, () =>
    writeAtomically.sync(target, content, { tmpfileCreated, ...(mode !== undefined && { mode }) }),
  );
}

/**
 * Writes a file that holds a secret, so that only its owner can read it and git ignores it. Outside a repository it is
 * listed in `.gitignore` only if its folder `mayBecomeRepository`.
 */
export function writePrivate(file: string, content: string, mayBecomeRepository = false): void {
  fs.mkdirSync(dirname(file), { recursive: true });
  const real = realPath(file);
  const [folder, name] = [dirname(real), basename(real)];
  // A repository's own `fsmonitor` is a command, which git would run.
  // Windows would also run a `git.exe` that lies in the folder.
  const program = findProgram("git", process.env.PATH, folder);
  const git = (...args: string[]): number | null =>
    program === undefined
      ? null
      : spawnSync(program, ["-c", "core.fsmonitor=false", ...args, "--", name], { cwd: folder, stdio: "ignore" })
          .status;
  if (git("ls-files", "--error-unmatch") === 0)
    throw new Error(
      `${real}: no secret was saved, as git tracks this file; first run \`git rm --cached ${name}\` there`,
    );
  const status = git("check-ignore", "-q");
  const list = join(folder, ".gitignore");
  const line = `/${name.replace(/[\\*?[ ]/g, "\\$&")}`;
  // git answers 1 for a file that it would stage. Any other failure means that there is no repository, or no git.
  if (status === 1 || (status !== 0 && mayBecomeRepository)) {
    const text = readText(list) ?? "";
    if (status === 1 || !text.split(/\r?\n/).includes(line))
      writeText(list, endLine(text) + withEndingsOf(text, `${line}\n`));
  }
  writeText(file, content, OWNER_ONLY);
}

export const backupFolder = (file: string, env: Env): string => join(stateFolder(env), "backups", digest(file));

/** Copies a file to the state folder, out of git's reach, and gives the copy's name. Older copies go, as they may hold keys. */
export function backUp(file: string, env: Env = process.env): string {
  const folder = backupFolder(file, env);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const name = `${basename(file)}.${new Date().toISOString().replace(/[-:.]/g, "")}.bak`;
  writeText(join(folder, name), fs.readFileSync(file), OWNER_ONLY);
  const older = fs.readdirSync(folder).filter((other) => other.endsWith(".bak") && other !== name);
  for (const other of older.sort().slice(0, 1 - MAX_BACKUPS)) fs.rmSync(join(folder, other), { force: true });
  return join(folder, name);
}

/** Gives `addition` the line endings of the text that it will join. */
export const withEndingsOf = (text: string, addition: string): string =>
  addition.replace(/\r?\n/g, text.includes("\r\n") ? "\r\n" : "\n");

export const endLine = (text: string): string =>
  text === "" || text.endsWith("\n") ? text : text + withEndingsOf(text, "\n");

export const lineStart = (text: string, offset: number): number => text.slice(0, offset).lastIndexOf("\n") + 1;

/**
 * Cuts a member out of `{ }` or `[ ]`, with one comma and no comment. `previousEnd` is where the member before it
 * ends, and `nextToken` skips the spaces and comments at an offset.
 */
export function cutMember(
  text: string,
  [start, end]: [number, number],
  previousEnd: number | undefined,
  nextToken: (from: number) => number,
): string {
  let [head, tail] = [text.slice(0, start), text.slice(end)];
  const own = nextToken(end);
  if (text[own] === ",") {
    // In YAML, a comment needs the space before its `#`.
    tail = (text.slice(end, own) + text.slice(own + 1)).replace(/^[ \t]*(?![ \t#])/, "");
  } else if (previousEnd !== undefined) {
    const comma = nextToken(previousEnd);
    head = head.slice(0, comma) + head.slice(comma + 1).replace(/^[ \t]*$/, "");
  }
  // A member that had lines of its own leaves no empty one.
  const line = lineStart(head, head.length);
  return head.slice(0, line) + (head.slice(line) + tail).replace(/^[ \t]*\r?\n/, "");
}
