// One process of a server or one connection to it, over all its restarts.

import type { Call, Host, Parked, Principal, Reply, Stage, Topic } from "../call.ts";
import { type Launch, launchFor } from "../config/servers.ts";
import { Cancellation, valueWithin, WaitGroup, waitFor } from "../lib/async.ts";
import { backoffMs } from "../lib/backoff.ts";
import { commandLine } from "../lib/format.ts";
import { Limiter, type Reservation } from "../lib/limiter.ts";
import type { Era } from "../protocol/eras.ts";
import { cancelledError, GatewayError, type Problem, RPC, withCommand } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import { changeNotice, type Listing, reuseLists } from "../protocol/lists.ts";
import { resultReply, START_PROGRESS } from "../protocol/messages.ts";
import type { Backend, BackendContext } from "./backend.ts";
import { openMcp } from "./mcp/connect.ts";
import { Output } from "./output.ts";
import type { InstanceKey, Server } from "./server.ts";
import type { Lease, Target } from "./source.ts";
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
interface Running {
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
/** How often a call that waits for a first start tells its host so. */
const START_PROGRESS_MS = 1000;
/** These HTTP statuses speak of one request or of its pace, and not of the server's health. */
const REQUEST_FAULTS = new Set([400, 413, 414, 422, 429, 431]);

/** Keeps one backend open, opens another with backoff when it fails, and sends it calls. */
export class Instance implements Lease {
  readonly server: Server;
  readonly audience: Audience;
  readonly key: string;
  readonly sharedKey: string;
  readonly output: Output;
  readonly subscriptions = new Subscriptions();
  state: State = "stopped";
  /** What hosts are shown: the server's last lists after plugins' filters, or older ones until it has listed. */
  listing: Listing | undefined;
  /** Set while hosts should wait for the first lists. */
  firstLists: Promise<void> | undefined;
  /** Why it last failed. */
  problem: Problem | undefined;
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
  #running: Running | undefined;
  /** The opening that is under way. */
  #opening: Promise<void> | undefined;
  /** Cancels the latest opening. Absent once that backend is out of use. */
  #cancelOpening: Cancellation | undefined;
  #failures = 0;
  /** Whether it has turned away the last call, though it is connected. Only a call that succeeds ends this. */
  #isFailingCalls = false;
  /** Why it last went down, without its output, which may hold a call's data. */
  #bareCause: string | undefined;
  #stateWaiters: (() => void)[] = [];
  #backoffTimer: NodeJS.Timeout | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #leases = new WaitGroup();
  #callsInFlight: Limiter;
  /** The backends that are out of use, until they have closed. */
  #draining = new WaitGroup();
  #isClosed = false;

  /** `listing` is shown until the server has listed. */
  constructor(server: Server, audience: Audience, listing: Listing | undefined) {
    this.server = server;
    this.audience = audience;
    const serverKey = server.settings.fingerprint.slice(0, 32);
    this.key = serverKey + audience.id;
    // Callers' copies of one server are alike, unlike those that have a caller's credentials or a host's roots.
    this.sharedKey = server.shared && !audience.host ? serverKey : this.key;
    this.output = new Output(server.log, (line) => server.masked(line));
    this.resetAt = server.options.closedAt.get(server.name) ?? 0;
    this.#launch = launchFor(server.settings, audience.principal?.variables);
    this.#callsInFlight = new Limiter(
      server.maxCalls,
      audience.principal ? 0 : () => server.fairPart(server.maxCalls()),
    );
    this.#unfiltered = listing;
    this.filterListing();
  }

  get backend(): Backend | undefined {
    return this.#running?.backend;
  }

  /** A server that is connected but turns calls away is reported as failed. */
  get reportedState(): State {
    return this.state === "ready" && this.#isFailingCalls ? "failed" : this.state;
  }

  /** Why it last went down, without its output or its command. */
  get bareProblem(): Problem | undefined {
    return this.#bareCause === undefined ? undefined : { message: this.#bareCause, reason: this.problem?.reason };
  }

  get era(): Era | undefined {
    return this.listing?.info.era;
  }

