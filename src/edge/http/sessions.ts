// The legacy sessions of HTTP hosts. They belong to their caller, expire, and are bounded in number.

import { randomUUID } from "node:crypto";
import type { Caller, Client } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import { Limiter } from "../../lib/limiter.ts";
import { isTooHeavy, messageTooHeavy } from "../../protocol/bounds.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { decodeValue, encodeValue, type Kv } from "../../store/store.ts";
import { LegacySession } from "../legacy/session.ts";

/** What another replica needs to serve a session. */
interface SessionRecord {
  principal: string;
  profile?: string;
  version: string;
  client: Client;
}

/** An ended session stays ended, even if a replica that missed its end saves it again. */
const ENDED = encodeValue("ended");
/** Room for some 80,000 usual sessions. A replica publishes again one that it holds and the store has dropped. */
const SHARED_BYTES = 64 * 2 ** 20;

interface Slot {
  session: LegacySession;
  usedAt: number;
  /** The digest of the record that the session was last set from, so that the same one is not parsed again. */
  adopted?: string;
}

const notFound = (): GatewayError =>
  new GatewayError("not_found", "Session not found; send initialize to start a new one");

const isOwner = ({ principal, profile }: Caller, ownerId: string, ownerProfile: string | undefined): boolean =>
  principal.id === ownerId && profile === ownerProfile;

export class Sessions {
  #gateway: Gateway;
  #slots = new Map<string, Slot>();
  #limiter = new Limiter(() => this.#gateway.config.limits.sessions, 0);
  /** Absent if there are no other replicas. */
  #shared: Kv | undefined;

  constructor(gateway: Gateway) {
    this.#shared =
      gateway.store.replicas &&
      gateway.store.kv({ name: "session", policy: "buffered", tombstone: ENDED, maxBytes: SHARED_BYTES });
    this.#gateway = gateway;
  }

  create({ host, ...caller }: Caller, transport: "http" | "sse", id: string = randomUUID()): LegacySession {
    const { principal } = caller;
    if (!this.#limiter.hasRoom(principal.id)) this.#makeRoom(principal.id);
    this.#limiter.charge(principal.id, 1);
    const session = new LegacySession(this.#gateway, id, caller, transport === "http" && this.#shared !== undefined);
    this.#slots.set(id, { session, usedAt: performance.now() });
    session.closed.onCancel(() => this.#drop(session));
    return session;
  }

  /** A session that this replica holds, if it is the caller's. Another caller's is reported as unknown. */
  findLocal(id: string, caller: Caller): LegacySession {
    const slot = this.#slots.get(id);
    if (!slot || !isOwner(caller, slot.session.caller.principal.id, slot.session.caller.profile)) throw notFound();
    const now = performance.now();
    if (this.#hasExpired(slot, now)) {
      this.#drop(slot.session);
      throw notFound();
    }
    slot.usedAt = now;
    slot.session.caller = caller;
    return slot.session;
  }

  /** Also finds a session that another replica began, and learns of one that another has ended. */
  async find(id: string, caller: Caller): Promise<LegacySession> {
    if (!this.#shared) return this.findLocal(id, caller);
    return this.#adopt(id, caller, await this.#shared.get(id, this.#gateway.config.limits.sessionTimeout));
  }

  /** Lets other replicas know what the host has declared. */
  async publish({ id, caller, version, client }: LegacySession): Promise<void> {
    const record = { principal: caller.principal.id, profile: caller.profile, version, client };
    await this.#shared?.set(id, encodeValue(record), this.#gateway.config.limits.sessionTimeout, record.principal);
  }

  async end(session: LegacySession): Promise<void> {
    this.#drop(session);
    await this.#shared?.set(session.id, ENDED, this.#gateway.config.limits.sessionTimeout, session.caller.principal.id);
  }

  sweep(): void {
    const now = performance.now();
    for (const slot of this.#slots.values()) {
      if (slot.session.isBusy) slot.usedAt = now;
      else if (this.#hasExpired(slot, now)) this.#drop(slot.session);
    }
  }

  #hasExpired({ session, usedAt }: Slot, now: number): boolean {
    return now - usedAt > this.#gateway.config.limits.sessionTimeout && !session.isBusy;
  }

  #adopt(id: string, caller: Caller, text = ""): LegacySession {
    const slot = this.#slots.get(id);
    const adopted = digest(text);
    if (slot?.adopted === adopted) {
      slot.usedAt = performance.now();
      return this.findLocal(id, caller);
    }
    // The replica that took the session may have more memory than this one.
    if (isTooHeavy(text)) throw messageTooHeavy();
    const record = decodeValue<SessionRecord | "ended">(text);
    if (record === "ended" && slot) this.#drop(slot.session);
    if (typeof record === "object" && isOwner(caller, record.principal, record.profile)) {
      const session = slot?.session ?? this.create(caller, "http", id);
      try {
        session.reserveDeclared(text);
      } catch (error) {
        this.#drop(session);
        throw error;
      }
      if (!slot) session.followLists();
      [session.version, session.client] = [record.version, record.client];
      this.#slots.set(id, { session, usedAt: performance.now(), adopted });
    }
    const session = this.findLocal(id, caller);
    // The store was down when the session began, or has lost it since.
    if (record === undefined) this.publish(session);
    return session;
  }

  /**
   * Hosts often leave without ending their sessions, so the caller who has most loses its least recently used ones.
   * Nobody loses one to a caller who has as many, and a session in use goes only to a caller who has far fewer.
   */
  #makeRoom(asker: string): void {
    const { sessions } = this.#gateway.config.limits;
    const own = this.#limiter.heldBy(asker);
    const candidates = [...this.#slots.values()].flatMap(({ session, usedAt }) => {
      const { isBusy, caller } = session;
      const held = this.#limiter.heldBy(caller.principal.id);
      const mayGo = isBusy ? held > 2 * own + 1 : held > own || caller.principal.id === asker;
      // A session in use goes last, unless its caller has most of all that there are.
      return mayGo ? { session, usedAt, isBusy, rank: isBusy && held <= sessions / 2 ? 0 : held } : [];
    });
    candidates.sort((a, b) => b.rank - a.rank || Number(a.isBusy) - Number(b.isBusy) || a.usedAt - b.usedAt);
    const [first] = candidates;
    if (!first) throw new GatewayError("not_accepting", `All of limits.sessions (${sessions}) are in use`);
    // One in a hundred at once, so that a full table is not sorted for every newcomer.
    for (const one of candidates.slice(0, Math.ceil(sessions / 100)))
      if (one === first || (!one.isBusy && one.rank === first.rank)) this.#drop(one.session);
  }

  #drop(session: LegacySession): void {
    if (this.#slots.get(session.id)?.session !== session) return;
    this.#slots.delete(session.id);
    this.#limiter.release(session.caller.principal.id);
    session.close();
  }
}
