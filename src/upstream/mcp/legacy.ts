import type { Call, Parked, Reply, Topic } from "../../call.ts";
import { lazy } from "../../lib/lazy.ts";
import { Reservation } from "../../lib/limiter.ts";
import { heapFor, TINY_BYTES } from "../../lib/memory.ts";
import { NO_ROOM, REQUEST_COPIES, weigh } from "../../protocol/bounds.ts";
import { severity, TASKS_EXTENSION } from "../../protocol/eras.ts";
import { cancelledError, GatewayError, RPC } from "../../protocol/errors.ts";
import { dig, Json, quote, serialText } from "../../protocol/json.ts";
import type { Answer, Notification, Request } from "../../protocol/messages.ts";
import { invalidState, questionReply } from "../../protocol/questions.ts";
import { withRemark } from "../../protocol/results.ts";
import type { Target } from "../source.ts";
import { McpBackend } from "./backend.ts";
import { serverParams, type Waiter } from "./connection.ts";
import { LegacyQuestions, type Question } from "./legacy-questions.ts";
import type { LegacyTasks } from "./legacy-tasks.ts";

const loadTasks = lazy(() => import("./legacy-tasks.ts"));

const SET_LEVEL_MS = 1000;
/** How long a result waits for the log messages that it may have overtaken on another stream. */
const TRAILING_LOGS_MS = 25;
/** A legacy server does not know `inputResponses`, and only the gateway says when it runs a `task`. */
const NOT_FOR_LEGACY = new Set(["inputResponses", "task"]);
const REFUSALS = new Set<unknown>(["decline", "cancel"]);

/** Makes a legacy server look modern to the core. */
export class LegacyBackend extends McpBackend<LegacyCall> {
  #questions = new LegacyQuestions(this);
  /** The lowest level that any host has asked for. Each host's edge drops what is below its own. */
  #logSeverity = Infinity;
  /** Set once it has logged on its session's stream, though each call has a stream of its own. */
  #logsApart = false;
  /** Made for the first call that runs as a task. */
  #tasks: LegacyTasks | undefined;

  async begin(): Promise<void> {
    await this.connection.notify("notifications/initialized");
    await this.connection.transport.initialized?.();
  }

