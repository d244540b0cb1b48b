import type { OwnTools } from "./catalog/own-tools.ts";
import { Views } from "./catalog/views.ts";
import type { Config } from "./config/load.ts";
import { namedPrincipals } from "./config/principals.ts";
import type { Profile } from "./config/schema.ts";
import { childEnv, type ServerSettings } from "./config/servers.ts";
import type { UpstreamOptions } from "./upstream/options.ts";
import { Upstream } from "./upstream/upstream.ts";

/** A config with its servers running. A reload builds a new one, swaps it in, and drains what the old one alone used. */
export interface Runtime {
  config: Config;
  upstreams: Upstream[];
  views: Views;
  hasSeveralPrincipals: boolean;
  /** Whether the config has a rule or a fixed argument. */
  hasRules: boolean;
}

/** Leaves out, with the reason, each server whose settings cannot work in this gateway. */
export function runnable(config: Config, hasOneHost: boolean): Config {
  const sharesRoots = ({ roots, isolation }: ServerSettings): boolean =>
    roots === "host" && isolation !== "client" && !hasOneHost;
  const problem =
    "roots: host needs isolation: client or the stdio command, or one host's folders would be open to all";
  const unusable = config.servers.filter(sharesRoots).map(({ name }) => ({ name, problem }));
  return {
    ...config,
    servers: config.servers.filter((server) => !sharesRoots(server)),
    disabled: [...config.disabled, ...unusable],
  };
}

/** Starts the config's servers, but for those that `running` already has with the same settings. */
export function buildRuntime(
  config: Config,
  options: UpstreamOptions,
  running: Upstream[],
  ownTools: (profile: Profile) => OwnTools[],
): Runtime {
  const env = childEnv(config.env);
  const principals = namedPrincipals(config);
  const byName = new Map(running.map((upstream) => [upstream.name, upstream]));
  const upstreams = config.servers.map((settings) => {
    const old = byName.get(settings.name);
    const isUnchanged =
      old?.settings.fingerprint === settings.fingerprint && JSON.stringify(old.env) === JSON.stringify(env);
    if (!isUnchanged) return new Upstream(settings, env, options, old?.shared?.listing);
    old.update(settings);
    old.keepOnly(principals);
    return old;
  });
  const hasSeveralPrincipals = config.auth?.jwt !== undefined || principals.length > 1;
  const hasRules =
    config.rules.length > 0 || config.servers.some(({ tools }) => Object.values(tools).some((tool) => tool.arguments));
  return { config, upstreams, hasSeveralPrincipals, hasRules, views: new Views(config, upstreams, ownTools) };
}
