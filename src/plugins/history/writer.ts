// Turns calls into lines, and appends them to the audit log and to this gateway's segments of the history.

import { closeSync, fstatSync, ftruncateSync, mkdirSync, openSync, readSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import type { Log } from "../../lib/log.ts";
import type { CallListener, CallRecord, Ending, Services } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { escaped, quote } from "../../protocol/json.ts";
import { failureReply } from "../../protocol/messages.ts";
import { maskJson, recordMasker } from "../../secrets/mask.ts";
import { maskStart } from "../../secrets/mask-text.ts";
import type { HistorySettings } from "./index.ts";
import { FORMAT_VERSION, prune, segmentFile, segmentLimits, writerName } from "./segments.ts";

const AUDIT_FORMAT_VERSION = 1;
const MAX_PAYLOAD = 16 * 1024;
/** Lines wait this long for others, so that a busy gateway makes few writes. */
const FLUSH_MS = 50;
/** More than this is written at once. Lines that waited longer would outlast collections, and fill the old generation. */
const FLUSH_CHARACTERS = 2 ** 15;
const RETRY_MS = 1000;
/** While a file cannot be written, this much waits in memory: about 50,000 calls. */
const MAX_WAITING_CHARACTERS = 8 * 2 ** 20;
/** The first pruning comes soon, as the limits may be new or long overdue, but it does not delay the start. */
const FIRST_PRUNE_MS = 500;
/** Anyone can fail to authenticate, and must not fill the disk by it. Failures beyond these are only counted. */
const MAX_FAILURES = 20;
const FAILURE_WINDOW_MS = 60_000;
const NEWLINE = 0x0a;

/** The lines that a write could not store, and why. */
type Unwritten = { rest: string; error?: unknown };

interface AuditLog {
  record: CallListener;
  recordFailure(failure: { outcome: string; reason: string; address: string | undefined }): void;
  close(): void;
}

/** Throws if the file cannot be opened, unless it `mayWait`: then its lines wait until it can. */
export function openAuditLog(file: string, log: Log, mayWait: boolean): AuditLog {
  const lines = new LineBuffer("the audit log", log, (text) => appendLines(file, text));
  const { error } = appendLines(file, "");
  if (error && !mayWait) throw new Error(`cannot open the audit log: ${messageOf(error)}`, { cause: error });
  if (error) lines.fail(error);
  const format = lineFormat(AUDIT_FORMAT_VERSION);
  const addFailure = (fields: object): void => {
    const common = { v: AUDIT_FORMAT_VERSION, time: new Date().toISOString(), principal: "", method: "authenticate" };
    lines.add(`${quote({ ...common, ms: 0, ...fields })}\n`);
  };
  let failures = 0;
  let window: NodeJS.Timeout | undefined;
  function endWindow(): void {
    if (failures > MAX_FAILURES) addFailure({ outcome: "unauthorized", omitted: failures - MAX_FAILURES });
    clearTimeout(window);
    [failures, window] = [0, undefined];
  }
  return {
    record: (record) => lines.add(`${format(record)}}\n`),
    recordFailure(failure) {
      window ??= setTimeout(endWindow, FAILURE_WINDOW_MS).unref();
      if (++failures <= MAX_FAILURES) addFailure(failure);
    },
    close() {
      endWindow();
      lines.close();
    },
  };
}

/** One gateway's part of the history. */
export class HistoryWriter {
  readonly lines: LineBuffer;
  #folder: string;
  #settings: HistorySettings;
  #services: Services;
  #format = lineFormat(FORMAT_VERSION, (record) => {
    const { parent, continues, host, reason, project, profile, rule, seen, rejectedBy, waitedMs } = record;
    return { parent, continues, host, reason, project, profile, rule, seen, rejectedBy, waitedMs };
  });
  #limits: ReturnType<typeof segmentLimits>;
  /** The most to write at once. One huge segment would be over `size`, and be deleted whole. */
  #batchSize: number;
  #owner: string;
  #id: string;
  #segment: { file: string; startedAt: number; size: number } | undefined;
  #serial = 0;
  #pruner: NodeJS.Timeout | undefined;

  constructor(folder: string, owner: string, settings: HistorySettings, services: Services) {
    this.#owner = owner;
    this.#id = writerName(owner, settings);
    this.#folder = folder;
    this.#settings = settings;
    this.#services = services;
    this.#limits = segmentLimits(settings);
    this.#batchSize = this.#limits.bytes / 4;
    this.lines = new LineBuffer("the history", services.log, (lines) => this.#write(lines));
    this.#pruneAfter(FIRST_PRUNE_MS);
  }

  record: CallListener = (record, ending) => {
    const end = this.#settings.payloads ? `"${this.#payloads(ending)}}\n` : '"}\n';
    this.lines.add(`${this.#format(record)}${member("session", record.session)},"id":"${record.id}${end}`);
  };

  close(): void {
    clearTimeout(this.#pruner);
    this.lines.close();
    if (!this.#segment) this.#prune();
  }

  #payloads({ call, reply, failure }: Ending): string {
    // A failure's `reason` leaves out the words that may quote the call's data, so those are kept as its result.
    const result = reply ?? (failure?.details.unquoted ? failureReply(failure, call.method) : undefined);
    // A tool's call without arguments can be run again too, so it must not look as if they were not kept.
    const args = call.params.members.get("arguments") ?? (call.method === "tools/call" ? "{}" : undefined);
    return this.#payload("arguments", args) + this.#payload("result", result?.body.text);
  }

  /** Gives a member with the JSON as it came, masked; or if that is too long, with its beginning as a string. */
  #payload(key: string, json: string | undefined): string {
    if (json === undefined) return "";
    const { secrets } = this.#services;
    const maxLength = Math.min(MAX_PAYLOAD, this.#batchSize);
    if (json.length <= maxLength) return `,"${key}":${maskJson(recordMasker(secrets), json)}`;
    const start = maskStart(secrets, json, maxLength).toWellFormed();
    return `,"${key}":${quote(`${start}… (cut from ${json.length} characters)`)}`;
  }

  #write(lines: string): Unwritten {
    for (let start = 0, end = 0; start < lines.length; start = end) {
      end = lines.indexOf("\n", start + this.#batchSize) + 1 || lines.length;
      const { rest, error } = this.#append(lines.slice(start, end));
      if (error) return { rest: rest + lines.slice(end), error };
    }
    return { rest: "" };
  }

  #append(lines: string): Unwritten {
    const size = Buffer.byteLength(lines);
    let segment = this.#segment;
    const { bytes, ms } = this.#limits;
    // An empty segment is tried again, or a full disk would gain a file at each try.
    if (!segment || (segment.size > 0 && (segment.size + size > bytes || Date.now() - segment.startedAt > ms))) {
      const startedAt = Date.parse(/"time":"([^"]+)"/.exec(lines)?.[1] ?? "");
      segment = { file: segmentFile(this.#folder, startedAt, this.#id, ++this.#serial), startedAt, size: 0 };
      this.#segment = segment;
      this.#prune();
    }
    const unwritten = appendLines(segment.file, lines, 0o700);
    segment.size += size - Buffer.byteLength(unwritten.rest);
    return unwritten;
  }

  #pruneAfter(ms: number): void {
    this.#pruner = setTimeout(() => {
      this.#prune();
      this.#pruneAfter(this.#limits.ms);
    }, ms).unref();
  }

  #prune(): void {
    try {
      prune(this.#folder, this.#owner, this.#settings);
    } catch (error) {
      this.#services.log.warn(`cannot delete old history: ${messageOf(error)}`);
    }
  }
}

