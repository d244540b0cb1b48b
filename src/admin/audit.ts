import type { Log } from "../log.ts";
import type { CallRecord } from "../pipeline/record.ts";
import { messageOf } from "../protocol/errors.ts";
import { escaped, quote } from "../protocol/json.ts";
import { appendLines } from "./append-lines.ts";
import { LineBuffer } from "./line-buffer.ts";

const FORMAT_VERSION = 1;

/** Formatting a date costs as much as the rest of a line, so the last one is kept. */
const clock = { ms: 0, text: "" };

/** A member of a line, after a comma; nothing if it has no value. */
export const member = (key: string, text: string | undefined): string =>
  text === undefined ? "" : `,"${key}":"${escaped(text)}"`;

/** Calls come in runs of one tool, so the text that says who called what is kept too. */
let last: Partial<CallRecord> & { text: string } = { text: "" };

function whoCalledWhat({ principal, method, server, name, asked }: CallRecord): string {
  if (name === last.name && principal === last.principal && method === last.method && server === last.server)
    return last.text;
  const text = quote({ principal, method, server, name: name ?? asked }).slice(1, -1);
  // Without a name, the text holds what a host made up.
  if (name !== undefined) last = { principal, method, server, name, text };
  return text;
}

/** The members that the audit log and history share. Written by hand and in few pieces, as every call pays for it. */
export function auditMembers(record: CallRecord): string {
  const { outcome, endedAt, ms, cache, approvedBy } = record;
  if (endedAt !== clock.ms) [clock.ms, clock.text] = [endedAt, `"time":"${new Date(endedAt).toISOString()}",`];
  const ending = `,"outcome":"${outcome}","ms":${Math.round(ms)}${cache ? `,"cache":"${cache}"` : ""}`;
  return clock.text + whoCalledWhat(record) + ending + member("approvedBy", approvedBy);
}

/** A file with one JSON line for each call: who, what, outcome, time and cache status. */
export class AuditLog {
  readonly file: string;
  #lines: LineBuffer;

  /** Throws if the file cannot be opened, unless it `mayWait`: then its lines wait until it can. */
  constructor(file: string, log: Log, { mayWait = false } = {}) {
    this.file = file;
    this.#lines = new LineBuffer("the audit log", log, (lines) => appendLines(file, lines));
    const { error } = appendLines(file, "");
    if (error && !mayWait) throw new Error(`cannot open the audit log: ${messageOf(error)}`, { cause: error });
    if (error) this.#lines.fail(error);
  }

  record = (record: CallRecord): void => this.#lines.add(`{"v":${FORMAT_VERSION},${auditMembers(record)}}`);

  close(): void {
    this.#lines.close();
  }
}
