// One tool: what it is, a form to call it, and its reply.
import type { ToolReport } from "../../reports.ts";
import { callTool } from "./api.ts";
import { argumentEditor } from "./arguments.ts";
import { h } from "./dom.ts";
import { messageOf, pretty } from "./format.ts";
import { folded, replyView } from "./reply.ts";

function heading({ name, server, isCached, definition }: ToolReport): HTMLElement {
  const { annotations, description, title = annotations?.title } = definition;
  const { readOnlyHint, destructiveHint } = annotations ?? {};
  const effect = readOnlyHint
    ? h("span", "badge hit", "read-only")
    : h("span", "badge stale", destructiveHint ? "destructive" : "may write");
  return h(
    "div",
    "stack",
    h(
      "div",
      "actions",
      h("h2", "", name),
      h("span", "badge", server),
      effect,
      isCached && h("span", "badge", "cached"),
    ),
    title !== undefined && h("strong", "", title),
    description !== undefined && h("p", "quiet prose", description),
  );
}

function callForm({ name, definition }: ToolReport, profile: string, reply: HTMLElement): HTMLElement {
  const editor = argumentEditor(definition.inputSchema);
  let running: AbortController | undefined;
  const cancel = h("button", { type: "button", hidden: true, onclick: () => running?.abort() }, "Cancel");
  const send = h("button", { type: "submit", className: "primary", title: "Ctrl+Enter or ⌘+Enter" }, "Call tool");

  function setRunning(controller: AbortController | undefined): void {
    running = controller;
    if (cancel.matches(":focus")) send.focus();
    cancel.hidden = !controller;
    // A button that is really disabled would lose the focus.
    send.ariaDisabled = String(controller !== undefined);
  }

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (running) return;
    const controller = new AbortController();
    setRunning(controller);
    reply.replaceChildren(h("span", "state starting", "Calling"));
    try {
      reply.replaceChildren(...replyView(await callTool(profile, name, editor.read(), controller.signal)));
    } catch (error) {
      reply.replaceChildren(h("p", "problem", controller.signal.aborted ? "Cancelled." : messageOf(error)));
    }
    setRunning(undefined);
  }

  const actions = h("div", "actions", send, cancel, editor.toggle);
  const form = h("form", { className: "stack", onsubmit: submit }, editor.element, actions);
  form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  });
  return form;
}

export function toolPanel(tool: ToolReport, profile: string): HTMLElement[] {
  const { inputSchema, outputSchema } = tool.definition;
  const reply = h("div", { className: "stack reply", role: "status" });
  const schemas = h(
    "div",
    "stack",
    folded("Input schema", () => pretty(inputSchema)),
    outputSchema !== undefined && folded("Output schema", () => pretty(outputSchema)),
  );
  return [heading(tool), callForm(tool, profile, reply), reply, schemas];
}
