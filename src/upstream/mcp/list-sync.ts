import { setTimeout as sleep } from "node:timers/promises";
import { eachInSlices, waitFor } from "../../lib/async.ts";
import { backoffMs } from "../../lib/backoff.ts";
import { lazy } from "../../lib/lazy.ts";
import { type Definition, define } from "../../protocol/definitions.ts";
import { GatewayError, messageOf, RPC } from "../../protocol/errors.ts";
import { elements, Json, members } from "../../protocol/json.ts";
import type { ListKind, Lists, ServerInfo } from "../../protocol/lists.ts";
import {
  changeNotice,
  createListing,
  FEATURES,
  LIST_KINDS,
  LISTS,
  listWeight,
  NO_LISTS,
  prepareDigest,
  reserveList,
} from "../../protocol/lists.ts";
import type { Answer } from "../../protocol/messages.ts";
import { skillsOf } from "../../protocol/skills.ts";
import type { BackendContext } from "../backend.ts";
import type { ListHints } from "../source.ts";
import type { Connection } from "./connection.ts";

/** Notices that come within this time of each other cost one refresh, which waits for `MAX_BURST_MS` at most. */
const BURST_MS = 50;
const MAX_BURST_MS = 500;
/** How long a server's first tools wait for its other lists, and a host's list for a refresh. */
const PATIENCE_MS = 1000;
/** A list with a `ttlMs` of zero is fetched again for a host at most this often. */
const MIN_AGE_MS = 2000;
/** A list that no host asks for is fetched again at most this often. */
const MIN_POLL_MS = 5000;
/** A list that could not be fetched is asked for again after this long, doubled with each failure in a row. */
const FIRST_BACKOFF_MS = 250;
/** A timer cannot wait much longer than this. */
const MAX_POLL_MS = 2 ** 30;
const MAX_WARNINGS = 100;
const MAX_PAGES = 1000;
const LONG_PAGE = 2 ** 17;
/** Long enough for a small call to get to its server and back. */
const PAUSE_MS = 3;

const loadSkillDigests = lazy(() => import("./skill-digests.ts"));

interface Freshness {
  /** The least of the pages' hints. Absent if the server gave none. */
  ttlMs: number | undefined;
  isPrivate: boolean;
  fetchedAt: number;
}

interface Page extends Record<"code" | "message" | "cursor" | "ttlMs" | "cacheScope", unknown> {
  outcome: Answer["kind"];
  text: string;
  /** How many entries it has, if they are a list. */
  count: number | undefined;
}

/** Unlike `Promise.all`, this also waits for those that are added meanwhile. */
async function allOf(promises: Set<Promise<void>>): Promise<void> {
  for (const promise of promises) await promise;
}

/** A page without its parsed entries, which take many times their text while the page waits to be read. */
function pageOf({ kind: outcome, body }: Answer, kind: ListKind): Page {
  const { code, message, nextCursor: cursor, ttlMs, cacheScope } = body.value;
  const entries = body.value[kind] ?? [];
  const count = Array.isArray(entries) ? entries.length : undefined;
  return { outcome, text: body.text, count, code, message, cursor, ttlMs, cacheScope };
}

/** Keeps one connection's lists up to date. Each has its own refresh, so one that hangs holds up no other. */
export class ListSync {
  /** Set, for a short time, while a change that the server announced is being fetched. */
  settling: Promise<void> | undefined;
  #connection: Connection;
  #info: ServerInfo;
  #context: BackendContext;
  #lists: Lists = NO_LISTS;
  #freshness = new Map<ListKind, Freshness>();
  #outdated = new Set<ListKind>();
  #noticedAt = 0;
  #refreshing = new Map<ListKind, Promise<void>>();
  /** The refreshes that `settling` waits for. */
  #awaited = new Set<Promise<void>>();
  /** The lists whose last fetch failed. */
  #retries = new Map<ListKind, { failures: number; timer: NodeJS.Timeout }>();
  #poll: NodeJS.Timeout | undefined;
  #warned = new Set<string>();
  #isLoaded = false;

  constructor(connection: Connection, info: ServerInfo, context: BackendContext) {
    this.#connection = connection;
    this.#info = info;
    this.#context = context;
  }

