// The store that replicas share. Its keys and values are a released format: replicas of two releases may run together.
import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import { LRUCache } from "lru-cache";
import type { Log } from "../../lib/log.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { type Kv, type Namespace, notACount, type Store, type Table } from "../../store/store.ts";
import { keyOf, RedisConnection } from "./connection.ts";
import { redisReplicas } from "./replicas.ts";
import { Room } from "./room.ts";

const MAX_UNSAVED_CHARACTERS = 16 * 2 ** 20;

/** A hash of each topic's generation. They are random and not counted, so a loss of data never brings an old one back. */
const GENERATIONS = "switchboard:generations";

/** It always writes, so that it fails on a read-only Redis, which could not be told of a server's writes. */
const READ_GENERATION = `
  redis.call("HSETNX", KEYS[1], ARGV[1], ARGV[2])
  return redis.call("HGET", KEYS[1], ARGV[1])`;

/** Gives a count of 0 if the key holds another text. */
const INCREMENT = `
  local text = redis.call("GET", KEYS[1])
  if text and text ~= "0" and (#text > 15 or not string.match(text, "^[1-9]%d*$")) then return { 0, 0 } end
  local count = redis.call("INCR", KEYS[1])
  if not text then redis.call("PEXPIRE", KEYS[1], ARGV[1]) end
  return { count, redis.call("PTTL", KEYS[1]) }`;

/** Lua gets only strings, so the two swaps take a text with a mark before it, and the empty string for none. */
const marked = (text: string | undefined): string => (text === undefined ? "" : `=${text}`);

const SWAP = `
  local text = redis.call("GET", KEYS[1])
  if (text and "=" .. text or "") ~= ARGV[1] then return 0 end
  if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2]:sub(2), "PX", ARGV[3]) end
  return 1`;

/** The hash outlasts its longest-lived field. */
const SWAP_FIELD = `
  local text = redis.call("HGET", KEYS[1], ARGV[4])
  if (text and "=" .. text or "") ~= ARGV[1] then return 0 end
  if ARGV[2] == "" then redis.call("HDEL", KEYS[1], ARGV[4]) return 1 end
  redis.call("HSET", KEYS[1], ARGV[4], ARGV[2]:sub(2))
  if redis.call("PTTL", KEYS[1]) < tonumber(ARGV[3]) then redis.call("PEXPIRE", KEYS[1], ARGV[3]) end
  return 1`;

const USAGE = `
  local keys, size = redis.call("HKEYS", KEYS[1]), 0
  for _, key in ipairs(keys) do size = size + redis.call("HSTRLEN", KEYS[1], key) end
  return { #keys, size }`;

const SET_UNLESS_TOMBSTONE = `
  if redis.call("GET", KEYS[1]) ~= ARGV[3] then redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2]) end
  return 1`;

/** A write to a `buffered` namespace that Redis has not taken yet. */
interface Unsaved extends Pick<Namespace, "tombstone"> {
  text: string;
  ttlMs: number;
}

const unavailable = (): GatewayError => new GatewayError("not_accepting", "Redis is unavailable");

type Command<Answer> = (redis: Redis) => Promise<Answer>;

