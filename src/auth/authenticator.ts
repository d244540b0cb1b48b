import type { Config } from "../config/load.ts";
import { keyPrincipals, subjectId } from "../config/principals.ts";
import type { Log } from "../log.ts";
import { ANONYMOUS, type Principal } from "../protocol/call.ts";
import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Eventually } from "../store/store.ts";
import type { JwtVerifier } from "./jwt.ts";

export type Authenticate = (header: string | undefined) => Eventually<Principal>;

/** Turns an `Authorization` header into a principal, under one config. */
export class Authenticator {
  readonly config: Config;
  /** By the key's digest. Comparing digests takes a time that says nothing of the key. */
  #keys: Map<string, Principal>;
  #jwt: Promise<JwtVerifier> | undefined;

  /** `previous` lends its copy of the identity provider's keys, so that a reload does not depend on reaching it. */
  constructor(config: Config, log: Log, previous?: Authenticator) {
    this.config = config;
    this.#keys = new Map(keyPrincipals(config.auth).map((principal) => [principal.credential, principal]));
    const jwt = config.auth?.jwt;
    if (!jwt) return;
    const earlier = previous ? previous.#jwt : undefined;
    this.#jwt = import("./jwt.ts").then(async ({ JwtVerifier }) => new JwtVerifier(jwt, config, log, await earlier));
  }

  authenticate(header: string | undefined): Eventually<Principal> {
    if (!this.config.auth) return ANONYMOUS;
    const token = /^Bearer +(.+)$/i.exec(header ?? "")?.[1];
    if (token === undefined) throw new GatewayError("unauthorized", "This gateway needs a bearer token");
    const credential = digest(token);
    const principal = this.#keys.get(credential) ?? this.#jwt?.then((verifier) => verifier.verify(token, credential));
    if (!principal) throw new GatewayError("unauthorized", "The bearer token is not valid");
    return principal;
  }

  /** What this config makes of a principal that an earlier one let in. Nothing, if it is no longer welcome. */
  renew(earlier: Principal): Principal | undefined {
    const key = this.#keys.get(earlier.credential);
    if (key) return key.id === earlier.id && key.profile === earlier.profile ? key : undefined;
    const jwt = this.config.auth?.jwt;
    const prefix = subjectId(jwt?.issuer ?? "", "");
    if (!jwt || !earlier.id.startsWith(prefix)) return undefined;
    // The token is not kept, so its claims are checked again only with its next request.
    return { ...earlier, variables: jwt.subjects[earlier.id.slice(prefix.length)]?.variables };
  }
}
