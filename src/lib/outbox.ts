import type { Writable } from "node:stream";
import { Reservation } from "./limiter.ts";
import { buffers, SMALL_BYTES } from "./memory.ts";

/** A stream says only when a whole write has gone, so a large message goes in slices, which show progress. */
const SLICE_BYTES = 131_072;
/** A message that cannot be sliced shows no progress, so its reader gets the time that it would take at this speed. */
const SLOWEST_BYTES_PER_MS = 512;
/** What a queued message costs beyond its bytes. */
const ENTRY_BYTES = 1024;
/** Small messages still pass when the budget is spent, up to this much. */
const MAX_OVERDRAFT = 2 ** 20;
const TICK_MS = 250;
/** A reader that has taken nothing for this long has stalled. */
const STALL_MS = 5000;
/** When memory is short, a reader that has taken nothing for this long may be cut off. */
const EVICTION_MS = 500;

/** A message to send: text, or UTF-8 in parts. Joining the parts of a large one would cost a copy of it. */
export type Sendable = string | Buffer[];

export const surround = (before: string, message: Sendable, after: string): Sendable =>
  typeof message === "string" ? before + message + after : [Buffer.from(before), ...message, Buffer.from(after)];

export const joined = (message: Sendable): string | Buffer =>
  typeof message === "string" ? message : Buffer.concat(message);

export const inParts = (message: Sendable): Buffer[] =>
  typeof message === "string" ? [Buffer.from(message)] : [...message];

export const bytesIn = (message: Sendable): number =>
  typeof message === "string" ? Buffer.byteLength(message) : message.reduce((sum, { length }) => sum + length, 0);

export const isSmall = (message: Sendable): message is string =>
  typeof message === "string" && message.length <= SMALL_BYTES;

interface Entry {
  unsent: Buffer[];
  size: number;
  /** Set on a request, until its first bytes are sent. */
  id: number | undefined;
}

/**
 * Removes the first `maxBytes` from `parts`, and gives them in one piece. Corking the stream would save that copy, but
 * from Node 22 a corked HTTP response misreports whether it is full, and may never emit `drain`.
 */
function takeSlice(parts: Buffer[], maxBytes: number): Buffer {
  const slice: Buffer[] = [];
  for (let room = maxBytes, part = parts[0]; part && room > 0; part = parts[0]) {
    slice.push(part.subarray(0, room));
    if (part.length > room) parts[0] = part.subarray(room);
    else parts.shift();
    room -= part.length;
  }
  return (slice.length === 1 && slice[0]) || Buffer.concat(slice);
}

interface OutboxOptions {
  /** Whose share of the budget it uses. */
  owner: string;
  /** Each write must be one whole message. */
  isFramed?: boolean;
  /** Called again and again while the reader is stalled. */
  stalled?(idleMs: number): void;
  progressed?(): void;
  /** Cuts the reader off. Without it, the reader keeps its queue however short memory is. */
  evict?(): void;
}

/** The queue of messages for one stream, kept outside the heap. A long queue is fine as long as its reader progresses. */
export class Outbox {
  static #behind = new Set<Outbox>();
  /** The bytes that wait. */
  size = 0;
  #stream: Writable;
  #options: OutboxOptions;
  #reservation: Reservation;
  #queue: Entry[] = [];
  #isBlocked = false;
  #isClosed = false;
  #overdraft = 0;
  /** Counted in ticks, so that a pause of this process is not held against the reader. */
  #idleMs = 0;
  #ticker: NodeJS.Timeout | undefined;
  #whenEmpty: (() => void)[] = [];

  constructor(stream: Writable, options: OutboxOptions) {
    this.#stream = stream;
    this.#options = options;
    this.#reservation = new Reservation(buffers.unread, options.owner);
    stream.on("close", () => this.close());
    stream.on("drain", () => {
      this.#isBlocked = false;
      this.#idleMs = 0;
      this.#pump();
      options.progressed?.();
    });
  }

  get isBehind(): boolean {
    return this.#isBlocked;
  }

  get isStalled(): boolean {
    return this.#idleMs >= STALL_MS;
  }

