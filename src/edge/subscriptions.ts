// Tells hosts of changes that happen outside a call: to the lists that they follow and the topics that they watch.

import type { Call, Caller, Client, Reply, Route, Topic } from "../call.ts";
import type { View } from "../catalog/view.ts";
import type { Gateway } from "../gateway.ts";
import { Cancellation } from "../lib/async.ts";
import { requireTasks } from "../pipeline/route.ts";
import { textBytes } from "../protocol/bounds.ts";
import { type Era, META } from "../protocol/eras.ts";
import { GatewayError } from "../protocol/errors.ts";
import { isObject, Json, type JsonObject } from "../protocol/json.ts";
import { changeNotice, covers, FEATURES, type Feature, topicKey } from "../protocol/lists.ts";
import { notificationText, type Request, resultReply } from "../protocol/messages.ts";
import { type Exchange, reserveLasting } from "./requests.ts";

/** Changes that come this close together are announced once. */
const COALESCE_MS = 20;

/** Brings changes that happen outside a call to every host that listens, each through its own view. */
export class Subscribers {
  readonly all = new Set<Subscriber>();
  #timer: NodeJS.Timeout | undefined;

  /** The config has changed. */
  reloaded(): void {
    for (const subscriber of this.all) subscriber.startServers();
    this.changed();
  }

  /** A list has changed. */
  changed(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const subscriber of this.all) subscriber.review();
    }, COALESCE_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const subscriber of this.all) subscriber.close();
  }
}

type Send = (method: string, params?: Json) => void;
type Subscription = Call & { topic: Topic };

/** The heap that one subscription takes: about this many bytes, and this many copies of its URI. */
const SUBSCRIPTION_BYTES = 3072;
const URI_COPIES = 6;

function checkCount(count: number, { config: { limits } }: Gateway): void {
  if (count > limits.subscriptions)
    throw new GatewayError("limit", `More than limits.subscriptions (${limits.subscriptions})`);
}

/** One session or listen stream, with the lists and topics that it wants to hear about. */
export class Subscriber {
  caller: Caller;
  /** Fires when it is closed, from either side. */
  readonly closed = new Cancellation();
  #gateway: Gateway;
  #era: Era;
  #send: Send;
  /** For each list that it follows, the view that it was last told of. */
  #told = new Map<Feature, View>();
  #subscriptions = new Map<string, Subscription>();

  constructor(gateway: Gateway, caller: Caller, era: Era, send: Send) {
    this.#gateway = gateway;
    this.caller = caller;
    this.#era = era;
    this.#send = send;
    gateway.subscribers.all.add(this);
  }

