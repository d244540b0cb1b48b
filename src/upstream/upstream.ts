import type { Logger } from "pino";
import type { Cancellation } from "../async/cancellation.ts";
import { WaitGroup } from "../async/wait-group.ts";
import type { Limits } from "../config/schema.ts";
import type { Launch, RemoteLaunch, ServerSettings } from "../config/servers.ts";
import { fillCallerVariables } from "../config/variables.ts";
import type { Log, Secrets } from "../log.ts";
import type { Caller, Host, Principal } from "../protocol/call.ts";
import { digest } from "../protocol/digest.ts";
import { GatewayError } from "../protocol/errors.ts";
import { Instance } from "./instance.ts";
import type { Listing } from "./lists/listing.ts";
import { unpinned } from "./lists/pins.ts";
import { SavedCatalog } from "./lists/saved-catalog.ts";

/** What all upstreams need of the gateway around them. */
export interface UpstreamOptions {
  log: Logger;
  secrets: Secrets;
  limits(): Limits;
  configFile: string;
  stateFolder: string;
  /** The gateway's only host, under the `stdio` command. Every instance is then that host's own. */
  onlyHost: Host | undefined;
  /** Fires when shutdown will wait for calls no longer. */
  deadline: Cancellation;
  listsChanged(upstream: Upstream): void;
  dataChanged(upstream: Upstream): void;
}

const PERSONAL_IDLE_MS = 30 * 60_000;
/** A lazy server that started only to be listed stays this long, in case a call follows. */
const UNUSED_LAZY_MS = 60_000;
/** At the limit of instances, one that has been unused for this long makes room. */
const EVICTABLE_MS = 60_000;

/** One configured server, and its instances: one for all, or one for each caller or host. */
export class Upstream {
  /** Replaced by a reload that needs no restart. */
  settings: ServerSettings;
  readonly env: Record<string, string>;
  readonly log: Log;
  /** The instance for everyone; absent if the server takes callers' variables. */
  readonly shared: Instance | undefined;
  #options: UpstreamOptions;
  #personal = new Map<string, Instance>();
  #closing = new WaitGroup();
  #credentialKeys = new WeakMap<Principal, string>();
  /** What the server last listed under these settings, unlike a listing that was taken over in a reload. */
  #listed: Listing | undefined;
  #saved: SavedCatalog;
  #isClosed = false;

  /** `previous` is what the server listed before a reload changed it. */
  constructor(settings: ServerSettings, env: Record<string, string>, options: UpstreamOptions, previous?: Listing) {
    this.settings = settings;
    this.env = env;
    this.#options = options;
    this.log = options.log.child({ server: settings.name });
    this.#saved = new SavedCatalog(options.stateFolder, options.configFile, settings, this.log);
    if (settings.callerVariables.length > 0) return;
    const saved = settings.start === "lazy" ? this.#saved.read(options.limits().nesting) : undefined;
    this.shared = this.#create("", undefined, options.onlyHost, saved ?? previous);
    if (!saved) this.shared.launch();
  }

  get name(): string {
    return this.settings.name;
  }

  get instances(): Instance[] {
    return [...(this.shared ? [this.shared] : []), ...this.#personal.values()];
  }

  /** Whether callers may see different lists. */
  get isPersonal(): boolean {
    return !this.shared || this.#isIsolated;
  }

  get #isIsolated(): boolean {
    return this.settings.isolation === "client" && !this.#options.onlyHost;
  }

  /** Takes settings that need no restart. */
  update(settings: ServerSettings): void {
    const becameEager = settings.start === "eager" && this.settings.start === "lazy";
    const isRepinned = JSON.stringify(settings.pins) !== JSON.stringify(this.settings.pins);
    this.settings = settings;
    // `pin` saw a fresh start of the server. What an older one listed would be withheld for good.
    for (const instance of isRepinned ? this.instances : []) {
      if (instance.listing && unpinned(settings.pins, instance.listing).length > 0) instance.restart();
    }
    if (becameEager) this.shared?.launch();
    // Whoever reloads may just have mended what a failing server lacked.
    else if (this.shared?.supervisor.state === "failed") this.shared.supervisor.start();
    this.#save();
    for (const instance of this.instances) instance.checkIdle();
  }