  call(call: Call, target: Target): Promise<Reply> {
    const { requestState, inputResponses } = call.params.value;
    // Such a state is from an earlier connection, on which this server spoke the modern era.
    if (requestState !== undefined) return Promise.reject(invalidState());
    // Answers with no state follow a URL elicitation that the server asked for in an error. This is a new call.
    if (inputResponses && Object.values(inputResponses).some((one) => REFUSALS.has(dig(one, "action"))))
      return Promise.reject(
        new GatewayError("refused", "the user declined to open the link that it needs", { hasBegun: true }),
      );
    const isTask = this.#runsAsTask(call, target);
    if (isTask && !this.#tasks)
      return loadTasks().then(({ LegacyTasks }) => {
        this.#tasks ??= new LegacyTasks(this);
        return call.cancellation.cancelled ? Promise.reject(cancelledError()) : this.call(call, target);
      });
    const levelSet = this.#lowerLogLevel(call.client.logLevel);
    const id = this.connection.nextId();
    // Progress is always asked for, since it restarts the timeout.
    const params = serverParams(call.params, target, `"progressToken":${serialText(id)}`, NOT_FOR_LEGACY);
    const sent = new LegacyCall(id, call, this.server.settings.timeout, this.#ended);
    const send = (): void => {
      if (sent.hasOutcome) return;
      if (isTask) this.#tasks?.start(sent, params);
      else this.connection.start(id, call.method, params, sent);
    };
    // A modern host can be sent nothing after the result, whereas a legacy one has its session's stream.
    sent.awaitsLogs = this.#logsApart && call.client.era === "modern" && call.client.logLevel !== undefined;
    this.inFlight.add(id, sent);
    const reply = sent.wait(call);
    if (this.#questions.waitingForCall && this.#questions.offer(sent)) sent.unsent = send;
    else if (levelSet) levelSet.then(send);
    else send();
    call.cancellation.onCancel(() => this.#questions.giveUp(sent, cancelledError()));
    return reply;
  }

  async subscribe(topic: Topic): Promise<Answer | undefined> {
    const answer = await this.#requestFor(topic, "resources/subscribe");
    return answer.kind === "error" ? answer : undefined;
  }

  unsubscribe(topic: Topic): void {
    this.#requestFor(topic, "resources/unsubscribe").catch(() => {});
  }

  rootsChanged(): void {
    this.connection.notify("notifications/roots/list_changed");
  }

  override close(): Promise<void> {
    for (const sent of this.inFlight.all) if (sent.isParked) this.#questions.giveUp(sent, cancelledError());
    return super.close();
  }

  onRequest(given: Request, stream?: number): void {
    const [request, via] = this.#tasks?.attribute(given, stream) ?? [given, stream];
    this.#questions.receive(request, via).catch((error) => this.context.log.warn(GatewayError.from(error).message));
  }

  onNotification(given: Notification, stream?: number): void {
    const [notification, via] = this.#tasks?.attribute(given, stream) ?? [given, stream];
    const { method, params } = notification;
    if (method === "notifications/message" && via === undefined)
      this.#logsApart = this.connection.transport.streamPerRequest;
    if (method === "notifications/cancelled") this.#questions.withdraw(params.members.get("requestId"));
    else if (method === "notifications/elicitation/complete") this.#questions.elicitationCompleted(method, params);
    else if (method === "notifications/tasks/status") this.#tasks?.report(params);
    else this.route(notification, via);
  }

  /** A tool that only allows tasks runs as one if the host asked for that, since it may then be silent for long. */
  #runsAsTask({ params }: Call, { tool }: Target): boolean {
    const support = tool?.definition.taskSupport;
    if (!support || !dig(this.info.capabilities, "tasks", "requests", "tools", "call")) return false;
    return support === "required" || params.value.task !== undefined;
  }

  /** Gives a promise if the server must first be told to log more than it does. */
  #lowerLogLevel(level: string | undefined): Promise<unknown> | undefined {
    if (level === undefined || !this.info.capabilities.logging || severity(level) >= this.#logSeverity)
      return undefined;
    this.#logSeverity = severity(level);
    return this.connection.request("logging/setLevel", Json.of({ level }), SET_LEVEL_MS).catch(() => {});
  }

  #requestFor({ id: uri }: Topic, method: string): Promise<Answer> {
    return this.inFlight.trackOwn(this.connection.request(method, Json.of({ uri }), this.server.settings.timeout));
  }

  #ended = (sent: LegacyCall, outcome: Answer | GatewayError): void => {
    if (sent.questions.size > 0) this.#questions.release(sent, outcome);
    if (outcome instanceof GatewayError) this.inFlight.abandon(sent.id, sent.call);
    else if (outcome.kind === "error" && outcome.body.value.code === RPC.legacyUrlElicitation) {
      for (const asked of outcome.body.object("data")?.array("elicitations") ?? []) {
        this.#questions.noteElicitation(asked?.value.elicitationId, sent.call.caller.host);
      }
    }
    this.inFlight.remove(sent.id);
  };
}

/**
 * In a session, some SDKs refuse a tool that gives `input_required` or needs the tasks extension. They blame the host,
 * whatever it has declared. The call may have run by then, so it is not sent again.
 */
function withEraAdvice(error: Json): Json {
  const { message, data } = error.value;
  const needsTasks = dig(data, "requiredCapabilities", "extensions", TASKS_EXTENSION);
  if (typeof message !== "string" || !(needsTasks || message.includes("InputRequiredResult"))) return error;
  return error.with({
    message: quote(`${message} (To use this tool, give its server "era: modern" in the gateway's config.)`),
  });
}

type OnEnd = (sent: LegacyCall, outcome: Answer | GatewayError) => void;

/**
 * A call at a legacy server. While the host answers a question, it is parked: nobody waits for it,
 * and its outcome is held until the retry.
 */
export class LegacyCall implements Waiter {
  readonly id: number;
  readonly timeout: number;
  /** The latest of the call and its retries. */
  call: Call;
  /** The questions that this call carries to its host, by their key in `inputRequests`. */
  readonly questions = new Map<string, Question>();
  /** How many open questions may be this call's. */
  pauses = 0;
  /** Set when a question that may be this call's was refused, since another host might have answered it. */
  isHostSpecific = false;
  awaitsLogs = false;
  /** Why its host could not be asked a question that was surely this call's. */
  unasked: string | undefined;
  /** When it was parked, until a retry or its end. */
  parkedAt: number | undefined;
  endedAt: number | undefined;
  /** Sends the request. Set while the call is held back to first carry a question that the server asked before it. */
  unsent: (() => void) | undefined;
  /** Resolves the `withdrawn` of the reply that parked it. */
  withdraw: (() => void) | undefined;
  /** Hears of the server's answer, even while the call is parked. */
  onAnswer: (() => void) | undefined;
  /** The keys of the questions in that reply. Later ones wait for the retry. */
  shown: string[] = [];
  /** The request that waits for the call. There is none while it is parked. */
  #waiter: { resolve(reply: Reply): void; reject(error: GatewayError): void } | undefined;
  #outcome: Answer | GatewayError | undefined;
  #onEnd: OnEnd;
  /** The memory that its arguments, questions and early result hold while it is parked. */
  #reserved: Map<Json, Reservation> | undefined;

