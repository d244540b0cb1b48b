// `switchboard check`: connects to every server, and explains what is wrong with it or with the config.

import { estimateTokenCount } from "tokenx";
import { deniable, strayDenials } from "../catalog/entries.ts";
import type { View } from "../catalog/view.ts";
import { type Config, loadForServers } from "../config/load.ts";
import { pluginKindsOf } from "../config/plugin-keys.ts";
import { hasSeveralPrincipals } from "../config/principals.ts";
import type { ServerSettings } from "../config/servers.ts";
import { withStandIn } from "../config/stand-in.ts";
import { checkExposure } from "../edge/http/server.ts";
import { LOCAL_CALLER } from "../edge/modern.ts";
import { type Gateway, runnable } from "../gateway.ts";
import { describeStray } from "../lib/globs.ts";
import { measureProcesses } from "../lib/process-sizes.ts";
import { counted, say, withProgress } from "../lib/terminal/output.ts";
import type { Check } from "../plugin.ts";
import { MANIFESTS } from "../plugins/index.ts";
import type { Definition } from "../protocol/definitions.ts";
import { messageOf, type Problem } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import type { Listing } from "../protocol/lists.ts";
import type { Instance } from "../upstream/instance.ts";
import { isolatesCallers, type Server } from "../upstream/server.ts";
import { hostWarnings, likelyFix, schemaWarnings } from "./check/advice.ts";
import { poisonWarnings } from "./check/poison.ts";
import { liveListing, loadWithoutSecrets, withGateway } from "./command-gateway.ts";

const tokens = (text: string): string => `about ${counted(estimateTokenCount(text), "token")}`;

/** Such as `61 MB` and `starts in 0.4 s`, for an instance that has just started. */
async function costsOf({ pid, startMs }: Instance): Promise<string[]> {
  const bytes = pid === undefined ? undefined : (await measureProcesses())([pid])?.bytes;
  const costs = bytes ? [`${Math.ceil(bytes / 2 ** 20)} MB`] : [];
  if (startMs === undefined) return costs;
  return [...costs, `starts in ${startMs < 995 ? `${Math.ceil(startMs)} ms` : `${(startMs / 1000).toFixed(1)} s`}`];
}

function summary({ settings }: Server, listing: Listing, offered: Definition[], costs: string[]): string {
  const { prompts, resources } = listing.lists;
  const counts = [
    counted(offered.length, "tool"),
    prompts.length > 0 && counted(prompts.length, "prompt"),
    resources.length > 0 && counted(resources.length, "resource"),
  ];
  const context = offered.map(({ json }) => json.text).join() + (listing.info.instructions ?? "");
  const kind = pluginKindsOf({ ...settings })[0]?.label;
  return [counts.filter(Boolean).join(", "), tokens(context), costs.join(", "), kind].filter(Boolean).join("; ");
}

function failureLine(name: string, problem: Problem, settings?: ServerSettings): string {
  const fix = likelyFix(problem, settings);
  const ran = problem.command ? `\n      ran: ${problem.command}` : "";
  return `FAIL  ${name}: ${problem.message}${fix ? `\n      fix: ${fix}` : ""}${ran}`;
}

/** `check` is the servers' only host and opens no port, so it must look for what only `serve` would refuse. */
function refusedByServe(config: Config): string[] {
  const refusals = runnable({ ...config, disabled: [] }, false).disabled.map(
    ({ name, problem }) => `${name}: \`serve\` leaves it out: ${problem}`,
  );
  try {
    checkExposure(config, config.listen.host);
  } catch (error) {
    refusals.push(`\`serve\` will not start: ${messageOf(error)}`);
  }
  return refusals;
}

