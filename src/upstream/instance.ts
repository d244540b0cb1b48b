// One process of a server or one connection to it, over all its restarts.

import type { Host, Principal } from "../call.ts";
import { type Launch, launchFor } from "../config/servers.ts";
import { Cancellation, WaitGroup, waitFor } from "../lib/async.ts";
import { backoffMs } from "../lib/backoff.ts";
import type { Reservation } from "../lib/limiter.ts";
import type { Era } from "../protocol/eras.ts";
import { cancelledError, GatewayError, type Problem } from "../protocol/errors.ts";
import { changeNotice, type Listing, reuseLists } from "../protocol/lists.ts";
import type { Backend, BackendContext } from "./backend.ts";
import type { InstanceKey } from "./caller-keys.ts";
import { Health } from "./health.ts";
import { InstanceLease } from "./lease.ts";
import { openMcp } from "./mcp/connect.ts";
import { Output } from "./output.ts";
import type { Server } from "./server.ts";
import { Subscriptions } from "./subscriptions.ts";

/**
 * `restarting` is a server that is expected back at once; `failed`, one that keeps failing to start, or a remote one
 * that has turned away its last call. A server is in the first of these states that any of its instances is in.
 */
export const STATES = ["ready", "failed", "restarting", "starting", "stopped"] as const;
export type State = (typeof STATES)[number];

/** What a server lists, or why it cannot say. */
export type Inspection = { listing: Listing } | { listing?: undefined; problem: Problem };

/** Whom an instance serves. The one that all callers share has an empty `id`, and no principal. */
export interface Audience extends InstanceKey {
  principal?: Principal;
  /** The one host that it serves, if there is one. */
  host?: Host;
  /** Set if it serves nobody, and only finds out whether the server also speaks the modern era. */
  isEraTrial?: boolean;
}

/** A backend in use, with its calls in flight. */
export interface Running {
  backend: Backend;
  openedAt: number;
  calls: WaitGroup;
}

/** After this many failures in a row, calls are refused. A server that does start may only have met a few bad calls. */
const MAX_FAILURES = { start: 3, crash: 5 };
const FIRST_BACKOFF_MS = 100;
/** A server that ran for this long starts afresh in the count of failures. */
const STABLE_MS = 10_000;
/** How long a call waits for a restart, and for one more attempt at a remote server that keeps failing. */
const RESTART_WAIT_MS = 10_000;
const RETRY_WAIT_MS = 1000;
/** Hosts wait this long from a server's launch for its lists, since some hosts list only once. */
const LAUNCH_WAIT_MS = 5000;
/** After this much of that wait, a saved catalog ends it. */
const SLOW_START_MS = 2000;
const DEDICATED_IDLE_MS = 30 * 60_000;
/** A lazy server that started only to be listed stays this long, in case a call follows. */
const UNUSED_LAZY_MS = 3000;

/** Keeps one backend open, opens another with backoff when it fails, and holds what they list. Its `lease` takes calls. */
export class Instance {
  readonly server: Server;
  readonly audience: Audience;
  readonly lease: InstanceLease;
  readonly health = new Health(this);
  readonly output: Output;
  readonly subscriptions = new Subscriptions();
  state: State = "stopped";
  running: Running | undefined;
  /** What hosts are shown: the server's last lists after plugins' filters, or older ones until it has listed. */
  listing: Listing | undefined;
  /** Set while hosts should wait for the first lists. */
  firstLists: Promise<void> | undefined;
  /** Attempts to start it again, whether or not they succeed. */
  restarts = 0;
  isClosing = false;
  resetAt: number;
  nextReset: Cancellation | undefined;
  /** When it last had a call, or 0 if never. */
  usedAt = 0;
  launchedAt = 0;
  hasRun = false;
  /** When it was last asked to restart, on the wall clock. */
  restartedAt = 0;
  /** Of its last start: what was run, the process's id, and how long it took to list. A plugin may know better. */
  ran: Launch | undefined;
  pid: number | undefined;
  startMs: number | undefined;
  /** What a plugin knows that may explain a start with no answer. */
  remark: (() => string) | undefined;
  /** The hosts that its sandbox has last refused, over all its starts. */
  refusedHosts: string[] | undefined;
  /** Why it could not start for its caller, if that was for lack of room. */
  noRoom: GatewayError | undefined;

