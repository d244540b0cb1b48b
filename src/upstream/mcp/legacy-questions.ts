import { LRUCache } from "lru-cache";
import type { Call, Host, Reply } from "../../call.ts";
import { waitFor } from "../../lib/async.ts";
import { NO_ROOM } from "../../protocol/bounds.ts";
import { cancelledError, GatewayError } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import { type Answer, errorAnswer, type Id, type Request } from "../../protocol/messages.ts";
import { invalidState, isApproval, lacksCapability, missingCapability, UNANSWERED } from "../../protocol/questions.ts";
import { rootsResult } from "./backend.ts";
import type { LegacyBackend, LegacyCall } from "./legacy.ts";

export interface Question extends Request {
  /** The calls that it may belong to. They are not timed while it is open. */
  concerns: LegacyCall[];
}

const ASKABLE = new Set(["elicitation/create", "sampling/createMessage", "roots/list"]);
/** Only these may be answered with `input_required`. */
const CARRIERS = new Set(["tools/call", "prompts/get", "resources/read"]);
const canCarry = ({ call, hasOutcome }: LegacyCall): boolean => CARRIERS.has(call.method) && !hasOutcome;
const MAX_OPEN_QUESTIONS = 64;
/** How long a question waits for the end of the calls that block it. */
const BLOCKER_END_MS = 1000;

/**
 * Turns a legacy server's own requests into `input_required` results, and a host's retries into answers to them.
 * A question reaches its host as the reply to one of that host's calls, which is said to carry it.
 */
export class LegacyQuestions {
  /** A request for a modern host's roots that came outside a call. The next call carries it. */
  waitingForCall: Request | undefined;
  #backend: LegacyBackend;
  #parked = new Set<LegacyCall>();
  /** Who was sent each URL elicitation, to tell them when it completes. */
  #elicited: LRUCache<string, Host> | undefined;
  /** The questions that wait to learn whose they are. */
  #held = new Set<Id | undefined>();
  #lastKey = 0;

  constructor(backend: LegacyBackend) {
    this.#backend = backend;
  }

