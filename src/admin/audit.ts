import type { Log } from "../log.ts";
import type { CallRecord } from "../pipeline/record.ts";
import { messageOf } from "../protocol/errors.ts";
import { escaped } from "../protocol/json.ts";
import { appendLines } from "./append-lines.ts";
import { LineBuffer } from "./line-buffer.ts";

const FORMAT_VERSION = 1;

/** Formatting a date costs as much as the rest of a line, so the last one is kept. */
const clock = { ms: 0, text: "" };

/** A member of a line, after a comma; nothing if it has no value. */
export const member = (key: string, text: string | undefined): string =>
  text === undefined ? "" : `,"${key}":"${escaped(text)}"`;

/** The members that the audit log and history share. Written by hand and in few pieces, as every call pays for it. */
export function auditMembers(record: CallRecord): string {
  const { principal, method, server, name, asked, outcome, endedAt, ms, cache, approvedBy } = record;
  if (endedAt !== clock.ms) [clock.ms, clock.text] = [endedAt, new Date(endedAt).toISOString()];
  const subject = name ?? asked;
  let text = `"time":"${clock.text}","principal":"${escaped(principal)}","method":"${escaped(method)}`;
  if (server !== undefined) text += `","server":"${escaped(server)}`;
  if (subject !== undefined) text += `","name":"${escaped(subject)}`;
  text += `","outcome":"${outcome}","ms":${Math.round(ms)}`;
  if (cache) text += `,"cache":"${cache}"`;
  return text + member("approvedBy", approvedBy);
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
