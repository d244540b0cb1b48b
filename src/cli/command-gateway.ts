// The gateway that a command uses: one of its own, or with --url a bridge to one that runs. A bridge is itself a gateway
// with that one server, so it reconnects and restores subscriptions like any other.

import { constants } from "node:os";
import { dirname, resolve } from "node:path";
import type { Caller } from "../call.ts";
import type { Entry } from "../catalog/entries.ts";
import { withEnvFile } from "../config/env-file.ts";
import { type Config, inEveryProject, loadConfig, parseConfig } from "../config/load.ts";
import { namedPrincipals } from "../config/principals.ts";
import type { ServerSettings } from "../config/servers.ts";
import { foundEnvFolder } from "../config/trust.ts";
import { LOCAL_CALLER } from "../edge/modern.ts";
import { StdioHost } from "../edge/stdio.ts";
import { Gateway, type StartOptions } from "../gateway.ts";
import { BUNDLED_CONFIG, USER_CONFIG } from "../lib/paths.ts";
import { commandLog, exitAfterOutput } from "../lib/terminal/output.ts";
import type { Services } from "../plugin.ts";
import type { Era } from "../protocol/eras.ts";
import { ANONYMOUS } from "../protocol/messages.ts";
import type { Inspection } from "../upstream/instance.ts";
import type { Server } from "../upstream/server.ts";

/** Loads a config whose servers will not be started. It runs no command, and an unset secret gets a stand-in. */
export const loadWithoutSecrets = (file: string | undefined): Config =>
  inEveryProject(loadConfig(file, process.env, { needsNoSecrets: true }));

/** A log for commands that say in their own words what went wrong. */
export const NO_LOG = (): void => {};

/**
 * Gives `run` a gateway of its own, and ends the servers however `run` ends.
 * A signal ends the servers and then the process, unless `run` has called `releaseSignals` to handle them itself.
 */
export async function withGateway<Result>(
  config: Config,
  run: (gateway: Gateway, releaseSignals: () => void) => Promise<Result>,
  log = commandLog,
  options?: Partial<StartOptions>,
): Promise<Result> {
  const host = new StdioHost("local");
  host.open();
  const gateway = await Gateway.start(config, { log, onlyHost: host, waitsForLiveLists: true, ...options });
  const close = (): Promise<void> => {
    gateway.abortDrain();
    return gateway.close();
  };
  let exiting: Promise<never> | undefined;
  const releaseSignals = onSignals((signal) => {
    exiting ??= close().then(() => exitAfterOutput(exitCodeOf(signal)));
  });
  try {
    return await run(gateway, releaseSignals);
  } finally {
    await close();
    // After a signal the command must not go on, and act on what it has learnt so far.
    await exiting;
    releaseSignals();
  }
}

/** Connects to a server, lazy or not, and waits for what it offers now or for why it cannot say. */
export async function liveListing(gateway: Services, server: Server, patienceMs = 2 ** 31 - 1): Promise<Inspection> {
  const found = await server.inspect([ANONYMOUS, ...namedPrincipals(gateway.config)], patienceMs);
  // Ctrl-C stops the servers. That is no failure of theirs, and nothing may be reported or pinned after it.
  if (gateway.isStopping) throw new Error("interrupted");
  return found;
}

/** Starts a config's only server, and gives its live listing, with the entries that callers would be offered. */
export function inspectAlone(config: Config, patienceMs: number): Promise<Inspection & { offered?: readonly Entry[] }> {
  const inspect = async (gateway: Gateway): ReturnType<typeof inspectAlone> => {
    const [source] = gateway.servers;
    if (!source) return { problem: { message: config.disabled[0]?.problem ?? "it is off" } };
    const found = await liveListing(gateway, source, patienceMs);
    return found.listing ? { ...found, offered: gateway.views.offeredBy({ source, listing: found.listing }) } : found;
  };
  return withGateway(config, inspect, NO_LOG);
}

export interface TargetOptions {
  config?: string;
  profile?: string;
  url?: string;
}

const REMOTE_PATIENCE_MS = 20_000;

/** The folder whose .env may hold the key for --url. */
export const keyFolder = ({ config }: TargetOptions): string => (config ? dirname(resolve(config)) : foundEnvFolder());

