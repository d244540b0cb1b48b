import { Limiter } from "../../lib/limiter.ts";
import { durationHint, FAILURE_HINT, fieldHint, textHint } from "../../lib/record-hints.ts";
import type { CallRecord, HistoryLine, HistorySearch, Principal } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { members } from "../../protocol/json.ts";
import { isFailure } from "../../protocol/messages.ts";
import type { App } from "./api.ts";
import type { HistoryReport, PayloadReport } from "./reports.ts";
import type { Admin } from "./setup.ts";

const CALLS_PER_PAGE = { usual: 50, most: 500 };
const MAX_TIME = Date.UTC(9999, 11, 31);
/** Each read holds a chunk of the history in memory, and anyone who can sign in may ask. */
const MAX_READS = 128;
const MAX_FILTER_LENGTH = 1000;
const TIME = "a time in milliseconds since 1970";

interface Filter {
  hint: RegExp;
  /** `text` is the call's line in the history. */
  test(call: CallRecord, text: string): boolean;
}

const exactly =
  (key: "id" | "parent" | "continues" | "session" | "project" | "principal" | "outcome") =>
  (value: string): Filter => ({ hint: fieldHint(key, value), test: (call) => call[key] === value });

/** Looks for a part of any of a call's `fields`, in any letter case. */
function containing(part: string, fields: (call: CallRecord, text: string) => unknown[]): Filter {
  const hint = textHint(part);
  return { hint, test: (call, text) => fields(call, text).some((one) => typeof one === "string" && hint.test(one)) };
}

/** Matches the parts of a pattern around its `*`. A regular expression could take years on a pattern that a person chose. */
function hasInOrder(name: string, parts: string[]): boolean {
  const [first = "", last = ""] = [parts[0], parts.at(-1)];
  let at = first.length;
  for (const part of parts.slice(1, -1)) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.startsWith(first) && name.slice(at).endsWith(last);
}

function payloadsIn(text: string): PayloadReport {
  const line = members(text);
  return { arguments: line.get("arguments"), result: line.get("result") };
}

/** By their names in the query. Those that tend to match the fewest calls come first. */
const FILTERS: Record<string, (value: string) => Filter> = {
  id: exactly("id"),
  parent: exactly("parent"),
  continues: exactly("continues"),
  session: exactly("session"),
  text: (part) => containing(part, (call, text) => [...Object.values(call).flat(), ...Object.values(payloadsIn(text))]),
  minMs(text) {
    const least = parseNumber("minMs", text, "a number of milliseconds") ?? 0;
    return { hint: durationHint(least), test: ({ ms, waitedMs = 0 }) => ms - waitedMs >= least };
  },
  outcome: (outcome) =>
    outcome === "failed"
      ? { hint: FAILURE_HINT, test: (call) => isFailure(call.outcome) }
      : exactly("outcome")(outcome),
  tool(tool) {
    if (!tool.includes("*")) return containing(tool, ({ name }) => [name]);
    const parts = tool.toLowerCase().split("*");
    const longest = parts.reduce((a, b) => (b.length > a.length ? b : a));
    return { hint: textHint(longest), test: ({ name }) => name !== undefined && hasInOrder(name.toLowerCase(), parts) };
  },
  caller: (part) => containing(part, ({ principal, callerName, host }) => [principal, callerName, host]),
  server: (name) => ({ hint: textHint(name), test: ({ server }) => server?.toLowerCase() === name.toLowerCase() }),
  project: exactly("project"),
};

/** A call as this principal may see it. Only an admin learns who decided on it, and where the rule stands. */
const shownTo = ({ admin }: Principal, call: CallRecord): CallRecord =>
  admin ? call : { ...call, approvedBy: undefined, rejectedBy: undefined, rule: undefined };

