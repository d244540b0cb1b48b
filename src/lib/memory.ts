// How the process's memory is divided. The heap belongs to the process, so gateways in one process share these.

import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Limiter, type Reservation } from "./limiter.ts";

const MB = 2 ** 20;
/** V8's limit includes its young generation, where nothing stays. This is the most that it takes. */
const YOUNG_BYTES = (Number.parseInt(process.versions.v8, 10) >= 13 ? 192 : 48) * MB;
/** The gateway's own code and tables. */
const OWN_BYTES = 24 * MB;
const { heap_size_limit: limit } = getHeapStatistics();
/** V8 does not tell the generations' sizes, which differ by version. In a small heap that matters, and it is given. */
const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(" ");
const givenMb = Number([...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1]);
const HEAP = Math.max((givenMb ? Math.min(givenMb * MB, limit) : limit - YOUNG_BYTES) - OWN_BYTES, limit / 8);
const BUFFERS = Math.min(2 * HEAP, 1024 * MB);

/** The most heap that one message may take, as `weigh` estimates it. */
export const MAX_WEIGHT = Math.floor(HEAP * 0.33);
export const MAX_CACHE_BYTES = Math.floor(HEAP * 0.13);
/** A message of this size is not counted: it takes less than the call that carries it. */
export const TINY_BYTES = 2048;
export const SMALL_BYTES = 65_536;
const SMALL_WEIGHT = 8 * SMALL_BYTES;

const [large, small] = [new Limiter(HEAP * 0.45), new Limiter(HEAP * 0.07)];

/** The heap for messages that are kept while a call lasts. Small ones have their own, which large ones cannot fill. */
export const heapFor = (weight: number): Limiter => (weight <= SMALL_WEIGHT ? small : large);

/** The heap for what servers list, with all that is built from it. */
export const listRoom = new Limiter(HEAP * 0.3, 0);

/** The heap for the connections that callers and hosts have of their own to remote servers. */
export const connections = new Limiter(HEAP * 0.2);

/** Bytes outside the heap: those that have arrived but are not yet parsed, and those that a peer has not yet read. */
export const buffers = {
  fromHosts: new Limiter(BUFFERS),
  fromServers: new Limiter(BUFFERS),
  unread: new Limiter(BUFFERS),
};

export const MORE_HEAP = "NODE_OPTIONS=--max-old-space-size=MB gives it more";

/** A large message is copied about three times on its way, so this many bytes of them leave three times the garbage. */
const SWEEP_BYTES = 3 * MB;
let unswept = 0;
let collectGarbage: ((options: { type: "minor" }) => void) | undefined;

/**
 * V8 frees dead buffers only once 32 MB of them have piled up. Collecting the young generation sooner takes a fraction
 * of a millisecond, and saves more than that, as the next message reuses memory instead of faulting in new pages.
 */
export function sweepAfter(bytes: number): void {
  unswept += bytes;
  if (unswept < SWEEP_BYTES) return;
  unswept = 0;
  if (!collectGarbage) {
    setFlagsFromString("--expose-gc");
    collectGarbage = runInNewContext("gc");
    setFlagsFromString("--no-expose-gc");
  }
  collectGarbage?.({ type: "minor" });
}

/** Each chunk is also an object on the heap, so smaller chunks are joined as they come. */
const MIN_CHUNK = 4096;

/** The bytes of one message as they arrive, outside the heap. Beyond a small message they count against a reservation. */
export class Collector {
  size = 0;
  #chunks: Buffer[] = [];
  #reservation: Reservation | undefined;

  constructor(reservation?: Reservation) {
    this.#reservation = reservation;
  }

  /** Says whether there was room. The chunk is kept either way, until `take` or `clear`. */
  add(chunk: Buffer): boolean {
    const last = this.#chunks.at(-1);
    if (last && last.length + chunk.length < MIN_CHUNK) this.#chunks.splice(-1, 1, Buffer.concat([last, chunk]));
    else this.#chunks.push(chunk);
    this.size += chunk.length;
    return this.size <= SMALL_BYTES || (this.#reservation?.grow(chunk.length) ?? true);
  }

  /** Gives all that has come, and starts afresh. */
  take(): Buffer {
    const bytes = (this.#chunks.length === 1 && this.#chunks[0]) || Buffer.concat(this.#chunks);
    this.clear();
    if (bytes.length > SMALL_BYTES) sweepAfter(bytes.length);
    return bytes;
  }

  clear(): void {
    this.#chunks = [];
    this.size = 0;
    this.#reservation?.release();
  }
}
