// What is learned about one request on its way, and the record that is made of it at its end.

import { randomBytes } from "node:crypto";
import type { Call, CallListener, CallOutcome, Context, Handler, InnerCall, Reply, Route } from "../call.ts";
import type { Gateway } from "../gateway.ts";
import { Cancellation } from "../lib/async.ts";
import { GatewayError } from "../protocol/errors.ts";
import { isObject, serialText } from "../protocol/json.ts";
import type { CallRecord } from "../protocol/reports.ts";
import { maskStart } from "../secrets/mask-text.ts";

const MAX_INNER_DEPTH = 8;
const MAX_REASON_LENGTH = 1000;
/** Ids are unique across processes. Counting is cheaper than drawing each at random. */
const PROCESS_ID = randomBytes(6).toString("hex");
const ID_PREFIX = `${PROCESS_ID}-`;
let lastSerial = 0;
let lastTime = { at: 0, text: "" };

export class RequestContext implements Context {
  readonly parent: Context | undefined;
  readonly startedAt = performance.now();
  readonly notes: Context["notes"] = {
    cache: undefined,
    approvedBy: undefined,
    rejectedBy: undefined,
    rule: undefined,
    seen: undefined,
    continues: undefined,
    waitedMs: undefined,
  };
  routed: Route | undefined;
  resumes: Context["resumes"];
  renews: Route | undefined;
  isCounted = false;
  approvals: Context["approvals"];
  delegated: Call | undefined;
  #serial = ++lastSerial;
  #handle: Handler;
  #depth: number;

  constructor(handle: Handler, parent?: Context, depth = 0) {
    this.#handle = handle;
    this.parent = parent;
    this.#depth = depth;
  }

  get id(): string {
    return ID_PREFIX + serialText(this.#serial);
  }

  get isInner(): boolean {
    return this.#depth > 0;
  }

  get route(): Route {
    if (!this.routed) throw new Error("the call has not been routed");
    return this.routed;
  }

  async call(inner: InnerCall): Promise<Reply> {
    return this.#handle(this.#child(inner, this));
  }

  async delegate(inner: InnerCall): Promise<Reply> {
    this.delegated = this.#child(inner, this.parent);
    return this.#handle(this.delegated);
  }

  #child(inner: InnerCall, parent: Context | undefined): Call {
    if (this.#depth >= MAX_INNER_DEPTH) throw new GatewayError("limit", `calls nest more than ${MAX_INNER_DEPTH} deep`);
    const { method, params, caller, client, notify, refusals, readOnlyAdvice } = inner;
    const cancellation = new Cancellation();
    inner.cancellation.onCancel(() => cancellation.cancel());
    const context = new RequestContext(this.#handle, parent, this.#depth + 1);
    return { method, params, caller, client, context, cancellation, notify, refusals, readOnlyAdvice };
  }
}

function outcomeOf(ending: Reply | GatewayError): CallOutcome {
  if (ending instanceof GatewayError) return ending.code;
  if (ending.kind === "error") return "error";
  const [resultType, isError] = [ending.body.value.resultType, ending.body.value.isError];
  if (resultType === "input_required" || resultType === "task") return resultType;
  return isError === true ? "tool_error" : "ok";
}

/** Formatting a time is slow, and many calls end in the same millisecond. */
function isoTime(): string {
  const now = Date.now();
  if (now !== lastTime.at) lastTime = { at: now, text: new Date(now).toISOString() };
  return lastTime.text;
}

/** The name that the host gave for itself, masked and cut. */
export function hostNameOf({ client: { info } }: Call, secrets: Gateway["secrets"]): string | undefined {
  return isObject(info) && typeof info.name === "string" ? maskStart(secrets, info.name, 100) : undefined;
}

export function recordOf(
  { secrets, config, origin }: Gateway,
  call: Call,
  outcome: string,
  failure?: GatewayError,
): CallRecord {
  const { context, caller } = call;
  const route = context.routed?.source.isOwn ? undefined : context.routed;
  const asked = call.params.value.name ?? call.params.value.uri;
  const profile = caller.profile ?? caller.principal.profile ?? (config.profiles.default && "default");
  return {
    id: context.id,
    parent: context.parent?.id,
    continues: context.notes.continues,
    time: isoTime(),
    principal: call.caller.principal.id,
    callerName: call.caller.principal.name,
    host: hostNameOf(call, secrets),
    method: route ? call.method : maskStart(secrets, call.method, 100),
    server: route?.source.name,
    name: route?.entry?.name ?? (typeof asked === "string" ? maskStart(secrets, asked, 256) : undefined),
    outcome,
    reason: failure && maskStart(secrets, failure.ownSentence, MAX_REASON_LENGTH),
    ms: performance.now() - context.startedAt,
    waitedMs: context.notes.waitedMs,
    cache: context.notes.cache,
    approvedBy: context.notes.approvedBy,
    rejectedBy: context.notes.rejectedBy,
    rule: context.notes.rule,
    seen: context.notes.seen,
    profile: profile === undefined || Object.hasOwn(config.profiles, profile) ? profile : undefined,
    session: caller.host?.session ?? (origin ? undefined : PROCESS_ID),
    project: origin ? undefined : config.workspace,
  };
}

/** Tells the log and the listeners how a call ended, unless an inner call is recorded in its place. */
export function record(
  gateway: Gateway,
  listeners: readonly CallListener[],
  call: Call,
  ending: Reply | GatewayError,
): void {
  if (call.context.delegated) return;
  const { log, config } = gateway;
  const reply = ending instanceof GatewayError ? undefined : ending;
  const failure = ending instanceof GatewayError ? ending : ending.failure;
  const record = recordOf(gateway, call, outcomeOf(ending), failure);
  for (const listener of listeners) listener(record, { call, reply, failure });
  if (!reply && failure?.code === "internal") log.error({ err: failure.cause }, "a call failed inside the gateway");
  // The log writes a `time` of its own.
  if (config.log.payloads)
    log.info({ ...record, time: undefined, params: call.params.text, reply: reply?.body.text }, "call");
  else if (log.level === "debug") log.debug({ ...record, time: undefined }, "call");
}
