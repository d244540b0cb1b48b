// The way of every call, whichever edge it came by:
//
//   record ► continuations ► route ► rate limit ► [call] ► [policy] ► [cache] ► [relay] ► [attempt] ► backend
//
// The phases in brackets hold the stages of plugins. They belong to one config, which `route` chooses.

import type { Call, CallListener, Context, Handler, Host, Reply, Stage } from "../call.ts";
import { exposeUri } from "../catalog/uris.ts";
import type { Gateway } from "../gateway.ts";
import { CallMap } from "../lib/async.ts";
import { lazy } from "../lib/lazy.ts";
import { sweepAfter } from "../lib/memory.ts";
import type { PluginHost } from "../plugin-host.ts";
import { GatewayError } from "../protocol/errors.ts";
import { Json, quote } from "../protocol/json.ts";
import { LIST_BY_METHOD, type ListKind } from "../protocol/lists.ts";
import { isQuestion } from "../protocol/messages.ts";
import { invalidState } from "../protocol/questions.ts";
import { RequestContext, record } from "./context.ts";
import type { Continuations } from "./continuations.ts";
import { exposeResult, route } from "./route.ts";

/** How often a list is prepared anew because its view changed meanwhile. */
const MAX_LIST_TRIES = 3;

export const loadApproval = lazy(() => import("./approval.ts"));

/** The stages of one config, from the rate limit to the source. */
export interface Chain {
  plugins: PluginHost;
  handle: Handler;
  listeners: readonly CallListener[];
}

