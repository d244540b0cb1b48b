// What a connection to a server needs of a login, and `oauth/` of that server.
import type { RemoteLaunch } from "../config/servers.ts";
import type { Log } from "../log.ts";
import type { Secrets } from "../masking/secrets.ts";
import type { Challenge } from "../net/challenge.ts";
import type { Cookies } from "../net/cookies.ts";
import type { GatewayError } from "../protocol/errors.ts";
import type { Eventually } from "../store/store.ts";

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

/** An MCP server over HTTP may ask for a login unannounced, unless the config gives it another credential. */
export function takesLogin({ url, headers, transport, oauth, openapi }: RemoteLaunch): boolean {
  if (openapi) return oauth !== undefined;
  const hasCredential = Object.entries(headers).some(([name, value]) => /^authorization$/i.test(name) && value);
  return transport !== "ws" && !hasCredential && !new URL(url).username;
}
