// A gateway from its start, through reloads, to its end.

import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Readable, Writable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { Authenticator } from "./auth/authenticator.ts";
import type { Call, Caller, Host, Reply } from "./call.ts";
import { Views } from "./catalog/views.ts";
import { childEnv } from "./config/child-env.ts";
import type { Config } from "./config/load.ts";
import { namedPrincipals } from "./config/principals.ts";
import { launchFor, type ServerSettings } from "./config/servers.ts";
import type { HttpEdge } from "./edge/http/server.ts";
import { type LocalRequest, localRequest } from "./edge/modern.ts";
import type { Admitted } from "./edge/requests.ts";
import type { StdioHost } from "./edge/stdio.ts";
import { Subscribers } from "./edge/subscriptions.ts";
import { Cancellation, Deadline, WaitGroup, waitFor } from "./lib/async.ts";
import { createLog } from "./lib/log.ts";
import { stateFolder } from "./lib/paths.ts";
import type { Confirmation, Decision } from "./pipeline/approval.ts";
import { recordOf } from "./pipeline/context.ts";
import { loadApproval, Pipeline } from "./pipeline/pipeline.ts";
import { Signer } from "./pipeline/signer.ts";
import type { Hooks, Services } from "./plugin.ts";
import { type Kept, PluginHost } from "./plugin-host.ts";
import { MANIFESTS } from "./plugins/index.ts";
import { GatewayError, messageOf } from "./protocol/errors.ts";
import { dig, type Json } from "./protocol/json.ts";
import type { CallRecord, ReloadStatus, ServerReport } from "./protocol/reports.ts";
import { Secrets } from "./secrets/secrets.ts";
import { memoryStore } from "./store/memory.ts";
import { openMcp } from "./upstream/mcp/connect.ts";
import { serverReports } from "./upstream/report.ts";
import { Server, type ServerOptions } from "./upstream/server.ts";
import type { ToolStage } from "./user-plugin.ts";

export interface StartOptions {
  /** Takes each line of the log, as JSON. */
  log(line: string): void;
  /** Set when a program runs the gateway through the library. */
  isEmbedded?: boolean;
  /** That program's own stages. */
  stages?: readonly ToolStage[];
  /** Set when the gateway will serve this one host and no other. */
  onlyHost?: StdioHost;
  /** Set so that a server which is slow to start is not listed from its saved catalog. */
  waitsForLiveLists?: boolean;
  laziness?: ServerOptions["laziness"];
}

/** When the drain's deadline cuts calls short, their failures get this long to reach their hosts. */
const LAST_REPLIES_MS = 1000;
const FIXED_KEYS = ["listen.host", "listen.port", ...MANIFESTS.flatMap(({ fixedKeys = [] }) => fixedKeys)];

export class Gateway implements Services {
  // A reload replaces these four together. `start` sets the last two before anything reads them.
  config: Config;
  servers: Server[] = [];
  views!: Views;
  plugins!: PluginHost;

  readonly log: Logger;
  readonly secrets = new Secrets();
  /** `start` replaces it if a plugin has another. */
  store = memoryStore();
  readonly isEmbedded: boolean;
  readonly signer = new Signer(() => this.config.secret);
  readonly auth = new Authenticator();
  readonly launchFor = launchFor;
  readonly openMcp = openMcp;
  readonly pipeline: Pipeline;
  readonly subscribers = new Subscribers();
  /** The hosts' requests that a shutdown must wait for. */
  readonly requests = new WaitGroup();
  isStopping = false;
  origin = "";
  hostName: string | undefined;
  reloadStatus: ReloadStatus = { failure: undefined, needsRestart: [] };
  failedReloads = 0;
  /** While this is set, new requests wait for the reload that is under way. */
  reloading: Promise<void> | undefined;

