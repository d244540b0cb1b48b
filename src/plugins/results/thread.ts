// Shortens long results in a worker thread, as parsing and comparing 20 MB would hold up every call for a second.

import { Limiter, Reservation } from "../../lib/limiter.ts";
import { buffers, heapFor, SMALL_BYTES } from "../../lib/memory.ts";
import { JobPool, startThread } from "../../lib/workers.ts";
import { RESULT_COPIES, weigh } from "../../protocol/bounds.ts";
import type { Json } from "../../protocol/json.ts";
import { type Fit, type Shortened, shortenBody } from "./shorten.ts";
import type { Job } from "./worker.ts";

/** A shorter result takes a few milliseconds, which is less than starting the thread. */
const LONG_RESULT = 2 ** 18;
const IDLE_MS = 10_000;

/** Takes one result at a time. The thread starts with the first, and ends when it is idle, which frees its heap. */
export class ShorteningThread {
  #turns = new Limiter(1, 0);
  #jobs = new JobPool<Job, Shortened | undefined>(() => startThread("results-worker"), IDLE_MS);

  /** Like `shortenBody`. While a result waits for its turn, it counts against the memory of `owner`. */
  async shorten(owner: string, body: Json, fit: Fit): Promise<Shortened | undefined> {
    const { size, skeleton } = body;
    if (size < LONG_RESULT) return shortenBody(body, fit);
    const isText = skeleton.length > SMALL_BYTES;
    const waiting = new Reservation(isText ? heapFor(Infinity) : buffers.fromServers, `shortened for ${owner}`);
    const weight = isText ? weigh(skeleton, RESULT_COPIES) + size - skeleton.length : size;
    // With no room to wait, it is done here and now: that is slow, but frees the memory and loses nothing.
    if (!waiting.grow(weight)) return shortenBody(body, fit);
    await this.#turns.acquire(owner, 1, Infinity);
    try {
      return await this.#jobs.run({ data: body.toData(), fit });
    } finally {
      waiting.release();
      this.#turns.release(owner);
    }
  }

  close(): void {
    this.#jobs.close();
  }
}