  #launch: Launch;
  #httpState = {};
  /** What a dedicated instance holds of `limits.instances` or of the memory, unless it is stopped. */
  #room: Reservation | undefined;
  #unfiltered: Listing | undefined;
  /** The opening that is under way. */
  #opening: Promise<void> | undefined;
  /** Cancels the latest opening. Absent once that backend is out of use. */
  #cancelOpening: Cancellation | undefined;
  #stateWaiters: (() => void)[] = [];
  #backoffTimer: NodeJS.Timeout | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  /** The backends that are out of use, until they have closed. */
  #draining = new WaitGroup();
  #isClosed = false;

  /** `listing` is shown until the server has listed. */
  constructor(server: Server, audience: Audience, listing: Listing | undefined) {
    this.server = server;
    this.audience = audience;
    this.lease = new InstanceLease(this);
    this.output = new Output(server.log, (line) => server.masked(line));
    this.resetAt = server.options.closedAt.get(server.name) ?? 0;
    this.#launch = launchFor(server.settings, audience.principal?.variables);
    this.#unfiltered = listing;
    this.filterListing();
  }

  get backend(): Backend | undefined {
    return this.running?.backend;
  }

  /** A server that is connected but turns calls away is reported as failed. */
  get reportedState(): State {
    return this.state === "ready" && this.health.isFailingCalls ? "failed" : this.state;
  }

  get bareProblem(): Problem | undefined {
    return this.health.bareProblem;
  }

  get era(): Era | undefined {
    return this.listing?.info.era;
  }

  get isBusy(): boolean {
    return this.lease.holders.size > 0 || this.subscriptions.size > 0 || (this.running?.calls.size ?? 0) > 0;
  }

  // Lists

  /** Refreshes old lists in the background. Gives a promise while the lists are about to change. */
  settle(): Promise<void> | undefined {
    const lists = this.backend?.lists;
    lists?.revalidate();
    return this.firstLists ?? lists?.settling;
  }

  /** Passes the server's last lists through the plugins' filters, which a reload may have changed. */
  filterListing(): void {
    this.listing = this.#unfiltered && this.server.filtered(this.#unfiltered, this.audience.principal);
    // The digests of skills' files depend on the filters too.
    if (this.listing?.lists.skills.length) this.backend?.lists?.notice(changeNotice("resources"));
  }

  /** A listing with the lists that other instances already hold, so that a thousand callers do not cost a thousand. */
  deduplicate(unfiltered: Listing): Listing {
    return reuseLists(unfiltered, [...new Set(this.server.instances.flatMap((one) => one.#unfiltered ?? []))]);
  }

  #publish(unfiltered: Listing, isCalledByOthers = false): void {
    const { running, server } = this;
    const before = this.listing?.digest;
    this.show(unfiltered);
    if (this !== server.shared || !this.listing) return;
    const isAfterCall = running && (running.calls.size > 0 || this.usedAt > running.openedAt);
    if (isAfterCall || (isCalledByOthers && this.listing.digest !== before)) server.saved.doubt(this.listing);
    else server.saved.write(this.listing);
  }

  /** Shows hosts a listing, which need not be the running server's. */
  show(unfiltered: Listing): void {
    const fresh = this.server.filtered(unfiltered, this.audience.principal);
    const isChanged = fresh.digest !== this.listing?.digest;
    const others = (): Listing[] => this.server.instances.flatMap(({ listing }) => listing ?? []);
    if (isChanged) this.listing = reuseLists(fresh, others());
    this.#unfiltered = unfiltered;
    if (isChanged) this.server.options.listsChanged();
  }

  async #waitForFirstLists(started: Promise<void>): Promise<void> {
    await waitFor(started, SLOW_START_MS);
    const isUnlisted = (): boolean => this.state === "starting" && !this.listing;
    const mayUseSaved = this === this.server.shared && !this.server.options.waitsForLiveLists;
    const saved = mayUseSaved && isUnlisted() ? await this.server.saved.readInSlices() : undefined;
    if (!saved || !isUnlisted()) return waitFor(started, LAUNCH_WAIT_MS - SLOW_START_MS);
    this.server.log.info("is slow to start, so it is listed from its saved catalog");
    this.show(saved);
  }

  // Starting and stopping

  /** Starts the server without waiting out a backoff, to run until it is idle. Resolves when the attempt has an outcome. */
  launch(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const isFirstAttempt = this.state === "stopped";
    const started = this.start();
    started.then(() => this.checkIdle());
    if (isFirstAttempt) this.launchedAt = performance.now();
    if (isFirstAttempt && !this.listing) {
      this.firstLists ??= this.#waitForFirstLists(started).then(() => {
        this.firstLists = undefined;
      });
    }
    return started;
  }