  stop(): void {
    clearTimeout(this.#poll);
    for (const { timer } of this.#retries.values()) clearTimeout(timer);
  }

  /** Fetches everything. Throws if the tools cannot be had; the other lists are not worth failing for. */
  async load(): Promise<void> {
    const others = Promise.all(LIST_KINDS.filter((kind) => kind !== "tools").map((kind) => this.#refresh(kind)));
    await this.#fetch("tools");
    await waitFor(others, PATIENCE_MS);
    this.#isLoaded = true;
    this.#announce();
    for (const kind of this.#outdated) this.#refreshSoon(kind);
  }

  /** Refreshes the lists that a notification says have changed. With no `method`, all may have. */
  notice(method?: string): void {
    const kinds = LIST_KINDS.filter((kind) => method === undefined || changeNotice(LISTS[kind].feature) === method);
    if (kinds.length === 0) return;
    for (const kind of kinds) this.#outdated.add(kind);
    this.#noticedAt = performance.now();
    if (!this.#isLoaded) return;
    if (!this.settling) this.#awaited = new Set();
    for (const kind of kinds) this.#awaited.add(this.#refreshSoon(kind));
    this.settling ??= waitFor(allOf(this.#awaited), PATIENCE_MS).then(() => {
      this.settling = undefined;
    });
  }

  /** Refreshes, in the background, the lists whose `ttlMs` has passed. One that is failing keeps to its backoff. */
  revalidate(): void {
    for (const [kind, { ttlMs, fetchedAt }] of this.#freshness) {
      if (this.#refreshing.has(kind) || this.#retries.has(kind)) continue;
      if (ttlMs !== undefined && performance.now() >= fetchedAt + (ttlMs || MIN_AGE_MS)) this.#refreshSoon(kind);
    }
  }

  /** The refresh of a list that is under way, however long it takes. */
  refreshing(kind: ListKind): Promise<void> | undefined {
    return this.#refreshing.get(kind);
  }

  /** The cache hints that hold for a list now. */
  hints(kind: ListKind): ListHints {
    if (!this.#offers(kind)) return { ttlMs: Infinity, isPrivate: false };
    const { ttlMs = 0, fetchedAt = 0, isPrivate = false } = this.#freshness.get(kind) ?? {};
    if (this.#retries.has(kind)) return { ttlMs: 0, isPrivate };
    return { ttlMs: Math.max(0, Math.floor(fetchedAt + ttlMs - performance.now())), isPrivate };
  }

  /** Skills' entries, with the digests that their files have once plugins have edited them. */
  async restated(skills: Json[]): Promise<Json[]> {
    if (skills.length === 0 || !this.#context.instance.server.tags) return skills;
    return (await loadSkillDigests()).restated(skills, this.#connection, this.#context);
  }

  #refreshSoon(kind: ListKind): Promise<void> {
    this.#outdated.add(kind);
    return this.#refreshing.get(kind) ?? this.#refresh(kind, this.#endOfBurst());
  }

  /** Fetches a list, and again for as long as notices outdate it. Only one runs for a list, so the newest wins. */
  #refresh(kind: ListKind, after?: Promise<void>): Promise<void> {
    const run = async (): Promise<void> => {
      await after;
      while (!this.#connection.lostBecause) {
        this.#outdated.delete(kind);
        await this.#attempt(kind);
        if (!this.#outdated.has(kind)) break;
        await this.#endOfBurst();
      }
      this.#refreshing.delete(kind);
    };
    const refreshing = run();
    this.#refreshing.set(kind, refreshing);
    return refreshing;
  }

  async #endOfBurst(): Promise<void> {
    const latest = performance.now() + MAX_BURST_MS;
    do await sleep(BURST_MS);
    while (performance.now() < Math.min(this.#noticedAt + BURST_MS, latest));
  }

  #offers(kind: ListKind): boolean {
    const { capabilities } = this.#info;
    if (kind === "skills") return Boolean(skillsOf(this.#info));
    // Hand-written servers often declare nothing, and have tools all the same.
    if (FEATURES.every((feature) => !capabilities[feature])) return kind === "tools";
    return Boolean(capabilities[LISTS[kind].feature]);
  }

  /** After a failure the old list stays in use, and a retry is set. */
  async #attempt(kind: ListKind): Promise<void> {
    const { failures = 0, timer } = this.#retries.get(kind) ?? {};
    clearTimeout(timer);
    try {
      await this.#fetch(kind);
      this.#retries.delete(kind);
      if (this.#isLoaded) this.#announce();
    } catch (error) {
      if (this.#connection.lostBecause) return;
      this.#warn(`cannot refresh its ${kind}, and will try again: ${messageOf(error)}`);
      const backoff = backoffMs(failures, FIRST_BACKOFF_MS);
      this.#retries.set(kind, { failures: failures + 1, timer: setTimeout(() => this.#refreshSoon(kind), backoff) });
    }
  }

  /** Reads every page of one list. A list that never ends is cut, and what was read is kept. */
  async #fetch(kind: ListKind): Promise<void> {
    if (!this.#offers(kind)) return;
    const connection = this.#connection;
    const { nesting, resultSize } = this.#context.limits();
    const { name, timeout, startTimeout } = this.#context.settings();
    const { method, identity } = LISTS[kind];
    const isLegacy = this.#info.era === "legacy";
    const origin = { isLegacy, needsHeaders: !isLegacy && connection.transport.streamPerRequest, nesting };
    const found = new Map<string, Definition>();
    const cursors = new Set<string | number>();
    const hints: Omit<Freshness, "fetchedAt"> = { ttlMs: undefined, isPrivate: false };
    const definitions: Definition[] = [];
    const add = (text: string): void => {
      const entry = text[0] === "{" ? new Json(text) : undefined;
      try {
        const definition = define(kind, entry, origin);
        const first = found.get(definition.id) ?? definition;
        if (first.json.text !== definition.json.text) throw new Error(`an earlier entry has the same ${identity}`);
        found.set(definition.id, first);
        if (definition.remark) this.#warn(`${JSON.stringify(definition.id)} ${definition.remark}`);
      } catch (error) {
        this.#warn(`skipped ${JSON.stringify(entry?.value[identity]) ?? "an entry"} in ${method}: ${messageOf(error)}`);
      }
    };
    let [bytes, weight] = [0, 0];
    for (let params = Json.empty; ; ) {
      const waitMs = this.#isLoaded ? timeout : startTimeout;
      const { outcome, text, count, code, message, cursor, ttlMs, cacheScope } = await connection
        .request(method, params, waitMs)
        .then((answer) => pageOf(answer, kind));
      // FastMCP declares the extension in a session too, but serves it only in the modern era.
      if (kind === "skills" && isLegacy && code === RPC.methodNotFound)
        this.#warn(`it has skills, but refuses ${method} in a session; to get them, give it "era: modern"`);
      // An empty cursor is a valid one, but some servers mean by it that there is none, and refuse it.
      if (outcome === "error" && (code === RPC.methodNotFound || params.value.cursor === "")) break;
      if (outcome === "error") throw new GatewayError("unavailable", `it refused ${method}: ${String(message)}`);
      if (typeof ttlMs === "number") hints.ttlMs = Math.min(hints.ttlMs ?? Infinity, Math.max(ttlMs, 0));
      hints.isPrivate ||= cacheScope === "private";
      if (count === undefined) this.#warn(`skipped a page of ${method}: its ${kind} is not a list`);
      weight += listWeight(text, count ?? 0);
      reserveList(name, kind, definitions, weight);
      // Parsing a long page has held up calls, and so will splitting it. They get to finish in between.
      if (text.length > LONG_PAGE) await sleep(PAUSE_MS);
      if (count) await eachInSlices(elements(members(text).get(kind) ?? "[]"), add);
      // The specification wants a string, but some servers give a page number.
      if ((typeof cursor !== "string" && typeof cursor !== "number") || (cursor === "" && cursors.has(""))) break;
      bytes += text.length;
      if (cursors.has(cursor) || cursors.size >= MAX_PAGES || bytes > resultSize) {
        this.#warn(`${method} does not end; keeping the ${found.size} entries read so far`);
        break;
      }
      cursors.add(cursor);
      params = Json.of({ cursor });
    }
    if (kind === "skills") {
      const listed = [...found.values()];
      // Reading their files may take a while, and some hosts list only once.
      if (!this.#isLoaded) this.#lists = { ...this.#lists, skills: listed };
      const entries = await this.restated(listed.map(({ json }) => new Json(json.text)));
      for (const [at, skill] of listed.entries())
        found.set(skill.id, { ...skill, json: new Json((entries[at] ?? skill.json).text) });
    }
    for (const definition of found.values()) definitions.push(definition);
    await prepareDigest(definitions);
    this.#lists = { ...this.#lists, [kind]: definitions };
    this.#freshness.set(kind, { ...hints, fetchedAt: performance.now() });
  }

  #announce(): void {
    if (this.#connection.lostBecause) return;
    const listing = this.#context.instance.deduplicate(createListing(this.#info, this.#lists));
    this.#lists = listing.lists;
    this.#context.publish(listing);
    this.#schedulePoll();
  }

  /** Polls by `ttlMs`, so that a host which lists only once still learns of a change. The specification asks for jitter. */
  #schedulePoll(): void {
    clearTimeout(this.#poll);
    const soonest = Math.min(...[...this.#freshness.values()].map(({ ttlMs }) => ttlMs || Infinity));
    if (soonest > MAX_POLL_MS) return;
    const poll = (): void => {
      this.revalidate();
      this.#poll?.refresh();
    };
    this.#poll = setTimeout(poll, Math.max(soonest, MIN_POLL_MS) * (1 + Math.random() / 5));
  }

  /** Logs each warning once, however many refreshes find it again. */
  #warn(message: string): void {
    if (this.#warned.has(message) || this.#warned.size >= MAX_WARNINGS) return;
    this.#warned.add(message);
    this.#context.log.warn(message);
  }
}
