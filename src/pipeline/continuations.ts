// Owns the `requestState` that a host carries from a question to its retry: one signed envelope, which holds what each
// layer kept, the source's own state, and the id of a call that is parked meanwhile.

import { randomUUID } from "node:crypto";
import type { Call, Host, Parked, Reply } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { Deadline } from "../lib/async.ts";
import type { PluginHost } from "../plugin-host.ts";
import { digest } from "../protocol/digest.ts";
import { cancelledError } from "../protocol/errors.ts";
import { comparable, quote } from "../protocol/json.ts";
import { ANONYMOUS } from "../protocol/messages.ts";
import { invalidState, keepsState, UNANSWERED } from "../protocol/questions.ts";
import { type Namespace, RECORDS } from "../store/store.ts";
import type { Chain } from "./pipeline.ts";
import { Signer } from "./signer.ts";

/** Its signature also covers the caller, the method and the tool. */
interface Envelope {
  /** A digest of the arguments of the call that asked. */
  args: string;
  expiresAt: number;
  /** What each layer of the gateway kept. */
  states: Readonly<Record<string, unknown>>;
  /** The source's own `requestState`. */
  inner?: string;
  /** The id of the parked call that it resumes. */
  parked?: string;
  /** The id of the call's first request, by which history links its retries. */
  first?: string;
  /** Makes it single-use. */
  nonce?: string;
  /** When a nonce that only this process accepts expires, by `performance.now()`. */
  usableUntil?: number;
}

interface ParkedCall {
  call: Call;
  parked: Parked;
  /** The plugins of the call's config, which stay open while it is parked. */
  plugins: PluginHost;
  expiry: Deadline;
}

/** A host gains nothing by forging the state of these layers, so an envelope with no other may go unsigned. */
const HARMLESS_LAYERS = ["route", "roots"];

const CALL_ID = /^[\da-f]{12}-\d{1,16}$/;

const LOCAL_NONCES: Namespace = { name: "nonce", policy: "durable", isMonotonic: true };

const isHarmless = ({ states, parked, nonce }: Envelope): boolean =>
  !parked && !nonce && Object.keys(states).every((layer) => HARMLESS_LAYERS.includes(layer));

const purposeOf = ({ method, params: { value } }: Call): string => quote([method, value.name, value.uri]);

const argumentsOf = ({ params: { value, members } }: Call): string =>
  digest(value.arguments == null ? "{}" : comparable(members.get("arguments") ?? "{}"));

