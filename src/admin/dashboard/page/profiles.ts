import { h } from "./dom.ts";

/** Keeps a menu of profiles up to date, and its choice while that exists. */
export function offerProfiles(menu: HTMLSelectElement, profiles: string[]): void {
  menu.hidden = profiles.length < 2;
  const offered = [...menu.options].map(({ value }) => value);
  if (JSON.stringify(offered) === JSON.stringify(profiles)) return;
  const chosen = menu.value;
  menu.replaceChildren(
    ...profiles.map((value) => h("option", { value, selected: value === chosen }, value || "Default profile")),
  );
}
