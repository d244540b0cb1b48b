// Sends calls to an instance: it counts them, waits for the server if need be, and repeats a call where that is safe.

import type { Call, Parked, Reply, Stage, Topic } from "../call.ts";
import { type Cancellation, WaitGroup } from "../lib/async.ts";
import { Limiter } from "../lib/limiter.ts";
import type { Era } from "../protocol/eras.ts";
import { cancelledError, GatewayError, RPC } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import { resultReply, START_PROGRESS } from "../protocol/messages.ts";
import type { Backend } from "./backend.ts";
import type { Instance, Running } from "./instance.ts";
import type { Lease, Target } from "./source.ts";

/** How often a call that waits for a first start tells its host so. */
const START_PROGRESS_MS = 1000;
/** These HTTP statuses speak of one request or of its pace, and not of the server's health. */
const REQUEST_FAULTS = new Set([400, 413, 414, 422, 429, 431]);

/** The lease that all calls of one instance hold. While its server is up, a call only reads the instance's fields. */
export class InstanceLease implements Lease {
  readonly key: string;
  readonly sharedKey: string;
  readonly holders = new WaitGroup();
  #instance: Instance;
  #callsInFlight: Limiter;

  constructor(instance: Instance) {
    const { server, audience } = instance;
    const serverKey = server.settings.fingerprint.slice(0, 32);
    this.key = serverKey + audience.id;
    // Callers' copies of one server are alike, unlike those that have a caller's credentials or a host's roots.
    this.sharedKey = server.shared && !audience.host ? serverKey : this.key;
    this.#instance = instance;
    const { maxCalls } = server;
    this.#callsInFlight = new Limiter(maxCalls, audience.principal ? 0 : () => server.fairPart(maxCalls()));
  }

  get resetAt(): number {
    return this.#instance.resetAt;
  }

  get nextReset(): Cancellation | undefined {
    return this.#instance.nextReset;
  }

  get era(): Era | undefined {
    return this.#instance.era;
  }

  get isClosing(): boolean {
    return this.#instance.isClosing;
  }

  acquire(): Lease {
    this.holders.begin();
    return this;
  }

  release(): void {
    const instance = this.#instance;
    this.holders.end();
    if (instance.state === "stopped" && !instance.isBusy) instance.server.discard(instance);
  }

  /** Sends a call, and once more if the first attempt failed in a way that makes that safe. */
  async call(call: Call, target: Target, attempt?: Stage): Promise<Reply> {
    if (target.topic) return this.#subscribe(call, target.topic);
    const instance = this.#instance;
    const { server } = instance;
    const { id } = call.caller.principal;
    if (!this.#callsInFlight.tryAcquire(id)) throw this.#tooManyCalls();
    // A fetch that the cache shares between calls outlives the lease of the call that began it.
    this.holders.begin();
    try {
      for (let isRepeat = false; ; isRepeat = true) {
        const running = instance.running ?? (await this.#waitWithProgress(call));
        const { backend } = running;
        // The call was routed by an older listing, in which the server was modern and so could be shared.
        if (instance === server.shared && server.isPerCaller)
          throw new GatewayError("outdated", "it has changed its era since it was listed; try again");
        if (target.tool) this.#checkUnchanged(target.tool);
        running.calls.begin();
        try {
          const reply = await (attempt
            ? attempt((one) => backend.call(one, target))(call)
            : backend.call(call, target));
          if (call.method === "skills/get") return this.#answered(await withRestatedSkill(reply, backend), running, id);
          if (isRepeat || !backend.lists || !isHeaderMismatch(reply)) return this.#answered(reply, running, id);
          await call.cancellation.race(Promise.resolve(backend.lists.refreshing("tools")));
          if (call.cancellation.cancelled) throw cancelledError();
        } catch (thrown) {
          const error = GatewayError.from(thrown);
          const { delivery } = error.details;
          if (error.code === "timeout") backend.probe?.();
          if (server.isRemote && running === instance.running && isServerFault(error))
            instance.health.callFailed(error);
          const isSafe = delivery === "unsent" || (delivery === "unknown" && target.repeatable);
          if (isRepeat || !isSafe || call.states) throw thrown;
        } finally {
          running.calls.end();
        }
      }
    } finally {
      this.#callsInFlight.release(id);
      instance.usedAt = performance.now();
      this.release();
    }
  }

  #tooManyCalls(): GatewayError {
    const limit = `limits.callsInFlight (${this.#instance.server.maxCalls()})`;
    const why = this.#callsInFlight.free > 0 ? `this caller has its share of ${limit}` : `it has ${limit} calls`;
    return new GatewayError("limit", `${why} in flight; try again later`);
  }

  /** Throws if a call was judged by an earlier list, such as a lazy server's saved one, and its tool has changed. */
  #checkUnchanged({ list, definition: { id, json } }: NonNullable<Target["tool"]>): void {
    const tools = this.#instance.listing?.lists.tools ?? list;
    if (tools === list || tools.find((tool) => tool.id === id)?.json.text === json.text) return;
    throw new GatewayError("outdated", `${id} has changed since it was listed; list the tools again`);
  }

