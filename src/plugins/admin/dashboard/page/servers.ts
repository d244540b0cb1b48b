// The list of servers, and which parts of the saved config are not in use.

import type { ServerReport } from "../../../../protocol/reports.ts";
import type { StateReport } from "../../reports.ts";
import { POST, poller, request } from "./api.ts";
import { action, byId, type Child, fill, h, keyedList } from "./dom.ts";
import { counted, moment, timeOfDay } from "./format.ts";

export function showReload({ reload: { failure, needsRestart } }: StateReport): void {
  const notice = (tone: string, title: string, detail: Child): HTMLElement =>
    h("div", `notice ${tone}`, h("strong", "", title), detail);
  const failed = failure && `The config could not be loaded at ${timeOfDay(failure.at)}. The old one still runs.`;
  const stale = needsRestart.length > 0 && `Restart the gateway to apply ${needsRestart.join(", ")}.`;
  fill(
    byId("reload", HTMLElement),
    failed && notice("failed", failed, h("code", "prose", failure.message)),
    stale && notice("stale", stale, " Until then, what it started with still runs."),
  );
}

const STATE_NAMES: Record<ServerReport["state"], string> = {
  ready: "Ready",
  starting: "Starting",
  restarting: "Restarting",
  failed: "Failed",
  stopped: "On demand",
  disabled: "Disabled",
  misconfigured: "Misconfigured",
};

function facts({ kind, era, tools = 0, restarts = 0, running = 0 }: ServerReport): string {
  if (!kind) return "";
  const all = [
    (era || tools > 0) && counted(tools, "tool"),
    kind === "openapi" ? "REST API" : kind,
    era && `${era} era`,
    counted(restarts, "restart"),
    running > 1 && counted(running, "instance"),
  ];
  return all.filter(Boolean).join(" · ");
}

/** One server's entry. */
class ServerRow {
  readonly element: HTMLDetailsElement;
  #readOutput: () => Promise<void>;
  #summary = h("summary", "");
  #problem = h("div", "");
  #output = h("pre", { className: "output", tabIndex: 0 });
  #outputFold = h("details", "folded", h("summary", "", "Recent output"), this.#output);
  #restart: HTMLElement;
  #controls: HTMLElement;

  constructor({ name }: ServerReport) {
    const query = { server: name };
    this.#readOutput = poller("output", query, (lines: string[]) => this.#showOutput(lines));
    const done = {
      restart: `Restarting ${name}`,
      start: `Starting ${name}`,
      nothing: `Nothing to restart: ${name} starts when a caller needs it`,
    };
    this.#restart = action(
      "",
      async () => done[(await request<{ did: keyof typeof done }>("restart", query, POST)).did],
    );
    const clear = (): Promise<string> => request("clear-cache", query, POST).then(() => `Cleared the cache of ${name}`);
    const actions = h("div", "actions", this.#restart, action("Clear cache", clear));
    // The output comes late and grows, which would move buttons below it from under the pointer.
    this.#controls = h("div", "stack", actions, this.#outputFold);
    this.#outputFold.open = true;
    this.#outputFold.addEventListener("toggle", () => this.#loadOutput());
    const body = h("div", "stack", this.#problem, this.#controls);
    this.element = h("details", { className: "server", ontoggle: () => this.#loadOutput() }, this.#summary, body);
  }

  update(server: ServerReport): void {
    const { name, state, problem, problemAt, kind, running = 0, refusedHosts = [] } = server;
    const isDown = state === "failed" || state === "restarting" || state === "misconfigured";
    const cause = h("span", "problem", problemAt !== undefined && h("time", "quiet", `${moment(problemAt)} `), problem);
    fill(
      this.#summary,
      h("strong", "", name),
      // A failing server is still sent calls, and is ready again when one succeeds.
      h("span", `state ${state}`, state === "failed" && running > 0 ? "Failing" : STATE_NAMES[state]),
      h("span", "quiet facts", facts(server)),
      refusedHosts.length > 0 &&
        h("span", "facts refused", `Its sandbox refused ${counted(refusedHosts.length, "host")}`),
      isDown && cause,
    );
    fill(
      this.#problem,
      ...(!isDown && problem ? [h("h3", "", "Last error"), cause] : []),
      refusedHosts.length > 0 && h("h3", "", "Refused by its sandbox"),
      ...refusedHosts.map((host) => h("p", "facts", host)),
      !kind && h("p", "quiet", "Change it in the config; a saved change applies at once."),
    );
    fill(this.#restart, state === "stopped" ? "Start" : "Restart");
    // The cause is taken from the output, which repeats it for every attempt.
    if (isDown && !this.element.open) this.#outputFold.open = false;
    this.#controls.hidden = !kind;
    this.#outputFold.hidden = kind !== "process";
    this.#loadOutput();
  }

  #loadOutput(): void {
    if (this.element.open && this.#outputFold.open && !this.#outputFold.hidden) this.#readOutput();
  }

  #showOutput(lines: string[]): void {
    const output = this.#output;
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
    fill(output, lines.join("\n") || h("span", "quiet", "It has printed nothing."));
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }
}

const keyOf = ({ name }: ServerReport): string => name;
const showRows = keyedList(byId("servers", HTMLElement), keyOf, (server) => new ServerRow(server));

export function showServers({ servers }: StateReport): void {
  showRows(servers);
  const ready = servers.filter(({ state }) => state === "ready").length;
  const tools = servers.reduce((sum, server) => sum + (server.tools ?? 0), 0);
  fill(byId("server-count", HTMLElement), `${ready} of ${servers.length} ready · ${counted(tools, "tool")}`);
}