/** Takes every call of a gateway. It outlasts reloads, as do the calls that run or are parked in it. */
export class Pipeline {
  // The gateway calls `use` before it takes any request.
  chain!: Chain;
  #gateway: Gateway;
  /** Most gateways never see a question, so this is made for the first. */
  #continuations: Continuations | undefined;
  #loadContinuations = lazy(async () => {
    this.#continuations = new (await import("./continuations.ts")).Continuations(this.#gateway);
    return this.#continuations;
  });
  #running = new CallMap<Call>();
  #lastKey = 0;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Sends new calls through these plugins' stages. */
  use(plugins: PluginHost): void {
    const gateway = this.#gateway;
    const { hooks } = plugins;
    const stages = [...hooks("call"), ...hooks("policy"), stopIfDeclined, ...hooks("cache"), ...hooks("relay")];
    const handle = compose([rateLimit(gateway), ...stages, ...serverRateLimit(gateway)])(relay(gateway, plugins));
    this.chain = { plugins, handle, listeners: hooks("ended") };
  }

  /** Makes the context for a new request. */
  context(): Context {
    return new RequestContext(this.handle);
  }

  /** Takes a call through every stage to its source, and records it however it ends. */
  handle: Handler = async (call) => {
    const gateway = this.#gateway;
    const listKind = LIST_BY_METHOD.get(call.method);
    if (listKind) return list(gateway, call, listKind);
    const key = ++this.#lastKey;
    const hold = new ChainHold(this.chain);
    let ending: Reply | GatewayError;
    this.#running.add(key, call);
    try {
      const isFirst = call.params.value.requestState === undefined;
      const opened = isFirst ? call : await (await this.#loadContinuations()).open(call);
      if (opened.states?.approval) call.context.approvals = (await loadApproval()).Approvals.of(opened);
      const reply = await route(gateway, opened, hold);
      ending = isQuestion(reply) ? (await this.#loadContinuations()).seal(opened, reply, hold.chain) : reply;
    } catch (thrown) {
      ending = GatewayError.from(thrown);
    }
    this.#running.delete(key);
    try {
      record(gateway, hold.chain.listeners, call, ending);
    } finally {
      hold.release();
    }
    if (ending instanceof GatewayError) throw ending;
    return ending;
  };

  /** The calls that have not ended, without those that have delegated their work. */
  running(): Call[] {
    return this.#running.values().filter(({ context }) => !context.delegated);
  }

  /** Records a request that failed between a question and its retry, where no stage sees it. */
  recordUnanswered(call: Call, error: GatewayError): void {
    record(this.#gateway, this.chain.listeners, call.context.delegated ?? call, error);
  }

  /** Ends the parked calls of a host that has gone, or of all hosts. */
  release(host?: Host): void {
    this.#continuations?.release(host);
  }
}

/** Keeps a config's plugins open while a call uses their stages. */
export class ChainHold {
  chain: Chain;

  constructor(chain: Chain) {
    this.chain = chain;
    chain.plugins.calls.begin();
  }

  /** A call that waited to be routed takes the stages of the config that routes it. */
  moveTo(chain: Chain): void {
    if (chain === this.chain) return;
    chain.plugins.calls.begin();
    this.release();
    this.chain = chain;
  }

  release(): void {
    this.chain.plugins.calls.end();
  }
}

const compose =
  (stages: readonly Stage[]): Stage =>
  (last) =>
    stages.reduceRight((next, stage) => stage(next), last);

/** Answers a list from the caller's view. It has one page, since some hosts ignore `nextCursor`. */
async function list(gateway: Gateway, { params, caller, client: { era } }: Call, kind: ListKind): Promise<Reply> {
  if (params.value.cursor) throw new GatewayError("invalid_params", "Invalid cursor: this list has one page");
  await gateway.views.settled(caller);
  let view = gateway.views.for(caller);
  // Writing the list of a view that has not been prepared would hold up all other calls.
  for (let tries = 0; tries < MAX_LIST_TRIES; tries++) {
    const prepared = view;
    await prepared.prepare(kind, era);
    view = gateway.views.for(caller);
    if (view === prepared) break;
  }
  const entries = `"${kind}":${view.list(kind, era)}`;
  // This comes before the text is joined for sending, which would otherwise outlast the collection.
  sweepAfter(entries.length);
  if (era === "legacy") return { kind: "result", body: new Json(`{${entries}}`), era };
  const hints = gateway.views.sources.flatMap((source) => source.hints(caller, kind) ?? []);
  const ttlMs = Math.min(...hints.map((one) => one.ttlMs));
  const scope = gateway.config.auth || hints.some((one) => one.isPrivate) ? "private" : "public";
  const caching = `"ttlMs":${Number.isFinite(ttlMs) ? ttlMs : 0},"cacheScope":"${scope}"`;
  return { kind: "result", body: new Json(`{"resultType":"complete",${entries},${caching}}`), era };
}

/** Holds each caller to its rate limit. */
function rateLimit({ store }: Gateway): Stage {
  const counts = store.kv({ name: "rate", policy: "cache" });
  return (next) => (call) => {
    const { id, rateLimit: rate } = call.caller.principal;
    const { context } = call;
    if (!rate || context.isCounted || context.route.source.isOwn || call.method === "tasks/cancel") return next(call);
    context.isCounted = true;
    // The window is part of the key, so that a reload from 100/d to 100/min does not leave the caller in the day's.
    return counts.increment(`${rate.windowMs} ${id} ${rate.windowMs}`, rate.windowMs).then(({ count, remainingMs }) => {
      if (count <= rate.calls) return next(call);
      const retryAfter = Math.ceil(remainingMs / 1000);
      const why = `not called: this caller's rate limit of ${rate.text} is used up; try again in ${retryAfter} s`;
      throw new GatewayError("limit", why, { server: context.route.source.name, data: { retryAfter } });
    });
  };
}

/** Holds all callers together to a server's and a tool's rate limit. It comes last, so only what reaches the server counts. */
function serverRateLimit({ store, config }: Gateway): Stage[] {
  if (!config.servers.some((one) => one.rateLimit || Object.values(one.tools).some((tool) => tool.rateLimit)))
    return [];
  const counts = store.kv({ name: "server-rate", policy: "cache" });
  /** When each full window ends. Calls that it would refuse must not use up the other limit meanwhile. */
  const fullUntil = new Map<string, number>();
  return [
    (next) => async (call) => {
      const {
        route: { source, entry, target },
        resumes,
      } = call.context;
      const isExempt =
        (resumes && !resumes.stage) || call.method.startsWith("tasks/") || call.topic || entry?.definition.isSubstitute;
      const limits = [
        { rate: entry?.settings?.rateLimit, tool: target.tool?.definition.id, whose: "this tool's" },
        { rate: source.settings.rateLimit, whose: "its" },
      ].flatMap(({ rate, tool, whose }) =>
        rate && !isExempt ? { ...rate, whose, key: quote([rate.windowMs, source.name, tool]) } : [],
      );
      const checkRoom = (): void => {
        for (const { key, whose, text } of limits) {
          const retryAfter = Math.ceil(((fullUntil.get(key) ?? 0) - performance.now()) / 1000);
          if (retryAfter <= 0) continue;
          const why = `not called: ${whose} rate limit of ${text} is used up; try again in ${retryAfter} s`;
          throw new GatewayError("limit", why, { server: source.name, data: { retryAfter } });
        }
      };
      checkRoom();
      for (const { key, calls, windowMs } of limits) {
        const { count, remainingMs } = await counts.increment(key, windowMs);
        if (count >= calls) fullUntil.set(key, performance.now() + Math.max(remainingMs, 1));
        if (count > calls) checkRoom();
      }
      return next(call);
    },
  ];
}

/** A "no" holds even if a reload has removed the rule or plugin that asked. */
const stopIfDeclined: Stage = (next) => (call) => {
  const { approvals, route } = call.context;
  // A source that is not launched is a plugin, whose handler gets the answers to its own questions.
  approvals?.throwIfDeclined(call, { isBeforeHandler: !route.source.settings.launch });
  return next(call);
};

/** The end of the stages: hands a call to its source, and names that source in a failure. */
function relay(gateway: Gateway, plugins: PluginHost): Handler {
  const attempts = plugins.hooks("attempt");
  const attempt = attempts.length > 0 ? compose(attempts) : undefined;
  return (call) => {
    const { route, resumes } = call.context;
    const { source, lease, target } = route;
    // A reload has removed the stage that waited for this retry.
    if (resumes?.stage) throw invalidState();
    if (target.reply) return Promise.resolve(target.reply);
    // What the gateway's own tools pass on has been through the stages as an inner call.
    if (source.isOwn) return resumes ? resumes.resume(call) : lease.call(call, target);
    const notify: Call["notify"] = (method, params) => {
      const named = call.topic ? inHostsTerms(gateway, call, params) : params;
      // Calls and subscriptions outlast reloads, so a server's latest hooks apply.
      const filters = (source.hooks ?? plugins.hooks)("message");
      if (named && call.topic)
        for (const told of (source.hooks ?? plugins.hooks)("told")) told(call.caller.host, source, call.topic);
      if (named)
        call.notify(
          method,
          filters.reduce((message, filter) => filter(message, source, call.caller.principal.variables), named),
        );
    };
    const sent = { ...call, notify };
    return (resumes ? resumes.resume(sent) : lease.call(sent, target, attempt)).catch((thrown) => {
      const { code, message, details } = GatewayError.from(thrown);
      throw new GatewayError(code, gateway.secrets.mask(message), { ...details, server: source.name });
    });
  };
}

/** Puts an update under the URI or task handle that the host subscribed to. Gives nothing if the host may not have it. */
function inHostsTerms({ views }: Gateway, { topic, caller, context }: Call, params: Json): Json | undefined {
  const { source, target } = context.route;
  if (!topic || !target.topic) return params;
  // The view is taken anew, so that nothing slips through between a reload and the review of subscriptions.
  const view = views.knows(caller.profile) ? views.for(caller) : undefined;
  const current = view?.source(source.name);
  if (!view || !current) return undefined;
  if (topic.kind === "taskIds")
    return exposeResult(params, (uri) => exposeUri(view, current, caller, uri)).with({ taskId: quote(topic.id) });
  if (current.settings.toolsOnly) return undefined;
  return params.with({ uri: quote(topic.id + String(params.value.uri).slice(target.topic.id.length)) });
}
