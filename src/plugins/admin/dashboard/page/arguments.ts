// A tool's arguments, as JSON or as a form. The form has a field for each property of the tool's JSON Schema, and a
// group of fields for each object among them. What has no plain control is typed as JSON.
import { announce, h } from "./dom.ts";
import { inputFor, jsonBox } from "./inputs.ts";
import { canonical, indent, members, objectOf, stringIn, syntaxError } from "./json.ts";
import { mainTypes, readSchema, type Schema } from "./schema.ts";

export interface ArgumentEditor {
  element: HTMLElement;
  toggle: HTMLButtonElement;
  /** The arguments as JSON text. */
  read(): string;
  /** Shows them in the form if it can hold them exactly, and else as JSON. Says which. */
  write(json: string): "form" | "json";
}

export function argumentEditor(schema: string): ArgumentEditor {
  const top = readSchema(schema, schema);
  const fields = fieldsOf(top, schema);
  const none = fields.length === 0 && h("p", "quiet", "Its schema names no arguments.");
  const controls = fields.map(({ element }) => element);
  const form = h("fieldset", { className: "stack", oninput: markRequired }, none, alternatives(top), ...controls);
  const box = Object.assign(jsonBox("{}", "object"), { ariaLabel: "Arguments as JSON", rows: 6 });
  const toggle = h("button", { type: "button", onclick: () => (box.hidden ? toJson() : toForm()) });

  function markRequired(): void {
    for (const field of fields) field.markRequired(true);
  }

  /** Shows this text as JSON, or with none the form. */
  function show(json?: string): void {
    box.value = json ?? "";
    box.dispatchEvent(new Event("input"));
    // Disabled as well as hidden, so that it is not validated.
    form.hidden = form.disabled = json !== undefined;
    box.hidden = box.disabled = json === undefined;
    toggle.textContent = box.hidden ? "Edit as JSON" : "Edit as form";
  }

  const mistyped = (): HTMLInputElement | undefined =>
    [...form.querySelectorAll<HTMLInputElement>(":invalid")].find(({ validity }) => !validity.valueMissing);

  function write(json: string): "form" | "json" {
    const isValid = syntaxError(json) === undefined;
    if (isValid) writeFields(fields, json);
    markRequired();
    form.disabled = false;
    const isHeld = isValid && !mistyped() && canonical(readFields(fields)) === canonical(json);
    show(isHeld ? undefined : isValid ? indent(json) : json);
    return isHeld ? "form" : "json";
  }

  function toJson(): void {
    if (mistyped()?.reportValidity() !== false) show(indent(readFields(fields)));
  }

  function toForm(): void {
    if (box.reportValidity() && write(box.value || "{}") === "json")
      announce("The form cannot hold these arguments, so they stay as JSON.");
  }

  markRequired();
  show();
  const read = (): string => (box.hidden ? readFields(fields) : box.value || "{}");
  return { element: h("div", "", form, box), toggle, read, write };
}

interface Field {
  name: string;
  element: HTMLElement;
  /** Its JSON text, or nothing if it is left out. */
  read(): string | undefined;
  write(json: string | undefined): void;
  /** Told whether its object is sent: the members of one that is left out are not required. */
  markRequired(isSent: boolean): void;
}

interface Property {
  name: string;
  schema: Schema;
  isRequired: boolean;
}

/** Deeper groups are made when they are opened, as a schema may refer to itself. */
const OPEN_LEVELS = 3;

function caption({ name, schema, isRequired }: Property): HTMLElement {
  const kind = [mainTypes(schema).join(" or "), isRequired && "required"].filter(Boolean).join(", ");
  return h("span", "caption", h("code", "", name), " ", h("span", "quiet", kind));
}

function help({ schema }: Property): HTMLElement | undefined {
  const description = stringIn(schema.keywords.get("description"));
  return description ? h("small", "quiet", description) : undefined;
}

function alternatives({ alternatives: sets }: Schema): HTMLElement | undefined {
  const names = new Set(sets.map((set) => set.join(" and ")));
  return names.size > 1 ? h("p", "quiet", `Fill in ${[...names].join(", or ")}.`) : undefined;
}

function single(property: Property): Field {
  const { control, encode, decode, note } = inputFor(property.schema);
  const { types, keywords } = property.schema;
  const isText = control instanceof HTMLTextAreaElement && types?.includes("string") === true;
  const mayBeEmpty = isText && !keywords.has("format") && !Number(keywords.get("minLength"));
  const placeholder = isText ? control.placeholder : "";
  // An empty field is left out, unless it must be sent and its schema takes an empty string.
  let whenEmpty: string | undefined;
  return {
    name: property.name,
    element: h("label", "field", caption(property), control, note, help(property)),
    read: () => (control.value === "" ? whenEmpty : encode(control.value)),
    write(json) {
      control.value = json === undefined ? "" : decode(json);
      control.dispatchEvent(new Event("input"));
    },
    markRequired(isSent) {
      const isNeeded = isSent && property.isRequired;
      whenEmpty = isNeeded && mayBeEmpty ? '""' : undefined;
      control.required = isNeeded && !mayBeEmpty;
      if (isText) control.placeholder = whenEmpty ? "empty string" : placeholder;
    },
  };
}

function group(property: Property, root: string, depth: number): Field {
  const { name, schema, isRequired } = property;
  const body = h("div", "stack", help(property), alternatives(schema));
  const element = h("details", "group", h("summary", "", caption(property)), body);
  let fields: Field[] | undefined;
  function open(): Field[] {
    element.open = true;
    if (fields) return fields;
    fields = fieldsOf(schema, root, depth + 1);
    body.append(...fields.map((field) => field.element));
    return fields;
  }
  element.addEventListener("toggle", () => element.open && open());
  // The browser cannot point at a mistake in a closed group.
  element.addEventListener("invalid", open, { capture: true });
  if (depth === 0 || (isRequired && depth < OPEN_LEVELS)) open();

  let mustBeSent = false;
  const isFilled = (): boolean =>
    [...body.querySelectorAll<HTMLInputElement>("input, select, textarea")].some(({ value }) => value !== "");
  return {
    name,
    element,
    read: () => (mustBeSent || isFilled() ? readFields(fields ?? []) : undefined),
    write: (json) => writeFields(json === undefined ? (fields ?? []) : open(), json),
    markRequired(isSent) {
      mustBeSent = isSent && isRequired;
      const isSentToo = mustBeSent || isFilled();
      for (const field of fields ?? []) field.markRequired(isSentToo);
    },
  };
}

function fieldsOf({ properties, required }: Schema, root: string, depth = 0): Field[] {
  return [...new Set([...properties.keys(), ...required])].map((name) => {
    const schema = readSchema(properties.get(name) ?? "{}", root);
    const property = { name, schema, isRequired: required.includes(name) };
    const hasMembers = schema.properties.size > 0 && mainTypes(schema).every((type) => type === "object");
    return hasMembers ? group(property, root, depth) : single(property);
  });
}

function readFields(fields: Field[]): string {
  const pairs = fields.map(({ name, read }) => [name, read()]);
  return objectOf(pairs.filter((pair): pair is [string, string] => pair[1] !== undefined));
}

function writeFields(fields: Field[], json: string | undefined): void {
  const given = members(json);
  for (const field of fields) field.write(given.get(field.name));
}
