// State that outlasts a reload. It is kept in this process's memory, or in Redis, where replicas share it.
import type { Cancellation } from "../lib/async.ts";
import { Reservation } from "../lib/limiter.ts";
import { heapFor } from "../lib/memory.ts";

/** Memory answers at once, which saves each call a turn of the microtask queue. */
export type Eventually<T> = T | Promise<T>;

/** Texts by key, each with a time to live. It has three backends: memory.ts, files.ts and the Redis plugin. */
export interface Kv {
  /** With `renewMs`, the text then lives that much longer. */
  get(key: string, renewMs?: number): Promise<string | undefined>;
  /** `owner` is who it counts against, in a namespace with `maxBytes`. */
  set(key: string, text: string, ttlMs: number, owner?: string): Promise<void>;
  /** Writes or deletes a text, but only if it still is `before`. Says whether it did. */
  swap(key: string, before: string | undefined, after: string | undefined, ttlMs: number): Promise<boolean>;
  /** Adds one to a count that expires `ttlMs` after its first increment. Throws if the key holds another text. */
  increment(key: string, ttlMs: number): Promise<{ count: number; remainingMs: number }>;
}

/** A durable `Kv` that is small enough to be listed. An entry may outlive its time to live. */
export interface Table extends Pick<Kv, "get" | "swap"> {
  entries(): Promise<[key: string, text: string][]>;
  /** How many entries there are, and about how long they are together. It reads none of them. */
  usage(): Promise<{ count: number; size: number }>;
}

export interface Namespace {
  /** Part of each key in Redis, so a released name must not change. */
  name: string;
  /**
   * - `durable`: nothing is evicted. Methods throw while Redis is down, and when a new text does not fit in memory.
   * - `cache`: the oldest texts make room. While Redis is down, nothing is found or stored, and each replica counts alone.
   * - `buffered`: like `cache`, but what `set` could not write is written once Redis is back.
   */
  policy: "durable" | "cache" | "buffered";
  /** In Redis, the most that its texts take, from all replicas together. The owner who has most loses its oldest. */
  maxBytes?: number;
  /** In a `buffered` namespace, a text that `set` never replaces, so that a late write cannot undo it. */
  tombstone?: string;
  /** In memory, makes a `durable` text expire by elapsed time, whatever the wall clock does. */
  isMonotonic?: boolean;
}

/** Single-use tokens that are spent, and callers' logins. */
export const RECORDS: Namespace = { name: "record:1", policy: "durable" };

export interface Store {
  kv(namespace: Namespace): Kv;
  table(name: string): Table;
  /** A text that changes with each `advance` of the topic on any replica. Gives nothing while it cannot be known. */
  generation(topic: string): Eventually<string | undefined>;
  advance(topic: string): Eventually<void>;
  /** Present only if other processes share this store, which then also outlasts this one. */
  readonly replicas?: Replicas;
  close(): Promise<void>;
}

/** What only a store with replicas is needed for. While it is down, these methods find nothing and do not throw. */
export interface Replicas {
  /** Tells all replicas that something in this one is alive until `end`. Gives its id. */
  announce(end: Cancellation): string;
  isAlive(id: string): Promise<boolean>;
  /** Like a `cache` namespace, for values of many megabytes. */
  blobs(name: string): Blobs;
}

export interface Blobs {
  /** Throws if the gateway's memory has no room for it. */
  get(key: string): Promise<Buffer | undefined>;
  set(key: string, bytes: Buffer, ttlMs: number, owner: string): Promise<void>;
  delete(key: string): Promise<void>;
}

export const notACount = (): TypeError => new TypeError("the key holds a text that is not a count");

/** The format's version stands in values and not in keys, so that replicas of two releases see each other's writes. */
const VERSION = "1:";

export const encodeValue = (value: unknown): string => VERSION + JSON.stringify(value);

/** A value that is damaged, or of another version, counts as absent. */
export function decodeValue<Value>(text: string | undefined): Value | undefined {
  try {
    return text?.startsWith(VERSION) ? JSON.parse(text.slice(VERSION.length)) : undefined;
  } catch {
    return undefined;
  }
}

/** All values that wait for the store count as one owner, which leaves the rest of memory to callers and servers. */
export const STORE_OWNER = "values that wait for the store";

/** Reserves heap for a value that waits for the store, as a slow store could fill the heap. Gives nothing if it is full. */
export function reserveHeap(weight: number): Reservation | undefined {
  const reservation = new Reservation(heapFor(weight), STORE_OWNER);
  return reservation.grow(weight) ? reservation : undefined;
}