function bridgeAdvice(httpStatus: number | undefined, profile: string | undefined): string {
  if (!httpStatus) return "start it with `switchboard serve`";
  if (httpStatus === 401) return "set SWITCHBOARD_KEY to your key, or sign in with `switchboard login URL`";
  if (httpStatus === 403) return "check that your key may use this profile";
  return profile === undefined ? "check --url" : "check --url and --profile";
}

/** Throws, with what to do, unless the bridge has reached the gateway at `url`. */
export async function checkBridge(bridge: Gateway, { url, profile }: { url: string; profile?: string }): Promise<void> {
  for (const server of bridge.servers) {
    const found = await liveListing(bridge, server, REMOTE_PATIENCE_MS);
    if (found.listing) continue;
    const { message, reason } = found.problem;
    const httpStatus = reason === "login_needed" ? 401 : found.problem.httpStatus;
    // A refusal's own advice is about a server's `headers`, which a bridge does not have.
    const why = httpStatus ? `it answered HTTP ${httpStatus}` : message;
    throw new Error(`Cannot use the gateway at ${new URL(url).origin} (${why}): ${bridgeAdvice(httpStatus, profile)}.`);
  }
}

/** Gives `run` the gateway that the options name, and the caller that the terminal is there. */
export function withTarget(
  options: TargetOptions,
  run: (gateway: Gateway, caller: Caller) => Promise<number>,
  laziness?: StartOptions["laziness"],
): Promise<number> {
  const { config, profile, url } = options;
  const runLocally = (gateway: Gateway): Promise<number> => run(gateway, { ...LOCAL_CALLER, profile });
  if (url === undefined) return withGateway(loadConfig(config), runLocally, commandLog, { laziness });
  const runBridged = async (bridge: Gateway): Promise<number> => {
    await checkBridge(bridge, { url, profile });
    return run(bridge, LOCAL_CALLER);
  };
  return withGateway(remoteConfig(url, profile, "modern", keyFolder(options)), runBridged, NO_LOG);
}

const RELAY_LIMITS = { nameLength: 128, nesting: 1000, requestSize: "256MB", resultSize: "256MB", callDuration: "1d" };

/** Starts a gateway whose hosts are gateways, which have the limits and the history that count. The caller closes it. */
export function startRelay(
  server: ServerSettings,
  given: Partial<Config>,
  log: (line: string) => void,
): Promise<Gateway> {
  const empty = parseConfig(JSON.stringify({ servers: {}, limits: RELAY_LIMITS }), BUNDLED_CONFIG, process.env, "/");
  const limits = { ...empty.limits, nameLength: Infinity, callsInFlight: Infinity };
  return Gateway.start(Object.assign(empty, given, { servers: [server], limits, history: false }), { log });
}

/** A config whose only server is the gateway at `url`. Its key is `SWITCHBOARD_KEY`, which `folder`'s .env may set. */
export function remoteConfig(
  url: string,
  profile: string | undefined,
  era: Era,
  folder = dirname(USER_CONFIG),
  environment = process.env,
): Config {
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Error("--url must be a URL such as http://127.0.0.1:7447/mcp");
  const endpoint = new URL(url);
  if (endpoint.pathname === "/") endpoint.pathname = "/mcp";
  if (profile !== undefined)
    endpoint.pathname = `${endpoint.pathname.replace(/\/$/, "")}/${encodeURIComponent(profile)}`;
  const env = withEnvFile(environment, folder);
  if (env.SWITCHBOARD_KEY?.trim().includes("\n"))
    throw new Error("SWITCHBOARD_KEY holds a line break; copy the key again");
  const headers = env.SWITCHBOARD_KEY ? { Authorization: "Bearer ${SWITCHBOARD_KEY}" } : {};
  // The running gateway has the timeouts and limits that count.
  const gateway = { url: endpoint.href, transport: "http", headers, era, prefix: false, roots: "host", timeout: "1d" };
  const text = JSON.stringify({ servers: { gateway }, limits: RELAY_LIMITS });
  // The running gateway also records each call.
  return Object.assign(parseConfig(text, BUNDLED_CONFIG, environment, folder, { isBridge: true }), { history: false });
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** What a shell reports for a program that this signal ended. */
export const exitCodeOf = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/** Handles the signals that would end a command, until the function that it returns is called. */
export function onSignals(handler: (signal: NodeJS.Signals) => void): () => void {
  for (const signal of SIGNALS) process.on(signal, handler);
  return () => {
    for (const signal of SIGNALS) process.off(signal, handler);
  };
}
