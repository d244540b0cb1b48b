import type { RemoteLaunch } from "../../config/servers.ts";
import type { Log } from "../../log.ts";
import type { Cookies } from "../../net/cookies.ts";
import { createFetch, type Fetch } from "../../net/fetch.ts";
import type { GatewayError } from "../../protocol/errors.ts";
import type { Secrets } from "../../secrets.ts";
import type { Eventually } from "../../store/store.ts";
import type { Challenge } from "./challenge.ts";

/** Gives the tokens for a connection's requests. */
export interface TokenSource {
  token(): Eventually<string | undefined>;
  /** After a 401: gives another token, or throws why there is none. */
  renew(refused: string | undefined, challenge?: Challenge): Promise<string>;
  /** After a 403: the failure to report, if it is one that more scopes would mend. */
  lackOfScope(challenge: Challenge): GatewayError | undefined;
  close(): void;
}

/** An upstream that may want an OAuth token. */
export interface OAuthServer {
  name: string;
  launch: RemoteLaunch;
  stateFolder: string;
  env: Record<string, string>;
  secrets: Secrets;
  cookies?: Cookies;
  log?: Log;
  /** Whose login it is, where each caller has their own. */
  caller?: string;
  /** In place of the login on disk. */
  tokens?: TokenSource;
  /** Told when a login that was asked for has been made, so that the server need not sit out its backoff. */
  loggedIn?(): void;
  /** Told when someone has logged in or out under an open connection, whose session and lists are another's. */
  loginChanged?(): void;
}

const FETCH_MS = 15_000;

export const isLocal = ({ hostname }: URL): boolean => /^(localhost|127\.0\.0\.1|\[::1\])$/.test(hostname);

/** The command, quoted for a shell and marked as code. */
export function commandFor({ name }: OAuthServer, verb: "login" | "logout" = "login"): string {
  const word = /^[\w./@:][\w./@:-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  return `\`switchboard ${verb} ${name.startsWith("-") ? "-- " : ""}${word}\``;
}

/** Throws unless OAuth may use this address. The server names it, so a remote one must not name a local service. */
export function checkAddress({ launch }: OAuthServer, address: string | URL): void {
  const [url, own] = [new URL(address), new URL(launch.url)];
  const { issuer, authorizationUrl, tokenUrl } = launch.oauth ?? {};
  const isConfigured = [issuer, authorizationUrl, tokenUrl].some((one) => one && new URL(one).origin === url.origin);
  const isPlainAllowed = url.origin === own.origin || (isLocal(url) && (isLocal(own) || isConfigured));
  if (url.protocol === "https:" || (url.protocol === "http:" && isPlainAllowed)) return;
  throw new Error(`its login uses ${url.protocol}//${url.host}, but OAuth needs https`);
}

/** With a `mostBytes` of 0, no body is read. */
export function fetchFor(server: OAuthServer, mostBytes?: number): Fetch {
  const { env, cookies, launch } = server;
  const check = (url: URL): void => checkAddress(server, url);
  return createFetch(env, FETCH_MS, { cookies, tls: launch.tls, origin: new URL(launch.url).origin, mostBytes, check });
}
