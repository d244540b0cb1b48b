import type { RemoteLaunch } from "../../config/servers.ts";
import type { Log } from "../../log.ts";
import { createFetch, type Fetch } from "../../net/fetch.ts";
import type { Secrets } from "../../secrets.ts";

/** An upstream that may want an OAuth token. */
export interface OAuthServer {
  name: string;
  launch: RemoteLaunch;
  stateFolder: string;
  env: Record<string, string>;
  secrets: Secrets;
  log?: Log;
  /** Told when a login that was asked for has been made, so that the server need not sit out its backoff. */
  loggedIn?(): void;
}

const FETCH_MS = 15_000;
const PING = '{"jsonrpc":"2.0","id":0,"method":"ping"}';

const isLocal = ({ hostname }: URL): boolean => /^(localhost|127\.0\.0\.1|\[::1\])$/.test(hostname);

/** Throws unless OAuth may use this address. The server names it, so a remote one must not name a local service. */
export function checkAddress({ launch }: OAuthServer, address: string | URL): void {
  const [url, own] = [new URL(address), new URL(launch.url)];
  const isPlainAllowed = url.protocol === "http:" && (url.origin === own.origin || (isLocal(url) && isLocal(own)));
  if (url.protocol === "https:" || isPlainAllowed) return;
  throw new Error(`its login uses ${url.protocol}//${url.host}, but OAuth needs https`);
}

export function fetchFor(server: OAuthServer): Fetch {
  const fetch = createFetch(server.env, FETCH_MS);
  return async (url, init) => {
    checkAddress(server, url);
    return fetch(url, init);
  };
}

/** Sends a request that does nothing, for the status and the challenge that it gets. */
export async function knock(server: OAuthServer, token?: string): Promise<Response> {
  const { url, transport, headers: configured } = server.launch;
  const fetch = fetchFor(server);
  const headers = new Headers(configured);
  headers.set("accept", "application/json, text/event-stream");
  headers.set("content-type", "application/json");
  if (token) headers.set("authorization", `Bearer ${token}`);
  const send = async (to: URL, init: RequestInit, mayFollow = true): Promise<Response> => {
    const response = await fetch(to, { ...init, headers, redirect: "manual" });
    await response.body?.cancel();
    const next = [307, 308].includes(response.status) && new URL(response.headers.get("location") ?? "", to);
    // Another origin must not get this server's headers.
    return mayFollow && next && next.origin === to.origin ? send(next, init, false) : response;
  };
  const posted = await send(new URL(url), { method: "POST", body: PING });
  // An SSE server may challenge only a GET. One with a token would open a stream, which can displace the gateway's.
  const mayBeSse = transport !== "http" && [404, 405].includes(posted.status);
  return mayBeSse && !token ? send(new URL(url), {}) : posted;
}
