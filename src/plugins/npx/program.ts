// Finds out from npx itself which program it would run, and remembers that for a day.
//
// npx installs the package as usual, and then hands the program's name to a shell. We give it a "shell" that only prints
// that name and the PATH. So all of npm's rules hold: a project's own packages, global ones, .npmrc and versions.

import { once } from "node:events";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { z } from "zod";
import { type Cancellation, waitFor } from "../../lib/async.ts";
import { mergeEnv } from "../../lib/env.ts";
import { formatDuration } from "../../lib/format.ts";
import { NPX_OPTIONS, splitArguments } from "../../lib/package-arguments.ts";
import { spawnTree, USES_GROUPS } from "../../lib/process-tree.ts";
import { findProgram, isProgram } from "../../lib/programs.ts";
import { watch } from "../../lib/watchdog.ts";
import type { BackendContext, ProcessLaunch } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { cancelledError, GatewayError, messageOf } from "../../protocol/errors.ts";
import { jsonFile, lockFile, replaceFile } from "../../store/files.ts";

const FRESH_MS = 24 * 3_600_000;
/** With an earlier copy to fall back on, a registry that is away is not waited for, nor asked again at every start. */
const AGAIN = { waitMs: 15_000, afterMs: 3_600_000 };
/** A program that fails to start may be damaged, but must not send each of its restarts to the registry. */
const DOUBT_AFTER_MS = 60_000;

