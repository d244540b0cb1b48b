// What a plugin's command may use of the core.

import { callerAs } from "../auth/authenticator.ts";
import type { Views } from "../catalog/view.ts";
import { type Config, inEveryProject, loadConfig, loadForServers } from "../config/load.ts";
import type { ServerSettings } from "../config/servers.ts";
import { withStandIn } from "../config/stand-in.ts";
import type { Gateway } from "../gateway.ts";
import { lazy } from "../lib/lazy.ts";
import type { Log } from "../lib/log.ts";
import { stateFolder } from "../lib/paths.ts";
import type { Services } from "../plugin.ts";
import type { Inspection } from "../upstream/instance.ts";
import type { Server } from "../upstream/server.ts";
import type { Source } from "../upstream/source.ts";
import { poisonWarnings } from "./check/poison.ts";
import { stateCli } from "./state-cli.ts";

/** Most commands need no gateway. */
const loadGateway = lazy(() => import("./command-gateway.ts"));

/** Wherever a `file` is taken, it is the value of `--config`. */
export const cli = {
  ...stateCli,
  loadForServers,
  poisonWarnings,
  withStandIn,
  callerAs,

  /** Loads a config whose servers will not be started. It runs no command, and an unset secret gets a stand-in. */
  loadWithoutSecrets: (file: string | undefined): Config =>
    inEveryProject(loadConfig(file, process.env, { needsNoSecrets: true })),

  /** What callers would see of these sources under a config. */
  async viewsOf(config: Config, sources: Source[], log: Log): Promise<Views> {
    return new (await import("../catalog/view.ts")).Views(config, sources, () => [], log);
  },

  /** Replaces one of the user's files in one step, through any symlink. */
  async writeText(file: string, text: string): Promise<void> {
    (await import("../hosts/edit/text-file.ts")).writeText(file, text);
  },

  /** The config that `--url` uses. Its one server, `gateway`, is the gateway at `url`. */
  async bridgeConfig(url: string, file: string | undefined): Promise<Config> {
    const { remoteConfig, keyFolder } = await loadGateway();
    return remoteConfig(url, undefined, "modern", keyFolder({ config: file }));
  },

  /** Runs a gateway for the length of `run`. */
  async withGateway(
    config: Config,
    run: (gateway: Services) => Promise<number>,
    log?: (line: string) => void,
  ): Promise<number> {
    return (await loadGateway()).withGateway(config, run, log);
  },

  /** Starts a gateway that only passes one server on. The caller closes it. */
  async startRelay(server: ServerSettings, given: Partial<Config>, log: (line: string) => void): Promise<Gateway> {
    return (await loadGateway()).startRelay(server, given, log);
  },

  /** Connects to a server, and gives what it offers or why it cannot say. */
  async liveListing(gateway: Services, server: Server): Promise<Inspection> {
    return (await loadGateway()).liveListing(gateway, server);
  },

  /** Removes a server's saved catalogs, so that it is listed anew. */
  async dropCatalogs({ env, file }: Config, server: string): Promise<void> {
    (await import("../upstream/saved-catalog.ts")).dropCatalogs(stateFolder(env), file, server);
  },
};

export type Cli = typeof cli;
