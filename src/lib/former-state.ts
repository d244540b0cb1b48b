// Windows only: brings what earlier releases stored under %LOCALAPPDATA% into the state folder.

import fs from "node:fs";
import { join } from "node:path";

function namesIn(folder: string): string[] {
  try {
    return fs.readdirSync(folder);
  } catch {
    return [];
  }
}

/** Of two files with one name the newer stays, as if both gateways had written to one folder. */
function moveFile(from: string, to: string, { mtime, mtimeMs }: fs.Stats): void {
  if ((fs.statSync(to, { throwIfNoEntry: false })?.mtimeMs ?? 0) < mtimeMs) {
    try {
      fs.renameSync(from, to);
    } catch {
      // It is on another drive, or an earlier release's gateway has it open.
      const draft = `${to}.${crypto.randomUUID()}`;
      try {
        fs.copyFileSync(from, draft);
        fs.utimesSync(draft, mtime, mtime);
        fs.renameSync(draft, to);
      } finally {
        fs.rmSync(draft, { force: true });
      }
    }
  }
  fs.rmSync(from, { force: true });
}

/** Goes file by file, so that several processes may do it at once, and one that is killed loses nothing. */
function move(from: string, to: string): void {
  try {
    const stats = fs.statSync(from, { throwIfNoEntry: false });
    if (stats?.isFile()) moveFile(from, to, stats);
    if (!stats?.isDirectory()) return;
    fs.mkdirSync(to, { recursive: true, mode: 0o700 });
    // The user may have linked one folder to the other, and each file would then be taken for its own older copy.
    if (fs.realpathSync.native(from) === fs.realpathSync.native(to)) return;
    for (const name of namesIn(from)) move(join(from, name), join(to, name));
    fs.rmdirSync(from);
  } catch {
    // What could not be moved is still there, and the next start tries again.
  }
}

/** Also takes the private copy that Windows made for the gateways that Claude Desktop started. */
export function moveFormerState(localAppData: string, state: string): void {
  const packages = join(localAppData, "Packages");
  const copies = namesIn(packages).flatMap((name) =>
    /Claude_/.test(name) ? join(packages, name, "LocalCache", "Local") : [],
  );
  for (const folder of [localAppData, ...copies]) move(join(folder, "switchboard", "Data"), state);
}
