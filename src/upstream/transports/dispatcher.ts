import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import type { Env } from "../../config/variables.ts";

/** Connections that go through the environment's proxy, if it names one. */
export function createDispatcher(env: Env): Dispatcher {
  const variable = (name: string): string => env[name.toLowerCase()] || env[name] || "";
  const proxies = { httpProxy: variable("HTTP_PROXY"), httpsProxy: variable("HTTPS_PROXY") };
  // A call's own timeout counts silence; undici's would cut streams that are rightly idle.
  const options = { headersTimeout: 0, bodyTimeout: 0 };
  // The proxy agent parses the URL again on every request, so it is used only when needed.
  if (!proxies.httpProxy && !proxies.httpsProxy) return new Agent(options);
  return new EnvHttpProxyAgent({ ...options, ...proxies, noProxy: variable("NO_PROXY") });
}
