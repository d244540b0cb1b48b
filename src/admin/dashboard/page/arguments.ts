// A tool's arguments, as a form or as JSON.
import { h } from "./dom.ts";
import { fieldsOf, jsonBox } from "./fields.ts";
import { isObject, parseExactly, pretty } from "./format.ts";
import { announce } from "./toast.ts";

export interface ArgumentEditor {
  element: HTMLElement;
  toggle: HTMLButtonElement;
  /** The arguments as JSON text. */
  read(): string;
}

/** Equal for objects with the same members in any order. */
const spelling = (members: object): string => pretty(Object.entries(members).sort(([a], [b]) => (a < b ? -1 : 1)));

export function argumentEditor(schema: Record<string, unknown>): ArgumentEditor {
  const fields = fieldsOf(schema);
  const none = fields.length === 0 && h("p", "quiet", "Its schema names no arguments.");
  const form = h("fieldset", "stack", none, ...fields.map(({ element }) => element));
  const box = Object.assign(jsonBox("{}", "object"), { ariaLabel: "Arguments as JSON", rows: 6 });
  const toggle = h("button", { type: "button", onclick: () => (box.hidden ? toJson() : toForm()) });

  function show(asJson: boolean): void {
    // Disabled as well as hidden, so that it is not validated.
    form.hidden = form.disabled = asJson;
    box.hidden = box.disabled = !asJson;
    toggle.textContent = asJson ? "Edit as form" : "Edit as JSON";
  }

  function readForm(): string {
    const filled = fields.filter((field) => field.read() !== undefined);
    return `{${filled.map((field) => `${JSON.stringify(field.name)}:${field.read()}`).join(",")}}`;
  }

  const mistyped = (): HTMLInputElement | undefined =>
    [...form.querySelectorAll<HTMLInputElement>(":invalid")].find(({ validity }) => !validity.valueMissing);

  function toJson(): void {
    if (mistyped()?.reportValidity() === false) return;
    box.value = pretty(parseExactly(readForm()));
    show(true);
  }

  function toForm(): void {
    const typed = box.reportValidity() && parseExactly(box.value || "{}");
    if (!isObject(typed)) return;
    for (const field of fields) field.write(Object.hasOwn(typed, field.name) ? typed[field.name] : undefined);
    if (spelling(Object(parseExactly(readForm()))) === spelling(typed)) show(false);
    else announce("The form cannot hold these arguments, so they stay as JSON.");
  }

  show(false);
  return { element: h("div", "", form, box), toggle, read: () => (box.hidden ? readForm() : box.value || "{}") };
}
