// Messages on a byte stream, one on each line.

import type { Reservation } from "../lib/limiter.ts";
import { Collector, SMALL_BYTES } from "../lib/memory.ts";
import { isSmall, type Outbox, type Sendable, surround } from "../lib/outbox.ts";

const NEWLINE = 0x0a;
const KEPT_BYTES = 2048;

interface LineEvents {
  line(text: string): void;
  /** If given, it takes long lines in place of `line`, without their being decoded. */
  longLine?(bytes: Buffer): void;
  /** A line was dropped, as it was over the limit or the reservation had no room. Only its two ends were kept. */
  overflow(head: string, tail: string, size: number): void;
}

/**
 * Cuts a byte stream into lines of at most `limit()` bytes, and returns the function to feed chunks to.
 * Not `readline`: that has no limit, and on Node 24 also ends a line at U+2028, which JSON may hold.
 */
export function splitLines(
  limit: () => number,
  events: LineEvents,
  reservation?: Reservation,
): (chunk: Buffer) => void {
  const parts = new Collector(reservation);
  let size = 0;
  let dropped: { head: string; tail: Buffer } | undefined;

  const add = (part: Buffer): void => {
    size += part.length;
    if (dropped) dropped.tail = Buffer.concat([dropped.tail, part]).subarray(-KEPT_BYTES);
    else if (!parts.add(part) || size > limit()) {
      const bytes = parts.take();
      dropped = { head: bytes.toString("utf8", 0, KEPT_BYTES), tail: Buffer.from(bytes.subarray(-KEPT_BYTES)) };
    }
  };

  const finish = (): void => {
    const [ends, length] = [dropped, size];
    [dropped, size] = [undefined, 0];
    if (ends) events.overflow(ends.head, ends.tail.toString(), length);
    else if (events.longLine && length > SMALL_BYTES) events.longLine(parts.take());
    else events.line(parts.take().toString());
  };

  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      // A line within one chunk is the common case, and needs no copy.
      if (size === 0 && end - start <= limit()) events.line(chunk.toString("utf8", start, end));
      else {
        add(chunk.subarray(start, end));
        finish();
      }
      start = end + 1;
    }
    if (start < chunk.length) add(chunk.subarray(start));
  };
}

/** Writes lines to an outbox. While its reader keeps up, those that are ready together share one system call. */
export class LineWriter {
  #outbox: Outbox;
  #batch = "";

  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  /** As `Outbox.offer`. */
  offer(line: Sendable, id?: number): boolean {
    if (!isSmall(line) || this.#outbox.isBehind) {
      this.flush();
      return this.#outbox.offer(surround("", line, "\n"), id);
    }
    // From a promise's callback, this runs after all the other callbacks, and saves a turn of the event loop.
    if (this.#batch === "") process.nextTick(this.flush);
    this.#batch += `${line}\n`;
    if (this.#batch.length > SMALL_BYTES) this.flush();
    return true;
  }

  /** As `Outbox.forceWrite`. */
  forceWrite(line: string): void {
    if (!this.offer(line)) this.#outbox.forceWrite(`${line}\n`);
  }

  flush = (): void => {
    const text = this.#batch;
    this.#batch = "";
    if (text) this.#outbox.forceWrite(text);
  };
}
