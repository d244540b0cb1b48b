import type { Log } from "../log.ts";
import type { CallRecord } from "../pipeline/record.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Secrets } from "../secrets.ts";
import { appendLines } from "./append-lines.ts";

const FORMAT_VERSION = 1;
/** Lines wait this long for others, so that a busy gateway makes few writes. */
const FLUSH_MS = 50;
const RETRY_MS = 1000;
/** While the file cannot be written, this much waits in memory: about 50,000 calls. */
const MOST_WAITING_CHARACTERS = 8 * 2 ** 20;

/** A file with one JSON line for each call: who, what, outcome, time and cache status. */
export class AuditLog {
  readonly file: string;
  #log: Log;
  #secrets: Secrets;
  #lines = "";
  #isFailing = false;
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;
  #clock = { ms: 0, text: "" };

  /** Throws if the file cannot be opened, unless it `mayWait`: then its lines wait until it can. */
  constructor(file: string, log: Log, secrets: Secrets, { mayWait = false } = {}) {
    this.file = file;
    this.#log = log;
    this.#secrets = secrets;
    const { error } = appendLines(file, "");
    if (error && !mayWait) throw new Error(`cannot open the audit log: ${messageOf(error)}`, { cause: error });
    if (error) this.#fail(error);
  }

  record = ({ principal, method, server, name, asked, outcome, ms, cache, approvedBy }: CallRecord): void => {
    if (this.#isFailing && this.#lines.length > MOST_WAITING_CHARACTERS) {
      this.#dropped++;
      return;
    }
    const now = Date.now();
    // Formatting a date costs as much as the rest of the line.
    if (now !== this.#clock.ms) this.#clock = { ms: now, text: new Date(now).toISOString() };
    const subject = name ?? (asked && this.#secrets.mask(asked));
    const line = {
      v: FORMAT_VERSION,
      time: this.#clock.text,
      principal,
      method,
      server,
      name: subject,
      outcome,
      ms: Math.round(ms),
      cache,
      approvedBy,
    };
    this.#lines += `${JSON.stringify(line)}\n`;
    this.#timer ??= setTimeout(() => this.#flush(), FLUSH_MS);
  };

  close(): void {
    this.#flush();
    clearTimeout(this.#timer);
    const lost = this.#dropped + this.#lines.split("\n").length - 1;
    if (lost > 0) this.#log.error(`the audit log lacks ${lost} calls, as it could not be written`);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#lines === "") return;
    const { rest, error } = appendLines(this.file, this.#lines);
    this.#lines = rest;
    if (error) {
      this.#fail(error);
      this.#timer = setTimeout(() => this.#flush(), RETRY_MS).unref();
    } else if (this.#isFailing) {
      this.#log.warn(`the audit log is written again, and lacks ${this.#dropped} calls`);
      [this.#isFailing, this.#dropped] = [false, 0];
    }
  }

  #fail(error: unknown): void {
    if (!this.#isFailing)
      this.#log.error(`cannot write the audit log, so its lines wait in memory: ${messageOf(error)}`);
    this.#isFailing = true;
  }
}