  #options: StartOptions;
  #firstConfig: Config;
  #kept: Kept = new Map();
  #http: HttpEdge[] = [];
  /** Fires when shutdown will wait for calls no longer. */
  #deadline = new Cancellation();
  #serversClosedAt = new Map<string, number>();
  /** Reloads apply in the order in which they were asked for. */
  #lastReload: Promise<void> = Promise.resolve();
  /** Whether one of the reloads that are under way has a user's plugin to set up. */
  #isReloadSlow = false;
  /** The servers and plugins that reloads have replaced, until they have drained. */
  #replaced = new WaitGroup();
  #closed: Promise<void> | undefined;
  /** The modes that hosts have chosen, each with the promise that its plugins are set up. */
  #modes = new Map<string, Promise<void>>();

  /** Sets up a config's plugins and starts its servers, without waiting for the servers. */
  static async start(given: Config, options: StartOptions): Promise<Gateway> {
    const config = runnable(given, options.onlyHost !== undefined);
    const gateway = new Gateway(config, options);
    for (const { openStore } of MANIFESTS)
      gateway.store = (await openStore?.(config, gateway.store, gateway.log)) ?? gateway.store;
    try {
      gateway.#apply(config, await gateway.#setUpPlugins(config));
    } catch (error) {
      await gateway.store.close();
      throw error;
    }
    return gateway;
  }

  private constructor(config: Config, options: StartOptions) {
    this.config = this.#firstConfig = config;
    this.#options = options;
    this.isEmbedded = options.isEmbedded ?? false;
    this.secrets.add(config.secrets, config.ordinarySecrets);
    this.log = createLog(this.secrets, options.log);
    this.log.level = config.log.level;
    this.pipeline = new Pipeline(this);
  }

  /** Serves HTTP, and gives the MCP endpoint's URL. */
  async listen(address: { host?: string; port?: number } = {}): Promise<string> {
    const { host = this.config.listen.host, port = this.config.listen.port } = address;
    const { HttpEdge } = await import("./edge/http/server.ts");
    const edge = new HttpEdge(this, host);
    const origin = await edge.listen(port);
    this.origin ||= origin;
    this.#http.push(edge);
    return `${origin}/mcp`;
  }

  /** Serves one host on a pair of streams, until it has gone. */
  async serveStreams(input: Readable, output: Writable, profile?: string, mode?: string): Promise<void> {
    if (mode) await this.offerMode(mode);
    const { serveStreams, StdioHost } = await import("./edge/stdio.ts");
    const host = this.#options.onlyHost ?? new StdioHost(randomUUID());
    return serveStreams(this, { input, output }, host, { profile, mode });
  }

