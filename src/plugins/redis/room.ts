// Bounds the values that can be done without. Redis must evict nothing by itself, so they could otherwise fill it, and
// leave no room for logins, approvals, rate limits and labels.
import type { Redis } from "ioredis";

/** The most of Redis's `maxmemory` that one namespace of such values takes. */
const SHARE = 0.25;
/** What a value costs beyond its bytes: its key and expiry, and its entries in the two tables below. */
const ENTRY_BYTES = 512;

/** KEYS[1] has the values' keys in the order of their writing, and KEYS[2] their sizes. Both outlast every value. */
const CLAIM = `
  local key, size, ttl, most = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
  local function forget(old)
    redis.call("ZREM", KEYS[1], old)
    local total = redis.call("HINCRBY", KEYS[2], "total", 0 - (redis.call("HGET", KEYS[2], old) or 0))
    redis.call("HDEL", KEYS[2], old)
    return total
  end
  local total = forget(key)
  if size > most then return redis.call("UNLINK", key) end
  while total + size > most do
    local oldest = redis.call("ZRANGE", KEYS[1], 0, 0)[1]
    if not oldest then total = 0 redis.call("DEL", KEYS[2]) break end
    redis.call("UNLINK", oldest)
    total = forget(oldest)
  end
  if size > 0 then
    redis.call("ZADD", KEYS[1], redis.call("HINCRBY", KEYS[2], "serial", 1), key)
    redis.call("HSET", KEYS[2], key, size, "total", total + size)
  end
  for _, name in ipairs(KEYS) do
    if redis.call("PTTL", name) < ttl then redis.call("PEXPIRE", name, ttl) end
  end
  return 1`;

/** Counts what all replicas have written to a namespace, and deletes its oldest values to stay within the bound. */
export class Room {
  /** Redis's own limit. Zero if it has none, or does not tell. */
  maxMemory = 0;

  /** Send it right after the value's write, or with no bytes after its deletion. */
  claim(redis: Redis, name: string, key: string, bytes: number, ttlMs: number, maxBytes = Infinity): Promise<unknown> {
    const most = Math.min(maxBytes, Math.floor(this.maxMemory * SHARE) || Number.MAX_SAFE_INTEGER);
    const tables = [`switchboard:order:1:${name}`, `switchboard:sizes:1:${name}`];
    return redis.eval(CLAIM, 2, ...tables, key, bytes && bytes + ENTRY_BYTES, Math.ceil(ttlMs), most);
  }
}