const isAlike = (a: CallRecord, b: CallRecord): boolean =>
  a.name === b.name &&
  a.server === b.server &&
  a.method === b.method &&
  a.host === b.host &&
  a.outcome === b.outcome &&
  a.reason === b.reason &&
  a.cache === b.cache &&
  a.approvedBy === b.approvedBy &&
  a.rejectedBy === b.rejectedBy &&
  a.rule === b.rule &&
  a.profile === b.profile &&
  a.project === b.project &&
  (a.seen === b.seen || String(a.seen) === String(b.seen)) &&
  a.waitedMs === b.waitedMs &&
  a.continues === b.continues &&
  a.parent === b.parent;

const membersOf = (object: object): string => quote(object).slice(1, -1);

/** `join` makes one flat string. V8 would walk the parts of a concatenation again for each line that contains it. */
const flat = (...parts: string[]): string => parts.join("");

const member = (key: string, text: string | undefined): string =>
  text === undefined ? "" : `,"${key}":"${escaped(text)}"`;

/**
 * Gives a function that writes a call's line, all but its closing brace. `more` chooses members beyond the common ones.
 * This runs for every call, so it reuses the text of the last line where the time, the caller or the rest is the same.
 */
function lineFormat(version: number, more?: (record: CallRecord) => object): (record: CallRecord) => string {
  let last: CallRecord | undefined;
  let [start, beforeMs, afterMs] = ["", "", ""];
  return (record) => {
    const { time, principal, callerName } = record;
    if (time !== last?.time || principal !== last.principal)
      start = `{"v":${version},"time":"${time}"${member("principal", principal)}`;
    if (!last || !isAlike(record, last)) {
      const { method, server, name, outcome, cache, approvedBy } = record;
      const rest = membersOf({ cache, approvedBy, ...more?.(record) });
      beforeMs = flat(",", membersOf({ method, server, name, outcome }), ',"ms":');
      afterMs = rest && flat(",", rest);
    }
    last = record;
    return start + beforeMs + Math.round(record.ms) + member("callerName", callerName) + afterMs;
  };
}

