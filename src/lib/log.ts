import { type Logger, pino } from "pino";
import type { Secrets } from "../secrets/secrets.ts";

export type Log = Pick<Logger, "debug" | "info" | "warn" | "error" | "child">;

/** A logger that hands each JSON line to `write`, with secrets masked. */
export function createLog(secrets: Secrets, write: (line: string) => void): Logger {
  const options = {
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string): object => ({ level }) },
  };
  // Each value is masked on its own, as masking the line would break its JSON where a secret looks like a number.
  const masked = (key: string, value: unknown): unknown =>
    typeof value === "string" && key !== "level" && key !== "time" ? secrets.mask(value) : value;
  return pino(options, { write: (line) => write(`${JSON.stringify(JSON.parse(line), masked)}\n`) });
}

const INTERVAL_MS = 10_000;

/** Logs at most one line for each topic in ten seconds, so that a stranger's requests cannot fill the log. */
export class ThrottledLog<Topic extends string> {
  #log: Log;
  #loggedAt = new Map<Topic, number>();

  constructor(log: Log) {
    this.#log = log;
  }

  warn(topic: Topic, message: string): void {
    if (this.#isDue(topic)) this.#log.warn(message);
  }

  error(topic: Topic, message: string): void {
    if (this.#isDue(topic)) this.#log.error(message);
  }

  #isDue(topic: Topic): boolean {
    if (performance.now() - (this.#loggedAt.get(topic) ?? -Infinity) < INTERVAL_MS) return false;
    this.#loggedAt.set(topic, performance.now());
    return true;
  }
}
