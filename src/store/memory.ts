import { LRUCache } from "lru-cache";
import { MOST_CACHE_BYTES } from "../memory/heap.ts";
import { textBytes } from "../protocol/weight.ts";
import type { CachedResult, Results, Store, Table } from "./store.ts";

/** What an entry costs beyond its key and text. */
const ENTRY_BYTES = 200;
const MOST_WINDOWS = 100_000;

/** A slice of a string keeps the whole alive, such as the request that a key was cut from. */
const detach = (text: string): string => structuredClone(text);

function memoryTable(): Table {
  const texts = new Map<string, string>();
  return {
    get: (key) => texts.get(key) ?? null,
    all: () => [...texts],
    swap(key, from, to) {
      if ((texts.get(key) ?? null) !== from) return false;
      if (to === null) texts.delete(key);
      else texts.set(key, to);
      return true;
    },
  };
}

export function memoryStore(cacheBytes: number): Store {
  const cache = new LRUCache<string, CachedResult>({
    maxSize: Math.max(Math.min(cacheBytes, MOST_CACHE_BYTES), 1),
    // Reading the clock is cheaper than the timer that would save a reading.
    ttlResolution: 0,
    sizeCalculation: ({ text }, key) => textBytes(text) + key.length + ENTRY_BYTES,
  });
  const results: Results = {
    get: (key) => cache.get(key),
    set: (key, result, keepMs) =>
      void cache.set(detach(key), { ...result, text: detach(result.text) }, { ttl: keepMs }),
  };
  const generations = new Map<string, number>();
  const windows = new LRUCache<string, { calls: number; endsAt: number }>({
    maxSize: MOST_WINDOWS,
    sizeCalculation: () => 1,
  });
  /** Until when each key is claimed. None may be evicted before that, or it could be claimed again. */
  const claims = new Map<string, number>();

  return {
    results,
    localResults: results,
    approvals: memoryTable(),
    generation: (server) => String(generations.get(server) ?? 0),
    advance: (server) => void generations.set(server, (generations.get(server) ?? 0) + 1),
    count(key, windowMs) {
      const now = performance.now();
      let window = windows.get(key);
      if (!window || window.endsAt <= now) {
        window = { calls: 0, endsAt: now + windowMs };
        windows.set(key, window);
      }
      return { calls: ++window.calls, resetMs: window.endsAt - now };
    },
    claim(key, keepMs) {
      const now = Date.now();
      for (const [old, until] of claims) {
        if (until > now) break;
        claims.delete(old);
      }
      if ((claims.get(key) ?? 0) > now) return false;
      claims.set(key, now + keepMs);
      return true;
    },
    close: async () => cache.clear(),
  };
}
