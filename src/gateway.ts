import { randomUUID } from "node:crypto";
import type { Readable, Writable } from "node:stream";
import type { Logger } from "pino";
import { Admin } from "./admin/admin.ts";
import { Recorders } from "./admin/recorders.ts";
import { Reloads } from "./admin/reloads.ts";
import type { Traces } from "./admin/traces/traces.ts";
import { Cancellation, waitFor } from "./async/cancellation.ts";
import { Deadline } from "./async/deadline.ts";
import { lazy } from "./async/lazy.ts";
import { WaitGroup } from "./async/wait-group.ts";
import { Authenticator, type CheckToken } from "./auth/authenticator.ts";
import { challenge, LOGIN_ROUTES, OAUTH_ROUTES } from "./auth/challenge.ts";
import type { Logins } from "./auth/sign-in/logins/logins.ts";
import type { OwnTools } from "./catalog/own-tools.ts";
import { searchModeTools } from "./catalog/search/source.ts";
import type { Views } from "./catalog/views.ts";
import { codeModeTools, readResultTool } from "./code/own-tools.ts";
import type { Scripts } from "./code/scripts.ts";
import { maxResultOf } from "./config/code-schema.ts";
import type { Config } from "./config/load.ts";
import { stateFolder } from "./config/paths.ts";
import type { Profile } from "./config/schema.ts";
import { isPerCaller } from "./config/sign-in.ts";
import type { Core } from "./edge/core.ts";
import { Drain } from "./edge/drain.ts";
import type { HttpEdge } from "./edge/http/server.ts";
import { StdioHost, serveStreams } from "./edge/stdio.ts";
import { Subscribers } from "./edge/subscribers.ts";
import { createLog } from "./log.ts";
import { routeOf } from "./pipeline/context.ts";
import { optionalStage } from "./pipeline/optional.ts";
import { guardHost } from "./pipeline/outbound.ts";
import { createPipeline, type Pipeline } from "./pipeline/pipeline.ts";
import type { Observer } from "./pipeline/record.ts";
import type { Results } from "./pipeline/results/results.ts";
import type { Approvals } from "./pipeline/rules/approvals.ts";
import { Signer } from "./pipeline/signer.ts";
import type { Stage } from "./pipeline/stage.ts";
import { ANONYMOUS, type Principal } from "./protocol/call.ts";
import { buildRuntime, type Runtime, runnable } from "./runtime.ts";
import { Secrets } from "./secrets.ts";
import { memoryStore } from "./store/memory.ts";
import type { Store } from "./store/store.ts";
import { openMcp } from "./upstream/mcp/run.ts";
import type { UpstreamOptions } from "./upstream/options.ts";
import type { OpenRun } from "./upstream/run.ts";
import type { Upstream } from "./upstream/upstream.ts";

export interface SwitchboardOptions {
  /** Takes each line of the log, as JSON. */
  log(line: string): void;
  /** Set when the gateway will serve this one host and no other. */
  onlyHost?: StdioHost;
  /** Whether history is kept where the config does not say. Default: true. */
  keepsHistory?: boolean;
  /** Set so that a slow starter is not listed from its saved catalog. */
  waitsForLiveLists?: boolean;
}

/** After the deadline, the failures of the calls that it cut short get this long to reach their hosts. */
const LAST_REPLIES_MS = 1000;
const NO_SHARED_SECRET =
  "redis is set without secret: a task, question or token that one replica hands out is refused by the others; give them all the same secret";

const loadSandbox = lazy(() => import("./upstream/sandbox/sandbox.ts"));
const loadStoredScripts = lazy(() => import("./code/stored.ts"));
const loadRules = lazy(() => import("./pipeline/rules/stage.ts"));
const loadOpenApi = lazy(() => import("./upstream/openapi/run.ts"));

