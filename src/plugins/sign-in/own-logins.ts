// A caller's logins to servers, as the dashboard lists and ends them.

import type { Config, Hooks, Principal, ServerSettings } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { quote } from "../../protocol/json.ts";
import { hideSecrets, revoke } from "../oauth/tokens.ts";
import { type Account, accountAt, canLogIn, loginLink, loginsTopic } from "./caller-logins.ts";
import { announceChange } from "./changes.ts";
import type { SignInState } from "./state.ts";

function isShownTo({ profile, profiles }: Principal, config: Config, { name }: ServerSettings): boolean {
  return (profiles ?? [profile ?? "default"]).some((one) => config.profiles[one]?.servers?.includes(name) !== false);
}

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
      const reports = accountsOf(holder).map(async ({ account: { server, vault }, isShown }) => {
        const isLoggedIn = (await vault.read()).content !== undefined;
        // A login outlasts the profile that it was made under, and its holder must still be able to end it.
        if (!isShown && !isLoggedIn) return [];
        return { server: server.name, isLoggedIn, link: loginLink(state, holder, server.name) };
      });
      return (await Promise.all(reports)).flat();
    },

    async end(holder, name) {
      const account = accountsOf(holder).find(({ account }) => account.server.name === name)?.account;
      const login = await account?.vault.put(undefined);
      if (!account || !login) throw new GatewayError("not_found", `You are not logged in to ${quote(name)}`);
      const { server, vault } = account;
      await announceChange(state.services.store, loginsTopic(name), vault.name);
      await Promise.all([...state.logins].map((logins) => logins.catchUp()));
      server.log?.info({ caller: holder.id }, "logged out");
      if (!login.tokens) return false;
      hideSecrets(server, login);
      return revoke(server, login, login.tokens).catch((error) => {
        server.log?.warn({ caller: holder.id }, `cannot revoke a login: ${server.secrets.mask(messageOf(error))}`);
        return false;
      });
    },
  };
}
