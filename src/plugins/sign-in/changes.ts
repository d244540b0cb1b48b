// Tells replicas which records have changed, so that one person's change does not make them read everyone's again.

import { randomUUID } from "node:crypto";
import { backoffMs } from "../../lib/backoff.ts";
import { digest } from "../../protocol/digest.ts";
import { decodeValue, encodeValue, RECORDS, type Store } from "../../store/store.ts";

/** A replica that has missed more changes than this reads all records. */
const MAX_RECENT = 200;
const KEEP_MS = 24 * 3_600_000;
const FIRST_RETRY_MS = 500;

type Recent = [id: string, name: string][];

/** How a record is named among the changes. */
export const changeName = (name: string): string => digest(name).slice(0, 12);

/** If it throws, it goes on trying, as the record has changed and replicas would keep what they last read of it. */
export async function announceChange(store: Store, topic: string, name: string, failures = 0): Promise<void> {
  try {
    await addChange(store, topic, name);
  } catch (error) {
    const retry = (): Promise<void> => announceChange(store, topic, name, failures + 1).catch(() => {});
    setTimeout(retry, backoffMs(failures, FIRST_RETRY_MS)).unref();
    throw error;
  }
}

async function addChange(store: Store, topic: string, name: string): Promise<void> {
  const [records, key] = [store.kv(RECORDS), `changes ${digest(topic)}`];
  for (;;) {
    const before = await records.get(key);
    const recent: Recent = [...(decodeValue<Recent>(before) ?? []), [randomUUID().slice(0, 8), changeName(name)]];
    if (await records.swap(key, before, encodeValue(recent.slice(-MAX_RECENT)), KEEP_MS)) break;
  }
  await store.advance(topic);
}

/**
 * Gives a function to poll. It gives nothing if no change is known since its last call, and else a test of whether the
 * record with a `changeName` may have changed.
 */
export function changeReader(store: Store, topic: string): () => Promise<((name: string) => boolean) | undefined> {
  let [seen, lastId]: (string | undefined)[] = [];
  return async () => {
    const generation = await store.generation(topic);
    if (generation === seen) return undefined;
    seen = generation;
    if (generation === undefined) return undefined;
    const text = await store
      .kv(RECORDS)
      .get(`changes ${digest(topic)}`)
      .catch(() => undefined);
    const recent = decodeValue<Recent>(text) ?? [];
    const at = recent.findIndex(([id]) => id === lastId);
    lastId = recent.at(-1)?.[0];
    const names = new Set(recent.slice(at + 1).map(([, name]) => name));
    return (name) => at < 0 || names.has(name);
  };
}
