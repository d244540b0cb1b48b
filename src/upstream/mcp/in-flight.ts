import type { Call, Caller, Host } from "../../call.ts";
import { CallMap } from "../../lib/async.ts";
import type { Json } from "../../protocol/json.ts";
import { wantsLog } from "../../protocol/messages.ts";

/** How long a server may still speak of a call that has ended, was given up, or waits for an answer. */
const LATE_MS = 10_000;
/** A log message that follows a call's result within this time is taken for that call's. */
const TRAILING_MS = 1000;

export interface SentCall {
  call: Call;
  /** Set once the server has answered, while the host has yet to collect that answer. */
  isOver?: boolean;
  /** When it was answered or failed. A parked call stays in flight after that, until its host comes back. */
  endedAt?: number;
  /** Since when it has waited for its host to answer a question. */
  askingSince?: number;
}

const isOverdue = ({ askingSince = Infinity }: SentCall, now: number): boolean => now - askingSince >= LATE_MS;

const haveOneHost = ({ host }: Caller, other: Caller): boolean => host !== undefined && host.id === other.host?.id;

/** Why the gateway cannot tell whose a message is. */
type Doubt = "calls of several hosts are in flight" | "another caller used this server within the last 10 s";

/** Whose call ended last and when, and when a call of anyone else last ended. */
class LastUser<Who> {
  who: Who | undefined;
  endedAt = -Infinity;
  otherEndedAt = -Infinity;

  note(who: Who | undefined, now: number): void {
    if (this.who !== who) [this.who, this.otherEndedAt] = [who, this.endedAt];
    this.endedAt = now;
  }
}

/**
 * The hosts' calls on one connection. On a shared stream a server's question or log message
 * does not say which call it belongs to, so this works out whose it can be.
 */
export class InFlight<Sent extends SentCall = SentCall> {
  #calls = new CallMap<Sent>();
  #abandoned = new Map<number, { caller: Caller; until: number }>();
  #ownRequests = 0;
  #lastPrincipal = new LastUser<string>();
  #lastHost = new LastUser<Host>();

  get size(): number {
    return this.#calls.size;
  }

  get all(): Sent[] {
    return this.#calls.values();
  }

  add(id: number, sent: Sent): void {
    this.#calls.add(id, sent);
  }

  remove(id: number): void {
    const sent = this.#calls.delete(id);
    if (sent) this.noteEnd(sent.call.caller);
  }

  /** Notes that the server may still be working on a call that nobody waits for. */
  abandon(id: number, { caller }: Call): void {
    this.#forgetOld();
    this.#abandoned.set(id, { caller, until: performance.now() + LATE_MS });
  }

  answeredLate(id: number): void {
    const caller = this.#abandoned.get(id)?.caller;
    if (caller) this.noteEnd(caller);
    this.#abandoned.delete(id);
  }

  /** Marks a request that the gateway makes for some host outside any call. A log message meanwhile may be about it. */
  trackOwn<T>(request: Promise<T>): Promise<T> {
    this.#ownRequests++;
    return request.finally(() => this.#ownRequests--);
  }

  /**
   * The calls that a message can belong to. They are all one host's, or else this gives the reason for doubt.
   * `via` is the request on whose own stream the message came, which settles the matter. It is none of `excluded`'s.
   */
  candidates(via: number | undefined, isQuestion = false, excluded: Sent[] = []): Sent[] | Doubt {
    const own = via === undefined ? undefined : this.#calls.get(via);
    if (via !== undefined) return own ? [own] : [];
    this.#forgetOld();
    const now = performance.now();
    const all = this.all.filter((sent) => now - (sent.endedAt ?? now) < LATE_MS && !excluded.includes(sent));
    const unanswered = all.filter(({ isOver }) => !isOver);
    // We cannot see an anonymous host leave, so after 10 s its question stops holding back log messages.
    const isIgnored = (sent: Sent): boolean => !isQuestion && !sent.call.caller.host && isOverdue(sent, now);
    const attended = unanswered.filter((sent) => !isIgnored(sent));
    const calls = attended.length > 0 ? attended : unanswered;
    const callers = [...calls.map(({ call }) => call), ...this.#abandoned.values()].map(({ caller }) => caller);
    const [first, ...others] = callers;
    if (!first) return [];
    if (others.some((other) => !haveOneHost(other, first))) return "calls of several hosts are in flight";
    const { id } = first.principal;
    const last = this.#lastPrincipal;
    const otherEndedAt = last.who === id ? last.otherEndedAt : last.endedAt;
    const isShared = now - otherEndedAt < LATE_MS || all.some(({ call }) => call.caller.principal.id !== id);
    return isShared ? "another caller used this server within the last 10 s" : calls;
  }

  /** The calls whose question has been open for 10 s, while a call of another host is running. */
  blockers(): Sent[] {
    const now = performance.now();
    const running = this.all.filter((sent) => sent.endedAt === undefined && !isOverdue(sent, now));
    return this.all.filter(
      (sent) => isOverdue(sent, now) && running.some(({ call }) => !haveOneHost(call.caller, sent.call.caller)),
    );
  }

  /** The call whose host gets a server's log message, if it is sure whose the message is and that host wants it. */
  logReader(params: Json, via: number | undefined): Call | undefined {
    const calls = via === undefined && this.#ownRequests > 0 ? [] : this.candidates(via);
    return typeof calls === "string" ? undefined : calls.find(({ call }) => wantsLog(call.client, params))?.call;
  }

  /** The host whose call has just ended, if a log message that names no call can be nobody else's. */
  trailingReader(): Host | undefined {
    this.#forgetOld();
    const { who, endedAt, otherEndedAt } = this.#lastHost;
    const now = performance.now();
    const isIdle = this.size === 0 && this.#abandoned.size === 0 && this.#ownRequests === 0;
    return isIdle && now - endedAt < TRAILING_MS && now - otherEndedAt >= LATE_MS ? who : undefined;
  }

  /** Notes that something which this caller asked of the server has just ended. */
  noteEnd({ principal, host }: Caller): void {
    const now = performance.now();
    this.#lastPrincipal.note(principal.id, now);
    this.#lastHost.note(host, now);
  }

  #forgetOld(): void {
    const now = performance.now();
    for (const [id, { until }] of this.#abandoned) {
      if (until > now) break;
      this.#abandoned.delete(id);
    }
  }
}
