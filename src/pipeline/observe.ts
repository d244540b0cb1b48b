import type { CacheStatus, Reply } from "../protocol/call.ts";
import { type ErrorCode, GatewayError } from "../protocol/errors.ts";
import { LIST_BY_METHOD } from "../protocol/lists.ts";
import type { RoutedCall, Services, Stage } from "./stage.ts";

/** `tool_error` is a result with `isError`, and `error` a server's JSON-RPC error. The rest are the gateway's. */
export type Outcome = "ok" | "tool_error" | "error" | "input_required" | "task" | ErrorCode;

/** How one call ended. It holds no arguments or results. */
export interface CallRecord {
  principal: string;
  method: string;
  /** Absent if the call was not routed. */
  server: string | undefined;
  /** The tool or prompt, only if it exists: a host cannot invent these. */
  name: string | undefined;
  /** The name or URI as the host sent it. */
  asked: string | undefined;
  outcome: Outcome;
  ms: number;
  cache: CacheStatus["outcome"] | undefined;
}

export type Observer = (record: CallRecord) => void;

function outcomeOf(ending: Reply | GatewayError): Outcome {
  if (ending instanceof GatewayError) return ending.code;
  if (ending.kind === "error") return "error";
  const { resultType, isError } = ending.body.value;
  if (resultType === "input_required" || resultType === "task") return resultType;
  return isError === true ? "tool_error" : "ok";
}

/** Tells the log and every observer how each call ended, on every exit. */
export function observe(services: Services): Stage {
  const report = (call: RoutedCall, ending: Reply | GatewayError, startedAt: number): void => {
    const reply = ending instanceof GatewayError ? undefined : ending;
    const { name, uri } = call.params.value;
    const asked = name ?? uri;
    const record: CallRecord = {
      principal: call.caller.principal.id,
      method: call.method,
      server: call.route?.upstream.name,
      name: call.route?.entry?.name,
      asked: typeof asked === "string" ? asked.slice(0, 256) : undefined,
      outcome: outcomeOf(ending),
      ms: performance.now() - startedAt,
      cache: reply?.cache?.outcome,
    };
    for (const observer of services.observers) observer(record);
    const { log, config } = services;
    if (ending instanceof GatewayError && ending.code === "internal")
      log.error({ err: ending.cause }, "a call failed inside the gateway");
    if (config.log.payloads) log.info({ ...record, params: call.params.text, reply: reply?.body.text }, "call");
    else log.debug(record, "call");
  };

  return (next) => async (call) => {
    if (LIST_BY_METHOD.has(call.method)) return next(call);
    const startedAt = performance.now();
    let reply: Reply;
    try {
      reply = await next(call);
    } catch (thrown) {
      const error = GatewayError.from(thrown);
      report(call, error, startedAt);
      throw error;
    }
    report(call, reply, startedAt);
    return reply;
  };
}
