import { Cancellation } from "../async/cancellation.ts";
import { exposeResult } from "../catalog/expose.ts";
import type { View } from "../catalog/view.ts";
import { openTask } from "../pipeline/route/destinations.ts";
import type { Caller } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import { type Json, quote } from "../protocol/json.ts";
import { changeNotice, type Feature } from "../protocol/lists.ts";
import type { Answer } from "../protocol/messages.ts";
import type { Instance } from "../upstream/instance.ts";
import type { Topic } from "../upstream/mcp/adapter.ts";
import type { Watcher } from "../upstream/watches.ts";
import type { Core } from "./core.ts";

type Send = (method: string, params?: Json) => void;

/** A topic as the host named it, tied to the instance that it lives on. */
interface Binding {
  asked: Topic;
  server: string;
  instance: Instance;
  own: Topic;
  watcher: Watcher;
}

/** One session or listen stream, with the lists and topics that it wants to hear about. */
export class Subscriber {
  caller: Caller;
  /** Fires when it is closed, from either side. */
  readonly closed = new Cancellation();
  #core: Core;
  #send: Send;
  /** For each list that it follows, the signature of what it was last told of. */
  #signatures = new Map<Feature, string>();
  #bindings = new Map<string, Binding>();

  constructor(core: Core, caller: Caller, send: Send) {
    this.#core = core;
    this.caller = caller;
    this.#send = send;
    core.subscribers.all.add(this);
  }

  follow(features: Feature[]): void {
    const view = this.#core.views.for(this.caller);
    for (const feature of features)
      if (!this.#signatures.has(feature)) this.#signatures.set(feature, view.signature(feature));
  }

  /** Throws if the caller cannot see the topic. Gives the server's refusal, if it refuses. */
  async watch(asked: Topic): Promise<Answer | undefined> {
    const key = `${asked.kind} ${asked.id}`;
    const { subscriptions } = this.#core.config.limits;
    if (this.#bindings.has(key) || this.closed.cancelled) return undefined;
    if (this.#bindings.size >= subscriptions)
      throw new GatewayError("limit", `More than limits.subscriptions (${subscriptions})`);
    const binding = this.#bind(asked, this.#core.views.for(this.caller));
    this.#bindings.set(key, binding);
    const refusal = await binding.instance.watch(binding.own, binding.watcher, new Cancellation());
    if (refusal) this.unwatch(asked);
    return refusal;
  }

  unwatch({ kind, id }: Topic): void {
    const binding = this.#bindings.get(`${kind} ${id}`);
    this.#bindings.delete(`${kind} ${id}`);
    binding?.instance.unwatch(binding.own, binding.watcher);
  }

  /** Announces what has changed in the caller's view, and moves topics to where they now live. */
  review(): void {
    const view = this.#view();
    if (!view) return void this.close();
    for (const [feature, told] of this.#signatures) {
      this.#signatures.set(feature, view.signature(feature));
      if (told !== view.signature(feature)) this.#send(changeNotice(feature));
    }
    for (const [key, old] of this.#bindings) {
      const upstream = view.members.find((member) => member.upstream.name === old.server)?.upstream;
      if (upstream?.instances.includes(old.instance)) continue;
      this.unwatch(old.asked);
      try {
        if (!upstream) continue;
        const moved = { ...old, instance: upstream.instanceFor(this.caller) };
        this.#bindings.set(key, moved);
        moved.instance.watch(moved.own, moved.watcher, new Cancellation());
      } catch (error) {
        this.#core.log.warn(`dropped a subscription: ${GatewayError.from(error).sentence}`);
      }
    }
  }

  close(): void {
    this.#core.subscribers.all.delete(this);
    for (const { asked } of this.#bindings.values()) this.unwatch(asked);
    this.closed.cancel();
  }

  /** Nothing, once a reload has removed the caller's profile. */
  #view(): View | undefined {
    return this.#core.views.knows(this.caller.profile) ? this.#core.views.for(this.caller) : undefined;
  }

  #bind(asked: Topic, view: View): Binding {
    const isTask = asked.kind === "taskIds";
    const found = isTask ? openTask(view, this.#core.signer, this.caller, asked.id) : view.uris.resolve(asked.id);
    const { name: server } = found.upstream;
    const own = { kind: asked.kind, id: "uri" in found ? found.uri : found.taskId };
    const watcher: Watcher = (method, params) => {
      // The view is taken anew, so that nothing slips through between a reload and its review.
      const { members = [], uris } = this.#view() ?? {};
      const upstream = members.find((member) => member.upstream.name === server)?.upstream;
      if (!upstream || !uris) return;
      if (isTask)
        this.#send(method, exposeResult(params, (uri) => uris.expose(upstream, uri)).with({ taskId: quote(asked.id) }));
      else this.#send(method, params.with({ uri: quote(asked.id + String(params.value.uri).slice(own.id.length)) }));
    };
    return { asked, server, own, watcher, instance: found.upstream.instanceFor(this.caller) };
  }
}
