import { Limiter } from "../../lib/limiter.ts";
import type { Caller, Services } from "../../plugin.ts";
import type { Blobs } from "../../store/store.ts";

const KEEP_MS = 3_600_000;
/** Each result also takes some heap, so a small one counts as this share of the room. */
const MIN_SHARE = 1 / 10_000;

interface Kept {
  owner: string;
  id: string;
  bytes: Buffer;
  /** From the `provenance` hook. */
  note: string | undefined;
  weight: number;
  expiry: NodeJS.Timeout;
}

const keyOf = (owner: string, id: string): string => `${id} ${owner}`;
const noteKeyOf = (owner: string, id: string): string => `note-${keyOf(owner, id)}`;

/** Large results, each for its principal alone. They are kept as bytes, outside the heap. */
export class KeptResults {
  /** By owner and id. The oldest comes first. */
  #results = new Map<string, Map<string, Kept>>();
  #maxBytes: () => number;
  #room: Limiter;
  #services: Services;
  /** Where other replicas can read them. */
  #shared: Blobs | undefined;

  constructor(services: Services) {
    this.#services = services;
    this.#maxBytes = () => services.config.limits.keptSize;
    this.#room = new Limiter(this.#maxBytes, 0);
    this.#shared = services.store.replicas?.blobs("kept");
  }

  /** Keeps a result, for the other replicas too. Says false if room can be made only at the cost of others' fair shares. */
  async add(caller: Caller, id: string, bytes: Buffer): Promise<boolean> {
    const owner = caller.principal.id;
    const weight = Math.max(bytes.length, Math.floor(this.#maxBytes() * MIN_SHARE));
    const evicted = this.#toEvict(owner, weight);
    if (!evicted) return false;
    for (const kept of evicted) {
      this.#remove(kept);
      this.#shared?.delete(keyOf(kept.owner, kept.id));
    }
    const note = this.#services.hooks("provenance")[0]?.of(caller);
    const expiry = setTimeout(() => this.#remove(kept), KEEP_MS).unref();
    const kept: Kept = { owner, id, bytes, note, weight, expiry };
    this.#results.set(owner, (this.#results.get(owner) ?? new Map()).set(id, kept));
    this.#room.charge(owner, weight);
    if (note) await this.#shared?.set(noteKeyOf(owner, id), Buffer.from(note), KEEP_MS, owner);
    await this.#shared?.set(keyOf(owner, id), bytes, KEEP_MS, owner);
    return true;
  }

  /** The reader may be another of the principal's hosts, so it is told where the result came from. */
  async get(reader: Caller, id: string): Promise<Buffer | undefined> {
    const owner = reader.principal.id;
    const own = this.#results.get(owner)?.get(id);
    const bytes = own?.bytes ?? (await this.#shared?.get(keyOf(owner, id)));
    const [provenance] = this.#services.hooks("provenance");
    if (bytes && provenance) {
      const note = own ? own.note : await this.#shared?.get(noteKeyOf(owner, id));
      await provenance.pass(note?.toString() ?? "", reader);
    }
    return bytes;
  }

  /** Forgets this process's copies. The shared ones stay for the other replicas. */
  close(): void {
    for (const results of this.#results.values()) for (const kept of results.values()) this.#remove(kept);
  }

  /**
   * The results that must go to make room, if that can be made. Whoever would hold the most loses their oldest,
   * but nobody loses one to another while they hold no more than an equal share.
   */
  #toEvict(asker: string, weight: number): Kept[] | undefined {
    let missing = weight - this.#room.free;
    if (missing <= 0) return [];
    const equalShare = this.#maxBytes() / new Set([asker, ...this.#results.keys()]).size;
    const ranked: { kept: Kept; held: number }[] = [];
    for (const [owner, results] of this.#results) {
      let held = this.#room.heldBy(owner) + (owner === asker ? weight : 0);
      for (const kept of results.values()) {
        if (owner === asker || held > equalShare) ranked.push({ kept, held });
        held -= kept.weight;
      }
    }
    const evicted: Kept[] = [];
    for (const { kept } of ranked.sort((a, b) => b.held - a.held)) {
      evicted.push(kept);
      missing -= kept.weight;
      if (missing <= 0) return evicted;
    }
    return undefined;
  }

  #remove({ owner, id, weight, expiry }: Kept): void {
    const results = this.#results.get(owner);
    clearTimeout(expiry);
    results?.delete(id);
    if (results?.size === 0) this.#results.delete(owner);
    this.#room.release(owner, weight);
  }
}
