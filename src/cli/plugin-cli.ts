// What a plugin's command may use of the core.

import { callerAs } from "../auth/authenticator.ts";
import { Views } from "../catalog/views.ts";
import { type Config, loadForServers } from "../config/load.ts";
import { withStandIn } from "../config/stand-in.ts";
import type { Log } from "../lib/log.ts";
import { stateFolder } from "../lib/paths.ts";
import { dropCatalogs } from "../upstream/saved-catalog.ts";
import type { Source } from "../upstream/source.ts";
import { poisonWarnings } from "./check/poison.ts";
import {
  keyFolder,
  liveListing,
  loadWithoutSecrets,
  remoteConfig,
  startRelay,
  withGateway,
} from "./command-gateway.ts";
import { stateCli } from "./state-cli.ts";

export const cli = {
  ...stateCli,
  loadForServers,
  loadWithoutSecrets,
  poisonWarnings,
  withStandIn,
  callerAs,
  withGateway,
  startRelay,
  liveListing,

  /** What callers would see of these sources under a config. */
  viewsOf: (config: Config, sources: Source[], log: Log): Views => new Views(config, sources, () => [], log),

  /** Replaces one of the user's files in one step, through any symlink. */
  async writeText(file: string, text: string): Promise<void> {
    (await import("../hosts/edit/text-file.ts")).writeText(file, text);
  },

  /** The config that `--url` uses. Its one server, `gateway`, is the gateway at `url`. `file` is the value of `--config`. */
  bridgeConfig: (url: string, file: string | undefined): Config =>
    remoteConfig(url, undefined, "modern", keyFolder({ config: file })),

  /** Removes a server's saved catalogs, so that it is listed anew. */
  dropCatalogs: ({ env, file }: Config, server: string): void => dropCatalogs(stateFolder(env), file, server),
};

export type Cli = typeof cli;
