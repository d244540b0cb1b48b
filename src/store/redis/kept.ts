import { digest } from "../../protocol/digest.ts";
import type { KeptResults } from "../store.ts";
import type { RedisConnection } from "./connection.ts";

/** A result travels in pieces, so that other calls' commands pass between them. */
const PIECE_BYTES = 2 ** 20;
/** The hash's field that says how many pieces there are. It is written last, and names the format. */
const COUNT = "pieces:1";

const keyOf = (name: string): string => `switchboard:kept:${digest(name)}`;

/** Each result is one hash, so that it expires or is evicted whole. */
export function redisKeptResults(connection: RedisConnection): KeptResults {
  return {
    async get(name) {
      const key = keyOf(name);
      const count = Number(await connection.attempt((redis) => redis.hget(key, COUNT)));
      const pieces: Buffer[] = [];
      while (pieces.length < count) {
        const piece = await connection.attempt((redis) => redis.hgetBuffer(key, String(pieces.length)));
        if (!piece) return undefined;
        pieces.push(piece);
      }
      return count > 0 ? Buffer.concat(pieces) : undefined;
    },
    async set(name, bytes, keepMs) {
      const key = keyOf(name);
      const write = (field: string, value: Buffer | number): Promise<unknown> =>
        connection.attempt((redis) => Promise.all([redis.hset(key, field, value), redis.pexpire(key, keepMs)]));
      const count = Math.ceil(bytes.length / PIECE_BYTES);
      for (let at = 0; at < count; at++) {
        if (!(await write(String(at), bytes.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES)))) return;
      }
      await write(COUNT, count);
    },
    delete: async (name) => void (await connection.attempt((redis) => redis.del(keyOf(name)))),
  };
}
