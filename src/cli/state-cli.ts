// What a plugin's command may use if it only reads the state folder. None of it loads the config's schema.

import { configEnv, withEnvFile } from "../config/env-file.ts";
import { defaultConfig, UntrustedError } from "../config/trust.ts";
import type { Env } from "../config/variables.ts";
import { DURATION, parseQuantity } from "../lib/format.ts";
import { stateFolder } from "../lib/paths.ts";
import { remark } from "../lib/terminal/output.ts";
import { messageOf } from "../protocol/errors.ts";

/** An untrusted folder stops a command that only reads state if its .env would move that state, and else is passed by. */
function stateEnv(file: string | undefined): Env {
  try {
    return configEnv(file);
  } catch (error) {
    if (!(error instanceof UntrustedError)) throw error;
    if (stateFolder(withEnvFile(process.env, process.cwd())) !== stateFolder(process.env)) throw error;
    return configEnv(defaultConfig());
  }
}

/** `file` is the value of `--config`. */
export const stateCli = {
  /** A config's state folder, which its .env may name. Another project's unreadable .env must not stop a command. */
  stateFolder(file: string | undefined): string {
    let env: Env = process.env;
    try {
      env = stateEnv(file);
    } catch (error) {
      if (error instanceof UntrustedError) throw error;
      remark(`${messageOf(error)}; going on without it`);
    }
    return stateFolder(env);
  },

  /** The milliseconds in a duration such as `30m`, if it is one. */
  parseDuration: (text: string): number | undefined => (DURATION.test(text) ? parseQuantity(text) : undefined),
};

export type StateCli = typeof stateCli;
