// Each key's or person's own login at a server with `oauth.perCaller`. A caller with no login sees only the tool `log_in` there.

import { setTimeout as sleep } from "node:timers/promises";
import type { Challenge } from "../../http/bearer.ts";
import { backoffMs } from "../../lib/backoff.ts";
import type { InstanceKey, InstanceKeys, LocalTool, Principal, Server } from "../../plugin.ts";
import { GatewayError, messageOf, type Problem } from "../../protocol/errors.ts";
import { resultReply } from "../../protocol/messages.ts";
import { resultOf, textBlock } from "../../protocol/results.ts";
import { probeInSession } from "../oauth/server.ts";
import { type LoginRecord, OAuthTokens, refreshed } from "../oauth/token-source.ts";
import { hideSecrets, isExpired, type Login, loginNeeded, type Tokens } from "../oauth/tokens.ts";
import { type Account, accountAt, canLogIn, lastingCredential, loginLink, loginsTopic } from "./accounts.ts";
import { announceChange, changeName, changeReader } from "./changes.ts";
import { isPerson } from "./settings.ts";
import type { SignInState } from "./state.ts";

const POLL_MS = 500;
const FIRST_RETRY_MS = 1000;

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
    const { keyring, sso } = this.#state;
    if (sso && principals.every((one) => !keyring.has(one) || this.lacksKey(one))) {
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
      // A replica of an earlier release does not say whose login has changed, so all keys are read. It lets no people in.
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
    const tokens = login && new OAuthTokens(account.server, new StoredLogin(account, login, announceEnd));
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
  #account: Account;
  /** Gets the tokens if the login is kept, as only the server has refused them. */
  #announceEnd: (refused?: Tokens) => Promise<void>;

  constructor(account: Account, login: Login, announceEnd: (refused?: Tokens) => Promise<void>) {
    this.login = login;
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
    const { server, link } = this.#account;
    // A REST API has no request with which to try the token, so the caller keeps its tools.
    if (tokens && server.launch.kind !== "remote")
      return loginNeeded(`it refuses your login. If that lasts, the user must open ${link()}`);
    await this.#announceEnd(tokens);
    const what = tokens ? "it refuses your login" : "your login there has ended";
    return loginNeeded(`${what}; list the tools again, and call its log_in`);
  }

  scopeAdvice({ scope }: Challenge): string {
    if (!scope)
      return "your login there lacks a scope, which it does not name; the gateway's owner must set oauth.scope";
    return `your login there does not allow this. To allow more, the user must open ${this.#account.link(scope.slice(0, 500))}`;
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
