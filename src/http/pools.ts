// Pools of connections. Clients that would connect alike share one: a request carries its own token and cookies, and
// a pool for each caller would cost most calls a cold socket or a new TLS handshake.
// This file loads undici, so code that may never send a request imports the client only when it does.

import type { LookupFunction } from "node:net";
import type { SecureContext } from "node:tls";
import { setFlagsFromString } from "node:v8";
import type { Dispatcher, default as undici } from "undici";
import buildConnector from "undici/lib/core/connect.js";
import Agent from "undici/lib/dispatcher/agent.js";
import { requireLibrary } from "../lib/lazy.ts";

/** All that tells one pool from another. */
export interface Route {
  /** Has the TLS trust and the client's certificate. Equal files give the same object. */
  secureContext: SecureContext | undefined;
  lookup: LookupFunction | undefined;
  /** Absent for a direct connection. */
  proxy: { httpProxy: string; httpsProxy: string; noProxy: string; proxyTunnel: boolean } | undefined;
  proxyContext: SecureContext | undefined;
  /** Keeps requests apart that could share connections, so that a pool ends with those who use it. */
  group: string;
}

export interface Pool {
  dispatcher: Dispatcher;
  /** The last user's release closes the connections. */
  release(): Promise<void> | undefined;
}

const pools = new Set<Pool & { route: Route; name: string; users: number }>();

export function acquirePool(route: Route): Pool {
  const name = JSON.stringify([route.group, route.proxy]);
  for (const pool of pools) {
    const { secureContext, lookup, proxyContext } = pool.route;
    const isSameTls = secureContext === route.secureContext && proxyContext === route.proxyContext;
    if (pool.name !== name || !isSameTls || lookup !== route.lookup) continue;
    pool.users++;
    return pool;
  }
  const dispatcher = openDispatcher(route);
  const release = (): Promise<void> | undefined => {
    if (--pool.users > 0) return undefined;
    pools.delete(pool);
    return dispatcher.destroy();
  };
  const pool = { dispatcher, release, route, name, users: 1 };
  pools.add(pool);
  return pool;
}

function openDispatcher({ secureContext, lookup, proxy, proxyContext }: Route): Dispatcher {
  // The bundle leaves out undici's HTTP/2 client.
  const connect = { secureContext, lookup, allowH2: false };
  if (proxy) {
    // A tunnel needs methods that only the whole package adds. Its bundle has it as the default export.
    const loaded = requireLibrary<typeof undici & { default?: typeof undici }>("undici");
    const { EnvHttpProxyAgent } = loaded.default ?? loaded;
    return new EnvHttpProxyAgent({ ...proxy, connect, allowH2: false, proxyTls: { secureContext: proxyContext } });
  }
  const connector = buildConnector(connect);
  return new Agent({
    connect: (options, done) =>
      connector(options, (...outcome) => withoutOptimizer(outcome[1], () => done(...outcome))),
  });
}

const OPTIMIZER_FLAGS = ["wasm-dynamic-tiering", "wasm-tier-up", "wasm-lazy-compilation"];
let hasParser = false;

/**
 * undici compiles its parser, which is WebAssembly, when it gets its first socket. V8 would soon optimise that, for
 * 100 ms and 35 MB, and hardly speed up a call. The flags are set back at once, as scripts do need the optimiser.
 */
function withoutOptimizer(socket: unknown, connected: () => void): void {
  const flags = socket && !hasParser ? OPTIMIZER_FLAGS : [];
  if (socket) hasParser = true;
  for (const flag of flags) setFlagsFromString(`--no-${flag}`);
  try {
    connected();
  } finally {
    for (const flag of flags) setFlagsFromString(`--${flag}`);
  }
}
