import { unwatchFile, watchFile } from "node:fs";
import { type Config, reloadConfig } from "../../config/load.ts";
import type { Switchboard } from "../../gateway.ts";
import { messageOf } from "../../protocol/errors.ts";

const POLL_MS = 250;
/** An editor may save in several steps. */
const SETTLE_MS = 100;

/**
 * Reloads on SIGHUP, and when the config, `.env` or a secret's file changes. Polling `stat` sees what
 * file events miss: a save by rename, a swapped symlink, and a file that did not exist yet.
 */
export function reloadOnChange(gateway: Switchboard): void {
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
  const reload = (): void => {
    if (gateway.drain.isDraining) return;
    try {
      gateway.reload(reloadConfig(gateway.config));
      watch(gateway.config);
      gateway.log.info("reloaded the config");
    } catch (error) {
      gateway.log.error(`${messageOf(error)} (the running config is unchanged)`);
    }
  };
  watch(gateway.config);
  process.on("SIGHUP", reload);
}
