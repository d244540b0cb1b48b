// The servers at which each caller has a login of their own, with the way in and out.

import type { LoginReport } from "../../../../protocol/reports.ts";
import { POST, request } from "./api.ts";
import { action, arrange, byId, fill, h } from "./dom.ts";

const card = byId("logins", HTMLElement);
const list = h("div", "");
const about = h("span", "quiet", "Your hosts act as you there");
card.append(h("header", "", h("h2", "", "Your logins"), about), list);

/** One server's entry. It is kept across updates, so that it keeps the focus. */
class LoginRow {
  readonly element: HTMLElement;
  #state = h("span", "");
  #logIn = h("a", { className: "log-in", target: "_blank", rel: "noopener" }, "Log in");
  #logOut: HTMLElement;

  constructor(server: string) {
    this.#logOut = action("Log out", async () => {
      const { isRevoked } = await request<{ isRevoked: boolean }>("log-out", { server }, POST);
      showLogins();
      return isRevoked
        ? `Logged out of ${server}`
        : `Logged out. ${server} may still list the gateway among your apps.`;
    });
    this.#logIn.ariaLabel = `Log in to ${server}`;
    this.#logOut.ariaLabel = `Log out of ${server}`;
    this.element = h("div", "login", h("strong", "", server), this.#state, this.#logIn, this.#logOut);
  }

  update({ isLoggedIn, link }: LoginReport): void {
    this.#state.className = isLoggedIn ? "state ready" : "state";
    fill(this.#state, isLoggedIn ? "Logged in" : "Not logged in");
    // A link lasts ten minutes, so each read brings a new one.
    this.#logIn.href = link;
    this.#logIn.hidden = isLoggedIn;
    this.#logOut.hidden = !isLoggedIn;
  }
}

let rows = new Map<string, LoginRow>();
let lastAsked = 0;
let lastShown = 0;

export async function showLogins(): Promise<void> {
  if (card.parentElement?.hidden) return;
  const asked = ++lastAsked;
  // A gateway that is out of reach is reported once, at the top of the page.
  const logins = await request<LoginReport[]>("logins", {}).catch(() => undefined);
  // An answer that a later one has overtaken would bring back a login that has ended.
  if (!logins || asked < lastShown) return;
  lastShown = asked;
  rows = new Map(logins.map(({ server }) => [server, rows.get(server) ?? new LoginRow(server)]));
  for (const login of logins) rows.get(login.server)?.update(login);
  arrange(
    list,
    [...rows.values()].map(({ element }) => element),
  );
  card.hidden = logins.length === 0;
}
