import { sortTools } from "../catalog/catalog.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { LOCAL_CALLER } from "../edge/local.ts";
import { Json } from "../protocol/json.ts";
import type { Listing } from "../upstream/listing.ts";
import type { Upstream } from "../upstream/upstream.ts";
import { hostWarnings, likelyFix } from "./advice.ts";
import { withGateway } from "./lifetime.ts";
import { printable } from "./printable.ts";
import { survey } from "./survey.ts";

/** A fair average for JSON and English over common tokenizers. */
const BYTES_PER_TOKEN = 4;
const PROGRESS_MS = { terminal: 250, elsewhere: 5000 };

const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const tokens = (text: string): string =>
  `about ${count(Math.round(Buffer.byteLength(text) / BYTES_PER_TOKEN), "token")}`;

function summary({ settings }: Upstream, listing: Listing): string {
  const { offered } = sortTools(settings, listing);
  const { prompts, resources } = listing.lists;
  const context = offered.map(({ json }) => json.text).join() + (listing.greeting.instructions ?? "");
  const counts = [count(offered.length, "tool"), count(prompts.length, "prompt"), count(resources.length, "resource")];
  return `${counts.filter((text, at) => at === 0 || !text.startsWith("0")).join(", ")}; ${tokens(context)}; ${listing.greeting.era} era`;
}

const strayToolSettings = ({ settings }: Upstream, { lists }: Listing): string[] =>
  Object.keys(settings.tools)
    .filter((name) => !lists.tools.some(({ id }) => id === name))
    .map((name) => `${settings.name}: it has no tool ${name}, which the config has settings for`);

/** Shows which servers are still awaited, on one line that a terminal rewrites. */
function progress(waiting: Set<string>): { clear(): void; stop(): void } {
  const { isTTY, columns } = process.stderr;
  const startedAt = performance.now();
  const clear = (): void => void (isTTY && process.stderr.write("\r\x1b[K"));
  const timer = setInterval(
    () => {
      const text = printable(
        `${Math.round((performance.now() - startedAt) / 1000)} s: waiting for ${[...waiting].join(", ")}`,
      );
      clear();
      process.stderr.write(isTTY ? text.slice(0, columns - 1) : `${text}\n`);
    },
    isTTY ? PROGRESS_MS.terminal : PROGRESS_MS.elsewhere,
  );
  return { clear, stop: () => clearInterval(timer) };
}

export function check(options: { config?: string; timeout: number }): Promise<number> {
  const loaded = loadConfig(options.config);
  const config: Config = { ...loaded, audit: undefined, log: { level: "warn", payloads: false } };
  const warnings = new Set<string>();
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
      let failures = 0;
      const fail = (name: string, problem: string, upstream?: Upstream): void => {
        const fix = likelyFix(problem, upstream?.settings);
        failures++;
        say(`FAIL  ${name}: ${problem}${fix ? `\n      fix: ${fix}` : ""}`);
      };

      say(`Checking ${config.file}`);
      for (const { name, problem } of gateway.config.disabled) problem ? fail(name, problem) : say(`off   ${name}`);
      await Promise.all(
        gateway.upstreams.map(async (upstream) => {
          const found = await survey(gateway, upstream, options.timeout * 1000);
          waiting.delete(upstream.name);
          if (!found.listing) return fail(upstream.name, found.problem, upstream);
          say(`ok    ${upstream.name}: ${summary(upstream, found.listing)}`);
          for (const warning of strayToolSettings(upstream, found.listing)) warnings.add(warning);
        }),
      );
      line.stop();

      for (const profile of [undefined, ...Object.keys(config.profiles).filter((name) => name !== "default")]) {
        const list = gateway.views.for({ ...LOCAL_CALLER, profile }).list("tools", "modern");
        const names = new Json(`{"tools":${list}}`).array("tools").map((tool) => String(tool?.value.name));
        const path = profile === undefined ? "/mcp" : `/mcp/${profile}`;
        say(`${path} lists ${count(names.length, "tool")}, ${tokens(list)}`);
        for (const warning of hostWarnings(names)) warnings.add(`${path}: ${warning}`);
      }
      for (const warning of warnings) say(`warn  ${warning}`);
      return failures > 0 ? 1 : 0;
    },
    collect,
  );
}
