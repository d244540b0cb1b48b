// The totals of all calls since the start, for /metrics, and the recent calls, for the dashboard.

import type { CallListener, CallRecord, Services } from "../../plugin.ts";
import { isFailure } from "../../protocol/messages.ts";
import type { Activity, Interval } from "../../protocol/reports.ts";

/** The latency histogram's upper bounds. A last, open bucket follows them. */
export const BOUNDS_MS = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000];
export const INTERVAL_MS = 5000;
const KEPT_INTERVALS = 60;
const KEPT_CALLS = 100;
const KEPT_SESSIONS = 50;
/** A series is never dropped, so without this limit a server that keeps renaming its tools would add them without end. */
const MAX_NAMES_PER_SERVER = 256;
/** Stands for the names over that limit. No tool can have it, as tools' names start with a letter. */
const OTHER_NAMES = "_other";

/** How many calls had each outcome. */
type Outcomes = Map<string, number>;

interface Session {
  last: CallRecord;
  /** That call's place among all calls. */
  serial: number;
  calls: number;
}

export class ServerCounters {
  /** By method, then by tool or prompt. */
  readonly calls = new Map<string, Map<string, Outcomes>>();
  readonly cache = { hit: 0, stale: 0, collapsed: 0, miss: 0 };
  /** Calls by the first bound that they are within. */
  readonly buckets: number[] = new Array(BOUNDS_MS.length + 1).fill(0);
  totalMs = 0;
  #names = 0;

  add({ method, outcome, cache }: CallRecord, ms: number, name = ""): void {
    const outcomes = this.calls.get(method)?.get(name) ?? this.#open(method, name);
    outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    if (cache) this.cache[cache]++;
    let at = 0;
    while (ms > (BOUNDS_MS[at] ?? Infinity)) at++;
    this.buckets[at] = (this.buckets[at] ?? 0) + 1;
    this.totalMs += ms;
  }

  #open(method: string, name: string): Outcomes {
    const byName = this.calls.get(method) ?? new Map<string, Outcomes>();
    const label = name === "" || this.#names++ < MAX_NAMES_PER_SERVER ? name : OTHER_NAMES;
    const outcomes: Outcomes = byName.get(label) ?? new Map();
    this.calls.set(method, byName.set(label, outcomes));
    return outcomes;
  }
}

/** It counts from the start, even if nobody looks, since people open the dashboard to see what has just gone wrong. */
export class Counters {
  /** Calls that went to no server: searches, and unknown names and methods. */
  readonly unrouted: Outcomes = new Map();
  #services: Services;
  #servers = new Map<string, ServerCounters>();
  #count = 0;
  #startedAt = Date.now();
  /**
   * Each session's or principal's last call. A full map is set aside and a new one begun: deleting from one map would
   * leave its tables in V8's old generation, where they keep records alive until a full collection.
   */
  #sessions = new Map<string, Session>();
  #earlierSessions = new Map<string, Session>();
  // Two ring buffers.
  #calls: CallRecord[] = [];
  #intervals: Interval[] = [];

  constructor(services: Services) {
    this.#services = services;
  }

  record: CallListener = (record, { call }) => {
    const { server, outcome, cache } = record;
    const ms = record.ms - (record.waitedMs ?? 0);
    // The label is the routed name. The record's name may be one that a host invented.
    if (server !== undefined) this.of(server).add(record, ms, call.context.routed?.entry?.name);
    else this.unrouted.set(outcome, (this.unrouted.get(outcome) ?? 0) + 1);
    this.#calls[this.#count++ % KEPT_CALLS] = record;
    this.#noteSession(record);
    const interval = this.#intervalAt(Date.now());
    interval.calls++;
    interval.totalMs += ms;
    interval.slowestMs = Math.max(interval.slowestMs, ms);
    if (isFailure(outcome)) interval.failures++;
    if (cache) interval.cacheable++;
    if (cache && cache !== "miss") interval.hits++;
  };

  #noteSession(record: CallRecord): void {
    const key = record.session ?? record.principal;
    let session = this.#sessions.get(key);
    if (!session) {
      session = this.#earlierSessions.get(key) ?? { last: record, serial: 0, calls: 0 };
      if (this.#sessions.size === KEPT_SESSIONS) [this.#earlierSessions, this.#sessions] = [this.#sessions, new Map()];
      this.#sessions.set(key, session);
    }
    session.last = record;
    session.serial = this.#count;
    session.calls++;
  }

  /** The sessions that have called last, the latest first. */
  get activity(): Activity[] {
    const all = [...new Map([...this.#earlierSessions, ...this.#sessions]).values()];
    const latest = all.sort((a, b) => b.serial - a.serial).slice(0, KEPT_SESSIONS);
    return latest.map(({ last, calls }) => {
      const { session, principal, callerName, host, profile, time } = last;
      return { session, principal, callerName, host, profile, time, calls };
    });
  }

  of(server: string): ServerCounters {
    const known = this.#servers.get(server);
    if (known) return known;
    // A new server is also the moment to forget those that reloads have removed.
    const current = new Set(this.#services.views.sources.map(({ name }) => name));
    for (const name of this.#servers.keys()) if (!current.has(name)) this.#servers.delete(name);
    const counters = new ServerCounters();
    this.#servers.set(server, counters);
    return counters;
  }

  /** Newest first. */
  get lastCalls(): CallRecord[] {
    const oldest = this.#count % KEPT_CALLS;
    return [...this.#calls.slice(oldest), ...this.#calls.slice(0, oldest)].reverse();
  }

  /** Oldest first, up to now. */
  get intervals(): Interval[] {
    const first = Date.now() - (KEPT_INTERVALS - 1) * INTERVAL_MS;
    return Array.from({ length: KEPT_INTERVALS }, (_, at) => this.#intervalAt(first + at * INTERVAL_MS));
  }

  /** How much of `intervals` has passed while the gateway ran. At least one's length, or one call would be a high rate. */
  get coveredMs(): number {
    const now = Date.now();
    const kept = (KEPT_INTERVALS - 1) * INTERVAL_MS + (now % INTERVAL_MS);
    return Math.max(Math.min(now - this.#startedAt, kept), INTERVAL_MS);
  }

  #intervalAt(time: number): Interval {
    const index = Math.floor(time / INTERVAL_MS);
    const startsAt = index * INTERVAL_MS;
    const kept = this.#intervals[index % KEPT_INTERVALS];
    if (kept?.startsAt === startsAt) return kept;
    const fresh = { startsAt, calls: 0, failures: 0, totalMs: 0, slowestMs: 0, cacheable: 0, hits: 0 };
    this.#intervals[index % KEPT_INTERVALS] = fresh;
    return fresh;
  }
}