/** npm runs a package's install scripts with the same shell, and those must really run. */
const SHELL = `#!/bin/sh
unset npm_config_script_shell
[ "$npm_lifecycle_event" = npx ] || exec /bin/sh "$@"
printf '\\nswitchboard-npx\\n%s\\n%s\\n' "$2" "$PATH"
`;
/** On Windows a shell must be an .exe. So it is Node, which takes `-c` and runs this first. */
const PRELOAD = `const { npm_lifecycle_event: event, npm_lifecycle_script: script, PATH } = process.env;
for (const name of ["npm_config_script_shell", "npm_config_node_options", "NODE_OPTIONS"]) delete process.env[name];
if (event !== "npx") process.exit(require("child_process").spawnSync(script, { shell: true, stdio: "inherit" }).status ?? 1);
require("fs").writeSync(1, "\\nswitchboard-npx\\n" + script + "\\n" + PATH + "\\n");
process.exit(0);
`;
const PRINTED = /\nswitchboard-npx\n["']?([\w@+./-]+)["']?\n(.*)\n/;

const answerSchema = z.object({
  /** Absent if npx did not say, and so runs as it is written. */
  program: z.object({ file: z.string(), path: z.string() }).optional(),
  /** On the wall clock. */
  askedAt: z.number(),
});
const format = jsonFile(answerSchema, 1);

type Answer = z.output<typeof answerSchema>;

export interface Program {
  launch: ProcessLaunch;
  /** Makes the next start ask npx again. */
  doubt(): void;
}

const isFresh = (answer: Answer | undefined): boolean =>
  answer !== undefined && Math.abs(Date.now() - answer.askedAt) < FRESH_MS;

/** Gives nothing if npx must run as it is written. Its answers are kept in `folder`. */
export async function programOf(
  launch: ProcessLaunch,
  folder: string,
  context: BackendContext,
  cancellation: Cancellation,
): Promise<Program | undefined> {
  const words = splitArguments(launch.args, NPX_OPTIONS);
  if (!words) return undefined;
  const env = mergeEnv(context.env, launch.env);
  const asking = { ...launch, env, args: launch.args.slice(0, launch.args.length - words.rest.length) };
  const settings = Object.entries(env).filter(([name]) => /^(PATH|HOME|npm_config_.*)$/i.test(name));
  const key = digest(JSON.stringify([launch.command, asking.args, launch.cwd, settings.sort()]));
  const file = join(folder, `${key.slice(0, 32)}.json`);

  const read = (): Answer | undefined => {
    const answer = format.read(file);
    return answer?.program && !isProgram(answer.program.file) ? undefined : answer;
  };
  const save = (answer: Answer): Answer => {
    try {
      format.write(file, answer, { flush: false });
    } catch (error) {
      context.log.debug(`cannot save what npx runs: ${messageOf(error)}`);
    }
    return answer;
  };

  async function renew(): Promise<Answer | undefined> {
    // Two installs of one package at once can damage it, and the second has nothing left to ask.
    const locking = lockFile(file, context.settings().startTimeout);
    try {
      await cancellation.race(locking);
      if (cancellation.cancelled) throw cancelledError();
      const earlier = read();
      if (isFresh(earlier)) return earlier;
      const answer = await ask(asking, folder, earlier?.program !== undefined, context, cancellation);
      if (answer) return save(answer);
      if (!earlier?.program || !isProgram(earlier.program.file)) return undefined;
      context.log.warn("npx could not look for a newer package, so the earlier copy runs");
      return save({ ...earlier, askedAt: Date.now() - FRESH_MS + AGAIN.afterMs });
    } finally {
      locking.then((release) => release?.()).catch(() => {});
    }
  }

  try {
    const known = read();
    const answer = isFresh(known) ? known : await renew();
    if (!answer?.program) return undefined;
    const { file: command, path } = answer.program;
    return {
      launch: { ...launch, command, args: words.rest, env: mergeEnv(launch.env, { PATH: path }) },
      doubt: () => void (Date.now() - answer.askedAt > DOUBT_AFTER_MS && save({ ...answer, askedAt: 0 })),
    };
  } catch (error) {
    if (error instanceof GatewayError) throw error;
    context.log.debug(`runs npx as it is written: ${messageOf(error)}`);
    return undefined;
  }
}

/** The settings that make npm use our shell. */
function ourShell(folder: string): Record<string, string> {
  const [text, ending] = process.platform === "win32" ? [PRELOAD, ".cjs"] : [SHELL, ""];
  const file = join(folder, `shell-${digest(text).slice(0, 8)}${ending}`);
  if (!isProgram(file)) {
    replaceFile(file, text, { flush: true });
    chmodSync(file, 0o700);
  }
  if (text === SHELL) return { npm_config_script_shell: file };
  return { npm_config_script_shell: process.execPath, npm_config_node_options: `--require ${JSON.stringify(file)}` };
}

/** Gives nothing if npx fails. Run as it is written, it then says why. */
async function ask(
  { command, args, env, cwd }: ProcessLaunch,
  folder: string,
  hasEarlier: boolean,
  context: BackendContext,
  cancellation: Cancellation,
): Promise<Answer | undefined> {
  const own = { ...ourShell(folder), ...(hasEarlier && { npm_config_fetch_retries: "0" }) };
  const child = spawnTree({ command, args, cwd, env: mergeEnv(env, own) });
  await once(child, "spawn");
  const group = -Number(child.pid);
  const unwatch = watch(USES_GROUPS ? [group] : []);
  let printed = "";
  const isServer = (): boolean => printed.includes('"jsonrpc"');
  // An npx that takes no notice of our shell runs the server itself, which may not end with its input. Its answer tells.
  child.stdin.on("error", () => {}).end('{"jsonrpc":"2.0","id":0,"method":"ping"}\n');
  const ended = new Promise((resolve) => {
    child
      .on("close", resolve)
      .on("error", resolve)
      .stdout.on("data", (chunk) => {
        printed = (printed + chunk).slice(-65_536);
        if (isServer()) resolve(undefined);
      });
  });
  createInterface({ input: child.stderr }).on("line", context.output);
  const { startTimeout } = context.settings();
  await waitFor(ended, hasEarlier ? Math.min(AGAIN.waitMs, startTimeout) : startTimeout, cancellation);
  const isLate = child.exitCode === null && child.signalCode === null;
  try {
    if (USES_GROUPS) process.kill(group, "SIGKILL");
    else if (child.connected) child.disconnect();
    else child.kill();
  } catch {
    // Nothing is left of it, as is usual.
  }
  unwatch();
  if (cancellation.cancelled) throw cancelledError();
  if (isServer()) return { askedAt: Date.now() };
  if (isLate && !hasEarlier) {
    const why = `npx did not fetch its package within startTimeout (${formatDuration(startTimeout)})`;
    throw new GatewayError("timeout", why, { reason: "start_timeout" });
  }
  if (child.exitCode !== 0) return undefined;
  const [, name, path] = PRINTED.exec(printed) ?? [];
  const file = name && findProgram(name, path, cwd);
  return { program: file && path && isProgram(file) ? { file, path } : undefined, askedAt: Date.now() };
}
