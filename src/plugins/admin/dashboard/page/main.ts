// Signs in, switches views, and keeps them up to date.

import type { StateReport } from "../../reports.ts";
import { fetchState, forgetChoices, hasCredential, keepCredential, Unauthorized } from "./api.ts";
import { showApprovals } from "./approvals.ts";
import { showLinkedCall } from "./call.ts";
import { callBeingRead, showCalls } from "./calls.ts";
import { showCharts } from "./charts.ts";
import { showSnippets } from "./connect.ts";
import { byId, fill, keepInPlace, messageOf } from "./dom.ts";
import { callerName } from "./format.ts";
import { showLogins } from "./logins.ts";
import { showReload, showServers } from "./servers.ts";
import { showSessions } from "./sessions.ts";
import { cancelTrials } from "./tool-panel.ts";
import { focusSearch, showTools } from "./tools.ts";

type View = (state: StateReport) => unknown;

const FOR_EVERYONE: View[] = [showCalls, showSnippets, showLogins];
const FOR_ADMINS: View[] = [showReload, showApprovals, showCharts, showServers, showSessions, showTools];
const REFRESH_MS = 1000;
const HIDDEN_REFRESH_MS = 3000;

const signIn = byId("sign-in", HTMLFormElement);
const credential = byId("credential", HTMLInputElement);
const connection = byId("connection", HTMLElement);
const tabs = byId("tabs", HTMLElement);
const views = byId("views", HTMLElement);
let timer: number | undefined;
/** Whose data the page holds. */
let shownTo: string | undefined;
/** Counts the credentials that were entered, so that the answer to an earlier one can be dropped. */
let attempt = 0;

function showConnection(state: "ready" | "failed" | "", text: string): void {
  connection.className = `state ${state}`;
  fill(connection, text);
}

function setSignedIn(isSignedIn: boolean): void {
  signIn.hidden = isSignedIn;
  tabs.hidden = views.hidden = byId("account", HTMLElement).hidden = !isSignedIn;
}

function askForCredential(why: string): void {
  const isAsking = !signIn.hidden;
  setSignedIn(false);
  showLinkedCall(null);
  showConnection("", "");
  document.title = "Switchboard";
  fill(byId("refusal", HTMLElement), why);
  if (!isAsking) credential.focus();
}

/** Loading the page anew is the one sure way to leave nothing of one user's to the next. */
function startAnew(): void {
  views.hidden = true;
  cancelTrials();
  forgetChoices();
  location.reload();
}

function show(state: StateReport): void {
  document.body.classList.toggle("person", !state.isAdmin);
  setSignedIn(true);
  showView();
  showConnection("ready", "Live");
  fill(byId("version", HTMLElement), state.version);
  fill(byId("principal", HTMLElement), callerName(state.principal));
  for (const view of [...FOR_EVERYONE, ...(state.isAdmin ? FOR_ADMINS : [])]) view(state);
}

async function refresh(): Promise<void> {
  if (!hasCredential()) return askForCredential("");
  const asked = attempt;
  try {
    const state = await fetchState();
    if (asked !== attempt) return;
    const user = `${state.isAdmin} ${state.principalId}`;
    shownTo ??= user;
    if (shownTo !== user) return startAnew();
    // A hidden tab keeps only the count in its title up to date.
    if (!document.hidden || views.hidden) keepInPlace(callBeingRead(), () => show(state));
    else if (state.isAdmin) showApprovals();
  } catch (error) {
    if (asked !== attempt) return;
    if (error instanceof Unauthorized) return askForCredential(error.message);
    if (views.hidden) askForCredential(messageOf(error));
    else showConnection("failed", "Not reachable");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
}

/** Takes a key, a token, or the whole link that holds one. */
function signInWith(given: string): void {
  const token = new URLSearchParams(/#(token=\S+)/.exec(given)?.[1]).get("token");
  // These calls can be cancelled only with the credential that started them.
  cancelTrials();
  keepCredential(token ?? given.trim());
  attempt++;
  if (shownTo) startAnew();
  else refresh();
}

function navigate(): void {
  const { hash } = location;
  if (hash.startsWith("#token=")) {
    // Out of the address bar, where it would be seen, bookmarked and shared.
    history.replaceState(null, "", location.pathname);
    signInWith(hash);
  } else {
    showView();
    refresh();
  }
}

function showView(): void {
  const links = [...tabs.querySelectorAll("a")].filter((link) => !link.matches(".person [data-admin]"));
  const current = links.find(({ hash }) => hash === location.hash) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  for (const view of views.querySelectorAll<HTMLElement>("[data-view]")) {
    view.hidden = `#${view.dataset.view}` !== current?.hash;
  }
  if (!views.hidden) showLinkedCall(new URLSearchParams(location.hash.slice(1)).get("call"));
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  fill(byId("refusal", HTMLElement));
  signInWith(credential.value);
  signIn.reset();
});

byId("sign-out", HTMLElement).addEventListener("click", () => {
  cancelTrials();
  sessionStorage.clear();
  startAnew();
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input:not(#tool-search), textarea, select");
  if (
    event.key !== "/" ||
    isTyping ||
    event.ctrlKey ||
    event.metaKey ||
    !tabs.querySelector("[href='#tools']")?.checkVisibility()
  )
    return;
  event.preventDefault();
  if (location.hash !== "#tools") history.pushState(null, "", "#tools");
  navigate();
  focusSearch();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", navigate);
navigate();
