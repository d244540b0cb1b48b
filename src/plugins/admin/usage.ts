// The sessions of all this user's gateways, and what each server costs them.

import { hostname } from "node:os";
import { estimateTokenCount } from "tokenx";
import { stateFolder } from "../../lib/paths.ts";
import { type Measure, measureProcesses } from "../../lib/process-sizes.ts";
import type { Entry, Server } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { ask } from "./control-client.ts";
import type { Cost, GatewayReport, SessionsReport, UsageReport } from "./reports.ts";
import { type RunningGateway, runningGateways, sessionOf } from "./running-gateways.ts";
import type { Admin } from "./setup.ts";

/** A gateway whose terminal has suspended it must not hold up the others' figures. */
const ANSWER_MS = 3000;

/** The page asks every few seconds, and a list seldom changes. */
const tokenCounts = new WeakMap<readonly Entry[], number>();

const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0);

function costOf({ services, counters }: Admin, server: Server): Cost {
  const { name, ranked } = server;
  const listing = ranked[0]?.listing;
  const tools = listing ? services.views.offeredBy({ source: server, listing }) : [];
  const tokens =
    tokenCounts.get(tools) ??
    estimateTokenCount(tools.map(({ definition }) => definition.json.text).join() + (listing?.info.instructions ?? ""));
  tokenCounts.set(tools, tokens);
  const pids = ranked.flatMap(({ state, pid }) => (pid && (state === "ready" || state === "starting") ? pid : []));
  return { name, pids, calls: sum(counters.of(name).buckets), tools: tools.length, tokens };
}

export async function ownUsage(admin: Admin): Promise<UsageReport> {
  const { services, counters } = admin;
  const queue = await admin.loadQueue();
  return {
    ...sessionOf(services),
    machine: hostname(),
    bytes: process.memoryUsage.rss(),
    // The costs are worth showing while Redis is down.
    waiting: (await queue.list(false).catch(() => [])).length,
    servers: services.servers.map((server) => costOf(admin, server)),
    activity: counters.activity,
  };
}

async function usageOf(gateway: RunningGateway): Promise<GatewayReport> {
  const { pid, config, startedAt, url } = gateway;
  const usage = await ask<UsageReport>(gateway, "GET", "/api/usage", ANSWER_MS).catch((error) => ({
    servers: [],
    problem: messageOf(error),
  }));
  return { pid, config, startedAt, url, isThis: false, ...usage };
}

function totalsOf(gateways: GatewayReport[], measure: Measure): SessionsReport["servers"] {
  const all = gateways.flatMap(({ servers }) => servers);
  return [...new Set(all.map(({ name }) => name))].map((name) => {
    const costs = all.filter((cost) => cost.name === name);
    const pids = [...new Set(costs.flatMap((cost) => (cost.footprint ? cost.pids : [])))];
    return {
      name,
      gateways: costs.length,
      pids,
      footprint: costs.some(({ footprint }) => footprint) ? measure(pids) : undefined,
      calls: sum(costs.map(({ calls }) => calls)),
      tools: Math.max(...costs.map(({ tools }) => tools)),
      tokens: Math.max(...costs.map(({ tokens }) => tokens)),
    };
  });
}

export async function sessionsReport(admin: Admin): Promise<SessionsReport> {
  const { config, origin } = admin.services;
  // A program that embeds the gateway has no control socket, and its admins are not shown its user's other work.
  const running = admin.hasControlSocket ? await runningGateways(stateFolder(config.env)) : [];
  const others = running.filter(({ token }) => token !== admin.token);
  const [measure, ...reports] = await Promise.all([measureProcesses(), ...others.map(usageOf)]);
  const self = { pid: process.pid, config: config.file, startedAt: Math.round(performance.timeOrigin), isThis: true };
  reports.push({ ...self, url: origin ? `${origin}/mcp` : undefined, ...(await ownUsage(admin)) });
  for (const { machine, servers } of reports)
    if (machine === hostname()) for (const cost of servers) cost.footprint = measure(cost.pids);
  return { gateways: reports.sort((a, b) => a.startedAt - b.startedAt), servers: totalsOf(reports, measure) };
}
