// The list of calls: those that run, and then history, newest first.

import type { CallRecord } from "../../../../protocol/reports.ts";
import type { HistoryReport, StateReport } from "../../reports.ts";
import { fetchHistory } from "./api.ts";
import { callRow, cells } from "./call.ts";
import { arrange, byId, fill, h, messageOf } from "./dom.ts";
import { counted } from "./format.ts";

/** Another gateway's lines reach the disk a moment after their calls end. */
const LATE_MS = 2000;
const FOLLOWED_ROWS = 200;
const OLDER_ROWS = 250;

const filters = byId("filters", HTMLFormElement);
const list = byId("calls", HTMLElement);
const scroller = byId("calls-scroller", HTMLElement);
const newer = byId("newer", HTMLButtonElement);
const older = byId("older", HTMLButtonElement);
const pause = byId("pause", HTMLButtonElement);
const problem = byId("calls-problem", HTMLElement);

/** The first or last moment of a local day, or of one minute in it. A time without a day is today's. */
function boundary(side: "first" | "last", day = "", time = ""): string {
  if (!day && !time) return "";
  const date = day ? new Date(`${day}T00:00`) : new Date();
  const [hours, minutes] = (time || (side === "first" ? "00:00" : "23:59")).split(":");
  return String(Math.max(date.setHours(Number(hours), Number(minutes), 0, side === "first" ? 0 : 59_999), 1));
}

/** The filters that are set, as the API takes them. */
function filterQuery(): Record<string, string> {
  const given = [...new FormData(filters)].map(([name, value]) => [name, String(value).trim()] as const);
  const { fromDay, fromTime, toDay, toTime, ...others } = Object.fromEntries(given);
  const all = { ...others, since: boundary("first", fromDay, fromTime), until: boundary("last", toDay, toTime) };
  return Object.fromEntries(Object.entries(all).filter(([, text]) => text));
}

/** What is shown for the present filters. */
class Feed {
  readonly query = filterQuery();
  readonly reading = new AbortController();
  rows = new Map<string, { call: CallRecord; element: HTMLElement }>();
  running: CallRecord[] = [];
  readAt: number | undefined;
  hasOlder = false;
  maxRows = FOLLOWED_ROWS;
  isBusy = false;
}

let feed = new Feed();
let isPaused = false;
let source: StateReport["history"] | undefined;

function add(calls: CallRecord[], place: "newest" | "oldest"): void {
  const added = calls.filter(({ id }) => !feed.rows.has(id)).map((call) => ({ call, element: callRow(call) }));
  const all = place === "newest" ? [...added, ...feed.rows.values()] : [...feed.rows.values(), ...added];
  all.sort((a, b) => Date.parse(b.call.time) - Date.parse(a.call.time));
  feed.hasOlder ||= all.length > feed.maxRows;
  const kept = all.slice(0, feed.maxRows);
  feed.rows = new Map(kept.map((row) => [row.call.id, row]));
  const elements = kept.map(({ element }) => element);
  arrange(list, elements);
  const isFiltered = Object.keys(feed.query).length > 0;
  byId("no-calls", HTMLElement).hidden = kept.length > 0 || isFiltered;
  byId("no-matches", HTMLElement).hidden = kept.length > 0 || !isFiltered;
  if (!feed.hasOlder && older === document.activeElement) kept.at(-1)?.element.querySelector("summary")?.focus();
  older.hidden = !feed.hasOlder;
}

/** Gives nothing if it failed, or if the filters have changed meanwhile. */
async function read(range: Record<string, string>): Promise<HistoryReport | undefined> {
  const { query, reading } = feed;
  try {
    const page = await fetchHistory({ ...query, ...range }, reading.signal);
    fill(problem);
    return reading.signal.aborted ? undefined : page;
  } catch (error) {
    if (!reading.signal.aborted) fill(problem, `The calls could not be read: ${messageOf(error)}`);
    return undefined;
  }
}

/** The call that is open on the screen, if any. */
export const callBeingRead = (): Element | undefined =>
  [...list.querySelectorAll(":scope > [open]")].find((call) => {
    const { top, bottom } = call.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });

/** A new row would move what the reader has opened, focused or scrolled to. */
const isInUse = (): boolean =>
  list.querySelector(":scope > [open], :focus-visible") !== null ||
  scroller.scrollTop > 0 ||
  scroller.getBoundingClientRect().top < 0;

async function readNewer(): Promise<void> {
  const own = feed;
  if (own.isBusy) return;
  own.isBusy = true;
  const { since = 0 } = own.query;
  const page = await read(own.readAt ? { since: String(Math.max(own.readAt - LATE_MS, Number(since))) } : {});
  own.isBusy = false;
  if (!page) return;
  // More than a page has come, so the list starts anew rather than have a gap.
  const hasGap = page.next !== undefined && !own.rows.has(page.calls.at(-1)?.id ?? "");
  const isHeld = own.readAt !== undefined && isInUse();
  // In a list that is held, a call that ends stays in its row.
  const latest = (call: CallRecord): CallRecord =>
    [...page.calls, ...page.running].find(({ id }) => id === call.id) ?? call;
  own.running = isHeld ? own.running.map(latest) : page.running;
  fill(byId("running", HTMLElement), ...own.running.map((call) => h("div", "row running", ...cells(call))));
  const unseen = [...page.calls, ...page.running].filter(
    ({ id }) => !own.rows.has(id) && !own.running.some((one) => one.id === id),
  );
  newer.hidden = !isHeld || unseen.length === 0;
  fill(newer, hasGap ? "Show many newer calls" : `Show ${counted(unseen.length, "newer call")}`);
  if (isHeld) return;
  if (hasGap) Object.assign(own, { rows: new Map(), hasOlder: true });
  own.readAt = page.readAt;
  list.ariaBusy = null;
  add(page.calls, "newest");
}

async function readOlder(): Promise<void> {
  const last = [...feed.rows.values()].at(-1)?.call;
  const page = last && (await read({ before: `${Date.parse(last.time)} ${last.id}`, limit: String(OLDER_ROWS) }));
  if (!page) return;
  feed.hasOlder = page.next !== undefined;
  feed.maxRows += page.calls.length;
  add(page.calls, "oldest");
}

function resetFeed(): void {
  feed.reading.abort();
  feed = new Feed();
  // Searching all of a large history takes seconds, and until then the rows are those of the old filters.
  list.ariaBusy = "true";
  scroller.scrollTop = 0;
  readNewer();
}

function showNewer(): void {
  for (const call of list.querySelectorAll("details")) call.open = false;
  scroller.scrollTop = 0;
  filters.scrollIntoView({ block: "nearest" });
  readNewer();
}

filters.addEventListener("input", resetFeed);
// The fields still have their values while this event is sent.
filters.addEventListener("reset", () => setTimeout(resetFeed));
newer.addEventListener("click", showNewer);
// Firefox would scroll the list again after a reload, and so hold it, though its rows are others.
history.scrollRestoration = "manual";
filters.addEventListener("submit", (event) => event.preventDefault());
older.addEventListener("click", readOlder);
pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
});

export function showCalls({ servers, history }: StateReport): void {
  fill(byId("server-names", HTMLElement), ...servers.map(({ name }) => h("option", { value: name })));
  fill(byId("calls-source", HTMLElement), history === "none" && "History is off: the last 100, from memory");
  if (source !== history) resetFeed();
  else if (!isPaused && list.closest("[hidden]") === null) readNewer();
  source = history;
}
