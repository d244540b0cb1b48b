// Sets up one config's plugins, built-in and users' alike, and closes them when that config has drained.

import type { Config } from "./config/load.ts";
import { profileSchema } from "./config/schema.ts";
import { type Cancellation, Deadline, WaitGroup, waitFor } from "./lib/async.ts";
import { formatDuration } from "./lib/format.ts";
import { lazy } from "./lib/lazy.ts";
import type { BuiltinGateway, Hooks, Services } from "./plugin.ts";
import { MANIFESTS } from "./plugins/index.ts";
import { messageOf } from "./protocol/errors.ts";
import type { Source } from "./upstream/source.ts";
import type { ToolStage } from "./user-plugin.ts";

/** A plugin that hangs while it is loaded or set up would hold up the start, or every later reload. */
const MAX_SETUP_MS = 60_000;
/** How long listeners that are still at work, and then each `onClose` callback, may delay a close. */
const MAX_CLOSE_MS = 5000;

const BUILTINS = MANIFESTS.flatMap(({ name, isUsed, load }, rank) =>
  load ? { name, rank, isUsed, load: lazy(load) } : [],
);
const loadUserHost = lazy(() => import("./user-plugin-host.ts"));

/** The values that outlast a reload, each with the number of times that configs hold it. */
export type Kept = Map<string, { value: object; holders: number }>;

/** One config's plugins. */
export class PluginHost {
  /** The names of the plugins that the config lists. */
  readonly names: string[] = [];
  /** A source for each plugin that has tools. */
  readonly sources: Source[] = [];
  /** The calls that use these plugins. */
  readonly calls = new WaitGroup();
  /** Users' listeners that are still at work. */
  readonly listeners = new WaitGroup();
  #services: Services;
  #kept: Kept;
  #shutdown: Cancellation;
  #hooks: { [Name in keyof Hooks]?: Hooks[Name][] } = {};
  /** By hook, the place in the table of plugins that each addition comes from. */
  #ranks = new Map<string, number[]>();
  #builtins = new Set<string>();
  #closers: { plugin: string; callback(): unknown }[] = [];

  /** Once `shutdown` fires, a setup fails. */
  constructor(services: Services, kept: Kept, shutdown: Cancellation) {
    this.#services = services;
    this.#kept = kept;
    this.#shutdown = shutdown;
  }

  /** `stages` are those of a program that embeds the gateway. After a failure, nothing is left open. */
  async setUp(config: Config, modes: Iterable<string>, stages: readonly ToolStage[] = []): Promise<this> {
    try {
      await this.addBuiltins(config, modes);
      if (stages.length + config.plugins.length > 0)
        await (await loadUserHost()).setUpUserPlugins(this, config, stages);
      return this;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Adds the built-in plugins that the config and these modes need, unless they are there. A host may choose a mode late. */
  async addBuiltins(config: Config, modes: Iterable<string>): Promise<void> {
    const chosen = [...modes].map((mode) => [`?mode=${mode}`, { ...profileSchema.parse({}), mode }]);
    const wanted = { ...config, profiles: { ...config.profiles, ...Object.fromEntries(chosen) } };
    const used = BUILTINS.filter(
      ({ name, isUsed }) => !this.#builtins.has(name) && (isUsed?.(wanted, this.#services) ?? true),
    );
    const loaded = await Promise.all(used.map(async (builtin) => ({ ...builtin, ...(await builtin.load()) })));
    for (const { name, rank, setup } of loaded) {
      this.#builtins.add(name);
      await this.inTime(async () => setup(this.gatewayFor(name, rank), config));
    }
  }

  hooks = <Name extends keyof Hooks>(name: Name): readonly Hooks[Name][] => this.#hooks[name] ?? [];

  /** `rank` is a built-in plugin's place in the table. Users' plugins come after them all. */
  gatewayFor(plugin: string, rank = Infinity): BuiltinGateway {
    return {
      services: this.#services,
      hook: (name, addition) => this.#hook(name, addition, rank),
      hooks: this.hooks,
      keep: (key, create) => this.#keep(plugin, key, create),
    };
  }

  /** Runs one step of a plugin's start, and rejects if that takes too long or a shutdown can wait no longer. */
  inTime = <Value>(step: () => Promise<Value>): Promise<Value> =>
    new Promise((resolve, reject) => {
      const late = (): void => reject(new Error(`it took over ${formatDuration(MAX_SETUP_MS)}`));
      const deadline = new Deadline(MAX_SETUP_MS, late);
      this.#shutdown.race(step().then(resolve, reject)).then(() => {
        deadline.clear();
        reject(new Error("the gateway is shutting down"));
      });
    });

  onClose(plugin: string, callback: () => unknown): void {
    this.#closers.push({ plugin, callback });
  }

  /** Closes the plugins in the reverse of their order. The caller first waits for `calls`. */
  async close(): Promise<void> {
    await waitFor(this.listeners.idle(), MAX_CLOSE_MS);
    for (const { plugin, callback } of this.#closers.splice(0).reverse())
      await waitFor(this.guarded(plugin, "onClose callback", callback), MAX_CLOSE_MS);
  }

  /** Runs a plugin's code where a failure can only be logged. */
  async guarded(plugin: string, what: string, callback: () => unknown): Promise<void> {
    try {
      await callback();
    } catch (err) {
      this.#services.log.error({ plugin, err }, `its ${what} failed: ${messageOf(err)}`);
    }
  }

  #hook<Name extends keyof Hooks>(name: Name, addition: Hooks[Name], rank: number): void {
    const ranks = this.#ranks.get(name) ?? [];
    const at = ranks.findLastIndex((other) => other <= rank) + 1;
    this.#ranks.set(name, ranks.toSpliced(at, 0, rank));
    Object.assign(this.#hooks, { [name]: this.hooks(name).toSpliced(at, 0, addition) });
  }

  #keep<Value extends object>(plugin: string, key: string, create: (services: Services) => Value): Value {
    const kept = this.#kept.get(key) ?? { value: create(this.#services), holders: 0 };
    this.#kept.set(key, kept);
    kept.holders++;
    this.onClose(plugin, () => {
      if (--kept.holders > 0) return undefined;
      this.#kept.delete(key);
      return "close" in kept.value && typeof kept.value.close === "function" && kept.value.close();
    });
    // All who use a key create the same type for it.
    return kept.value as Value;
  }
}
