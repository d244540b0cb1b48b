import { randomUUID } from "node:crypto";
import type { View } from "../catalog/view.ts";
import type { Core } from "../edge/core.ts";
import { PRODUCT } from "../product.ts";
import type { Principal } from "../protocol/call.ts";
import { type Activity, INTERVAL_MS } from "./activity.ts";
import { type ServerOverview, summarize } from "./overview.ts";
import type { ServerReport, StateReport } from "./reports.ts";

const viewIds = new WeakMap<View, string>();

/** Any reload or change of a list replaces every view, so one view's identity tells when to list tools again. */
function identify(view: View): string {
  const id = viewIds.get(view) ?? randomUUID();
  viewIds.set(view, id);
  return id;
}

const report = ({ upstream, instance, state, running, tools }: ServerOverview): ServerReport => ({
  name: upstream.name,
  state,
  kind: upstream.settings.launch.kind,
  era: instance?.listing?.greeting.era,
  tools,
  running,
  restarts: upstream.instances.reduce((sum, { supervisor }) => sum + supervisor.restarts, 0),
  problem: [instance, ...upstream.instances].find((one) => one?.supervisor.problem)?.supervisor.problem,
});

/** All that the page shows live. */
export function stateReport(core: Core, activity: Activity, principal: Principal): StateReport {
  const { config, secrets } = core;
  const leftOut = config.disabled.map(
    ({ name, problem }): ServerReport => ({ name, problem, state: problem ? "misconfigured" : "disabled" }),
  );
  return {
    version: PRODUCT.version,
    needsKey: config.auth !== undefined,
    profiles: ["", ...Object.keys(config.profiles).filter((name) => name !== "default")],
    catalog: identify(core.views.for({ principal })),
    servers: [...core.upstreams.map(summarize).map(report), ...leftOut],
    calls: activity.calls.map((call) => ({ ...call, subject: call.subject && secrets.mask(call.subject) })),
    intervals: activity.intervals,
    intervalMs: INTERVAL_MS,
  };
}
