import type { Call, Client, Handler, Reply, Topic } from "../../call.ts";
import { valueWithin } from "../../lib/async.ts";
import { Backoff } from "../../lib/backoff.ts";
import { PRODUCT } from "../../lib/product.ts";
import { META, MODERN_VERSION } from "../../protocol/eras.ts";
import { cancelledError, GatewayError, RPC } from "../../protocol/errors.ts";
import { encodeHeader, paramHeaders } from "../../protocol/headers.ts";
import { dig, Json, type JsonObject, quote, serialText } from "../../protocol/json.ts";
import { FEATURES, topicKey } from "../../protocol/lists.ts";
import type { Answer, Notification, Request } from "../../protocol/messages.ts";
import { errorAnswer, isQuestion, nameOf } from "../../protocol/messages.ts";
import { type Answers, askAndRetry, type Retry, stateOf, withState } from "../../protocol/questions.ts";
import type { Target } from "../source.ts";
import { McpBackend, rootsResult } from "./backend.ts";
import { serverParams, withOwnMeta } from "./connection.ts";

const ACKNOWLEDGE_MS = 1000;

/** One `subscriptions/listen` request, which is sent again whenever its stream ends. */
interface Subscription {
  filter: JsonObject;
  topic: Topic | undefined;
  backoff: Backoff;
  id?: number;
  timer?: NodeJS.Timeout;
  acknowledged(refusal: Answer | undefined): void;
}

/** A modern server needs only its own names, and the host's declarations restated in `_meta`. */
export class ModernBackend extends McpBackend {
  #subscriptions = new Map<string, Subscription>();

  async begin(): Promise<void> {
    const changing = FEATURES.filter((feature) => dig(this.info.capabilities, feature, "listChanged"));
    if (changing.length === 0) return;
    await this.#subscribe("lists", Object.fromEntries(changing.map((feature) => [`${feature}ListChanged`, true])));
  }

