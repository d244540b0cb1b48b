import type { StateReport } from "../../reports.ts";
import { byId, h } from "./dom.ts";

/** A menu of profiles. Its choice outlasts a reload of the page, and never turns into another by itself. */
export class ProfileMenu {
  #menu: HTMLSelectElement;
  #name: string | undefined;
  #profiles: string[] = [];
  #offered = "";
  #storedAs: string;

  constructor(id: string, changed: () => void) {
    this.#storedAs = `switchboard-${id}`;
    this.#menu = byId(id, HTMLSelectElement);
    this.#name = sessionStorage.getItem(this.#storedAs) ?? undefined;
    this.#menu.addEventListener("change", () => {
      this.choose(this.#menu.value);
      changed();
    });
  }

  choose(name: string): void {
    this.#menu.value = this.#name = name;
    sessionStorage.setItem(this.#storedAs, name);
  }

  /** Nothing once the config has lost it. An empty name is the default profile. */
  get chosen(): string | undefined {
    return this.#profiles.find((name) => name === this.#name);
  }

  get whyNone(): string {
    if (this.#name === undefined) return "You have no profile yet. Ask an administrator for one.";
    return `The config no longer has the profile “${this.#name}”. Choose a profile to go on.`;
  }

  offer({ profiles, modes }: StateReport): void {
    this.#profiles = profiles;
    this.#name ??= profiles[0];
    const isLost = this.chosen === undefined;
    const offered = JSON.stringify([profiles, modes, isLost]);
    if (offered === this.#offered) return;
    this.#offered = offered;
    const options = profiles.map((value, at) =>
      h("option", { value }, value || "Default profile", modes[at] !== "list" && ` (${modes[at]} mode)`),
    );
    if (isLost) options.unshift(h("option", { value: this.#name ?? "", disabled: true }, "Choose a profile"));
    this.#menu.replaceChildren(...options);
    this.#menu.value = this.#name ?? "";
    this.#menu.hidden = options.length < 2;
  }
}