/** `memory` is this process's own store, which goes on counting while Redis is down. */
export async function redisStore(url: string, memory: Store, log: Log, env: NodeJS.ProcessEnv): Promise<Store> {
  /** Redis's id is new at each start. It is part of each generation, so none from a snapshot or a standby counts. */
  let runId = "";
  const unsaved = new LRUCache<string, Unsaved>({
    maxSize: MAX_UNSAVED_CHARACTERS,
    sizeCalculation: ({ text }, key) => text.length + key.length,
  });
  const room = new Room();
  const connection = new RedisConnection(url, env, log, catchUp);

  async function catchUp(redis: Redis, mayHaveMissedWrites: boolean): Promise<void> {
    const [, info] = await Promise.all([
      // A full Redis refuses these, but is still of use.
      Promise.allSettled([...unsaved].map(([key, write]) => save(redis, key, write))),
      // An account may be denied INFO. PING fails only if the connection is of no use.
      redis.info().catch(() => ""),
      mayHaveMissedWrites ? redis.del(GENERATIONS) : redis.ping(),
    ]);
    runId = /^run_id:(\w+)/m.exec(info)?.[1] ?? "";
    room.maxMemory = Number(/^maxmemory:(\d+)/m.exec(info)?.[1] ?? 0);
  }

  async function save(redis: Redis, key: string, write: Unsaved): Promise<void> {
    await redis.eval(SET_UNLESS_TOMBSTONE, 1, key, write.text, Math.ceil(write.ttlMs), write.tombstone ?? "");
    // A newer write may have taken its place meanwhile.
    if (unsaved.peek(key) === write) unsaved.delete(key);
  }

  async function sendOrThrow<Answer>(command: Command<Answer>): Promise<Answer> {
    const answer = await connection.attempt(command);
    if (answer === undefined) throw unavailable();
    return answer;
  }

  function kv(namespace: Namespace): Kv {
    const { name, policy, tombstone, maxBytes } = namespace;
    const send = <Answer>(command: Command<Answer>): Promise<Answer | undefined> =>
      policy === "durable" ? sendOrThrow(command) : connection.attempt(command);
    return {
      async get(plainKey, renewMs) {
        const key = keyOf(name, plainKey);
        const text = await send((redis) => (renewMs ? redis.getex(key, "PX", Math.ceil(renewMs)) : redis.get(key)));
        return text && text === tombstone ? text : (unsaved.peek(key)?.text ?? text ?? undefined);
      },
      async set(plainKey, text, ttlMs, owner) {
        const key = keyOf(name, plainKey);
        const claim: Command<unknown> = async (redis) =>
          maxBytes !== undefined &&
          room.claim(redis, name, { key, bytes: Buffer.byteLength(text), ttlMs, owner }, maxBytes);
        if (policy !== "buffered")
          return void (await send((redis) =>
            Promise.all([redis.set(key, text, "PX", Math.ceil(ttlMs)), claim(redis)]),
          ));
        const write = { text, ttlMs, tombstone };
        unsaved.set(key, write);
        await send((redis) => Promise.all([save(redis, key, write), claim(redis)]));
      },
      async swap(key, before, after, ttlMs) {
        const args = [keyOf(name, key), marked(before), marked(after), Math.ceil(ttlMs)];
        return (await send((redis) => redis.eval(SWAP, 1, ...args))) === 1;
      },
      async increment(key, ttlMs) {
        // The count is always kept in memory too, so that an outage does not start it again from zero.
        const own = policy === "durable" ? undefined : await memory.kv(namespace).increment(key, ttlMs);
        const answer = await connection.attempt((redis) =>
          redis.eval(INCREMENT, 1, keyOf(name, key), Math.ceil(ttlMs)),
        );
        if (!Array.isArray(answer)) return own ?? Promise.reject(unavailable());
        const [count, remainingMs] = answer;
        if (count === 0) throw notACount();
        return { count, remainingMs };
      },
    };
  }

  function table(name: string): Table {
    const hash = `switchboard:${name}`;
    return {
      get: async (key) => (await sendOrThrow((redis) => redis.hget(hash, key))) ?? undefined,
      entries: async () => Object.entries(await sendOrThrow((redis) => redis.hgetall(hash))),
      async usage() {
        const [count, size] = Object(await sendOrThrow((redis) => redis.eval(USAGE, 1, hash)));
        return { count, size };
      },
      async swap(key, before, after, ttlMs) {
        const args = [hash, marked(before), marked(after), Math.ceil(ttlMs), key];
        return (await sendOrThrow((redis) => redis.eval(SWAP_FIELD, 1, ...args))) === 1;
      },
    };
  }

  await connection.started();
  return {
    kv,
    table,
    replicas: redisReplicas(connection, room),
    async generation(topic) {
      if (!connection.isSettled) return undefined;
      const generation = await connection.attempt((redis) =>
        redis.eval(READ_GENERATION, 1, GENERATIONS, digest(topic), randomUUID()),
      );
      return typeof generation === "string" ? generation + runId : undefined;
    },
    advance: (topic) => connection.forceWrite((redis) => redis.hdel(GENERATIONS, digest(topic))),
    async close() {
      await connection.close();
      await memory.close();
    },
  };
}
