import { ROOT_CONTEXT, type Span, type Tracer, trace } from "@opentelemetry/api";
import type { BasicTracerProvider } from "@opentelemetry/sdk-trace-base";
import { waitFor } from "../../async/cancellation.ts";
import { WaitGroup } from "../../async/wait-group.ts";
import type { Config } from "../../config/load.ts";
import type { Context, StageCall } from "../../pipeline/context.ts";
import type { Services, Stage } from "../../pipeline/stage.ts";
import { PRODUCT } from "../../product.ts";
import { messageOf } from "../../protocol/errors.ts";
import { LIST_BY_METHOD } from "../../protocol/lists.ts";
import { createProvider } from "./provider.ts";
import { endServerSpan, hostContext, startServerSpan, traceAttempt } from "./spans.ts";

const FLUSH_MS = 2000;

const settingsOf = ({ telemetry, env }: Config): string =>
  JSON.stringify([telemetry, Object.entries(env).filter(([name]) => name.startsWith("OTEL_"))]);

/** Sends each call's spans to an OTLP receiver, in the background. */
export class Traces {
  #services: Services;
  #spans = new WeakMap<Context, Span>();
  #config: Config | undefined;
  #provider: Promise<BasicTracerProvider | undefined> | undefined;
  #flushing = new WaitGroup();

  constructor(services: Services) {
    this.#services = services;
    services.observers.add((record, ending) => {
      const span = this.#spans.get(ending.call.context);
      if (span?.isRecording()) endServerSpan(span, record, ending);
    });
  }

  stage: Stage = (next) => async (call) => {
    const provider = LIST_BY_METHOD.has(call.method) ? undefined : await this.#current();
    if (provider) this.#begin(provider.getTracer(PRODUCT.name, PRODUCT.version), call);
    return next(call);
  };

  async close(): Promise<void> {
    this.#flush();
    await waitFor(this.#flushing.idle(), FLUSH_MS);
  }

  #begin(tracer: Tracer, call: StageCall): void {
    const { context } = call;
    const outer = context.parent && this.#spans.get(context.parent);
    const span = startServerSpan(tracer, outer ? trace.setSpan(ROOT_CONTEXT, outer) : hostContext(call));
    this.#spans.set(context, span);
    context.aroundAttempt = (attempt, send) => traceAttempt(tracer, span, call, attempt, send);
  }

  /** The running config's provider. Settings that cannot work cost the traces, and no call. */
  #current(): Promise<BasicTracerProvider | undefined> | undefined {
    const { config, log } = this.#services;
    if (config === this.#config) return this.#provider;
    const isSame = this.#config && settingsOf(this.#config) === settingsOf(config);
    this.#config = config;
    if (isSame) return this.#provider;
    this.#flush();
    this.#provider = createProvider(config.telemetry || {}, config.env, log).catch(
      (error) => void log.error(`cannot send traces: ${messageOf(error)}`),
    );
    return this.#provider;
  }

  #flush(): void {
    this.#flushing.track(this.#provider?.then((provider) => provider?.shutdown()));
  }
}
