// Primitives for work in flight: cancelling it, timing it out, counting it, and sharing the event loop with it.

import { setImmediate as nextTurn } from "node:timers/promises";

/** A call's cancellation. An `AbortController` would cost several microseconds on every call. */
export class Cancellation {
  cancelled = false;
  #listeners: (() => void)[] = [];

  /** Runs `listener` on cancellation, or now if that has happened. It lives as long as the call. */
  onCancel(listener: () => void): void {
    if (this.cancelled) listener();
    else this.#listeners.push(listener);
  }

  /** Waits for `work`, unless cancelled first. Leaves no listener behind, so it suits a long-lived cancellation. */
  race(work: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        this.#listeners = this.#listeners.filter((listener) => listener !== done);
        resolve();
      };
      this.onCancel(done);
      work.then(done, done);
    });
  }

  /** Lets go of the listeners, and of all that they hold, once nothing is left to cancel. */
  forget(): void {
    this.#listeners = [];
  }

  cancel(): void {
    this.cancelled = true;
    for (const listener of this.#listeners.splice(0)) listener();
  }
}

/** Waits until `promise` settles, `ms` pass or the call is cancelled. It does not say which, and never rejects. */
export function waitFor(promise: Promise<unknown>, ms: number, cancellation?: Cancellation): Promise<void> {
  return new Promise((resolve) => {
    const deadline = new Deadline(ms, resolve);
    const done = (): void => {
      deadline.clear();
      resolve();
    };
    promise.then(done, done);
    cancellation?.onCancel(done);
  });
}

/** Gives what `promise` resolves to within `ms`. Gives nothing if it rejects or takes longer. */
export async function valueWithin<Value>(promise: Promise<Value>, ms: number): Promise<Value | undefined> {
  let value: Value | undefined;
  const stored = promise.then((given) => (value = given));
  await waitFor(stored, ms);
  return value;
}

/** A timer that is later than this shows that the process was paused. */
const LATE_MS = 100;
const MAX_STEP_MS = 1000;
/** The least time that is left after a pause, to read what came during it. */
const GRACE_MS = 500;
/** Grace is limited, as an overloaded process is always late and its deadlines must still expire. */
const MAX_GRACES = 4;

/**
 * `setTimeout` for a peer's time limit. After this process is paused (by SIGSTOP, sleep or a long collection), Node runs
 * its timers before it reads its sockets, so a plain timer would beat an answer that came in time. A deadline runs in
 * steps, so that a pause uses up one step at most, and it lets sockets be read before it expires.
 *
 * @example const deadline = new Deadline(5000, giveUp); answer.finally(() => deadline.clear());
 */
export class Deadline {
  #timer: NodeJS.Timeout | undefined;
  #afterReads: NodeJS.Immediate | undefined;
  #keepsAlive = true;

