// Reloads a running gateway's config when one of its files changes.

import { unwatchFile, watchFile } from "node:fs";
import { commandKey, type Outcome, runCommand, type VariableCommand } from "../config/command-variables.ts";
import { type Config, reloadConfig } from "../config/load.ts";
import type { Gateway } from "../gateway.ts";

const POLL_MS = 250;
/** An editor may save in several steps. */
const SETTLE_MS = 100;

/**
 * Reads the config again. Commands of `variables` that are new or `stale` run in the background, and then it is read once
 * more. `use` gets it as soon as it has been read, so that a slow reload never undoes a later one.
 */
async function readAgain(
  running: Config,
  outcomes: Map<string, Outcome>,
  stale: Set<string>,
  use: (config: Config) => void,
): Promise<void> {
  for (;;) {
    const wanted: VariableCommand[] = [];
    const run = (command: VariableCommand): Outcome => {
      const known = stale.has(commandKey(command)) ? undefined : outcomes.get(commandKey(command));
      if (!known) wanted.push(command);
      return known ?? { problem: "its command has not run yet" };
    };
    try {
      const config = reloadConfig(running, { run });
      if (wanted.length === 0) return use(config);
    } catch (error) {
      if (wanted.length === 0) throw error;
    }
    // One at a time, as each may ask for a password.
    for (const command of wanted) {
      outcomes.set(commandKey(command), await runCommand(command));
      stale.delete(commandKey(command));
    }
  }
}

/**
 * Reloads on SIGHUP, and when the config, `.env` or a secret's file changes. Polling `stat` sees what
 * file events miss: a save by rename, a swapped symlink, and a file that did not exist yet.
 */
export function reloadOnChange(gateway: Gateway, onReloaded: (gateway: Gateway) => void): void {
  let timer: NodeJS.Timeout | undefined;
  let watched: string[] = [];
  const changed = (): void => {
    clearTimeout(timer);
    timer = setTimeout(reload, SETTLE_MS);
  };
  const watch = ({ inputs }: Config): void => {
    for (const file of watched) if (!inputs.includes(file)) unwatchFile(file);
    for (const file of new Set(inputs)) {
      if (watched.includes(file)) continue;
      // A file that is missing is reported once, at the start, as changed from nothing to nothing.
      watchFile(file, { interval: POLL_MS }, (now, before) => (now.ino !== 0 || before.ino !== 0) && changed());
    }
    watched = inputs;
  };
  const outcomes = new Map(gateway.config.commandOutcomes);
  const use = (config: Config): void => {
    if (gateway.isStopping) return;
    const reloaded = gateway.reload(config);
    // If a plugin cannot be set up, mending its file must cause another try. The gateway has logged why.
    watch(config);
    reloaded.then(
      () => {
        onReloaded(gateway);
        gateway.log.info("reloaded the config");
      },
      () => {},
    );
  };
  const reload = (stale = new Set<string>()): void => {
    if (gateway.isStopping) return;
    readAgain(gateway.config, outcomes, stale, use).catch((error) => gateway.reloadFailed(error));
  };
  watch(gateway.config);
  if (process.platform !== "win32") process.on("SIGHUP", () => reload(new Set(outcomes.keys())));
}
