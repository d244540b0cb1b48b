import type { ServerReport, StateReport } from "../../reports.ts";
import { command, fetchOutput } from "./api.ts";
import { arrange, byId, fill, h } from "./dom.ts";
import { counted } from "./format.ts";
import { announce, announceFailure } from "./toast.ts";

const STATE_NAMES: Record<ServerReport["state"], string> = {
  ready: "Ready",
  starting: "Starting",
  restarting: "Restarting",
  failed: "Failed",
  stopped: "On demand",
  disabled: "Disabled",
  misconfigured: "Misconfigured",
};

// biome-ignore lint/suspicious/noControlCharactersInRegex: servers colour their output for a terminal
const COLOUR_CODES = /\u001b\[[\d;]*m/g;

function facts({ kind, era, tools = 0, restarts = 0, running = 0 }: ServerReport): string {
  if (!kind) return "";
  const all = [
    era && counted(tools, "tool"),
    kind,
    era && `${era} era`,
    counted(restarts, "restart"),
    running > 1 && counted(running, "instance"),
  ];
  return all.filter(Boolean).join(" · ");
}

/** One server's entry. It outlives updates, so that it stays open and keeps the focus. */
class ServerRow {
  readonly element: HTMLDetailsElement;
  #name: string;
  #summary = h("summary", "");
  #problem = h("div", "");
  #output = h("pre", { className: "output", tabIndex: 0 });
  #controls: HTMLElement;

  constructor(name: string) {
    this.#name = name;
    const button = (label: string, action: "restart" | "clear-cache", done: string): HTMLElement =>
      h("button", { onclick: () => command(action, name).then(() => announce(done), announceFailure) }, label);
    this.#controls = h(
      "div",
      "stack",
      h("h3", "", "Recent output"),
      this.#output,
      h(
        "div",
        "actions",
        button("Restart", "restart", `Restarting ${name}`),
        button("Clear cache", "clear-cache", `Cleared the cache of ${name}`),
      ),
    );
    const body = h("div", "stack", this.#problem, this.#controls);
    this.element = h("details", { className: "server", ontoggle: () => this.#loadOutput() }, this.#summary, body);
  }

  update(server: ServerReport): void {
    const { name, state, problem, kind } = server;
    const isDown = state === "failed" || state === "restarting" || state === "misconfigured";
    fill(
      this.#summary,
      h("strong", "", name),
      h("span", `state ${state}`, STATE_NAMES[state]),
      h("span", "quiet facts", facts(server)),
      isDown && h("span", "problem", problem),
    );
    const earlier = !isDown && problem ? [h("h3", "", "Last error"), h("p", "problem", problem)] : [];
    fill(
      this.#problem,
      ...earlier,
      !kind && h("p", "quiet", "Change it in the config; a saved change applies at once."),
    );
    this.#controls.hidden = !kind;
    this.#loadOutput();
  }

  async #loadOutput(): Promise<void> {
    if (!this.element.open || this.#controls.hidden) return;
    // A gateway that is out of reach is reported once, at the top of the page.
    const lines = await fetchOutput(this.#name).catch(() => undefined);
    if (!lines) return;
    const output = this.#output;
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
    fill(output, lines.join("\n").replace(COLOUR_CODES, "") || h("span", "quiet", "It has printed nothing."));
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }
}

let rows = new Map<string, ServerRow>();

export function showServers({ servers }: StateReport): void {
  rows = new Map(servers.map(({ name }) => [name, rows.get(name) ?? new ServerRow(name)]));
  for (const server of servers) rows.get(server.name)?.update(server);
  arrange(
    byId("servers", HTMLElement),
    [...rows.values()].map(({ element }) => element),
  );
  const ready = servers.filter(({ state }) => state === "ready").length;
  const tools = servers.reduce((sum, server) => sum + (server.tools ?? 0), 0);
  fill(byId("server-count", HTMLElement), `${ready} of ${servers.length} ready · ${counted(tools, "tool")}`);
}
