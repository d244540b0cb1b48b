import type { CallReport, StateReport } from "../../reports.ts";
import { arrange, byId, h } from "./dom.ts";
import { duration, timeOfDay } from "./format.ts";

const TONES: Record<string, string> = { ok: "ready", input_required: "starting", task: "starting", cancelled: "" };

const pause = byId("pause", HTMLButtonElement);
let isPaused = false;
let rows = new Map<string, HTMLElement>();

pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
});

export const cacheBadge = (cache: string | undefined): HTMLElement | undefined =>
  cache === undefined ? undefined : h("span", `badge ${cache}`, cache);

function row({ endedAt, principal, method, server, subject, outcome, ms, cache }: CallReport): HTMLElement {
  const title = [method, subject, server && `on ${server}`].filter(Boolean).join(" ");
  const kind = method !== "tools/call" && h("span", "quiet", `${method} `);
  return h(
    "tr",
    "",
    h("td", "quiet", timeOfDay(endedAt)),
    h("td", { className: "subject", title }, kind, subject),
    h("td", { className: "quiet", title: principal }, principal.replace(/^key:|^jwt:.*?#/, "")),
    h("td", "", cacheBadge(cache)),
    h("td", { title: outcome }, h("span", `state ${TONES[outcome] ?? "failed"}`, outcome.replaceAll("_", " "))),
    h("td", "", duration(ms)),
  );
}

export function showCalls({ calls }: StateReport): void {
  if (isPaused) return;
  rows = new Map(
    calls.map((call) => {
      const key = call.id;
      return [key, rows.get(key) ?? row(call)];
    }),
  );
  arrange(byId("calls", HTMLElement), [...rows.values()]);
}