  get isBusy(): boolean {
    return this.#leases.size > 0 || this.subscriptions.size > 0 || (this.#running?.calls.size ?? 0) > 0;
  }

  // Calls

  acquire(): Lease {
    this.#leases.begin();
    return this;
  }

  release(): void {
    this.#leases.end();
    if (this.state === "stopped" && !this.isBusy) this.server.discard(this);
  }

  /** Sends a call, and once more if the first attempt failed in a way that makes that safe. */
  async call(call: Call, target: Target, attempt?: Stage): Promise<Reply> {
    if (target.topic) return this.#subscribe(call, target.topic);
    const { id } = call.caller.principal;
    if (!this.#callsInFlight.tryAcquire(id)) throw this.#tooManyCalls();
    // A fetch that the cache shares between calls outlives the lease of the call that began it.
    this.#leases.begin();
    try {
      for (let isRepeat = false; ; isRepeat = true) {
        const running = this.#running ?? (await this.#waitWithProgress(call));
        const { backend } = running;
        // The call was routed by an older listing, in which the server was modern and so could be shared.
        if (this === this.server.shared && this.server.isPerCaller)
          throw new GatewayError("outdated", "it has changed its era since it was listed; try again");
        if (target.tool) this.#checkUnchanged(target.tool);
        running.calls.begin();
        try {
          const reply = await (attempt
            ? attempt((one) => backend.call(one, target))(call)
            : backend.call(call, target));
          if (call.method === "skills/get") return this.#answered(await withRestatedSkill(reply, backend), running, id);
          if (isRepeat || !backend.lists || !isHeaderMismatch(reply)) return this.#answered(reply, running, id);
          await call.cancellation.race(Promise.resolve(backend.lists.refreshing("tools")));
          if (call.cancellation.cancelled) throw cancelledError();
        } catch (thrown) {
          const error = GatewayError.from(thrown);
          const { delivery } = error.details;
          if (error.code === "timeout") backend.probe?.();
          if ("url" in this.#launch && running === this.#running && isServerFault(error)) this.#callFailed(error);
          const isSafe = delivery === "unsent" || (delivery === "unknown" && target.repeatable);
          if (isRepeat || !isSafe || call.states) throw thrown;
        } finally {
          running.calls.end();
        }
      }
    } finally {
      this.#callsInFlight.release(id);
      this.release();
      this.#used();
    }
  }

  #tooManyCalls(): GatewayError {
    const limit = `limits.callsInFlight (${this.server.options.limits.callsInFlight})`;
    const why = this.#callsInFlight.free > 0 ? `this caller has its share of ${limit}` : `it has ${limit} calls`;
    return new GatewayError("limit", `${why} in flight; try again later`);
  }

  /** Throws if a call was judged by an earlier list, such as a lazy server's saved one, and its tool has changed. */
  #checkUnchanged({ list, definition: { id, json } }: NonNullable<Target["tool"]>): void {
    const tools = this.listing?.lists.tools ?? list;
    if (tools === list || tools.find((tool) => tool.id === id)?.json.text === json.text) return;
    throw new GatewayError("outdated", `${id} has changed since it was listed; list the tools again`);
  }

  #answered(reply: Reply, running: Running, principal: string): Reply {
    if (reply.fault) this.#callFailed(reply.fault);
    else this.#failures = 0;
    if (this.#isFailingCalls && !reply.fault && reply.kind === "result" && reply.body.value.isError !== true) {
      this.#isFailingCalls = false;
      this.server.log.info("it takes calls again");
    }
    return reply.parked ? { ...reply, parked: this.#keepInFlight(reply.parked, running, principal) } : reply;
  }

