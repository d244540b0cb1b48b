// Windows only: runs a shell or a batch file for the gateway, and ends its whole tree if the gateway dies first.
// `taskkill` finds a tree only while its root lives, so the root must be the child of a process that outlasts the gateway.

import { spawnSync } from "node:child_process";
import spawn from "cross-spawn";
import type { CommandLine } from "./process-tree.ts";
import { taskkill } from "./programs.ts";

/** The server's input closes with the gateway, and it gets this long to end by itself. */
const GRACE_MS = 300;

process.once("message", ({ command, args, cwd, env }: CommandLine) => {
  const child = spawn(command, args, { cwd, env, stdio: "inherit", windowsHide: true });
  child.on("exit", (code) => process.exit(code ?? 1));
  child.on("error", (error) => {
    console.error(error.message);
    process.exit(1);
  });
  const end = (): void => void setTimeout(() => spawnSync(...taskkill(child.pid), { windowsHide: true }), GRACE_MS);
  if (process.connected) process.once("disconnect", end);
  else end();
});
