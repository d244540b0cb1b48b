// The worker thread that shortens long results. thread.ts is the gateway's side.

import { once } from "node:events";
import { parentPort } from "node:worker_threads";
import { Json } from "../../protocol/json.ts";
import { type Keep, shortenBody } from "./shorten.ts";

export interface Job {
  data: string | Uint8Array;
  isTask: boolean;
  limit: number;
}

/** `toKeep` is answered with an id, if there is room. `short` is undefined if the result fits as it is. */
export type FromWorker = { toKeep: ArrayBufferLike } | { short: string | undefined };

async function serve(port: NonNullable<typeof parentPort>): Promise<void> {
  const { data, isTask, limit }: Job = (await once(port, "message"))[0];
  const keep: Keep = async ({ buffer }) => {
    port.postMessage({ toKeep: buffer }, buffer instanceof ArrayBuffer ? [buffer] : []);
    return (await once(port, "message"))[0];
  };
  const body = new Json(typeof data === "string" ? data : new TextDecoder().decode(data));
  const short = await shortenBody(body, isTask, limit, keep);
  port.postMessage({ short: short === body ? undefined : short.text });
}

async function main(port: NonNullable<typeof parentPort>): Promise<never> {
  for (;;) await serve(port);
}

if (parentPort) main(parentPort);
