import { sortTools } from "../catalog/catalog.ts";
import { type Config, loadForServers } from "../config/load.ts";
import { checkExposure } from "../edge/http/guard.ts";
import { LOCAL_CALLER } from "../edge/local.ts";
import { messageOf } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import type { Problem } from "../protocol/reasons.ts";
import { runnable } from "../runtime.ts";
import type { Definition } from "../upstream/lists/definitions.ts";
import type { Listing } from "../upstream/lists/listing.ts";
import type { Upstream } from "../upstream/upstream.ts";
import { hostWarnings, likelyFix } from "./check/advice.ts";
import { poisonWarnings } from "./check/poison.ts";
import { ruleWarnings } from "./check/rules.ts";
import { schemaWarnings } from "./check/schemas.ts";
import { profileCost, tokens } from "./check/tokens.ts";
import { withGateway } from "./running/lifetime.ts";
import { liveListing } from "./running/live-listing.ts";
import { printable } from "./terminal/printable.ts";
import { progress } from "./terminal/progress.ts";

const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function summary({ settings }: Upstream, listing: Listing): string {
  const { offered } = sortTools(settings, listing);
  const { prompts, resources } = listing.lists;
  const context = offered.map(({ json }) => json.text).join() + (listing.greeting.instructions ?? "");
  const counts = [count(offered.length, "tool"), count(prompts.length, "prompt"), count(resources.length, "resource")];
  return `${counts.filter((text, at) => at === 0 || !text.startsWith("0")).join(", ")}; ${tokens(context)}; ${listing.greeting.era} era`;
}

/** This command is the servers' only host and opens no port, so it meets none of what only `serve` refuses. */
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

export function check(names: string[], options: { config?: string; timeout: number }): Promise<number> {
  const loaded = chosen(loadForServers(options.config, names), names);
  const config: Config = { ...loaded, audit: undefined, log: { level: "warn", payloads: false } };
  const warnings = new Set(refusedByServe(config));
  const collect = (line: string): void => {
    const { level, server, msg } = JSON.parse(line);
    if (level === "warn" && !msg.startsWith("disabled")) warnings.add(server ? `${server}: ${msg}` : msg);
  };

  return withGateway(
    config,
    async (gateway) => {
      const waiting = new Set(gateway.upstreams.map(({ name }) => name));
      const line = progress(waiting);
      const say = (text: string): void => {
        line.clear();
        process.stdout.write(`${printable(text)}\n`);
      };
      const offered = new Map<string, Definition[]>();
      let failures = 0;
      const fail = (name: string, problem: Problem, upstream?: Upstream): void => {
        const fix = likelyFix(problem, upstream?.settings);
        failures++;
        say(`FAIL  ${name}: ${problem.message}${fix ? `\n      fix: ${fix}` : ""}`);
      };

      say(`Checking ${config.file}`);
      for (const { name, problem, reason } of gateway.config.disabled)
        problem ? fail(name, { message: problem, reason }) : say(`off   ${name}`);
      await Promise.all(
        gateway.upstreams.map(async (upstream) => {
          const found = await liveListing(gateway, upstream, options.timeout * 1000);
          waiting.delete(upstream.name);
          if (!found.listing) return fail(upstream.name, found.problem, upstream);
          const tools = sortTools(upstream.settings, found.listing).offered;
          offered.set(upstream.name, tools);
          for (const warning of schemaWarnings(tools)) warnings.add(`${upstream.name}: ${warning}`);
          say(`ok    ${upstream.name}: ${summary(upstream, found.listing)}`);
        }),
      );
      line.stop();
      for (const warning of poisonWarnings(offered)) warnings.add(warning);

      const profiles = [undefined, ...Object.keys(config.profiles).filter((name) => name !== "default")];
      // With only some servers started, a profile's totals would be wrong.
      for (const profile of names.length === 0 ? profiles : []) {
        const view = gateway.views.for({ ...LOCAL_CALLER, profile });
        const list = view.list("tools", "modern");
        const names = new Json(`{"tools":${list}}`).array("tools").map((tool) => String(tool?.value.name));
        const path = profile === undefined ? "/mcp" : `/mcp/${profile}`;
        say(`${path} lists ${count(names.length, "tool")}, ${profileCost(view, list)}`);
        for (const warning of hostWarnings(names)) warnings.add(`${path}: ${warning}`);
      }
      for (const warning of ruleWarnings(loaded, gateway.upstreams)) warnings.add(warning);
      for (const warning of warnings) say(`warn  ${warning}`);
      return failures > 0 ? 1 : 0;
    },
    collect,
  );
}
