// The people who have signed in at the provider. Their claims are kept here by grant, so that no token has to hold them.

import { LRUCache } from "lru-cache";
import { lazy } from "../../lib/lazy.ts";
import type { Principal } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { principalOf } from "../jwt/person.ts";
import { MAX_CACHED, REFRESH_SECONDS } from "./grants.ts";
import { OAuthError } from "./protocol.ts";
import type { Identity, Provider } from "./provider.ts";
import type { SsoSettings } from "./settings.ts";
import type { SignInState } from "./state.ts";
import { Vault } from "./vault.ts";

/** How long a person's claims are trusted before the provider is asked again. */
export const PERSON_SECONDS = 15 * 60;
/** A person's credential is their grant, which stays the same through refreshes. */
export const GRANT_CREDENTIAL = "grant ";

export interface Person extends Identity {
  /** When the provider last vouched for them. */
  checkedAt: number;
}

const loadProvider = lazy(() => import("./provider.ts"));

/** Tells one state of a person's claims from another. */
export const claimsDigest = (claims: JsonObject): string => digest(JSON.stringify(claims)).slice(0, 16);

export class People {
  #state: SignInState;
  #provider: { settings: SsoSettings; client: Provider } | undefined;
  /** Serves the tokens that this replica has met while the store is down. */
  #lastRead = new LRUCache<string, JsonObject>({ max: MAX_CACHED, ttl: PERSON_SECONDS * 1000 });

  constructor(state: SignInState) {
    this.#state = state;
  }

  /** Runs a step at the provider. A refusal is a 403, and any other failure a 503 whose cause goes to the log. */
  async ask<Result>(step: (provider: Provider) => Promise<Result>): Promise<Result> {
    const { Provider, Refusal, describeFailure } = await loadProvider();
    const { config, secrets } = this.#state.services;
    const settings = this.#settings();
    if (this.#provider?.settings !== settings)
      this.#provider = { settings, client: new Provider(settings, config.env) };
    const { host } = new URL(settings.issuer);
    return step(this.#provider.client).catch((error) => {
      const why = secrets.mask(describeFailure(error));
      if (error instanceof Refusal) throw new OAuthError("access_denied", `${host} did not sign you in (${why}).`, 403);
      this.#state.log.warn("provider", `signing in at ${settings.issuer} failed: ${why}`);
      const advice = "Try again in a moment; the gateway's log says more.";
      throw new OAuthError(
        "temporarily_unavailable",
        `${host} is out of reach, or gave no usable answer. ${advice}`,
        503,
      );
    });
  }

  /** The principal that these claims stand for under the running config. Throws if it does not let them in. */
  principalOf(claims: JsonObject, grant = ""): Principal {
    const settings = this.#settings();
    try {
      return principalOf(settings, this.#state.services.config, claims, GRANT_CREDENTIAL + grant);
    } catch (error) {
      throw new OAuthError("access_denied", `Your account may not use this gateway. ${messageOf(error)}.`, 403);
    }
  }

  async save(grant: string, identity: Identity): Promise<void> {
    await this.#vault(grant).put({ ...identity, checkedAt: Date.now() });
  }

  async read(grant: string): Promise<Person | undefined> {
    if (!this.#state.sso) return undefined;
    const { content } = await this.#vault(grant).read();
    if (content) this.#lastRead.set(grant, content.claims);
    return content;
  }

  /** The claims behind an access token, which was issued for those with the digest `issuedFor`. */
  claimsOf(grant: string, issuedFor: string | undefined): Promise<JsonObject | undefined> {
    return this.read(grant).then(
      (person) => person?.claims,
      (error) => {
        const known = this.#lastRead.get(grant);
        return known && claimsDigest(known) === issuedFor ? known : Promise.reject(error);
      },
    );
  }

  /** Asks the provider again. Gives nothing, and ends the grant, if it no longer vouches for the person. */
  async recheck(grant: string): Promise<Person | undefined> {
    const before = await this.read(grant);
    if (!before) return undefined;
    let failure: unknown;
    // A provider may end a sign-in whose refresh token comes twice, so replicas take turns.
    const person = await this.#vault(grant).update(async (stored) => {
      if (stored?.checkedAt !== before.checkedAt) return stored;
      let kept = stored;
      const rotated = (refreshToken: string): void => {
        kept = { ...stored, refreshToken };
      };
      try {
        return { ...(await this.ask((provider) => provider.refresh(stored, rotated))), checkedAt: Date.now() };
      } catch (error) {
        if (error instanceof OAuthError && error.code === "access_denied") return undefined;
        failure = error;
        return kept;
      }
    });
    if (failure) throw failure;
    if (person) this.#lastRead.set(grant, person.claims);
    else {
      this.#state.services.log.info({ subject: before.claims.sub }, "the provider has ended a sign-in");
      await this.#state.grants.end(grant);
    }
    return person;
  }

  async forget(grant: string): Promise<void> {
    this.#lastRead.delete(grant);
    if (this.#state.sso) await this.#vault(grant).put(undefined);
  }

  #settings(): SsoSettings {
    const settings = this.#state.sso;
    if (!settings) throw new OAuthError("invalid_request", "This gateway has no identity provider.");
    return settings;
  }

  /** With the provider in its name, one provider's refresh token is never sent to another. */
  #vault(grant: string): Vault<Person> {
    const { records, keyring } = this.#state;
    const { issuer, clientId } = this.#settings();
    return new Vault(records, keyring, ["person", issuer, clientId, grant], REFRESH_SECONDS * 1000);
  }
}
