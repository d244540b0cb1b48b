import { sortTools } from "../../catalog/catalog.ts";
import type { Switchboard } from "../../gateway.ts";
import type { Upstream } from "../../upstream/upstream.ts";
import { printable } from "../terminal/printable.ts";

function stateOf({ shared, settings }: Upstream): string {
  if (!shared) return "starts for each caller";
  const { listing, supervisor } = shared;
  if (supervisor.state === "starting") return "starting";
  if (supervisor.state === "failed" || supervisor.state === "restarting") return `failed: ${supervisor.problem}`;
  const count = listing ? sortTools(settings, listing).offered.length : 0;
  return `${supervisor.state === "ready" ? "ready" : "starts on demand"}, ${count} ${count === 1 ? "tool" : "tools"}`;
}

/** One line for each server, with its state and tool count. */
export function statusLines({ upstreams, config }: Switchboard): string {
  const rows = [
    ...upstreams.map((upstream) => [upstream.name, stateOf(upstream)] as const),
    ...config.disabled.map(({ name, problem }) => [name, problem ? `disabled: ${problem}` : "disabled"] as const),
  ];
  const width = Math.max(...rows.map(([name]) => name.length));
  return printable(rows.map(([name, state]) => `  ${name.padEnd(width)}  ${state}\n`).join(""));
}
