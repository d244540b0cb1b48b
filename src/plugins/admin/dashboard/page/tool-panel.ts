// One tool's panel, and a call from it: its progress, a way to cancel it, and then its reply.

import type { ReplyReport, ToolReport, TrialReport } from "../../reports.ts";
import { POST, request, Unreachable } from "./api.ts";
import { type ArgumentEditor, argumentEditor } from "./arguments.ts";
import { type Child, DOUBLE_CLICK_MS, fill, h, messageOf } from "./dom.ts";
import { amount, cacheBadge, duration } from "./format.ts";
import { canonical, members, syntaxError } from "./json.ts";
import { folded, replyView } from "./reply.ts";

function heading({ name, server, isCached, isOwn, definition }: ToolReport, profile: string): Child[] {
  const { annotations, description, title = annotations?.title } = definition;
  const { readOnlyHint, destructiveHint } = annotations ?? {};
  const badges = [
    h("span", "badge", isOwn ? "the gateway's own" : server),
    readOnlyHint
      ? h("span", "badge hit", "read-only")
      : h("span", "badge stale", destructiveHint ? "destructive" : "may write"),
    isCached && h("span", "badge", "cached"),
    profile !== "" && h("span", "badge", `profile ${profile}`),
  ];
  return [
    h("div", "actions", h("h2", "", name), ...badges),
    title !== undefined && h("strong", "", title),
    description !== undefined && h("p", "quiet prose", description),
  ];
}

/** One tool of one profile: what it is, a form to call it, and its reply. It lasts while other tools are open. */
export class ToolPanel {
  readonly element: HTMLElement;
  isRunning = false;
  #tool: ToolReport;
  #profile: string;
  #changed: () => void;
  #editor: ArgumentEditor;
  #heading = h("div", "stack");
  #schemas = h("div", "stack");
  #reply = h("div", "stack reply");
  #outdated = h("p", "notice stale", "This is the reply to earlier arguments.");
  /** The arguments of the call that `#reply` shows. */
  #sent = "{}";
  #send = h("button", { type: "submit", className: "primary", title: "Ctrl+Enter or ⌘+Enter" }, "Call tool");

