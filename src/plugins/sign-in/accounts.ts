// One caller at one server with `oauth.perCaller`: where their login is kept, the link that begins it, and its end.

import { stateFolder } from "../../lib/paths.ts";
import type { Config, Hooks, Principal, ServerSettings } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { quote } from "../../protocol/json.ts";
import { subjectId } from "../jwt/settings.ts";
import type { OAuthServer } from "../oauth/server.ts";
import { type Login, revoke } from "../oauth/tokens.ts";
import { announceChange } from "./changes.ts";
import { Keyring, keyName } from "./keyring.ts";
import { OAuthError } from "./protocol.ts";
import { isPerson } from "./settings.ts";
import type { SignInState } from "./state.ts";
import { Vault } from "./vault.ts";

/** How long a login is kept after its last refresh. */
const KEEP_MS = 365 * 24 * 3_600_000;
export const LINK_MS = 10 * 60_000;

export interface Account {
  holder: Principal;
  server: OAuthServer;
  vault: Vault<Login>;
  /** Where the holder logs in. `scope` is what a call has lacked. */
  link(scope?: string): string;
}

/** A key's logins end with its value. A person's outlast their tokens, and serve all of their hosts. */
export const lastingCredential = (holder: Principal): string => (isPerson(holder) ? "" : holder.credential);

/** Whether the running config lets this caller open a login link. */
export const canLogIn = ({ keyring, sso }: SignInState, holder: Principal): boolean =>
  isPerson(holder) ? sso !== undefined : keyring.has(holder);

/** Gives nothing unless the server has `oauth.perCaller`. */
export function accountAt(
  state: SignInState,
  settings: ServerSettings,
  holder: Principal,
  keyring = state.keyring,
): Account | undefined {
  const { services, records } = state;
  const { name, oauth } = settings;
  const launch = services.launchFor(settings, holder.variables);
  if (!("url" in launch) || !oauth?.perCaller) return undefined;
  const { env } = keyring.config;
  const { secrets } = services;
  const log = services.servers.find((server) => server.name === name)?.log ?? services.log;
  // With the URL in it, a server that moves is never sent the old address's token.
  const identity = ["login", name, new URL(launch.url).href, holder.id, lastingCredential(holder)];
  return {
    holder,
    vault: new Vault(records, keyring, identity, KEEP_MS),
    server: { name, launch, oauth, secrets, log, env, stateFolder: stateFolder(env), httpState: {}, caller: holder.id },
    link: (scope) => loginLink(state, holder, name, scope),
  };
}

/** The store's topic that advances whenever a login at this server begins or ends. No server can have this name. */
export const loginsTopic = (server: string): string => `\nlogins ${server}`;

/** Tells all replicas that a login has begun or ended. This one's lists show it by the time that the promise settles. */
export async function announceLogin(state: SignInState, { server, vault }: Account, event: string): Promise<void> {
  await announceChange(state.services.store, loginsTopic(server.name), vault.name);
  server.log?.info({ caller: server.caller }, event);
  await Promise.all([...state.logins].map((logins) => logins.catchUp()));
}

/** Deletes the logins of the keys that a reload has removed, and asks their providers to revoke them. */
export async function forgetRemovedKeys(state: SignInState, before: Config): Promise<void> {
  const { auth, config, log } = state.services;
  for (const logins of state.logins) logins.dropRemovedKeys();
  const principals = auth.keysOf(before);
  const keyring = new Keyring(before, principals);
  const removed = principals.filter((one) => !state.keyring.has(one) && !config.keysTurnedOff.includes(keyName(one)));
  for (const settings of before.servers) {
    for (const holder of removed) {
      try {
        const account = accountAt(state, settings, holder, keyring);
        const login = await account?.vault.put(undefined);
        if (account && login) await revoke(account.server, login);
      } catch (error) {
        log.warn({ server: settings.name, caller: holder.id }, `cannot end its login: ${messageOf(error)}`);
      }
    }
  }
}

