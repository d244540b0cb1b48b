// The Tools view: the list, its search, and which profile and tool are chosen. A tool is only ever shown, and so
// called, from its profile's list.

import type { StateReport, ToolReport } from "../../reports.ts";
import { request } from "./api.ts";
import { arrange, byId, fill, h, messageOf } from "./dom.ts";
import { counted } from "./format.ts";
import { ProfileMenu } from "./profiles.ts";
import { ToolPanel } from "./tool-panel.ts";

interface Listed {
  profile: string;
  /** Whether hosts see only the gateway's own tools, and reach the others through those. */
  isIndirect: boolean;
  tools: ToolReport[];
}

const STORED_AS = "switchboard-tool";
const NARROW = matchMedia("(max-width: 860px)");

const place = byId("tool", HTMLElement);
const notice = byId("tool-notice", HTMLElement);
const profile = new ProfileMenu("tool-profile", load);
const panels = new Map<string, ToolPanel>();
let state: StateReport | undefined;
let listed: Listed | undefined;
/** Names the list that is shown or on its way. */
let wanted: string | undefined;
let chosen = sessionStorage.getItem(STORED_AS) ?? "";
/** Arguments for the chosen tool's form, once it is shown. */
let proposed: string | undefined;

const keyOf = (name: string): string => JSON.stringify([listed?.profile, name]);

function showPanel(): void {
  const tool = listed?.tools.find(({ name }) => name === chosen);
  const panel = listed && tool && (panels.get(keyOf(chosen)) ?? new ToolPanel(tool, listed.profile, markButtons));
  const isShown = panel?.element.isConnected;
  arrange(place, panel ? [panel.element] : []);
  place.dataset.empty =
    listed && chosen ? `This profile has no tool ${chosen}.` : "Choose a tool to read its schema and call it.";
  markButtons();
  if (!panel) return;
  panels.set(keyOf(chosen), panel);
  panel.update(tool);
  if (!isShown) {
    place.scrollTop = 0;
    panel.reveal();
  }
  if (proposed === undefined) return;
  panel.propose(proposed);
  proposed = undefined;
}

function setChosen(name: string, args?: string): void {
  [chosen, proposed] = [name, args];
  sessionStorage.setItem(STORED_AS, name);
  showPanel();
}

function choose(name: string): void {
  setChosen(name);
  // On a narrow screen the panel is below the list.
  if (!NARROW.matches) return;
  place.scrollIntoView();
  panels.get(keyOf(name))?.reveal();
}

function show(next: Listed | undefined, problem = ""): void {
  listed = next;
  fill(notice, problem);
  showList();
  showPanel();
}

async function load(): Promise<void> {
  const name = profile.chosen;
  const asked = JSON.stringify([state?.catalog, name]);
  if (!state || asked === wanted) return;
  const isRetry = wanted === undefined;
  wanted = asked;
  if (name === undefined) return show(undefined, profile.whyNone);
  if (listed?.profile !== name && (listed || !isRetry)) show(undefined);
  const isIndirect = state.modes[state.profiles.indexOf(name)] !== "list";
  try {
    const tools = await request<ToolReport[]>("tools", { profile: name });
    if (asked === wanted) show({ profile: name, isIndirect, tools });
  } catch (error) {
    if (asked !== wanted) return;
    wanted = undefined;
    fill(notice, `The tools could not be listed: ${messageOf(error)}`);
  }
}

/** Opens a tool of this profile, with these arguments in its form. */
export function openTool(name: string, args: string, profileName = "default"): void {
  function open(): void {
    profile.choose(profileName === "default" ? "" : profileName);
    search.value = "";
    // This takes another profile's list away at once, so that its form is not given the arguments.
    if (state) showTools(state);
    filtering = filterList();
    setChosen(name, args);
  }
  addEventListener("hashchange", open, { once: true });
  location.hash = "#tools";
}

export function showTools(next: StateReport): void {
  state = next;
  profile.offer(state);
  if (location.hash === "#tools") load();
}

const search = byId("tool-search", HTMLInputElement);
const list = byId("tool-list", HTMLElement);
const ownHeading = h("h3", "", "What hosts see");
const othersHeading = h("h3", "", "What they reach through these");

let buttons = new Map<string, HTMLButtonElement>();
let filtering = Promise.resolve();

search.addEventListener("input", () => {
  list.scrollTop = 0;
  filtering = filterList();
});
search.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  await filtering;
  list.querySelector("button")?.click();
});
for (const element of [search, list]) element.addEventListener("keydown", moveFocus);

/** A tool keeps its button, and so the focus, while the list changes around it. */
function showList(): void {
  buttons = new Map(
    listed?.tools.map(({ name, definition: { description = "" } }) => {
      const button = buttons.get(name) ?? h("button", { onclick: () => choose(name) });
      fill(button, h("code", "", name), h("span", "quiet", description.slice(0, 200)));
      return [name, button];
    }),
  );
  filtering = filterList();
}

function markButtons(): void {
  for (const [name, button] of buttons) {
    button.ariaCurrent = name === chosen ? "true" : null;
    button.classList.toggle("running", panels.get(keyOf(name))?.isRunning === true);
  }
  setTabStop();
}

async function filterList(): Promise<void> {
  const [searched, query] = [listed, search.value.trim()];
  const ranking = searched && query ? request<string[]>("search", { profile: searched.profile, query }) : undefined;
  // If the gateway's ranking fails, names are still searched.
  const ranked = ranking ? await ranking.catch(() => []) : [];
  if (searched !== listed || query !== search.value.trim()) return;
  const tools = listed?.tools ?? [];
  // The ranking matches whole words, and a name may be half typed.
  const named = tools.map(({ name }) => name).filter((name) => name.toLowerCase().includes(query.toLowerCase()));
  const names = new Set([...named.filter((name) => name === query), ...ranked, ...named]);
  const rows: HTMLElement[] = [...names].flatMap((name) => buttons.get(name) ?? []);
  const all = counted(tools.length, "tool");
  fill(byId("tool-count", HTMLElement), query ? `${rows.length} of ${all}` : all);
  if (listed?.isIndirect && !query) {
    rows.splice(tools.filter(({ isOwn }) => isOwn).length, 0, othersHeading);
    rows.unshift(ownHeading);
  }
  arrange(list, rows);
  setTabStop();
}

/** The list is one stop for the Tab key, however long it is; the arrow keys move inside it. */
function setTabStop(): void {
  const shown = [...list.querySelectorAll("button")];
  const stop = shown.find(({ ariaCurrent }) => ariaCurrent) ?? shown[0];
  for (const button of shown) button.tabIndex = button === stop ? 0 : -1;
}

function moveFocus(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [search, ...list.querySelectorAll("button")];
  stops[stops.findIndex((stop) => stop.matches(":focus")) + step]?.focus();
}

/** What is typed next replaces the last search. */
export function focusSearch(): void {
  search.focus();
  search.select();
}
