import { appendFileSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import type { Log, Secrets } from "../log.ts";
import type { CallRecord } from "../pipeline/observe.ts";
import { messageOf } from "../protocol/errors.ts";

const FORMAT_VERSION = 1;
/** Lines wait this long for others, so that a busy gateway makes few writes. */
const FLUSH_MS = 50;

/** A file with one JSON line for each call: who, what, outcome, time and cache status. */
export class AuditLog {
  #file: string;
  #log: Log;
  #secrets: Secrets;
  #lines = "";
  #timer: NodeJS.Timeout | undefined;
  #clock = { ms: 0, text: "" };

  constructor(file: string, log: Log, secrets: Secrets) {
    this.#file = file;
    try {
      mkdirSync(dirname(file), { recursive: true });
      this.#append("");
    } catch (cause) {
      throw new Error(`cannot open the audit log: ${messageOf(cause)}`, { cause });
    }
    this.#log = log;
    this.#secrets = secrets;
  }

  record = ({ principal, method, server, name, asked, outcome, ms, cache }: CallRecord): void => {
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
    };
    this.#lines += `${JSON.stringify(line)}\n`;
    this.#timer ??= setTimeout(() => this.#flush(), FLUSH_MS);
  };

  close(): void {
    this.#flush();
  }

  /** Opens the file each time, so that it can be rotated by renaming it. */
  #append(lines: string): void {
    appendFileSync(this.#file, lines, { mode: 0o600 });
  }

  #flush(): void {
    clearTimeout(this.#timer);
    const lines = this.#lines;
    [this.#lines, this.#timer] = ["", undefined];
    try {
      if (lines) this.#append(lines);
    } catch (error) {
      this.#log.error(`cannot write the audit log: ${messageOf(error)}`);
    }
  }
}
