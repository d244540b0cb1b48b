// The charts of the last minutes' calls.

import type { Interval } from "../../../../protocol/reports.ts";
import type { StateReport } from "../../reports.ts";
import { byId, fill, h, svg } from "./dom.ts";
import { amount, counted, duration, timeOfDay } from "./format.ts";

export function showCharts(state: StateReport): void {
  fill(byId("charts", HTMLElement), ...CHARTS.map((chart) => chartCard(chart, state)));
}

interface Chart {
  id: string;
  title: string;
  /** Its value over a span that lasted `ms`, if it has one there. */
  value(span: Interval, ms: number): number | undefined;
  format(value: number): string;
  note(all: Interval): string;
  /** The top of the scale, if it is not the peak. */
  top?: number;
  /** The part of a bar to mark as failed. */
  failed?(span: Interval): number;
}

const CHARTS: Chart[] = [
  {
    id: "rate",
    title: "Calls per minute",
    value: ({ calls }, ms) => (calls * 60_000) / ms,
    format: amount,
    note: ({ calls, failures }) => `${counted(calls, "call")}, ${amount(failures)} failed`,
    failed: ({ calls, failures }) => failures / calls,
  },
  {
    id: "latency",
    title: "Mean latency",
    value: ({ calls, totalMs }) => (calls > 0 ? totalMs / calls : undefined),
    format: duration,
    note: ({ calls, slowestMs }) => (calls > 0 ? `slowest ${duration(slowestMs)}` : "no calls"),
  },
  {
    id: "hits",
    title: "Cache hit rate",
    value: ({ cacheable, hits }) => (cacheable > 0 ? hits / cacheable : undefined),
    format: (share) => `${Math.round(share * 100)}%`,
    note: ({ cacheable, hits }) => `${amount(hits)} of ${amount(cacheable)} cacheable`,
    top: 1,
  },
];

const HEIGHT = 48;
const STEP = 6;

const add = (a: Interval, b: Interval): Interval => ({
  startsAt: a.startsAt,
  calls: a.calls + b.calls,
  failures: a.failures + b.failures,
  totalMs: a.totalMs + b.totalMs,
  slowestMs: Math.max(a.slowestMs, b.slowestMs),
  cacheable: a.cacheable + b.cacheable,
  hits: a.hits + b.hits,
});

function bar(chart: Chart, span: Interval, at: number, value: number | undefined, top: number): SVGElement {
  const rect = (kind: string, height: number): SVGElement =>
    svg("rect", { class: kind, x: at * STEP, y: HEIGHT - height, width: STEP - 1.5, height, rx: 1 });
  if (!value) return rect("none", 2);
  const height = Math.max((value / top) * HEIGHT, 2);
  const failed = chart.failed?.(span) ?? 0;
  const title = svg("title", {}, `${timeOfDay(span.startsAt)}: ${chart.format(value)}`);
  return svg("g", {}, title, rect("value", height), failed > 0 && rect("failures", Math.max(height * failed, 2)));
}

function chartCard(chart: Chart, { intervals, intervalMs, coveredMs }: StateReport): HTMLElement {
  const values = intervals.map((span) => chart.value(span, intervalMs));
  const peak = Math.max(...values.map((value) => value ?? 0));
  const [all, allMs] = [intervals.reduce(add), intervals.length * intervalMs];
  const overall = chart.value(all, coveredMs);
  const top = chart.top ?? peak;
  const box = `0 0 ${intervals.length * STEP - 1.5} ${HEIGHT}`;
  const figure = h("strong", "", overall === undefined ? "–" : chart.format(overall));
  const bars = intervals.map((span, at) => bar(chart, span, at, values[at], top));
  return h(
    "section",
    { className: `card chart ${chart.id}`, ariaLabel: chart.title },
    h("h2", "", chart.title),
    h("div", "line", figure, h("span", "quiet", chart.note(all))),
    svg("svg", { viewBox: box, preserveAspectRatio: "none", "aria-hidden": "true" }, ...bars),
    h("div", "quiet scale", h("span", "", top > 0 ? chart.format(top) : ""), h("span", "", "0")),
    h("div", "quiet line axis", h("span", "", `${allMs / 60_000} min ago`), h("span", "", "now")),
  );
}
