import { printable } from "./printable.ts";

const PROGRESS_MS = { terminal: 250, elsewhere: 2000 };

/** Shows which servers are still awaited, on one line that a terminal rewrites. */
export function progress(waiting: Set<string>): { clear(): void; stop(): void } {
  const { isTTY, columns } = process.stderr;
  const startedAt = performance.now();
  const clear = (): void => void (isTTY && process.stderr.write("\r\x1b[K"));
  const timer = setInterval(
    () => {
      const text = printable(
        `${Math.round((performance.now() - startedAt) / 1000)} s: waiting for ${[...waiting].join(", ")}`,
      );
      clear();
      process.stderr.write(isTTY ? text.slice(0, columns - 1) : `${text}\n`);
    },
    isTTY ? PROGRESS_MS.terminal : PROGRESS_MS.elsewhere,
  );
  return {
    clear,
    stop() {
      clearInterval(timer);
      clear();
    },
  };
}
