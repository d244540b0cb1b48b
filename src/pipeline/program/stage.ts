import { isComplete, type Reply, resultReply } from "../../protocol/call.ts";
import { cancelledError, GatewayError, messageOf } from "../../protocol/errors.ts";
import { isObject, Json, type JsonObject, quote } from "../../protocol/json.ts";
import { type Handler, routeOf, type StageCall } from "../context.ts";
import type { Services, Stage } from "../stage.ts";
import type { ToolCall, ToolResult, ToolStage } from "../tool-stage.ts";

/** `original` with the members that `edited` has changed. The others keep their text, and so their exact numbers. */
function withEdits(original: Json, edited: JsonObject): Json {
  const [before, after] = [new Map(Object.entries(original.value)), new Map(Object.entries(edited))];
  const changed = [...new Set([...before.keys(), ...after.keys()])]
    .map((key) => [key, quote(after.get(key))] as const)
    .filter(([key, text]) => text !== quote(before.get(key)));
  return changed.length === 0 ? original : original.with(Object.fromEntries(changed));
}

/** The `next` of one call. It remembers what the rest of the pipeline answered, whatever the stage makes of that. */
class NextCall {
  reply: Reply | undefined;
  /** What `send` rejected with. */
  rejection: unknown;
  #call: StageCall;
  #next: Handler | undefined;
  #sent: Promise<Reply> | undefined;

  constructor(call: StageCall, next: Handler) {
    this.#call = call;
    this.#next = next;
  }

  async send(args: unknown): Promise<ToolResult> {
    // An approval is for one call, and a parked call can be resumed only once.
    const next = this.#next;
    this.#next = undefined;
    if (!next) throw new Error("a stage may call next only once, before it returns");
    if (!isObject(args)) throw new Error("next takes the arguments as an object");
    const given = this.#call.params.object("arguments") ?? Json.empty;
    const edited = withEdits(given, args);
    const params = edited === given ? this.#call.params : this.#call.params.with({ arguments: edited.text });
    this.#sent = (async () => next({ ...this.#call, params }))();
    try {
      this.reply = await this.#sent;
      if (isComplete(this.reply)) return { content: [], ...JSON.parse(this.reply.body.text) };
      const { kind, body } = this.reply;
      throw new Error(kind === "error" ? String(body.value.message) : "the call has no result yet");
    } catch (error) {
      this.rejection = error;
      throw error;
    }
  }

  /** Waits for a call that the stage sent and did not await, as the server's lease ends when the stage replies. */
  async end(): Promise<void> {
    this.#next = undefined;
    await this.#sent?.catch(() => {});
  }
}

/** Settles as the stage does. A stage that hangs must not keep a cancelled call among those in flight. */
function runStage(stage: ToolStage, seen: ToolCall, next: NextCall, { cancellation }: StageCall): Promise<unknown> {
  const send = (args: object = seen.arguments): Promise<ToolResult> => {
    const result = next.send(args);
    // A stage that does not wait for it must not end the program with an unhandled rejection.
    result.catch(() => {});
    return result;
  };
  return new Promise((resolve, reject) => {
    cancellation.onCancel(() => reject(cancelledError()));
    Promise.resolve(stage(seen, send)).then(resolve, reject);
  });
}

/** What a stage throws refuses the call. */
function refusal(thrown: unknown, { secrets, log }: Services): GatewayError {
  // These are mistakes more often than refusals, and their author needs the stack.
  if (thrown instanceof TypeError || thrown instanceof ReferenceError) log.error({ err: thrown }, "a stage failed");
  return new GatewayError("refused", secrets.mask(messageOf(thrown)), { unquoted: "a stage refused the call" });
}

/** Runs a program's stage on each call of a server's tool. It gets copies, so it can change nothing by accident. */
export function programStage(services: Services, stage: ToolStage): Stage {
  return (handler) => async (call) => {
    const { source, entry } = routeOf(call);
    if (source.isOwn || !entry) return handler(call);
    const seen: ToolCall = {
      tool: entry.name,
      server: source.name,
      arguments: JSON.parse(call.params.object("arguments")?.text ?? "{}"),
      caller: { id: call.caller.principal.id, profile: call.caller.profile },
    };
    const next = new NextCall(call, handler);
    const [outcome] = await Promise.allSettled([runStage(stage, seen, next, call)]);
    await next.end();

    const { reply, rejection } = next;
    // A question, a task and a call that must be routed again are not the stage's to answer.
    if (reply?.kind === "result" && !isComplete(reply)) return reply;
    if (rejection instanceof GatewayError && rejection.code === "outdated") throw rejection;
    if (outcome.status === "rejected") {
      if (call.cancellation.cancelled) throw cancelledError();
      if (rejection === undefined || outcome.reason !== rejection) throw refusal(outcome.reason, services);
      // The stage let the call's own failure through, so the host gets that as it came.
      if (reply) return reply;
      throw rejection;
    }
    const result = outcome.value;
    if (!isObject(result) || !Array.isArray(result.content))
      throw new GatewayError("refused", "a stage must return a result with content, such as that of next()");
    if (reply?.kind !== "result") return resultReply(Json.of(result));
    return { ...reply, body: withEdits(reply.body, result) };
  };
}
