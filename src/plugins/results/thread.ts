// Shortens long results in a worker thread, as parsing and comparing 20 MB would hold up every call for a second.

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Reservation } from "../../lib/limiter.ts";
import { buffers, heapFor, SMALL_BYTES } from "../../lib/memory.ts";
import { programFile } from "../../lib/product.ts";
import { RESULT_COPIES, weigh } from "../../protocol/bounds.ts";
import { Json } from "../../protocol/json.ts";
import { type Keep, shortenBody } from "./shorten.ts";
import type { FromWorker, Job } from "./worker.ts";

const WORKER_FILE = programFile("results-worker");
/** A shorter result takes a few milliseconds, which is less than starting the thread. */
const LONG_RESULT = 2 ** 18;
const IDLE_MS = 10_000;

/** Takes one result at a time. The thread starts with the first, and ends when it is idle, which frees its heap. */
export class ShorteningThread {
  #worker: Worker | undefined;
  #lastInLine: Promise<unknown> = Promise.resolve();
  #expiry: NodeJS.Timeout | undefined;

  /** Like `shortenBody`. While a result waits for its turn, it counts against the memory of `owner`. */
  async shorten(owner: string, body: Json, isTask: boolean, limit: number, keep: Keep): Promise<Json> {
    const { size, skeleton } = body;
    if (size < LONG_RESULT) return shortenBody(body, isTask, limit, keep);
    const isText = skeleton.length > SMALL_BYTES;
    const waiting = new Reservation(isText ? heapFor(Infinity) : buffers.fromServers, `shortened for ${owner}`);
    const weight = isText ? weigh(skeleton, RESULT_COPIES) + size - skeleton.length : size;
    // With no room to wait, it is done here and now: that is slow, but frees the memory and loses nothing.
    if (!waiting.grow(weight)) return shortenBody(body, isTask, limit, keep);
    const done = this.#lastInLine.then(() => this.#run({ data: body.between("", ""), isTask, limit }, keep));
    this.#lastInLine = done.catch(() => this.close());
    const short = await done.finally(() => waiting.release());
    return short === undefined ? body : new Json(short);
  }

  close(): void {
    clearTimeout(this.#expiry);
    this.#worker?.terminate();
    this.#worker = undefined;
  }

  async #run(job: Job, keep: Keep): Promise<string | undefined> {
    clearTimeout(this.#expiry);
    // The thread needs none of the gateway's variables or flags, and nothing that it prints may reach a stdio host.
    this.#worker ??= new Worker(WORKER_FILE, { env: {}, execArgv: [], stdout: true }).on("error", () => {});
    const worker = this.#worker;
    worker.ref();
    worker.postMessage(job);
    for (;;) {
      const message: FromWorker = (await once(worker, "message"))[0];
      if ("short" in message) {
        worker.unref();
        this.#expiry = setTimeout(() => this.close(), IDLE_MS).unref();
        return message.short;
      }
      worker.postMessage(await keep(Buffer.from(message.toKeep)));
    }
  }
}