  call(call: Call, target: Target): Promise<Reply> {
    const [refusal] = call.refusals?.values() ?? [];
    if (refusal) {
      const unquoted = "the host refused its question";
      return Promise.reject(
        new GatewayError("refused", `${unquoted}: ${refusal.body.value.message}`, { unquoted, hasBegun: true }),
      );
    }
    const { roots } = this.server.settings;
    if (!Array.isArray(roots)) return this.#send(call, target);
    return callWithRoots(call, roots, (round) => this.#send(round, target));
  }

  subscribe(topic: Topic): Promise<Answer | undefined> {
    return this.#subscribe(topicKey(topic), { [topic.kind]: [topic.id] }, topic);
  }

  unsubscribe(topic: Topic): void {
    const subscription = this.#subscriptions.get(topicKey(topic));
    this.#subscriptions.delete(topicKey(topic));
    clearTimeout(subscription?.timer);
    if (subscription?.id !== undefined) this.connection.cancel(subscription.id, cancelledError());
  }

  onRequest({ id, method }: Request): void {
    const error = new GatewayError("unknown_method", `A modern server cannot send ${method}`);
    this.connection.respond(id, errorAnswer(error));
  }

  onNotification(notification: Notification, via?: number): void {
    const { method, params } = notification;
    const find = (id: unknown): Subscription | undefined =>
      [...this.#subscriptions.values()].find((one) => one.id === id);
    const subscription = find(via ?? dig(params.value, "_meta", META.subscription));
    if (method === "notifications/subscriptions/acknowledged") {
      subscription?.acknowledged(refusalIn(params, subscription.filter));
    } else if (method === "notifications/cancelled") {
      const id = find(params.value.requestId)?.id;
      if (id !== undefined) this.connection.cancel(id, cancelledError());
    } else {
      // A task goes on writing after its call, and a host that listens need never poll it.
      if (method === "notifications/tasks") this.wroteLate();
      this.route(notification, via, subscription?.topic);
    }
  }

  override onLost(error: GatewayError): void {
    super.onLost(error);
    for (const { timer } of this.#subscriptions.values()) clearTimeout(timer);
  }

  #send(call: Call, target: Target): Promise<Reply> {
    const { connection } = this;
    const id = connection.nextId();
    // Progress is always asked for, since it restarts the timeout.
    const params = serverParams(call.params, target, `"progressToken":${serialText(id)},${declarations(call.client)}`);
    const headers = connection.transport.streamPerRequest ? mirroredHeaders(call, target) : undefined;
    return new Promise((resolve, reject) => {
      this.inFlight.add(id, { call });
      const answer = ({ kind, body }: Answer): void => {
        this.inFlight.remove(id);
        // The headers come from the listed schema, so that is out of date.
        if (kind === "error" && body.value.code === RPC.headerMismatch) this.onMissed();
        resolve({ kind, body, era: "modern" });
      };
      const fail = (error: GatewayError): void => {
        this.inFlight.abandon(id, call);
        this.inFlight.remove(id);
        reject(error);
      };
      const progress = (update: Json): void => call.notify("notifications/progress", update);
      const { timeout } = this.server.settings;
      connection.start(id, call.method, params, { timeout, answer, fail, progress }, headers);
      call.cancellation.onCancel(() => connection.cancel(id, cancelledError()));
    });
  }

  #subscribe(key: string, filter: JsonObject, topic?: Topic): Promise<Answer | undefined> {
    const refusal = new Promise<Answer | undefined>((acknowledged) => {
      const subscription = { filter, topic, backoff: new Backoff(), acknowledged };
      this.#subscriptions.set(key, subscription);
      this.#listen(key, subscription);
    });
    return valueWithin(refusal, ACKNOWLEDGE_MS);
  }

  #listen(key: string, subscription: Subscription): void {
    const ended = (answer?: Answer): void => {
      if (answer?.kind === "error") return void subscription.acknowledged(answer);
      if (this.connection.lostBecause || this.#subscriptions.get(key) !== subscription) return;
      // Updates may have been sent while no stream was open.
      subscription.acknowledged = (refusal) => refusal ?? this.onMissed();
      subscription.timer = setTimeout(() => this.#listen(key, subscription), subscription.backoff.next());
    };
    subscription.backoff.begin();
    subscription.id = this.connection.nextId();
    const params = withOwnMeta(Json.of({ notifications: subscription.filter }));
    const waiter = { timeout: Infinity, answer: ended, fail: () => ended() };
    this.connection.start(subscription.id, "subscriptions/listen", params, waiter);
  }
}

/** An acknowledgement names what the server will honour, so a topic that it leaves out is refused. */
function refusalIn(acknowledgement: Json, filter: JsonObject): Answer | undefined {
  const isLeftOut = ([kind, topics]: [string, unknown]): boolean => {
    const honoured = dig(acknowledgement.value, "notifications", kind);
    return Array.isArray(topics) && !(Array.isArray(honoured) && honoured.length > 0);
  };
  if (!Object.entries(filter).some(isLeftOut)) return undefined;
  return errorAnswer(new GatewayError("unknown_method", "This server sends no updates for it"));
}

function mirroredHeaders(call: Call, { changes, tool }: Target): Record<string, string> {
  const mirrored = tool?.definition.mirrored;
  const headers = mirrored?.length ? paramHeaders(mirrored, call.params.value.arguments) : {};
  const own = changes.name ?? changes.uri ?? changes.taskId;
  const name = own === undefined ? nameOf(call.method, call.params.value) : JSON.parse(own);
  if (name !== undefined) headers["mcp-name"] = encodeHeader(name);
  return headers;
}

const BEFORE_CAPABILITIES = `"${META.version}":"${MODERN_VERSION}","${META.capabilities}":`;
/** A legacy session declares itself once, so its text is written once. A modern host's `Client` lasts for one call. */
const declaredBySession = new WeakMap<Client, string>();

/** What a host has declared, as the members of `_meta` that a modern server needs in every call. */
function declarations(client: Client): string {
  const { era, capabilities, info = PRODUCT, logLevel } = client;
  const known = era === "legacy" ? declaredBySession.get(client) : undefined;
  if (known) return known;
  const level = logLevel ? `,"${META.logLevel}":${quote(logLevel)}` : "";
  const text = `${BEFORE_CAPABILITIES}${quote(capabilities)},"${META.clientInfo}":${quote(info)}${level}`;
  if (era === "legacy") declaredBySession.set(client, text);
  return text;
}

/** After this many rounds the host gets the question, so that a server cannot keep the gateway answering. */
const MAX_ROOTS_ROUNDS = 8;

/** Sends a call to a modern server, and answers its `roots/list` questions with the configured roots. */
async function callWithRoots(call: Call, uris: string[], send: Handler): Promise<Reply> {
  const client = { ...call.client, capabilities: { ...call.client.capabilities, roots: {} } };
  // The keys of the last reply's questions that the gateway answers, and the host never sees.
  let ownKeys = stateOf<string[]>(call, "roots") ?? [];
  let [forHost, rounds] = [Json.empty, 0];
  const sendRound = async ({ params }: Retry): Promise<Reply> => {
    const reply = await send({ ...call, client, params: withRoots(params, ownKeys, uris) });
    const asked = (isQuestion(reply) && reply.body.object("inputRequests")) || Json.empty;
    ownKeys = Object.keys(asked.value).filter((key) => dig(asked.value, key, "method") === "roots/list");
    forHost = asked.with(Object.fromEntries(ownKeys.map((key) => [key, undefined])));
    return reply;
  };
  const ask = (): Answers | undefined =>
    ownKeys.length > 0 && forHost.members.size === 0 && ++rounds < MAX_ROOTS_ROUNDS ? {} : undefined;
  const reply = await askAndRetry(call.params, sendRound, ask, ask);
  if (ownKeys.length === 0) return reply;
  return withState({ ...reply, body: reply.body.with({ inputRequests: forHost.text }) }, "roots", ownKeys);
}

/** Adds the configured roots as the answer to each of `ownKeys`, and in place of any roots that the host gave. */
function withRoots(params: Json, ownKeys: string[], uris: string[]): Json {
  const responses = params.object("inputResponses") ?? Json.empty;
  const fromHost = Object.keys(responses.value).filter((key) => dig(responses.value, key, "roots") !== undefined);
  const answers = [...ownKeys, ...fromHost].map((key) => [key, rootsResult(uris).text]);
  return answers.length === 0
    ? params
    : params.with({ inputResponses: responses.with(Object.fromEntries(answers)).text });
}
