import type { ServerReport, StateReport } from "../admin/reports.ts";
import { ask, askEach, nameOf, noneRunning, runningGateways } from "./running/control.ts";
import { say } from "./terminal/say.ts";

function describe({ state, problem, tools, restarts }: ServerReport): string {
  if (state !== "ready" && state !== "stopped") return problem ? `${state}: ${problem}` : state;
  const restarted = restarts ? `, restarted ${restarts === 1 ? "once" : `${restarts} times`}` : "";
  return `${state === "ready" ? state : "starts on demand"}, ${tools} ${tools === 1 ? "tool" : "tools"}${restarted}`;
}

export async function status(options: { config?: string; json?: boolean }): Promise<number> {
  const gateways = await runningGateways(options.config);
  const answers = await askEach(gateways, (gateway) => ask<StateReport>(gateway, "GET", "/api/state"));
  if (options.json) {
    const reports = answers.map(({ gateway: { pid, config, url }, answer: { servers } }) => ({
      pid,
      config,
      url,
      servers,
    }));
    say(JSON.stringify(reports, null, 2));
  } else {
    if (gateways.length === 0) throw noneRunning(options.config);
    for (const { gateway, answer } of answers) {
      say(`${nameOf(gateway)} ${gateway.url ? `at ${gateway.url}` : "on stdio"}`);
      const width = Math.max(...answer.servers.map(({ name }) => name.length));
      for (const server of answer.servers) say(`  ${server.name.padEnd(width)}  ${describe(server)}`);
      if (answer.servers.length === 0) say("  no servers");
      // A gateway of an earlier version reports neither.
      const { failure, needsRestart = [] } = answer.reload ?? {};
      if (failure) say(`  The saved config is not in use: ${failure.message}`);
      if (needsRestart.length > 0) say(`  Restart it to apply ${needsRestart.join(", ")}`);
    }
  }
  return answers.length > 0 ? 0 : 1;
}
