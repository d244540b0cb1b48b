// Each key's or person's own login at a server with `oauth.perCaller`. A caller with no login sees only the tool `log_in` there.

import { setTimeout as sleep } from "node:timers/promises";
import type { Challenge } from "../../http/bearer.ts";
import { backoffMs } from "../../lib/backoff.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Config, InstanceKey, InstanceKeys, LocalTool, Principal, Server, ServerSettings } from "../../plugin.ts";
import { GatewayError, messageOf, type Problem } from "../../protocol/errors.ts";
import { resultReply } from "../../protocol/messages.ts";
import { resultOf, textBlock } from "../../protocol/results.ts";
import { subjectId } from "../jwt/settings.ts";
import { type OAuthServer, probeInSession } from "../oauth/server.ts";
import { type LoginRecord, OAuthTokens, refreshed } from "../oauth/token-source.ts";
import { hideSecrets, isExpired, type Login, loginNeeded, revoke, type Tokens } from "../oauth/tokens.ts";
import { announceChange, changeName, changeReader } from "./changes.ts";
import { Keyring, keyName } from "./keyring.ts";
import { OAuthError } from "./protocol.ts";
import { isPerson, ssoOf } from "./settings.ts";
import type { SignInState } from "./state.ts";
import { Vault } from "./vault.ts";

/** How long a login is kept after its last refresh. */
const KEEP_MS = 365 * 24 * 3_600_000;
const POLL_MS = 500;
const FIRST_RETRY_MS = 1000;
export const LINK_MS = 10 * 60_000;

/** One caller at one server. */
export interface Account {
  holder: Principal;
  server: OAuthServer;
  vault: Vault<Login>;
}

/** A key's logins end with its value. A person's outlast their tokens, and serve all of their hosts. */
const lastingCredential = (holder: Principal): string => (isPerson(holder) ? "" : holder.credential);

/** Whether the running config lets this caller open a login link. */
export const canLogIn = ({ keyring, services }: SignInState, holder: Principal): boolean =>
  isPerson(holder) ? ssoOf(services.config) !== undefined : keyring.has(holder);

/** Gives nothing unless the server has `oauth.perCaller`. */
export function accountAt(
  { services, records, keyring: running }: SignInState,
  settings: ServerSettings,
  holder: Principal,
  keyring = running,
): Account | undefined {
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
  };
}

/** The store's topic that advances whenever a login at this server begins or ends. No server can have this name. */
export const loginsTopic = (server: string): string => `\nlogins ${server}`;