  /** Answers a server's request, or puts it to the host whose question it is. */
  async receive(request: Request, via: number | undefined): Promise<void> {
    const { id, method, params } = request;
    const { connection, context, host, inFlight } = this.#backend;
    const { roots } = context.settings();
    if (method === "ping") return connection.respond(id, { kind: "result", body: Json.empty });
    if (method === "roots/list" && Array.isArray(roots))
      return connection.respond(id, { kind: "result", body: rootsResult(roots) });
    if (!ASKABLE.has(method) || (method === "roots/list" && !roots))
      return connection.respond(id, errorAnswer(new GatewayError("unknown_method", `Method not found: ${method}`)));
    let candidates = inFlight.candidates(via, true);
    if (typeof candidates === "string") {
      const blockers = inFlight.blockers();
      // This is settled first, as a call that comes or ends meanwhile says nothing of who asked.
      const others = inFlight.candidates(via, true, blockers);
      const endings = blockers.map((sent) => this.#takeBack(sent));
      if (typeof others !== "string") {
        this.#held.add(id);
        await waitFor(Promise.all(endings), BLOCKER_END_MS);
        if (!this.#held.delete(id)) return;
        // A call that has been silent for 10 s, and then ends without this question's answer, did not ask it.
        if (blockers.every(({ isOver }) => isOver)) candidates = others;
      }
    }
    if (typeof candidates === "string") {
      const why = `${candidates}, so the gateway cannot tell whom to ask; isolation: client solves this`;
      context.log.warn(`refused ${method}: ${why}`);
      return this.#refuse(id, why, inFlight.all);
    }
    const concerns = candidates.filter((sent) => !sent.hasOutcome);
    if (concerns.some(canCarry)) return this.#carry({ ...request, concerns });
    const answer = await host?.ask?.(method, params);
    if (answer) return connection.respond(id, answer);
    if (!host || method !== "roots/list") return this.#refuse(id, NO_CARRIER, concerns);
    if (this.waitingForCall) this.#refuse(this.waitingForCall.id, NO_CARRIER, []);
    this.waitingForCall = request;
    // A call may have come while `ask` waited to learn the host's era.
    inFlight.all.some((sent) => this.offer(sent));
  }

  /** Lets a new call carry the question that had none. Says whether the call is parked by that. */
  offer(sent: LegacyCall): boolean {
    const request = this.waitingForCall;
    if (!request || !canCarry(sent)) return false;
    this.waitingForCall = undefined;
    this.#carry({ ...request, concerns: [sent] });
    return sent.isParked;
  }

  /** Takes a retry: passes its answers on, and goes on waiting for the call that it resumes. */
  async #resume(sent: LegacyCall, call: Call): Promise<Reply> {
    if (!this.#parked.has(sent)) throw invalidState();
    this.#unpark(sent);
    const responses = call.params.object("inputResponses");
    for (const [key, question] of sent.questions) {
      const body = responses?.object(key);
      const answer = body ? ({ kind: "result", body } as const) : call.refusals?.get(key);
      if (answer) this.#close(sent, key, question, answer);
    }
    const reply = sent.wait(call);
    if (sent.questions.size > 0) this.#park(sent);
    else {
      sent.unsent?.();
      sent.unsent = undefined;
    }
    call.cancellation.onCancel(() => this.giveUp(sent, cancelledError()));
    return reply;
  }

  /** Ends a call for good, parked or not, and tells the server. */
  giveUp(sent: LegacyCall, why: GatewayError): void {
    const isOrphan = this.#parked.has(sent);
    this.#unpark(sent);
    this.#backend.connection.cancel(sent.id, why);
    if (!sent.hasOutcome) sent.fail(why);
    // No retry will collect a parked call's outcome, so it is collected here.
    if (isOrphan) sent.wait(sent.call).catch(() => {});
  }

  /** Takes an ended call's questions. One that may be another call's moves there, unless the host ignored it. */
  release(sent: LegacyCall, outcome: Answer | GatewayError): void {
    for (const [key, question] of sent.questions) {
      const concerns = question.concerns.filter(({ hasOutcome }) => !hasOutcome);
      const moves = outcome !== UNANSWERED && concerns.some(canCarry);
      this.#close(sent, key, question, moves ? undefined : errorAnswer(outcome === UNANSWERED ? UNANSWERED : ENDED));
      if (moves) this.#carry({ ...question, concerns });
    }
  }

  /** The server no longer wants an answer. */
  withdraw(id: Id | undefined): void {
    this.#held.delete(id);
    for (const sent of this.#parked) {
      for (const [key, question] of sent.questions) if (question.id === id) this.#close(sent, key, question);
      if (!sent.shown.some((key) => sent.questions.has(key))) sent.withdraw?.();
    }
  }

  noteElicitation(elicitationId: unknown, host: Host | undefined): void {
    if (typeof elicitationId !== "string" || !host?.notify) return;
    this.#elicited ??= new LRUCache({ max: 256 });
    this.#elicited.set(elicitationId, this.#backend.server.reach(host));
  }

  elicitationCompleted(method: string, params: Json): void {
    const id = String(params.value.elicitationId);
    (this.#elicited?.get(id) ?? this.#backend.host)?.notify?.(method, params);
    this.#elicited?.delete(id);
  }

  #carry(question: Question): void {
    const { id, method, params, concerns } = question;
    const carriers = concerns.filter(canCarry);
    const lacks = ({ call }: LegacyCall): ReturnType<typeof missingCapability> =>
      missingCapability(method, params.value, call.client.capabilities);
    const carrier = likeliestAsker(carriers.filter((sent) => !lacks(sent)));
    if (!carrier) {
      const why = lacksCapability(carriers.map(lacks)[0] ?? {});
      // The server is itself a gateway. This error makes it ask an administrator instead.
      if (isApproval(params.value))
        return void this.#backend.connection.respond(id, errorAnswer(new GatewayError("missing_capability", why)));
      this.#backend.context.log.warn(`refused ${method}: ${why}`);
      // Without the host's roots a server just keeps its own, which is no failure.
      if (concerns[0] && concerns.length === 1 && method !== "roots/list") concerns[0].unasked = why;
      return void this.#refuse(id, why, concerns);
    }
    if (carrier.questions.size >= MAX_OPEN_QUESTIONS)
      return void this.#refuse(id, "too many questions are open", concerns);
    if (!carrier.reserve(question)) {
      const why = `its question ${NO_ROOM}`;
      if (concerns.length === 1) carrier.unasked = why;
      return void this.#refuse(id, why, concerns);
    }
    for (const sent of concerns) {
      sent.pauses++;
      sent.isHostSpecific = true;
    }
    carrier.questions.set(`q${++this.#lastKey}`, question);
    this.noteElicitation(params.value.elicitationId, carrier.call.caller.host);
    if (!carrier.isParked) this.#park(carrier);
  }

  /**
   * Refuses a call's overdue questions, so that it can end: while it runs, any question might be its next one.
   * Resolves when the server answers the call.
   */
  #takeBack(sent: LegacyCall): Promise<void> {
    sent.unasked = OVERDUE.message;
    for (const [key, question] of sent.questions) this.#close(sent, key, question, errorAnswer(OVERDUE));
    sent.withdraw?.();
    return new Promise((resolve) => (sent.onAnswer = resolve));
  }

  #park(sent: LegacyCall): void {
    this.#parked.add(sent);
    sent.park({ resume: (retry) => this.#resume(sent, retry), drop: (why) => this.giveUp(sent, why) });
  }

  #unpark(sent: LegacyCall): void {
    this.#parked.delete(sent);
    sent.parkedAt = undefined;
    sent.withdraw = undefined;
  }

  #close(carrier: LegacyCall, key: string, question: Question, answer?: Answer): void {
    carrier.forget(key, question);
    for (const sent of question.concerns) sent.pauses--;
    if (answer) this.#backend.connection.respond(question.id, answer);
  }

  #refuse(id: Id, why: string, concerns: Iterable<LegacyCall>): void {
    for (const sent of concerns) sent.isHostSpecific = true;
    this.#backend.connection.respond(id, errorAnswer(new GatewayError("refused", why)));
  }
}

const ENDED = new GatewayError("cancelled", "the call that carried this question has ended");
const OVERDUE = new GatewayError(
  "refused",
  "its question was withdrawn, as it was open for over 10 s and held up another host; isolation: client solves this",
  { hasBegun: true },
);
const NO_CARRIER = "no host has a call in flight that could carry this question";

const subjectOf = ({ params: { value } }: Call): unknown => value.name ?? value.uri;

/** Any call can carry a question, but the one that asked serves best. Tools tend to ask early, once, and in order. */
function likeliestAsker(calls: LegacyCall[]): LegacyCall | undefined {
  const unparked = calls.filter(({ isParked }) => !isParked);
  const newest = unparked.at(-1);
  if (!newest) return calls[0];
  const alike = unparked.filter(({ call }) => subjectOf(call) === subjectOf(newest.call));
  return alike.find(({ shown }) => shown.length === 0) ?? alike[0];
}
