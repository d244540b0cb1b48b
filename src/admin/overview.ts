// The servers as /metrics and the dashboard report them.
import { sortTools } from "../catalog/catalog.ts";
import type { Core } from "../edge/core.ts";
import type { Principal } from "../protocol/call.ts";
import type { Instance } from "../upstream/instance.ts";
import type { State } from "../upstream/supervisor.ts";
import type { Upstream } from "../upstream/upstream.ts";

/** A server with several instances is in the first of these states that any of them is in. */
export const STATES = ["ready", "failed", "restarting", "starting", "stopped"] as const satisfies State[];

export interface ServerOverview {
  upstream: Upstream;
  /** The instance that stands for the server. One that starts for each caller may have none yet. */
  instance: Instance | undefined;
  state: State;
  running: number;
  tools: number;
}

interface Overview {
  servers: ServerOverview[];
  /** Whether the credential may know of this tool or prompt. */
  shows(name: string): boolean;
}

export function summarize(upstream: Upstream): ServerOverview {
  const { instances, settings } = upstream;
  const rank = ({ supervisor }: Instance): number => STATES.indexOf(supervisor.state);
  const [instance] = instances.toSorted((a, b) => rank(a) - rank(b));
  return {
    upstream,
    instance,
    state: instance?.supervisor.state ?? "stopped",
    running: instances.filter(({ supervisor }) => supervisor.state === "ready").length,
    tools: instance?.listing ? sortTools(settings, instance.listing).offered.length : 0,
  };
}

/** Everything, unless the credential is bound to a profile: then only what that profile shows. */
export function overview(core: Core, principal: Principal): Overview {
  const all = core.upstreams.map(summarize);
  if (principal.profile === undefined) return { servers: all, shows: () => true };
  const { members, tools, prompts } = core.views.for({ principal, profile: principal.profile });
  // A server that has never started is no member, but the profile may still name it.
  const named = core.config.profiles[principal.profile]?.servers ?? [];
  const shown = new Set([...members.map(({ upstream }) => upstream.name), ...named]);
  const entries = [...tools.values()];
  return {
    servers: all
      .filter(({ upstream }) => shown.has(upstream.name))
      .map((server) => ({ ...server, tools: entries.filter(({ upstream }) => upstream === server.upstream).length })),
    shows: (name) => tools.has(name) || prompts.has(name),
  };
}
