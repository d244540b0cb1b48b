// A call's spans, named as OpenTelemetry's conventions for MCP say: a server span for each request of a host, and
// under it a client span for each attempt to send it on.

import type { IncomingHttpHeaders } from "node:http";
import * as otel from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import type { Call, CallRecord, Context, Ending, Reply, Setup } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { isObject, Json, quote } from "../../protocol/json.ts";
import { failureReply, isFailure } from "../../protocol/messages.ts";
import { openExporter } from "./exporter.ts";

const MAX_ID_LENGTH = 128;
const propagator = new W3CTraceContextPropagator();

export const setup: Setup = async (gateway, { telemetry, env }) => {
  const settings = quote([telemetry, Object.entries(env).filter(([name]) => name.startsWith("OTEL_"))]);
  const tracer = await gateway.keep(`traces ${settings}`, ({ log }) => openExporter(telemetry || {}, env, log)).tracer;
  if (!tracer) return;
  const spans = gateway.keep("spans", () => new WeakMap<Context, otel.Span>());

  /** A call's span is made when it is first needed, and is dated back to the call's start. */
  const spanOf = ({ context, params }: Call): otel.Span => {
    const known = spans.get(context);
    if (known) return known;
    const outer = context.parent && spans.get(context.parent);
    const options = { kind: otel.SpanKind.SERVER, startTime: context.startedAt };
    const span = tracer.startSpan("request", options, outer ? under(outer) : hostTrace(params));
    spans.set(context, span);
    return span;
  };

  gateway.hook("posted", adoptTrace);
  // The span must exist before the call makes inner calls.
  gateway.hook("call", (next) => (call) => {
    spanOf(call);
    return next(call);
  });
  gateway.hook("attempt", (send) => (call) => {
    const { source, entry } = call.context.route;
    const span = tracer.startSpan(call.method, { kind: otel.SpanKind.CLIENT }, under(spanOf(call)));
    describe(span, call.method, entry?.definition.id);
    span.setAttribute("switchboard.server", source.name);
    const carrier: Record<string, string> = {};
    propagator.inject(under(span), carrier, otel.defaultTextMapSetter);
    return endClientSpan(span, () => send({ ...call, params: withTrace(call.params, carrier) }));
  });
  gateway.hook("ended", (record, ending) => {
    const span = spanOf(ending.call);
    if (span.isRecording()) endServerSpan(span, record, ending);
  });
};

const under = (span: otel.Span): otel.Context => otel.trace.setSpan(otel.ROOT_CONTEXT, span);

/** The trace that a host names in `_meta`. */
function hostTrace({ value }: Json): otel.Context {
  const meta = Object.entries(isObject(value._meta) ? value._meta : {}).filter(([, text]) => typeof text === "string");
  return propagator.extract(otel.ROOT_CONTEXT, Object.fromEntries(meta), otel.defaultTextMapGetter);
}

function withTrace(params: Json, { traceparent, tracestate }: IncomingHttpHeaders): Json {
  const trace = {
    traceparent: quote(traceparent),
    tracestate: tracestate === undefined ? undefined : quote(tracestate),
  };
  return params.with({ _meta: (params.object("_meta") ?? Json.empty).with(trace).text });
}

/** Copies the trace that HTTP's headers name into a request's `_meta`, unless the request names one itself. */
function adoptTrace(params: Json, headers: IncomingHttpHeaders): Json {
  const isNamedByHeader =
    typeof headers.traceparent === "string" && params.object("_meta")?.value.traceparent === undefined;
  return isNamedByHeader ? withTrace(params, headers) : params;
}

function describe(span: otel.Span, method: string, name: string | undefined): void {
  span.updateName(name === undefined ? method : `${method} ${name}`).setAttribute("mcp.method.name", method);
  if (method === "tools/call")
    span.setAttributes({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name });
  if (method === "prompts/get") span.setAttributes({ "gen_ai.prompt.name": name });
}

/** A server's own message may quote the arguments, so only the gateway's `reason` describes a status. */
function markFailed(span: otel.Span, reply: Reply | undefined, otherwise: string, reason?: string): otel.Span {
  const given = reply?.kind === "error" ? reply.body.value.code : undefined;
  const code = Number.isInteger(given) ? String(given) : undefined;
  span.setAttributes({ "error.type": code ?? otherwise, "rpc.response.status_code": code });
  return span.setStatus({ code: otel.SpanStatusCode.ERROR, message: reason });
}

/** A host chooses the id, and so its length. */
const requestIdOf = ({ requestId: id }: Call): string | undefined =>
  (id?.startsWith('"') ? String(JSON.parse(id)) : id)?.slice(0, MAX_ID_LENGTH);

function endServerSpan(span: otel.Span, record: CallRecord, { call, reply, failure }: Ending): void {
  const { method, outcome, reason, server, principal, cache, id, approvedBy } = record;
  // A span's name holds only methods and names that exist, so that a host cannot invent names without end.
  describe(span, outcome === "unknown_method" ? "unknown method" : method, call.context.routed?.entry?.name);
  span.setAttributes({
    "jsonrpc.request.id": call.context.isInner ? undefined : requestIdOf(call),
    // The record's URI is masked, and its name for the session is not the id, which would let a reader take it over.
    "mcp.resource.uri": method.startsWith("resources/") ? record.name : undefined,
    "mcp.session.id": record.session,
    "enduser.id": principal,
    "switchboard.call.id": id,
    "switchboard.server": server,
    "switchboard.cache": cache,
    "switchboard.approved_by": approvedBy,
  });
  if (isFailure(outcome)) markFailed(span, reply ?? (failure && failureReply(failure, method)), outcome, reason);
  span.end();
}

/** The span ends with the server's reply. A parked call is still running at its server, so its span goes on too. */
async function endClientSpan(span: otel.Span, send: () => Promise<Reply>): Promise<Reply> {
  let reply: Reply;
  try {
    reply = await send();
  } catch (error) {
    markFailed(span, undefined, GatewayError.from(error).code).end();
    throw error;
  }
  const { parked } = reply;
  if (!parked) {
    if (reply.kind === "error" || reply.body.value.isError === true) markFailed(span, reply, "tool_error");
    span.end();
    return reply;
  }
  const resume = (retry: Call): Promise<Reply> => endClientSpan(span, () => parked.resume(retry));
  const drop = (why: GatewayError): void => {
    markFailed(span, undefined, why.code).end();
    parked.drop(why);
  };
  return { ...reply, parked: { ...parked, resume, drop } };
}
