import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { MOST_WEIGHT } from "../memory/heap.ts";

/** undici decodes a whole message on the heap before the gateway can weigh it. */
const webSocket = { maxPayloadSize: Math.min(Math.floor(MOST_WEIGHT / 2), 128 * 2 ** 20) };

const variable = (env: NodeJS.ProcessEnv, name: string): string => env[name.toLowerCase()] || env[name] || "";

function proxyUrl(env: NodeJS.ProcessEnv, name: string): string {
  const given = variable(env, name);
  const url = given === "" || given.includes("://") ? given : `http://${given}`;
  if (url !== "" && !URL.canParse(url)) throw new Error(`${name} must be a URL such as http://proxy.example.com:3128`);
  return url;
}

/** Connections that go through the environment's proxy, if it names one. */
export function createDispatcher(env: NodeJS.ProcessEnv, isWebSocket = false): Dispatcher {
  const proxies = { httpProxy: proxyUrl(env, "HTTP_PROXY"), httpsProxy: proxyUrl(env, "HTTPS_PROXY") };
  // The proxy agent parses the URL again on every request, so it is used only when needed.
  if (!proxies.httpProxy && !proxies.httpsProxy) return new Agent({ webSocket });
  // Many proxies allow CONNECT only to port 443, so plain HTTP is not tunnelled. An upgrade has to be.
  return new EnvHttpProxyAgent({ ...proxies, webSocket, noProxy: variable(env, "NO_PROXY"), proxyTunnel: isWebSocket });
}
