// The two commands that keep running: `serve` on HTTP, and `stdio` for one host.

import { once } from "node:events";
import { dirname } from "node:path";
import type { Readable } from "node:stream";
import { setFlagsFromString } from "node:v8";
import { unknownProfile } from "../catalog/views.ts";
import { type Config, loadConfig, loadDefault } from "../config/load.ts";
import { UntrustedError } from "../config/trust.ts";
import { LOCAL_CALLER } from "../edge/modern.ts";
import { StdioHost } from "../edge/stdio.ts";
import { Gateway } from "../gateway.ts";
import { USER_CONFIG } from "../lib/paths.ts";
import { say, serviceLog } from "../lib/terminal/output.ts";
import { serverLines } from "../lib/terminal/server-lines.ts";
import { boundYoungGeneration, trimWhenIdle } from "../lib/trim.ts";
import type { Era } from "../protocol/eras.ts";
import type { ServerReport } from "../protocol/reports.ts";
import { remoteConfig, type TargetOptions } from "./command-gateway.ts";
import { reloadOnChange } from "./reload.ts";

/** A server that restarts this soon has never worked. A misconfigured one is called disabled, as it is in the log. */
const AT_START: Record<string, ServerReport["state"]> = { restarting: "failed", misconfigured: "disabled" };

async function reportServers(gateway: Gateway): Promise<void> {
  await gateway.views.settled(LOCAL_CALLER);
  if (gateway.isStopping) return;
  say(serverLines(gateway.serverReports().map((one) => ({ ...one, state: AT_START[one.state] ?? one.state }))));
}

/** Sets V8's collector for many callers. This comes late, as code that loads after it cannot use its saved bytecode. */
function tuneCollector({ auth }: Gateway): void {
  if (!auth.hasSeveralPrincipals) return;
  // While callers connect, V8 sees objects last, and from then on would put all that the same lines make in the old
  // generation. There they keep each finished call alive until a full collection.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // By default the heap may grow to several times what is in use.
  setFlagsFromString("--heap-growing-percent=50");
}

export async function serve(options: { config?: string; host?: string; port?: number }): Promise<number> {
  const gateway = await Gateway.start(loadConfig(options.config), { log: serviceLog });
  const stopped = stopSignal(gateway);
  try {
    reloadOnChange(gateway, tuneCollector);
    const url = await gateway.listen(options);
    const pipe = process.env.SWITCHBOARD_SERVICE;
    if (pipe) await (await import("./windows-service.ts")).listenForStop(pipe, () => process.emit("SIGTERM"));
    const lines = await Promise.all(gateway.hooks("serving").map((serving) => serving(url)));
    say([`Switchboard is serving MCP at ${url}`, ...lines].filter(Boolean).join("\n"));
    tuneCollector(gateway);
    boundYoungGeneration(() => !gateway.auth.hasSeveralPrincipals);
    reportServers(gateway);
    await stopped;
    gateway.log.info("stopping once the calls in flight have ended");
  } finally {
    await gateway.close();
  }
  return 0;
}

/** A host starts `stdio` in whichever project is open, and has nobody to ask, so an untrusted file must not stop it. */
function configForHost(given: string | undefined): Config {
  try {
    return loadConfig(given);
  } catch (error) {
    if (!(error instanceof UntrustedError)) throw error;
    const config = loadDefault();
    config.warnings.push(`${error.message} Using ${config.file} instead.`);
    return config;
  }
}

function withMode(url: string, mode: string | undefined): string {
  if (!mode || !URL.canParse(url)) return url;
  const chosen = new URL(url);
  chosen.searchParams.set("mode", mode);
  return chosen.href;
}

