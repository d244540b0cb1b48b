// Reaching a running gateway from a host that speaks only stdio, or from the agent. The bridge is itself
// a gateway with that one server, so it reconnects and restores subscriptions like any other.
import { once } from "node:events";
import type { Readable } from "node:stream";
import { type Config, parseConfig } from "../config/load.ts";
import { BUNDLED_CONFIG } from "../config/paths.ts";
import type { Era } from "../protocol/eras.ts";

/** A config whose only server is the gateway at `url`. Its key, if it needs one, is `SWITCHBOARD_KEY`. */
export function remoteConfig(url: string, profile: string | undefined, era: Era): Config {
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Error("--url must be a URL such as http://127.0.0.1:7447/mcp");
  const endpoint = new URL(url);
  if (endpoint.pathname === "/") endpoint.pathname = "/mcp";
  if (profile !== undefined)
    endpoint.pathname = `${endpoint.pathname.replace(/\/$/, "")}/${encodeURIComponent(profile)}`;
  const { env } = parseConfig("servers: {}", BUNDLED_CONFIG, process.env);
  const headers = env.SWITCHBOARD_KEY ? { Authorization: "Bearer ${SWITCHBOARD_KEY}" } : {};
  // The running gateway has the timeouts and limits that count.
  const gateway = { url: endpoint.href, transport: "http", headers, era, prefix: false, roots: "host", timeout: "1d" };
  const limits = { nameLength: 128, nesting: 1000, requestSize: "256MB", resultSize: "256MB", callDuration: "1d" };
  return parseConfig(JSON.stringify({ servers: { gateway }, limits }), BUNDLED_CONFIG, env);
}

/** Speaks the host's own era onward: a legacy host then has a session there, and a modern one keeps its tasks. */
export async function bridgeConfig(url: string, profile: string | undefined, input: Readable): Promise<Config> {
  remoteConfig(url, profile, "modern");
  await once(input, "readable");
  const opening: Buffer | null = input.readableLength > 0 ? input.read() : null;
  if (opening) input.unshift(opening);
  return remoteConfig(url, profile, /"method"\s*:\s*"initialize"/.test(String(opening)) ? "legacy" : "modern");
}
