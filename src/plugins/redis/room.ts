// Bounds the values that can be done without. Redis must evict nothing by itself, so they could otherwise fill it, and
// leave no room for logins, approvals, rate limits and labels.
import type { Redis } from "ioredis";
import { digest } from "../../protocol/digest.ts";

/** The most of Redis's `maxmemory` that one namespace of such values takes. */
const SHARE = 0.25;
/** What a value costs beyond its bytes: its key and expiry, and its entries in the tables below. */
const ENTRY_BYTES = 640;

/**
 * Each value has an entry "OWNER SERIAL SIZE KEY". KEYS[1] sorts the entries, so that an owner's oldest comes first.
 * KEYS[2] has them by key, and KEYS[3] has each owner's bytes. All three outlast every value.
 */
const CLAIM = `
  local key, size, ttl, most, owner = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
  local function count(whose, bytes)
    if tonumber(redis.call("ZINCRBY", KEYS[3], bytes, whose)) <= 0 then redis.call("ZREM", KEYS[3], whose) end
    return redis.call("HINCRBY", KEYS[2], "total", bytes)
  end
  local function forget(entry)
    local whose, bytes, old = string.match(entry, "(%S+) %d+ (%d+) (.+)")
    redis.call("ZREM", KEYS[1], entry)
    redis.call("HDEL", KEYS[2], old)
    return count(whose, 0 - bytes), old
  end
  local earlier = redis.call("HGET", KEYS[2], key)
  if earlier then forget(earlier) end
  if size == 0 or size > most then return redis.call("UNLINK", key) end
  local entry = string.format("%s %015d %d %s", owner, redis.call("HINCRBY", KEYS[2], "serial", 1), size, key)
  redis.call("ZADD", KEYS[1], 0, entry)
  redis.call("HSET", KEYS[2], key, entry)
  local total, old = count(owner, size), nil
  while total > most do
    local largest = redis.call("ZRANGE", KEYS[3], -1, -1)[1] or ""
    local oldest = redis.call("ZRANGEBYLEX", KEYS[1], "[" .. largest .. " ", "(" .. largest .. "!", "LIMIT", 0, 1)[1]
    if not oldest then return redis.call("UNLINK", unpack(KEYS)) end
    total, old = forget(oldest)
    redis.call("UNLINK", old)
  end
  for _, name in ipairs(KEYS) do
    if redis.call("PTTL", name) < ttl then redis.call("PEXPIRE", name, ttl) end
  end
  return 1`;

interface Claim {
  key: string;
  /** Zero after the value's deletion. */
  bytes: number;
  ttlMs: number;
  owner?: string;
}

/** Counts what all replicas have written to a namespace. Past the bound, the owner who has most loses its oldest values. */
export class Room {
  /** Redis's own limit. Zero if it has none, or does not tell. */
  maxMemory = 0;

  /** Send it right after the value's write or deletion. */
  claim(redis: Redis, name: string, { key, bytes, ttlMs, owner = "" }: Claim, maxBytes = Infinity): Promise<unknown> {
    const most = Math.min(maxBytes, Math.floor(this.maxMemory * SHARE) || Number.MAX_SAFE_INTEGER);
    const tables = ["order", "entries", "owners"].map((table) => `switchboard:${table}:2:${name}`);
    const size = bytes && bytes + ENTRY_BYTES;
    return redis.eval(CLAIM, 3, ...tables, key, size, Math.ceil(ttlMs), most, digest(owner).slice(0, 16));
  }
}
