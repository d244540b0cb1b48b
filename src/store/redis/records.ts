import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Records } from "../store.ts";
import type { RedisConnection } from "./connection.ts";

/** The empty text stands for no record. */
const SWAP = `
  if (redis.call("GET", KEYS[1]) or "") ~= ARGV[1] then return 0 end
  if ARGV[2] == "" then redis.call("DEL", KEYS[1]) else redis.call("SET", KEYS[1], ARGV[2], "PX", ARGV[3]) end
  return 1`;

const keyOf = (name: string): string => `switchboard:record:1:${digest(name)}`;

export function redisRecords(connection: RedisConnection): Records {
  const ask: <T>(command: Parameters<typeof connection.attempt<T>>[0]) => Promise<T> = async (command) => {
    const answer = await connection.attempt(command);
    if (answer === undefined) throw new GatewayError("not_accepting", "Redis is unavailable");
    return answer;
  };
  return {
    read: async (name) => (await ask((redis) => redis.get(keyOf(name)))) ?? undefined,
    swap: async (name, before, after, keepMs) =>
      (await ask((redis) => redis.eval(SWAP, 1, keyOf(name), before ?? "", after ?? "", Math.ceil(keepMs)))) === 1,
  };
}
