// Gives each connection to a remote server the gateway's own login: the saved one, or one by client credentials.

import type { Challenge } from "../../http/bearer.ts";
import { networkReason } from "../../http/request.ts";
import { lazy } from "../../lib/lazy.ts";
import type { Instance, Setup } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { asGateway, SavedLogin } from "./saved-login.ts";
import { type OAuthServer, probe, SDK_DESCRIPTORS } from "./server.ts";
import { usesSharedLogin } from "./settings.ts";
import { type LoginRecord, OAuthTokens } from "./token-source.ts";
import { hideSecrets, type Login, loginNeeded, requestTokens, TokenError } from "./tokens.ts";

const loadDiscovery = lazy(() => import("./discovery.ts"), SDK_DESCRIPTORS);

/** Each instance's login by client credentials. It is kept here because its token outlasts a connection. */
const serviceLogins = new WeakMap<Instance, ServiceLogin>();

export const setup: Setup = async (gateway, { isBridge, listen: { publicUrl } }) => {
  if (publicUrl?.startsWith("https:"))
    gateway.hook("route", (await import("./client-document.ts")).documentRoute(publicUrl));
  gateway.hook("backend", (next) => (context, cancellation) => {
    const settings = context.settings();
    const { name, launch, oauth = {} } = settings;
    if (!("url" in launch) || !usesSharedLogin(settings)) return next(context, cancellation);
    const { instance, env, log, httpState = {} } = context;
    const { stateFolder, secrets } = instance.server.options;
    const plain = { name, launch, oauth, stateFolder, env, secrets, log, httpState };
    const server = isBridge ? asGateway(plain) : plain;
    const openRecord = (): LoginRecord => {
      if (oauth.grant === "client_credentials") {
        const record = serviceLogins.get(instance) ?? new ServiceLogin(server);
        serviceLogins.set(instance, record);
        return record;
      }
      return new SavedLogin(server, {
        offersLogin: async () =>
          settings.oauth !== undefined || (await loadDiscovery()).publishesOAuth(server, await probe(server)),
        loggedIn() {
          for (const one of instance.server.instances) if (one.state !== "stopped") one.launch();
        },
        changed() {
          context.dataChanged();
          if (instance.state === "ready") instance.restart();
        },
      });
    };
    return next({ ...context, openTokens: () => new OAuthTokens(server, openRecord()) }, cancellation);
  });
};

/** `grant: client_credentials`: the gateway logs in as itself, with no browser. The tokens are kept only in memory. */
class ServiceLogin implements LoginRecord {
  login: Login | undefined;
  #server: OAuthServer;
  #fetching: Promise<void> | undefined;

  constructor(server: OAuthServer) {
    this.#server = server;
  }

  isStale(): boolean {
    return !this.login;
  }

  async read(): Promise<void> {
    await (this.login ? this.#fetching : this.replace());
  }

  replace(): Promise<void> {
    this.#fetching ??= this.#fetch().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  async ended(_: Challenge, cause = loginNeeded("it has no token")): Promise<Error> {
    return cause;
  }

  scopeAdvice({ scope }: Challenge): string {
    return `its token lacks a scope${scope ? ` (it asks for ${scope.slice(0, 300)})` : ""}; set oauth.scope`;
  }

  async #fetch(): Promise<void> {
    const server = this.#server;
    const known = this.login;
    // After a failure the provider is looked up again, as its addresses may have moved.
    this.login = undefined;
    const login = known ?? (await (await loadDiscovery()).discoverService(server));
    const grant = { scope: login.scope, ...server.oauth.params, grant_type: "client_credentials" };
    const tokens = await requestTokens(server, login, grant).catch((cause) => {
      const isClientsFault = cause instanceof TokenError && (cause.status === 401 || cause.code === "invalid_client");
      const advice = isClientsFault ? "; check oauth.clientId and oauth.clientSecret" : "";
      const why = `${login.provider.issuer} gave no token: ${server.secrets.mask(messageOf(cause))}${advice}`;
      throw new GatewayError("unavailable", why, { reason: networkReason(cause) ?? "login_needed" });
    });
    this.login = { ...login, tokens };
    hideSecrets(server, this.login);
  }
}
