// Loaded into a gateway with --import. On SIGUSR2 it prints the most CPU time that one turn of the event loop has
// taken since the last time. Unlike a wait, that does not depend on what else the machine does.
import { readFileSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const cpuMs = () => Number.parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"), 10) / 1e6;
let [last, longest] = [cpuMs(), 0];

if (isMainThread) {
  setInterval(() => {
    const now = cpuMs();
    [last, longest] = [now, Math.max(longest, now - last)];
  }, 1).unref();
  process.on("SIGUSR2", () => {
    process.stdout.write(`longest turn ${longest.toFixed(0)} ms\n`);
    longest = 0;
  });
}
