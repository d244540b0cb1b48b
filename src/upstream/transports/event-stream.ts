// Reads a server's event stream, within the bounds of a reply.

import { randomUUID } from "node:crypto";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { BodyReader, Bounds } from "../../http/request.ts";
import { Collector, SMALL_BYTES } from "../../lib/memory.ts";
import type { JsonData } from "../../protocol/json.ts";

export const isEventStream = (contentType: string | undefined): boolean =>
  /(^|,)\s*text\/event-stream/i.test(contentType ?? "");

interface EventHandlers {
  /** Long data comes as bytes. */
  event(event: Omit<EventSourceMessage, "data"> & { data: JsonData }): void;
  /** Takes the wait that the server asks for before the stream is opened again. */
  retry?(ms: number): void;
  end(): void;
}

const [LF, CR] = [0x0a, 0x0d];
/** What the parser gets in place of a long line's data, which so stays undecoded. */
const PLACEHOLDER = randomUUID();

/** Where the data of the first `data` line lies, if that is long. */
function findLongData(lines: Buffer): { start: number; end: number } | undefined {
  const field = lines.length > SMALL_BYTES ? lines.indexOf("data:") : -1;
  if (field < 0 || (field > 0 && lines[field - 1] !== LF)) return undefined;
  const start = field + (lines[field + 5] === 0x20 ? 6 : 5);
  const end = Math.min(...[LF, CR].map((byte) => lines.indexOf(byte, start)).filter((at) => at >= 0));
  return end - start > SMALL_BYTES && end < lines.length ? { start, end } : undefined;
}

/** Whether a blank line, which ends an event, may be complete with this chunk. */
const mayEndEvent = (chunk: Buffer): boolean => chunk.includes("\n\n") || chunk[0] === LF || chunk.includes(CR);

/** Reads server-sent events. The bounds apply to each event. */
export function readEvents({ maxBytes, reservation, tooLarge }: Bounds, handlers: EventHandlers): BodyReader {
  // The parser would keep an unfinished event on the heap, where many at once do not fit.
  const unfinished = new Collector(reservation);
  let longData: Buffer | undefined;
  let sinceEvent = 0;
  const parser = createParser({
    onEvent(event) {
      const long = longData;
      [sinceEvent, longData] = [0, undefined];
      if (!long) return handlers.event(event);
      const data = event.data === PLACEHOLDER ? long : event.data.replace(PLACEHOLDER, () => long.toString());
      handlers.event({ ...event, data });
    },
    // Zero would spin, and a timer takes a huge number as zero.
    onRetry: (ms) => handlers.retry?.(Math.min(Math.max(ms, 20), 3_600_000)),
  });
  /** What to drop if it comes next: a byte order mark at first, and later the `\n` of a `\r\n`. */
  let dropped = "\ufeff";
  const feed = (text: string): void => {
    const fresh = dropped && text.startsWith(dropped) ? text.slice(1) : text;
    // The parser would hold back a last `\r`, and with it the event, to see whether a `\n` follows.
    dropped = text.endsWith("\r") ? "\n" : "";
    parser.feed(fresh + dropped);
  };
  const parse = (lines: Buffer): void => {
    const span = !longData && findLongData(lines);
    if (!span) return void feed(lines.toString());
    feed(lines.toString("utf8", 0, span.start) + PLACEHOLDER);
    longData = lines.subarray(span.start, span.end);
    feed(lines.toString("utf8", span.end));
  };
  const keep = (bytes: Buffer): void => {
    sinceEvent += bytes.length;
    if (!unfinished.add(bytes) || sinceEvent > maxBytes) throw tooLarge(sinceEvent);
  };
  /** The parser gets only whole lines. */
  const add = (chunk: Buffer): void => {
    if (!mayEndEvent(chunk)) return void keep(chunk);
    const end = Math.max(chunk.lastIndexOf(LF), chunk.lastIndexOf(CR)) + 1;
    keep(chunk.subarray(0, end));
    parse(unfinished.take());
    if (end < chunk.length) keep(chunk.subarray(end));
  };
  return {
    data(chunk) {
      if (sinceEvent + chunk.length <= maxBytes) return add(chunk);
      // The chunk may hold many events, each of which is within the limit.
      for (let start = 0, end = 0; start < chunk.length; start = end) {
        end = chunk.indexOf(LF, start) + 1 || chunk.length;
        add(chunk.subarray(start, end));
      }
    },
    end() {
      if (unfinished.size > 0) parse(unfinished.take());
      handlers.end();
    },
    discard: () => unfinished.clear(),
  };
}
