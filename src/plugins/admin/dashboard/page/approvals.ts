// The calls that wait for approval, and the approvals that wait for their call.

import type { ApprovalReport } from "../../reports.ts";
import { decide, fetchApprovals } from "./api.ts";
import { callBeingRead } from "./calls.ts";
import { action, arrange, byId, fill, h, keepInPlace } from "./dom.ts";
import { callerName, timeOfDay } from "./format.ts";
import { argumentsBlock } from "./reply.ts";

/** A click that was meant for one call must not decide another that has just moved under the pointer. */
const STEADY_MS = 700;

/** One request. It is kept across updates, so that it keeps the focus and a selection. */
class Card {
  // It takes the focus of a card that has gone, so that no key press lands on its buttons.
  readonly element = h("div", { className: "stack approval", tabIndex: -1 });
  #status = h("p", "");
  #actions = h("div", "actions");
  #top: number | undefined;
  #steadying: number | undefined;

  constructor(approval: ApprovalReport) {
    const { id, tool, caller, host, rule, message, askedAt, expiresAt, approvedBy } = approval;
    const button = (label: string, decision: "approve" | "reject" | "withdraw", done: string): HTMLElement => {
      async function work(): Promise<string> {
        const { isAwaited } = await decide(decision, id).finally(showApprovals);
        return decision === "approve" && !isAwaited ? `${done}. It runs when the host calls again.` : done;
      }
      return action(label, work, decision === "approve" ? "primary" : "");
    };
    this.#actions.append(
      ...(approvedBy
        ? [button("Withdraw", "withdraw", `Withdrew the approval of ${tool}`)]
        : [button("Approve", "approve", `Approved ${tool}`), button("Reject", "reject", `Rejected ${tool}`)]),
    );
    const asked = `${approval.callerName ?? callerName(caller)} asked at ${timeOfDay(askedAt)}`;
    const byline = [asked, host, `expires at ${timeOfDay(expiresAt)}`, `request ${id}`, rule].filter(Boolean);
    const about = h(
      "div",
      "",
      h("code", "subject", tool),
      h("p", "quiet", byline.join(" · ")),
      message && h("p", "", message),
    );
    this.element.append(h("div", "line", about, this.#actions), this.#status, argumentsBlock(approval.arguments));
  }

  update({ isAwaited, approvedBy }: ApprovalReport): void {
    const next = isAwaited ? "The host is waiting." : "The host has stopped waiting, and must call again.";
    this.#status.className = `state ${approvedBy ? "ready" : "stale"}`;
    fill(this.#status, approvedBy ? `Approved by ${callerName(approvedBy)} for one call. ${next}` : next);
  }

  /** Turns its buttons off for a moment if they are new, or have moved in the list. */
  steady(): void {
    const top = Math.round(this.#actions.getBoundingClientRect().top - list.getBoundingClientRect().top);
    if (top === this.#top) return;
    this.#top = top;
    this.#actions.ariaDisabled = "true";
    clearTimeout(this.#steadying);
    this.#steadying = setTimeout(() => this.#actions.removeAttribute("aria-disabled"), STEADY_MS);
  }
}

const list = byId("approvals", HTMLElement);
let cards = new Map<string, Card>();
let [lastAsked, lastShown] = [0, 0];

export async function showApprovals(): Promise<void> {
  const asked = ++lastAsked;
  // A gateway that is out of reach is reported once, at the top of the page.
  const approvals = await fetchApprovals().catch(() => undefined);
  // An answer that a later one has overtaken would bring back a call that is decided.
  if (!approvals || asked < lastShown) return;
  lastShown = asked;
  keepInPlace(callBeingRead(), () => show(approvals));
}

function show(approvals: ApprovalReport[]): void {
  // An approval that a waiting host is about to use would only flash by.
  const shown = approvals.filter(({ approvedBy, isAwaited }) => !(approvedBy && isAwaited));
  cards = new Map(
    shown.map((approval) => {
      const key = `${approval.id} ${approval.approvedBy}`;
      const card = cards.get(key) ?? new Card(approval);
      card.update(approval);
      return [key, card];
    }),
  );
  const waiting = shown.filter(({ approvedBy }) => !approvedBy).length;
  const badge = byId("waiting", HTMLElement);
  badge.hidden = waiting === 0;
  fill(badge, `${waiting} to approve`);
  document.title = waiting > 0 ? `(${waiting}) Switchboard` : "Switchboard";
  byId("approvals-card", HTMLElement).hidden = cards.size === 0;
  arrange(
    list,
    [...cards.values()].map(({ element }) => element),
  );
  for (const card of cards.values()) card.steady();
}
