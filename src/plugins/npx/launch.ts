// Tells which servers `npx` runs.

import { basename } from "node:path";
import type { ProcessLaunch, ServerSettings } from "../../plugin.ts";

const NPX = process.platform === "win32" ? /^npx(\.cmd)?$/i : /^npx$/;

/** The launch, if it is npx's. Servers' READMEs tell Windows's users to write `cmd /c npx`, which is the same. */
export function asNpx({ launch }: ServerSettings): ProcessLaunch | undefined {
  if (launch.kind !== "process") return undefined;
  const [option = "", command = "", ...args] = launch.args;
  const isThroughCmd =
    process.platform === "win32" && /^cmd(\.exe)? \/c$/i.test(`${basename(launch.command)} ${option}`);
  // With one of these characters, cmd has work of its own to do.
  const plain = isThroughCmd && !/[%&|<>^"]/.test(launch.args.join()) ? { ...launch, command, args } : launch;
  return NPX.test(basename(plain.command)) ? plain : undefined;
}