export async function stdio(options: TargetOptions & { mode?: string }): Promise<number> {
  const { url, profile, mode } = options;
  const config = url ? await bridgeConfig(withMode(url, mode), profile, process.stdin) : configForHost(options.config);
  // A bridge's profile is in its URL, and is the running gateway's to check.
  const ownProfile = url ? undefined : profile;
  if (ownProfile !== undefined && !Object.hasOwn(config.profiles, ownProfile)) throw unknownProfile(ownProfile);
  const gateway = await Gateway.start(config, {
    log: url ? bridgeLog : serviceLog,
    onlyHost: new StdioHost(),
    laziness: url ? undefined : "listed",
  });
  trimWhenIdle();
  if (!url) {
    reloadOnChange(gateway, tuneCollector);
    for (const serving of gateway.hooks("serving")) serving(undefined);
  }
  // A host that signals after closing our input has run out of patience, and SIGKILL comes next.
  const stopped = stopSignal(gateway).then(() => process.stdin.readableEnded && gateway.abortDrain());
  await Promise.race([
    stopped,
    gateway.serveStreams(process.stdin, process.stdout, ownProfile, url ? undefined : mode),
  ]);
  await gateway.close();
  return 0;
}

/** A terminal signals npm and the gateway, and npm passes its signal on: that is one request, not two. */
const SAME_SIGNAL_MS = 500;
/** More than ending the servers takes once the calls have drained. */
const EXIT_MS = 6000;

/** Resolves at SIGTERM or SIGINT. A second signal stops the wait for calls in flight. */
function stopSignal(gateway: Gateway): Promise<void> {
  // A bug that one message trips must not end every host's calls and orphan the servers.
  process.on("uncaughtException", (err) => gateway.log.error({ err }, "an unexpected error inside the gateway"));
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    const stop = (): void => {
      firstAt ??= performance.now();
      const isUrgent = performance.now() - firstAt > SAME_SIGNAL_MS;
      if (isUrgent) gateway.abortDrain();
      // Output that nobody reads is never flushed, and would hold the exit up for ever.
      setTimeout(() => process.exit(), (isUrgent ? 0 : gateway.config.limits.drainTimeout) + EXIT_MS).unref();
      resolve();
    };
    process.on("SIGTERM", stop).on("SIGINT", stop);
    // On Windows, SIGHUP says that the console has closed, and the process is killed a few seconds later.
    if (process.platform === "win32")
      process
        .on("SIGBREAK", stop)
        .on("SIGHUP", stop)
        .on("SIGHUP", () => gateway.abortDrain());
  });
}

/** Far more than any host's opening message. */
const MAX_OPENING = 64 * 1024;

/** Gives the first line, and leaves it to be read again. */
async function peekLine(input: Readable): Promise<string> {
  let seen = Buffer.alloc(0);
  while (!seen.includes("\n") && seen.length < MAX_OPENING) {
    await once(input, "readable");
    if (input.readableLength === 0) break;
    // In Node 26, `read()` gives one chunk at a time, and "readable" does not fire again for the rest.
    while (input.readableLength > 0) seen = Buffer.concat([seen, input.read()]);
  }
  if (seen.length > 0) input.unshift(seen);
  return String(seen).split("\n", 1)[0] ?? "";
}

/** The bridge speaks the host's own era, so that a legacy host has a session and a modern one keeps its tasks. */
export async function bridgeConfig(url: string, profile: string | undefined, input: Readable): Promise<Config> {
  // Hosts start the bridge in whichever project is open, whose .env must not choose the proxy that sees the key.
  const speaking = (era: Era): Config => remoteConfig(url, profile, era, dirname(USER_CONFIG));
  // Made first, so that a bad URL is reported before the host speaks.
  const modern = speaking("modern");
  return /"method"\s*:\s*"initialize"/.test(await peekLine(input)) ? speaking("legacy") : modern;
}

/** The usual advice on a refusal is about a server's `headers` or a login, and a bridge has neither. */
function bridgeLog(line: string): void {
  const entry = JSON.parse(line);
  const msg = "it answered HTTP 401; set SWITCHBOARD_KEY to your key in the host's entry";
  serviceLog(entry.httpStatus === 401 ? `${JSON.stringify({ ...entry, msg })}\n` : line);
}
