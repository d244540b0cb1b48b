// All that the catalog and the pipeline know of what stands behind them.

import type { Call, Caller, Reply, Stage, Topic } from "../call.ts";
import type { ServerSettings } from "../config/servers.ts";
import type { Cancellation } from "../lib/async.ts";
import type { Log } from "../lib/log.ts";
import type { Services } from "../plugin.ts";
import type { Definition } from "../protocol/definitions.ts";
import type { Era } from "../protocol/eras.ts";
import type { Listing, ListKind } from "../protocol/lists.ts";

/** How a call reads to the source that it goes to. */
export interface Target {
  /** Members of `params` to replace, as JSON text: the source's own name, URI or task id. */
  changes: Record<string, string>;
  /** Whether it does no harm to send the call twice. */
  repeatable: boolean;
  /** The tool that the call was routed by, and the list that it stood in. */
  tool?: { definition: Definition; list: Definition[] };
  /** What a subscription is to, under the source's own name for it. */
  topic?: Topic;
  /** Set if the source's lists hold the reply. The call still passes every stage. */
  reply?: Reply;
}

/** A hold on whatever takes one caller's calls, which is not closed before `release`. */
export interface Lease {
  /** Tells it from every other, in cache keys. */
  readonly key: string;
  /** The same, for results that all callers share. Default: `key`. */
  readonly sharedKey?: string;
  /** When it last lost its state, on the wall clock. Results from before that are stale. */
  readonly resetAt: number;
  /** Fires when it next loses its state. Absent while nothing runs. */
  readonly nextReset?: Cancellation | undefined;
  readonly era: Era | undefined;
  /** Set once it takes no new leases. Subscriptions must then move. */
  readonly isClosing?: boolean;
  /** `attempt` wraps each attempt to send the call to a backend. */
  call(call: Call, target: Target, attempt?: Stage): Promise<Reply>;
  release(): void;
}

/** How long a list stays fresh, and whether callers may share it. */
export interface ListHints {
  ttlMs: number;
  isPrivate: boolean;
}

/** Only a configured server has all of a server's settings. */
export type SourceSettings = Pick<ServerSettings, "prefix" | "tools"> & Partial<ServerSettings>;

/** Something that lists tools and takes calls: a configured server, or the gateway's own tools. */
export interface Source {
  readonly name: string;
  /** Never changed, only replaced. */
  readonly settings: SourceSettings;
  readonly log: Log;
  /** The gateway's own tools are not counted, cached or recorded as a server's. What they call is. */
  readonly isOwn: boolean;
  /** Set if it outlasts reloads: the hooks of the last config that had it. */
  readonly hooks?: Services["hooks"];
  /** Whether callers may see different lists. */
  readonly variesByCaller: boolean;
  /** What it is known to offer this caller. Starts nothing. */
  listingFor(caller: Caller): Listing | undefined;
  /** Starts what must list for this caller. Gives a promise while the lists are worth waiting for. `wanted` is a name that was not found. */
  settle(caller: Caller, wanted?: string): Promise<void> | undefined;
  /** Nothing if this caller does not see the source. */
  hints(caller: Caller, kind: ListKind): ListHints | undefined;
  /** Throws if this caller cannot be served. */
  acquire(caller: Caller): Lease;
}
