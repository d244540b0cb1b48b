import { isFailure, type Observer } from "../pipeline/record.ts";
import type { CallReport, Interval } from "./reports.ts";

const KEPT_CALLS = 100;
const KEPT_INTERVALS = 60;
export const INTERVAL_MS = 5000;

const quiet = (startsAt: number): Interval => ({
  startsAt,
  calls: 0,
  failures: 0,
  totalMs: 0,
  slowestMs: 0,
  cacheable: 0,
  hits: 0,
});

/**
 * The last calls and the last minutes' totals, in two rings. It is the one part of the dashboard that runs from
 * the start, since people open the page to see what has just gone wrong.
 */
export class Activity {
  #calls: (CallReport & { serial: number })[] = [];
  #intervals: Interval[] = [];
  #serial = 0;

  record: Observer = (record) => {
    const { id, parent, principal, host, method, server, name, asked, outcome, reason, endedAt, ms, cache } = record;
    const serial = ++this.#serial;
    // A slice of a string keeps the whole alive, and what a host sends can be megabytes long.
    const subject = name ?? (asked && asked.length > 200 ? structuredClone(asked) : asked);
    const known = outcome === "unknown_method" ? "unknown method" : method;
    this.#calls[serial % KEPT_CALLS] = {
      serial,
      id,
      parent,
      endedAt,
      principal,
      host: host && host.length > 80 ? structuredClone(host) : host,
      method: known,
      server,
      subject,
      outcome,
      reason: reason && structuredClone(reason),
      ms,
      cache,
      approvedBy: record.approvedBy,
    };

    const interval = this.#intervalAt(endedAt);
    interval.calls++;
    interval.totalMs += ms;
    interval.slowestMs = Math.max(interval.slowestMs, ms);
    if (isFailure(outcome)) interval.failures++;
    if (cache) interval.cacheable++;
    if (cache && cache !== "miss") interval.hits++;
  };

  /** Newest first. */
  get calls(): CallReport[] {
    return Object.values(this.#calls).sort((a, b) => b.serial - a.serial);
  }

  /** Oldest first, up to now. */
  get intervals(): Interval[] {
    const first = Date.now() - (KEPT_INTERVALS - 1) * INTERVAL_MS;
    return Array.from({ length: KEPT_INTERVALS }, (_, at) => this.#intervalAt(first + at * INTERVAL_MS));
  }

  #intervalAt(time: number): Interval {
    const index = Math.floor(time / INTERVAL_MS);
    const kept = this.#intervals[index % KEPT_INTERVALS];
    if (kept?.startsAt === index * INTERVAL_MS) return kept;
    const fresh = quiet(index * INTERVAL_MS);
    this.#intervals[index % KEPT_INTERVALS] = fresh;
    return fresh;
  }
}
