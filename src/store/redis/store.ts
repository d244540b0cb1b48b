import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import type { Log } from "../../log.ts";
import { digest } from "../../protocol/digest.ts";
import type { Results, SessionRecords, Store } from "../store.ts";
import { RedisConnection } from "./connection.ts";
import { redisKeptResults } from "./kept.ts";
import { redisProcesses } from "./processes.ts";
import { redisRecords } from "./records.ts";
import { redisTable } from "./table.ts";

/** Of stored values. It is not in the keys, so that replicas of two releases still see each other's writes. */
const FORMAT = "1:";
/** A hash from servers to random tokens. A missing token is drawn anew, so no loss of data brings an old one back. */
const GENERATIONS = "switchboard:generations";
/** A larger value would hold up the other calls' commands. */
const LONGEST_VALUE = 8 * 2 ** 20;
const MOST_UNSAVED_CHARACTERS = 16 * 2 ** 20;

/** It always writes, so that a Redis which has become read-only gives no generation. */
const READ_GENERATION = `
  redis.call("HSETNX", KEYS[1], ARGV[1], ARGV[2])
  return redis.call("HGET", KEYS[1], ARGV[1])`;

const COUNT_CALL = `
  local calls = redis.call("INCR", KEYS[1])
  if calls == 1 then redis.call("PEXPIRE", KEYS[1], ARGV[1]) end
  return { calls, redis.call("PTTL", KEYS[1]) }`;

/** An ended session stays ended, whatever a replica that missed its end goes on to save. */
const SAVE_SESSION = `
  if redis.call("GET", KEYS[1]) ~= ARGV[3] then redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2]) end
  return 1`;

/** Session ids and callers' arguments must not be readable from a list of keys. */
const keyOf = (kind: "result" | "session" | "rate", name: string): string => `switchboard:${kind}:${digest(name)}`;

const encode = (value: unknown): string => FORMAT + JSON.stringify(value);

/** A value that is damaged, or of another format, is as good as none. */
function decode<T>(stored: string | null | undefined): T | undefined {
  try {
    return stored?.startsWith(FORMAT) ? JSON.parse(stored.slice(FORMAT.length)) : undefined;
  } catch {
    return undefined;
  }
}

interface Unsaved {
  value: string;
  keepMs: number;
}

const saveSession = (redis: Redis, key: string, { value, keepMs }: Unsaved): Promise<unknown> =>
  redis.eval(SAVE_SESSION, 1, key, value, Math.ceil(keepMs), encode("ended"));

/** `local` is this process's memory. */
export async function redisStore(url: string, local: Store, log: Log, env = process.env): Promise<Store> {
  /** Session records that Redis has not taken yet. */
  const unsaved = new LRUCache<string, Unsaved>({
    maxSize: MOST_UNSAVED_CHARACTERS,
    sizeCalculation: ({ value }, key) => value.length + key.length,
  });

  /** Part of each generation, so that none from a snapshot or a lagging standby counts, even if no replica saw the outage. */
  let redisRun = "";

  async function catchUp(redis: Redis, mayHaveMissed: boolean): Promise<void> {
    // A Redis that is full refuses records, but can still be told of writes.
    const saves = [...unsaved].map(([key, record]) => saveSession(redis, key, record).then(() => forget(key, record)));
    const [info] = await Promise.all([
      // An account may be denied INFO. PING fails only if the connection is of no use.
      redis.info("server").catch(() => ""),
      mayHaveMissed ? redis.del(GENERATIONS) : redis.ping(),
      Promise.allSettled(saves),
    ]);
    redisRun = /^run_id:(\w+)/m.exec(info)?.[1] ?? "";
  }

  function forget(key: string, saved: Unsaved): void {
    if (unsaved.peek(key) === saved) unsaved.delete(key);
  }

  const connection = new RedisConnection(url, env, log, catchUp);
  await connection.started();

  const results: Results = {
    get: async (key) => decode(await connection.attempt((redis) => redis.get(keyOf("result", key)))),
    async set(key, result, keepMs) {
      if (result.text.length > LONGEST_VALUE) return;
      await connection.attempt((redis) => redis.set(keyOf("result", key), encode(result), "PX", Math.ceil(keepMs)));
    },
  };

  const sessions: SessionRecords = {
    async load(id, keepMs) {
      const key = keyOf("session", id);
      const stored = await connection.attempt((redis) => redis.getex(key, "PX", Math.ceil(keepMs)));
      return decode(stored === encode("ended") ? stored : (unsaved.peek(key)?.value ?? stored));
    },
    async save(id, record, keepMs) {
      const [key, pending] = [keyOf("session", id), { value: encode(record), keepMs }];
      unsaved.set(key, pending);
      if (await connection.attempt((redis) => saveSession(redis, key, pending))) forget(key, pending);
    },
  };

  return {
    results,
    localResults: local.localResults,
    sessions,
    processes: redisProcesses(connection),
    kept: redisKeptResults(connection),
    records: redisRecords(connection),
    isLasting: true,
    approvals: redisTable(connection, "switchboard:approvals"),
    async generation(server) {
      if (!connection.isSettled) return undefined;
      const token = await connection.attempt((redis) =>
        redis.eval(READ_GENERATION, 1, GENERATIONS, digest(server), randomUUID()),
      );
      return typeof token === "string" ? token + redisRun : undefined;
    },
    advance: (server) => connection.insist((redis) => redis.hdel(GENERATIONS, digest(server))),
    async count(key, windowMs) {
      // Always counted here too, so that an outage does not hand out a new allowance.
      const own = local.count(key, windowMs);
      const counted = await connection.attempt((redis) =>
        redis.eval(COUNT_CALL, 1, keyOf("rate", `${windowMs} ${key}`), Math.ceil(windowMs)),
      );
      return Array.isArray(counted) ? { calls: counted[0], resetMs: counted[1] } : own;
    },
    async close() {
      await connection.close();
      await local.close();
    },
  };
}
