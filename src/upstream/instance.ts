import { type Cancellation, waitFor } from "../async/cancellation.ts";
import type { Limits } from "../config/schema.ts";
import type { ServerSettings } from "../config/servers.ts";
import type { Log, Secrets } from "../log.ts";
import type { Call, Host, Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { quote } from "../protocol/json.ts";
import type { Answer } from "../protocol/messages.ts";
import type { Listing } from "./lists/listing.ts";
import { unpinned } from "./lists/pins.ts";
import type { AdapterContext, Target, Topic } from "./mcp/adapter.ts";
import { connect } from "./mcp/connect.ts";
import { Link } from "./mcp/run.ts";
import { Output } from "./output.ts";
import { Supervisor } from "./supervisor.ts";
import type { TransportOptions } from "./transports/transport.ts";
import { type Watcher, Watches } from "./watches.ts";

export interface InstanceOptions extends Pick<TransportOptions, "env" | "authorize"> {
  /** Tells it from every other instance, in cache keys. */
  key: string;
  /** Read at each use, as a reload may change timeouts without a restart. */
  settings(): ServerSettings;
  limits(): Limits;
  /** How long it may stay unused, if not for ever. */
  idleTimeout(): number | undefined;
  log: Log;
  secrets: Secrets;
  owner: Host | undefined;
  /** What to show until the server has listed. */
  listing: Listing | undefined;
  /** Told of each listing that the server gives, even one that offers the same as before. */
  listed(listing: Listing, isChanged: boolean): void;
  /** Told that cached results of this server may no longer hold. */
  dataChanged(): void;
  stoppedIdle(): void;
}

/** Hosts wait this long from a server's launch for its lists. Some list only once. */
const LAUNCH_WAIT_MS = 5000;

/** One process of a server or one connection to it, over all its restarts. */
export class Instance {
  readonly key: string;
  readonly owner: Host | undefined;
  readonly supervisor: Supervisor;
  readonly output: Output;
  listing: Listing | undefined;
  /** When the server last lost its state, on the wall clock. Results from before that are stale. */
  resetAt = 0;
  /** When it was last needed, or 0 if never. */
  usedAt = 0;
  #options: InstanceOptions;
  #watches = new Watches();
  #calls = 0;
  #launching: Promise<void> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #isClosed = false;
  #whenUnused: (() => void) | undefined;

  constructor(options: InstanceOptions) {
    this.#options = options;
    this.key = options.key;
    this.owner = options.owner;
    this.listing = options.listing;
    this.output = new Output(options.log, options.secrets);
    this.supervisor = new Supervisor({
      log: options.log,
      open: (cancellation) => this.#open(cancellation),
      changed: (link) => {
        if (!link) this.resetAt = Date.now();
        this.#watches.moveTo(link?.adapter);
      },
      explain: ({ message }) => {
        const ending = this.output.ending();
        return options.secrets.mask(ending ? `${message}; its last output: ${ending}` : message);
      },
    });
  }

  get isBusy(): boolean {
    return this.#calls > 0 || this.#watches.size > 0 || (this.supervisor.link?.adapter.inFlight.size ?? 0) > 0;
  }

  /** Whether its first lists are still waited for. */
  get isLaunching(): boolean {
    return this.#launching !== undefined;
  }

  /** Set while the lists are about to change, so that it is worth waiting for them. */
  get settling(): Promise<void> | undefined {
    return this.#launching ?? this.supervisor.link?.lister.settling;
  }

  /** Starts the server ahead of any call. Resolves when the attempt has an outcome. */
  launch(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const started = this.supervisor.start();
    started.then(() => this.checkIdle());
    if (this.listing) return started;
    this.#launching ??= waitFor(started, LAUNCH_WAIT_MS).then(() => {
      this.#launching = undefined;
    });
    return started;
  }

  async call(call: Call, target: Target): Promise<Reply> {
    const { callsInFlight } = this.#options.limits();
    const { requestState } = call.params.value;
    const parkedOn = requestState === undefined ? undefined : this.#holderOf(requestState);
    if (!parkedOn && Math.max(this.#calls, this.supervisor.link?.adapter.inFlight.size ?? 0) >= callsInFlight) {
      throw new GatewayError(
        "limit",
        `it has limits.callsInFlight (${callsInFlight}) calls in flight; try again later`,
      );
    }
    this.#calls++;
    try {
      for (let isRepeat = false; ; isRepeat = true) {
        const link = parkedOn ?? this.supervisor.usable ?? (await this.#ready(call.cancellation));
        if (call.method === "tools/call" && !parkedOn) this.#checkPin(target);
        try {
          const reply = await link.adapter.relay(call, target);
          this.supervisor.succeeded();
          return reply;
        } catch (thrown) {
          const { code, details } = GatewayError.from(thrown);
          if (code === "timeout") link.probe();
          const isSafe = details.delivery === "unsent" || (details.delivery === "unknown" && target.repeatable);
          if (isRepeat || !isSafe || requestState !== undefined) throw thrown;
        }
      }
    } finally {
      this.usedAt = performance.now();
      if (--this.#calls === 0) this.#whenUnused?.();
      if (!this.#idleTimer) this.checkIdle();
    }
  }

  /** Subscribes, for as long as it takes the server to come back if it is down. Gives its refusal, if any. */
  async watch(topic: Topic, watcher: Watcher, cancellation: Cancellation): Promise<Answer | undefined> {
    this.#watches.add(topic, watcher);
    if (!this.supervisor.link) await this.#ready(cancellation).catch(() => {});
    return this.#watches.refusal(topic);
  }

  unwatch(topic: Topic, watcher: Watcher): void {
    this.#watches.remove(topic, watcher);
    this.usedAt = performance.now();
    this.checkIdle();
  }

  /** Replaces the process or connection. Calls in flight finish on the old one. */
  restart(): void {
    this.supervisor.stop();
    this.supervisor.restarts++;
    this.launch();
  }

  /** Stops the server if it has been unused for long enough, or else sets the time to look again. */
  checkIdle(): void {
    clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
    const limit = this.#options.idleTimeout();
    const { state, link } = this.supervisor;
    if (limit === undefined || this.#isClosed || state === "stopped") return;
    const left = Math.max(this.usedAt, link?.openedAt ?? 0) + limit - performance.now();
    // A server that has never listed is not idle but absent, and nothing would start it again.
    if (this.isBusy || !this.listing || left > 0) {
      this.#idleTimer = setTimeout(() => this.checkIdle(), left > 0 ? left : Math.max(limit, 100));
      return;
    }
    this.#options.log.debug("stopping, as it is unused");
    this.supervisor.stop();
    this.#options.stoppedIdle();
  }

  /** Stops for good, once its calls have ended or `deadline` has come. */
  async close(deadline: Cancellation): Promise<void> {
    clearTimeout(this.#idleTimer);
    // Calls that wait for the server to start need it to go on starting.
    if (this.#calls > 0) await deadline.race(new Promise<void>((resolve) => (this.#whenUnused = resolve)));
    this.#isClosed = true;
    clearTimeout(this.#idleTimer);
    this.supervisor.stop();
    await deadline.race(this.supervisor.ended(false));
    await this.supervisor.ended(true);
  }

  /** A call may have been routed by a list from before this start, such as a lazy server's saved one. */
  #checkPin({ changes }: Target): void {
    const { pins } = this.#options.settings();
    const tool = pins && this.listing && unpinned(pins, this.listing).find(({ id }) => quote(id) === changes.name);
    if (tool) {
      throw new GatewayError("refused", `${tool.id} has changed since it was pinned; review with \`switchboard pin\``);
    }
  }

  /** A retry belongs to the link where its call is parked, even one that is on its way out. */
  #holderOf(requestState: unknown): Link | undefined {
    const { link, retiring } = this.supervisor;
    return [link, ...retiring].find((one) => one?.adapter.holds?.(requestState));
  }

  async #ready(cancellation: Cancellation): Promise<Link> {
    if (this.#isClosed) throw new GatewayError("unavailable", "it has been stopped", { delivery: "unsent" });
    const { startTimeout, launch } = this.#options.settings();
    // Trying a remote server costs little and it may well be back; a failing program is left to its backoff.
    return this.supervisor.ready(cancellation, startTimeout, launch.kind === "remote");
  }

  async #open(cancellation: Cancellation): Promise<Link> {
    const { settings, limits, log, owner, env, authorize, dataChanged } = this.#options;
    this.output.markStart();
    const output = (line: string): void => this.output.add(line);
    const opened = await connect(settings(), { limits, log, env, authorize, output }, cancellation);
    const notice: AdapterContext["notice"] = (method, params) => {
      if (method.startsWith("notifications/resources/")) dataChanged();
      this.#watches.deliver(method, params);
    };
    const context = { settings, limits, log, owner, notice, missed: dataChanged, finishedLate: dataChanged };
    const link = new Link(opened, context, (listing) => this.#publish(listing));
    try {
      await link.begin();
    } catch (error) {
      await link.close();
      throw error;
    }
    log.debug(`connected in the ${opened.greeting.era} era`);
    return link;
  }

  #publish(listing: Listing): void {
    const isChanged = listing.digest !== this.listing?.digest;
    if (isChanged) this.listing = listing;
    this.#options.listed(listing, isChanged);
  }
}
