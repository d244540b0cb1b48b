// What replicas share beside texts: large values, and whether something in another replica is still alive.
import { randomUUID } from "node:crypto";
import type { Redis } from "ioredis";
import type { Cancellation } from "../../lib/async.ts";
import { Reservation } from "../../lib/limiter.ts";
import { buffers } from "../../lib/memory.ts";
import { noRoomForMessage, RESULT_COPIES } from "../../protocol/bounds.ts";
import { type Blobs, type Replicas, reserveHeap, STORE_OWNER } from "../../store/store.ts";
import { keyOf, type RedisConnection } from "./connection.ts";
import type { Room } from "./room.ts";

const RENEW_MS = 1000;
/** How long something still counts as alive after its machine is lost, which leaves its connection open. */
const LEASE_MS = 3000;
/** A blob travels in pieces, so that the commands of other calls pass between them. */
const PIECE_BYTES = 2 ** 20;
/** The field that says how many pieces there are. It is written last, and its name has the format's version. */
const COUNT = "pieces:1";
const ROOM_WAIT_MS = 10_000;

const leaseOf = (id: string): string => `switchboard:process:${id}`;
const channelOf = (id: string): string => `switchboard:replica:${id.split(":")[0]}`;

/**
 * Each thing that is alive has a key, which its replica renews. The replica also listens on a channel of its own,
 * which Redis forgets at once if the replica is killed.
 */
export function redisReplicas(connection: RedisConnection, room: Room): Replicas {
  const replica = randomUUID();
  const ids = new WeakMap<Cancellation, string>();
  const alive = new Set<string>();
  let count = 0;

  const renew = (redis: Redis, id: string): Promise<unknown> =>
    Promise.all([
      // Under RESP2 a subscriber could send no other command. Without the channel, other replicas only get misses.
      redis.condition?.protocol === 3 && redis.subscribe(channelOf(id)),
      redis.set(leaseOf(id), "", "PX", LEASE_MS),
    ]);

  function begin(end: Cancellation): string {
    const id = `${replica}:${++count}`;
    const keepAlive = (): void => void connection.attempt((redis) => renew(redis, id));
    const timer = setInterval(keepAlive, RENEW_MS).unref();
    ids.set(end, id);
    alive.add(id);
    keepAlive();
    end.onCancel(() => {
      clearInterval(timer);
      alive.delete(id);
      connection.forceWrite((redis) => redis.del(leaseOf(id)));
    });
    return id;
  }

  return {
    announce: (end) => ids.get(end) ?? begin(end),
    async isAlive(id) {
      if (id.startsWith(replica)) return alive.has(id);
      const found = await connection.attempt((redis) =>
        Promise.all([redis.exists(leaseOf(id)), redis.pubsub("NUMSUB", channelOf(id))]),
      );
      return found?.[0] === 1 && Number(found[1][1]) > 0;
    },
    blobs: (name) => redisBlobs(connection, room, name),
  };
}

/** Each blob is one hash, so that it expires or is evicted whole. */
function redisBlobs(connection: RedisConnection, room: Room, name: string): Blobs {
  async function readPieces(hash: string, count: number): Promise<Buffer | undefined> {
    const pieces: Buffer[] = [];
    while (pieces.length < count) {
      const piece = await connection.attempt((redis) => redis.hgetBuffer(hash, String(pieces.length)));
      if (!piece) return undefined;
      pieces.push(piece);
    }
    return Buffer.concat(pieces);
  }

  async function writePieces(hash: string, bytes: Buffer, ttlMs: number, owner: string): Promise<void> {
    const write = (field: string, value: Buffer | number): Promise<unknown> =>
      connection.attempt((redis) =>
        Promise.all([
          redis.hset(hash, field, value),
          redis.pexpire(hash, ttlMs),
          room.claim(redis, name, { key: hash, bytes: bytes.length, ttlMs, owner }),
        ]),
      );
    const count = Math.ceil(bytes.length / PIECE_BYTES);
    for (let at = 0; at < count; at++) {
      if (!(await write(String(at), bytes.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES)))) return;
    }
    await write(COUNT, count);
  }

  return {
    async get(key) {
      const hash = keyOf(name, key);
      const count = Number(await connection.attempt((redis) => redis.hget(hash, COUNT)));
      if (!(count > 0)) return undefined;
      const reservation = new Reservation(buffers.fromServers, STORE_OWNER);
      if (!(await reservation.growWithin(count * PIECE_BYTES, ROOM_WAIT_MS))) throw noRoomForMessage();
      return readPieces(hash, count).finally(() => reservation.release());
    },
    async set(key, bytes, ttlMs, owner) {
      const written = writePieces(keyOf(name, key), bytes, ttlMs, owner);
      // The caller holds the whole reply while it waits. Without room for that it goes on, and the writing ends later.
      const reservation = reserveHeap(bytes.length * RESULT_COPIES);
      if (reservation) await written.finally(() => reservation.release());
    },
    async delete(key) {
      const hash = keyOf(name, key);
      await connection.attempt((redis) =>
        Promise.all([redis.del(hash), room.claim(redis, name, { key: hash, bytes: 0, ttlMs: 0 })]),
      );
    },
  };
}
