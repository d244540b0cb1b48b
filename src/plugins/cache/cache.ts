// Answers calls from stored results. Each result is stored with its server's generation, which changes with every
// write to that server, so no result is ever served across a write.

import { Cancellation } from "../../lib/async.ts";
import { TINY_BYTES } from "../../lib/memory.ts";
import type { Call, CallRecord, Handler, Reply, Route, Source } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { cancelledError, GatewayError, RPC } from "../../protocol/errors.ts";
import { comparable, dig, Json, quote } from "../../protocol/json.ts";
import { isComplete } from "../../protocol/messages.ts";
import { isRetry } from "../../protocol/questions.ts";
import { withRemark } from "../../protocol/results.ts";
import type { Eventually, Store } from "../../store/store.ts";
import type { CacheRule } from "./index.ts";
import type { Markers } from "./setup.ts";
import type { CachedResult, ResultStorage } from "./storage.ts";
import { isFromLiveProcess, localStorage, readMarkers, sharedStorage } from "./storage.ts";

const MAX_PLAIN_KEY = 400;

/** Where a call's result is stored, and with what. */
interface Place {
  storage: ResultStorage;
  key: string;
  generation: string;
  others: Source[];
  /** Set if other replicas must know whether the process that gave the result still runs. */
  replicas: Store["replicas"];
}

export class Cache {
  #store: Store;
  #watched: Set<string>;
  #markers: Markers;
  #local: ResultStorage;
  #shared: ResultStorage;
  #singleFlight = new SingleFlight();

  /** It adds a server to `watched` whenever a result may come to depend on that server's generation. */
  constructor(store: Store, maxBytes: number, watched: Set<string>, markers: Markers) {
    this.#markers = markers;
    this.#store = store;
    this.#watched = watched;
    this.#local = localStorage(maxBytes);
    this.#shared = store.replicas ? sharedStorage(store, maxBytes) : this.#local;
  }