/** Deletes the logins of the keys that a reload has removed, and asks their providers to revoke them. */
export async function forgetRemovedKeys(state: SignInState, before: Config): Promise<void> {
  for (const logins of state.logins) logins.dropRemovedKeys();
  const principals = state.services.auth.keysOf(before);
  const keyring = new Keyring(before, principals);
  const turnedOff = state.services.config.keysTurnedOff.map((name) => `key:${name}`);
  const removed = principals.filter((one) => !state.keyring.has(one) && !turnedOff.includes(one.id));
  const forget = async (settings: ServerSettings, holder: Principal): Promise<void> => {
    const account = accountAt(state, settings, holder, keyring);
    const login = await account?.vault.put(undefined);
    if (!account || !login?.tokens) return;
    hideSecrets(account.server, login);
    await revoke(account.server, login, login.tokens);
  };
  for (const settings of before.servers) {
    for (const holder of removed) {
      await forget(settings, holder).catch((error) =>
        state.services.log.warn(
          { server: settings.name, caller: holder.id },
          `cannot end its login: ${messageOf(error)}`,
        ),
      );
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

/** For a person, `holder` has only their id. */
export function readLink(
  state: SignInState,
  query: URLSearchParams,
): { holder: Principal; server: string; scope?: string } {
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

/** What this process knows of one caller's login. */
interface Known {
  holder: Principal;
  /** The `changeName` of its login's record, once that is known. */
  vault?: string;
  /** `null` if it has no login, and absent until the store has said. */
  key?: InstanceKey | null;
  /** The token that the server refuses. Its login is kept, but counts as absent until the server takes it again. */
  refused?: string;
  /** Reads follow each other, so that an older answer never overwrites a newer. */
  reading: Promise<void>;
}

const nameOf = (holder: Principal): string => lastingCredential(holder) + holder.id;

/** Who is logged in to one server, kept in step with the store. Each login has an instance of the server to itself. */
export class CallerLogins implements InstanceKeys {
  readonly substitute: InstanceKeys["substitute"];
  #state: SignInState;
  #server: Server;
  #changed: (endedId?: string) => void;
  #known = new Map<string, Known>();
  #readChanges: ReturnType<typeof changeReader>;
  #catchingUp = Promise.resolve();
  #timer = setInterval(() => this.catchUp(), POLL_MS).unref();

  constructor(state: SignInState, server: Server, changed: (endedId?: string) => void) {
    this.#state = state;
    this.#server = server;
    this.#changed = changed;
    this.#readChanges = changeReader(state.services.store, loginsTopic(server.name));
    this.substitute = { tool: logInTool(state, server.name), refusal: "it needs a login; call its log_in tool" };
    state.logins.add(this);
  }

  keyOf(principal: Principal): InstanceKey | undefined {
    return this.#known.get(nameOf(principal))?.key ?? undefined;
  }

  lacksKey(principal: Principal): boolean {
    return this.#known.get(nameOf(principal))?.key === null;
  }

  problem(principals: Principal[]): Problem {
    const { keyring, services } = this.#state;
    if (ssoOf(services.config) && principals.every((one) => !keyring.has(one) || this.lacksKey(one))) {
      const message = "only people log in to it, so it is not tried here; to try it, log in with a key";
      return { message, reason: "login_needed", isExpected: true };
    }
    const message = principals.some((one) => this.lacksKey(one))
      ? "no caller has logged in yet; each does with its log_in tool"
      : "no caller's login can be read; add a key, or see the log";
    return { message, reason: "login_needed" };
  }

  async learn(holder: Principal): Promise<void> {
    if (!canLogIn(this.#state, holder)) return;
    const known = this.#known.get(nameOf(holder)) ?? { holder, reading: Promise.resolve() };
    this.#known.set(nameOf(holder), known);
    await this.#reread(known);
  }

  /** Reads the logins again that have begun or ended, on any replica. */
  catchUp(): Promise<void> {
    this.#catchingUp = this.#catchingUp.then(async () => {
      const hasChanged = this.#known.size > 0 && (await this.#readChanges());
      if (!hasChanged) return;
      // A replica of an earlier release does not say whose login has changed. It has only keys.
      const changed = [...this.#known.values()].filter(
        ({ holder, vault }) => !isPerson(holder) || !vault || hasChanged(vault),
      );
      await Promise.all(changed.map((known) => this.#reread(known)));
    });
    return this.#catchingUp;
  }

  /** Forgets the keys that the running config no longer has. */
  dropRemovedKeys(): void {
    for (const [name, { holder, key }] of this.#known) {
      if (canLogIn(this.#state, holder)) continue;
      this.#known.delete(name);
      this.#changed(key?.id);
    }
  }

  close(): void {
    clearInterval(this.#timer);
    this.#state.logins.delete(this);
  }

  #reread(known: Known): Promise<void> {
    known.reading = known.reading
      .then(() => this.#read(known))
      .catch((error) =>
        this.#state.log.warn("failure", `cannot read a login at ${this.#server.name}: ${messageOf(error)}`),
      );
    return known.reading;
  }

  async #read(known: Known): Promise<void> {
    const { name, settings } = this.#server;
    const account = accountAt(this.#state, settings, known.holder);
    known.vault = account && changeName(account.vault.name);
    const stored = (await account?.vault.read())?.content;
    const login = stored?.tokens?.access === known.refused ? undefined : stored;
    const before = known.key;
    if (!account || (before !== undefined && before?.id === login?.id)) return;
    const announceEnd = async (refused?: Tokens): Promise<void> => {
      if (refused) this.#suspend(known, account, refused);
      else await announceChange(this.#state.services.store, loginsTopic(name), account.vault.name).catch(() => {});
      await this.#reread(known);
    };
    const tokens = login && new OAuthTokens(account.server, new StoredLogin(this.#state, account, login, announceEnd));
    known.key = tokens && login.id ? { id: login.id, openTokens: () => tokens } : null;
    this.#changed(before?.id);
  }

  /** A server may refuse every token for a moment. So the caller may log in again, and meanwhile the token is tried. */
  async #suspend(known: Known, { server }: Account, tokens: Tokens): Promise<void> {
    if (known.refused === tokens.access) return;
    known.refused = tokens.access;
    const isAccepted = ({ status }: Response): boolean => status !== 401 && status < 500;
    for (let failures = 0; ; failures++) {
      await sleep(backoffMs(failures, FIRST_RETRY_MS), undefined, { ref: false });
      const isWanted = this.#state.logins.has(this) && this.#known.get(nameOf(known.holder)) === known;
      if (!isWanted || known.key || known.refused !== tokens.access) return;
      if (isExpired(tokens) || (await probeInSession(server, tokens.access).then(isAccepted, () => false))) break;
    }
    known.refused = undefined;
    await this.#reread(known);
  }
}

function logInTool(state: SignInState, server: string): LocalTool {
  return {
    definition: {
      name: "log_in",
      description: `Gives a link at which the user logs in to ${server}. Its other tools appear once they have. Call this when the user wants anything of ${server}.`,
      inputSchema: { type: "object", properties: {} },
      annotations: { readOnlyHint: true },
    },
    async run({ caller }) {
      const text = `Show the user this link, and ask them to open it within ten minutes. They ${isPerson(caller.principal) ? "sign in there" : "type their gateway key there, never in this conversation"}, and then log in to ${server}.\n\n${loginLink(state, caller.principal, server)}`;
      return resultReply(resultOf([textBlock(text)]));
    },
  };
}

/** One login of one caller, and never a later one. Replicas share it, and a login that has ended is deleted. */
class StoredLogin implements LoginRecord {
  login: Login;
  #state: SignInState;
  #account: Account;
  /** Gets the tokens if the login is kept, as only the server has refused them. */
  #announceEnd: (refused?: Tokens) => Promise<void>;

  constructor(state: SignInState, account: Account, login: Login, announceEnd: (refused?: Tokens) => Promise<void>) {
    this.login = login;
    this.#state = state;
    this.#account = account;
    this.#announceEnd = announceEnd;
    hideSecrets(account.server, login);
  }

  replace(old: Tokens): Promise<void> {
    return this.#update(async (stored) => {
      const login = await refreshed(this.#account.server, stored, old);
      return login.tokens && login;
    });
  }

  async ended(_challenge: Challenge, cause?: GatewayError): Promise<Error> {
    const refused = this.login.tokens;
    // Only the provider or the clock ends a login for good. The server's 401 may pass.
    const isOver = refused && (cause !== undefined || (!refused.refresh && isExpired(refused)));
    // Another replica may have refreshed the login since, and then it goes on with those tokens.
    if (refused)
      await this.#update(async (stored) => (isOver && stored.tokens?.access === refused.access ? undefined : stored));
    const { tokens } = this.login;
    if (tokens && tokens.access !== refused?.access)
      return new GatewayError("unavailable", "your login there has just been renewed; try again");
    const { holder, server } = this.#account;
    // A REST API has no request with which to try the token, so the caller keeps its tools.
    if (tokens && server.launch.kind !== "remote")
      return loginNeeded(
        `it refuses your login. If that lasts, the user must open ${loginLink(this.#state, holder, server.name)}`,
      );
    await this.#announceEnd(tokens);
    const what = tokens ? "it refuses your login" : "your login there has ended";
    return loginNeeded(`${what}; list the tools again, and call its log_in`);
  }

  scopeAdvice({ scope }: Challenge): string {
    if (!scope)
      return "your login there lacks a scope, which it does not name; the gateway's owner must set oauth.scope";
    const link = loginLink(this.#state, this.#account.holder, this.#account.server.name, scope.slice(0, 500));
    return `your login there does not allow this. To allow more, the user must open ${link}`;
  }

  async #update(change: (stored: Login) => Promise<Login | undefined>): Promise<void> {
    const { server, vault } = this.#account;
    const { id } = this.login;
    const login = await vault.update(async (stored) => {
      if (!stored || stored.id !== id) return stored;
      hideSecrets(server, stored);
      return change(stored);
    });
    this.login = login && login.id === id ? login : { ...this.login, tokens: undefined };
  }
}
