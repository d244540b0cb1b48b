import { closeSync, openSync, readSync } from "node:fs";
import { matcher } from "../../catalog/globs.ts";
import { isFailure, type Outcome } from "../../pipeline/record.ts";
import { isObject } from "../../protocol/json.ts";
import { FORMAT_VERSION, listSegments, type Segment } from "./segments.ts";

/** One line of history. */
export interface PastCall {
  v: number;
  time: string;
  principal: string;
  method: string;
  server?: string;
  name?: string;
  outcome: Outcome;
  ms: number;
  cache?: string;
  approvedBy?: string;
  id: string;
  parent?: string;
  host?: string;
  reason?: string;
}

/** `text` is the line as it was written, with its payloads' numbers exact. */
export interface Line {
  call: PastCall;
  text: string;
}

export interface Filter {
  /** On the wall clock. */
  since?: number;
  server?: string;
  /** A glob on the name. */
  tool?: string;
  failed?: boolean;
}

const CHUNK_BYTES = 64 * 1024;
const NEWLINE = 0x0a;

export function matching({ since, server, tool, failed }: Filter): (call: PastCall) => boolean {
  const [earliest, isTool] = [
    new Date(Math.max(since ?? 0, 0)).toISOString(),
    tool === undefined ? undefined : matcher([tool]),
  ];
  return (call) =>
    call.time >= earliest &&
    (server === undefined || call.server === server) &&
    (!isTool || (call.name !== undefined && isTool(call.name))) &&
    (!failed || isFailure(call.outcome));
}

/** Nothing for a line that a crash tore, or that a later release wrote in another format. */
export function parseLine(text: string): Line | undefined {
  try {
    const call: PastCall = JSON.parse(text);
    return isObject(call) && call.v === FORMAT_VERSION && typeof call.time === "string" ? { call, text } : undefined;
  } catch {
    return undefined;
  }
}

/** Empty once the segment has been deleted. No descriptor is kept, as there may be thousands of segments. */
function readChunk(file: string, offset: number): Buffer {
  let descriptor: number;
  try {
    descriptor = openSync(file, "r");
  } catch (error) {
    if (isObject(error) && error.code === "ENOENT") return Buffer.alloc(0);
    throw error;
  }
  try {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    return chunk.subarray(0, readSync(descriptor, chunk, 0, CHUNK_BYTES, offset));
  } finally {
    closeSync(descriptor);
  }
}

/** Reads all gateways' calls in the order of time, a chunk of each segment at a time. */
export class HistoryReader {
  #folder: string;
  #filter: Filter;
  /** How far each segment has been read. */
  #offsets = new Map<string, number>();

  constructor(folder: string, filter: Filter) {
    this.#folder = folder;
    this.#filter = filter;
  }

  /** The calls that have been written since it was last read, oldest first. */
  *read(): Generator<Line> {
    const { since = 0 } = this.#filter;
    const segments = listSegments(this.#folder);
    this.#offsets = new Map(segments.map(({ file }) => [file, this.#offsets.get(file) ?? 0]));
    // A file's time of change can lag the clock by a tick of the file system.
    const unread = segments.filter(
      ({ file, size, changedAt }) => changedAt + 2000 >= since && size > (this.#offsets.get(file) ?? 0),
    );
    let open: { head: Line; rest: Generator<Line> }[] = [];
    for (;;) {
      const oldest = open.reduce<(typeof open)[number] | undefined>(
        (a, b) => (a && a.head.call.time <= b.head.call.time ? a : b),
        undefined,
      );
      // A segment is opened only once its lines may be the next.
      const next = unread[0] && (!oldest || unread[0].startedAt <= Date.parse(oldest.head.call.time)) && unread.shift();
      if (next) {
        const rest = this.#linesOf(next);
        const { value: head } = rest.next();
        if (head) open.push({ head, rest });
      } else if (oldest) {
        yield oldest.head;
        oldest.head = oldest.rest.next().value;
        if (!oldest.head) open = open.filter((one) => one !== oldest);
      } else return;
    }
  }

  *#linesOf({ file, size }: Segment): Generator<Line> {
    const matches = matching(this.#filter);
    let offset = this.#offsets.get(file) ?? 0;
    let partial: Buffer = Buffer.alloc(0);
    while (offset + partial.length < size) {
      const chunk = readChunk(file, offset + partial.length);
      if (chunk.length === 0) return;
      const bytes = Buffer.concat([partial, chunk]);
      const end = bytes.lastIndexOf(NEWLINE) + 1;
      // A line that is still being written is left for the next read.
      [offset, partial] = [offset + end, bytes.subarray(end)];
      this.#offsets.set(file, offset);
      for (const text of bytes.toString("utf8", 0, end).split("\n")) {
        const line = text === "" ? undefined : parseLine(text);
        if (line && matches(line.call)) yield line;
      }
    }
  }
}