  /** A parked call counts against the limit, and keeps its backend open, until its retry ends or it is dropped. */
  #keepInFlight(parked: Parked, running: Running, principal: string): Parked {
    this.#callsInFlight.charge(principal, 1);
    running.calls.begin();
    let hasEnded = false;
    const end = (): void => {
      if (hasEnded) return;
      hasEnded = true;
      this.#callsInFlight.release(principal);
      running.calls.end();
      this.#used();
    };
    const resume = async (retry: Call): Promise<Reply> => {
      try {
        return this.#answered(await parked.resume(retry), running, principal);
      } catch (thrown) {
        if (GatewayError.from(thrown).code === "timeout") running.backend.probe?.();
        throw thrown;
      } finally {
        end();
      }
    };
    const drop = (why: GatewayError): void => {
      parked.drop(why);
      end();
    };
    return { ...parked, resume, drop };
  }

  /** Subscribes until the call is cancelled, over restarts too. A server that is down is no refusal. */
  async #subscribe({ caller, notify, cancellation }: Call, topic: Topic): Promise<Reply> {
    if (this.state === "stopped" && !this.#isClosed) this.#start();
    if (this.noRoom) throw this.noRoom;
    this.subscriptions.add(topic, notify);
    cancellation.onCancel(() => {
      this.subscriptions.remove(topic, notify);
      this.backend?.usedBy?.(caller);
      this.#used();
    });
    if (!this.#running) await this.#waitUntilRunning(cancellation).catch(() => {});
    const refusal = await this.subscriptions.refusal(topic);
    this.backend?.usedBy?.(caller);
    return refusal ? { ...refusal, era: "legacy" } : resultReply(Json.empty);
  }

  /** Progress keeps a host from timing out. It stays just above 0, since the server's own must be able to follow it. */
  #waitWithProgress({ cancellation, notify }: Call): Promise<Running> {
    let ticks = 0;
    const message = `Starting ${this.server.name}`;
    const tell = (): void =>
      notify("notifications/progress", Json.of({ progress: ++ticks * START_PROGRESS.step, message }));
    const timer = setInterval(() => this.state === "starting" && tell(), START_PROGRESS_MS);
    return this.#waitUntilRunning(cancellation).finally(() => clearInterval(timer));
  }

  /** Waits up to `startTimeout` on a first start, briefly on a restart, and not at all for a server that keeps failing. */
  async #waitUntilRunning(cancellation: Cancellation): Promise<Running> {
    if (this.#isClosed) throw new GatewayError("unavailable", "it has been stopped", { delivery: "unsent" });
    if (this.state === "stopped") this.#start();
    if (this.noRoom) throw this.noRoom;
    // Trying a remote server costs little and it may well be back; a failing program is left to its backoff.
    if (this.state === "failed" && "url" in this.#launch) {
      // A closed port refuses at once, so an attempt there that takes longer has met a server that is warming up.
      const waitMs = this.problem?.reason === "connection_refused" ? RESTART_WAIT_MS : RETRY_WAIT_MS;
      await waitFor(this.#start(), waitMs, cancellation);
    }
    const maxMs = Math.min(this.server.settings.startTimeout, this.state === "starting" ? Infinity : RESTART_WAIT_MS);
    for (const deadline = performance.now() + maxMs; ; ) {
      if (cancellation.cancelled) throw cancelledError();
      if (this.#running) return this.#running;
      const left = deadline - performance.now();
      if (left <= 0 || this.state === "failed" || this.state === "stopped") break;
      await waitFor(new Promise<void>((resolve) => this.#stateWaiters.push(resolve)), left, cancellation);
    }
    const why = (cause = "it was stopped"): string =>
      this.state === "starting" ? "it is still starting" : `it is down: ${cause}`;
    const { message, reason } = this.problem ?? {};
    throw new GatewayError("unavailable", why(message), { reason, unquoted: message && why(this.#bareCause) });
  }

  // Lists

  /** Refreshes old lists in the background. Gives a promise while the lists are about to change. */
  settle(): Promise<void> | undefined {
    const lists = this.#running?.backend.lists;
    lists?.revalidate();
    return this.firstLists ?? lists?.settling;
  }

  /** Passes the server's last lists through the plugins' filters, which a reload may have changed. */
  filterListing(): void {
    this.listing = this.#unfiltered && this.server.filtered(this.#unfiltered, this.audience.principal);
    // The digests of skills' files depend on the filters too.
    if (this.listing?.lists.skills.length) this.#running?.backend.lists?.notice(changeNotice("resources"));
  }

  /** Starts the server if need be, and waits for what it offers now or for why it cannot say. Stops one that fails. */
  async inspect(patienceMs: number): Promise<Inspection> {
    const hasOutcome = await valueWithin(
      this.#start()
        // A start does not wait for slow skills, but pins must have them.
        .then(() => this.#running?.backend.lists?.refreshing("skills"))
        .then(() => true),
      patienceMs,
    );
    const { listing, problem } = this;
    if (hasOutcome && listing && !problem) return { listing };
    this.stop();
    const message = this.#withOutput(
      [`no answer within ${patienceMs / 1000} s`, this.remark?.() ?? []].flat().join("; "),
    );
    return { problem: problem ?? { message, reason: "no_answer", command: this.#command() } };
  }

  /** A listing with the lists that other instances already hold, so that a thousand callers do not cost a thousand. */
  deduplicate(unfiltered: Listing): Listing {
    return reuseLists(unfiltered, [...new Set(this.server.instances.flatMap((one) => one.#unfiltered ?? []))]);
  }

  #publish(unfiltered: Listing, isCalledByOthers = false): void {
    const before = this.listing?.digest;
    this.show(unfiltered);
    const running = this.#running;
    const isAfterCall = running && (running.calls.size > 0 || this.usedAt > running.openedAt);
    const isAltered = isCalledByOthers && this.listing?.digest !== before;
    if (this === this.server.shared) this.server.save(this.listing, isAfterCall || isAltered);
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
    const saved = isUnlisted() && this === this.server.shared ? await this.server.readSaved() : undefined;
    if (!saved || !isUnlisted()) return waitFor(started, LAUNCH_WAIT_MS - SLOW_START_MS);
    this.server.log.info("is slow to start, so it is listed from its saved catalog");
    this.show(saved);
  }

  // Starting and stopping

  /** Starts the server ahead of any call, without waiting out a backoff. Resolves when the attempt has an outcome. */
  launch(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const isFirstAttempt = this.state === "stopped";
    const started = this.#start();
    started.then(() => this.checkIdle());
    if (isFirstAttempt) this.launchedAt = performance.now();
    if (isFirstAttempt && !this.listing) {
      this.firstLists ??= this.#waitForFirstLists(started).then(() => {
        this.firstLists = undefined;
      });
    }
    return started;
  }

  /** Stops the server once its calls have ended. The next call starts it again. */
  stop(): void {
    clearTimeout(this.#backoffTimer);
    if (this.#opening) this.#cancelOpening?.cancel();
    this.#draining.track(this.#opening);
    this.#opening = undefined;
    this.#failures = 0;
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
    if (this.#leases.size > 0) await this.server.options.deadline.race(this.#leases.idle());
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
    const left = Math.max(this.usedAt, this.#running?.openedAt ?? 0) + limit - performance.now();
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

  #used(): void {
    this.usedAt = performance.now();
    if (!this.#idleTimer) this.checkIdle();
  }

  /** Opens a backend now, unless one is open or being opened. Resolves when that has an outcome. */
  #start(): Promise<void> {
    if (this.#running || this.#opening) return Promise.resolve(this.#opening);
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
    if (this === server.shared) server.noteStart();
    const cancellation = new Cancellation();
    this.#cancelOpening = cancellation;
    // A backend that only finishes its calls must not speak for the next.
    const isCurrent = (): boolean => cancellation === this.#cancelOpening;
    const context: BackendContext = {
      instance: this,
      settings: () => (audience.principal ? { ...server.settings, launch: this.#launch } : server.settings),
      limits: () => server.options.limits,
      log: server.log,
      env: server.env,
      httpState: this.#httpState,
      openTokens: audience.openTokens,
      output: (line) => this.output.add(line),
      spawned: (pid) => (this.pid = pid),
      publish: (listing, isCalledByOthers) => isCurrent() && this.#publish(listing, isCalledByOthers),
      dataChanged: () => server.dataChanged(),
      lost: (error) => isCurrent() && this.#crashed(error),
    };
    const open = server.options.hooks("backend").reduceRight((next, wrap) => wrap(next), openMcp);
    this.#opening = open(context, cancellation).then(
      (backend) => (cancellation.cancelled ? backend.close() : this.#adopt(backend, startedAt)),
      (error) => (cancellation.cancelled ? undefined : this.#fail(GatewayError.from(error), "start")),
    );
    return this.#opening;
  }

  #adopt(backend: Backend, startedAt: number): void {
    this.startMs ??= performance.now() - startedAt;
    this.#opening = undefined;
    this.#running = { backend, openedAt: performance.now(), calls: new WaitGroup() };
    this.nextReset = new Cancellation();
    this.#enter("ready");
    this.subscriptions.moveTo(backend);
  }

  /** Takes the backend out of use, and closes it once its calls have ended or shutdown will wait no longer. */
  #drain(): void {
    const running = this.#running;
    this.#running = this.#cancelOpening = undefined;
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

  // Failures

  #crashed(error: GatewayError): void {
    // A backend that is lost while it opens fails the opening instead.
    if (!this.#running) return;
    if (performance.now() - this.#running.openedAt > STABLE_MS) this.#failures = 0;
    this.#drain();
    this.#fail(error, "crash");
  }

  #fail(error: GatewayError, kind: keyof typeof MAX_FAILURES): void {
    this.#opening = undefined;
    this.#bareCause = error.details.unquoted ?? error.message;
    this.#report(
      error,
      ({ message }) => this.#failures > 0 && message === this.problem?.message,
      kind === "start" ? this.#command() : undefined,
    );
    this.#backoffTimer = setTimeout(() => this.#start(), backoffMs(this.#failures++, FIRST_BACKOFF_MS));
    this.#enter(this.#failures < MAX_FAILURES[kind] ? "restarting" : "failed");
  }

  /** Notes that a call failed by the server's fault, on a backend that goes on. */
  #callFailed(error: GatewayError): void {
    const last = this.#isFailingCalls ? this.problem : undefined;
    // The messages are not compared, as a server may put a new request id in each.
    this.#report(error, (next) => !!last && next.reason === last.reason && next.httpStatus === last.httpStatus);
    this.#isFailingCalls = true;
  }

  /** A server that stays down is logged as an error once, not at every attempt. */
  #report(
    { message, details: { reason, httpStatus } }: GatewayError,
    isRepeat: (problem: Problem) => boolean,
    command?: string,
  ): void {
    const problem = { message: this.#withOutput(message), reason, httpStatus, command, at: Date.now() };
    this.server.log[isRepeat(problem) ? "debug" : "error"]({ reason, httpStatus }, withCommand(problem));
    this.problem = problem;
  }

  /** What was last run, as it could be typed. Secrets are masked first, as quoting could hide them from the mask. */
  #command(): string | undefined {
    if (this.ran?.kind !== "process") return undefined;
    return commandLine([this.ran.command, ...this.ran.args].map((word) => this.server.masked(word)));
  }

  #withOutput(message: string): string {
    const summary = this.output.summary();
    return this.server.masked(summary ? `${message}; its last output: ${summary}` : message);
  }
}

/** Whether the server turned the call away unrun, as the headers that its tool's schema calls for have changed. */
const isHeaderMismatch = ({ kind, era, body }: Reply): boolean =>
  kind === "error" && era === "modern" && body.value.code === RPC.headerMismatch;

/** Whether a remote server's next call is likely to fail as this one did. */
const isServerFault = ({ code, details: { httpStatus = 0, reason } }: GatewayError): boolean =>
  code === "unavailable" && reason !== "scope_needed" && !REQUEST_FAULTS.has(httpStatus);

async function withRestatedSkill(reply: Reply, { lists }: Backend): Promise<Reply> {
  const given = reply.kind === "result" ? reply.body.object("skill") : undefined;
  const [skill] = (given && (await lists?.restated([given]))) ?? [];
  return skill && skill !== given ? { ...reply, body: reply.body.with({ skill: skill.text }) } : reply;
}
