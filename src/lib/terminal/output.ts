// What commands print. All of it may hold a server's words, so all of it passes `printable`.

import { styleText } from "node:util";
import { waitFor } from "../async.ts";

/** Control characters but newline and tab, and the marks that reorder the text around them. */
const UNSAFE = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/**
 * Makes untrusted text safe for a terminal. Unsafe characters are shown as `\u001b` and so on, so nothing is
 * hidden, a stream may be passed piece by piece, and the output of `JSON.stringify` keeps its meaning.
 */
export function printable(text: string): string {
  return text
    .replace(/\r(?=\n|$)/g, "")
    .replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** For a field of a line, which must not pass for a line of its own. */
export const singleLine = (text: string): string => text.replace(/\s+/g, " ").trim();

/** Prints a line of a command's answer. */
export function say(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

/** Prints a line on stderr, so that it stays out of the answer. */
export function remark(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** `toLocaleString` loads 7 MB of locale data, which `serve` would keep for the sake of its first line. */
const grouped = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

/** `counted(1200, "tool")` gives "1,200 tools". */
export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

const REDRAW_MS = 250;
const SLOW_MS = 2000;

/**
 * Runs `work` for all servers at once, and shows which are still awaited on one line that a terminal rewrites. A log is
 * told once, if they are slow. `onDone` may print.
 */
export async function withProgress<Server extends { name: string }, Result>(
  servers: readonly Server[],
  work: (server: Server) => Promise<Result>,
  onDone?: (server: Server, result: Result) => void,
): Promise<Result[]> {
  const { isTTY, columns } = process.stderr;
  const waiting = new Set(servers.map(({ name }) => name));
  const startedAt = performance.now();
  const line = (): string =>
    `${Math.round((performance.now() - startedAt) / 1000)} s: waiting for ${[...waiting].join(", ")}`;
  const show = (text = ""): unknown =>
    isTTY && process.stderr.write(`\r\x1b[K${printable(text).slice(0, (columns || 80) - 1)}`);
  const timer = isTTY ? setInterval(() => show(line()), REDRAW_MS) : setTimeout(() => remark(line()), SLOW_MS);
  const results = servers.map(async (server) => {
    const result = await work(server);
    waiting.delete(server.name);
    show();
    onDone?.(server, result);
    return result;
  });
  return Promise.all(results).finally(() => {
    clearInterval(timer);
    show();
  });
}

/** Lines are dropped while this much waits for a reader of stderr. */
const MAX_UNREAD_BYTES = 4 * 2 ** 20;
const COLOURS = { debug: "dim", info: "dim", warn: "yellow", error: "red" } as const;

function readable(line: string): string {
  const { level, time, server, msg = "", stream: _, reason: _reason, httpStatus: _status, ...rest } = JSON.parse(line);
  const label = `${new Date(time).toTimeString().slice(0, 8)} ${level.padEnd(5)}`;
  const colour = COLOURS[level as keyof typeof COLOURS]; // The logger has only these levels.
  const coloured = process.stderr.isTTY && process.stderr.hasColors() ? styleText(colour, label) : label;
  const fields = Object.keys(rest).length > 0 ? ` ${JSON.stringify(rest)}` : "";
  return `${coloured} ${printable(`${server === undefined ? "" : `${server}: `}${msg}${fields}`)}\n`;
}

/** The log of a command that keeps running: readable on a terminal, JSON otherwise. */
export function serviceLog(line: string): void {
  if (process.stderr.writableLength < MAX_UNREAD_BYTES)
    process.stderr.write(process.stderr.isTTY ? readable(line) : line);
}

/** The log of a command that does one thing: always readable, and without what servers print while all is well. */
export function commandLog(line: string): void {
  if (!line.includes('"stream":"output"')) process.stderr.write(readable(line));
}

/** Some hosts never read stderr. */
const STDERR_WAIT_MS = 1000;

async function flush(stream: NodeJS.WriteStream): Promise<void> {
  // A large answer is written in slices, so one empty buffer does not mean that all of it has gone.
  do await new Promise((done) => stream.write("", () => setImmediate(done)));
  while (stream.writableLength > 0 && stream.writable);
}

/** Ends the process once all output has left it. `process.exit` alone would drop what a pipe has not yet taken. */
export async function exitAfterOutput(code = process.exitCode): Promise<never> {
  // Replies are written at the end of the turn in which their calls end.
  await new Promise(setImmediate);
  await Promise.all([flush(process.stdout), waitFor(flush(process.stderr), STDERR_WAIT_MS)]);
  process.exit(code);
}
