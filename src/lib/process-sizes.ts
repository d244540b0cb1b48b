// How many processes a server has, and how much memory they take.

import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { systemProgram } from "./programs.ts";

type Row = [pid: number, parent: number, kilobytes: number];

/** Counts these processes and all under them, each once. Gives nothing if the system did not list its processes. */
export type Measure = (pids: number[]) => { processes: number; bytes: number } | undefined;

const LIST_MS = 10_000;
const WINDOWS_QUERY =
  "Get-CimInstance Win32_Process | % { ($_.ProcessId, $_.ParentProcessId, ($_.WorkingSetSize -shr 10)) -join ' ' }";

/** Many containers have no `ps`. */
async function readProc(): Promise<Row[]> {
  const rows: Row[] = [];
  for (const pid of (await readdir("/proc")).filter((name) => /^\d+$/.test(name))) {
    // A process may end meanwhile. One that has ended, or is the kernel's, has no VmRSS.
    const status = await readFile(`/proc/${pid}/status`, "latin1").catch(() => "");
    const [, parent, kilobytes] = /^PPid:\s*(\d+).*^VmRSS:\s*(\d+)/ms.exec(status) ?? [];
    if (kilobytes) rows.push([Number(pid), Number(parent), Number(kilobytes)]);
  }
  return rows;
}

async function readTable(): Promise<Row[]> {
  if (process.platform === "linux") return readProc();
  const powerShell = systemProgram("WindowsPowerShell/v1.0/powershell.exe");
  const [program, args] =
    process.platform === "win32"
      ? [powerShell, ["-NoProfile", "-NonInteractive", "-Command", WINDOWS_QUERY]]
      : ["/bin/ps", ["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]];
  const { stdout } = await promisify(execFile)(program, args, { timeout: LIST_MS, windowsHide: true });
  return [...stdout.matchAll(/(\d+) +(\d+) +(\d+)/g)].map((row) => [Number(row[1]), Number(row[2]), Number(row[3])]);
}

/** Reads the system's processes once, for any number of measurements. */
export async function measureProcesses(): Promise<Measure> {
  const rows = await readTable().catch((): Row[] => []);
  const sizes = new Map(rows.map(([pid, , kilobytes]) => [pid, kilobytes * 1024]));
  const children = new Map<number, number[]>();
  for (const [pid, parent] of rows) children.set(parent, [...(children.get(parent) ?? []), pid]);
  return (pids) => {
    if (rows.length === 0) return undefined;
    const family = new Set(pids.filter((pid) => sizes.has(pid)));
    for (const parent of family) for (const pid of children.get(parent) ?? []) family.add(pid);
    return { processes: family.size, bytes: [...family].reduce((total, pid) => total + (sizes.get(pid) ?? 0), 0) };
  };
}