/** Seals what a question's retry will need, opens it again, and keeps the calls that are parked meanwhile. */
export class Continuations {
  #gateway: Gateway;
  #parked = new Map<string, ParkedCall>();
  /**
   * Without `secret`, signatures die with the process. A server's own state for an anonymous caller has no owner
   * to protect, so it is signed with no key: it is still tied to its call, and outlives a restart.
   */
  #portable: Signer;
  /** A store in memory forgets the spent nonces at a restart, so they get a prefix that only this process accepts. */
  #noncePrefix: string;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    this.#noncePrefix = gateway.store.replicas ? "" : randomUUID();
    this.#portable = new Signer(() => gateway.config.secret ?? "");
  }

  /** Ends the parked calls of a host that has gone, or of all hosts. */
  release(host?: Host): void {
    for (const [id, { call }] of this.#parked)
      if (!host || call.caller.host?.id === host.id) this.#take(id)?.parked.drop(cancelledError());
  }

  /** Gives a retry as the stages must see it: with their states, and with the source's own `requestState`. */
  async open(given: Call): Promise<Call> {
    const { args, first, expiresAt, states, inner, parked, nonce, usableUntil } = this.#verify(given);
    const waiting = parked === undefined ? undefined : this.#parked.get(parked);
    const params = given.params.with({
      requestState: inner === undefined ? undefined : quote(inner),
      // A parked call already has its arguments, so its retry need not repeat them.
      arguments: given.params.members.get("arguments") ?? waiting?.call.params.members.get("arguments"),
    });
    const call = { ...given, params, states };
    if (args !== argumentsOf(call) || (parked && !waiting)) throw invalidState();
    if (nonce && !(await this.#spend(nonce, expiresAt, usableUntil))) throw invalidState();
    if (parked && waiting) {
      // The parked call is taken only when it is resumed, so that a retry which a stage refuses can be made again.
      const resume: Parked["resume"] = (retry) =>
        this.#take(parked)?.parked.resume(retry) ?? Promise.reject(invalidState());
      call.context.resumes = { resume, stage: waiting.parked.stage, route: waiting.call.context.route };
    }
    // An envelope that goes unsigned may hold anything.
    if (typeof first === "string" && CALL_ID.test(first)) call.context.notes.continues = first;
    // The call that asked was already counted. Only a single-use retry is free, as any other could be replayed.
    call.context.isCounted = Boolean(parked ?? nonce);
    return call;
  }

  /** Gives true only for a nonce's first use on any replica, and false while the store is down. */
  async #spend(nonce: string, expiresAt: number, usableUntil: number | undefined): Promise<boolean> {
    const { store, config } = this.#gateway;
    const leftMs = usableUntil === undefined ? expiresAt - Date.now() : usableUntil - performance.now();
    if (!nonce.startsWith(this.#noncePrefix) || leftMs <= 0) return false;
    // A wall clock that is ahead for a moment must not make the store forget a nonce whose envelope is still valid.
    const keepMs = Math.max(leftMs, config.limits.questionTimeout);
    return store
      .kv(store.replicas ? RECORDS : LOCAL_NONCES)
      .swap(`nonce ${nonce}`, undefined, "spent", keepMs)
      .catch(() => false);
  }

  #verify(call: Call): Envelope {
    const { caller, params } = call;
    const { requestState } = params.value;
    const purpose = purposeOf(call);
    const signed = this.#gateway.signer.open<Envelope>(purpose, caller, requestState);
    const portable = caller.principal === ANONYMOUS ? this.#portable : undefined;
    const envelope = signed ?? portable?.open<Envelope>(purpose, caller, requestState);
    const isTrusted = signed || (envelope?.states && isHarmless(envelope));
    if (!envelope || !isTrusted) throw invalidState();
    // A parked call has a deadline of its own, which does not count time in which this process was suspended.
    if (!envelope.parked && !(envelope.expiresAt > Date.now())) throw invalidState();
    return envelope;
  }

  /** Gives a question with all that its retry needs sealed into `requestState`. */
  seal(call: Call, reply: Reply, chain: Chain): Reply {
    if (!keepsState(reply)) return reply;
    const { states = {}, parked, isSingleUse, ...rest } = reply;
    const { requestState } = reply.body.value;
    const { config, store } = this.#gateway;
    const isSpendable = isSingleUse && !parked;
    const envelope: Envelope = {
      args: argumentsOf(call),
      expiresAt: Date.now() + config.limits.questionTimeout,
      states,
      inner: typeof requestState === "string" ? requestState : undefined,
      parked: parked && this.#park(call, parked, chain),
      first: call.context.notes.continues ?? call.context.id,
      nonce: isSpendable ? this.#noncePrefix + randomUUID() : undefined,
      usableUntil: isSpendable && !store.replicas ? performance.now() + config.limits.questionTimeout : undefined,
    };
    const signer = call.caller.principal === ANONYMOUS && isHarmless(envelope) ? this.#portable : this.#gateway.signer;
    return {
      ...rest,
      body: reply.body.with({ requestState: quote(signer.seal(purposeOf(call), call.caller, envelope)) }),
    };
  }

  #park(call: Call, parked: Parked, chain: Chain): string {
    const id = randomUUID();
    const expire = (): void => {
      this.#take(id)?.parked.drop(UNANSWERED);
      // A legacy host's request is still open, and is reported when it fails.
      if (call.client.era === "modern") this.#gateway.pipeline.recordUnanswered(call, UNANSWERED);
    };
    this.#parked.set(id, {
      call,
      parked,
      plugins: chain.plugins,
      expiry: new Deadline(this.#gateway.config.limits.questionTimeout, expire).unref(),
    });
    chain.plugins.calls.begin();
    // After a reload the retry holds the new config's plugins, while the code that it resumes is still the old one's.
    chain.plugins.calls.track(parked.ended);
    call.cancellation.onCancel(() => this.#take(id)?.parked.drop(cancelledError()));
    return id;
  }

  #take(id: string): ParkedCall | undefined {
    const found = this.#parked.get(id);
    found?.expiry.clear();
    found?.plugins.calls.end();
    this.#parked.delete(id);
    return found;
  }
}
