// The servers at which each caller has a login of their own, with the way in and out.

import type { LoginReport } from "../../../../protocol/reports.ts";
import { POST, poller, request } from "./api.ts";
import { action, byId, fill, h, keyedList } from "./dom.ts";

const card = byId("logins", HTMLElement);
const list = h("div", "");
const about = h("span", "quiet", "Your hosts act as you there");
card.append(h("header", "", h("h2", "", "Your logins"), about), list);

/** One server's entry. */
class LoginRow {
  readonly element: HTMLElement;
  #state = h("span", "");
  #logIn = h("a", { className: "log-in", target: "_blank", rel: "noopener" }, "Log in");
  #logOut: HTMLElement;

  constructor({ server }: LoginReport) {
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

const keyOf = ({ server }: LoginReport): string => server;
const showRows = keyedList(list, keyOf, (login) => new LoginRow(login));

const readLogins = poller("logins", {}, (logins: LoginReport[]) => {
  card.hidden = showRows(logins).length === 0;
});

export function showLogins(): void {
  if (!card.parentElement?.hidden) readLogins();
}