  constructor(ms: number, expire: () => void) {
    let graces = MAX_GRACES;
    const step = (left: number): void => {
      const length = Math.min(left, Math.max(ms / 4, LATE_MS), MAX_STEP_MS);
      const dueAt = performance.now() + length;
      const judge = (): void => {
        const rest = left - length;
        const grace = Math.min(ms, GRACE_MS);
        if (rest < grace && performance.now() - dueAt > LATE_MS && graces-- > 0) step(grace);
        else if (rest > 0) step(rest);
        else expire();
      };
      this.#timer = setTimeout(() => {
        this.#afterReads = setImmediate(judge);
      }, length);
      if (!this.#keepsAlive) this.#timer.unref();
    };
    step(Math.max(ms, 0));
  }

  /** Lets the process exit before the deadline. */
  unref(): this {
    this.#keepsAlive = false;
    this.#timer?.unref();
    return this;
  }

  clear(): void {
    clearTimeout(this.#timer);
    clearImmediate(this.#afterReads);
  }
}

/** Like `AbortSignal.timeout`, but timed by a `Deadline`. */
export function deadlineSignal(ms: number): AbortSignal {
  const controller = new AbortController();
  new Deadline(ms, () =>
    controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError")),
  ).unref();
  return controller.signal;
}

/**
 * Learns the time and how long the process was paused since its last run, and says whether it wants to run again.
 * It must not read the clock itself, as that time could hold a pause that it has not been told of.
 */
type Sweep = (now: number, pausedMs: number) => boolean;

const SWEEP_MS = 50;
const sweeps: Sweep[] = [];

/** Runs `sweep` every 50 ms. One timer serves all, which is cheaper than one for each call or connection. */
export function keepSweeping(sweep: Sweep, since = performance.now()): void {
  if (sweeps.push(sweep) > 1) return;
  const run = (): void => {
    const now = performance.now();
    const late = now - since - SWEEP_MS;
    for (const due of sweeps.splice(0)) if (due(now, late > LATE_MS ? late : 0)) keepSweeping(due, now);
  };
  // What is swept has a pipe or a socket that keeps the process alive.
  setTimeout(() => setImmediate(run), SWEEP_MS).unref();
}

/** Counts what is under way, so that a shutdown can wait until none is left. */
export class WaitGroup {
  #count = 0;
  #whenIdle: (() => void)[] = [];

  get size(): number {
    return this.#count;
  }

  begin(): void {
    this.#count++;
  }

  end(): void {
    if (--this.#count === 0 && this.#whenIdle.length > 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
  }

  /** Counts a promise until it settles, however it does. */
  track(promise: Promise<unknown> | undefined): void {
    if (!promise) return;
    const end = (): void => this.end();
    this.begin();
    promise.then(end, end);
  }

  idle(): Promise<void> {
    return this.#count === 0 ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }
}

const CHAINS = 128;

interface Link<Value> {
  key: number;
  value: Value | undefined;
  next: Link<Value> | undefined;
}

/**
 * A map, by serial number, for what comes and goes with every call. A `Map` rebuilds its table every few calls, and
 * leaves the old ones in V8's old generation, where they keep finished calls alive until a full collection: a large
 * share of the gateway's CPU. Here the table stays, and `delete` empties the link.
 */
export class CallMap<Value> {
  size = 0;
  // One entry needs no table. Each caller's connection has several maps, and seldom two calls at once.
  #loneKey = 0;
  #lone: Value | undefined;
  /** The buckets. Each has its newest link first, so that long calls do not slow the lookup of short ones. */
  #chains: (Link<Value> | undefined)[] | undefined;

  get(key: number): Value | undefined {
    if (key === this.#loneKey && this.#lone !== undefined) return this.#lone;
    let link = this.#chains?.[key % CHAINS];
    while (link && link.key !== key) link = link.next;
    return link?.value;
  }

  /** `key` is a whole number that is not in the map. */
  add(key: number, value: Value): void {
    this.size++;
    if (this.#lone === undefined) {
      this.#loneKey = key;
      this.#lone = value;
      return;
    }
    const at = key % CHAINS;
    this.#chains ??= new Array(CHAINS).fill(undefined);
    this.#chains[at] = { key, value, next: this.#chains[at] };
  }

  /** Gives what it removed. */
  delete(key: number): Value | undefined {
    const lone = this.#lone;
    if (key === this.#loneKey && lone !== undefined) {
      this.#lone = undefined;
      this.size--;
      return lone;
    }
    if (!this.#chains) return undefined;
    const at = key % CHAINS;
    let before: Link<Value> | undefined;
    for (let link = this.#chains[at]; link; before = link, link = link.next) {
      if (link.key !== key) continue;
      const { value, next } = link;
      if (before) before.next = next;
      else this.#chains[at] = next;
      link.value = link.next = undefined;
      this.size--;
      return value;
    }
    return undefined;
  }

  /** By key, which is the oldest first. */
  entries(): [number, Value][] {
    if (this.size === 0) return [];
    const found: [number, Value][] = this.#lone === undefined ? [] : [[this.#loneKey, this.#lone]];
    for (let link of this.#chains ?? []) {
      for (; link?.value !== undefined; link = link.next) found.push([link.key, link.value]);
    }
    return found.sort(([a], [b]) => a - b);
  }

  values(): Value[] {
    return this.entries().map(([, value]) => value);
  }
}

let ending: Promise<void> | undefined;

/**
 * Resolves once this turn of the event loop has read its sockets. The requests that wait for it then run each step
 * of a call together, which keeps that step's code in the processor's cache.
 */
export function endOfTurn(): Promise<void> {
  ending ??= new Promise((resolve) =>
    setImmediate(() => {
      ending = undefined;
      resolve();
    }),
  );
  return ending;
}

/** A call on a new connection takes some ten turns of the event loop, and waits for one slice in each. */
const MIN_SLICE_MS = 1;
/** A slice lasts as long as the other work before it did, up to this, so that a long job still ends under load. */
const MAX_SLICE_MS = 4;
/** A job's first few items are done at once, so that a small job does not wait behind a long one. */
const FEW = 8;

/** All long jobs share one queue of slices, so that many jobs at once do not add up to one long stall. */
let sliceEndsAt = 0;
let lastInLine: Promise<void> = Promise.resolve();

/** Waits for a turn of the event loop in which no other long work begins a slice. */
export function nextSlice(): Promise<void> {
  lastInLine = lastInLine.then(async () => {
    await nextTurn();
    const now = performance.now();
    sliceEndsAt = now + Math.min(Math.max(now - sliceEndsAt, MIN_SLICE_MS), MAX_SLICE_MS);
  });
  return lastInLine;
}

/** Like `forEach`, but calls are served every few milliseconds meanwhile. */
export async function eachInSlices<Item>(items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
  let done = 0;
  for (const item of items) {
    if (++done > FEW && performance.now() > sliceEndsAt) await nextSlice();
    work(item);
  }
}
