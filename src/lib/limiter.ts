// Shares out something scarce, such as bytes, threads or calls in flight, so that no owner can take it all.
import { type Cancellation, Deadline } from "./async.ts";

type Limit = number | (() => number);

const current = (limit: Limit): number => (typeof limit === "number" ? limit : limit());

/**
 * Counts what each owner holds of a capacity. The last `reserve` of it is shared fairly: there an owner gets more only
 * if it would then hold no more than is free now, so that there is room for the next owner.
 *
 * @example
 * // An owner who is alone gets about half of the bytes.
 * const bytes = new Limiter(2 ** 30);
 * // The last thread goes only to an owner who has none.
 * const threads = new Limiter(() => config.limits.scripts, 1);
 * if (await threads.acquire(caller, 1, 30_000, cancellation)) await work().finally(() => threads.release(caller));
 */
export class Limiter {
  #capacity: Limit;
  #reserve: Limit;
  #used = 0;
  #held = new Map<string, number>();
  /** Each tries again for an owner who waits, in the order in which they came. */
  #waiting: Set<() => void> | undefined;

  /** Give functions for values that a reload may change. With a `reserve` of 0, whoever comes first is served. */
  constructor(capacity: Limit, reserve: Limit = Infinity) {
    this.#capacity = capacity;
    this.#reserve = reserve;
  }

  get free(): number {
    return current(this.#capacity) - this.#used;
  }

  heldBy(owner: string): number {
    return this.#held.get(owner) ?? 0;
  }

  hasRoom(owner: string, weight = 1): boolean {
    const { free } = this;
    return (free > current(this.#reserve) ? weight : this.heldBy(owner) + weight) <= free;
  }

  /** Takes `weight` if there is room, and says whether there was. */
  tryAcquire(owner: string, weight = 1): boolean {
    const hasRoom = this.hasRoom(owner, weight);
    if (hasRoom) this.charge(owner, weight);
    return hasRoom;
  }

  /** Like `tryAcquire`, but waits for room until `waitMs` have passed or the call is cancelled. */
  async acquire(owner: string, weight: number, waitMs: number, cancellation?: Cancellation): Promise<boolean> {
    if (this.tryAcquire(owner, weight)) return true;
    return new Promise((resolve) => {
      const settle = (hasAcquired: boolean): void => {
        this.#waiting?.delete(retry);
        deadline.clear();
        resolve(hasAcquired);
      };
      const retry = (): void => void (this.tryAcquire(owner, weight) && settle(true));
      const deadline = new Deadline(waitMs, () => settle(false)).unref();
      this.#waiting ??= new Set();
      this.#waiting.add(retry);
      cancellation?.onCancel(() => settle(false));
    });
  }

  /** Takes `weight` whether or not there is room. */
  charge(owner: string, weight: number): void {
    const held = this.heldBy(owner) + weight;
    // A lone owner's entry stays, as a `Map` that empties with each call builds a new table each time.
    if (held > 0 || this.#held.size === 1) this.#held.set(owner, Math.max(held, 0));
    else this.#held.delete(owner);
    this.#used += weight;
  }

  release(owner: string, weight = 1): void {
    this.charge(owner, -weight);
    if (this.#waiting) for (const retry of this.#waiting) retry();
  }
}

/** What one message or queue holds of a limiter, so that it can all be given back at once. */
export class Reservation {
  #limiter: Limiter;
  #owner: string;
  #size = 0;

  constructor(limiter: Limiter, owner: string) {
    this.#limiter = limiter;
    this.#owner = owner;
  }

  /** Takes more if there is room, and says whether there was. */
  grow(bytes: number): boolean {
    const hasGrown = this.#limiter.tryAcquire(this.#owner, bytes);
    if (hasGrown) this.#size += bytes;
    return hasGrown;
  }

  /** Like `grow`, but waits up to `ms` for room. */
  async growWithin(bytes: number, ms: number): Promise<boolean> {
    if (this.grow(bytes)) return true;
    const hasGrown = await this.#limiter.acquire(this.#owner, bytes, ms);
    if (hasGrown) this.#size += bytes;
    return hasGrown;
  }

  /** Takes more whether or not there is room. */
  overdraw(bytes: number): void {
    this.#size += bytes;
    this.#limiter.charge(this.#owner, bytes);
  }

  /** Gives back some, or all. */
  release(bytes = this.#size): void {
    if (bytes <= 0) return;
    this.#size -= bytes;
    this.#limiter.release(this.#owner, bytes);
  }
}
