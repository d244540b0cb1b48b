// Decides which calls the cache may answer, and tells it of every call that may write to a server.
// Every call runs this file. The cache itself is loaded only for a config or a server that makes use of it.

import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lazy } from "../../lib/lazy.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Call, Entry, Handler, Reply, Setup, Source } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { quote } from "../../protocol/json.ts";
import type { Cache } from "./cache.ts";
import type { CacheRule } from "./index.ts";

const FINAL_TASK_STATUSES: unknown[] = ["completed", "failed", "cancelled"];

/** A tool's own rule, or else its server's if the tool only reads. */
const ruleOf = ({ settings, definition, source }: Entry): CacheRule | undefined =>
  (settings?.cache ?? (definition.readOnly && !definition.isSubstitute && source.settings.cache)) || undefined;

/** What was seen of the markers holds for this long, so that a busy gateway seldom looks at the disk. */
const SEEN_MS = 2;

interface Seen {
  files: string[];
  absentAt: number;
  readAt: number;
  text?: string;
  /** Set until every gateway must have noticed this `text`. */
  settling?: Promise<string> | undefined;
}

/**
 * Tells the gateways of one state folder of each other's writes. One that caches a server's results puts a marker file
 * with a random text there, and stores that text with them. A write removes the file. Whoever finds the markers new, or
 * removes them, waits until what the others have seen has run out. `readMarkers` in storage.ts is the cache's half.
 */
export class Markers {
  readonly seenMs = SEEN_MS;
  #folder: string;
  #seen = new WeakMap<object, Seen>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Gives a promise only if some gateway had cached results. */
  remove(source: Source): Promise<void> | undefined {
    const seen = this.of(source);
    const now = performance.now();
    if (now - seen.absentAt < SEEN_MS) return undefined;
    const found = seen.files.filter(existsSync);
    seen.absentAt = now;
    if (found.length === 0) return undefined;
    try {
      for (const file of found) rmSync(file, { force: true });
    } catch {
      // A state folder that cannot be changed must not fail the call. The others' results then end with their `ttl`.
    }
    return sleep(2 * SEEN_MS);
  }

  /** Two configs may give one server other names, or reach it with other settings, so it has a marker for either. */
  of({ name, settings }: Source): Seen {
    let seen = this.#seen.get(settings);
    if (seen) return seen;
    const { launch } = settings;
    const address =
      launch?.kind === "process" ? quote([launch.command, launch.args]) : launch && "url" in launch && launch.url;
    const files = [`name ${name}`, address || []].flat().map((key) => join(this.#folder, digest(key).slice(0, 32)));
    seen = { files, absentAt: -Infinity, readAt: -Infinity };
    this.#seen.set(settings, seen);
    return seen;
  }
}

export const setup: Setup = async (gateway, { servers, limits, env }) => {
  const { store } = gateway.services;
  /** The servers whose generation the cache has read since it last changed. */
  const watched = gateway.keep("watched servers", () => new Set<string>());
  const markers = gateway.keep("cache markers", () => new Markers(join(stateFolder(env), "cached")));
  const loadCache = gateway.keep("cache", () =>
    lazy(async () => new (await import("./cache.ts")).Cache(store, limits.cacheSize, watched, markers)),
  );
  const hasRules = servers.some(({ cache, tools }) => cache || Object.values(tools).some((tool) => tool.cache));
  const loaded = hasRules ? await loadCache() : undefined;
  const withCache = (use: (cache: Cache) => Promise<Reply>): Promise<Reply> =>
    loaded ? use(loaded) : loadCache().then(use);

  /** A result is served only where plugins edit replies in the same way, also across replicas and restarts. */
  const instanceOf = ({ context: { route } }: Call, isShared = false): string =>
    gateway
      .hooks("tag")
      .reduce(
        (key, tagOf) => `${key} ${tagOf(route.source)}`.trimEnd(),
        (isShared && route.lease.sharedKey) || route.lease.key,
      );

  /** Ends the results of this server that may be cached: here, by a replica, or by a gateway on this machine. */
  function outdate(source: Source): Promise<unknown> | undefined {
    const isCachedHere = watched.delete(source.name) || store.replicas !== undefined;
    const [own, others] = [isCachedHere ? store.advance(source.name) : undefined, markers.remove(source)];
    return own || others ? Promise.all([own, others]) : undefined;
  }

  /** A read that overlaps a write may see either state, so results are outdated both before and after. */
  async function write(call: Call, source: Source, next: Handler): Promise<Reply> {
    const before = outdate(source);
    if (before) await before;
    try {
      return await next(call);
    } finally {
      const after = outdate(source);
      if (after) await after;
    }
  }

  /** A task goes on writing after the call that began it has ended. */
  async function pollTask(call: Call, source: Source, next: Handler): Promise<Reply> {
    const reply = await next(call);
    if (FINAL_TASK_STATUSES.includes(reply.body.value.status)) await outdate(source);
    return reply;
  }

  gateway.hook("lateWrite", (source) => void markers.remove(source));
  gateway.hook("isCached", (entry) => ruleOf(entry) !== undefined);
  gateway.hook("cache", (next) => (call) => {
    const { entry, source, lease } = call.context.route;
    if (source.isOwn) return next(call);
    if (call.method === "tools/call") {
      const rule = entry && ruleOf(entry);
      if (rule) {
        const others = gateway.hooks("readsFrom").flatMap((readsFrom) => readsFrom(entry));
        return withCache((cache) => cache.callTool(call, instanceOf(call, rule.shared), rule, others, next));
      }
      return entry?.definition.readOnly ? next(call) : write(call, source, next);
    }
    if (call.method === "tasks/get") return pollTask(call, source, next);
    // Only a modern server says for how long a resource or a skill may be cached.
    const hasHints = (call.method === "resources/read" || call.method === "skills/get") && lease.era === "modern";
    return hasHints ? withCache((cache) => cache.readResource(call, instanceOf(call), next)) : next(call);
  });
};
