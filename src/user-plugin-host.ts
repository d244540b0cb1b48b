// The public part of a plugin's `gateway` argument, for users' plugins and the stages of a program that embeds the
// gateway. No compiler may have seen their code, so all that they pass is checked.

import type { Config } from "./config/load.ts";
import { lazy } from "./lib/lazy.ts";
import type { Log } from "./lib/log.ts";
import { handlerTool, toolStage } from "./pipeline/tool-stage.ts";
import type { BuiltinGateway } from "./plugin.ts";
import type { PluginHost } from "./plugin-host.ts";
import { quote } from "./protocol/json.ts";
import type { Kv, Store } from "./store/store.ts";
import { type LocalTool, localSource } from "./upstream/local-source.ts";
import type { Plugin, PluginGateway, PluginStore, ToolStage } from "./user-plugin.ts";

// This loads a TypeScript compiler, which a program's stages do not need.
const loadUserPlugins = lazy(() => import("./config/user-plugins.ts"));

export async function setUpUserPlugins(host: PluginHost, config: Config, stages: readonly ToolStage[]): Promise<void> {
  await add(host, { name: "stages", setup: (gateway) => stages.forEach(gateway.use) }, {}, "library stages");
  if (config.plugins.length === 0) return;
  await (await loadUserPlugins()).addUserPlugins(config, host.inTime, (plugin, options) => {
    host.names.push(plugin.name);
    return add(host, plugin, options, plugin.name);
  });
}

/** `id` tells the plugin from all others, in the store and in the state of its questions. */
async function add(host: PluginHost, plugin: Plugin<unknown>, options: unknown, id: string): Promise<void> {
  const builtin = host.gatewayFor(plugin.name);
  const { services, hook } = builtin;
  const log = services.log.child({ plugin: plugin.name });
  const tools: LocalTool[] = [];
  let stageCount = 0;
  let isSettingUp = true;
  const check = (method: string, callback: unknown): void => {
    if (!isSettingUp) throw new Error(`gateway.${method} works only until setup has ended`);
    if (typeof callback !== "function") throw new TypeError(`gateway.${method} needs a function`);
  };
  const gateway: BuiltinGateway & PluginGateway = {
    ...builtin,
    log: boundLog(log),
    store: pluginStore(services.store, id),
    use(stage) {
      check("use", stage);
      hook("call", toolStage(services, stage, `${id} ${stageCount++}`, log));
    },
    tool(definition, handler) {
      check("tool", handler);
      tools.push(handlerTool(services, definition, handler, log));
    },
    on(event, listener) {
      check("on", listener);
      if (event !== "call") throw new TypeError(`there is no event ${quote(event)}; the only one is "call"`);
      hook("ended", (record) => {
        // Each listener gets a copy, so that none can change what another sees. Its `ms` is whole, as in history.
        const copy = { ...record, ms: Math.round(record.ms) };
        host.listeners.track(host.guarded(plugin.name, "listener", () => listener(copy)));
      });
    },
    onClose(callback) {
      check("onClose", callback);
      host.onClose(plugin.name, callback);
    },
  };
  try {
    await host.inTime(async () => plugin.setup(gateway, options));
  } finally {
    isSettingUp = false;
  }
  if (tools.length > 0) host.sources.push(localSource(plugin.name, tools, log));
}

/** pino's methods need their `this`, which `.catch(gateway.log.error)` would lose. A reload's new level replaces them. */
function boundLog(log: Log): Log {
  const bound =
    (level: Exclude<keyof Log, "child">) =>
    (...args: unknown[]): void =>
      Reflect.apply(log[level], log, args);
  const [debug, info, warn, error] = [bound("debug"), bound("info"), bound("warn"), bound("error")];
  return { debug, info, warn, error, child: log.child.bind(log) };
}

function pluginStore(store: Store, plugin: string): PluginStore {
  const kv = (): Kv => store.kv({ name: `plugin:${plugin}`, policy: "durable" });
  // JSON's escapes keep half a surrogate pair, which would not survive the way to Redis as UTF-8.
  const escaped = (name: string, value: unknown): string => {
    if (typeof value !== "string") throw new TypeError(`gateway.store: ${name} must be a string, not ${typeof value}`);
    return quote(value).slice(1, -1);
  };
  const checked = (ttlMs: unknown): number => {
    if (typeof ttlMs === "number" && ttlMs > 0 && ttlMs <= Number.MAX_SAFE_INTEGER) return ttlMs;
    throw new TypeError(`gateway.store: ttlMs must be a positive number of milliseconds, not ${String(ttlMs)}`);
  };
  return {
    async get(key) {
      const text = await kv().get(escaped("the key", key));
      return text && JSON.parse(`"${text}"`);
    },
    set: async (key, text, ttlMs) => kv().set(escaped("the key", key), escaped("the text", text), checked(ttlMs)),
    increment: async (key, ttlMs) => (await kv().increment(escaped("the key", key), checked(ttlMs))).count,
  };
}