/** An array keeps the link short, which matters because a model must copy it. */
type Ticket = [server: string, expiresAt: number, scope?: string];

const purposeOf = (holder: Principal): string => `login ${lastingCredential(holder)}`;

/** The link that `log_in` gives. It lets nobody in: it only says who must sign in, and until when. */
export function loginLink(state: SignInState, principal: Principal, server: string, scope?: string): string {
  const expiresAt = Date.now() + LINK_MS;
  const content: Ticket = scope ? [server, expiresAt, scope] : [server, expiresAt];
  const ticket = state.services.signer.seal(purposeOf(principal), { principal }, content);
  // The name comes last, as a signature may end in a character that Markdown takes for its own.
  const owner: [string, string] = isPerson(principal)
    ? ["person", Buffer.from(String(principal.claims?.sub)).toString("hex")]
    : ["for", keyName(principal)];
  return `${state.url}/oauth/login?${new URLSearchParams([["ticket", ticket], owner])}`;
}

/** `link` is its query. For a person, `holder` has only their id. */
export function readLink(state: SignInState, link: string): { holder: Principal; server: string; scope?: string } {
  const query = new URLSearchParams(link);
  const [sso, person] = [state.sso, query.get("person")];
  const holder =
    sso && person
      ? { id: subjectId(sso, Buffer.from(person, "hex").toString()), credential: "" }
      : state.keyring.named(query.get("for") ?? "");
  const ticket =
    holder && state.services.signer.open<Ticket>(purposeOf(holder), { principal: holder }, query.get("ticket"));
  const [server, expiresAt = 0, scope] = ticket ?? [];
  if (holder && server !== undefined && expiresAt > Date.now()) return { holder, server, scope };
  throw new OAuthError(
    "invalid_request",
    "This link has expired, or was not copied whole. Ask your assistant for a new one.",
  );
}

function isShownTo({ profile, profiles }: Principal, config: Config, { name }: ServerSettings): boolean {
  return (profiles ?? [profile ?? "default"]).some((one) => config.profiles[one]?.servers?.includes(name) !== false);
}

/** A caller's logins to servers, as the dashboard lists and ends them. */
export function ownLogins(state: SignInState): Hooks["logins"] {
  /** Each account, and whether one of its holder's profiles has that server. */
  function accountsOf(holder: Principal): { account: Account; isShown: boolean }[] {
    const { config } = state.services;
    return (canLogIn(state, holder) ? config.servers : []).flatMap((settings) => {
      const hasVariables = settings.callerVariables.every((name) => holder.variables?.[name]);
      const account = hasVariables && accountAt(state, settings, holder);
      return account ? { account, isShown: isShownTo(holder, config, settings) } : [];
    });
  }

  return {
    async list(holder) {
      const reports = accountsOf(holder).map(async ({ account: { server, vault, link }, isShown }) => {
        const isLoggedIn = (await vault.read()).content !== undefined;
        // A login outlasts the profile that it was made under, and its holder must still be able to end it.
        if (!isShown && !isLoggedIn) return [];
        return { server: server.name, isLoggedIn, link: link() };
      });
      return (await Promise.all(reports)).flat();
    },

    async end(holder, name) {
      const account = accountsOf(holder).find(({ account }) => account.server.name === name)?.account;
      const login = await account?.vault.put(undefined);
      if (!account || !login) throw new GatewayError("not_found", `You are not logged in to ${quote(name)}`);
      const { server } = account;
      // This is the last copy of the tokens, so they are revoked even if the store fails now.
      const [announced] = await Promise.allSettled([announceLogin(state, account, "logged out")]);
      const isRevoked = await revoke(server, login).catch((error) => {
        server.log?.warn({ caller: holder.id }, `cannot revoke a login: ${server.secrets.mask(messageOf(error))}`);
        return false;
      });
      if (announced.status === "rejected") throw announced.reason;
      return isRevoked;
    },
  };
}
