// Turns an `Authorization` header into a principal. Keys are checked here, and other tokens by plugins.

import type { IncomingMessage } from "node:http";
import type { Caller, Principal } from "../call.ts";
import { callerOf } from "../catalog/views.ts";
import type { Config } from "../config/load.ts";
import { hasSeveralPrincipals, keyPrincipals } from "../config/principals.ts";
import type { Services } from "../plugin.ts";
import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import { ANONYMOUS, hasEnded } from "../protocol/messages.ts";

/** Authenticates by one config. */
class Gate {
  /** By the key's digest, so that the time of a lookup reveals nothing of the key. */
  readonly keys: ReadonlyMap<string, Principal>;
  readonly hooks: Services["hooks"];
  #needsToken: boolean;

  constructor({ auth }: Config, hooks: Services["hooks"]) {
    this.keys = new Map(keyPrincipals(auth).map((principal) => [principal.credential, principal]));
    this.hooks = hooks;
    this.#needsToken = auth !== undefined;
  }

  authenticate(header: string | undefined, request?: IncomingMessage): Principal | Promise<Principal> {
    if (!this.#needsToken) return ANONYMOUS;
    const token = /^Bearer +(.+)$/i.exec(header ?? "")?.[1];
    if (token === undefined) throw new GatewayError("unauthorized", "This gateway needs a bearer token");
    const credential = digest(token);
    let principal: Principal | Promise<Principal> | undefined = this.keys.get(credential);
    for (const check of this.hooks("token")) principal ??= check(token, credential, request);
    if (!principal) throw invalidToken();
    return principal instanceof Promise ? principal.then(unexpired) : unexpired(principal);
  }

  renew(earlier: Principal): Principal | undefined {
    // The terminal, the dashboard's link and hosts on stdio have no credential that a reload could withdraw.
    if (earlier.credential === "") return earlier;
    let renewed = earlier.expiresAt === undefined ? this.keys.get(earlier.credential) : undefined;
    for (const renew of this.hooks("renew")) renewed ??= renew(earlier, this.keys);
    return renewed && !hasEnded(renewed) && hasSameAccess(renewed, earlier) ? renewed : undefined;
  }
}

export const hasSameAccess = (one: Principal, other: Principal): boolean =>
  one.id === other.id && one.profile === other.profile && one.profiles?.join("\n") === other.profiles?.join("\n");

function unexpired(principal: Principal): Principal {
  if (hasEnded(principal)) throw new GatewayError("unauthorized", `The ${principal.id.replace(":", " ")} has expired`);
  return principal;
}

const invalidToken = (): GatewayError => new GatewayError("unauthorized", "The bearer token is not valid");

/** Authenticates by the running config, and by the next one while its plugins are being set up. */
export class Authenticator {
  /** Whether callers may compete for what is shared. */
  hasSeveralPrincipals = false;
  /** False while anyone is let in, so that the edge can skip `authenticate`. */
  isNeeded = true;
  // The gateway calls `use` before it takes any request.
  #running!: Gate;
  /** The reload that is under way. Callers wait for it, unless it is slow because of a user's plugin. */
  #next: { gate: Gate; isSlow: boolean; done: Promise<void> } | undefined;
  #hasAuth = false;

  use(config: Config, hooks: Services["hooks"]): void {
    this.#running = new Gate(config, hooks);
    this.#hasAuth = config.auth !== undefined;
    this.hasSeveralPrincipals = hasSeveralPrincipals(config.auth);
    this.isNeeded = this.#hasAuth || this.#next !== undefined;
  }

  /** Announces a reload that has begun. `undefined` means that none is under way. */
  expect(reload: { config: Config; done: Promise<void>; isSlow: boolean } | undefined): void {
    this.#next = reload && {
      // The next config's plugins are not set up yet, so the running config's check tokens in their place.
      gate: new Gate(reload.config, (name) => this.#running.hooks(name)),
      isSlow: reload.isSlow,
      done: reload.done,
    };
    this.isNeeded = this.#hasAuth || this.#next !== undefined;
  }

  /** Throws unless this header is let in. A token from signing in counts only with its `request`. */
  authenticate(header: string | undefined, request?: IncomingMessage): Principal | Promise<Principal> {
    if (this.#next) return this.#duringReload(header, request);
    const gate = this.#running;
    const principal = gate.authenticate(header, request);
    if (!(principal instanceof Promise)) return principal;
    // A reload may come while a token is being checked.
    return principal.then((found) =>
      gate === this.#running && !this.#next ? found : this.authenticate(header, request),
    );
  }

  /** Gives a principal that an earlier config let in, with the running config's settings, if it is still welcome. */
  renew(earlier: Principal): Principal | undefined {
    if (this.#next && !this.#next.gate.renew(earlier)) return undefined;
    return this.#running.renew(earlier);
  }

  keysOf({ auth }: Config): Principal[] {
    return keyPrincipals(auth);
  }

  /** Tells the audit log of an error, if it refuses a credential. */
  noteFailure(error: GatewayError, request: IncomingMessage): void {
    if (error.code !== "unauthorized" && error.code !== "forbidden") return;
    for (const listener of this.#running.hooks("authFailed")) listener(error, request);
  }

  /** The `WWW-Authenticate` header for an error, if a better token would help. */
  challenge({ code, details }: GatewayError, request: IncomingMessage): string | undefined {
    const scopes = details.data?.requiredScopes;
    if (code !== "unauthorized" && !scopes) return undefined;
    const parameters = {
      realm: "switchboard",
      error: request.headers.authorization ? (scopes ? "insufficient_scope" : "invalid_token") : undefined,
      ...this.#running.hooks("challenge")[0]?.(request),
      ...(Array.isArray(scopes) && { scope: scopes.join(" ") }),
    };
    const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
    return `Bearer ${given.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")}`;
  }

  /** A caller whom the next config refuses is refused at once. One whom only the next config knows waits for it. */
  async #duringReload(header: string | undefined, request?: IncomingMessage): Promise<Principal> {
    const next = this.#next;
    if (next?.isSlow) {
      if (!next.gate.renew(await next.gate.authenticate(header, request))) throw invalidToken();
      try {
        return await this.#running.authenticate(header, request);
      } catch {
        // Only the next config knows this credential.
      }
    }
    await next?.done;
    return this.authenticate(header, request);
  }
}

/** The caller that a command is told to act as, such as `key:ci`. Throws a `GatewayError` if it would not be let in. */
export function callerAs(config: Config, who: Principal | string = ANONYMOUS.id, profile?: string): Caller {
  const known = [ANONYMOUS, ...keyPrincipals(config.auth)];
  const principal = typeof who === "string" ? known.find(({ id }) => id === who) : who;
  if (principal) return callerOf(config, unexpired(principal), profile);
  throw new Error(`there is no caller ${who}; the config has ${known.map(({ id }) => id).join(", ")}`);
}
