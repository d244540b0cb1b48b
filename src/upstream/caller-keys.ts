// Tells apart the callers of a server that runs for each of them: by who they are, by their variables, and by what a
// plugin adds, such as their login.

import type { Principal } from "../call.ts";
import type { TokenSource } from "../http/bearer.ts";
import { digest } from "../protocol/digest.ts";
import type { Problem } from "../protocol/errors.ts";
import { type LocalSource, type LocalTool, localSource } from "./local-source.ts";
import type { Server } from "./server.ts";

/** Picks a caller's instance. A new `id` means a new instance, with its own session, cookies and cached results. */
export interface InstanceKey {
  id: string;
  /** Gives the bearer tokens that this instance sends. */
  openTokens?(): TokenSource;
}

/** How a plugin gives each caller of one server an instance of its own. */
export interface InstanceKeys {
  /** Gives nothing if the principal has no key, or if that is not known yet. */
  keyOf(principal: Principal): InstanceKey | undefined;
  /** Finds out the key of a principal that has none so far. Never rejects. */
  learn(principal: Principal): Promise<void>;
  /** Whether the principal is known to have no key. */
  lacksKey(principal: Principal): boolean;
  /** The one tool that such a principal sees in place of the server's, and the error for anything else that it asks. */
  substitute: { tool: LocalTool; refusal: string };
  /** Says why none of these principals has a key. */
  problem(principals: Principal[]): Problem;
  close(): void;
}

export class CallerKeys {
  readonly plugin: InstanceKeys | undefined;
  #server: Server;
  #digests = new WeakMap<Principal, string>();
  #substitute: LocalSource | undefined;

  constructor(server: Server) {
    this.#server = server;
    const changed = (ended: string | undefined): void => {
      if (ended) server.remove(({ audience }) => audience.id.includes(ended));
      server.options.listsChanged();
    };
    for (const keysFor of server.hooks("instanceKeys")) this.plugin ??= keysFor(server, changed);
  }

  /** Gives nothing if the principal lacks one of the server's variables, or the plugin's key. */
  of(principal: Principal): InstanceKey | undefined {
    const id = this.ofVariables(principal);
    if (id === undefined) return undefined;
    if (!this.plugin) return { id };
    const part = this.plugin.keyOf(principal);
    return part && { ...part, id: id + part.id };
  }

  /** The part of a key that is not the plugin's. It is empty where callers need not be told apart. */
  ofVariables(principal: Principal): string | undefined {
    if (!this.#server.isPerCaller) return "";
    const known = this.#digests.get(principal);
    if (known) return known;
    const values = this.#server.settings.callerVariables.map((name) => principal.variables?.[name]);
    if (!values.every((value) => typeof value === "string" && value !== "")) return undefined;
    const key = digest(JSON.stringify([principal.id, values]));
    this.#digests.set(principal, key);
    return key;
  }

  /** Gives a promise if the plugin must first look the principal up. */
  learn(principal: Principal): Promise<void> | undefined {
    return this.plugin?.keyOf(principal) ? undefined : this.plugin?.learn(principal);
  }

  /** What a principal sees who lacks the plugin's key. One that also lacks a variable sees nothing of the server. */
  substituteFor(principal: Principal): LocalSource | undefined {
    if (!this.plugin?.lacksKey(principal) || !this.ofVariables(principal)) return undefined;
    const { tool, refusal } = this.plugin.substitute;
    this.#substitute ??= localSource(this.#server.name, [tool], this.#server.log, { substituteRefusal: refusal });
    return this.#substitute;
  }
}
