// A configured server. It decides which of its instances serves a caller.

import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Caller, Host, Principal } from "../call.ts";
import type { Limits } from "../config/schema.ts";
import type { ServerSettings } from "../config/servers.ts";
import type { TokenSource } from "../http/bearer.ts";
import { type Cancellation, WaitGroup, waitFor } from "../lib/async.ts";
import { Limiter, Reservation } from "../lib/limiter.ts";
import type { Log } from "../lib/log.ts";
import { connections, MORE_HEAP } from "../lib/memory.ts";
import type { Services } from "../plugin.ts";
import { digest } from "../protocol/digest.ts";
import type { Era } from "../protocol/eras.ts";
import { GatewayError, type Problem } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import type { Listing, ListKind } from "../protocol/lists.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { type Audience, type Inspection, Instance, STATES, type State } from "./instance.ts";
import { type LocalSource, type LocalTool, localSource } from "./local-source.ts";
import { SavedCatalog } from "./saved-catalog.ts";
import type { Lease, ListHints, Source } from "./source.ts";

/** What one config gives its servers. A server that a reload keeps gets the new config's. */
export interface ServerOptions {
  log: Logger;
  secrets: Secrets;
  limits: Limits;
  hooks: Services["hooks"];
  /** Whether the config lets in more than one principal. */
  hasSeveralPrincipals: boolean;
  /** The principals that the config names. */
  principals: Principal[];
  configFile: string;
  stateFolder: string;
  /** The gateway's only host, under the `stdio` command. Every instance is then that host's own. */
  onlyHost: Host | undefined;
  /** Set by a command that reports what servers offer now: a slow starter is then not listed from its saved catalog. */
  waitsForLiveLists?: boolean;
  /** Makes `lazy` the default `start`. With `unlisted`, a lazy server is not even listed until something asks for it. */
  laziness?: "listed" | "unlisted";
  /** Fires when shutdown will wait for calls no longer. */
  deadline: Cancellation;
  /** By server, when an instance was last closed. Its successor must not serve its cached results as fresh. */
  closedAt: Map<string, number>;
  listsChanged(): void;
  dataChanged(source: Source): void;
}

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

/** At the limit of instances, one that has been unused for this long is stopped to make room. */
const EVICTABLE_MS = 60_000;
/** The heap that an idle connection to a remote server takes, with its instance and its sockets. */
const CONNECTION_BYTES = 65_536;
/** Callers who find no room are logged at most this often. */
const NO_ROOM_LOG_MS = 10_000;
/** How soon to look again at a catalog that another gateway is refreshing, and at one whose refresh has failed. */
const REFRESH_AGAIN_MS = { waiting: 500, failed: 600_000 };

/** One configured server, and its instances: one that all share, or a dedicated one for each caller or host. */
export class Server implements Source {
  readonly isOwn = false;
  readonly name: string;
  readonly env: Record<string, string>;
  readonly log: Log;
  /**
   * The instance for everyone. Under isolation it only lists, for those who have no instance yet. Absent if each
   * caller needs its own even for that, for its variables or by a plugin's keys.
   */
  readonly shared: Instance | undefined;
  // A reload that needs no restart replaces these two.
  settings: ServerSettings;
  options: ServerOptions;
  /** Set while its saved catalog is being refreshed. */
  refreshing: Promise<void> | undefined;

