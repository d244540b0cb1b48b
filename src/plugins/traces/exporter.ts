// Sets up the OpenTelemetry SDK with nothing global, as the library runs in other people's programs.

import type { Tracer } from "@opentelemetry/api";
import { ExportResultCode, parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { defaultResource, resourceFromAttributes } from "@opentelemetry/resources";
import * as sdk from "@opentelemetry/sdk-trace-base";
import { valueWithin } from "../../lib/async.ts";
import type { Log } from "../../lib/log.ts";
import { PRODUCT } from "../../lib/product.ts";
import type { Env } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { TelemetrySettings } from "./index.ts";

const TRACES_PATH = "/v1/traces";
const FLUSH_MS = 2000;
const MAX_WAITING_SPANS = 4096;

interface Exporter {
  /** Gives nothing if the settings cannot work. Calls then go on without traces. */
  tracer: Promise<Tracer | undefined>;
  close(): Promise<void>;
}

export function openExporter(settings: TelemetrySettings, env: Env, log: Log): Exporter {
  const provider = createProvider(settings, env, log).catch(
    (error) => void log.error(`cannot send traces: ${messageOf(error)}`),
  );
  async function close(): Promise<void> {
    const flushed = Promise.allSettled([provider.then((one) => one?.shutdown())]);
    if (!(await valueWithin(flushed, FLUSH_MS)))
      log.warn("the last traces are dropped, as their receiver did not take them in time");
  }
  return { tracer: provider.then((one) => one?.getTracer(PRODUCT.name, PRODUCT.version)), close };
}

/** The SDK reads only the process's environment, and ours includes .env. */
const otlp = (env: Env, name: string): string | undefined =>
  env[`OTEL_EXPORTER_OTLP_TRACES_${name}`] || env[`OTEL_EXPORTER_OTLP_${name}`];

function urlOf({ endpoint }: TelemetrySettings, env: Env): string {
  if (!endpoint && env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) return env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  const url = new URL(endpoint ?? (env.OTEL_EXPORTER_OTLP_ENDPOINT || "http://localhost:4318"));
  if (!url.pathname.endsWith(TRACES_PATH)) url.pathname = url.pathname.replace(/\/$/, "") + TRACES_PATH;
  return url.href;
}

function samplerOf({ OTEL_TRACES_SAMPLER: given, OTEL_TRACES_SAMPLER_ARG: ratio }: Env): sdk.Sampler {
  const name = given || "parentbased_always_on";
  const always = name.endsWith("always_off") ? new sdk.AlwaysOffSampler() : new sdk.AlwaysOnSampler();
  const root = name.endsWith("traceidratio") ? new sdk.TraceIdRatioBasedSampler(Number(ratio || 1)) : always;
  return name.startsWith("parentbased_") ? new sdk.ParentBasedSampler({ root }) : root;
}

/** Sends spans in batches, and logs their loss, which the SDK would tell only a global logger. */
function batching(exporter: sdk.SpanExporter, log: Log): sdk.SpanProcessor {
  let [waiting, lost] = [0, 0];
  const lose = (count: number, why: string): void => {
    if (lost === 0) log.warn(`cannot send traces, so they are dropped: ${why}`);
    lost += count;
  };
  const reportLoss = (): void => {
    if (lost > 0) log.warn(`the traces lack ${lost} spans, which their receiver did not take`);
    lost = 0;
  };
  const counting: sdk.SpanExporter = {
    export(spans, done) {
      waiting -= spans.length;
      exporter.export(spans, (result) => {
        if (result.code === ExportResultCode.FAILED) lose(spans.length, messageOf(result.error));
        else if (waiting < MAX_WAITING_SPANS / 8) reportLoss();
        done(result);
      });
    },
    shutdown: () => exporter.shutdown(),
  };
  const batches = new sdk.BatchSpanProcessor(counting, { maxQueueSize: MAX_WAITING_SPANS });
  return {
    onStart() {},
    onEnd(span) {
      if (waiting >= MAX_WAITING_SPANS) return lose(1, "their receiver is too slow");
      waiting++;
      batches.onEnd(span);
    },
    forceFlush: () => batches.forceFlush(),
    shutdown() {
      reportLoss();
      return batches.shutdown();
    },
  };
}

/** Gives nothing if the environment turns the SDK off. */
async function createProvider(
  settings: TelemetrySettings,
  env: Env,
  log: Log,
): Promise<sdk.BasicTracerProvider | undefined> {
  if (env.OTEL_SDK_DISABLED?.toLowerCase() === "true" || env.OTEL_TRACES_EXPORTER === "none") return undefined;
  const protocol = settings.protocol ?? (otlp(env, "PROTOCOL") || "http/protobuf");
  if (!protocol.startsWith("http/"))
    throw new Error(`the OTLP protocol must be http/protobuf or http/json, not ${protocol}`);
  const { OTLPTraceExporter } =
    protocol === "http/json"
      ? await import("@opentelemetry/exporter-trace-otlp-http")
      : await import("@opentelemetry/exporter-trace-otlp-proto");
  const exporter = new OTLPTraceExporter({
    url: urlOf(settings, env),
    headers: parseKeyPairsIntoRecord(otlp(env, "HEADERS")),
  });
  const attributes = {
    "service.name": PRODUCT.name,
    "service.version": PRODUCT.version,
    ...parseKeyPairsIntoRecord(env.OTEL_RESOURCE_ATTRIBUTES),
    ...(env.OTEL_SERVICE_NAME && { "service.name": env.OTEL_SERVICE_NAME }),
  };
  return new sdk.BasicTracerProvider({
    resource: defaultResource().merge(resourceFromAttributes(attributes)),
    sampler: samplerOf(env),
    spanProcessors: [batching(exporter, log)],
  });
}
