// The calls that wait for an administrator's decision. With Redis, every replica sees the same ones.

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Cancellation, eachInSlices, nextSlice } from "../../lib/async.ts";
import { formatDuration, formatSize } from "../../lib/format.ts";
import { MAX_CACHE_BYTES } from "../../lib/memory.ts";
import type { ApprovalRequest, Decision, Services } from "../../plugin.ts";
import { cancelledError, GatewayError } from "../../protocol/errors.ts";
import { quote, tryParse } from "../../protocol/json.ts";
import { decodeValue, encodeValue, type Kv } from "../../store/store.ts";
import type { ApprovalReport } from "./reports.ts";

interface Approval extends Omit<ApprovalReport, "isAwaited" | "approvedBy"> {
  v: typeof FORMAT_VERSION;
  /** `told` is a rejection that one call has been given. Equal calls that were waiting get it too; a later one asks anew. */
  state: "pending" | "approved" | "rejected" | "told";
  decidedBy?: string;
  /** When the last call that waits for it will give up. */
  waitsUntil?: number;
}

interface Stored {
  key: string;
  text: string;
  approval: Approval;
}

/** What one caller has in the queue, by key. It is stored apart, so that a new request need not read the others. */
type Share = Record<string, { size: number; expiresAt: number }>;

const FORMAT_VERSION = 1;
const POLL_MS = 200;
/** The most that may wait at once. It is counted in the store, as a `Limiter` would know only one replica. */
const MAX_PER_CALLER = { count: 100, size: 4 * 2 ** 20 };
/** A character may take two bytes of the heap, and the dashboard reads them all at once. */
const MAX_IN_ALL = { count: 2000, size: Math.min(32 * 2 ** 20, MAX_CACHE_BYTES / 2) };
/** A full queue is searched for expired records at most this often. */
const PRUNE_MS = 5000;

const tooMany = (limit: string): GatewayError =>
  new GatewayError("limit", `Not called: it needs approval, and too many calls already wait for theirs (${limit}).`);

function outOfReach(error: unknown): never {
  if (!(error instanceof GatewayError)) throw error;
  throw new GatewayError("unavailable", "Approvals are kept in Redis, which is out of reach; try again later.");
}

/** A record that is damaged, expired or of another format counts as absent. */
function decode(text = "null"): Approval | undefined {
  // Only this file writes records, and their version says that they have this type.
  const approval = tryParse(text) as Approval | undefined;
  return approval?.v === FORMAT_VERSION && approval.expiresAt > Date.now() ? approval : undefined;
}

function reportOf({ v: _version, state, decidedBy, waitsUntil = 0, ...request }: Approval): ApprovalReport {
  return { ...request, isAwaited: waitsUntil > Date.now(), approvedBy: state === "approved" ? decidedBy : undefined };
}

/** All state is in the store, and each change is a compare-and-swap there, so one approval runs only one call. */
export class ApprovalQueue {
  #services: Services;
  #table: ReturnType<Services["store"]["table"]>;
  #shares: Kv;
  /** By caller, the last change of their share. They take turns, as a batch's swaps would all fail but one. */
  #turns = new Map<string, Promise<unknown>>();
  #prunedAt = -Infinity;

  constructor(services: Services) {
    this.#services = services;
    this.#table = services.store.table("approvals");
    this.#shares = services.store.kv({ name: "approval-share", policy: "durable" });
  }

