// Caches tools as the config says, and resources as their servers' hints allow.
import type { Fields, Manifest } from "../../plugin.ts";

export interface CacheRule {
  ttl: number;
  shared: boolean;
  staleIfError: number;
}

const keys = ({ z, duration, flag, fromText, size }: Fields) => {
  const fullRule = z.strictObject({
    ttl: duration.describe("How long a result is served from the cache."),
    shared: flag.default(false).describe("Serve one caller's result to every caller, on every replica."),
    staleIfError: duration
      .prefault("0s")
      .describe("How long past `ttl` a result may be served, marked as old, while the server is down."),
  });
  const error = "expected a duration such as 10m, false, or { ttl, shared, staleIfError }";
  const rule = z
    .preprocess(
      (value) => (typeof fromText(value) === "string" ? { ttl: value } : fromText(value)),
      z.union([fullRule, z.literal(false)], { error }),
    )
    .meta({ shorthand: "duration" })
    .optional();
  return {
    server: { cache: rule.describe("Caches the server's tools that declare `readOnlyHint`.") },
    tool: { cache: rule.describe("Caches this tool whatever its hints say; `false` never does.") },
    limits: {
      cacheSize: size.prefault("64MB").describe("The memory for cached results, in each gateway and in Redis."),
    },
  };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    cache: ReturnType<typeof keys>;
  }
}

const manifest: Manifest = { name: "cache", keys, fixedKeys: ["limits.cacheSize"], load: () => import("./setup.ts") };

export default manifest;
