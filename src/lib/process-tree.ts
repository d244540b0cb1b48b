// Starts a program so that it can be ended with all that it starts.
//
// On POSIX it leads a process group. On Windows, Node puts each child in a job object that ends with this process, but
// a child's own children are outside it. Node, uv and Python's launchers have such a job of their own; `cmd.exe` has none.

import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import spawn from "cross-spawn";
import { copyEnv } from "./env.ts";
import { programFile } from "./product.ts";
import { findProgram, isFile, systemProgram } from "./programs.ts";

export interface CommandLine {
  command: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
}

export const USES_GROUPS = process.platform !== "win32";

/** The batch file that npm writes for a package's Node program: Node's options, and the script. */
const NPM_SHIM = /SET "_prog=node"[\s\S]*"%_prog%" +((?:-[\w=-]+ +)*)"%dp0%\\([^"%]+)" %\*\s*$/;

/** Names the program's file, and takes npm's batch file out of the way. Nothing if only `cmd.exe` can find it. */
function resolved(line: CommandLine): CommandLine | undefined {
  const find = (name: string): string | undefined =>
    findProgram(name, `${copyEnv(line.env).PATH}${delimiter}${line.cwd}`, line.cwd);
  const file = find(line.command);
  if (!file || !isFile(file)) return undefined;
  const batch = /\.cmd$/i.test(file) ? readFileSync(file, "utf8") : "";
  const [, options = "", script] = NPM_SHIM.exec(batch) ?? [];
  const node =
    script && !batch.includes("@SET ") && [join(dirname(file), "node.exe"), find("node.exe") ?? ""].find(isFile);
  if (!node) return { ...line, command: file };
  return {
    ...line,
    command: node,
    args: [...(options.match(/\S+/g) ?? []), join(dirname(file), script), ...line.args],
  };
}

/** Its three streams are pipes, as the casts say. */
export function spawnTree(given: CommandLine): ChildProcessWithoutNullStreams {
  const found = USES_GROUPS ? undefined : resolved(given);
  const { command, args, cwd, env } = found ?? given;
  if (!found || !/\.(cmd|bat)$|\\(cmd|powershell|pwsh)\.exe$/i.test(command))
    return spawn(command, args, {
      cwd,
      env,
      detached: USES_GROUPS,
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
  // Detached, the keeper is in no job of ours. It does not get the server's variables, which may hold NODE_OPTIONS.
  const keeper = spawn(process.execPath, [programFile("windows-keeper")], {
    cwd,
    env: { COMSPEC: systemProgram("cmd.exe") },
    stdio: ["pipe", "pipe", "pipe", "ipc"],
    detached: true,
    windowsHide: true,
  });
  if (keeper.connected) keeper.send({ command, args, cwd, env }, () => {});
  return keeper as ChildProcessWithoutNullStreams;
}
