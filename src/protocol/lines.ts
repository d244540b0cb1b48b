const NEWLINE = 0x0a;
const KEPT_BYTES = 2048;

interface LineEvents {
  line(text: string): void;
  /** A line over the limit was dropped; only its two ends were kept. */
  overflow(head: string, tail: string): void;
}

/**
 * Cuts a byte stream into lines of at most `limit()` bytes, and returns the function to feed chunks to.
 * Not `readline`: that has no limit, and on Node 24 also ends a line at U+2028, which JSON may hold.
 */
export function splitLines(limit: () => number, events: LineEvents): (chunk: Buffer) => void {
  let parts: Buffer[] = [];
  let size = 0;
  let head: string | undefined;

  const add = (part: Buffer): void => {
    parts.push(part);
    size += part.length;
    if (size <= limit() && head === undefined) return;
    head ??= Buffer.concat(parts, Math.min(size, KEPT_BYTES)).toString();
    parts = [Buffer.concat(parts.slice(-2)).subarray(-KEPT_BYTES)];
  };

  const finish = (): void => {
    const [text, dropped] = [Buffer.concat(parts).toString(), head];
    [parts, size, head] = [[], 0, undefined];
    if (dropped === undefined) events.line(text);
    else events.overflow(dropped, text);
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

/** Returns a function that writes lines. Those of one turn of the event loop share one system call. */
export function batchLines(write: (text: string) => void): (line: string) => void {
  let batch = "";
  const flush = (): void => {
    const text = batch;
    batch = "";
    if (text) write(text);
  };
  return (line) => {
    if (batch === "") setImmediate(flush);
    batch += `${line}\n`;
    if (batch.length > 65_536) flush();
  };
}
