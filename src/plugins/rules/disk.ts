// Reads the disk for `under` in a thread, as a slow disk would otherwise hold up every call. No answer is kept from
// one call to the next, since a link may have been made in between.

import { Worker } from "node:worker_threads";
import { endOfTurn } from "../../lib/async.ts";
import { programFile } from "../../lib/product.ts";
import type { Finding } from "./disk-worker.ts";
import type { LookUp } from "./under.ts";

const WORKER_FILE = programFile("rules-disk");
const PATIENCE_MS = 500;
const MAX_LOOKUPS = 100;

/** The lookups that go to the thread together. Equal ones are made once. */
class Batch {
  readonly findings = new Map<string, Finding>();
  finish!: () => void; // The promise's executor runs at once.
  readonly done = new Promise<void>((resolve) => {
    this.finish = resolve;
  });
}

let worker: Worker | undefined;
let next: Batch | undefined;
let running: { batch: Batch; timer: NodeJS.Timeout; isLate: boolean } | undefined;

function send(): void {
  if (!next || running) return;
  // The thread needs none of the gateway's variables or flags. If it fails, its batch has no findings.
  worker ??= new Worker(WORKER_FILE, { env: {}, execArgv: [] })
    .on("message", receive)
    .on("error", () => {})
    .on("exit", () => {
      worker = undefined;
      receive([]);
    });
  worker.unref();
  worker.postMessage([...next.findings.keys()]);
  [running, next] = [{ batch: next, timer: setTimeout(stopWaiting, PATIENCE_MS), isLate: false }, undefined];
}

function receive(findings: Finding[]): void {
  if (!running) return;
  const { batch, timer } = running;
  clearTimeout(timer);
  let at = 0;
  for (const key of batch.findings.keys()) batch.findings.set(key, findings[at++]);
  batch.finish();
  running = undefined;
  send();
}

/** A thread that waits for the disk cannot be ended, so calls do without it until it answers. */
function stopWaiting(): void {
  if (running) running.isLate = true;
  running?.batch.finish();
  next?.finish();
  next = undefined;
}

/** What the disk has said for one call. A condition is tried again until it has asked nothing new. */
export class Lookups {
  #known: Map<string, Finding> | undefined;
  #asked: string[] = [];

  get areOpen(): boolean {
    return this.#asked.length > 0;
  }

  lookUp: LookUp = (path, folder) => {
    const key = `${folder}\0${path}`;
    const finding = this.#known?.get(key);
    if (typeof finding === "boolean") return finding;
    if (finding === undefined) this.#asked.push(key);
    // A guess is cheaper than an error. But CEL goes on after an error, and so asks for all the other paths at once.
    if (!this.#known) return false;
    throw new Error(finding);
  };

  /** Answers the open lookups. Says false if they are too many or too slow, which calls for a process that can be ended. */
  async settle(): Promise<boolean> {
    const asked = this.#asked.splice(0);
    this.#known ??= new Map();
    if (running?.isLate || this.#known.size + asked.length > MAX_LOOKUPS) return false;
    if (!next) endOfTurn().then(send);
    next ??= new Batch();
    const { findings, done } = next;
    for (const key of asked) findings.set(key, undefined);
    await done;
    for (const key of asked) this.#known.set(key, findings.get(key));
    return asked.every((key) => findings.get(key) !== undefined);
  }
}
