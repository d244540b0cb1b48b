// gateway.lock: the tools and skills that `switchboard pin` has recorded, by server and by name or URI.

import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { z } from "zod";
import { inMainCheckout } from "../../lib/repository.ts";
import type { Config, ServerSettings } from "../../plugin.ts";
import { dig } from "../../protocol/json.ts";

const LOCK_VERSION = 1;

const definitions = z.record(z.string(), z.unknown());
const pinsSchema = z.object({ tools: definitions, skills: definitions.optional() });
const lockSchema = z.object({
  version: z.literal(LOCK_VERSION),
  servers: z.record(z.string(), pinsSchema),
});

export type Pinned = z.output<typeof definitions>;
export type Pins = z.output<typeof pinsSchema>;
export type Lock = Map<string, Pins>;

/** A lock that cannot be read is an error: going on without it would offer what it withholds. */
export function readLock(file: string): Lock {
  if (!existsSync(file)) return new Map();
  let value: unknown;
  try {
    value = JSON.parse(new TextDecoder().decode(readFileSync(file)));
    return new Map(Object.entries(lockSchema.parse(value).servers));
  } catch (cause) {
    const isNewer = Number(dig(value, "version")) > LOCK_VERSION;
    const why = isNewer
      ? "it was written by a newer Switchboard; upgrade"
      : "it is damaged; restore it, or delete it and run `switchboard pin`";
    throw new Error(`${file}:1: ${why}`, { cause });
  }
}

export function lockText(lock: Lock): string {
  const servers = Object.fromEntries(lock);
  return `${JSON.stringify({ version: LOCK_VERSION, servers }, null, 2)}\n`;
}

/** Begins the key of a project's server, which has pins apart from the user's server of that name. */
const OF_PROJECT = "project:";

/** The key under which `pin` records a server. */
export const keyOf = (server: string, { project }: Config): string =>
  project?.servers.includes(server) ? `${OF_PROJECT}${inMainCheckout(dirname(project.file))}:${server}` : server;

/** Until it has been pinned itself, a project's server is held to the pins of the server that it replaces. */
export const pinsOf = (lock: Lock, server: string, config: Config): Pins | undefined =>
  lock.get(keyOf(server, config)) ?? lock.get(server);

/** The user's servers that the lock holds and the config lacks. */
export const leftovers = (lock: Lock, { declaredServers }: Config): string[] =>
  [...lock.keys()].filter((held) => !held.startsWith(OF_PROJECT) && !declaredServers.some(({ name }) => name === held));

export const howToDrop = (left: string[]): string => left.map((name) => `\`switchboard remove ${name}\``).join(" and ");

/** Gives each server its pins. */
export function applyLock(file: string, config: Config, servers: ServerSettings[]): void {
  const lock = readLock(file);
  const left = leftovers(lock, config);
  for (const server of servers) {
    server.pins = pinsOf(lock, server.name, config);
    if (server.pins || left.length === 0) continue;
    // This may be a pinned server under a new name.
    server.withheld =
      `it is withheld, as gateway.lock does not hold it, but holds ${left.join(", ")}, which the config lacks. ` +
      `If it was renamed, review it with \`switchboard pin ${server.name}\`. To drop the old pins, run ${howToDrop(left)}`;
    server.deny = ["*"];
    config.warnings.push(`${server.name}: ${server.withheld}`);
  }
}

/** Says what it did, if the lock held that server. */
export function dropPins(
  file: string,
  server: string,
  write: (file: string, text: string) => void,
): string | undefined {
  const lock = readLock(file);
  if (!lock.delete(server)) return undefined;
  write(file, lockText(lock));
  return `Dropped the pins of ${server} from ${file}`;
}