  /** By the caller's key, which under `isolation: client` is followed by a space and the host's id. */
  #dedicated = new Map<string, Instance>();
  #processes = new Limiter(
    () => this.options.limits.instances,
    () => this.fairPart(this.options.limits.instances),
  );
  #noRoomLoggedAt = -Infinity;
  /** Stays set when a reload leaves only one principal, who would otherwise lose their session. */
  #hasSeveralPrincipals: boolean;
  #pluginKeys: InstanceKeys | undefined;
  #substitute: LocalSource | undefined;
  #variablesKeys = new WeakMap<Principal, string>();
  /** The instance that took a principal's last call. It holds until it closes, as it does when its key ends. */
  #lastUsed = new WeakMap<Principal, Instance>();
  #saved: SavedCatalog;
  #refreshTimer: NodeJS.Timeout | undefined;
  #refreshFailedAt = -Infinity;
  /** What the server last listed under these settings, unlike a listing that was taken over in a reload. */
  #listed: Listing | undefined;
  /** The restarts of instances that have gone, so that the count never falls. */
  #pastRestarts = 0;
  #closing = new WaitGroup();
  #isClosed = false;

  /** `previous` is what the server listed before a reload changed it. */
  constructor(settings: ServerSettings, env: Record<string, string>, options: ServerOptions, previous?: Listing) {
    this.name = settings.name;
    this.settings = settings;
    this.env = env;
    this.options = options;
    this.#hasSeveralPrincipals = options.hasSeveralPrincipals;
    this.log = options.log.child({ server: settings.name });
    this.#saved = new SavedCatalog(options.stateFolder, options.configFile, settings, env.PATH, this.log);
    const keysChanged = (ended: string | undefined): void => {
      if (ended) this.remove(({ audience }) => audience.id.includes(ended));
      this.options.listsChanged();
    };
    for (const keysFor of options.hooks("instanceKeys")) this.#pluginKeys ??= keysFor(this, keysChanged);
    if (settings.callerVariables.length > 0 || this.#pluginKeys) return;
    const saved = this.isLazy ? this.#saved.read(options.limits.nesting) : undefined;
    this.shared = new Instance(this, { id: "", host: options.onlyHost }, saved ?? previous);
    if (this.isLazy && options.laziness === "unlisted") return;
    if (!saved || this.#saved.isBorrowed) this.shared.launch();
    this.#keepFresh();
  }

  /** A server that is neither a process nor remote costs nothing to start. */
  get isLazy(): boolean {
    const { start, launch } = this.settings;
    return start ? start === "lazy" : !!this.options.laziness && (launch.kind === "process" || "url" in launch);
  }

  get hooks(): Services["hooks"] {
    return this.options.hooks;
  }

  get instances(): Instance[] {
    return [...(this.shared ? [this.shared] : []), ...this.#dedicated.values()];
  }

  get variesByCaller(): boolean {
    // The era is left out, as it may change while a view lasts.
    return !this.shared || this.isIsolated || this.#isCopied(this.#hasSeveralPrincipals, undefined);
  }

  /** Whether each principal gets an instance of its own. */
  get isPerCaller(): boolean {
    return !this.shared || this.#isCopied(this.#hasSeveralPrincipals, this.shared.era);
  }

  #isCopied(hasSeveralPrincipals: boolean, era: Era | undefined): boolean {
    return !this.options.onlyHost && isolatesCallers(this.settings, hasSeveralPrincipals, era);
  }

  /** Whether each host gets an instance of its own. */
  get isIsolated(): boolean {
    return this.settings.isolation === "client" && !this.options.onlyHost;
  }

  // Serving a caller

  listingFor(caller: Caller): Listing | undefined {
    const { principal } = caller;
    return (this.#stillUsedBy(principal) ?? this.#substituteFor(principal) ?? this.#listedBy(caller))?.listing;
  }

  hints(caller: Caller, kind: ListKind): ListHints | undefined {
    if (this.#substituteFor(caller.principal)) return { ttlMs: 0, isPrivate: true };
    const instance = this.#listedBy(caller);
    return instance && (instance.backend?.lists?.hints(kind) ?? { ttlMs: 0, isPrivate: false });
  }

  settle(caller: Caller, wanted?: string): Promise<void> | undefined {
    const settleInstance = (): Promise<void> | undefined => {
      const instance = this.#listedBy(caller) ?? this.#createFor(caller.principal);
      if (!instance || this.#isClosed) return instance?.settle();
      const { state, listing, hasRun } = instance;
      const isUnconfirmed = this.isLazy && (state === "starting" || !hasRun);
      if (wanted && isUnconfirmed && this.#mayLack(listing, wanted))
        return waitFor(instance.launch(), this.settings.startTimeout);
      if (state === "stopped" && !listing && (this.variesByCaller || !hasRun)) instance.launch();
      else if (state === "stopped") this.#keepFresh();
      return instance.settle();
    };
    return this.#learnKey(caller.principal)?.then(settleInstance) ?? settleInstance();
  }

  /** Whether a name may be of a tool or prompt that the server has gained since its catalog was saved. */
  #mayLack(saved: Listing | undefined, wanted: string): boolean {
    const known = saved ? [...saved.lists.tools, ...saved.lists.prompts] : [];
    // Hosts get a name with `_` for each character that they would refuse.
    const asListed = (id: string): string => (this.settings.tools[id]?.name ?? id).replace(/[^\w-]/gu, "_");
    return !known.some(({ id }) => wanted.endsWith(asListed(id)));
  }

  /** Set while this caller's lists wait for a first start, however long that takes. */
  starting(caller: Caller): Promise<void> | undefined {
    const instance = this.#listedBy(caller);
    return instance?.state === "starting" ? instance.launch() : undefined;
  }

  /** Why this caller has no lists of the server, if that is for lack of room. */
  noRoomFor(caller: Caller): GatewayError | undefined {
    const instance = this.#listedBy(caller);
    return instance?.listing ? undefined : instance?.noRoom;
  }

  acquire(caller: Caller): Lease {
    if (this.shared && !this.isIsolated && !this.isPerCaller) return this.shared.acquire();
    const { principal } = caller;
    const known = this.#stillUsedBy(principal);
    if (known) return known.acquire();
    const server = this.name;
    if (this.#isClosed) throw new GatewayError("unavailable", "it has been stopped", { server, delivery: "unsent" });
    const substitute = this.#substituteFor(principal);
    if (substitute) return substitute.acquire(caller);
    const key = this.#keyOf(principal);
    if (!key) throw new GatewayError("refused", "this caller lacks a variable or login that it needs", { server });
    const host = this.isIsolated ? caller.host : undefined;
    if (this.isIsolated && !host) {
      const why =
        "it has isolation: client, but this call has no host to tell it apart; connect with a key, or over stdio";
      throw new GatewayError("refused", why, { server });
    }
    const id = host ? `${key.id} ${host.id}` : key.id;
    const { openTokens } = key;
    const instance =
      this.#dedicated.get(id) ?? this.#create({ id, openTokens, principal, host }, this.listingFor(caller));
    if (!host) this.#lastUsed.set(principal, instance);
    return instance.acquire();
  }

  /** Spares a call the search for its key, whose tables are seldom in the processor's cache among thousands of callers. */
  #stillUsedBy(principal: Principal): Instance | undefined {
    const instance = this.#lastUsed.get(principal);
    return instance && !instance.isClosing && this.isPerCaller && !this.isIsolated ? instance : undefined;
  }

  /** The instance whose lists this caller sees, if there is one yet. */
  #listedBy({ principal, host }: Caller): Instance | undefined {
    if (!this.isIsolated && !this.isPerCaller) return this.shared;
    const id = this.#keyOf(principal)?.id;
    if (id === undefined) return undefined;
    return (host && this.#dedicated.get(`${id} ${host.id}`)) ?? this.#dedicated.get(id) ?? this.shared;
  }

  /** Gives nothing if the principal lacks one of the server's variables, or a plugin's key. */
  #keyOf(principal: Principal): InstanceKey | undefined {
    const id = this.#variablesKey(principal);
    if (id === undefined) return undefined;
    if (!this.#pluginKeys) return { id };
    const part = this.#pluginKeys.keyOf(principal);
    return part && { ...part, id: id + part.id };
  }

  #variablesKey(principal: Principal): string | undefined {
    if (!this.isPerCaller) return "";
    const known = this.#variablesKeys.get(principal);
    if (known) return known;
    const values = this.settings.callerVariables.map((name) => principal.variables?.[name]);
    if (!values.every((value) => typeof value === "string" && value !== "")) return undefined;
    const key = digest(JSON.stringify([principal.id, values]));
    this.#variablesKeys.set(principal, key);
    return key;
  }

  #learnKey(principal: Principal): Promise<void> | undefined {
    return this.#pluginKeys?.keyOf(principal) ? undefined : this.#pluginKeys?.learn(principal);
  }

  /** A principal that also lacks a variable sees nothing of the server. */
  #substituteFor(principal: Principal): LocalSource | undefined {
    const keys = this.#pluginKeys;
    if (!keys?.lacksKey(principal) || !this.#variablesKey(principal)) return undefined;
    const { tool, refusal } = keys.substitute;
    this.#substitute ??= localSource(this.name, [tool], this.log, { substituteRefusal: refusal });
    return this.#substitute;
  }

  // Dedicated instances

  /** A principal's own instance, not yet started. Gives nothing if the principal has no key. */
  #createFor(principal: Principal): Instance | undefined {
    const key = this.#keyOf(principal);
    return key && !this.#isClosed ? this.#create({ principal, ...key }) : undefined;
  }

  #create(audience: Audience, listing?: Listing): Instance {
    const instance = new Instance(this, audience, listing);
    this.#dedicated.set(audience.id, instance);
    return instance;
  }

  /** Takes room for a principal's process or connection, or says why there is none. May stop a long unused one. */
  admit({ id }: Principal): Reservation | GatewayError {
    const isProcess = this.settings.launch.kind === "process";
    const [room, weight] = isProcess ? [this.#processes, 1] : [connections, CONNECTION_BYTES];
    const reservation = new Reservation(room, id);
    const isFull = room.free < weight;
    // A principal that has its share may replace only its own instances.
    if (room.hasRoom(id, weight) || this.#evict(isFull ? undefined : id)) {
      reservation.overdraw(weight);
      return reservation;
    }
    const limit = `limits.instances (${this.options.limits.instances})`;
    const why = isProcess
      ? `${isFull ? `it already runs ${limit} times` : `this caller has its share of ${limit}`}; try again later`
      : `another connection to it finds no room in the gateway's memory; try again later, or ${MORE_HEAP}`;
    if (performance.now() - this.#noRoomLoggedAt > NO_ROOM_LOG_MS) {
      this.#noRoomLoggedAt = performance.now();
      this.log.warn({ caller: id }, `a caller was turned away: ${why}`);
    }
    return new GatewayError("limit", why, { server: this.name });
  }

  /** Stops the longest unused instance, of one owner or of any. Says whether there was one. */
  #evict(owner: string | undefined): boolean {
    const neededAt = ({ usedAt, launchedAt }: Instance): number => Math.max(usedAt, launchedAt);
    const [oldest] = [...this.#dedicated.values()]
      .filter((one) => one.state !== "stopped" && !one.isBusy && (!owner || one.audience.principal?.id === owner))
      .sort((a, b) => neededAt(a) - neededAt(b));
    if (!oldest || performance.now() - neededAt(oldest) < EVICTABLE_MS) return false;
    oldest.stop();
    this.discard(oldest);
    return true;
  }

  /** Forgets a stopped instance, unless it holds its caller's only lists: listing again would evict another. */
  discard(instance: Instance): void {
    const { audience, listing } = instance;
    if (this.#dedicated.get(audience.id) !== instance || !(audience.host || this.shared)) return;
    this.#dedicated.delete(audience.id);
    this.#closeInstance(instance);
    if (this.shared && listing?.digest !== this.shared.listing?.digest) this.options.listsChanged();
  }

  /** Closes the dedicated instances that match, once their leases are released. */
  remove(matches: (instance: Instance) => boolean): void {
    for (const [id, instance] of this.#dedicated) {
      if (!matches(instance)) continue;
      this.#dedicated.delete(id);
      this.#closeInstance(instance);
    }
  }

  /** Ends the instances of a host that has gone. */
  release(host: Host): void {
    this.remove(({ audience }) => audience.host?.id === host.id);
  }

  /** Tells the instances that have this host's roots to ask for them again. */
  rootsChanged(host: Host): void {
    if (this.settings.roots !== "host") return;
    for (const { audience, backend } of this.instances) if (audience.host?.id === host.id) backend?.rootsChanged?.();
  }

  // What instances need of their server

  /** The most calls that one instance may have in flight. */
  readonly maxCalls = (): number => this.options.limits.callsInFlight;

  /** The part of a limit that is shared fairly between principals: its last quarter, where there are several. */
  fairPart(limit: number): number {
    return this.options.hasSeveralPrincipals ? Math.ceil(limit / 4) : 0;
  }

  /** How plugins edit what it sends. Empty if none does. */
  get tags(): string {
    return this.hooks("tag").reduce((all, tagOf) => all + tagOf(this), "");
  }

  /** A listing as the plugins want it shown and saved. */
  filtered(listing: Listing, principal?: Principal): Listing {
    const own = Object.fromEntries(this.settings.callerVariables.map((name) => [name, principal?.variables?.[name]]));
    return this.hooks("listing").reduce((shown, filter) => filter(shown, this, own), listing);
  }

  /** Text that the server printed or failed with, as it may be logged and shown. */
  masked(text: string): string {
    const filtered = this.hooks("output").reduce((shown, filter) => filter(shown, this), text);
    return this.options.secrets.mask(filtered);
  }

  /** A host as the server may address it outside any call: through the `message` hook. */
  reach(host: Host): Host {
    const filter = (params: Json): Json => {
      for (const told of this.hooks("told")) told(host, this);
      return this.hooks("message").reduce((message, edit) => edit(message, this), params);
    };
    return {
      id: host.id,
      notify: host.notify && ((method, params) => host.notify?.(method, filter(params))),
      ask: async (method, params) => host.ask?.(method, filter(params)),
    };
  }

  /** Drops the server's cached results. */
  dataChanged(): void {
    this.options.dataChanged(this);
  }

  async readSaved(): Promise<Listing | undefined> {
    return this.options.waitsForLiveLists ? undefined : this.#saved.readInSlices(this.options.limits.nesting);
  }

  save(listing: Listing | undefined, isAfterCall = false): void {
    if (listing && isAfterCall) return void this.#saved.doubt(listing);
    this.#listed = listing;
    if (listing) this.#saved.write(listing, this.isLazy);
  }

  noteStart(since?: number): void {
    this.#listed = undefined;
    this.#saved.noteStart(since);
  }

  /** Refreshes a stopped lazy server's lists in the background if they are out of date, or else sets the time for that. */
  #keepFresh(): void {
    const { shared } = this;
    if (!shared || !this.isLazy || this.options.laziness === "unlisted" || this.refreshing || this.#isClosed) return;
    const afterFailure = this.#refreshFailedAt + REFRESH_AGAIN_MS.failed - performance.now();
    const leftMs =
      shared.state === "stopped" ? Math.max(this.#saved.freshForMs, afterFailure) : REFRESH_AGAIN_MS.failed;
    clearTimeout(this.#refreshTimer);
    if (leftMs > 0) this.#refreshTimer = setTimeout(() => this.#keepFresh(), leftMs).unref();
    else
      this.refreshing = this.#refresh(shared).finally(() => {
        this.refreshing = undefined;
        if (this.#saved.freshForMs === 0) this.#refreshFailedAt = performance.now();
        this.#keepFresh();
      });
  }

  /** Only one gateway starts the server. The others take what that one saves. */
  async #refresh(shared: Instance): Promise<void> {
    const isWanted = (): boolean => shared.state === "stopped" && !this.#isClosed;
    let release = await this.#saved.claim();
    for (; !release && isWanted(); release = await this.#saved.claim()) await sleep(REFRESH_AGAIN_MS.waiting);
    const saved = isWanted() ? this.#saved.read(this.options.limits.nesting) : undefined;
    if (saved && !this.#saved.isBorrowed && this.#saved.freshForMs > 0) shared.show(saved);
    else if (isWanted()) await shared.launch();
    await release?.();
  }

  // Reports, reloads and the end

  /** The instances, with the one first that speaks for the server. */
  get ranked(): Instance[] {
    return this.instances.sort((a, b) => STATES.indexOf(a.reportedState) - STATES.indexOf(b.reportedState));
  }

  get state(): State {
    return this.ranked[0]?.reportedState ?? "stopped";
  }

  get restarts(): number {
    return this.instances.reduce((sum, { restarts }) => sum + restarts, this.#pastRestarts);
  }

  /** What its instances have printed lately. */
  output(): string[] {
    return this.instances.flatMap(({ output }) => output.recent);
  }

  /** Connects, lazy or not, as the first of these principals that can use the server. */
  async inspect(principals: Principal[], patienceMs: number): Promise<Inspection> {
    if (this.#pluginKeys) await Promise.all(principals.map((one) => this.#learnKey(one)));
    const principal = principals.find((one) => this.#keyOf(one));
    const instance = principal && (this.#listedBy({ principal }) ?? this.#createFor(principal));
    if (instance) return instance.inspect(patienceMs);
    const withVariables = principals.filter((one) => this.#variablesKey(one));
    if (this.#pluginKeys && withVariables.length > 0) return { problem: this.#pluginKeys.problem(withVariables) };
    const { callerVariables } = this.settings;
    const claims = callerVariables.flatMap((name) => /^claims\.(.*)/.exec(name)?.[1] ?? []);
    const example = claims.map((name) => `${name}=VALUE`).join(" ");
    const advice = example && `; name a person with --claims "${example}"`;
    const message = `no caller has the variables ${callerVariables.join(", ")}${advice}`;
    // The reason brings advice about `variables`, which cannot give a claim.
    return { problem: { message, reason: claims.length < callerVariables.length ? "no_caller_variables" : undefined } };
  }

  /** Whether the server also speaks the modern era, which this finds out on a process or connection of its own. */
  async speaksModern(patienceMs: number): Promise<boolean> {
    const trial = new Instance(this, { id: "trial", isEraTrial: true }, undefined);
    const { listing } = await trial.inspect(patienceMs);
    await trial.close();
    return listing !== undefined;
  }

  /** Whether a config lets in callers who must not meet the session that the only caller has had so far. */
  isOutgrownBy({ hasSeveralPrincipals }: ServerOptions): boolean {
    return !this.isPerCaller && this.#isCopied(hasSeveralPrincipals, this.shared?.era);
  }

  /** Takes a config that needs no restart of the server. */
  update(settings: ServerSettings, options: ServerOptions): void {
    const wasNamed = new Set(this.options.principals.map(({ id }) => id));
    this.#hasSeveralPrincipals ||= options.hasSeveralPrincipals;
    const [oldTags, wasLazy] = [this.tags, this.isLazy];
    this.settings = settings;
    this.options = options;
    if (this.tags !== oldTags) {
      for (const instance of this.instances) instance.filterListing();
      this.dataChanged();
    }
    // Whoever reloads may just have mended what a failing server lacked.
    if ((wasLazy && !this.isLazy) || this.shared?.state === "failed") this.shared?.launch();
    this.save(this.#listed);
    for (const instance of this.instances) instance.checkIdle();
    // An instance ends with its key, or with the variables that it got. No config names most people who have a JWT.
    const named = new Map(options.principals.map((principal) => [principal.id, principal]));
    this.remove(({ audience: { id, principal: old } }) => {
      const principal = old && (named.get(old.id) ?? (wasNamed.has(old.id) ? undefined : old));
      if (!principal) return true;
      const claims = Object.entries(old.variables ?? {}).filter(([name]) => old.claims && name.startsWith("claims."));
      const variables = { ...principal.variables, ...Object.fromEntries(claims) };
      return this.#keyOf(old.claims ? { ...old, variables } : principal)?.id !== id.split(" ")[0];
    });
  }

  /** Replaces its processes or connections. Dedicated ones that have stopped would take up room for nothing. */
  restart(): void {
    for (const instance of this.instances)
      if (instance === this.shared || instance.state !== "stopped") instance.restart();
  }

  /** Stops every instance once its leases are released. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#refreshTimer);
    this.#pluginKeys?.close();
    this.remove(() => true);
    if (this.shared) this.#closeInstance(this.shared);
    await this.#closing.idle();
    this.#saved.flush();
  }

  #closeInstance(instance: Instance): void {
    this.#pastRestarts += instance.restarts;
    // A caller's instance that only met the cache never ran, and outdates nothing.
    if (instance === this.shared || instance.hasRun) this.options.closedAt.set(this.name, Date.now());
    this.#closing.track(instance.close());
  }
}

/**
 * Whether each principal gets a copy of a server. By default a legacy one is copied, as it keeps state in its session.
 * `spoken` is the era that it was found to speak, if that is known.
 */
export function isolatesCallers(settings: ServerSettings, hasSeveralPrincipals: boolean, spoken?: Era): boolean {
  const { isolation, launch, era = spoken } = settings;
  if (isolation) return isolation === "caller";
  return hasSeveralPrincipals && (launch.kind === "process" || launch.kind === "remote") && era !== "modern";
}
