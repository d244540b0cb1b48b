import { type ServerOverview, summarize } from "../../admin/overview.ts";
import type { Switchboard } from "../../gateway.ts";
import { printable } from "../terminal/printable.ts";

function describe({ isPerCaller, state, problem, tools }: ServerOverview): string {
  if (isPerCaller) return "starts for each caller";
  if (state === "starting") return "starting";
  if (state === "failed" || state === "restarting") return `failed: ${problem?.message}`;
  return `${state === "ready" ? "ready" : "starts on demand"}, ${tools} ${tools === 1 ? "tool" : "tools"}`;
}

/** One line for each server, with its state and tool count. */
export function statusLines({ upstreams, config }: Switchboard): string {
  const rows = [
    ...upstreams.map((upstream) => [upstream.name, describe(summarize(upstream))] as const),
    ...config.disabled.map(({ name, problem }) => [name, problem ? `disabled: ${problem}` : "disabled"] as const),
  ];
  const width = Math.max(...rows.map(([name]) => name.length));
  return printable(rows.map(([name, state]) => `  ${name.padEnd(width)}  ${state}\n`).join(""));
}
