import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Call, Host, Reply } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import { type Answer, errorAnswer, type Id, type Request } from "../protocol/messages.ts";
import { lacksCapability, missingCapability } from "../protocol/questions.ts";
import type { AdapterContext } from "./adapter.ts";
import type { Connection } from "./connection.ts";
import type { LegacyFlight, Question } from "./legacy-flight.ts";
import { rootsResult } from "./roots.ts";
import type { Traffic } from "./traffic.ts";

const ASKABLE = new Set(["elicitation/create", "sampling/createMessage", "roots/list"]);
/** Only these may be answered with `input_required`. */
const CARRIERS = new Set(["tools/call", "prompts/get", "resources/read"]);
const canCarry = ({ call, hasOutcome }: LegacyFlight): boolean => CARRIERS.has(call.method) && !hasOutcome;
const MOST_OPEN_QUESTIONS = 64;

/** Turns a legacy server's own requests into `input_required` results, and retries into its answers. */
export class LegacyQuestions {
  #connection: Connection;
  #traffic: Traffic<LegacyFlight>;
  #context: AdapterContext;
  #parked = new Map<string, LegacyFlight>();
  /** A request for a modern host's roots that came outside a call, and waits for the next. */
  #unasked: Request | undefined;
  /** Who was sent each URL elicitation, to tell them when it completes. */
  #elicited: LRUCache<string, Host> | undefined;
  #lastKey = 0;

  constructor(connection: Connection, traffic: Traffic<LegacyFlight>, context: AdapterContext) {
    this.#connection = connection;
    this.#traffic = traffic;
    this.#context = context;
  }

  async receive(request: Request, via: number | undefined): Promise<void> {
    const { id, method, params } = request;
    const { roots } = this.#context.settings();
    if (method === "ping") return this.#connection.respond(id, { kind: "result", body: Json.empty });
    if (method === "roots/list" && Array.isArray(roots)) {
      return this.#connection.respond(id, { kind: "result", body: rootsResult(roots) });
    }
    if (!ASKABLE.has(method) || (method === "roots/list" && !roots)) {
      return this.#connection.respond(
        id,
        errorAnswer(new GatewayError("unknown_method", `Method not found: ${method}`)),
      );
    }
    const concerns = this.#traffic.candidates(via)?.filter((flight) => !flight.hasOutcome);
    if (!concerns) {
      const why = "calls of several hosts are in flight, so the gateway cannot tell which to ask";
      this.#context.log.warn(`refused ${method}: ${why}; isolation: client solves this`);
      return this.#refuse(id, why, this.#traffic.all);
    }
    if (concerns.some(canCarry)) return this.#carry({ ...request, concerns });
    const { owner } = this.#context;
    const answer = await owner?.ask?.(method, params);
    if (answer) return this.#connection.respond(id, answer);
    if (!owner || method !== "roots/list") return this.#refuse(id, NO_CARRIER, concerns);
    if (this.#unasked) this.#refuse(this.#unasked.id, NO_CARRIER, []);
    this.#unasked = request;
    // The request that showed the host to be modern may have been a call.
    this.#traffic.all.some((flight) => this.offer(flight));
  }

  /** Lets a new call carry the question that had none. Says whether the call is parked by that. */
  offer(flight: LegacyFlight): boolean {
    const request = this.#unasked;
    if (!request || !canCarry(flight)) return false;
    this.#unasked = undefined;
    this.#carry({ ...request, concerns: [flight] });
    return flight.isParked;
  }

  /** Takes a retry: passes its answers on, and goes on waiting for the call that it resumes. */
  resume(call: Call): [LegacyFlight, Promise<Reply>] {
    const flight = this.#parked.get(String(call.params.value.requestState));
    if (!flight || !isRetryOf(flight.call, call)) {
      throw new GatewayError("invalid_params", "Invalid requestState: it is unknown, used, expired or another call's");
    }
    this.#unpark(flight);
    const responses = call.params.object("inputResponses");
    for (const [key, question] of flight.questions) {
      const body = responses?.object(key);
      const answer = body ? ({ kind: "result", body } as const) : call.refusals?.get(key);
      if (answer) this.#close(flight, key, question, answer);
    }
    const reply = flight.wait(call);
    if (flight.questions.size > 0) this.#park(flight);
    return [flight, reply];
  }

  /** Ends a flight for good, parked or not, and tells the server. */
  giveUp(flight: LegacyFlight, why: GatewayError): void {
    const isOrphan = flight.handle !== undefined;
    this.#unpark(flight);
    this.#connection.cancel(flight.id, why);
    if (!flight.hasOutcome) flight.fail(why);
    // No retry will collect a parked flight's outcome, so it is collected here.
    if (isOrphan) flight.wait(flight.call).catch(() => {});
  }