/** The whole gateway, wired from a config. */
export class Switchboard implements Core {
  readonly secrets: Secrets;
  readonly adminToken = randomUUID();
  readonly subscribers = new Subscribers();
  readonly drain = new Drain();
  readonly observers = new Set<Observer>();
  readonly signer = new Signer(() => this.config.secret);
  readonly log: Logger;
  readonly store: Store;
  readonly pipeline: Pipeline;
  readonly recorders: Recorders;
  readonly reloads: Reloads;
  #runtime: Runtime;
  #options: UpstreamOptions;
  #http: HttpEdge[] = [];
  #admin: Admin | undefined;
  #authenticator: Authenticator | undefined;
  #own: Record<Profile["mode"] | "results", OwnTools[]> | undefined;
  #scripts: Scripts | undefined;
  #loadScripts = lazy(async () => (this.#scripts = new (await import("./code/scripts.ts")).Scripts(this)));
  #results: Results | undefined;
  #loadResults = lazy(async () => {
    this.#results = (await import("./pipeline/results/results.ts")).results(this, this.#loadScripts);
    return this.#results;
  });
  #signIn = lazy(async () => (await import("./auth/sign-in/sign-in.ts")).createSignIn(this, () => this.#origin));
  #origin = "";
  #logins = async (): Promise<Logins> => (await this.#signIn()).logins();
  #loadCheck = async (): Promise<CheckToken> => (await this.#signIn()).checkToken;
  /** Calls may still wait after a reload has removed the rule that asked. */
  #hasAsked = false;
  #traces: Traces | undefined;
  #replaced = new WaitGroup();
  #closed: Promise<void> | undefined;

  static async start(config: Config, options: SwitchboardOptions): Promise<Switchboard> {
    const secrets = new Secrets();
    secrets.add(config.secrets);
    const log = createLog(secrets, options.log);
    const memory = memoryStore(config.limits.cacheSize);
    const store = config.redis
      ? await (await import("./store/redis/store.ts")).redisStore(config.redis, memory, log, config.env)
      : memory;
    return new Switchboard(config, { secrets, log, store }, options);
  }

  private constructor(
    given: Config,
    parts: Pick<Switchboard, "secrets" | "log" | "store">,
    { onlyHost, waitsForLiveLists, keepsHistory = true }: SwitchboardOptions,
  ) {
    const config = runnable(given, onlyHost !== undefined);
    this.secrets = parts.secrets;
    this.log = parts.log;
    this.store = parts.store;
    this.recorders = new Recorders(this, keepsHistory);
    this.reloads = new Reloads(this, config);
    this.pipeline = createPipeline(this, {
      first: [
        optionalStage(
          () => Boolean(this.config.telemetry),
          async () => {
            this.#traces = new (await import("./admin/traces/traces.ts")).Traces(this);
            return this.#traces.stage;
          },
        ),
      ],
      beforeCache: [this.#rulesStage(), this.#resultsStage()],
      afterCache: [
        optionalStage(
          (call) => routeOf(call).source.settings.redact === true,
          async () => (await import("./pipeline/redact/redact.ts")).redact(this),
        ),
      ],
    });
    this.#adopt(config, { isReload: false });
    this.#options = {
      log: this.log,
      secrets: this.secrets,
      limits: () => (this.#runtime?.config ?? config).limits,
      hasSeveralPrincipals: () => this.#runtime.hasSeveralPrincipals,
      configFile: config.file,
      stateFolder: stateFolder(config.env),
      onlyHost,
      waitsForLiveLists,
      deadline: new Cancellation(),
      closedAt: new Map(),
      open: this.#open,
      openLogins: async (upstream, changed) => (await this.#logins()).open(upstream, changed),
      reach: (source, host) => guardHost(this, source, host),
      listsChanged: () => {
        this.views.invalidate();
        this.subscribers.changed();
      },
      dataChanged: ({ name }) => this.store.advance(name),
    };
    this.#runtime = buildRuntime(config, this.#options, [], this.#ownTools);
  }

  get config(): Config {
    return this.#runtime.config;
  }

  get views(): Views {
    return this.#runtime.views;
  }

  get upstreams(): readonly Upstream[] {
    return this.#runtime.upstreams;
  }

  async approvals(): Promise<Approvals | undefined> {
    return this.#hasAsked ? new (await loadRules()).Approvals(this) : undefined;
  }

  /** What the running config makes of a principal that an earlier one let in. Nothing, if it is no longer welcome. */
  renew(principal: Principal): Principal | undefined {
    return principal === ANONYMOUS ? principal : this.#authenticator?.renew(principal);
  }

  /** Begins to gather what the admin API reports. */
  administer(): Admin {
    this.#admin ??= new Admin(this, this.adminToken);
    return this.#admin;
  }

  /** Serves HTTP, and gives the MCP endpoint's URL. */
  async listen({
    host = this.config.listen.host,
    port = this.config.listen.port,
  }: {
    host?: string;
    port?: number;
  } = {}): Promise<string> {
    const { HttpEdge } = await import("./edge/http/server.ts");
    const gate = (): Authenticator =>
      (this.#authenticator ??= new Authenticator(this.config, this.log, this.#loadCheck));
    const adminRoutes = this.administer().routes((header) => gate().authenticate(header));
    const edge = new HttpEdge(this, host, {
      gate,
      challenge: (error, request) => challenge(error, this.config, request),
      routes: async (request, response) => {
        if (LOGIN_ROUTES.test(request.url ?? "") && this.config.servers.some(isPerCaller))
          return (await this.#logins()).routes(request, response);
        const isSigningIn = this.config.auth?.signIn && OAUTH_ROUTES.test(request.url ?? "");
        return (isSigningIn ? (await this.#signIn()).routes : adminRoutes)(request, response);
      },
    });
    const origin = await edge.listen(port);
    this.#origin ||= origin;
    this.#http.push(edge);
    return `${origin}/mcp`;
  }

  /** Serves one host on a pair of streams, until it has gone. */
  serveStreams(input: Readable, output: Writable, profile?: string): Promise<void> {
    const { onlyHost } = this.#options;
    return serveStreams(
      this,
      { input, output },
      onlyHost instanceof StdioHost ? onlyHost : new StdioHost(randomUUID()),
      profile,
    );
  }

  /** Switches to another config. Throws, and changes nothing, if it cannot be served. */
  reload(given: Config): void {
    if (this.#closed) throw new Error("the gateway is shutting down");
    const old = this.#runtime;
    const config = runnable(given, this.#options.onlyHost !== undefined);
    for (const edge of this.#http) edge.check(config);
    this.#adopt(config, { isReload: true });
    this.#runtime = buildRuntime(config, this.#options, old.upstreams, this.#ownTools);
    this.#authenticator &&= new Authenticator(config, this.log, this.#loadCheck, this.#authenticator);
    for (const edge of this.#http) edge.reload();
    this.subscribers.reloaded();
    if (old.config.servers.some(isPerCaller)) {
      const forgotten = this.#logins().then((logins) => logins.reloaded(old.config));
      this.#replaced.track(forgotten.catch((err) => this.log.error({ err }, "cannot end the logins of removed keys")));
    }
    for (const upstream of old.upstreams)
      if (!this.upstreams.includes(upstream)) this.#replaced.track(upstream.close());
    this.reloads.applied(config);
  }

  /** Refuses new calls, lets those in flight finish for up to `limits.drainTimeout`, and ends every server. */
  close(): Promise<void> {
    this.#closed ??= this.#shutDown();
    return this.#closed;
  }

  /** Makes `close` wait for calls no longer. */
  hurry(): void {
    this.#options.deadline.cancel();
  }

  /** Takes the parts of a config that are not servers. Only its first step can fail. */
  #adopt(config: Config, { isReload }: { isReload: boolean }): void {
    this.recorders.adopt(config, { isReload });
    this.secrets.add(config.secrets);
    this.log.level = config.log.level;
    this.#hasAsked ||= config.rules.some(({ action }) => action === "ask");
    for (const warning of config.warnings) this.log.warn(warning);
    if (config.redis && !config.secret) this.log.warn(NO_SHARED_SECRET);
    for (const { name, problem } of config.disabled)
      if (problem) this.log.warn({ server: name }, `disabled: ${problem}`);
  }

  #rulesStage(): Stage {
    const administration = {
      isReachable: () => this.#admin !== undefined || this.config.redis !== undefined,
      isStopping: () => this.drain.isDraining,
    };
    return optionalStage(
      // The answer to a rule's question counts even if a reload has removed the rule.
      ({ states }) => this.#runtime.hasRules || states?.rules !== undefined,
      async () => (await loadRules()).rules(this, administration),
    );
  }

  #resultsStage(): Stage {
    return optionalStage(
      (call) => routeOf(call).view.maxResult !== undefined,
      async () => (await this.#loadResults()).stage,
    );
  }

  #open: OpenRun = async (context, cancellation) => {
    const { launch } = context.settings();
    if (launch.kind === "process" && launch.sandbox) {
      const { sandboxed } = await loadSandbox();
      return openMcp(await sandboxed(launch, launch.sandbox, context, this.config), cancellation);
    }
    if (launch.kind === "remote" && launch.openapi) return (await loadOpenApi()).openApi(context, cancellation);
    if (launch.kind !== "scripts") return openMcp(context, cancellation);
    const [scripts, { openScripts }] = await Promise.all([this.#loadScripts(), loadStoredScripts()]);
    return openScripts(scripts, launch.scripts, context);
  };

  #ownTools = (profile: Profile): OwnTools[] => {
    this.#own ??= {
      list: [],
      search: [searchModeTools(this)],
      code: [codeModeTools(this, this.#loadScripts)],
      results: [readResultTool(this.log, this.#loadResults)],
    };
    return [...this.#own[profile.mode], ...(maxResultOf(profile) ? this.#own.results : [])];
  };

  async #shutDown(): Promise<void> {
    const { deadline } = this.#options;
    const timer = new Deadline(this.config.limits.drainTimeout, () => deadline.cancel());
    // The port stays open meanwhile, for health checks and for the answers that calls in flight need.
    this.drain.isDraining = true;
    await deadline.race(this.drain.idle());
    await Promise.all([...this.upstreams.map((upstream) => upstream.close()), this.#replaced.idle()]);
    await this.#scripts?.close();
    await waitFor(this.drain.idle(), LAST_REPLIES_MS);
    // Replies are written a moment after their calls end, and must come before the streams close.
    await new Promise(setImmediate);
    this.subscribers.close();
    await Promise.all(this.#http.map((edge) => edge.close(deadline)));
    timer.clear();
    this.#results?.close();
    this.recorders.close();
    await this.#traces?.close();
    await this.store.close();
  }
}
