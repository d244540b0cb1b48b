// The worker thread that shortens long results. thread.ts is the gateway's side.

import { parentPort } from "node:worker_threads";
import { Json } from "../../protocol/json.ts";
import { type Fit, shortenBody } from "./shorten.ts";

export interface Job {
  data: string | Uint8Array;
  fit: Fit;
}

parentPort?.on("message", ({ data, fit }: Job) => {
  const short = shortenBody(new Json(typeof data === "string" ? data : new TextDecoder().decode(data)), fit);
  const buffer = short?.toKeep?.buffer;
  parentPort?.postMessage(short, buffer instanceof ArrayBuffer ? [buffer] : []);
});
