// The store of a gateway without Redis.
import { formatSize } from "../lib/format.ts";
import { MAX_CACHE_BYTES } from "../lib/memory.ts";
import { textBytes } from "../protocol/bounds.ts";
import { type Eventually, type Kv, type Namespace, notACount, type Store, type Table } from "./store.ts";

/** The most that one namespace holds, which is about 100,000 small entries. A table's entries may be large. */
const MAX_NAMESPACE_BYTES = Math.min(MAX_CACHE_BYTES, 32 * 2 ** 20);
const MAX_TABLE_BYTES = 80 * 2 ** 20;
/** What an entry costs beyond its key and text. */
const ENTRY_BYTES = 200;
const SWEEP_MS = 60_000;

export interface KvEntry {
  value: string;
  expiresAt: number;
}

/** Where a `Kv` on this machine keeps its entries. */
interface KvEntries {
  /** The clock of `expiresAt`. */
  now(): number;
  /** Gives nothing for an entry that has expired. */
  read(key: string): KvEntry | undefined;
  write(key: string, entry: KvEntry | undefined): Eventually<void>;
  /** Runs `change` while nobody else can write the key. Memory has no lock, so it must not wait before it writes. */
  lock<Result>(key: string, change: () => Promise<Result>): Promise<Result>;
}

/** A `Kv` over entries in memory or in files. */
export function localKv({ now, read, write, lock }: KvEntries): Kv {
  const put = (key: string, value: string | undefined, ttlMs: number): Eventually<void> =>
    write(key, value === undefined ? undefined : { value, expiresAt: now() + ttlMs });
  const renew = async (key: string, ttlMs: number): Promise<string | undefined> => {
    const value = read(key)?.value;
    await put(key, value, ttlMs);
    return value;
  };
  return {
    get: async (key, renewMs) => (renewMs === undefined ? read(key)?.value : lock(key, () => renew(key, renewMs))),
    set: (key, text, ttlMs) => lock(key, async () => put(key, text, ttlMs)),
    swap: (key, before, after, ttlMs) =>
      lock(key, async () => {
        if (read(key)?.value !== before) return false;
        await put(key, after, ttlMs);
        return true;
      }),
    increment: (key, ttlMs) =>
      lock(key, async () => {
        const { value, expiresAt } = read(key) ?? { value: "0", expiresAt: now() + ttlMs };
        if (!/^(0|[1-9]\d{0,14})$/.test(value)) throw notACount();
        const count = Number(value) + 1;
        await write(key, { value: String(count), expiresAt });
        return { count, remainingMs: expiresAt - now() };
      }),
  };
}

/** A count is always charged for its most digits, so that it can grow in a full namespace. */
const sizeOf = (key: string, entry: KvEntry | undefined): number =>
  entry ? textBytes(key) + Math.max(textBytes(entry.value), 16) + ENTRY_BYTES : 0;

function memoryKv({ policy, isMonotonic }: Namespace, maxBytes: number): Kv & Table {
  /** The entry that was written longest ago comes first. */
  const entries = new Map<string, KvEntry>();
  // A durable entry stands for something that expires by the wall clock, such as a signed token.
  const now = policy === "durable" && !isMonotonic ? () => Date.now() : () => performance.now();
  let bytes = 0;
  let sweptAt = performance.now();
  /** No entry expires before this, so that a full namespace is not swept in vain. */
  let nextExpiry = Infinity;

  function remove(key: string): void {
    bytes -= sizeOf(key, entries.get(key));
    entries.delete(key);
  }

  function sweep(): void {
    const time = now();
    if (time < nextExpiry) return;
    [sweptAt, nextExpiry] = [performance.now(), Infinity];
    for (const [key, { expiresAt }] of entries) {
      if (expiresAt <= time) remove(key);
      else nextExpiry = Math.min(nextExpiry, expiresAt);
    }
  }

  function read(key: string): KvEntry | undefined {
    const entry = entries.get(key);
    return entry && entry.expiresAt > now() ? entry : undefined;
  }

  function write(key: string, entry: KvEntry | undefined): void {
    const fits = (): boolean => bytes - sizeOf(key, entries.get(key)) + sizeOf(key, entry) <= maxBytes;
    if (performance.now() - sweptAt > SWEEP_MS || (policy === "durable" && !fits())) sweep();
    if (policy === "durable" && !fits()) throw new Error(`the store is full: it holds ${formatSize(maxBytes)}`);
    remove(key);
    if (!entry) return;
    // The strings are copied, as a slice would keep alive the whole message that it was cut from.
    entries.set(structuredClone(key), { ...entry, value: structuredClone(entry.value) });
    bytes += sizeOf(key, entry);
    nextExpiry = Math.min(nextExpiry, entry.expiresAt);
    if (bytes <= maxBytes) return;
    // A hundredth goes at once, since finding the first entry of a Map is slow after many deletions.
    for (const oldest of entries.keys()) {
      remove(oldest);
      if (bytes <= maxBytes * 0.99) break;
    }
  }

  return {
    ...localKv({ now, read, write, lock: (_key, change) => change() }),
    async entries() {
      sweep();
      return [...entries].map(([key, { value }]) => [key, value]);
    },
    async usage() {
      sweep();
      return { count: entries.size, size: [...entries.values()].reduce((sum, { value }) => sum + value.length, 0) };
    },
  };
}

export function memoryStore(): Store {
  const namespaces = new Map<string, Kv & Table>();
  const generations = new Map<string, number>();
  const kv = (namespace: Namespace, maxBytes = MAX_NAMESPACE_BYTES): Kv & Table => {
    const found = namespaces.get(namespace.name) ?? memoryKv(namespace, maxBytes);
    namespaces.set(namespace.name, found);
    return found;
  };
  return {
    kv,
    table: (name) => kv({ name, policy: "durable" }, MAX_TABLE_BYTES),
    generation: (topic) => String(generations.get(topic) ?? 0),
    advance: (topic) => void generations.set(topic, (generations.get(topic) ?? 0) + 1),
    close: async () => namespaces.clear(),
  };
}
