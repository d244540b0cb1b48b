// The Sessions view: this user's gateways by project, and what each server costs them.

import type { Activity } from "../../../../protocol/reports.ts";
import type { GatewayReport, MeasuredCost, SessionsReport } from "../../reports.ts";
import { request } from "./api.ts";
import { byId, type Child, fill, h, keyedList, messageOf } from "./dom.ts";
import { amount, callerName, counted, moment } from "./format.ts";

/** Each read asks every gateway and lists the machine's processes, so it is slower than the page's other reads. */
const REFRESH_MS = 4000;

const view = byId("sessions", HTMLElement);
const problem = h("p", { className: "notice failed", role: "alert" });
const summary = h("span", "quiet");
const costs = h("div", "");
const projectList = h("div", "projects");
view.append(
  problem,
  h("section", "card", h("header", "", h("h2", "", "What each server costs"), summary), costs),
  projectList,
);

const memory = (bytes: number): string =>
  bytes < 1000 * 2 ** 20 ? `${amount(Math.round(bytes / 2 ** 20))} MB` : `${amount(bytes / 2 ** 30)} GB`;

const bytesOf = (servers: MeasuredCost[]): number => servers.reduce((sum, one) => sum + (one.footprint?.bytes ?? 0), 0);

function table(headings: string[], rows: Child[][]): HTMLElement {
  const head = h("tr", "", ...headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map(([name, ...cells]) =>
    h("tr", "", h("th", { scope: "row" }, name), ...cells.map((cell) => h("td", "", cell))),
  );
  return h("table", "figures", h("thead", "", head), h("tbody", "", ...body));
}

/** The costliest first. Small changes of memory do not count, or rows would keep changing places. */
function costTable<Cost extends MeasuredCost>(servers: Cost[], note: (server: Cost) => string): HTMLElement {
  if (servers.length === 0) return h("p", "empty", "No servers.");
  const rank = (server: Cost): number => Math.round(Math.log2(1 + bytesOf([server])));
  const rows = servers
    .toSorted((a, b) => rank(b) - rank(a) || b.tokens - a.tokens)
    .map((server) => {
      const { name, footprint, calls, tokens } = server;
      return [
        h("div", "", h("strong", "", name), h("small", "quiet", note(server))),
        footprint ? amount(footprint.processes) : "?",
        footprint?.processes ? memory(footprint.bytes) : "–",
        amount(calls),
        tokens > 0 ? amount(tokens) : "–",
      ];
    });
  return table(["Server", "Processes", "Memory", "Calls", "Tokens"], rows);
}

function showCallsOf({ session, principal }: Activity): void {
  const filters = byId("filters", HTMLFormElement);
  filters.reset();
  const field = filters.elements.namedItem(session ? "text" : "caller");
  if (field instanceof HTMLInputElement) field.value = session ?? principal;
  filters.dispatchEvent(new Event("input"));
  // On a narrow screen the calls are below the charts and servers.
  addEventListener("hashchange", () => filters.parentElement?.scrollIntoView(), { once: true });
}

function activityTable(all: Activity[]): HTMLElement {
  const rows = all.map((activity) => {
    const { session, principal, host, profile, calls, time } = activity;
    const name = activity.callerName ?? callerName(principal);
    const link = h("a", { href: "#overview", title: session ?? principal, onclick: () => showCallsOf(activity) }, name);
    const note = [host, profile && `profile ${profile}`, session && `session ${session}`].filter(Boolean).join(" · ");
    return [h("div", "", link, h("small", "quiet", note)), amount(calls), moment(Date.parse(time))];
  });
  return table(["Caller", "Calls", "Last call"], rows);
}

/** One gateway's entry. */
class GatewayRow {
  #summary = h("summary", "");
  #costs = h("div", "");
  #activity = h("div", "");
  readonly element = h("details", "server", this.#summary, h("div", "stack", this.#costs, this.#activity));

  update(gateway: GatewayReport): void {
    const { host, url, pid, config, startedAt, servers, activity = [], bytes, waiting, isThis, problem } = gateway;
    const title = h("strong", "", url ?? host ?? "A host on stdio", isThis && h("span", "badge", "this page"));
    const facts = [config, `pid ${pid}`, `since ${moment(startedAt)}`, bytes && `the gateway takes ${memory(bytes)}`];
    const calls = servers.reduce((sum, server) => sum + server.calls, 0);
    const waits = `${counted(waiting ?? 0, "call")} to approve${isThis ? "" : ": see switchboard approvals"}`;
    fill(
      this.#summary,
      title,
      problem ? h("span", "state failed", "No answer") : h("span", "quiet", counted(calls, "call")),
      h("span", "quiet facts", facts.filter(Boolean).join(" · ")),
      problem && h("span", "problem", problem),
      Boolean(waiting) && h("span", "facts waits", waits),
    );
    fill(this.#costs, !problem && costTable(servers, ({ tools }) => counted(tools, "tool")));
    fill(this.#activity, activity.length > 0 && activityTable(activity));
  }
}

function projectOf({ project, url, problem }: GatewayReport): string {
  if (url) return "On a port";
  return project ?? (problem ? "Project unknown" : "No project open");
}

type Project = [name: string, gateways: GatewayReport[]];

const keyOf = ({ pid, startedAt }: GatewayReport): string => `${pid} ${startedAt}`;

function projectCard([name]: Project): { element: HTMLElement; update(project: Project): void } {
  const list = h("div", "");
  const showRows = keyedList(list, keyOf, () => new GatewayRow());
  const element = h("section", "card", h("header", "", h("h2", "", name)), list);
  return { element, update: ([, gateways]) => showRows(gateways) };
}

const showProjects = keyedList(projectList, ([name]: Project) => name, projectCard);

function render({ gateways, servers }: SessionsReport): void {
  const projects = new Set(gateways.flatMap(({ project }) => project ?? []));
  const total = gateways.reduce((sum, { bytes = 0 }) => sum + bytes, bytesOf(servers));
  fill(
    summary,
    `${counted(gateways.length, "gateway")} · ${counted(projects.size, "project")} · ${memory(total)} in all`,
  );
  fill(
    costs,
    costTable(servers, (one) => `${counted(one.tools, "tool")} · in ${counted(one.gateways, "gateway")}`),
  );
  showProjects([...Map.groupBy(gateways, projectOf)]);
}

let dueAt = 0;

export async function showSessions(): Promise<void> {
  if (view.hidden || performance.now() < dueAt) return;
  dueAt = Infinity;
  try {
    render(await request("sessions", {}, { signal: AbortSignal.timeout(20_000) }));
    fill(problem);
  } catch (error) {
    fill(problem, `The sessions could not be read: ${messageOf(error)}`);
  }
  dueAt = performance.now() + REFRESH_MS;
}
