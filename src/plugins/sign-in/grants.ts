// Each sign-in is a grant. Its code and refresh tokens are numbered, so one record tells which of them are spent.

import { LRUCache } from "lru-cache";
import type { Principal } from "../../plugin.ts";
import { decodeValue, encodeValue, type Kv, type Store } from "../../store/store.ts";
import { announceChange, changeName, changeReader } from "./changes.ts";

export const REFRESH_SECONDS = 30 * 24 * 3600;
/** Hosts refresh from several sessions at once, and answers get lost, so a refresh token may come again this soon. */
const GRACE_MS = 2 * 60_000;
const REVOKED = "revoked";
const ENDED_TOPIC = "\nended grants";
const POLL_MS = 500;
export const MAX_CACHED = 10_000;
/** No token that is checked here lasts longer. */
const WATCH_MS = 3_600_000;

/** The claims of a refresh token. */
export interface Grant {
  /** The grant's id. */
  grant: string;
  /** A digest of the client's id. */
  client: string;
  profile?: string;
  /** A refresh token that is used again within the grace begins a branch, whose tokens are numbered apart. */
  branch?: string;
  /** The token's number within its branch. Absent in a code, whose number is 0. */
  turn?: number;
}

const recordOf = (grant: string, branch?: string): string => `grant ${grant}${branch ? ` ${branch}` : ""}`;

/** Records the use of a code or refresh token. `again` is a use within the grace, and `reused` any other repeat. */
export async function spend(
  records: Kv,
  { grant, branch, turn = 0 }: Grant,
): Promise<"first" | "again" | "reused" | "revoked"> {
  const name = recordOf(grant, branch);
  const swap = (before: string | undefined, after: string): Promise<boolean> =>
    records.swap(name, before, after, REFRESH_SECONDS * 1000);
  for (;;) {
    const next = await records.get(name);
    if ((branch ? await records.get(recordOf(grant)) : next) === REVOKED) return "revoked";
    const uses = await records.get(`${name} recent`);
    const recent = (decodeValue<[turn: number, at: number][]>(uses) ?? []).filter(
      ([, at]) => Date.now() - at <= GRACE_MS,
    );
    // A higher number than the recorded one is accepted, so that a lost or outdated record signs nobody out.
    if (turn < Number(next ?? 0)) return recent.some(([used]) => used === turn) ? "again" : "reused";
    const noted = encodeValue([...recent, [turn, Date.now()]]);
    if (turn > 0 && !(await records.swap(`${name} recent`, uses, noted, GRACE_MS))) continue;
    // A write that fails may still have landed, and the app will then send its token again. So the write whose failure
    // gives 503 spends nothing, and shows only that the store works. If the next one fails, the app gets its tokens.
    const unspent = String(turn);
    if ((await swap(next, unspent)) && (await swap(unspent, String(turn + 1)).catch(() => true))) return "first";
  }
}

/** What this process knows of a grant whose access tokens are in use. */
export interface Watched {
  isEnded: boolean;
  /** Set once this process would no longer hear of the grant's end. */
  isDropped: boolean;
  /** Those of its tokens that have not run out. */
  principals: Principal[];
}

/** Ends grants, and hears of those that other replicas end, so that no call has to ask the store. */
export class Grants {
  #records: Kv;
  #store: Store;
  #watched = new LRUCache<string, Watched>({
    max: MAX_CACHED,
    ttl: WATCH_MS,
    dispose: (watched) => {
      watched.isDropped = true;
    },
  });
  #timer: NodeJS.Timeout | undefined;

  constructor(records: Kv, store: Store) {
    this.#records = records;
    this.#store = store;
  }

  /** Whether its code has been redeemed. */
  async isBegun(grant: string): Promise<boolean> {
    return ((await this.#records.get(recordOf(grant)).catch(() => undefined)) ?? "0") !== "0";
  }

  /** Whether this process has heard of the grant's end. */
  hasEnded(grant: string): boolean {
    return this.#watched.get(grant)?.isEnded === true;
  }

  /** Makes `principal` run out when the grant ends, which also ends its streams. Gives nothing if it has ended. */
  async watch(grant: string, principal: Principal): Promise<Watched | undefined> {
    this.#timer ??= this.#store.replicas && this.#poll();
    const watched = this.#watched.get(grant) ?? { isEnded: false, isDropped: false, principals: [] };
    watched.principals = [...watched.principals.filter(({ expiresAt = 0 }) => expiresAt > Date.now()), principal];
    this.#watched.set(grant, watched);
    await this.#reread(grant);
    return watched.isEnded ? undefined : watched;
  }

  async end(grant: string): Promise<void> {
    this.#markEnded(grant);
    await this.#records.set(recordOf(grant), REVOKED, REFRESH_SECONDS * 1000);
    if (this.#store.replicas) await announceChange(this.#store, ENDED_TOPIC, grant);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #poll(): NodeJS.Timeout {
    const readChanges = changeReader(this.#store, ENDED_TOPIC);
    const catchUp = async (): Promise<void> => {
      const hasChanged = await readChanges();
      if (hasChanged)
        for (const grant of [...this.#watched.keys()]) if (hasChanged(changeName(grant))) await this.#reread(grant);
    };
    return setInterval(catchUp, POLL_MS).unref();
  }

  /** While the store is down, a token is good by its signature. */
  async #reread(grant: string): Promise<void> {
    if ((await this.#records.get(recordOf(grant)).catch(() => undefined)) === REVOKED) this.#markEnded(grant);
  }

  #markEnded(grant: string): void {
    const watched = this.#watched.get(grant) ?? { isEnded: true, isDropped: false, principals: [] };
    watched.isEnded = true;
    for (const principal of watched.principals) principal.expiresAt = 0;
    this.#watched.set(grant, watched);
  }
}
