// The thread that reads the disk for `under`. Each lookup is a folder and a path, with a null character between them.

import { parentPort } from "node:worker_threads";
import { withBudget } from "./budget.ts";
import { diskReader, type LookUp } from "./under.ts";

/** Whether the path is under the folder, or the error's message. Nothing if finding out takes too long. */
export type Finding = boolean | string | undefined;

const LOOKUP_MS = 20;

function find(key: string, lookUp: LookUp): Finding {
  const at = key.lastIndexOf("\0");
  try {
    return lookUp(key.slice(at + 1), key.slice(0, at));
  } catch (error) {
    return String(Object(error).message);
  }
}

parentPort?.on("message", (keys: string[]) => {
  // All these calls came before the first of these reads, so none is judged by what the disk held before it came.
  const lookUp = diskReader();
  parentPort?.postMessage(keys.map((key) => withBudget(LOOKUP_MS, false, () => find(key, lookUp))));
});