  /** `changed` is told when a call starts or ends. */
  constructor(tool: ToolReport, profile: string, changed: () => void) {
    this.#tool = tool;
    this.#profile = profile;
    this.#changed = changed;
    this.#editor = argumentEditor(members(tool.text).get("inputSchema") ?? "{}");
    const actions = h("div", "actions", this.#send, this.#editor.toggle);
    const onsubmit = (event: Event): Promise<void> => this.#submit(event);
    const form = h(
      "form",
      { className: "stack", onsubmit, oninput: () => this.#markOutdated() },
      this.#editor.element,
      actions,
    );
    this.#send.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
    form.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      // A key that is held calls once. In a text area it only makes lines.
      if (event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
      if (!event.repeat && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
    this.element = h("div", "tool", this.#heading, form, this.#reply, this.#schemas);
    this.#describe();
  }

  /** Takes the tool as it is listed now. What was typed and answered stays. */
  update(tool: ToolReport): void {
    const before = this.#tool;
    this.#tool = tool;
    if (tool.text === before.text && tool.isCached === before.isCached) return;
    this.#describe();
    const schema = members(tool.text).get("inputSchema");
    if (schema === members(before.text).get("inputSchema")) return;
    const old = this.#editor;
    this.#editor = argumentEditor(schema ?? "{}");
    this.#editor.write(old.read());
    old.element.replaceWith(this.#editor.element);
    old.toggle.replaceWith(this.#editor.toggle);
  }

  /** Fills in the form, and leaves calling to the user. */
  propose(args: string): void {
    this.#editor.write(args);
    // A call that still runs keeps its place, as it could not be cancelled otherwise.
    if (!this.isRunning) this.#reply.replaceChildren();
    this.#send.focus();
  }

  /** Scrolls to the call, if there is one. */
  reveal(): void {
    if (this.#reply.childElementCount > 0) this.#reply.scrollIntoView({ block: "nearest" });
  }

  #markOutdated(): void {
    const typed = this.#editor.read();
    if (syntaxError(typed) === undefined && canonical(typed) === canonical(this.#sent)) this.#outdated.remove();
    else if (!this.isRunning && this.#reply.hasChildNodes()) this.#reply.prepend(this.#outdated);
  }

  #describe(): void {
    const definition = members(this.#tool.text);
    const output = definition.get("outputSchema");
    fill(this.#heading, ...heading(this.#tool, this.#profile));
    this.#schemas.replaceChildren(folded("Input schema", definition.get("inputSchema") ?? "{}"));
    if (output !== undefined) this.#schemas.append(folded("Output schema", output));
  }

  async #submit(event: Event): Promise<void> {
    event.preventDefault();
    // A button that is really disabled would lose the focus.
    if (this.#send.ariaDisabled === "true") return;
    this.#send.ariaDisabled = "true";
    // Scrolling also waits for a double-click to end, or its second click would land on something else.
    const settled = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_MS)).then(() => this.reveal());
    this.#setRunning(true);
    this.#sent = this.#editor.read();
    const ending = await runTrial(this.#reply, this.#profile, this.#tool.name, this.#sent);
    if (this.#reply.contains(document.activeElement)) this.#send.focus();
    this.#reply.replaceChildren(...ending);
    this.#setRunning(false);
    this.#markOutdated();
    await settled;
    this.reveal();
    this.#send.ariaDisabled = null;
  }

  #setRunning(isRunning: boolean): void {
    this.isRunning = isRunning;
    this.#changed();
  }
}

const POLL_MS = 250;

/** The ids of the calls that run. Nobody could see or cancel them once the page has gone. */
const running = new Set<string>();

/** It is sent even if the page is closing. */
const cancelTrial = (id: string): Promise<unknown> => request("cancel", { id }, { ...POST, keepalive: true });

export function cancelTrials(): void {
  for (const id of running) cancelTrial(id).catch(() => {});
  running.clear();
}

addEventListener("pagehide", cancelTrials);

function finished({ kind, text, ms, cache }: ReplyReport): HTMLElement[] {
  const failure = kind === "error" ? "Error" : members(text).get("isError") === "true" && "Tool error";
  const state = h("span", `state ${failure ? "failed" : "ready"}`, failure || "Result");
  const facts = [state, h("span", "quiet", duration(ms)), cacheBadge(cache)];
  return [h("div", { className: "actions", role: "status" }, ...facts), replyView(text, kind === "error")];
}

/** Runs the call and shows it in `place`. Resolves with what to show once it has ended. */
async function runTrial(place: HTMLElement, profile: string, name: string, args: string): Promise<HTMLElement[]> {
  const startedAt = performance.now();
  const [bar, note] = [h("progress", { ariaLabel: "Progress" }), h("span", "quiet")];
  const cancel = h("button", { type: "button" }, "Cancel");
  const cancelled = new Promise<"cancel">((resolve) => cancel.addEventListener("click", () => resolve("cancel")));
  place.replaceChildren(h("div", "actions", h("span", "state starting", "Calling"), bar, cancel, note));

  function showProgress({ progress: step }: TrialReport): void {
    if (step?.total) Object.assign(bar, { max: step.total, value: step.progress });
    const count = step && (step.total ? `${amount(step.progress)} of ${amount(step.total)}` : amount(step.progress));
    const seconds = `${Math.floor((performance.now() - startedAt) / 1000)} s`;
    fill(note, [seconds, count, step?.message].filter(Boolean).join(" · "));
  }

  let report: TrialReport = { id: "" };
  try {
    // The arguments stay text, so that numbers arrive as they were typed.
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":${JSON.stringify(name)},"arguments":${args}}}`;
    report = await request("trial", { profile }, { ...POST, body });
    running.add(report.id);
    while (!report.reply) {
      showProgress(report);
      if ((await Promise.race([cancelled, new Promise((wake) => setTimeout(wake, POLL_MS))])) === "cancel") {
        await cancelTrial(report.id);
        return [h("p", { className: "quiet", role: "status" }, "Cancelled.")];
      }
      // The call goes on through a gap in the network.
      report = await request<TrialReport>("trial", { id: report.id }).catch((error) =>
        error instanceof Unreachable ? report : Promise.reject(error),
      );
    }
    return finished(report.reply);
  } catch (error) {
    return [h("p", { className: "notice failed", role: "alert" }, messageOf(error))];
  } finally {
    running.delete(report.id);
  }
}
