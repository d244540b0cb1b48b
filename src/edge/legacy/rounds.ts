// Carries a legacy host's call through a pipeline that speaks the modern era. A reply with questions becomes requests
// to the host, and their answers go back as a retry.

import { randomBytes, randomUUID } from "node:crypto";
import type { Call, Reply, Route } from "../../call.ts";
import type { Gateway } from "../../gateway.ts";
import { Cancellation, Deadline } from "../../lib/async.ts";
import { legacyOutput } from "../../protocol/eras.ts";
import { cancelledError, GatewayError, RPC } from "../../protocol/errors.ts";
import { Json, quote } from "../../protocol/json.ts";
import { LIST_BY_METHOD } from "../../protocol/lists.ts";
import {
  type Answer,
  type Id,
  isComplete,
  isQuestion,
  notificationText,
  type Response,
  requestData,
  withCode,
} from "../../protocol/messages.ts";
import { type Answers, askAndRetry, type Retry, requireCapabilities } from "../../protocol/questions.ts";
import type { Outlet } from "../requests.ts";

/** Puts one question to the host, and withdraws it on `cancellation`. */
export type Ask = (method: string, params: Json, cancellation: Cancellation) => Promise<Answer>;

/** Sends a call until its reply is final, and gives that in the legacy era's terms. */
export async function runRounds({ pipeline }: Gateway, first: Call, ask: Ask): Promise<Reply> {
  if (LIST_BY_METHOD.has(first.method)) return pipeline.handle(first);
  let call = first;
  let isAsking = false;
  const routeOf = ({ context }: Call): Route | undefined => (context.delegated?.context ?? context).routed;
  const send = async (round: Retry): Promise<Reply> => {
    if (isAsking) call = { ...first, ...round, context: pipeline.context() };
    isAsking = false;
    const reply = await pipeline.handle(call);
    isAsking = isQuestion(reply);
    return reply;
  };
  try {
    const reply = await askAndRetry(first.params, send, (requests, question) => askAll(requests, question, first, ask));
    return toLegacy(reply, first.method, routeOf(call));
  } catch (thrown) {
    if (!isAsking) throw thrown;
    // The call failed between two rounds, where the pipeline cannot see it.
    const { code, message } = GatewayError.from(thrown);
    const error = new GatewayError(code, message, { server: routeOf(call)?.source.name });
    pipeline.recordUnanswered(call, error);
    throw error;
  }
}

function withoutModernMembers(result: Json): Json {
  if (result.value.ttlMs === undefined && result.value.cacheScope === undefined)
    return result.minus("resultType", '"complete"');
  return result.with({ resultType: undefined, ttlMs: undefined, cacheScope: undefined });
}

function toLegacy(reply: Reply, method: string, route: Route | undefined): Reply {
  const { body, kind } = reply;
  const isModern = reply.era === "modern";
  if (kind === "error") {
    const isNotFound = isModern && method === "resources/read" && body.value.code === RPC.invalidParams;
    return isNotFound ? withCode(reply, RPC.legacyResourceNotFound) : reply;
  }
  if (isModern && !isComplete(reply)) {
    const why = `it answered with a ${body.value.resultType}, which a legacy host cannot take`;
    throw new GatewayError("refused", why, { server: route?.source.name });
  }
  const wrapped = method === "tools/call" ? legacyOutput(body, () => route?.entry?.definition.json) : body;
  if (!isModern) return wrapped === body ? reply : { ...reply, body: wrapped };
  return { ...reply, body: withoutModernMembers(wrapped) };
}

/** Asks the host all of a reply's questions at once, for as long as the server wants the answers. */
async function askAll(requests: Json, reply: Reply, { client, cancellation }: Call, ask: Ask): Promise<Answers> {
  requireCapabilities(requests, client);
  const questions = Object.keys(requests.value).map((key) => {
    const question = requests.object(key) ?? Json.empty;
    const [method, params] = [String(question.value.method), question.object("params") ?? Json.empty];
    const lacksId = params.value.mode === "url" && !("elicitationId" in params.value);
    return { key, method, params: lacksId ? params.plus("elicitationId", quote(randomUUID())) : params };
  });
  const asking = new Cancellation();
  cancellation.onCancel(() => asking.cancel());
  const all = Promise.all(
    questions.map(async ({ key, method, params }) => [key, await ask(method, params, asking)] as const),
  );
  const given = await (reply.withdrawn ? Promise.race([all, reply.withdrawn]) : all).finally(() => asking.cancel());
  if (!given) return {};
  const results = given
    .filter(([, { kind }]) => kind === "result")
    .map(([key, { body }]) => `${quote(key)}:${body.text}`);
  return { responses: `{${results.join(",")}}`, refusals: new Map(given.filter(([, { kind }]) => kind === "error")) };
}

const UNANSWERED_QUESTION = "the host did not answer its question within limits.questionTimeout";

/** The requests that the gateway has sent to one legacy host, and still waits for. */
export class HostQuestions {
  #open = new Map<Id, (outcome: Answer | GatewayError) => void>();
  #hasGone = false;

  ask(method: string, params: Json, send: Outlet, timeoutMs: number, cancellation?: Cancellation): Promise<Answer> {
    // Replicas share a session but not a counter, so an id must not be one that another could choose.
    const id = quote(`sb-${randomBytes(9).toString("base64url")}`);
    return new Promise((resolve, reject) => {
      const settle = (outcome: Answer | GatewayError): void => {
        if (!this.#open.delete(id)) return;
        deadline.clear();
        if (!(outcome instanceof GatewayError)) return void resolve(outcome);
        if (!this.#hasGone) send(notificationText("notifications/cancelled", new Json(`{"requestId":${id}}`)));
        reject(outcome);
      };
      const deadline = new Deadline(timeoutMs, () => settle(new GatewayError("timeout", UNANSWERED_QUESTION)));
      this.#open.set(id, settle);
      if (this.#hasGone || !send(requestData(id, method, params))) {
        settle(new GatewayError("refused", "it has a question, but the host has no open stream to ask it on"));
      }
      cancellation?.onCancel(() => settle(cancelledError()));
    });
  }

  /** Says whether the answer was waited for. */
  answered(response: Response): boolean {
    const settle = this.#open.get(response.id);
    settle?.(response);
    return settle !== undefined;
  }

  /** The host can no longer answer. */
  abandon(): void {
    this.#hasGone = true;
    for (const settle of this.#open.values())
      settle(new GatewayError("refused", "the host went away before it answered"));
  }
}
