// Where cached results are kept: in this process, or in the store that replicas share.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { MAX_CACHE_BYTES, TINY_BYTES } from "../../lib/memory.ts";
import type { Source } from "../../plugin.ts";
import { RESULT_COPIES, textBytes, weigh } from "../../protocol/bounds.ts";
import type { Era } from "../../protocol/eras.ts";
import { dig } from "../../protocol/json.ts";
import { replaceFile } from "../../store/files.ts";
import type { Eventually, Replicas, Store } from "../../store/store.ts";
import { decodeValue, encodeValue, reserveHeap } from "../../store/store.ts";
import type { Markers } from "./setup.ts";

export interface CachedResult {
  text: string;
  era: Era;
  /** The server's generation when the call began. */
  generation: string;
  /** When the call began and when its result came, on the wall clock. */
  askedAt: number;
  storedAt: number;
  /** How long it is fresh, if the server said so and not the config. */
  ttlMs?: number;
  /** The child process that gave it, if other replicas may read it. */
  process?: string;
}

export interface ResultStorage {
  get(key: string): Eventually<CachedResult | undefined>;
  set(key: string, result: CachedResult, ttlMs: number): Eventually<void>;
}

/** What an entry costs beyond its key and text. */
const ENTRY_BYTES = 200;
/** A longer value would hold up other calls' commands to the store. */
const MAX_SHARED_LENGTH = 8 * 2 ** 20;
/** Beside its usual copies, a result that is being stored is held as a value and as a command. */
const STORING_COPIES = RESULT_COPIES + 2;

/** Holds objects and not a `Kv`'s texts, so that a hit needs no parsing. */
export function localStorage(maxBytes: number): ResultStorage {
  const cache = new LRUCache<string, CachedResult>({
    maxSize: Math.max(Math.min(maxBytes, MAX_CACHE_BYTES), 1),
    // By default the library caches the time with a timer, which costs more than reading the clock.
    ttlResolution: 0,
    sizeCalculation: ({ text }, key) => textBytes(text) + key.length + ENTRY_BYTES,
  });
  return {
    get: (key) => cache.get(key),
    // The strings are copied, as a slice would keep alive the whole message that it was cut from.
    set: (key, result, ttl) =>
      void cache.set(structuredClone(key), { ...result, text: structuredClone(result.text) }, { ttl }),
  };
}

/** When memory is short a result is not stored, which only costs a miss. */
export function sharedStorage(store: Store, maxBytes: number): ResultStorage {
  const kv = store.kv({ name: "result", policy: "cache", maxBytes });
  return {
    get: async (key) => decodeValue(await kv.get(key)),
    async set(key, result, ttlMs) {
      const reservation = result.text.length <= MAX_SHARED_LENGTH && reserveHeap(weigh(result.text, STORING_COPIES));
      if (reservation) await kv.set(key, encodeValue(result), ttlMs).finally(() => reservation.release());
    },
  };
}

/** Whether the child process that gave a result still runs. The result is held meanwhile, so a large one needs room. */
export async function isFromLiveProcess({ text, process }: CachedResult, replicas: Replicas): Promise<boolean> {
  if (process === undefined) return false;
  if (text.length <= TINY_BYTES) return replicas.isAlive(process);
  const reservation = reserveHeap(textBytes(text));
  return reservation !== undefined && replicas.isAlive(process).finally(() => reservation.release());
}

/** Gives an empty text if the disk refuses. The gateway then still knows of its own writes. */
function readOrCreate(file: string): string {
  try {
    return readFileSync(file, { encoding: "utf8" });
  } catch (error) {
    if (dig(error, "code") !== "ENOENT") return "";
  }
  try {
    const text = encodeValue(crypto.randomUUID());
    replaceFile(file, text, { flush: false });
    return text;
  } catch {
    return "";
  }
}

/** Gives a text that changes with each write to the server, through any gateway of this state folder. */
export function readMarkers(markers: Markers, source: Source): Eventually<string> {
  const seen = markers.of(source);
  const now = performance.now();
  if (seen.text !== undefined && now - seen.readAt < markers.seenMs) return seen.settling ?? seen.text;
  const text = seen.files.map(readOrCreate).join();
  if (text !== seen.text) {
    const settling = sleep(2 * markers.seenMs, text).finally(() => {
      if (seen.settling === settling) seen.settling = undefined;
    });
    seen.settling = settling;
  }
  [seen.text, seen.readAt] = [text, now];
  return seen.settling ?? text;
}
