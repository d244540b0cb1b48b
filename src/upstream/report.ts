// The servers as `serve`, `status`, the dashboard and /metrics show them.

import type { Services } from "../plugin.ts";
import type { ServerReport } from "../protocol/reports.ts";
import type { Server } from "./server.ts";

function reportOf(server: Server, views: Services["views"]): ServerReport {
  const { name, state, restarts, ranked, settings } = server;
  const { kind } = settings.launch;
  const listing = ranked[0]?.listing;
  const problem = ranked.find(({ health }) => health.problem)?.health.problem;
  const refusedHosts = [...new Set(ranked.flatMap((instance) => instance.refusedHosts ?? []))];
  return {
    name,
    state,
    kind,
    era: kind === "process" || kind === "remote" ? listing?.info.era : undefined,
    tools: listing ? views.offeredBy({ source: server, listing }).length : 0,
    running: ranked.filter((instance) => instance.state === "ready").length,
    restarts,
    isPerCaller: !server.shared,
    problem: problem?.message,
    command: problem?.command,
    reason: problem?.reason,
    problemAt: problem?.at,
    refusedHosts: refusedHosts.length > 0 ? refusedHosts : undefined,
  };
}

export function serverReports({ servers, views, config }: Services): ServerReport[] {
  const leftOut = config.disabled.map(
    ({ name, problem, reason }): ServerReport => ({
      name,
      state: problem ? "misconfigured" : "disabled",
      problem,
      reason,
    }),
  );
  return [...servers.map((server) => reportOf(server, views)), ...leftOut];
}
