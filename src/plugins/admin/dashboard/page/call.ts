// One call: its row in a list, the details that it opens to, and the dialog that a link to a call opens.

import type { CallRecord } from "../../../../protocol/reports.ts";
import type { PayloadReport, StateReport } from "../../reports.ts";
import { fetchHistory, fetchState, request } from "./api.ts";
import { announce, byId, type Child, h, messageOf } from "./dom.ts";
import { cacheBadge, callerName, dayOf, duration, moment, timeOfDay } from "./format.ts";
import { isObjectText, stringIn } from "./json.ts";
import { argumentsBlock, replyView, textBlock } from "./reply.ts";
import { openTool } from "./tools.ts";

/** History rounds durations, and an inner call starts no earlier than its parent. */
const ROUNDING_MS = 1000;

const TONES: Record<string, string> = {
  ok: "ready",
  running: "starting",
  input_required: "starting",
  task: "starting",
  cancelled: "",
};

const outcomeOf = ({ outcome }: CallRecord): string => outcome.replaceAll("_", " ");

const latencyOf = ({ ms, waitedMs = 0 }: CallRecord): number => Math.max(ms - waitedMs, 0);

export function cells(call: CallRecord): HTMLElement[] {
  const { time, method, name, principal, host, parent, reason, outcome, cache, ms } = call;
  const [endedAt, isRunning] = [Date.parse(time), outcome === "running"];
  const byline = [
    call.callerName ?? callerName(principal),
    host,
    parent && "in a script",
    call.continues && "continued",
    reason,
  ];
  const state = h("span", `state ${TONES[outcome] ?? "failed"}`, outcomeOf(call));
  return [
    h("span", "quiet time", ...(isRunning ? ["now"] : [timeOfDay(endedAt), h("small", "", dayOf(endedAt))])),
    h("code", "subject", method !== "tools/call" && h("span", "quiet", `${method} `), name),
    h("span", "quiet byline", byline.filter(Boolean).join(" · ")),
    h("span", "marks", !isRunning && cacheBadge(cache), state),
    h("span", "took", isRunning ? `${Math.floor(ms / 1000)} s` : duration(latencyOf(call))),
  ];
}

async function findCall(id: string): Promise<CallRecord | undefined> {
  const { calls, running } = await fetchHistory({ id, limit: "1" });
  return calls[0] ?? running[0];
}

/** Oldest first. */
async function findAll(query: Record<string, string>): Promise<CallRecord[]> {
  const calls: CallRecord[] = [];
  for (let before: string | undefined = ""; before !== undefined; ) {
    const page = await fetchHistory({ ...query, before, limit: "500" });
    calls.push(...page.calls);
    before = page.next;
  }
  return calls.reverse();
}

const startOf = ({ time, ms }: CallRecord): string => String(Math.floor(Date.parse(time) - ms - ROUNDING_MS));

/** A call that asks a question ends there, and the host's answer is another request. This gives them all, in order. */
async function requestsOf(call: CallRecord): Promise<CallRecord[]> {
  if (!call.continues && call.outcome !== "input_required") return [call];
  const first = call.continues ? await findCall(call.continues) : call;
  return first ? [first, ...(await findAll({ continues: first.id, since: startOf(first) }))] : [call];
}

async function innerCalls(requests: CallRecord[]): Promise<CallRecord[]> {
  // One that was cancelled with its parent ends just after it.
  const until = String(Math.max(...requests.map(({ time }) => Date.parse(time))) + ROUNDING_MS);
  const found = await Promise.all(requests.map((one) => findAll({ parent: one.id, since: startOf(one), until })));
  return found.flat();
}

const linkTo = ({ id }: CallRecord, label: string): HTMLElement =>
  h("a", { href: `#${new URLSearchParams({ call: id })}` }, label);

function facts(call: CallRecord, parent?: CallRecord, requests: CallRecord[] = []): HTMLElement {
  const at = requests.findIndex(({ id }) => id === call.id);
  const [earlier, later] = [requests[at - 1], requests[at + 1]].map(
    (one) => one && linkTo(one, `${one.name} at ${timeOfDay(Date.parse(one.time))}: ${outcomeOf(one)}`),
  );
  const all = {
    Reason: call.reason,
    "Made by": parent ? linkTo(parent, parent.name ?? parent.id) : call.parent,
    Continues: earlier ?? call.continues,
    "Continued as": later,
    Started: moment(Date.parse(call.time) - call.ms),
    Took: duration(latencyOf(call)),
    Waited: call.waitedMs && `${duration(call.waitedMs)} for approval`,
    Server: call.server,
    Caller: call.callerName ? `${call.callerName} (${call.principal})` : call.principal,
    Host: call.host,
    Profile: call.profile,
    Project: call.project,
    Session: call.session,
    Rule: call.rule,
    "Labels seen": call.seen?.join(", "),
    "Approved by": call.approvedBy,
    "Rejected by": call.rejectedBy,
    Id: call.id,
  };
  const pairs = Object.entries(all).flatMap(([name, value]) => (value ? [h("dt", "", name), h("dd", "", value)] : []));
  return h("dl", "", ...pairs);
}

