// The calls that wait for approval, and the approvals that wait for their call.

import type { ApprovalReport } from "../../reports.ts";
import { POST, poller, request } from "./api.ts";
import { callBeingRead } from "./calls.ts";
import { action, byId, fill, h, keepInPlace, keyedList } from "./dom.ts";
import { callerName, timeOfDay } from "./format.ts";
import { argumentsBlock } from "./reply.ts";

/** A click that was meant for one call must not decide another that has just moved under the pointer. */
const STEADY_MS = 700;

/** One request. */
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
        const { isAwaited } = await request<ApprovalReport>(decision, { id }, POST).finally(showApprovals);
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
const keyOf = ({ id, approvedBy }: ApprovalReport): string => `${id} ${approvedBy}`;
const showCards = keyedList(list, keyOf, (approval) => new Card(approval));

export const showApprovals = poller("approvals", { standing: "1" }, (approvals: ApprovalReport[]) =>
  keepInPlace(callBeingRead(), () => show(approvals)),
);

function show(approvals: ApprovalReport[]): void {
  // An approval that a waiting host is about to use would only flash by.
  const shown = approvals.filter(({ approvedBy, isAwaited }) => !(approvedBy && isAwaited));
  const waiting = shown.filter(({ approvedBy }) => !approvedBy).length;
  const badge = byId("waiting", HTMLElement);
  badge.hidden = waiting === 0;
  fill(badge, `${waiting} to approve`);
  document.title = waiting > 0 ? `(${waiting}) Switchboard` : "Switchboard";
  byId("approvals-card", HTMLElement).hidden = shown.length === 0;
  for (const card of showCards(shown)) card.steady();
}
