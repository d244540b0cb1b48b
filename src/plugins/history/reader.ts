// Reads the calls of all gateways in the order of time, forwards or backwards. Segments are read in chunks, each
// awaited, so that a large history neither fills the memory nor holds up a gateway's calls. A chunk is scanned for the
// search's hints first, as parsing every line would take five times as long.
import { open } from "node:fs/promises";
import type { HistoryLine, HistorySearch } from "../../plugin.ts";
import { FORMAT_VERSION, listSegments, type Segment } from "./segments.ts";

interface Search extends Partial<HistorySearch> {
  isNewestFirst?: boolean;
  /** How far each segment has been read forwards. A later read with the same map gives only what is new. */
  offsets?: Map<string, number>;
}

/** Chunks grow, since most reads want only a segment's last lines. */
const CHUNK_BYTES = { first: 32 * 1024, most: 512 * 1024 };
const NEWLINE = 0x0a;
/** A file's time of change can lag the clock by a tick of the file system. */
const FILE_TIME_LAG_MS = 2000;

/** No line of the segment is newer than this. */
const latestTimeOf = ({ changedAt }: Segment): number => changedAt + FILE_TIME_LAG_MS;

/** Gives no bytes once the segment has been deleted. No descriptor is kept, as there may be thousands of segments. */
async function readChunk(file: string, position: number, length: number): Promise<Buffer> {
  const handle = await open(file).catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
  if (!handle) return Buffer.alloc(0);
  const read = handle.read(Buffer.allocUnsafe(length), 0, length, position);
  const { buffer, bytesRead } = await read.finally(() => handle.close());
  return buffer.subarray(0, bytesRead);
}

/** Gives a segment's text in whole lines. A last line without its line break is still being written. */
async function* chunksOf({ file, size }: Segment, { isNewestFirst, offsets }: Search): AsyncGenerator<string> {
  let [start, end] = [offsets?.get(file) ?? 0, size];
  for (let wanted = CHUNK_BYTES.first; start < end; ) {
    const length = Math.min(wanted, end - start);
    const bytes = await readChunk(file, isNewestFirst ? end - length : start, length);
    const isLast = length === end - start || bytes.length < length;
    // The line that the chunk cuts is read again with the next one.
    const from = isNewestFirst && !isLast ? bytes.indexOf(NEWLINE) + 1 : 0;
    const to = bytes.lastIndexOf(NEWLINE) + 1;
    if (from < to) {
      if (isNewestFirst) end -= length - from;
      else start += to;
      offsets?.set(file, start);
      yield bytes.toString("utf8", from, to);
    }
    if (isLast) return;
    // A chunk that held no whole line must grow, however large it is.
    if (wanted < CHUNK_BYTES.most || from >= to) wanted *= 2;
  }
}

/** The lines of a chunk that have every hint. */
function candidatesIn(chunk: string, [first, ...others]: RegExp[]): string[] {
  if (!first) return chunk.split("\n").slice(0, -1);
  const lines: string[] = [];
  const scanner = new RegExp(first, `${first.flags}g`);
  for (let found = scanner.exec(chunk); found; found = scanner.exec(chunk)) {
    const end = chunk.indexOf("\n", found.index);
    if (end < 0) break;
    const line = chunk.slice(chunk.lastIndexOf("\n", found.index) + 1, end);
    if (others.every((hint) => hint.test(line))) lines.push(line);
    scanner.lastIndex = end + 1;
  }
  return lines;
}

/** Gives nothing for a line that a crash tore, or that a later release wrote in another format. */
function parseLine(text: string): TimedLine | undefined {
  try {
    const { v, arguments: _arguments, result: _result, ...call } = JSON.parse(text);
    const time = typeof call.time === "string" ? Date.parse(call.time) : Number.NaN;
    return v === FORMAT_VERSION && !Number.isNaN(time) ? { call, text, time } : undefined;
  } catch {
    return undefined;
  }
}

type TimedLine = HistoryLine & { time: number };

async function* linesOf(segment: Segment, search: Search): AsyncGenerator<TimedLine> {
  const { since = 0, until = Infinity, hints = [], matches = () => true, signal, isNewestFirst } = search;
  for await (const chunk of chunksOf(segment, search)) {
    const candidates = candidatesIn(chunk, hints);
    for (const text of isNewestFirst ? candidates.reverse() : candidates) {
      const line = parseLine(text);
      if (isNewestFirst && line && line.time < since) return;
      if (line && line.time >= since && line.time <= until && matches(line.call, text)) yield line;
    }
    if (signal?.aborted) return;
    // With hints, no candidate may come to show that the reading has passed `since`.
    if (isNewestFirst && (parseLine(chunk.slice(0, chunk.indexOf("\n")))?.time ?? Infinity) < since) return;
  }
}

export async function* readHistory(folder: string, search: Search): AsyncGenerator<HistoryLine> {
  const { since = 0, until = Infinity, isNewestFirst, offsets, signal } = search;
  const segments = listSegments(folder);
  const files = new Set(segments.map(({ file }) => file));
  for (const file of offsets?.keys() ?? []) if (!files.has(file)) offsets?.delete(file);

  // Multiplied by `sign`, a time that comes sooner in the reading is smaller.
  const sign = isNewestFirst ? -1 : 1;
  const unopened = segments
    .filter((segment) => segment.startedAt <= until && latestTimeOf(segment) >= since)
    .map((segment, rank) => ({ segment, rank, opensAt: isNewestFirst ? -latestTimeOf(segment) : segment.startedAt }))
    .sort((a, b) => a.opensAt - b.opensAt);
  const cursors: { rank: number; head: TimedLine; rest: AsyncGenerator<TimedLine> }[] = [];
  while (!signal?.aborted) {
    // The segments' order breaks a tie, so that the calls of one millisecond come in the same order at every read.
    const [first] = cursors.sort((a, b) => sign * (a.head.time - b.head.time || a.rank - b.rank));
    const [next] = unopened;
    // A segment is opened only once its lines may be the next.
    if (next && (!first || next.opensAt <= sign * first.head.time)) {
      unopened.shift();
      const rest = linesOf(next.segment, search);
      const { value: head } = await rest.next();
      if (head) cursors.push({ rank: next.rank, head, rest });
    } else if (first) {
      yield first.head;
      first.head = (await first.rest.next()).value;
      if (!first.head) cursors.shift();
    } else return;
  }
}
