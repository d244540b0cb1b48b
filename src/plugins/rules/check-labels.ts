// What `switchboard check` finds wrong with labels.

import type { Inventory } from "../../lib/globs.ts";
import type { Caller, Config, Entry, Services, View } from "../../plugin.ts";
import { Json } from "../../protocol/json.ts";
import { labelsIn, labelsOf } from "./labels.ts";
import { Policy } from "./policy.ts";

/** Labels are any words, but `check` knows what these three mean. */
const LEAK = ["private", "untrusted", "outbound"];

/** The labels of a tool that its server does not list are carried by nothing. */
export function carriedLabels({ servers }: Config, { tools }: Inventory<Entry>): string[] {
  return servers.flatMap((server) => {
    const listed = tools.filter(({ source }) => source.name === server.name);
    return listed.length > 0 ? [...(server.labels ?? []), ...listed.flatMap(labelsOf)] : labelsIn(server);
  });
}

/** Finds the profiles in which a fooled model could read private data and send it away. */
export async function openLeaks(config: Config, { views, auth }: Services): Promise<string[]> {
  const carried = config.servers.flatMap(labelsIn);
  if (!LEAK.every((label) => carried.includes(label))) return [];
  const policy = new Policy(config);
  const found = new Map<string | undefined, string>();
  for (const profile of [undefined, ...Object.keys(config.profiles).filter((name) => name !== "default")]) {
    // A rule may hold for only some of the keys.
    const keys = auth.keysOf(config).filter((key) => (key.profile ?? profile) === profile);
    for (const principal of keys.length > 0 ? keys : [{ id: "anonymous", credential: "" }]) {
      const caller = { principal, profile };
      const view = views.for(caller);
      const [data, content, exit] = await Promise.all(LEAK.map((label) => unguarded(label, policy, caller, view)));
      if (!data || !content || !exit) continue;
      const path = profile === undefined ? "/mcp" : `/mcp/${profile}`;
      const offer = `private data (${data}), untrusted content (${content}) and a way out (${exit})`;
      found.set(
        profile,
        `${path} offers ${offer} with no rule between them; add one on \`seen\`, as in docs/how-to/limit-prompt-injection.md`,
      );
    }
  }
  return [...found.values()];
}

/** Names a tool that has this label, and that no rule stops once the host has seen the others. */
async function unguarded(label: string, policy: Policy, caller: Caller, view: View): Promise<string | undefined> {
  const tools = [...view.tools.values()];
  const isExit = label === "outbound";
  const seen = [...new Set(tools.flatMap(labelsOf))].filter((other) => isExit || other !== label);
  for (const entry of tools.filter((tool) => labelsOf(tool).includes(label))) {
    const call = { entry, inventory: view.inventory, args: Json.empty };
    const { action, rule } = await policy.judge({ ...caller, seen }, call);
    // A rule on the arguments may close a way out, but only narrows what can be read.
    const isGuard = isExit || (rule && (rule.when === undefined || policy.readsSeen(rule)));
    if (action === "allow" || !isGuard) return entry.name;
  }
  return undefined;
}
