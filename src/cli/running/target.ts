// The gateway that `tools` and `call` use: one of their own, or with --url a bridge to one that runs.
import { dirname, resolve } from "node:path";
import { loadConfig } from "../../config/load.ts";
import { LOCAL_CALLER } from "../../edge/local.ts";
import type { Switchboard } from "../../gateway.ts";
import type { Caller } from "../../protocol/call.ts";
import { remoteConfig } from "./bridge.ts";
import { withGateway } from "./lifetime.ts";
import { liveListing } from "./live-listing.ts";

export interface TargetOptions {
  config?: string;
  profile?: string;
  url?: string;
}

const REMOTE_PATIENCE_MS = 20_000;
const ADVICE: Record<number, string> = {
  401: "set SWITCHBOARD_KEY to your key",
  403: "check that your key may use this profile",
};

export function withTarget(
  { config, profile, url }: TargetOptions,
  run: (gateway: Switchboard, caller: Caller) => Promise<number>,
): Promise<number> {
  if (url === undefined)
    return withGateway(loadConfig(config), (gateway) => run(gateway, { ...LOCAL_CALLER, profile }));
  const runBridged = async (bridge: Switchboard): Promise<number> => {
    for (const upstream of bridge.upstreams) {
      const found = await liveListing(bridge, upstream, REMOTE_PATIENCE_MS);
      if (found.listing) continue;
      const { message, httpStatus } = found.problem;
      const advice = httpStatus
        ? (ADVICE[httpStatus] ?? "check --url and --profile")
        : "start it with `switchboard serve`";
      // A refusal's own advice is about a server's `headers` or a login, and a bridge has neither.
      const why = httpStatus ? `it answered HTTP ${httpStatus}` : message;
      throw new Error(`Cannot use the gateway at ${new URL(url).origin} (${why}): ${advice}.`);
    }
    return run(bridge, LOCAL_CALLER);
  };
  const folder = config === undefined ? undefined : dirname(resolve(config));
  return withGateway(remoteConfig(url, profile, "modern", folder), runBridged, () => {});
}