  /** Launches a stopped server for a caller. Throws if there is no room for it. */
  wake(): void {
    if (this.state === "stopped") this.launch();
    if (this.noRoom) throw this.noRoom;
  }

  /** Waits up to `startTimeout` on a first start, briefly on a restart, and not at all for a server that keeps failing. */
  async untilRunning(cancellation: Cancellation): Promise<Running> {
    if (this.#isClosed) throw new GatewayError("unavailable", "it has been stopped", { delivery: "unsent" });
    const { server, health } = this;
    this.wake();
    // Trying a remote server costs little and it may well be back; a failing program is left to its backoff.
    if (this.state === "failed" && server.isRemote) {
      // A closed port refuses at once, so an attempt there that takes longer has met a server that is warming up.
      const waitMs = health.problem?.reason === "connection_refused" ? RESTART_WAIT_MS : RETRY_WAIT_MS;
      await waitFor(this.start(), waitMs, cancellation);
    }
    const maxMs = Math.min(server.settings.startTimeout, this.state === "starting" ? Infinity : RESTART_WAIT_MS);
    for (const deadline = performance.now() + maxMs; ; ) {
      if (cancellation.cancelled) throw cancelledError();
      if (this.running) return this.running;
      const left = deadline - performance.now();
      if (left <= 0 || this.state === "failed" || this.state === "stopped") break;
      await waitFor(new Promise<void>((resolve) => this.#stateWaiters.push(resolve)), left, cancellation);
    }
    const why = (cause = "it was stopped"): string =>
      this.state === "starting" ? "it is still starting" : `it is down: ${cause}`;
    const { message, reason } = health.problem ?? {};
    const unquoted = message && why(health.bareProblem?.message);
    throw new GatewayError("unavailable", why(message), { reason, unquoted });
  }

  /** Stops the server once its calls have ended. The next call starts it again. */
  stop(): void {
    clearTimeout(this.#backoffTimer);
    if (this.#opening) this.#cancelOpening?.cancel();
    this.#draining.track(this.#opening);
    this.#opening = undefined;
    this.health.failures = 0;
    this.#drain();
    this.#room?.release();
    this.#enter("stopped");
  }

  /** Replaces the process or connection. Calls in flight finish on the old one. */
  restart(): void {
    if (this.state !== "stopped") this.restarts++;
    this.restartedAt = Date.now();
    this.stop();
    this.launch();
  }

  /** Stops for good, once every lease is released or shutdown will wait no longer. */
  async close(): Promise<void> {
    this.isClosing = true;
    this.nextReset?.cancel();
    if (this.lease.holders.size > 0) await this.server.options.deadline.race(this.lease.holders.idle());
    this.#isClosed = true;
    clearTimeout(this.#idleTimer);
    this.stop();
    await this.#draining.idle();
  }

  /** Stops the server if it has been unused for long enough, or else sets the time to look again. */
  checkIdle(): void {
    clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
    const limit = this.#idleTimeout();
    if (limit === undefined || this.#isClosed || this.state === "stopped") return;
    const left = Math.max(this.usedAt, this.running?.openedAt ?? 0) + limit - performance.now();
    // A server that has never listed is not idle but absent, and nothing would start it again.
    if (this.isBusy || !this.listing || left > 0) {
      this.#idleTimer = setTimeout(() => this.checkIdle(), left > 0 ? left : Math.max(limit, 100));
      return;
    }
    this.server.log.debug("stopping, as it is unused");
    this.stop();
    this.server.discard(this);
  }

  #idleTimeout(): number | undefined {
    const { isIsolated, settings } = this.server;
    // Where each host has an instance of its own, the others run only to be listed.
    if (isIsolated && !this.audience.host) return 0;
    if (this.audience.principal) return settings.idleTimeout ?? DEDICATED_IDLE_MS;
    const isOnlyListed = this.server.isLazy && this.usedAt === 0;
    return isOnlyListed ? Math.min(settings.idleTimeout ?? Infinity, UNUSED_LAZY_MS) : settings.idleTimeout;
  }

  /** Opens a backend now, unless one is open or being opened. Resolves when that has an outcome. */
  start(): Promise<void> {
    if (this.running || this.#opening) return Promise.resolve(this.#opening);
    clearTimeout(this.#backoffTimer);
    const { server, audience } = this;
    if (this.state === "stopped") {
      const room = audience.principal && server.admit(audience.principal);
      [this.#room, this.noRoom] = room instanceof GatewayError ? [undefined, room] : [room, undefined];
      if (this.noRoom) return Promise.resolve();
      this.state = "starting";
    } else this.restarts++;
    this.hasRun = true;
    [this.ran, this.pid, this.startMs] = [this.#launch, undefined, undefined];
    const startedAt = performance.now();
    this.output.markStart();
    if (this === server.shared) server.saved.noteStart();
    const cancellation = new Cancellation();
    this.#cancelOpening = cancellation;
    // A backend that only finishes its calls must not speak for the next.
    const isCurrent = (): boolean => cancellation === this.#cancelOpening;
    const context: BackendContext = {
      instance: this,
      settings: () => (audience.principal ? { ...server.settings, launch: this.#launch } : server.settings),
      limits: server.limits,
      log: server.log,
      env: server.env,
      httpState: this.#httpState,
      openTokens: audience.openTokens,
      output: (line) => this.output.add(line),
      spawned: (pid) => (this.pid = pid),
      publish: (listing, isCalledByOthers) => isCurrent() && this.#publish(listing, isCalledByOthers),
      dataChanged: server.dataChanged,
      lost: (error) => isCurrent() && this.#crashed(error),
    };
    const open = server.hooks("backend").reduceRight((next, wrap) => wrap(next), openMcp);
    this.#opening = open(context, cancellation).then(
      (backend) => (cancellation.cancelled ? backend.close() : this.#adopt(backend, startedAt)),
      (error) => (cancellation.cancelled ? undefined : this.#fail(GatewayError.from(error), "start")),
    );
    return this.#opening;
  }

  #adopt(backend: Backend, startedAt: number): void {
    this.startMs ??= performance.now() - startedAt;
    this.#opening = undefined;
    this.running = { backend, openedAt: performance.now(), calls: new WaitGroup() };
    this.nextReset = new Cancellation();
    this.#enter("ready");
    this.subscriptions.moveTo(backend);
  }

  /** Takes the backend out of use, and closes it once its calls have ended or shutdown will wait no longer. */
  #drain(): void {
    const running = this.running;
    this.running = this.#cancelOpening = undefined;
    if (!running) return;
    this.#draining.track(this.server.options.deadline.race(running.calls.idle()).then(() => running.backend.close()));
    this.resetAt = Date.now();
    this.nextReset?.cancel();
    this.nextReset = undefined;
    this.subscriptions.moveTo(undefined);
  }

  #enter(state: State): void {
    this.state = state;
    for (const wake of this.#stateWaiters.splice(0)) wake();
  }

  #crashed(error: GatewayError): void {
    // A backend that is lost while it opens fails the opening instead.
    if (!this.running) return;
    if (performance.now() - this.running.openedAt > STABLE_MS) this.health.failures = 0;
    this.#drain();
    this.#fail(error, "crash");
  }

  #fail(error: GatewayError, kind: keyof typeof MAX_FAILURES): void {
    const { health } = this;
    this.#opening = undefined;
    this.#backoffTimer = setTimeout(() => this.start(), backoffMs(health.failures, FIRST_BACKOFF_MS));
    health.wentDown(error, kind === "start");
    this.#enter(health.failures < MAX_FAILURES[kind] ? "restarting" : "failed");
  }
}
