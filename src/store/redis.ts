import type { Log } from "../log.ts";
import type { Store } from "./store.ts";

/** `local` is this process's memory. */
export async function redisStore(_url: string, _local: Store, _log: Log): Promise<Store> {
  throw new Error("redis is not available yet");
}
