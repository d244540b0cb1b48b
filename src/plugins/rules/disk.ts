// Reads the disk for `under` in a thread, as a slow disk would otherwise hold up every call. No answer is kept from
// one call to the next, since a link may have been made in between.

import type { Worker } from "node:worker_threads";
import { endOfTurn } from "../../lib/async.ts";
import { startThread } from "../../lib/workers.ts";
import type { Finding } from "./disk-worker.ts";
import type { LookUp } from "./under.ts";

const PATIENCE_MS = 500;
const MAX_LOOKUPS = 100;

/** The lookups that go to the thread together. It has no findings if the thread fails or is late. */
class Batch {
  readonly keys: string[] = [];
  finish!: (findings: Finding[]) => void; // The promise's executor runs at once.
  readonly findings = new Promise<Finding[]>((resolve) => {
    this.finish = resolve;
  });
}

let worker: Worker | undefined;
let next: Batch | undefined;
let running: { batch: Batch; timer: NodeJS.Timeout; isLate: boolean } | undefined;

function send(): void {
  if (!next || running) return;
  worker ??= startThread("rules-disk")
    .on("message", receive)
    .on("error", () => {})
    .on("exit", () => {
      worker = undefined;
      receive([]);
    });
  worker.unref();
  worker.postMessage(next.keys);
  [running, next] = [{ batch: next, timer: setTimeout(stopWaiting, PATIENCE_MS), isLate: false }, undefined];
}

function receive(findings: Finding[]): void {
  clearTimeout(running?.timer);
  running?.batch.finish(findings);
  running = undefined;
  send();
}

/** A thread that waits for the disk cannot be ended, so calls do without it until it answers. */
function stopWaiting(): void {
  if (running) running.isLate = true;
  running?.batch.finish([]);
  next?.finish([]);
  next = undefined;
}

/**
 * What the disk has said for one call. A condition cannot wait, so `lookUp` first guesses from the path's text.
 * No outcome counts while lookups are open: the disk must confirm each guess, or the rules are tried again.
 */
export class Lookups {
  #known: Map<string, Finding> | undefined;
  #open: { key: string; guess?: boolean }[] = [];

  get areOpen(): boolean {
    return this.#open.length > 0;
  }

  lookUp: LookUp = (path, folder) => {
    const key = `${folder}\0${path}`;
    const finding = this.#known?.get(key);
    if (typeof finding === "boolean") return finding;
    if (finding !== undefined) throw new Error(finding);
    // After a wrong guess it throws instead. CEL goes on after an error, and so asks for all the other paths at once.
    const guess = this.#known ? undefined : path.startsWith(folder);
    this.#open.push({ key, guess });
    if (guess === undefined) throw new Error("the disk has not been read");
    return guess;
  };

  /** Asks the disk. It is `unanswered` if the lookups are too many or too slow. */
  async settle(): Promise<"confirmed" | "corrected" | "unanswered"> {
    const open = this.#open.splice(0);
    if (running?.isLate || (this.#known?.size ?? 0) + open.length > MAX_LOOKUPS) return "unanswered";
    if (!next) endOfTurn().then(send);
    next ??= new Batch();
    const first = next.keys.length;
    for (const { key } of open) next.keys.push(key);
    const findings = await next.findings;
    if (open.some((_, at) => findings[first + at] === undefined)) return "unanswered";
    if (open.every(({ guess }, at) => guess === findings[first + at])) return "confirmed";
    this.#known ??= new Map();
    for (const [at, { key }] of open.entries()) this.#known.set(key, findings[first + at]);
    return "corrected";
  }
}
