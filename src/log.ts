import { type Logger, pino } from "pino";

export type Log = Pick<Logger, "debug" | "info" | "warn" | "error">;

/** Hides every secret that it has been told of. Old ones stay hidden, as a draining server may still print them. */
export class Secrets {
  #known: string[] = [];

  add(secrets: Iterable<string>): void {
    const spellings = [...secrets].flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]);
    // The longest first, in case one holds another.
    this.#known = [...new Set([...this.#known, ...spellings])].sort((a, b) => b.length - a.length);
  }

  mask(text: string): string {
    return this.#known.reduce((masked, secret) => masked.replaceAll(secret, "***"), text);
  }
}

/** A logger that hands each JSON line to `write`, with secrets masked. */
export function createLog(secrets: Secrets, write: (line: string) => void): Logger {
  const options = {
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string): object => ({ level }) },
  };
  // Value by value: masking the line would break its JSON where a secret reads like a number.
  const masked = (_key: string, value: unknown): unknown => (typeof value === "string" ? secrets.mask(value) : value);
  return pino(options, { write: (line) => write(`${JSON.stringify(JSON.parse(line), masked)}\n`) });
}