  /** The instance whose lists this caller sees, started if need be. Absent if the caller lacks a variable. */
  listerFor({ principal, host }: Caller): Instance | undefined {
    if (!this.isPersonal) return this.shared;
    const key = this.#credentialKey(principal);
    if (key === undefined) return undefined;
    const existing = (host && this.#personal.get(`${key} ${host.id}`)) ?? this.shared ?? this.#personal.get(key);
    if (existing?.listing || this.#isClosed) return existing;
    const instance = existing ?? this.#create(key, principal, undefined, undefined);
    if (!existing) this.#personal.set(key, instance);
    if (instance.supervisor.state === "stopped" && this.#hasRoom()) instance.launch();
    return instance;
  }

  /** The instance that takes this caller's calls. */
  instanceFor(caller: Caller): Instance {
    if (this.shared && !this.#isIsolated) return this.shared;
    if (this.#isClosed)
      throw new GatewayError("unavailable", "it has been stopped", { server: this.name, delivery: "unsent" });
    const { principal, host } = caller;
    const lister = this.listerFor(caller);
    const refuse = (code: "refused" | "limit", why: string): never => {
      throw new GatewayError(code, why, { server: this.name });
    };
    if (!lister) return refuse("refused", "this caller lacks a variable that it needs");
    if (this.#isIsolated && !host) {
      refuse(
        "refused",
        "it has isolation: client, but this call has no host to tell it apart; connect with a key, or over stdio",
      );
    }
    const key = `${this.#credentialKey(principal)}${this.#isIsolated ? ` ${host?.id}` : ""}`;
    const existing = this.#personal.get(key);
    if ((!existing || existing.supervisor.state === "stopped") && !this.#hasRoom()) {
      refuse("limit", `it already runs limits.instances (${this.#options.limits().instances}) times; try again later`);
    }
    const instance = existing ?? this.#create(key, principal, host, lister.listing);
    this.#personal.set(key, instance);
    return instance;
  }

  /** Ends what a host that has gone leaves behind. */
  release(host: Host): void {
    for (const [key, instance] of this.#personal) if (instance.owner?.id === host.id) this.#remove(key);
    for (const { supervisor } of this.instances) supervisor.link?.adapter.dropParked?.(host);
  }

  /** Tells the legacy servers that have this host's roots to ask for them again. */
  rootsChanged(host: Host): void {
    if (this.settings.roots !== "host") return;
    for (const { owner, supervisor } of this.instances) {
      const connection = supervisor.link?.connection;
      if (owner?.id === host.id && connection?.era === "legacy") connection.notify("notifications/roots/list_changed");
    }
  }

  /** Ends the instances that were started with variables which none of these callers has any more. */
  keepOnly(principals: Principal[]): void {
    if (this.shared) return;
    const valid = new Set(principals.map((principal) => this.#credentialKey(principal)));
    for (const key of this.#personal.keys()) if (!valid.has(key.split(" ")[0])) this.#remove(key);
  }

  /** Stops every instance once its calls have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const key of this.#personal.keys()) this.#remove(key);
    await Promise.all([this.shared?.close(this.#options.deadline), this.#closing.idle()]);
    await this.#saved.written;
  }

  #credentialKey(principal: Principal): string | undefined {
    if (this.shared) return "";
    const known = this.#credentialKeys.get(principal);
    if (known) return known;
    const values = this.settings.callerVariables.map((name) => principal.variables?.[name]);
    if (!values.every((value) => typeof value === "string" && value !== "")) return undefined;
    const key = digest(JSON.stringify([principal.id, values]));
    this.#credentialKeys.set(principal, key);
    return key;
  }

  /** Whether another personal instance may run, after stopping a long unused one if need be. */
  #hasRoom(): boolean {
    const running = [...this.#personal].filter(([, { supervisor, owner }]) => owner || supervisor.state !== "stopped");
    if (running.length < this.#options.limits().instances) return true;
    const [oldest] = running.filter(([, { isBusy }]) => !isBusy).sort(([, a], [, b]) => a.usedAt - b.usedAt);
    if (!oldest || performance.now() - oldest[1].usedAt < EVICTABLE_MS) return false;
    this.#remove(oldest[0]);
    return true;
  }

  #remove(key: string): void {
    this.#closing.track(this.#personal.get(key)?.close(this.#options.deadline));
    this.#personal.delete(key);
  }

  #create(
    key: string,
    principal: Principal | undefined,
    owner: Host | undefined,
    listing: Listing | undefined,
  ): Instance {
    const options = this.#options;
    const launch = withVariables(this.settings.launch, principal);
    const instance: Instance = new Instance({
      key: `${this.settings.fingerprint.slice(0, 32)}${key}`,
      settings: () => (key === "" ? this.settings : { ...this.settings, launch }),
      limits: options.limits,
      idleTimeout: () => {
        // An isolated server's common instance only lists.
        if (this.#isIsolated && !owner) return 0;
        const unused = this.settings.start === "lazy" && instance.usedAt === 0 ? UNUSED_LAZY_MS : undefined;
        return this.settings.idleTimeout ?? (key === "" ? unused : PERSONAL_IDLE_MS);
      },
      env: this.env,
      // A login is the gateway's own credential, which a caller with variables must never fall back to.
      authorize:
        launch.kind === "remote" && !this.settings.callerVariables.length
          ? (refused) => this.#authorize(launch, refused)
          : undefined,
      log: this.log,
      secrets: options.secrets,
      owner,
      listing,
      listed: (fresh, isChanged) => {
        if (key === "") this.#listed = fresh;
        this.#save();
        if (isChanged) options.listsChanged(this);
      },
      dataChanged: () => options.dataChanged(this),
      stoppedIdle: () => owner && key !== "" && this.#remove(key),
    });
    return instance;
  }

  async #authorize(launch: RemoteLaunch, refused: string | undefined): Promise<string> {
    const { stateFolder, secrets } = this.#options;
    const { authorize } = await import("./oauth/authorize.ts");
    const loggedIn = (): void => {
      for (const { supervisor } of this.instances) if (supervisor.state !== "stopped") supervisor.start();
    };
    return authorize({ name: this.name, launch, stateFolder, env: this.env, secrets, loggedIn }, refused);
  }

  #save(): void {
    if (this.settings.start === "lazy" && this.#listed) this.#saved.write(this.#listed);
  }
}

function withVariables(launch: Launch, principal: Principal | undefined): Launch {
  const variables = principal?.variables ?? {};
  return launch.kind === "process"
    ? { ...launch, env: fillCallerVariables(launch.env, variables) }
    : { ...launch, headers: fillCallerVariables(launch.headers, variables) };
}
