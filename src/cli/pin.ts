import { loadForServers } from "../config/load.ts";
import { lockText, type PinnedTools, readLock } from "../config/lock.ts";
import { writeText } from "../hosts/text-file.ts";
import { dig } from "../protocol/json.ts";
import { asListed, differences } from "../upstream/lists/pins.ts";
import { poisonWarnings } from "./check/poison.ts";
import { withGateway } from "./running/lifetime.ts";
import { liveListing } from "./running/live-listing.ts";
import { progress } from "./terminal/progress.ts";
import { say } from "./terminal/say.ts";

/** What a person must read before trusting the new definitions, one line each. */
function changes(before: PinnedTools | undefined, after: PinnedTools): string[] {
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

export function pin(names: string[], options: { config?: string; check?: boolean }): Promise<number> {
  const config = loadForServers(options.config, names);
  const unknown = names.find((name) => !config.servers.some((server) => server.name === name));
  if (unknown !== undefined) throw new Error(`there is no enabled server ${unknown} in ${config.file}`);
  const isChosen = ({ name }: { name: string }): boolean => names.length === 0 || names.includes(name);

  return withGateway(
    { ...config, servers: config.servers.filter(isChosen), redis: undefined, audit: undefined },
    async (gateway) => {
      const waiting = new Set(gateway.upstreams.map(({ name }) => name));
      const line = progress(waiting);
      const listings = await Promise.all(
        gateway.upstreams.map(async (upstream) => {
          const found = await liveListing(gateway, upstream);
          waiting.delete(upstream.name);
          return [upstream.name, found] as const;
        }),
      );
      line.stop();
      // Read only now, so that what another `pin` wrote during the wait is kept.
      const lock = readLock(config.lockFile);
      const unusable = config.disabled
        .filter(isChosen)
        .flatMap(({ name, problem }) =>
          problem ? [[name, { problem: { message: problem }, listing: undefined }] as const] : [],
        );
      let [hasChanged, hasFailed] = [false, false];
      for (const [name, found] of [...listings, ...unusable]) {
        if (!found.listing) {
          hasFailed = true;
          say(`${name}: left as it was: ${found.problem.message}`);
          continue;
        }
        const tools = Object.fromEntries(found.listing.lists.tools.map(({ id, json }) => [id, JSON.parse(json.text)]));
        const lines = changes(lock.get(name), tools);
        const isSame = lock.has(name) && lines.length === 0;
        say([`${name}: ${isSame ? "unchanged" : lock.has(name) ? "changed" : "new"}`, ...lines].join("\n  "));
        if (!isSame) lock.set(name, tools);
        hasChanged ||= !isSame;
      }
      const listed = new Map(listings.map(([name, { listing }]) => [name, listing?.lists.tools ?? []]));
      for (const warning of poisonWarnings(listed)) say(`warn  ${warning}`);
      if (hasChanged && !options.check) {
        writeText(config.lockFile, lockText(lock));
        say(`Wrote ${config.lockFile}`);
      }
      return hasFailed || (hasChanged && options.check) ? 1 : 0;
    },
    () => {},
  );
}