function payloads(call: CallRecord, { arguments: args, result }: PayloadReport, state: StateReport): Child[] {
  if (args === undefined && state.history !== "payloads") {
    const advice = ["Arguments and results are kept with ", h("code", "", "history: { payloads: true }"), "."];
    return [state.isAdmin && h("p", "quiet", ...advice)];
  }
  const given = args ?? "{}";
  function again(): void {
    if (given.includes("***")) announce("A secret in these arguments was masked. Put it back before you call.");
    openTool(call.name ?? "", given, call.profile);
  }
  const canRepeat = state.isAdmin && call.method === "tools/call" && isObjectText(given);
  return [
    args === undefined ? h("p", "quiet", "No arguments were kept of this call.") : argumentsBlock(args),
    canRepeat && h("div", "", h("button", { type: "button", onclick: again }, "Run again…")),
    result !== undefined && h("h3", "", "Result"),
    // A result that was too long is a string with its beginning.
    result !== undefined &&
      (isObjectText(result)
        ? replyView(result, call.outcome === "error")
        : textBlock(stringIn(result) ?? result, { label: "Its beginning" })),
  ];
}

/** Fills `place` with what `read` gives, or with why it failed and a way to try again. */
async function load(place: HTMLElement, read: () => Promise<Child[]>, ...meanwhile: Child[]): Promise<void> {
  // What is read goes into an element of its own, which a later load replaces. So a slow answer cannot win.
  const own = h("div", { className: "stack", ariaBusy: "true" }, ...meanwhile);
  place.replaceChildren(own);
  const retry = h("button", { type: "button", onclick: () => load(place, read, ...meanwhile) }, "Try again");
  const failure = (error: unknown): Child[] => [...meanwhile, h("div", "actions problem", messageOf(error), retry)];
  const children = await read().catch(failure);
  if (own.parentNode) own.replaceWith(h("div", "stack", ...children));
}

async function details(call: CallRecord): Promise<Child[]> {
  if (call.outcome === "running") return [h("p", "quiet", "It is still running.")];
  const [state, kept, requests, parent] = await Promise.all([
    fetchState(),
    request<PayloadReport>("payloads", { id: call.id, endedAt: String(Date.parse(call.time)) }),
    requestsOf(call),
    call.parent === undefined ? undefined : findCall(call.parent),
  ]);
  const inner = await innerCalls(requests);
  return [
    facts(call, parent, requests),
    inner.length > 0 && h("h3", "", "Inner calls"),
    inner.length > 0 && h("div", "inner", ...inner.map(callRow)),
    ...payloads(call, kept, state),
  ];
}

/** A past call. Its details are read each time that it opens, as the last try may have failed, or the call gone on. */
export function callRow(call: CallRecord): HTMLDetailsElement {
  const body = h("div", "detail");
  const row = h("details", "call", h("summary", "row", ...cells(call)), body);
  row.addEventListener("toggle", () =>
    row.open ? load(body, () => details(call), facts(call)) : body.replaceChildren(),
  );
  return row;
}

const dialog = byId("linked", HTMLDialogElement);
let linkedId: string | null = null;

/** Shows the call that the address names above the list, which stays as it is. */
export function showLinkedCall(id: string | null): void {
  if (id === linkedId) return;
  linkedId = id;
  // A modal dialog covers all that is outside it.
  (id === null ? document.body : dialog).append(byId("toast", HTMLElement));
  if (id === null) {
    dialog.close();
    return;
  }
  if (!dialog.open) dialog.showModal();
  load(byId("linked-call", HTMLElement), async () => {
    const call = await findCall(id);
    return [call ? Object.assign(callRow(call), { open: true }) : h("p", "empty", `History has no call ${id}.`)];
  });
}

byId("linked-back", HTMLElement).addEventListener("click", () => history.back());
byId("linked-close", HTMLElement).addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => {
  if (location.hash.startsWith("#call=")) location.hash = "#overview";
});
