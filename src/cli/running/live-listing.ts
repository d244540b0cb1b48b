import { waitFor } from "../../async/cancellation.ts";
import { namedPrincipals } from "../../config/principals.ts";
import { LOCAL_CALLER } from "../../edge/local.ts";
import type { Switchboard } from "../../gateway.ts";
import type { Instance } from "../../upstream/instance.ts";
import type { Listing } from "../../upstream/lists/listing.ts";
import type { Upstream } from "../../upstream/upstream.ts";

export type Survey = { listing: Listing } | { listing?: undefined; problem: string };

/** A server that takes callers' variables is reached as the first caller that has them. */
function instanceOf({ config }: Switchboard, upstream: Upstream): Instance | undefined {
  for (const principal of [LOCAL_CALLER.principal, ...namedPrincipals(config)]) {
    const instance = upstream.listerFor({ principal });
    if (instance) return instance;
  }
  return undefined;
}

/** Connects to a server, lazy or not, and waits for what it offers now or for why it cannot say. */
export async function survey(gateway: Switchboard, upstream: Upstream, patienceMs = 2 ** 31 - 1): Promise<Survey> {
  const instance = instanceOf(gateway, upstream);
  if (!instance) return { problem: `no caller has the variables ${upstream.settings.callerVariables.join(", ")}` };
  const { supervisor } = instance;
  let hasOutcome = false;
  await waitFor(
    supervisor.start().then(() => (hasOutcome = true)),
    patienceMs,
  );
  // Ctrl-C stops the servers. That is no failure of theirs, and nothing may be reported or pinned after it.
  if (gateway.drain.isDraining) throw new Error("interrupted");
  if (hasOutcome && instance.listing && supervisor.problem === undefined) return { listing: instance.listing };
  const ending = instance.output.ending();
  const problem =
    supervisor.problem ?? `no answer within ${patienceMs / 1000} s${ending && `; its last output: ${ending}`}`;
  supervisor.stop();
  return { problem };
}