  /** `instance` tells the process or connection that would take the call from all others. The tool reads `others` too. */
  async callTool(call: Call, instance: string, rule: CacheRule, others: Source[], next: Handler): Promise<Reply> {
    if (isRetry(call)) return next(call);
    const { route } = call.context;
    const key = keyOf(call, instance, rule.shared);
    // Each replica's child process is a server of its own, so its results stay here unless the rule shares them.
    const storage = rule.shared || isRemote(route) ? this.#shared : this.#local;
    // Both are asked for before either is awaited, so that they share a round trip to Redis.
    const [pendingGeneration, pendingResult] = [this.#generation(route, others), storage.get(key)];
    const generation = pendingGeneration instanceof Promise ? await pendingGeneration : pendingGeneration;
    const found = pendingResult instanceof Promise ? await pendingResult : pendingResult;
    if (generation === undefined) return next(call);
    const stored = found?.generation === generation ? found : undefined;
    // A child's shared result may come from another replica, whose restarts this one does not see.
    const replicas = rule.shared && !isRemote(route) ? this.#store.replicas : undefined;
    if (stored && ageOf(stored) < rule.ttl) {
      const isCurrent = replicas ? await isFromLiveProcess(stored, replicas) : isSinceRestart(stored, route);
      if (isCurrent) return inOwnTick(stored.text, () => hitReply(call, stored, rule.ttl));
    }
    return this.#fetch(call, { storage, key, generation, others, replicas }, rule, next);
  }

  /** It holds no stored result while it waits for the server, as many such calls would fill the heap. */
  async #fetch(call: Call, place: Place, rule: CacheRule, next: Handler): Promise<Reply> {
    const { storage, key, generation, others, replicas } = place;
    const { route } = call.context;
    const { lease } = route;
    call.context.notes.cache = "miss";
    const keepMs = rule.ttl + rule.staleIfError;
    const fetch: Handler = async (own) => {
      const [askedAt, resetAt] = [Date.now(), lease.resetAt];
      const reply = await next(own);
      if (keepMs > 0 && isStorable(reply)) {
        const process = lease.resetAt === resetAt && lease.nextReset ? replicas?.announce(lease.nextReset) : undefined;
        await storage.set(key, { ...toCached(reply, generation, askedAt), process }, keepMs);
      }
      return withStatus(call, reply, "miss");
    };
    try {
      return await this.#singleFlight.share(`${generation}\n${key}`, call, fetch);
    } catch (thrown) {
      const failure = GatewayError.from(thrown);
      const isDown = failure.code === "unavailable" || failure.code === "timeout";
      if (!isDown || rule.staleIfError === 0 || (await this.#generation(route, others)) !== generation) throw thrown;
      const stored = await storage.get(key);
      if (stored?.generation !== generation || ageOf(stored) >= keepMs) throw thrown;
      return inOwnTick(stored.text, () => staleReply(call, stored, rule.ttl, failure));
    }
  }

  /** Follows the `ttlMs` and `cacheScope` that the server gives with the resource. */
  async readResource(call: Call, instance: string, next: Handler): Promise<Reply> {
    if (isRetry(call)) return next(call);
    const { route } = call.context;
    const storage = isRemote(route) ? this.#shared : this.#local;
    // Only the result says whether it is public, so it may be under either key.
    const [ownKey, publicKey] = [keyOf(call, instance, false), keyOf(call, instance, true)];
    const [generation, ...found] = await Promise.all([
      this.#generation(route),
      storage.get(ownKey),
      storage.get(publicKey),
    ]);
    const stored = found.find(
      (one) => one && one.generation === generation && ageOf(one) < (one.ttlMs ?? 0) && isSinceRestart(one, route),
    );
    if (stored) return inOwnTick(stored.text, () => hitReply(call, stored, stored.ttlMs ?? 0));

    // Awaiting the server here would hold the outdated results meanwhile.
    const keys = { own: ownKey, public: publicKey };
    return generation === undefined ? next(call) : fetchResource(call, storage, keys, generation, next);
  }

  #generation({ source }: Route, others: Source[] = []): Eventually<string | undefined> {
    if (others.length === 0) return this.#generationOf(source);
    const pending = Promise.all([source, ...others].map((one) => this.#generationOf(one)));
    return pending.then((all) => (all.includes(undefined) ? undefined : digest(all.join("\n"))));
  }

  #generationOf(source: Source): Eventually<string | undefined> {
    this.#watched.add(source.name);
    const own = this.#store.generation(source.name);
    // Replicas share their results, so the generation must not hold what only this machine knows.
    if (this.#store.replicas) return own;
    const marked = readMarkers(this.#markers, source);
    return typeof marked === "string" ? `${own} ${marked}` : marked.then((text) => `${own} ${text}`);
  }
}

async function fetchResource(
  call: Call,
  storage: ResultStorage,
  keys: { own: string; public: string },
  generation: string,
  next: Handler,
): Promise<Reply> {
  const askedAt = Date.now();
  const reply = await next(call);
  const ttlMs = reply.body.value.ttlMs;
  if (!isStorable(reply) || typeof ttlMs !== "number" || ttlMs < 1) return reply;
  const key = reply.body.value.cacheScope === "public" ? keys.public : keys.own;
  await storage.set(key, { ...toCached(reply, generation, askedAt), ttlMs }, Math.min(Math.floor(ttlMs), 2 ** 31));
  return withStatus(call, reply, "miss");
}

/** Whether other replicas reach the same server. */
const isRemote = ({ source: { settings } }: Route): boolean =>
  settings.launch !== undefined && "url" in settings.launch;

/** In a result's `_meta`, this says that it is a stopgap, such as a bundled server's answer from its second provider. */
const NO_STORE = "switchboard/noStore";

const isNoStore = ({ body }: Reply): boolean => body.mentions(NO_STORE) && dig(body.value, "_meta", NO_STORE) === true;

const isStorable = (reply: Reply): boolean =>
  isComplete(reply) && !reply.body.value.isError && !reply.isHostSpecific && !isNoStore(reply);

const ageOf = ({ storedAt }: CachedResult): number => Date.now() - storedAt;

/** A restart outdates a result, as the server may have lost what the result was made from. */
const isSinceRestart = ({ askedAt, storedAt }: CachedResult, { lease }: Route): boolean =>
  askedAt >= lease.resetAt && storedAt > lease.resetAt;

function toCached({ body, era }: Reply, generation: string, askedAt: number): CachedResult {
  return { text: body.text, era, generation, askedAt, storedAt: Date.now() };
}

function keyOf(call: Call, instance: string, isShared: boolean): string {
  const { target } = call.context.route;
  const subject = target.changes.name ?? target.changes.uri ?? "";
  return cacheKey(call, instance, subject, isShared ? "" : call.caller.principal.credential);
}

/**
 * Equal exactly for calls that must give the same result. `subject` is the server's own name for the tool
 * or resource, as JSON text; `credential` is empty for a result that all callers share.
 */
export function cacheKey(
  { method, params, client }: Call,
  instance: string,
  subject: string,
  credential: string,
): string {
  const { extensions } = client.capabilities;
  const declared = extensions === undefined ? "{}" : comparable(quote(extensions));
  const args = comparable(params.members.get("arguments") ?? "{}");
  // No part can hold a line break, so no two calls' parts can run together.
  const key = `${instance}\n${method}\n${subject}\n${credential}\n${declared}\n${args}`;
  return key.length > MAX_PLAIN_KEY ? digest(key) : key;
}

/** Notes the outcome for the call's record, and for the host in a `Cache-Status` header (RFC 9211). */
function withStatus(call: Call, reply: Reply, outcome: NonNullable<CallRecord["cache"]>, freshMs = 0): Reply {
  const hit = `hit; ttl=${Math.floor(freshMs / 1000)}`;
  const status = { hit, stale: `${hit}; detail=stale`, miss: "fwd=miss", collapsed: "fwd=miss; collapsed" }[outcome];
  call.context.notes.cache = outcome;
  // V8 is slow to add a member to a copy made by spreading, and this runs for every hit.
  return Object.assign({}, reply, { headers: { "cache-status": `switchboard; ${status}` } });
}

/** Saves parsing a result again for each hit. The garbage collector may take these back, so no limit counts them. */
const bodies = new WeakMap<CachedResult, WeakRef<Json>>();

/** The stored result. If it has a `ttlMs`, that is changed to the time that remains. */
function bodyOf(result: CachedResult): Json {
  let body = bodies.get(result)?.deref();
  if (!body) {
    body = new Json(result.text);
    bodies.set(result, new WeakRef(body));
  }
  const { ttlMs } = body.value;
  if (typeof ttlMs !== "number") return body;
  return body.with({ ttlMs: String(Math.max(0, Math.floor(ttlMs - ageOf(result)))) });
}

const hitReply = (call: Call, stored: CachedResult, ttlMs: number): Reply =>
  withStatus(call, { kind: "result", body: bodyOf(stored), era: stored.era }, "hit", ttlMs - ageOf(stored));

/** An old result, marked as old for both the model and the host. */
function staleReply(call: Call, stored: CachedResult, ttlMs: number, failure: GatewayError): Reply {
  const [result, ageMs] = [bodyOf(stored), ageOf(stored)];
  const text = `This is a stale result, cached ${Math.round(ageMs / 1000)} s ago. A new one could not be had from ${failure.sentence}`;
  const meta = (result.object("_meta") ?? Json.empty).with({ "switchboard/stale": quote({ ageMs }) });
  const body = withRemark(result, text).with({ _meta: meta.text });
  return withStatus(call, { kind: "result", body, era: stored.era }, "stale", Math.min(ttlMs - ageMs, -1));
}

/**
 * Makes the reply for a large result in its own tick of the event loop, in which it is also sent. Many replies that
 * were made in one tick would each hold a copy at the same time, and no limit counts those copies.
 */
const inOwnTick = (text: string, make: () => Reply): Eventually<Reply> =>
  text.length <= TINY_BYTES ? make() : new Promise(setImmediate).then(make);

interface SharedCall {
  reply: Promise<Reply>;
  cancellation: Cancellation;
  waiting: Set<Call>;
}

/** A final result or a failure holds for anyone. A question, a task and errors about one host do not. */
function isShareable(reply: Reply): boolean {
  if (reply.isHostSpecific) return false;
  if (reply.kind === "result") return isComplete(reply);
  return reply.body.value.code !== RPC.missingCapability && reply.body.value.code !== RPC.legacyUrlElicitation;
}

/** Lets identical calls in flight share one upstream call, which goes on while any of them still waits. */
class SingleFlight {
  #shared = new Map<string, SharedCall>();

  async share(key: string, call: Call, fetch: Handler): Promise<Reply> {
    const joined = this.#shared.get(key);
    const shared = joined ?? this.#lead(key, call, fetch);
    const reply = await this.#wait(key, shared, call);
    if (!joined) return reply;
    if (isShareable(reply)) return inOwnTick(reply.body.text, () => withStatus(call, reply, "collapsed"));
    shared.waiting.delete(call);
    if (shared.waiting.size === 0) shared.cancellation.cancel();
    return fetch(call);
  }

  #lead(key: string, leader: Call, fetch: Handler): SharedCall {
    const cancellation = new Cancellation();
    const waiting = new Set([leader]);
    // Progress concerns all who wait. A log message belongs to the host whose call it is.
    const notify: Call["notify"] = (method, params) => {
      for (const call of waiting)
        if (call === leader || method === "notifications/progress") call.notify(method, params);
    };
    const reply = fetch({ ...leader, cancellation, notify }).finally(() => this.#forget(key, shared));
    const shared: SharedCall = { reply, cancellation, waiting };
    this.#shared.set(key, shared);
    return shared;
  }

  #wait(key: string, shared: SharedCall, call: Call): Promise<Reply> {
    shared.waiting.add(call);
    return new Promise((resolve, reject) => {
      shared.reply.then(resolve, reject);
      call.cancellation.onCancel(() => {
        reject(cancelledError());
        if (!shared.waiting.delete(call) || shared.waiting.size > 0) return;
        this.#forget(key, shared);
        shared.cancellation.cancel();
      });
    });
  }

  #forget(key: string, shared: SharedCall): void {
    if (this.#shared.get(key) === shared) this.#shared.delete(key);
  }
}
