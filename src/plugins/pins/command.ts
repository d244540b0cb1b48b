import { join } from "node:path";
import { say, withProgress } from "../../lib/terminal/output.ts";
import type { Cli, Config, Services } from "../../plugin.ts";
import type { Definition } from "../../protocol/definitions.ts";
import { dig } from "../../protocol/json.ts";
import type { Listing } from "../../protocol/lists.ts";
import { howToDrop, keyOf, type Lock, leftovers, lockText, type Pinned, pinsOf, readLock } from "./lock.ts";
import { asListed, differences } from "./pins.ts";

/** What a person must read before trusting the new definitions, one line each. */
function changes(before: Pinned | undefined, after: Pinned): string[] {
  if (!before) return Object.keys(after).map((name) => `+ ${name}`);
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((name) => {
    const [old, current] = [asListed(dig(before, name)), dig(after, name)];
    if (current === undefined) return [`- ${name}`];
    const lines = differences(old ?? { name }, current).flatMap(({ path, before, after }) => [
      ...(before === undefined ? [] : [`    - ${path}: ${JSON.stringify(before)}`]),
      ...(after === undefined ? [] : [`    + ${path}: ${JSON.stringify(after)}`]),
    ]);
    return lines.length === 0 ? [] : [`${old === undefined ? "+" : "~"} ${name}`, ...lines];
  });
}

const pinned = (list: Definition[]): Pinned =>
  Object.fromEntries(list.map(({ id, json }) => [id, JSON.parse(json.text)]));

/** Shows how a server's tools and skills differ from its pins, and puts them in `lock`. Says whether they did differ. */
function review(lock: Lock, name: string, { lists }: Listing, config: Config): boolean {
  const [tools, skills] = [pinned(lists.tools), pinned(lists.skills)];
  const before = pinsOf(lock, name, config);
  const lines = [...changes(before?.tools, tools), ...changes(before?.skills, skills)];
  if (before && lines.length === 0) {
    say(`${name}: unchanged`);
    return false;
  }
  say([`${name}: ${before ? "changed" : "new"}`, ...lines].join("\n  "));
  lock.set(keyOf(name, config), lists.skills.length > 0 ? { tools, skills } : { tools });
  return true;
}

export function pin(
  cli: Cli,
  names: string[],
  options: { config?: string; check?: boolean; claims?: string },
): Promise<number> {
  const config = cli.withStandIn(cli.loadForServers(options.config, names), options.claims);
  const unknown = names.find((name) => !config.servers.some((server) => server.name === name));
  if (unknown !== undefined) throw new Error(`there is no enabled server ${unknown} in ${config.file}`);
  const isChosen = ({ name }: { name: string }): boolean => names.length === 0 || names.includes(name);

  const run = async (gateway: Services): Promise<number> => {
    const inspections = await withProgress(
      gateway.servers,
      async (server) => [server.name, await cli.liveListing(gateway, server)] as const,
    );
    const file = join(config.folder, "gateway.lock");
    for (const { name, problem } of config.disabled.filter(isChosen))
      if (problem) inspections.push([name, { problem: { message: problem } }]);
    // Read only now, so that what another `pin` wrote during the wait is kept.
    const lock = readLock(file);
    let hasChanged = false;
    for (const [name, found] of inspections) {
      if (!found.listing) say(`${name}: left as it was: ${found.problem.message}`);
      else if (review(lock, name, found.listing, config)) hasChanged = true;
    }
    const listed = new Map(inspections.map(([name, { listing }]) => [name, listing?.lists.tools ?? []]));
    for (const warning of cli.poisonWarnings(listed)) say(`warn  ${warning}`);
    if (hasChanged && !options.check) {
      await cli.writeText(file, lockText(lock));
      say(`Wrote ${file}`);
    }
    const left = leftovers(lock, config);
    if (left.length > 0)
      say(
        `warn  the config lacks ${left.join(", ")}, so any server that is not pinned is withheld; run ${howToDrop(left)}`,
      );
    const hasFailed = inspections.some(([, { listing }]) => !listing);
    return hasFailed || (hasChanged && options.check) ? 1 : 0;
  };
  const servers = config.servers.filter(isChosen);
  // Pinning makes no calls, so it needs neither Redis nor the audit log. Those keys belong to other plugins.
  const unneeded = { redis: undefined, audit: undefined };
  return cli.withGateway({ ...config, ...unneeded, servers }, run, () => {});
}
