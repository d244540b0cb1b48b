import type { Log } from "../log.ts";
import type { Secrets } from "../secrets.ts";

const KEPT_LINES = 50;
const LONGEST_LINE = 2000;
const LINES_PER_SECOND = 200;

/** What a server prints outside the protocol: logged under its name, and the end of it kept for reports. */
export class Output {
  #log: Log;
  #secrets: Secrets;
  #lines: string[] = [];
  #sinceStart = 0;
  #second = 0;
  #inSecond = 0;

  constructor(log: Log, secrets: Secrets) {
    this.#log = log;
    this.#secrets = secrets;
  }

  add(raw: string): void {
    if (raw.trim() === "") return;
    // Masked before it is cut, so that no cut leaves half a secret.
    const line = this.#secrets.mask(raw.slice(0, 8 * LONGEST_LINE).trimEnd()).slice(0, LONGEST_LINE);
    if (this.#lines.push(line) > KEPT_LINES) this.#lines.shift();
    this.#sinceStart++;
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) [this.#second, this.#inSecond] = [second, 0];
    if (++this.#inSecond <= LINES_PER_SECOND) this.#log.info({ stream: "output" }, line);
    else if (this.#inSecond === LINES_PER_SECOND + 1)
      this.#log.warn("it prints too much; leaving lines out of the log");
  }

  get recent(): string[] {
    return [...this.#lines];
  }

  markStart(): void {
    this.#sinceStart = 0;
  }

  /** The last lines since the server was last started, on one line. */
  ending(): string {
    const isNoise = (line: string): boolean => /^\s+at |^Node\.js v|^\s*[}^~]+$/.test(line);
    const lines = this.#sinceStart === 0 ? [] : this.#lines.slice(-this.#sinceStart).filter((line) => !isNoise(line));
    return lines
      .slice(-5)
      .map((line) => line.trim())
      .join(" | ")
      .slice(-600);
  }
}