  #answered(reply: Reply, running: Running, principal: string): Reply {
    const { health } = this.#instance;
    if (reply.fault) health.callFailed(reply.fault);
    else {
      health.failures = 0;
      if (health.isFailingCalls && reply.kind === "result" && reply.body.value.isError !== true) health.recovered();
    }
    return reply.parked ? { ...reply, parked: this.#keepInFlight(reply.parked, running, principal) } : reply;
  }

  /** A parked call counts against the limit, and keeps its backend open, until its retry ends or it is dropped. */
  #keepInFlight(parked: Parked, running: Running, principal: string): Parked {
    this.#callsInFlight.charge(principal, 1);
    running.calls.begin();
    let hasEnded = false;
    const end = (): void => {
      if (hasEnded) return;
      hasEnded = true;
      this.#callsInFlight.release(principal);
      running.calls.end();
      this.#instance.usedAt = performance.now();
    };
    const resume = async (retry: Call): Promise<Reply> => {
      try {
        return this.#answered(await parked.resume(retry), running, principal);
      } catch (thrown) {
        if (GatewayError.from(thrown).code === "timeout") running.backend.probe?.();
        throw thrown;
      } finally {
        end();
      }
    };
    const drop = (why: GatewayError): void => {
      parked.drop(why);
      end();
    };
    return { ...parked, resume, drop };
  }

  /** Subscribes until the call is cancelled, over restarts too. A server that is down is no refusal. */
  async #subscribe({ caller, notify, cancellation }: Call, topic: Topic): Promise<Reply> {
    const instance = this.#instance;
    instance.wake();
    instance.subscriptions.add(topic, notify);
    cancellation.onCancel(() => {
      instance.subscriptions.remove(topic, notify);
      instance.backend?.usedBy?.(caller);
      instance.usedAt = performance.now();
    });
    if (!instance.running) await instance.untilRunning(cancellation).catch(() => {});
    const refusal = await instance.subscriptions.refusal(topic);
    instance.backend?.usedBy?.(caller);
    return refusal ? { ...refusal, era: "legacy" } : resultReply(Json.empty);
  }

  /** Progress keeps a host from timing out. It stays just above 0, since the server's own must be able to follow it. */
  #waitWithProgress({ cancellation, notify }: Call): Promise<Running> {
    const instance = this.#instance;
    let ticks = 0;
    const message = `Starting ${instance.server.name}`;
    const tell = (): void =>
      notify("notifications/progress", Json.of({ progress: ++ticks * START_PROGRESS.step, message }));
    const timer = setInterval(() => instance.state === "starting" && tell(), START_PROGRESS_MS);
    return instance.untilRunning(cancellation).finally(() => clearInterval(timer));
  }
}

/** Whether the server turned the call away unrun, as the headers that its tool's schema calls for have changed. */
const isHeaderMismatch = ({ kind, era, body }: Reply): boolean =>
  kind === "error" && era === "modern" && body.value.code === RPC.headerMismatch;

/** Whether a remote server's next call is likely to fail as this one did. */
const isServerFault = ({ code, details: { httpStatus = 0, reason } }: GatewayError): boolean =>
  code === "unavailable" && reason !== "scope_needed" && !REQUEST_FAULTS.has(httpStatus);

async function withRestatedSkill(reply: Reply, { lists }: Backend): Promise<Reply> {
  const given = reply.kind === "result" ? reply.body.object("skill") : undefined;
  const [skill] = (given && (await lists?.restated([given]))) ?? [];
  return skill && skill !== given ? { ...reply, body: reply.body.with({ skill: skill.text }) } : reply;
}