  /** Takes an ended flight's questions. One that may be another call's moves there, unless the host ignored it. */
  release(flight: LegacyFlight, outcome: Answer | GatewayError): void {
    if (flight.questions.size === 0) return;
    for (const [key, question] of flight.questions) {
      const concerns = question.concerns.filter(({ hasOutcome }) => !hasOutcome);
      const moves = outcome !== UNANSWERED && concerns.some(canCarry);
      this.#close(flight, key, question, moves ? undefined : errorAnswer(outcome === UNANSWERED ? UNANSWERED : ENDED));
      if (moves) this.#carry({ ...question, concerns });
    }
  }

  /** The server no longer wants an answer. */
  withdraw(id: Id | undefined): void {
    for (const flight of this.#parked.values()) {
      for (const [key, question] of flight.questions) if (question.id === id) this.#close(flight, key, question);
      if (!flight.shown.some((key) => flight.questions.has(key))) flight.withdraw?.();
    }
  }

  noteElicitation(elicitationId: unknown, host: Host | undefined): void {
    if (typeof elicitationId !== "string" || !host?.notify) return;
    this.#elicited ??= new LRUCache({ max: 256 });
    this.#elicited.set(elicitationId, host);
  }

  elicitationCompleted(method: string, params: Json): void {
    const id = String(params.value.elicitationId);
    (this.#elicited?.get(id) ?? this.#context.owner)?.notify?.(method, params);
    this.#elicited?.delete(id);
  }

  #carry(question: Question): void {
    const { id, method, params, concerns } = question;
    const carriers = concerns.filter(canCarry);
    const lacks = ({ call }: LegacyFlight): ReturnType<typeof missingCapability> =>
      missingCapability(method, params.value, call.client.capabilities);
    const carrier = likeliestAsker(carriers.filter((flight) => !lacks(flight)));
    if (!carrier) {
      const why = lacksCapability(carriers.map(lacks)[0] ?? {});
      this.#context.log.warn(`refused ${method}: ${why}`);
      // Without the host's roots a server just keeps its own, which is no failure.
      if (concerns[0] && concerns.length === 1 && method !== "roots/list") concerns[0].unasked = why;
      return void this.#refuse(id, why, concerns);
    }
    if (carrier.questions.size >= MOST_OPEN_QUESTIONS)
      return void this.#refuse(id, "too many questions are open", concerns);
    for (const flight of concerns) {
      flight.pauses++;
      flight.personal = true;
    }
    carrier.questions.set(`q${++this.#lastKey}`, question);
    this.noteElicitation(params.value.elicitationId, carrier.call.caller.host);
    if (!carrier.isParked) this.#park(carrier);
  }

  #park(flight: LegacyFlight): void {
    const handle = randomBytes(24).toString("base64url");
    this.#parked.set(handle, flight);
    flight.expiry = setTimeout(() => this.giveUp(flight, UNANSWERED), this.#context.limits().questionTimeout).unref();
    flight.park(handle);
  }

  #unpark(flight: LegacyFlight): void {
    this.#parked.delete(flight.handle ?? "");
    clearTimeout(flight.expiry);
    flight.handle = undefined;
    flight.withdraw = undefined;
  }

  #close(carrier: LegacyFlight, key: string, question: Question, answer?: Answer): void {
    carrier.questions.delete(key);
    for (const flight of question.concerns) flight.pauses--;
    if (answer) this.#connection.respond(question.id, answer);
  }

  #refuse(id: Id, why: string, concerns: Iterable<LegacyFlight>): void {
    for (const flight of concerns) flight.personal = true;
    this.#connection.respond(id, errorAnswer(new GatewayError("refused", why)));
  }
}

const UNANSWERED = new GatewayError("timeout", "the host did not answer within limits.questionTimeout");
const ENDED = new GatewayError("cancelled", "the call that carried this question has ended");
const NO_CARRIER = "no host has a call in flight that could carry this question";

const subjectOf = ({ params: { value } }: Call): unknown => value.name ?? value.uri;

/** Any call can carry a question, but the right one serves best. Tools tend to ask early, once, and in turn. */
function likeliestAsker(flights: LegacyFlight[]): LegacyFlight | undefined {
  const unparked = flights.filter(({ isParked }) => !isParked);
  const newest = unparked.at(-1);
  if (!newest) return flights[0];
  const alike = unparked.filter(({ call }) => subjectOf(call) === subjectOf(newest.call));
  return alike.find(({ shown }) => shown.length === 0) ?? alike[0];
}

function isRetryOf(first: Call, retry: Call): boolean {
  const [a, b] = [first.caller, retry.caller];
  const isSameCaller = a.principal.id === b.principal.id && a.host?.id === b.host?.id;
  return isSameCaller && first.method === retry.method && subjectOf(first) === subjectOf(retry);
}
