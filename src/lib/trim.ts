// Keeps V8 from holding more memory than the gateway needs.

import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from "node:v8";

const LOOK_MS = 2000;
/** A process that used less CPU than this since the last look is idle. */
const IDLE_MICROS = 50_000;
const WORTH_BYTES = 4 * 2 ** 20;
/** Collecting a larger heap would hold up a call that comes meanwhile. */
const MAX_BYTES = 64 * 2 ** 20;

/** Only the inspector's collection shrinks the heap. A session inside the process opens no port. */
async function collect(): Promise<void> {
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage");
  // Disconnecting from within the answer's callback can hang the process.
  await new Promise(setImmediate);
  session.disconnect();
}

/** V8 keeps a burst's memory for the next. That is a third of an idle gateway, and a person may have dozens of those. */
export function trimWhenIdle(): void {
  let [cpu, trimmedTo] = [0, 0];
  const timer = setInterval(async () => {
    const { user, system } = process.cpuUsage();
    const isIdle = user + system - cpu < IDLE_MICROS;
    cpu = user + system;
    const heap = getHeapStatistics();
    if (!isIdle || heap.total_physical_size < trimmedTo + WORTH_BYTES || heap.used_heap_size > MAX_BYTES) return;
    trimmedTo = Infinity;
    // Node can be built without the inspector.
    await collect().catch(() => clearInterval(timer));
    trimmedTo = getHeapStatistics().total_physical_size;
  }, LOOK_MS).unref();
}

const MAX_YOUNG_BYTES = 16 * 2 ** 20;

/**
 * Under steady load V8 lets its young generation grow to 32 MB, and newer versions to far more. That pays only with
 * very many calls in flight. Its limit cannot be set once Node runs, but its growth can be stopped.
 */
export function boundYoungGeneration(isWanted: () => boolean): void {
  let isStopped = false;
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    // It shrinks while the gateway is idle, and must then grow again.
    const mustStop = isWanted() && (young?.space_size ?? 0) >= MAX_YOUNG_BYTES;
    if (mustStop !== isStopped) setFlagsFromString(`--semi-space-growth-factor=${mustStop ? 1 : 2}`);
    isStopped = mustStop;
  }).observe({ type: "gc" });
}
