import { CallMap } from "../../async/call-map.ts";
import { type Call, type Host, wantsLog } from "../../protocol/call.ts";
import type { Json } from "../../protocol/json.ts";
import type { AdapterContext } from "./adapter.ts";

/** How long a server may still speak for a call that was cancelled or timed out. */
const AFTERLIFE_MS = 10_000;

export interface Tracked {
  call: Call;
  /** Set once the server has answered, and so can say no more about this call. */
  isOver?: boolean;
}

/**
 * The hosts' calls on one connection. On a shared stream a server's question or log message
 * does not say which call it belongs to, so this works out whose it can be.
 */
export class InFlight<Sent extends Tracked = Tracked> {
  #calls = new CallMap<number, Sent>();
  #abandoned = new Map<number, { host: Host | undefined; until: number }>();
  #errands = 0;
  #whenQuiet: (() => void)[] = [];

  get size(): number {
    return this.#calls.size;
  }

  get all(): Sent[] {
    return this.#calls.values();
  }

  add(id: number, sent: Sent): void {
    this.#calls.set(id, sent);
  }

  remove(id: number): void {
    this.#calls.delete(id);
    if (this.#calls.size === 0 && this.#whenQuiet.length > 0)
      for (const resolve of this.#whenQuiet.splice(0)) resolve();
  }

  /** Notes that the server may still be working on a call that nobody waits for. */
  abandon(id: number, { caller }: Call): void {
    this.#forgetOld();
    this.#abandoned.set(id, { host: caller.host, until: performance.now() + AFTERLIFE_MS });
  }

  ended(id: number): void {
    this.#abandoned.delete(id);
  }

  /** Marks a request that the gateway makes for some host outside any call. A log message meanwhile may be about it. */
  errand<T>(request: Promise<T>): Promise<T> {
    this.#errands++;
    return request.finally(() => this.#errands--);
  }

  /** Resolves when no call is in flight. */
  quiet(): Promise<void> {
    return this.size === 0 ? Promise.resolve() : new Promise((resolve) => this.#whenQuiet.push(resolve));
  }

  /** The calls that a message can belong to, or nothing if they are not all one host's. */
  candidates(via: number | undefined): Sent[] | undefined {
    const own = via === undefined ? undefined : this.#calls.get(via);
    if (via !== undefined) return own ? [own] : [];
    this.#forgetOld();
    const calls = this.all.filter(({ isOver }) => !isOver);
    const hosts = [...calls.map(({ call }) => call.caller), ...this.#abandoned.values()].map(({ host }) => host?.id);
    const isOneHost = hosts.length <= 1 || hosts.every((id) => id !== undefined && id === hosts[0]);
    return isOneHost ? calls : undefined;
  }

  /** Gives a server's log message to the host that it belongs to, or else to the gateway's own log. */
  log(params: Json, via: number | undefined, { owner, log }: AdapterContext): void {
    const sent =
      via === undefined && this.#errands > 0
        ? undefined
        : this.candidates(via)?.find(({ call }) => wantsLog(call.client, params));
    if (sent) sent.call.notify("notifications/message", params);
    else if (owner?.notify) owner.notify("notifications/message", params);
    else log.debug(`log message for no one host: ${params.text}`);
  }

  #forgetOld(): void {
    const now = performance.now();
    for (const [id, { until }] of this.#abandoned) {
      if (until > now) break;
      this.#abandoned.delete(id);
    }
  }
}