function searchFor(
  principal: Principal,
  query: Record<string, string | undefined>,
): Pick<HistorySearch, "hints" | "matches"> {
  const filters = Object.entries(FILTERS).flatMap(([name, filter]) => {
    const value = query[name];
    if (!value) return [];
    if (value.length <= MAX_FILTER_LENGTH) return filter(value);
    throw new GatewayError("invalid_request", `${name} is longer than ${MAX_FILTER_LENGTH} characters`);
  });
  if (!principal.admin) {
    // A stored script's inner calls may be of tools that its caller cannot use, with results that it was not given.
    const { hint, test } = exactly("principal")(principal.id);
    filters.unshift({ hint, test: (call, text) => test(call, text) && !call.parent });
  }
  return {
    hints: filters.map(({ hint }) => hint),
    matches: (call, text) => filters.every(({ test }) => test(shownTo(principal, call), text)),
  };
}

function parseNumber(name: string, text: string | undefined, meaning: string): number | undefined {
  if (!text) return undefined;
  if (/^\d+(\.\d+)?$/.test(text) && Number(text) <= MAX_TIME) return Number(text);
  throw new GatewayError("invalid_request", `${name} must be ${meaning}`);
}

/** `GET /history` gives a page of calls, and `GET /payloads?id=&endedAt=` one call's arguments and result. */
export function addCallRoutes(app: App, { services, counters }: Admin): void {
  /** Newest first. Without history, they are the last calls in memory. */
  function pastCalls(search: HistorySearch): AsyncIterable<HistoryLine> | HistoryLine[] {
    const [history] = services.hooks("history");
    if (history) return history.newestFirst(search);
    const isInRange = ({ time }: CallRecord): boolean =>
      Date.parse(time) >= search.since && Date.parse(time) <= search.until;
    return counters.lastCalls
      .filter((call) => isInRange(call) && search.matches(call, "{}"))
      .map((call) => ({ call, text: "{}" }));
  }

  const reads = new Limiter(MAX_READS, MAX_READS);
  app.on("GET", ["/history", "/payloads"], async (c, next) => {
    const { id } = c.var.principal;
    if (!reads.tryAcquire(id)) throw new GatewayError("overloaded", "Too many searches are running; try again");
    await next().finally(() => reads.release(id));
  });

  app.get("/history", async (c) => {
    const [query, { principal }] = [c.req.query(), c.var];
    const [readAt, search] = [Date.now(), searchFor(principal, query)];
    // Many calls can end in one millisecond, so a page ends at a time and an id.
    const [before, lastId] = query.before?.split(" ") ?? [];
    const since = parseNumber("since", query.since, TIME) ?? 0;
    const latest = parseNumber("until", query.until, TIME) ?? MAX_TIME;
    const pageEnd = parseNumber("before", before, TIME) ?? MAX_TIME;
    const asked = Math.floor(parseNumber("limit", query.limit, "a number of calls") ?? 0);
    const limit = Math.min(asked || CALLS_PER_PAGE.usual, CALLS_PER_PAGE.most);
    const until = Math.min(latest, pageEnd);
    const isNowWanted = !query.outcome && since <= readAt && until >= readAt;
    const unended = isNowWanted ? services.runningCalls().filter((call) => search.matches(call, "{}")) : [];
    const calls: CallRecord[] = [];
    let next: string | undefined;
    let isPastLast = lastId === undefined;
    for await (const { call } of pastCalls({ ...search, since, until, signal: c.req.raw.signal })) {
      const last = calls[limit - 1];
      next = last && `${Date.parse(last.time)} ${last.id}`;
      if (next) break;
      if (isPastLast || Date.parse(call.time) < pageEnd) calls.push(call);
      else isPastLast = call.id === lastId;
    }
    const ended = new Set(calls.map(({ id }) => id));
    const running = unended.filter(({ id }) => !ended.has(id)).sort((a, b) => a.ms - b.ms);
    const shown = (all: CallRecord[]): CallRecord[] => all.slice(0, limit).map((call) => shownTo(principal, call));
    return c.json({ calls: shown(calls), running: shown(running), next, readAt } satisfies HistoryReport);
  });

  app.get("/payloads", async (c) => {
    const { id, endedAt } = c.req.query();
    const time = parseNumber("endedAt", endedAt, TIME) ?? 0;
    const search = { ...searchFor(c.var.principal, { id }), since: time, until: time, signal: c.req.raw.signal };
    if (id) for await (const { text } of pastCalls(search)) return c.json(payloadsIn(text));
    throw new GatewayError("not_found", "That call is no longer kept");
  });
}
