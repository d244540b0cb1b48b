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

/** Whether a message is better sent with `offerParts` than copied. */
export const isHuge = (data: string | Buffer): boolean => typeof data !== "string" && data.length > 4 * 2 ** 20;

interface Entry {
  bytes: Buffer;
  sent: number;
  id: number | undefined;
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
  offer(text: string | Buffer, id?: number): boolean {
    return this.#add(text, id, false);
  }

  /** Like `offer`, for a message in parts. Joining very large ones would hold up other calls. */
  offerParts(parts: (string | Buffer)[]): boolean {
    if (!this.#makeRoom(parts.reduce((sum, part) => sum + Buffer.byteLength(part) + ENTRY_BYTES, 0))) return false;
    for (const part of parts) this.forceWrite(part);
    return true;
  }

  /** Whether the budget has room for a message, after evicting stalled readers if need be. */
  hasRoomFor(text: string | Buffer): boolean {
    return this.#makeRoom(Buffer.byteLength(text) + ENTRY_BYTES);
  }

  /** Queues a message even if memory is short. The caller must bound how many it writes this way. */
  forceWrite(text: string | Buffer): void {
    this.#add(text, undefined, true);
  }

  /** Takes back the chosen requests of which nothing has been sent. `choose` learns how many bytes are ahead. */
  withdraw(choose: (id: number, bytesAhead: number) => boolean): number[] {
    const withdrawn: number[] = [];
    let ahead = 0;
    this.#queue = this.#queue.filter((entry) => {
      const { id, bytes, sent } = entry;
      if (id === undefined || sent > 0 || !choose(id, ahead)) {
        ahead += bytes.length;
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

  #add(text: string | Buffer, id: number | undefined, mustPass: boolean): boolean {
    if (this.#isClosed) return true;
    if (!this.#isBlocked && text.length <= SMALL_BYTES) {
      this.#isBlocked = !this.#stream.write(text);
      return true;
    }
    const size = Buffer.byteLength(text);
    const cost = size + ENTRY_BYTES;
    if (!this.#makeRoom(cost)) {
      if (!mustPass && (size > SMALL_BYTES || this.#overdraft > MAX_OVERDRAFT)) return false;
      this.#overdraft += cost;
    }
    this.#reservation.overdraw(cost);
    this.#queue.push({ bytes: typeof text === "string" ? Buffer.from(text) : text, sent: 0, id });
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
      const { bytes, sent } = entry;
      const slice = this.#options.isFramed ? bytes : bytes.subarray(sent, sent + SLICE_BYTES);
      entry.sent += slice.length;
      if (entry.sent === bytes.length) {
        this.#queue.shift();
        this.#forget(entry);
      }
      if (this.#options.isFramed) this.#idleMs = -slice.length / SLOWEST_BYTES_PER_MS;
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

  #forget({ bytes }: Entry): void {
    this.size -= bytes.length;
    this.#reservation.release(bytes.length + ENTRY_BYTES);
  }

  #tick(): void {
    this.#idleMs += TICK_MS;
    if (this.isStalled) this.#options.stalled?.(this.#idleMs);
  }
}
