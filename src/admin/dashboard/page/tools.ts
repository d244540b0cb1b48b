// The searchable list of tools.
import type { StateReport, ToolReport } from "../../reports.ts";
import { fetchTools } from "./api.ts";
import { byId, fill, h } from "./dom.ts";
import { counted } from "./format.ts";
import { offerProfiles } from "./profiles.ts";
import { announceFailure } from "./toast.ts";
import { toolPanel } from "./tool-panel.ts";

interface Item {
  tool: ToolReport;
  button: HTMLButtonElement;
  /** All that a search looks through. */
  text: string;
}

const search = byId("tool-search", HTMLInputElement);
const profile = byId("tool-profile", HTMLSelectElement);
const list = byId("tool-list", HTMLElement);
const panel = byId("tool", HTMLElement);
let items: Item[] = [];
let catalog: string | undefined;
let chosen: { name: string; signature: string } | undefined;

const folded = (text: string): string => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const visible = (): HTMLButtonElement[] => items.map(({ button }) => button).filter(({ hidden }) => !hidden);

/** The list is one stop for the Tab key, however long it is; the arrow keys move inside it. */
function markChosen(): void {
  for (const { tool, button } of items) button.ariaCurrent = tool.name === chosen?.name ? "true" : null;
  const stop = visible().find(({ ariaCurrent }) => ariaCurrent) ?? visible()[0];
  for (const { button } of items) button.tabIndex = button === stop ? 0 : -1;
}

function choose(tool: ToolReport | undefined): void {
  const signature = JSON.stringify([profile.value, tool]);
  // A form that is half filled in survives every change but one to its own tool.
  if (signature !== chosen?.signature) panel.replaceChildren(...(tool ? toolPanel(tool, profile.value) : []));
  chosen = tool && { name: tool.name, signature };
  markChosen();
}

function filter(): void {
  const words = folded(search.value).split(/\s+/);
  for (const { button, text } of items) button.hidden = !words.every((word) => text.includes(word));
  const [found, all] = [visible().length, counted(items.length, "tool")];
  fill(byId("tool-count", HTMLElement), found === items.length ? all : `${found} of ${all}`);
  markChosen();
}

function item(tool: ToolReport): Item {
  const { title = "", description = "" } = tool.definition;
  const onclick = (): void => {
    choose(tool);
    // On a narrow screen the panel is below the list.
    if (panel.offsetTop > list.offsetTop) panel.scrollIntoView();
  };
  const button = h("button", { onclick }, h("code", "", tool.name), h("span", "quiet", description.slice(0, 200)));
  return { tool, button, text: folded([tool.name, tool.server, title, description].join(" ")) };
}

async function load(): Promise<void> {
  const asked = [catalog, profile.value].join();
  const tools = await fetchTools(profile.value);
  if (asked !== [catalog, profile.value].join()) return;
  items = tools.map(item);
  list.replaceChildren(...items.map(({ button }) => button));
  choose(tools.find(({ name }) => name === chosen?.name));
  filter();
}

function reload(): void {
  load().catch((error) => {
    catalog = undefined;
    announceFailure(error);
  });
}

function moveFocus(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops: Element[] = [search, ...visible()];
  const next = stops[stops.findIndex((stop) => stop.matches(":focus")) + step];
  if (next instanceof HTMLElement) next.focus();
}

search.addEventListener("input", filter);
search.addEventListener("keydown", moveFocus);
list.addEventListener("keydown", moveFocus);
profile.addEventListener("change", reload);

export const focusSearch = (): void => search.focus();

export function showTools(state: StateReport): void {
  offerProfiles(profile, state.profiles);
  if (state.catalog === catalog || location.hash !== "#tools") return;
  catalog = state.catalog;
  reload();
}
