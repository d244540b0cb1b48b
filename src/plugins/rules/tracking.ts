// Adds a server's labels to `seen` on each way by which its content can reach a host. Only a config with labels loads this.

import type { BuiltinGateway, Call, Config, Entry, Host, Reply, Source, Stage } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { quote } from "../../protocol/json.ts";
import { isComplete } from "../../protocol/messages.ts";
import { maskStart } from "../../secrets/mask-text.ts";
import { decodeValue, type Eventually, encodeValue, type Store } from "../../store/store.ts";
import { isAboutTask, labelsIn, labelsOf } from "./labels.ts";
import { type Holder, holderOf, type Labels, Seen, WEEK_MS } from "./seen.ts";

export interface Tracking {
  /** What a host has seen. Gives nothing if that cannot be read. */
  read(host: Host | undefined): Eventually<Labels | undefined>;
  /** Tells an approver which call brought each label. */
  describe(host: Host | undefined): string | undefined;
  /** Comes after the rules, so that a call which they stop brings nothing, and before the cache. */
  stage: Stage;
}

/** Any other failure may quote the server. */
const OWN_FAILURES: unknown[] = ["denied", "outdated", "cancelled", "limit"];

/** `keep` would forget it as soon as one config, perhaps half edited, has no labels. */
const memories = new WeakMap<Store, Seen>();

const from = (origin: string, labels: readonly string[]): Labels => new Map(labels.map((label) => [label, origin]));

/** `named` has the labels that conditions name, which a replica with another config may have added. */
export function track(gateway: BuiltinGateway, config: Config, named: string[]): Tracking {
  const { store, secrets } = gateway.services;
  const seen = memories.get(store) ?? new Seen(store);
  memories.set(store, seen);
  const carried = [...new Set(config.servers.flatMap(labelsIn))];
  const wanted = [...carried, ...named];
  const holder = (host: Host | undefined): Holder => holderOf(host, config.limits.sessionTimeout);
  const labelling = digest(
    quote(
      config.servers.map(({ name, labels, tools }) => [
        name,
        labels,
        Object.entries(tools).map(([id, tool]) => [id, tool.labels]),
      ]),
    ),
  ).slice(0, 16);
  /** A tool that calls others holds all that they have brought it, for the hosts that get its result from the cache. */
  const holderFor = ({ identity }: Entry): Holder => ({ key: `tool ${labelling} ${identity}`, ttlMs: 52 * WEEK_MS });

  function broughtBy(call: Call): Labels {
    const { method, params, context } = call;
    const { source, entry } = context.route;
    // A task's handle does not say which tool began it.
    if (isAboutTask(call)) return from(`a task of ${source.name}`, labelsIn(source.settings));
    const labels = labelsOf({ source, settings: entry?.settings });
    if (labels.length === 0 || method === "tools/call") return from(entry?.name ?? source.name, labels);
    if (entry) return from(`the prompt ${entry.name}`, labels);
    // The caller chose the URI, and must not write a sentence for the approver with it.
    const uri = maskStart(secrets, String(params.value.uri ?? ""), 100).replace(/[^!-~]/g, "?");
    return from(`${method} of ${source.name} ${uri}`.trim(), labels);
  }

  function give({ caller, context }: Call, labels: Labels): Promise<unknown> | undefined {
    if (labels.size === 0) return undefined;
    const holders = [holder(caller.host)];
    for (let outer = context.parent; outer; outer = outer.parent) {
      const entry = outer.routed?.entry;
      if (entry && isScript(entry.source)) holders.push(holderFor(entry));
    }
    const saving = holders.flatMap((one) => seen.add(one, labels) ?? []);
    return saving.length > 0 ? Promise.all(saving) : undefined;
  }

  /** A cached result of a stored script holds what its calls gave, though none was made for this host. */
  async function giveCached(call: Call): Promise<void> {
    const { entry, source } = call.context.route;
    const { cache } = call.context.notes;
    if (!entry || !isScript(source) || !cache || cache === "miss") return;
    const held = await seen.read(holderFor(entry), carried);
    await give(call, from(entry.name, held ? [...held.keys()] : carried));
  }

  const stage: Stage = (next) => (call) => {
    const { source } = call.context.route;
    const labels = broughtBy(call);
    if (source.isOwn || (labels.size === 0 && !isScript(source))) return next(call);
    const notify: Call["notify"] = (method, params) => {
      const saving = give(call, labels);
      if (saving) saving.then(() => call.notify(method, params));
      else call.notify(method, params);
    };
    const answered = async (reply: Reply): Promise<Reply> => {
      // That a subscription has begun says nothing yet.
      if (!call.topic || reply.kind === "error") await give(call, labels);
      await giveCached(call);
      return reply;
    };
    return next({ ...call, notify }).then(answered, async (thrown) => {
      if (!OWN_FAILURES.includes(GatewayError.from(thrown).code)) await give(call, labels);
      throw thrown;
    });
  };

  // A user's stage may answer in a server's place, as one with a cache of its own does.
  if (config.plugins.length > 0 || gateway.services.isEmbedded)
    gateway.hook("call", (next) => async (call) => {
      const reply = await next(call);
      if (call.method === "tools/call" && isComplete(reply) && reply.body.value.isError !== true)
        await give(call, broughtBy(call));
      return reply;
    });
  gateway.hook("told", (host, source, topic) => {
    const labels = topic?.kind === "taskIds" ? labelsIn(source.settings) : labelsOf({ source });
    seen.add(holder(host), from(`${topic ? "an update" : "a message"} of ${source.name}`, labels));
  });
  // A script's result that was cached under other labels has left no trace in `holderFor`.
  gateway.hook("tag", (source) => (isScript(source) ? labelling : ""));
  gateway.hook("provenance", {
    // A script may put into its result anything that its host has seen.
    of: ({ host }) => encodeValue([...seen.known(holder(host))]),
    pass(note, { host }) {
      const labels = decodeValue<[string, string][]>(note);
      return seen.add(holder(host), labels ? new Map(labels) : from("a kept result", carried));
    },
  });

  return {
    stage,
    read: (host) => seen.read(holder(host), wanted),
    describe(host) {
      const lines = [...seen.known(holder(host))].map(([label, origin]) => `- ${label}, from ${origin}`);
      return lines.length > 0 ? ["The model has been given:", ...lines].join("\n") : undefined;
    },
  };
}

/** Whether a server is made of calls to others: it has neither a process nor an address. */
const isScript = ({ settings: { launch } }: Source): boolean =>
  launch !== undefined && launch.kind !== "process" && !("url" in launch);
