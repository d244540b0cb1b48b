import { type Stats, unwatchFile, watchFile } from "node:fs";
import { lazy } from "../../async/lazy.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Reason } from "../../protocol/reasons.ts";
import { changeLogin, loginFile, readLogin, type Tokens } from "./saved-login.ts";
import { knock, type OAuthServer } from "./server.ts";

const POLL_MS = 250;

// The SDK's client opens up to 80 files at once.
const loadProvider = lazy(() => import("./provider.ts"), 128);

/** By login and refused token, so that calls which are refused together share one renewal. */
const renewals = new Map<string, Promise<string>>();
/** The login files that are waited for, and whom to tell. */
const awaited = new Map<string, OAuthServer["loggedIn"]>();

function loginCommand(name: string): string {
  const word = /^[\w./@:][\w./@:-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;
  return `switchboard login ${name.startsWith("-") ? "-- " : ""}${word}`;
}

/** Gives an access token other than the one that the server has just refused, or throws why there is none. */
export function authorize(server: OAuthServer, refused: string | undefined): Promise<string> {
  const key = `${loginFile(server)} ${refused}`;
  const renewal = renewals.get(key) ?? renew(server, refused).finally(() => renewals.delete(key));
  renewals.set(key, renewal);
  return renewal;
}

async function renew(server: OAuthServer, refused: string | undefined): Promise<string> {
  // A call is sent again only once, so a token that may have been revoked is tried out first.
  const works = async ({ access, expiresAt = Infinity }: Tokens): Promise<boolean> =>
    access !== refused && expiresAt > Date.now() && (await knock(server, access)).status !== 401;
  const login = await readLogin(server);
  if (login?.tokens && (await works(login.tokens))) return login.tokens.access;
  const fresh = login?.tokens && (await replace(server, login.tokens));
  // A provider may answer a refresh with the same token and a longer life.
  if (fresh && (await knock(server, fresh.access)).status !== 401) return fresh.access;

  awaitLogin(server);
  const command = `run \`${loginCommand(server.name)}\``;
  const refusal = (why: string, reason: Reason): GatewayError => new GatewayError("unavailable", why, { reason });
  if (login) throw refusal(`its login is no longer valid; ${command}`, "login_needed");
  if (await offersOAuth(server)) throw refusal(`it needs a login; ${command}`, "login_needed");
  throw refusal("it answered HTTP 401 and offers no OAuth login; put a valid token in its `headers`", "no_oauth");
}

/** Refreshes tokens, unless another process has meanwhile: a refresh token that is used twice ends the login. */
async function replace(server: OAuthServer, old: Tokens): Promise<Tokens | undefined> {
  const { refresh } = await loadProvider();
  return changeLogin(server, async (_save, keep) => {
    const login = await readLogin(server);
    if (!login?.tokens || JSON.stringify(login.tokens) !== JSON.stringify(old)) return login?.tokens;
    if (!old.refresh) return undefined;
    const tokens = await refresh(server, login, old.refresh);
    keep({ ...login, tokens }, login);
    return tokens;
  });
}

async function offersOAuth(server: OAuthServer): Promise<boolean> {
  const refusal = await knock(server);
  if (server.launch.oauth || refusal.headers.get("www-authenticate")?.includes("resource_metadata=")) return true;
  const { discover } = await loadProvider();
  // A server with no OAuth may answer the well-known paths with anything at all.
  return discover(server, refusal).then(Boolean, () => false);
}

function awaitLogin(server: OAuthServer): void {
  const file = loginFile(server);
  const changed = ({ ino }: Stats): void => {
    // A file that is missing is reported once, at the start.
    if (ino === 0) return;
    unwatchFile(file, changed);
    awaited.get(file)?.();
    awaited.delete(file);
  };
  if (!awaited.has(file)) watchFile(file, { interval: POLL_MS, persistent: false }, changed);
  awaited.set(file, server.loggedIn);
}
