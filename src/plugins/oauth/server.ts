// A server that may need a login: which addresses its login may use, and probes that show how it treats a token.

import { type Challenge, parseChallenge } from "../../http/bearer.ts";
import { createFetch, type Fetch } from "../../http/fetch.ts";
import { isLoopback } from "../../http/loopback.ts";
import type { HttpState } from "../../http/request.ts";
import type { Log } from "../../lib/log.ts";
import { PRODUCT } from "../../lib/product.ts";
import type { Env, HttpLaunch } from "../../plugin.ts";
import { LATEST_LEGACY_VERSION } from "../../protocol/eras.ts";
import type { Secrets } from "../../secrets/secrets.ts";
import type { OAuthSettings } from "./index.ts";

const FETCH_MS = 15_000;
/** Loading the SDK's client opens up to 80 files at once. */
export const SDK_DESCRIPTORS = 128;

export interface OAuthServer {
  name: string;
  launch: HttpLaunch;
  oauth: OAuthSettings;
  stateFolder: string;
  env: Env;
  secrets: Secrets;
  httpState: HttpState;
  log?: Log;
  /** The gateway's `listen.publicUrl`, when a login begins. */
  publicUrl?: string;
  /** Whose login it is, where each caller has their own. */
  caller?: string;
  /** Set for another gateway, which is reached with `--url`: the address that its login is filed under. */
  gatewayUrl?: string;
}

/** The command, quoted for a shell and marked as code. */
export function commandFor(server: OAuthServer, verb: "login" | "logout" = "login"): string {
  const name = server.gatewayUrl ?? server.name;
  const word = /^[\w./@:][\w./@:-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  return `\`switchboard ${verb} ${name.startsWith("-") ? "-- " : ""}${word}\``;
}

/** Throws unless OAuth may use this address. The server names it, so a remote one must not name a local service. */
export function checkAddress({ launch, oauth }: OAuthServer, address: string | URL): void {
  const [url, own] = [new URL(address), new URL(launch.url)];
  const { issuer, authorizationUrl, tokenUrl } = oauth;
  const isConfigured = [issuer, authorizationUrl, tokenUrl].some((one) => one && new URL(one).origin === url.origin);
  const isPlainAllowed =
    url.origin === own.origin || (isLoopback(url.hostname) && (isLoopback(own.hostname) || isConfigured));
  if (url.protocol === "https:" || (url.protocol === "http:" && isPlainAllowed)) return;
  throw new Error(`its login uses ${url.protocol}//${url.host}, but OAuth needs https`);
}

/** `fetch` for a login's requests. With a `maxBytes` of 0, no body is read. */
export function fetchFor(server: OAuthServer, maxBytes?: number): Fetch {
  const { env, httpState, launch } = server;
  const check = (url: URL): void => checkAddress(server, url);
  return createFetch(env, FETCH_MS, {
    httpState,
    tls: launch.tls,
    origin: new URL(launch.url).origin,
    maxBytes,
    check,
  });
}

export const challengeOf = ({ headers }: Response): Challenge => parseChallenge((name) => headers.get(name));

const INITIALIZE = { protocolVersion: LATEST_LEGACY_VERSION, capabilities: {}, clientInfo: PRODUCT };

const post = (method: string, params?: object): RequestInit => ({
  method: "POST",
  body: JSON.stringify({ jsonrpc: "2.0", id: 0, method, params }),
});

function send(server: OAuthServer, init: RequestInit, token?: string, session?: string | null): Promise<Response> {
  // A REST API has no request that is known to do nothing, so it counts as having accepted.
  if (server.launch.kind !== "remote") return Promise.resolve(new Response());
  const headers = new Headers(server.launch.headers);
  headers.set("accept", "application/json, text/event-stream");
  headers.set("content-type", "application/json");
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (session) headers.set("mcp-session-id", session);
  return fetchFor(server, 0)(server.launch.url, { ...init, headers });
}

/** Sends a ping, to see whether the server takes this token, or how it challenges a request with none. */
export async function probe(server: OAuthServer, token?: string): Promise<Response> {
  const posted = await send(server, post("ping"), token);
  // An SSE server may challenge only a GET. One with a token would open a stream, which can displace the gateway's.
  const mayBeSse = server.launch.transport !== "http" && [404, 405].includes(posted.status);
  return mayBeSse && !token ? send(server, {}) : posted;
}

/** Goes as far as listing the tools, for a server that treats a ping outside a session differently. */
export async function probeInSession(server: OAuthServer, token?: string): Promise<Response> {
  const opened = await send(server, post("initialize", INITIALIZE), token);
  if (!opened.ok) return opened;
  const session = opened.headers.get("mcp-session-id");
  const listed = await send(server, post("tools/list"), token, session);
  if (session) await send(server, { method: "DELETE" }, token, session).catch(() => {});
  return listed;
}

/** Whether the server refuses this token both outside a session and in one. */
export async function isRefused(server: OAuthServer, token: string | undefined): Promise<boolean> {
  return (await probe(server, token)).status === 401 && (await probeInSession(server, token)).status === 401;
}
