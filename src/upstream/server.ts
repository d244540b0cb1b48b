// A configured server. It decides which of its instances serves a caller.

import type { Logger } from "pino";
import type { Caller, Host, Principal } from "../call.ts";
import type { Limits } from "../config/schema.ts";
import type { ServerSettings } from "../config/servers.ts";
import { type Cancellation, WaitGroup, waitFor } from "../lib/async.ts";
import { lazy } from "../lib/lazy.ts";
import type { Log } from "../lib/log.ts";
import type { Services } from "../plugin.ts";
import type { Era } from "../protocol/eras.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Json } from "../protocol/json.ts";
import type { Listing, ListKind } from "../protocol/lists.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { CallerKeys } from "./caller-keys.ts";
import { CatalogRefresh } from "./catalog-refresh.ts";
import { type Audience, type Inspection, Instance, STATES, type State } from "./instance.ts";
import { roomOf } from "./room.ts";
import { SavedCatalog } from "./saved-catalog.ts";
import type { Lease, ListHints, Source } from "./source.ts";

const loadInspection = lazy(() => import("./inspection.ts"));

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
  readonly keys: CallerKeys;
  readonly saved: SavedCatalog;
  /** Takes room for a principal's process or connection, or says why there is none. May stop a long unused one. */
  readonly admit = roomOf(this);
  // A reload that needs no restart replaces these two.
  settings: ServerSettings;
  options: ServerOptions;

  /** By the caller's key, which under `isolation: client` is followed by a space and the host's id. */
  #dedicated = new Map<string, Instance>();
  /** Stays set when a reload leaves only one principal, who would otherwise lose their session. */
  #hasSeveralPrincipals: boolean;
  /** The instance that took a principal's last call. It holds until it closes, as it does when its key ends. */
  #lastUsed = new WeakMap<Principal, Instance>();
  #refresh: CatalogRefresh | undefined;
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
    this.saved = new SavedCatalog(this);
    this.keys = new CallerKeys(this);
    if (settings.callerVariables.length > 0 || this.keys.plugin) return;
    const saved = this.isLazy ? this.saved.read() : undefined;
    this.shared = new Instance(this, { id: "", host: options.onlyHost }, saved ?? previous);
    this.#refresh = new CatalogRefresh(this.shared);
    if (this.isLazy && options.laziness === "unlisted") return;
    if (!saved || this.saved.isBorrowed) this.shared.launch();
    this.#refresh.check();
  }

  /** Whether it is reached at a URL, as a REST API is too. */
  get isRemote(): boolean {
    return "url" in this.settings.launch;
  }

  /** A server that is neither a process nor remote costs nothing to start. */
  get isLazy(): boolean {
    const { start, launch } = this.settings;
    return start ? start === "lazy" : !!this.options.laziness && (launch.kind === "process" || this.isRemote);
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
    return !this.shared || this.#isCopied(this.#hasSeveralPrincipals, this.shared.listing?.info.era);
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
    return (this.#stillUsedBy(principal) ?? this.keys.substituteFor(principal) ?? this.#listedBy(caller))?.listing;
  }

  hints(caller: Caller, kind: ListKind): ListHints | undefined {
    if (this.keys.substituteFor(caller.principal)) return { ttlMs: 0, isPrivate: true };
    const instance = this.#listedBy(caller);
    return instance && (instance.backend?.lists?.hints(kind) ?? { ttlMs: 0, isPrivate: false });
  }

  settle(caller: Caller, wanted?: string): Promise<void> | undefined {
    const settleInstance = (): Promise<void> | undefined => {
      const instance = this.listerFor(caller);
      if (!instance || this.#isClosed) return instance?.settle();
      const { state, listing, hasRun } = instance;
      const isUnconfirmed = this.isLazy && (state === "starting" || !hasRun);
      if (wanted && isUnconfirmed && this.#mayLack(listing, wanted))
        return waitFor(instance.launch(), this.settings.startTimeout);
      if (state === "stopped" && !listing && (this.variesByCaller || !hasRun)) instance.launch();
      else if (state === "stopped") this.#refresh?.check();
      return instance.settle();
    };
    return this.keys.learn(caller.principal)?.then(settleInstance) ?? settleInstance();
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
    if (this.shared && !this.isIsolated && !this.isPerCaller) return this.shared.lease.acquire();
    const { principal } = caller;
    const known = this.#stillUsedBy(principal);
    if (known) return known.lease.acquire();
    const server = this.name;
    if (this.#isClosed) throw new GatewayError("unavailable", "it has been stopped", { server, delivery: "unsent" });
    const substitute = this.keys.substituteFor(principal);
    if (substitute) return substitute.acquire(caller);
    const key = this.keys.of(principal);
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
    return instance.lease.acquire();
  }

  /** Spares a call the search for its key, whose tables are seldom in the processor's cache among thousands of callers. */
  #stillUsedBy(principal: Principal): Instance | undefined {
    const instance = this.#lastUsed.get(principal);
    return instance && !instance.isClosing && this.isPerCaller && !this.isIsolated ? instance : undefined;
  }

  /** The instance whose lists this caller sees, if there is one yet. */
  #listedBy({ principal, host }: Caller): Instance | undefined {
    if (!this.isIsolated && !this.isPerCaller) return this.shared;
    const id = this.keys.of(principal)?.id;
    if (id === undefined) return undefined;
    return (host && this.#dedicated.get(`${id} ${host.id}`)) ?? this.#dedicated.get(id) ?? this.shared;
  }

  /** The same, or else a new one of the caller's own, not yet started. Gives nothing if the caller has no key. */
  listerFor(caller: Caller): Instance | undefined {
    const known = this.#listedBy(caller);
    if (known || this.#isClosed) return known;
    const key = this.keys.of(caller.principal);
    return key && this.#create({ principal: caller.principal, ...key });
  }

  // Dedicated instances

  #create(audience: Audience, listing?: Listing): Instance {
    const instance = new Instance(this, audience, listing);
    this.#dedicated.set(audience.id, instance);
    return instance;
  }

  /** Forgets a stopped instance, unless it holds its caller's only lists: listing again would evict another. */
  discard(instance: Instance): void {
    const { audience, listing } = instance;
    if (this.#dedicated.get(audience.id) !== instance || !(audience.host || this.shared)) return;
    this.#closeInstance(instance);
    if (this.shared && listing?.digest !== this.shared.listing?.digest) this.options.listsChanged();
  }

  /** Closes the dedicated instances that match, once their leases are released. */
  remove(matches: (instance: Instance) => boolean): void {
    for (const instance of this.#dedicated.values()) if (matches(instance)) this.#closeInstance(instance);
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

  // What instances need of their server. They all share these three functions, as there may be thousands of them.

  readonly limits = (): Limits => this.options.limits;
  /** The most calls that one instance may have in flight. */
  readonly maxCalls = (): number => this.options.limits.callsInFlight;
  /** Drops the server's cached results. */
  readonly dataChanged = (): void => this.options.dataChanged(this);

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

  /** Notes that another process has run the server `since` an earlier time. */
  noteStart(since: number): void {
    this.saved.noteStart(since);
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

  /** Set while its saved catalog is being refreshed. */
  get refreshing(): Promise<void> | undefined {
    return this.#refresh?.pending;
  }

  /** What its instances have printed lately. */
  output(): string[] {
    return this.instances.flatMap(({ output }) => output.recent);
  }

  async inspect(principals: Principal[], patienceMs: number): Promise<Inspection> {
    return (await loadInspection()).inspect(this, principals, patienceMs);
  }

  async speaksModern(patienceMs: number): Promise<boolean> {
    return (await loadInspection()).speaksModern(this, patienceMs);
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
    this.saved.write();
    for (const instance of this.instances) instance.checkIdle();
    // An instance ends with its key, or with the variables that it got. No config names most people who have a JWT.
    const named = new Map(options.principals.map((principal) => [principal.id, principal]));
    this.remove(({ audience: { id, principal: old } }) => {
      const principal = old && (named.get(old.id) ?? (wasNamed.has(old.id) ? undefined : old));
      if (!principal) return true;
      const claims = Object.entries(old.variables ?? {}).filter(([name]) => old.claims && name.startsWith("claims."));
      const variables = { ...principal.variables, ...Object.fromEntries(claims) };
      return this.keys.of(old.claims ? { ...old, variables } : principal)?.id !== id.split(" ")[0];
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
    this.#refresh?.stop();
    this.keys.plugin?.close();
    this.remove(() => true);
    if (this.shared) this.#closeInstance(this.shared);
    await this.#closing.idle();
    this.saved.flush();
  }

  #closeInstance(instance: Instance): void {
    if (instance !== this.shared) this.#dedicated.delete(instance.audience.id);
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
