// Documents are read in workers, so that no call waits meanwhile. A worker ends when none is left to read.
import { once } from "node:events";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { PACKAGE_ROOT } from "../../product.ts";
import type { Api } from "./api.ts";
import type { DocumentSource } from "./document/read-api.ts";

// The command is bundled, so this file's own place says nothing of the worker's.
const WORKER = join(PACKAGE_ROOT, "dist", "src", "upstream", "openapi", "document", "worker.js");
const HEAP_MB = 1024;
const YOUNG_MB = 192;
/** Each holds a whole document, so they are few. With two, one slow document holds up no other. */
const MOST_WORKERS = 2;

/** Each is given the place of a read that has ended, with its worker if that is still sound. */
const waiting = new Set<(worker: Worker | undefined) => void>();
let busy = 0;

function takePlace(signal: AbortSignal): Promise<Worker | undefined> {
  signal.throwIfAborted();
  if (busy < MOST_WORKERS) {
    busy++;
    return Promise.resolve(undefined);
  }
  return new Promise((resolve, reject) => {
    waiting.add(resolve);
    signal.addEventListener("abort", () => waiting.delete(resolve) && reject(signal.reason));
  });
}

function leavePlace(worker: Worker | undefined): void {
  const [next] = waiting;
  if (next) {
    waiting.delete(next);
    next(worker);
  } else {
    busy--;
    worker?.terminate();
  }
}

/** `load` runs once a worker is free, so that a file is not held while it waits. */
export async function readInWorker(load: () => Promise<DocumentSource>, signal: AbortSignal): Promise<Api> {
  let worker = await takePlace(signal);
  try {
    const source = await load();
    const { buffer, byteLength } = source.bytes;
    // An error after its read was given up must not end the process.
    worker ??= new Worker(WORKER, {
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MB, maxYoungGenerationSizeMb: YOUNG_MB },
    }).on("error", () => {});
    // A small buffer shares its memory with others, and is copied instead.
    worker.postMessage(source, buffer instanceof ArrayBuffer && buffer.byteLength === byteLength ? [buffer] : []);
    const [api] = await once(worker, "message", { signal });
    return api;
  } catch (error) {
    worker?.terminate();
    worker = undefined;
    throw signal.aborted ? signal.reason : error;
  } finally {
    leavePlace(worker);
  }
}