  /**
   * Switches to another config once its plugins are set up. It throws if the config cannot be served, and rejects if
   * a plugin cannot be set up. Either way the running config stays.
   */
  reload(given: Config): Promise<void> {
    if (this.#closed) throw new Error("the gateway is shutting down");
    const config = runnable(given, this.#options.onlyHost !== undefined);
    for (const edge of this.#http) edge.check(config);
    this.secrets.add(config.secrets, config.ordinarySecrets);
    const reload = this.#lastReload.then(() => this.#switchTo(config));
    const done = reload
      .catch((error) => this.reloadFailed(error))
      .then(() => {
        if (this.#lastReload !== done) return;
        this.reloading = undefined;
        this.#isReloadSlow = false;
        this.auth.expect(undefined);
      });
    this.#lastReload = done;
    // Built-in plugins take milliseconds, so requests wait and never see the old config. A user's plugin may take long,
    // so the old config serves meanwhile, but not to a key that the new one lacks.
    this.#isReloadSlow ||= config.plugins.length > 0;
    this.reloading = this.#isReloadSlow ? undefined : done;
    this.auth.expect({ config, done, isSlow: this.#isReloadSlow });
    return reload;
  }

  /** Sets up the plugins of a mode that a host has chosen, so that a mode which nobody uses costs nothing. */
  offerMode(mode: string): Promise<void> {
    if (!["list", "search", "code"].includes(mode))
      throw new GatewayError("invalid_request", `There is no mode ${JSON.stringify(mode)}; use list, search or code`);
    const offer = async (): Promise<void> => {
      const { config, plugins } = this;
      await plugins.addBuiltins(config, [mode]);
      // A reload that has come meanwhile has set up this mode too.
      if (plugins !== this.plugins) return;
      this.pipeline.use(plugins);
      this.views = new Views(config, [...this.views.sources], plugins.hooks, this.log);
    };
    const known = this.#modes.get(mode);
    if (known) return known;
    const offered = Promise.allSettled([this.#lastReload, ...this.#modes.values()]).then(offer);
    this.#modes.set(mode, offered);
    // Loading may fail for a passing reason, such as a shortage of file descriptors.
    offered.catch(() => this.#modes.delete(mode));
    return offered;
  }

  /** Tells the log, the dashboard and `status` why the saved config is not in use. */
  reloadFailed(error: unknown): void {
    this.log.error(`${messageOf(error)} (the running config is unchanged)`);
    this.failedReloads++;
    const failure = { message: this.secrets.mask(messageOf(error)), at: Date.now() };
    this.reloadStatus = { ...this.reloadStatus, failure };
  }

  /** Refuses new calls, lets those in flight finish for up to `limits.drainTimeout`, and ends every server. */
  close(): Promise<void> {
    this.#closed ??= this.#shutDown();
    return this.#closed;
  }

  /** Makes `close` wait for calls no longer. */
  abortDrain(): void {
    this.#deadline.cancel();
  }

  /** Ends the processes and parked calls of a host that has gone. */
  release(host: Host): void {
    this.pipeline.release(host);
    for (const server of this.servers) server.release(host);
  }

  hooks<Name extends keyof Hooks>(name: Name): readonly Hooks[Name][] {
    return this.plugins.hooks(name);
  }

  async confirm(call: Call, confirmation: Confirmation): Promise<Decision | Reply> {
    return (await loadApproval()).confirm(this, call, confirmation);
  }

  request(method: string, params: Json, caller: Caller, options?: LocalRequest): Promise<Reply> {
    return localRequest(this, method, params, caller, options);
  }

  runningCalls(): CallRecord[] {
    return this.pipeline.running().map((call) => recordOf(this, call, "running"));
  }

  serverReports(): ServerReport[] {
    return serverReports(this);
  }

  async readPosted(request: IncomingMessage, owner: string): Promise<Admitted> {
    const { readPosted } = await import("./edge/http/responder.ts");
    return readPosted(request, owner, this.config.limits);
  }

  refusalHeaders(error: GatewayError, request: IncomingMessage): Record<string, string> {
    const header = this.auth.challenge(error, request);
    if (header) return { "www-authenticate": header };
    const retryAfter = error.details.data?.retryAfter;
    return retryAfter === undefined ? {} : { "retry-after": String(retryAfter) };
  }

  #setUpPlugins(config: Config): Promise<PluginHost> {
    return new PluginHost(this, this.#kept, this.#deadline).setUp(config, this.#modes.keys(), this.#options.stages);
  }

  async #switchTo(given: Config): Promise<void> {
    const old = { config: this.config, servers: this.servers, plugins: this.plugins };
    const config = keepUnchanged(given, old.config);
    const plugins = await this.#setUpPlugins(config);
    try {
      if (this.#closed) throw new Error("the gateway is shutting down");
      // A port may have been opened during the setup.
      for (const edge of this.#http) edge.check(config);
    } catch (error) {
      await plugins.close();
      throw error;
    }
    this.#apply(config, plugins);
    for (const edge of this.#http) edge.reload();
    this.subscribers.reloaded();
    for (const reloaded of plugins.hooks("reloaded")) this.#replaced.track(Promise.resolve(reloaded(old.config)));
    for (const server of old.servers) if (!this.servers.includes(server)) this.#replaced.track(server.close());
    this.#replaced.track(this.#deadline.race(old.plugins.calls.idle()).then(() => old.plugins.close()));

    const valueAt = (one: Config, key: string): unknown => dig(one, ...key.split("."));
    const needsRestart = FIXED_KEYS.filter((key) => valueAt(config, key) !== valueAt(this.#firstConfig, key));
    for (const key of needsRestart) this.log.warn(`the change to ${key} needs a restart of the gateway`);
    this.reloadStatus = { failure: undefined, needsRestart };
  }

  /** Puts a config and its plugins in use, all in one tick, so that no call sees a mixture of two configs. */
  #apply(config: Config, plugins: PluginHost): void {
    this.config = config;
    this.plugins = plugins;
    this.log.level = config.log.level;
    for (const warning of config.warnings) this.log.warn(warning);
    for (const { name, problem } of config.disabled)
      if (problem) this.log.warn({ server: name }, `disabled: ${problem}`);
    this.auth.use(config, plugins.hooks);
    this.pipeline.use(plugins);
    this.servers = this.#startServers(config, plugins);
    this.views = new Views(config, [...this.servers, ...plugins.sources], plugins.hooks, this.log);
  }

  /** Starts the config's servers, but for those that already run with the same settings. */
  #startServers(config: Config, plugins: PluginHost): Server[] {
    const env = childEnv(config.env);
    const options: ServerOptions = {
      log: this.log,
      secrets: this.secrets,
      limits: config.limits,
      hooks: plugins.hooks,
      hasSeveralPrincipals: this.auth.hasSeveralPrincipals,
      principals: namedPrincipals(config),
      configFile: this.#firstConfig.file,
      stateFolder: stateFolder(this.#firstConfig.env),
      onlyHost: this.#options.onlyHost,
      waitsForLiveLists: this.#options.waitsForLiveLists,
      laziness: this.#options.laziness,
      deadline: this.#deadline,
      closedAt: this.#serversClosedAt,
      listsChanged: () => {
        this.views?.invalidate();
        this.subscribers.changed();
      },
      dataChanged: ({ name }) => this.store.advance(name),
    };
    const running = new Map(this.servers.map((server) => [server.name, server]));
    return config.servers.map((settings) => {
      const old = running.get(settings.name);
      const isUnchanged = old?.settings.fingerprint === settings.fingerprint && isDeepStrictEqual(old.env, env);
      if (!isUnchanged || old.isOutgrownBy(options)) return new Server(settings, env, options, old?.shared?.listing);
      old.update(settings, options);
      return old;
    });
  }

  async #shutDown(): Promise<void> {
    const deadline = this.#deadline;
    const timer = new Deadline(this.config.limits.drainTimeout, () => deadline.cancel());
    // The port stays open meanwhile, for health checks and for the answers that calls in flight need.
    this.isStopping = true;
    await deadline.race(this.requests.idle());
    await Promise.all(this.servers.map((server) => server.close()));
    this.pipeline.release();
    // A reload that is under way fails by the deadline, and closes the plugins that it has set up.
    await this.#lastReload;
    await this.#replaced.idle();
    await Promise.all(this.hooks("stopping").map((stop) => stop()));
    await waitFor(this.requests.idle(), LAST_REPLIES_MS);
    // Replies are written a moment after their calls end, and must come before the streams close.
    await new Promise(setImmediate);
    this.subscribers.close();
    await Promise.all(this.#http.map((edge) => edge.close(deadline)));
    timer.clear();
    await this.plugins.close();
    await this.store.close();
  }
}

/** Leaves out, with the reason, each server whose settings cannot work in this gateway. */
export function runnable(config: Config, hasOneHost: boolean): Config {
  const sharesRoots = ({ roots, isolation }: ServerSettings): boolean =>
    roots === "host" && isolation !== "client" && !hasOneHost;
  const problem =
    "roots: host needs isolation: client or the stdio command, or one host's folders would be open to all";
  const unusable = config.servers.filter(sharesRoots).map(({ name }) => ({ name, problem }));
  return {
    ...config,
    servers: config.servers.filter((server) => !sharesRoots(server)),
    disabled: [...config.disabled, ...unusable],
  };
}

/** Reuses the running config's objects where the new one says the same, as the catalog caches by object identity. */
function keepUnchanged(config: Config, running: Config): Config {
  const kept = <Part>(part: Part, old: Part | undefined): Part => (old && isDeepStrictEqual(part, old) ? old : part);
  const servers = new Map(running.servers.map((server) => [server.name, server]));
  const profiles = Object.entries(config.profiles).map(([name, one]) => [name, kept(one, running.profiles[name])]);
  return {
    ...config,
    servers: config.servers.map((server) => kept(server, servers.get(server.name))),
    profiles: Object.fromEntries(profiles),
    limits: kept(config.limits, running.limits),
  };
}
