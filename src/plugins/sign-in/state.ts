// What signing in to the gateway and logging in to a server share. It outlasts reloads, and acts by the running config.

import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { isPublicAddress } from "../../http/public-address.ts";
import { ThrottledLog } from "../../lib/log.ts";
import { stateFolder } from "../../lib/paths.ts";
import type { Services } from "../../plugin.ts";
import { GatewayError, messageOf } from "../../protocol/errors.ts";
import { fileKv } from "../../store/files.ts";
import { type Kv, RECORDS } from "../../store/store.ts";
import type { CallerLogins } from "./caller-logins.ts";
import { clientFinder, type FindClient } from "./clients.ts";
import { Grants } from "./grants.ts";
import { Keyring } from "./keyring.ts";
import { People } from "./people.ts";
import { OAuthError } from "./protocol.ts";
import { type SsoSettings, ssoOf } from "./settings.ts";
import { Throttle } from "./visits.ts";

export class SignInState {
  readonly services: Services;
  /** Grants and callers' logins, which must outlast a restart. */
  readonly records: Kv;
  readonly throttle = new Throttle();
  /** For whatever a stranger can cause. */
  readonly log: ThrottledLog<"key" | "document" | "failure" | "provider" | "person" | "refresh" | "groups">;
  readonly findClient: FindClient;
  readonly grants: Grants;
  readonly people = new People(this);
  /** By grant, so that a form which is sent twice gives one code. */
  readonly codes = new LRUCache<string, Promise<string>>({ max: 1000, ttl: 30_000 });
  /** The callers' logins at each running server that has `oauth.perCaller`. */
  readonly logins = new Set<CallerLogins>();
  #keyring: Keyring | undefined;

  /** `allowAddress` says from which IP addresses the metadata documents of clients may be fetched. */
  constructor(services: Services, allowAddress = isPublicAddress) {
    const { config, store, log } = services;
    this.services = services;
    this.log = new ThrottledLog(log);
    this.records = store.replicas ? store.kv(RECORDS) : fileKv(join(stateFolder(config.env), "records"));
    this.findClient = clientFinder(this, allowAddress);
    this.grants = new Grants(this.records, store);
  }

  close(): void {
    this.grants.close();
  }

  /** The gateway's address in links, which are made without a request to read it from. */
  get url(): string {
    return this.services.config.listen.publicUrl ?? this.services.origin;
  }

  /** The identity provider of the running config, if people sign in at one. */
  get sso(): SsoSettings | undefined {
    return ssoOf(this.services.config);
  }

  /** The keys of the running config. */
  get keyring(): Keyring {
    const { config, auth } = this.services;
    if (this.#keyring?.config !== config) this.#keyring = new Keyring(config, auth.keysOf(config));
    return this.#keyring;
  }

  /** What to tell the visitor of an error. The cause of the gateway's own failure goes only to the log. */
  publicError(error: unknown): OAuthError {
    if (error instanceof OAuthError) return error;
    this.log.warn("failure", `signing in failed: ${messageOf(error)}`);
    return new OAuthError("temporarily_unavailable", "The gateway cannot do this now; its log says why.", 503);
  }

  /** The same for a bearer token. An outage stays a 503, as after a 401 a host would throw its good token away. */
  refuseToken(error: unknown): never {
    const { status, message } = this.publicError(error);
    throw new GatewayError(status === 503 ? "not_accepting" : "unauthorized", message);
  }
}