  follow(features: Feature[]): void {
    const view = this.#gateway.views.for(this.caller);
    for (const feature of features) if (!this.#told.has(feature)) this.#told.set(feature, view);
  }

  /** Throws if the gateway refuses the subscription. Gives the server's refusal, if that refuses. */
  async watch(topic: Topic, client: Client, isCounted = false): Promise<Reply | undefined> {
    if (this.#subscriptions.has(topicKey(topic)) || this.closed.cancelled) return undefined;
    checkCount(this.#subscriptions.size + 1, this.#gateway);
    return this.#subscribe(topic, client, isCounted);
  }

  unwatch(topic: Topic): void {
    this.#subscriptions.get(topicKey(topic))?.cancellation.cancel();
    this.#subscriptions.delete(topicKey(topic));
  }

  /** Starts the caller's own instances. Until they run they have no lists, so the host would hear of no change. */
  startServers(): void {
    const { views } = this.#gateway;
    if (this.#told.size > 0 && views.knows(this.caller.profile)) views.settled(this.caller);
  }

  /** Announces what has changed in the caller's view, and moves subscriptions whose instance has gone. */
  review(): void {
    const { views, log } = this.#gateway;
    if (!views.knows(this.caller.profile)) return void this.close();
    const view = views.for(this.caller);
    for (const [feature, told] of this.#told) {
      this.#told.set(feature, view);
      view.differsFrom(told, feature, this.#era).then(
        (differs) => differs && !this.closed.cancelled && this.#send(changeNotice(feature)),
        (err) => log.error({ err }, "cannot compare lists"),
      );
    }
    // A shutdown closes every instance, and there is none to move to.
    if (this.#gateway.isStopping) return;
    const mayBeRefused =
      this.#subscriptions.size > 0 && this.#gateway.hooks("mayRefuseSubscriptions").some((may) => may(this.caller));
    for (const { topic, client, context } of [...this.#subscriptions.values()]) {
      const route = context.routed;
      if (!route) continue;
      const source = view.source(route.source.name);
      const isWithdrawn = topic.kind === "resourceSubscriptions" && source?.settings.toolsOnly;
      if (source && !isWithdrawn && !mayBeRefused && !route.lease.isClosing) continue;
      this.unwatch(topic);
      if (isWithdrawn) continue;
      this.#subscribe(topic, client, true, route).catch((error) =>
        log.warn(`dropped a subscription: ${GatewayError.from(error).sentence}`),
      );
    }
  }

  close(): void {
    this.#gateway.subscribers.all.delete(this);
    for (const { topic } of this.#subscriptions.values()) this.unwatch(topic);
    this.closed.cancel();
  }

  /** A subscription is a call like any other: routed, rate-limited and recorded. */
  async #subscribe(topic: Topic, client: Client, isCounted: boolean, renews?: Route): Promise<Reply | undefined> {
    const memory = reserveLasting(this.caller.principal, SUBSCRIPTION_BYTES + URI_COPIES * textBytes(topic.id));
    const context = this.#gateway.pipeline.context();
    [context.renews, context.isCounted] = [renews, isCounted];
    const call: Subscription = {
      method: this.#era === "legacy" ? "resources/subscribe" : "subscriptions/listen",
      params: Json.of(topic.kind === "taskIds" ? { taskId: topic.id } : { uri: topic.id }),
      caller: this.caller,
      client,
      context,
      topic,
      cancellation: new Cancellation(),
      notify: (method, params) => {
        if (!this.#hasNarrower(topic, params.value.uri)) this.#send(method, params);
      },
    };
    call.cancellation.onCancel(() => memory.release());
    this.#subscriptions.set(topicKey(topic), call);
    let isHonoured = false;
    try {
      const reply = await this.#gateway.pipeline.handle(call);
      isHonoured = reply.kind === "result";
      return isHonoured ? undefined : reply;
    } finally {
      if (!isHonoured && !call.cancellation.cancelled) this.unwatch(topic);
    }
  }

  /** Of overlapping subscriptions, only the narrowest passes an update on. */
  #hasNarrower({ id }: Topic, uri: unknown): boolean {
    if (typeof uri !== "string" || uri === id) return false;
    return [...this.#subscriptions.values()].some(({ topic }) => topic.id.length > id.length && covers(topic.id, uri));
  }
}

const ACKNOWLEDGED = "notifications/subscriptions/acknowledged";

function topicsOf(filter: JsonObject, kind: Topic["kind"]): Topic[] {
  const ids = filter[kind] ?? [];
  if (Array.isArray(ids) && ids.every((id) => typeof id === "string"))
    return [...new Set(ids)].map((id) => ({ kind, id }));
  throw new GatewayError("invalid_params", `Invalid params: ${kind} must be a list of strings`);
}

const isAtLimit = (refusal: unknown): boolean =>
  refusal instanceof GatewayError && (refusal.code === "limit" || refusal.code === "overloaded");

/** Gives each topic's refusal, if any. A stream counts as one call, so only the first topic that is routed is charged. */
async function watchAll(
  subscriber: Subscriber,
  topics: Topic[],
  client: Client,
): Promise<(Reply | GatewayError | undefined)[]> {
  const refusals = [];
  for (const topic of topics) {
    const refusal = await subscriber.watch(topic, client).catch(GatewayError.from);
    refusals.push(refusal);
    if (!(refusal instanceof GatewayError)) break;
    if (isAtLimit(refusal)) return refusals;
  }
  const rest = topics
    .slice(refusals.length)
    .map((topic) => subscriber.watch(topic, client, true).catch(GatewayError.from));
  return [...refusals, ...(await Promise.all(rest))];
}

/** Serves `subscriptions/listen`. Its result, which marks a graceful end, comes when the stream is closed. */
export async function listen(
  gateway: Gateway,
  { id, params }: Request,
  client: Client,
  exchange: Exchange,
): Promise<Reply> {
  const { notifications: filter } = params.value;
  if (!isObject(filter)) throw new GatewayError("invalid_params", "Invalid params: notifications must be an object");
  const [resources, tasks] = [topicsOf(filter, "resourceSubscriptions"), topicsOf(filter, "taskIds")];
  const topics = [...resources, ...tasks];
  if (tasks.length > 0) requireTasks(client.capabilities);
  checkCount(topics.length, gateway);
  if (topics.length > 0) await gateway.views.settled(exchange.caller);

  const tagged = (body: Json): Json =>
    body.with({ _meta: (body.object("_meta") ?? Json.empty).with({ [META.subscription]: id }).text });
  // Nothing may come before the acknowledgement.
  let early: Set<string> | undefined = new Set();
  const subscriber = new Subscriber(gateway, exchange.caller, "modern", (method, body = Json.empty) => {
    const text = notificationText(method, tagged(body));
    if (early) early.add(text);
    else exchange.send(text);
  });
  exchange.cancellation.onCancel(() => subscriber.close());
  const features = FEATURES.filter((feature) => filter[`${feature}ListChanged`] === true);
  subscriber.follow(features);

  const refusals = await watchAll(subscriber, topics, client);
  // Fail the whole request at a limit, so that the host tries again. Leaving a topic out would refuse it for good.
  const limited = refusals.find(isAtLimit);
  if (limited) {
    subscriber.close();
    throw limited;
  }
  const honoured = (kind: Topic["kind"]): string[] | undefined =>
    filter[kind]
      ? topics.filter((topic, at) => topic.kind === kind && !refusals[at]).map((topic) => topic.id)
      : undefined;
  const notifications = {
    ...Object.fromEntries(features.map((feature) => [`${feature}ListChanged`, true])),
    resourceSubscriptions: honoured("resourceSubscriptions"),
    taskIds: honoured("taskIds"),
  };
  const acknowledgement = notificationText(ACKNOWLEDGED, tagged(Json.of({ notifications })));
  if (!exchange.cancellation.cancelled && !exchange.send(acknowledgement)) {
    subscriber.close();
    throw new GatewayError("invalid_request", "subscriptions/listen needs an Accept header with text/event-stream");
  }
  for (const text of early) exchange.send(text);
  early = undefined;
  await new Promise<void>((resolve) => subscriber.closed.onCancel(resolve));
  return resultReply(tagged(Json.of({ resultType: "complete" })));
}