  /** The requests that are not decided, and if asked for, the approvals that no call has used yet. */
  async list(withStanding: boolean): Promise<ApprovalReport[]> {
    return (await this.#readAndPrune())
      .map(({ approval }) => approval)
      .filter(({ state }) => state === "pending" || (withStanding && state === "approved"))
      .sort((a, b) => a.askedAt - b.askedAt)
      .map(reportOf);
  }

  /** Gives nothing unless the request is pending, or to be withdrawn, is approved and unused. */
  async decide(
    id: string,
    verdict: "approved" | "rejected" | "withdrew",
    decidedBy: string,
  ): Promise<ApprovalReport | undefined> {
    const from = verdict === "withdrew" ? "approved" : "pending";
    // A swap also fails if a call has just begun or ceased to wait.
    for (;;) {
      const found = (await this.#readAndPrune()).find(({ approval }) => approval.id === id && approval.state === from);
      if (!found) return undefined;
      const { key, text, approval } = found;
      const decided =
        verdict === "withdrew" ? undefined : { ...approval, state: verdict, decidedBy, expiresAt: this.#expiry() };
      if (!(await this.#swap(key, text, decided))) continue;
      if (!decided) await this.#free(key, approval.caller);
      const what = `${decided ? "" : "the approval of "}${approval.callerName ?? approval.caller}'s call`;
      this.#services.log.info(`${decidedBy} ${verdict} ${what} of ${approval.tool} (${id})`);
      return reportOf(decided ?? approval);
    }
  }

  /** Waits for the approval that equal calls share under `key`, and uses it up. */
  async waitFor(key: string, request: ApprovalRequest, cancellation: Cancellation): Promise<Decision> {
    const { approvalWait } = this.#services.config.limits;
    const [endsAt, waitsUntil] = [performance.now() + approvalWait, Date.now() + approvalWait];
    let awaitedId: string | undefined;
    for (;;) {
      const text = await this.#table.get(key).catch(outOfReach);
      const found = decode(text);
      const givesUp = cancellation.cancelled || this.#services.isStopping;
      // An equal call that still waits sets its own time again.
      if (givesUp && found?.state === "pending") await this.#swap(key, text, { ...found, waitsUntil: 0 });
      if (cancellation.cancelled) throw cancelledError();
      if (!found || (found.state === "told" && found.id !== awaitedId)) {
        awaitedId = await this.#open(key, text, request, waitsUntil);
      } else if (found.state === "approved") {
        // Of several equal calls, the one that deletes the approval runs.
        if (await this.#swap(key, text, undefined)) return this.#settle(key, found);
      } else if (found.state === "pending") {
        awaitedId = found.id;
        if (performance.now() >= endsAt || givesUp) throw this.#stillWaiting(found);
        if ((found.waitsUntil ?? 0) < waitsUntil) await this.#swap(key, text, { ...found, waitsUntil });
        await cancellation.race(sleep(POLL_MS));
      } else {
        // The arguments are dropped, as a `told` record does not count towards the limits.
        await this.#swap(key, text, { ...found, arguments: "{}", state: "told" });
        return this.#settle(key, found);
      }
    }
  }

  /** Stores a new request, and gives its id. Gives nothing if an equal call stored one first. */
  async #open(
    key: string,
    replaced: string | undefined,
    request: ApprovalRequest,
    waitsUntil: number,
  ): Promise<string | undefined> {
    const id = randomBytes(5).toString("hex");
    const times = { askedAt: Date.now(), expiresAt: this.#expiry(), waitsUntil };
    const approval: Approval = { v: FORMAT_VERSION, id, ...request, ...times, state: "pending" };
    const isStored = await this.#inTurn(request.caller, async () => {
      await this.#changeShare(request.caller, async ({ [key]: _equal, ...others }) => {
        const { length: size } = request.arguments;
        await this.#requireRoom(Object.values(others), size);
        return { ...others, [key]: { size, expiresAt: times.expiresAt } };
      });
      return this.#swap(key, replaced, approval);
    });
    if (!isStored) return undefined;
    this.#services.log.warn(
      `${request.callerName ?? request.caller}'s call of ${request.tool} waits; see \`switchboard approvals\` (${id})`,
    );
    return id;
  }

  /** A caller gets no more than is free, so that there is room for the next. */
  async #requireRoom(others: Share[string][], added: number): Promise<void> {
    const [count, size] = [others.length + 1, others.reduce((sum, one) => sum + one.size, added)];
    if (count > MAX_PER_CALLER.count || (count > 1 && size > MAX_PER_CALLER.size))
      throw tooMany(`one caller may have ${MAX_PER_CALLER.count}, of ${formatSize(MAX_PER_CALLER.size)} in all`);
    const fits = async (): Promise<boolean> => {
      const used = await this.#table.usage().catch(outOfReach);
      return count <= MAX_IN_ALL.count - used.count && size <= MAX_IN_ALL.size - used.size;
    };
    if (await fits()) return;
    if (performance.now() - this.#prunedAt > PRUNE_MS) await this.#readAndPrune();
    if (!(await fits())) throw tooMany(`all callers share ${MAX_IN_ALL.count}, of ${formatSize(MAX_IN_ALL.size)}`);
  }

  async #settle(key: string, { caller, state, decidedBy }: Approval): Promise<Decision> {
    await this.#free(key, caller);
    return { subject: key, isApproved: state === "approved", by: String(decidedBy), as: "admin" };
  }

  /** Gives a caller the room of a request back. If that fails, the room comes back when it expires. */
  async #free(key: string, caller: string): Promise<void> {
    const free = (): Promise<void> => this.#changeShare(caller, async ({ [key]: _used, ...others }) => others);
    await this.#inTurn(caller, free).catch(() => {});
  }

  async #changeShare(caller: string, change: (share: Share) => Promise<Share>): Promise<void> {
    for (;;) {
      const text = await this.#shares.get(caller).catch(outOfReach);
      const live = Object.entries(decodeValue<Share>(text) ?? {}).filter(([, one]) => one.expiresAt > Date.now());
      const changed = encodeValue(await change(Object.fromEntries(live)));
      const { questionTimeout } = this.#services.config.limits;
      if (await this.#shares.swap(caller, text, changed, questionTimeout).catch(outOfReach)) return;
    }
  }

  #inTurn<Result>(caller: string, work: () => Promise<Result>): Promise<Result> {
    const done = (this.#turns.get(caller) ?? Promise.resolve()).then(() => nextSlice()).then(work);
    const turn: Promise<unknown> = done
      .catch(() => {})
      .then(() => this.#turns.get(caller) === turn && this.#turns.delete(caller));
    this.#turns.set(caller, turn);
    return done;
  }

  #stillWaiting({ id, tool }: Approval): GatewayError {
    const kept = formatDuration(this.#services.config.limits.questionTimeout);
    return new GatewayError(
      "timeout",
      `Not called yet: ${tool} needs a person's approval, and request ${id} waits for it, for up to ${kept}. ` +
        "Tell the user, who finds it on the gateway's dashboard or under its approvals. " +
        "Then call again with the same arguments.",
    );
  }

  #expiry(): number {
    return Date.now() + this.#services.config.limits.questionTimeout;
  }

  /** Gives the live records, and deletes the others. */
  async #readAndPrune(): Promise<Stored[]> {
    this.#prunedAt = performance.now();
    const live: Stored[] = [];
    const dead: [key: string, text: string][] = [];
    await eachInSlices(await this.#table.entries().catch(outOfReach), ([key, text]) => {
      const approval = decode(text);
      if (approval) live.push({ key, text, approval });
      else dead.push([key, text]);
    });
    for (const [key, text] of dead) await this.#swap(key, text, undefined);
    return live;
  }

  /** Replaces or deletes a record. Says false if it has changed since it was read as `from`. */
  async #swap(key: string, from: string | undefined, to: Approval | undefined): Promise<boolean> {
    return this.#table.swap(key, from, to && quote(to), this.#services.config.limits.questionTimeout).catch(outOfReach);
  }
}