/** Lines on their way to a file. If the file cannot be written, calls go on, and their lines wait up to a limit. */
class LineBuffer {
  #name: string;
  #log: Log;
  #write: (lines: string) => Unwritten;
  #lines = "";
  #isFailing = false;
  #dropped = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `name` stands for the file in messages, such as "the audit log". */
  constructor(name: string, log: Log, write: (lines: string) => Unwritten) {
    this.#name = name;
    this.#log = log;
    this.#write = write;
  }

  /** Takes a line with its line break. */
  add(line: string): void {
    if (this.#isFailing && this.#lines.length > MAX_WAITING_CHARACTERS) this.#dropped++;
    else this.#lines += line;
    if (this.#lines.length >= FLUSH_CHARACTERS && !this.#isFailing) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#lines === "") return;
    const { rest, error } = this.#write(this.#lines);
    this.#lines = rest;
    if (error) {
      this.fail(error);
      this.#timer = setTimeout(() => this.flush(), RETRY_MS).unref();
    } else if (this.#isFailing) {
      this.#log.warn(`${this.#name} is written again, and lacks ${this.#dropped} calls`);
      [this.#isFailing, this.#dropped] = [false, 0];
    }
  }

  fail(error: unknown): void {
    if (!this.#isFailing)
      this.#log.error(`cannot write ${this.#name}, so its lines wait in memory: ${messageOf(error)}`);
    this.#isFailing = true;
  }

  close(): void {
    this.flush();
    clearTimeout(this.#timer);
    const lost = this.#dropped + this.#lines.split("\n").length - 1;
    if (lost > 0) this.#log.error(`${this.#name} lacks ${lost} calls, as it could not be written`);
  }
}

/** Whether a crash has left the last line unfinished. A file that may only be written is taken to be whole. */
function endsMidLine(file: string, size: number): boolean {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, "r");
    const last = Buffer.alloc(1);
    return readSync(descriptor, last, 0, 1, size - 1) === 1 && last[0] !== NEWLINE;
  } catch {
    return false;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/**
 * Appends whole lines only, and gives back those that the file did not take, with the reason.
 * It opens the file each time, so that the file can be rotated by renaming it.
 */
function appendLines(file: string, lines: string, folderMode?: number): Unwritten {
  let rest = lines;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: folderMode });
    const descriptor = openSync(file, "a", 0o600);
    try {
      let { size } = fstatSync(descriptor);
      if (lines !== "" && size > 0 && endsMidLine(file, size)) size += writeSync(descriptor, "\n");
      const bytes = Buffer.from(lines);
      let written = 0;
      try {
        while (written < bytes.length) written += writeSync(descriptor, bytes, written);
      } finally {
        const whole = bytes.subarray(0, written).lastIndexOf(NEWLINE) + 1;
        rest = bytes.toString("utf8", whole);
        // A full disk takes part of a line. That part is taken back, unless another process has written since.
        if (whole < written && fstatSync(descriptor).size === size + written) ftruncateSync(descriptor, size + whole);
      }
    } finally {
      closeSync(descriptor);
    }
    return { rest };
  } catch (error) {
    return { rest, error };
  }
}
