import { constants } from "node:os";
import { dirname, resolve } from "node:path";
import { PassThrough } from "node:stream";
import { Client, type Transport } from "@modelcontextprotocol/client";
import { type Config, loadConfig } from "../config/load.ts";
import { StdioHost } from "../edge/stdio.ts";
import { type Switchboard, startGateway } from "../gateway.ts";
import { PRODUCT } from "../product.ts";
import { splitLines } from "../protocol/lines.ts";
import { SIGNALS } from "./agent/session.ts";
import { startAgent } from "./agent/start.ts";
import { remoteConfig } from "./running/bridge.ts";
import { TERMINAL_CAPABILITIES } from "./terminal/approval.ts";
import { commandLog } from "./terminal/log.ts";

/** An SDK transport to a gateway in this process. */
function transportTo(gateway: Switchboard): Transport {
  const [requests, replies] = [new PassThrough(), new PassThrough()];
  const transport: Transport = {
    async start() {
      replies.on(
        "data",
        splitLines(() => Infinity, { line: (text) => transport.onmessage?.(JSON.parse(text)), overflow() {} }),
      );
      gateway.serveStreams(requests, replies).then(() => transport.onclose?.());
    },
    send: async (message) => void requests.write(`${JSON.stringify(message)}\n`),
    close: async () => void requests.end(),
  };
  return transport;
}

/** Gives the agent a client: of the gateway at `url`, or else of one started from the config. */
async function connectAgent(
  config: Config,
  { url, config: file }: { url?: string; config?: string },
): Promise<{ client: Client; close(): Promise<void> }> {
  const own = url ? remoteConfig(url, undefined, "legacy", file && dirname(resolve(file))) : config;
  const gateway = await startGateway(own, {
    log: url ? () => {} : commandLog,
    onlyHost: new StdioHost(),
    waitsForLiveLists: Boolean(url),
  });
  const client = new Client({ ...PRODUCT, name: "switchboard-agent" }, { capabilities: TERMINAL_CAPABILITIES });
  const close = async (): Promise<void> => {
    await client.close();
    gateway.hurry();
    await gateway.close();
  };
  // Once the agent has its client, it handles signals itself.
  const leave = (signal: NodeJS.Signals): void => {
    gateway.hurry();
    gateway.close().then(() => process.exit(128 + constants.signals[signal]));
  };
  for (const signal of SIGNALS) process.on(signal, leave);
  try {
    await client.connect(transportTo(gateway));
    if (url) checkRemote(gateway, url);
    for (const upstream of gateway.upstreams) {
      const { state, listing } = upstream.status();
      if (state === "starting" && !listing)
        upstream.log.warn("is still starting, so the model lacks its tools for now");
    }
    return { client, close };
  } catch (error) {
    await close();
    throw error;
  } finally {
    for (const signal of SIGNALS) process.off(signal, leave);
  }
}

function checkRemote(bridge: Switchboard, url: string): void {
  const { state, problem } = bridge.upstreams[0]?.status() ?? {};
  if (state === "ready") return;
  const otherwise = problem?.httpStatus ? "check --url" : "start it with `switchboard serve`";
  const advice = problem?.httpStatus === 401 ? "set SWITCHBOARD_KEY to your key" : otherwise;
  throw new Error(
    `Cannot use the gateway at ${new URL(url).origin} (${problem?.message ?? "it does not answer"}): ${advice}.`,
  );
}

export function agent(
  words: string[],
  options: Parameters<typeof startAgent>[1] & { config?: string; url?: string },
): Promise<number> {
  const config = loadConfig(options.config);
  const context = { settings: config.agent, env: config.env, connect: () => connectAgent(config, options) };
  return startAgent(words.length > 0 ? words.join(" ") : undefined, options, context);
}