function chosen(config: Config, names: string[]): Config {
  if (names.length === 0) return config;
  const known = [...config.servers, ...config.disabled].map(({ name }) => name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new Error(`${config.file} has no server ${unknown}; it has: ${known.join(", ") || "none"}`);
  const isChosen = ({ name }: { name: string }): boolean => names.includes(name);
  return { ...config, servers: config.servers.filter(isChosen), disabled: config.disabled.filter(isChosen) };
}

/** Prints a line for each server as it answers. Gives the tools of those that have not failed. */
async function checkServers(gateway: Gateway, checks: Check[], patienceMs: number): Promise<Map<string, Definition[]>> {
  for (const { name, problem, reason } of gateway.config.disabled)
    say(problem ? failureLine(name, { message: problem, reason }) : `off   ${name}`);
  const working = new Map<string, Definition[]>();
  await withProgress(
    gateway.servers,
    async (server) => {
      const found = await liveListing(gateway, server, patienceMs);
      const [instance] = server.ranked;
      return { found, costs: found.listing && instance ? await costsOf(instance) : [] };
    },
    (server, { found, costs }) => {
      const { name, settings } = server;
      if (!found.listing && found.problem.isExpected) {
        working.set(name, []);
        return say(`skip  ${name}: ${found.problem.message}`);
      }
      if (!found.listing) return say(failureLine(name, found.problem, settings));
      const member = { source: server, listing: found.listing };
      const [message] = checks.flatMap((one) => one.serverProblem?.(member) ?? []);
      if (message) return say(failureLine(name, { message }));
      const entries = gateway.views.offeredBy(member);
      const offered = entries.flatMap(({ target }) => target.tool?.definition ?? []);
      working.set(name, offered);
      say(`ok    ${name}: ${summary(server, found.listing, offered, costs)}`);
    },
  );
  for (const name of gateway.plugins.names) {
    const source = gateway.plugins.sources.find((one) => one.name === name);
    say(`ok    ${name}: plugin, ${counted(source?.listingFor(LOCAL_CALLER)?.lists.tools.length ?? 0, "tool")}`);
  }
  return working;
}

/** The names in a server's or a profile's `deny` that no tool has. */
function misspeltDenials({ config, views }: Gateway, { members, inventory }: View): string[] {
  const ofServers = members.flatMap((member) => {
    const { name, settings } = member.source;
    if (!settings.deny || member.listing.lists.tools[0]?.isSubstitute) return [];
    const problems = strayDenials(settings.deny, deniable(member, config.limits.nameLength));
    return problems.map((problem) => `${name}: ${problem}`);
  });
  const ofProfiles = Object.keys(config.profiles).flatMap((profile) =>
    views
      .for({ ...LOCAL_CALLER, profile })
      .strays.flatMap((stray) => describeStray(stray, inventory))
      .map((problem) => `the profile ${profile}: deny: ${problem}`),
  );
  return [...ofServers, ...ofProfiles];
}

/** A legacy server may never answer a request that comes before `initialize`. */
const ERA_TRIAL_MS = 10_000;

/** Names the servers that `serve` would copy for each caller by default, and says how to share them. */
async function checkCopies({ config, servers }: Gateway, written: Config): Promise<void> {
  // A server that uses a caller's values can never be shared. In `config`, a stand-in has filled those in.
  const personal = written.servers.flatMap(({ name, callerVariables }) => (callerVariables.length > 0 ? name : []));
  const isCopied = ({ settings, shared }: Server): boolean =>
    !!shared?.era &&
    !personal.includes(settings.name) &&
    isolatesCallers(settings, hasSeveralPrincipals(config.auth), shared.era);
  const describe = async (server: Server): Promise<string> => {
    const { name, launch, isolation } = server.settings;
    const copy = `${name}: each caller gets a ${launch.kind === "process" ? "process" : "connection"} of its own`;
    const advice = `${copy}; \`isolation: shared\` shares one, with all that it remembers`;
    if (isolation || !(await server.speaksModern(ERA_TRIAL_MS))) return advice;
    return `${advice}. It speaks both eras, so \`era: modern\` would also let callers share it, without a session`;
  };
  for (const line of await Promise.all(servers.filter(isCopied).map(describe))) say(`note  ${line}`);
}

/** Prints what each profile lists. Gives the warnings about hosts' limits. */
function checkProfiles({ config, views }: Gateway, checks: Check[]): string[] {
  const profiles = [undefined, ...Object.keys(config.profiles).filter((name) => name !== "default")];
  return profiles.flatMap((profile) => {
    const view = views.for({ ...LOCAL_CALLER, profile });
    const list = view.list("tools", "modern");
    const names = new Json(`{"tools":${list}}`).array("tools").map((tool) => String(tool?.value.name));
    const path = profile === undefined ? "/mcp" : `/mcp/${profile}`;
    say(`${path} lists ${counted(names.length, "tool")}, ${tokens(list)}`);
    for (const { profileAdvice } of checks) {
      const advice = profileAdvice?.(view, estimateTokenCount(list), tokens);
      if (advice) say(`      ${advice}`);
    }
    return hostWarnings(names).map((warning) => `${path}: ${warning}`);
  });
}

/** Loads the config as `serve` would, but needs no secret, and starts and reaches nothing. */
function checkOffline(file: string | undefined, names: string[]): number {
  const config = chosen(loadWithoutSecrets(file), names);
  say(`Checking ${config.file}`);
  for (const warning of [...config.warnings, ...refusedByServe(config)]) say(`warn  ${warning}`);
  const failed = config.disabled.flatMap(({ name, problem, reason }) =>
    problem ? failureLine(name, { message: problem, reason }) : [],
  );
  for (const line of failed) say(line);
  if (failed.length === 0)
    say(`ok    the config, with ${counted(config.servers.length, "server")}; nothing was started or reached`);
  return failed.length > 0 ? 1 : 0;
}

export async function check(
  names: string[],
  options: { config?: string; timeout: number; claims?: string; offline?: boolean },
): Promise<number> {
  if (options.offline) return checkOffline(options.config, names);
  const whole = loadForServers(options.config, names);
  const config = withStandIn(chosen(whole, names), options.claims);
  const logged: string[] = [];
  function collectWarnings(line: string): void {
    const { level, server, msg } = JSON.parse(line);
    // A server that is disabled has a line of its own.
    if (level === "warn" && !msg.startsWith("disabled")) logged.push(server ? `${server}: ${msg}` : msg);
  }

  async function run(gateway: Gateway): Promise<number> {
    say(`Checking ${config.file}`);
    const checks = await Promise.all(MANIFESTS.flatMap((manifest) => manifest.check?.() ?? []));
    const working = await checkServers(gateway, checks, options.timeout * 1000);
    await checkCopies(gateway, whole);
    const all = gateway.views.create(LOCAL_CALLER);
    const failures = [
      ...misspeltDenials(gateway, all),
      ...checks.flatMap((one) => one.failures?.(whole, gateway, all) ?? []),
    ];
    for (const probe of names.length === 0 ? await Promise.all(checks.map((one) => one.probe?.(whole))) : []) {
      if (probe?.isOk) say(`ok    ${probe.text}`);
      else if (probe) failures.push(gateway.secrets.mask(probe.text));
    }
    // With only some servers started, a profile's totals would be wrong.
    const aboutHosts = names.length === 0 ? checkProfiles(gateway, checks) : [];
    const warnings = new Set([
      ...refusedByServe(config),
      ...logged,
      ...[...working].flatMap(([name, tools]) => schemaWarnings(tools).map((warning) => `${name}: ${warning}`)),
      ...poisonWarnings(working),
      ...aboutHosts,
      ...(await Promise.all(checks.map((one) => one.warnings?.(whole, gateway, all) ?? []))).flat(),
    ]);
    for (const warning of warnings) if (!failures.includes(warning)) say(`warn  ${warning}`);
    for (const failure of failures) say(`FAIL  ${failure}`);
    const hasFailed = working.size < gateway.servers.length || gateway.config.disabled.some(({ problem }) => problem);
    return hasFailed || failures.length > 0 ? 1 : 0;
  }
  // A check makes no calls, so it must not create or open an audit log.
  const quiet = { audit: undefined, log: { level: "warn", payloads: false } } as const;
  return withGateway({ ...config, ...quiet }, run, collectWarnings);
}