  /** Whether it holds more than the budget had room for. */
  get isOverdrawn(): boolean {
    return this.#overdraft > 0;
  }

  /** Sends or queues a message, unless memory is short. `id` names a request that `withdraw` may take back. */
  offer(message: Sendable, id?: number): boolean {
    return this.#add(message, id, false);
  }

  /** Whether the budget has room for a message, after evicting stalled readers if need be. */
  hasRoomFor(message: Sendable): boolean {
    return this.#makeRoom(bytesIn(message) + ENTRY_BYTES);
  }

  /** Queues a message even if memory is short. The caller must bound how many it writes this way. */
  forceWrite(message: Sendable): void {
    this.#add(message, undefined, true);
  }

  /** Takes back the chosen requests of which nothing has been sent. `choose` learns how many bytes are ahead. */
  withdraw(choose: (id: number, bytesAhead: number) => boolean): number[] {
    const withdrawn: number[] = [];
    let ahead = 0;
    this.#queue = this.#queue.filter((entry) => {
      const { id, size } = entry;
      if (id === undefined || !choose(id, ahead)) {
        ahead += size;
        return true;
      }
      withdrawn.push(id);
      this.#forget(entry);
      return false;
    });
    this.#pump();
    return withdrawn;
  }

  /** Runs `then` once all has been handed to the stream, or the stream has closed. */
  whenEmpty(then: () => void): void {
    if (this.#queue.length === 0) then();
    else this.#whenEmpty.push(then);
  }

  close(): void {
    this.#isClosed = true;
    for (const entry of this.#queue.splice(0)) this.#forget(entry);
    this.#pump();
  }

  #add(message: Sendable, id: number | undefined, mustPass: boolean): boolean {
    if (this.#isClosed) return true;
    if (!this.#isBlocked && isSmall(message)) {
      this.#isBlocked = !this.#stream.write(message);
      return true;
    }
    const size = bytesIn(message);
    const cost = size + ENTRY_BYTES;
    if (!this.#makeRoom(cost)) {
      if (!mustPass && (size > SMALL_BYTES || this.#overdraft > MAX_OVERDRAFT)) return false;
      this.#overdraft += cost;
    }
    this.#reservation.overdraw(cost);
    this.#queue.push({ unsent: inParts(message), size, id });
    this.size += size;
    this.#pump();
    return true;
  }

  #makeRoom(bytes: number): boolean {
    const { owner } = this.#options;
    if (buffers.unread.hasRoom(owner, bytes)) return true;
    for (const other of Outbox.#behind) {
      if (other === this || other.#idleMs < EVICTION_MS || !other.#options.evict) continue;
      // Never evict a reader whose owner holds less than this one's: socket buffers make a slow reader look idle.
      if (buffers.unread.heldBy(other.#options.owner) < buffers.unread.heldBy(owner)) continue;
      other.#options.evict();
      other.close();
      if (buffers.unread.hasRoom(owner, bytes)) return true;
    }
    return false;
  }

  #pump(): void {
    for (let entry = this.#queue[0]; entry && !this.#isBlocked; entry = this.#queue[0]) {
      const { unsent, size } = entry;
      const slice = takeSlice(unsent, this.#options.isFramed ? Infinity : SLICE_BYTES);
      entry.id = undefined;
      if (unsent.length === 0) {
        this.#queue.shift();
        this.#forget(entry);
      }
      if (this.#options.isFramed) this.#idleMs = -size / SLOWEST_BYTES_PER_MS;
      this.#isBlocked = !this.#stream.write(slice);
    }
    if (this.#queue.length > 0) {
      Outbox.#behind.add(this);
      this.#ticker ??= setInterval(() => this.#tick(), TICK_MS).unref();
      return;
    }
    Outbox.#behind.delete(this);
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#overdraft = 0;
    for (const then of this.#whenEmpty.splice(0)) then();
  }

  #forget({ size }: Entry): void {
    this.size -= size;
    this.#reservation.release(size + ENTRY_BYTES);
  }

  #tick(): void {
    this.#idleMs += TICK_MS;
    if (this.isStalled) this.#options.stalled?.(this.#idleMs);
  }
}