  constructor(id: number, call: Call, timeout: number, onEnd: OnEnd) {
    this.id = id;
    this.call = call;
    this.timeout = timeout;
    this.#onEnd = onEnd;
  }

  get isParked(): boolean {
    return this.#waiter === undefined;
  }

  get askingSince(): number | undefined {
    return this.questions.size > 0 ? this.parkedAt : undefined;
  }

  get hasOutcome(): boolean {
    return this.#outcome !== undefined;
  }

  /** Whether the server has answered, which a parked call's host has yet to learn. */
  get isOver(): boolean {
    return this.hasOutcome && !(this.#outcome instanceof Error);
  }

  /** Waits, for the call or one of its retries, until there is an outcome or a question. */
  wait(call: Call): Promise<Reply> {
    this.call = call;
    return new Promise((resolve, reject) => {
      this.#waiter = { resolve, reject };
      this.#deliver();
    });
  }

  /** Reserves memory for a question and, at the first, for the call itself. Says whether there was room. */
  reserve(question: Question): boolean {
    // A legacy host's request stays open while it is asked, and is counted as a request.
    const isCounted = this.#reserved || this.call.client.era === "legacy" || this.#keep(this.call.params);
    if (!isCounted) return false;
    this.#reserved ??= new Map();
    return this.#keep(question.params);
  }

  forget(key: string, { params }: Question): void {
    this.questions.delete(key);
    this.#reserved?.get(params)?.release();
    this.#reserved?.delete(params);
  }

  /** Answers the waiting call with this call's questions. */
  park(parked: Parked): void {
    const asked = [...this.questions].map(
      ([key, { method, params }]) => `${quote(key)}:{"method":${quote(method)},"params":${params.text}}`,
    );
    this.parkedAt = performance.now();
    this.shown = [...this.questions.keys()];
    const withdrawn = new Promise<void>((resolve) => {
      this.withdraw = resolve;
    });
    this.#waiter?.resolve({ ...questionReply(`{${asked.join(",")}}`), era: "legacy", parked, withdrawn });
    this.#waiter = undefined;
    // A modern host's request ends with this reply, and nothing may be sent for it afterwards.
    const { client } = this.call;
    if (client.era === "modern") this.call = { ...this.call, client: { ...client, logLevel: undefined }, notify() {} };
  }

  answer(answer: Answer): void {
    if (this.awaitsLogs && this.#keep(answer.body)) {
      this.awaitsLogs = false;
      return void setTimeout(() => this.hasOutcome || this.answer(answer), TRAILING_LOGS_MS);
    }
    if (this.isParked && !this.#keep(answer.body))
      return void this.fail(new GatewayError("limit", `its reply ${NO_ROOM}`));
    this.#outcome = answer;
    this.onAnswer?.();
    this.endedAt = performance.now();
    this.#deliver();
  }

  fail(error: GatewayError): void {
    this.#outcome = error;
    this.endedAt = performance.now();
    this.withdraw?.();
    this.#deliver();
  }

  progress(params: Json): void {
    this.call.notify("notifications/progress", params);
  }

  isPaused(): boolean {
    return this.pauses > 0;
  }

  #deliver(): void {
    const [outcome, waiter] = [this.#outcome, this.#waiter];
    if (!outcome || !waiter) return;
    this.#onEnd(this, outcome);
    for (const reservation of this.#reserved?.values() ?? []) reservation.release();
    if (outcome instanceof Error) return void waiter.reject(outcome);
    const { kind } = outcome;
    const body = kind === "error" ? withEraAdvice(outcome.body) : outcome.body;
    // A server may hide that its question failed, and pass off what it did without the answer as success.
    const hasGap = this.unasked && kind === "result" && this.call.method === "tools/call";
    const remark = hasGap && `The tool ran, and its result is above, but ${this.unasked}`;
    const told = remark ? withRemark(body, remark).with({ isError: "true" }) : body;
    waiter.resolve({ kind, body: told, era: "legacy", isHostSpecific: this.isHostSpecific });
  }

  /** Counts a message's memory once, and says whether there was room for it. */
  #keep(message: Json): boolean {
    if (message.text.length <= TINY_BYTES || this.#reserved?.has(message)) return true;
    const weight = weigh(message.text, REQUEST_COPIES);
    // Parked calls have a share apart from the caller's requests, or they could keep out the retries that end them.
    const reservation = new Reservation(heapFor(weight), `parked for ${this.call.caller.principal.id}`);
    if (!reservation.grow(weight)) return false;
    this.#reserved ??= new Map();
    this.#reserved.set(message, reservation);
    return true;
  }
}
