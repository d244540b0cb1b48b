// Reads history backwards, for pages of it. Each chunk is awaited, so a long search holds up no call.
import { open } from "node:fs/promises";
import { isObject } from "../../protocol/json.ts";
import { type Line, type PastCall, parseLine } from "./reader.ts";
import { listSegments, type Segment } from "./segments.ts";

export interface Search {
  /** On the wall clock, both included. */
  since: number;
  until: number;
  matches(call: PastCall): boolean;
  signal: AbortSignal;
}

const CHUNK_BYTES = 64 * 1024;
const NEWLINE = 0x0a;
/** A file's time of change can lag the clock by a tick of the file system. */
const FILE_TIME_LAG_MS = 2000;

/** Nothing once the segment has been deleted. No descriptor is kept, as there may be thousands of segments. */
async function readChunk(file: string, start: number, end: number): Promise<Buffer | undefined> {
  const handle = await open(file).catch((error) =>
    isObject(error) && error.code === "ENOENT" ? undefined : Promise.reject(error),
  );
  if (!handle) return undefined;
  try {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(end - start), 0, end - start, start);
    return buffer.subarray(0, bytesRead);
  } finally {
    await handle.close();
  }
}

async function* linesOf({ file, size }: Segment, { since, until, matches, signal }: Search): AsyncGenerator<Line> {
  const [earliest, latest] = [new Date(since).toISOString(), new Date(until).toISOString()];
  /** The end of a line whose beginning is in an earlier chunk. */
  let partial: Buffer = Buffer.alloc(0);
  for (let end = size; end > 0 && !signal.aborted; end -= CHUNK_BYTES) {
    const start = Math.max(end - CHUNK_BYTES, 0);
    const chunk = await readChunk(file, start, end);
    if (!chunk) return;
    const bytes = Buffer.concat([chunk, partial]);
    const firstWhole = start === 0 ? 0 : bytes.indexOf(NEWLINE) + 1 || bytes.length;
    partial = bytes.subarray(0, firstWhole);
    for (const text of bytes.toString("utf8", firstWhole).split("\n").reverse()) {
      const line = text === "" ? undefined : parseLine(text);
      if (!line || line.call.time > latest) continue;
      if (line.call.time < earliest) return;
      if (matches(line.call)) yield line;
    }
  }
}

/** All gateways' matching calls, newest first. Calls of one millisecond come in the same order at every read. */
export async function* newestFirst(folder: string, search: Search): AsyncGenerator<Line> {
  const unread = listSegments(folder)
    .filter(({ startedAt, changedAt }) => startedAt <= search.until && changedAt + FILE_TIME_LAG_MS >= search.since)
    .sort((a, b) => b.changedAt - a.changedAt);
  const opened: { file: string; head: Line; rest: AsyncGenerator<Line> }[] = [];
  const rank = ({ head, file }: (typeof opened)[number]): string => head.call.time + file;
  for (;;) {
    const [newest] = opened.sort((a, b) => (rank(a) < rank(b) ? 1 : -1));
    // A segment is opened only once its lines may be the next.
    const isDue = unread[0] && (!newest || unread[0].changedAt + FILE_TIME_LAG_MS >= Date.parse(newest.head.call.time));
    const segment = isDue && unread.shift();
    if (segment) {
      const rest = linesOf(segment, search);
      const { value: head } = await rest.next();
      if (head) opened.push({ file: segment.file, head, rest });
    } else if (newest) {
      yield newest.head;
      newest.head = (await newest.rest.next()).value;
      if (!newest.head) opened.shift();
    } else return;
  }
}
