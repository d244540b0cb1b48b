// One input for each property of a JSON Schema. What has no plain input is typed as JSON.
import { h } from "./dom.ts";
import { isObject, messageOf } from "./format.ts";

type Schema = Record<string, unknown>;

interface Input {
  control: HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;
  /** Turns what the control holds into JSON text, and back. */
  encode(typed: string): string;
  decode(value: unknown): string;
}

export interface Field {
  name: string;
  element: HTMLElement;
  /** Its JSON text, or nothing if it is left empty. */
  read(): string | undefined;
  write(value: unknown): void;
}

const AS_JSON = { encode: (typed: string): string => typed, decode: (value: unknown): string => JSON.stringify(value) };
const INTEGER = "-?(0|[1-9]\\d*)";
const EXAMPLES: Record<string, string> = { array: "[ … ] as JSON", object: "{ … } as JSON" };

/** Looks through the two wrappers that schema generators add: a local `$ref`, and "or null". */
function unwrap(given: unknown, root: Schema, depth = 0): Schema {
  if (!isObject(given) || depth > 8) return {};
  const { $ref, anyOf, oneOf = anyOf, ...own } = given;
  if (typeof $ref === "string") {
    const step = (at: unknown, key: string): unknown => (isObject(at) ? at[key] : undefined);
    return { ...unwrap($ref.split("/").slice(1).reduce(step, root), root, depth + 1), ...own };
  }
  const branches = Array.isArray(oneOf) ? oneOf.filter((branch) => branch?.type !== "null") : [];
  if (branches.length === 1) return { ...unwrap(branches[0], root, depth + 1), ...own };
  const types = [own.type].flat().filter((type) => type !== "null");
  return { ...own, type: types.length === 1 ? types[0] : undefined };
}

/** A box that the form will not send until it holds JSON that `accepts`. */
export function jsonBox(placeholder: string, accepts: "any" | "object" = "any"): HTMLTextAreaElement {
  const box = h("textarea", { className: "json", rows: 2, spellcheck: false, placeholder });
  box.addEventListener("input", () => {
    try {
      const isAccepted = box.value === "" || isObject(JSON.parse(box.value)) || accepts === "any";
      box.setCustomValidity(isAccepted ? "" : "The arguments must be a JSON object.");
    } catch (error) {
      box.setCustomValidity(`This is not JSON: ${messageOf(error)}`);
    }
  });
  return box;
}

const plain = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

function inputFor({ type, enum: listed, default: fallback }: Schema): Input {
  const placeholder = fallback === undefined ? "" : `default: ${plain(fallback)}`;
  const choices = listed ?? (type === "boolean" ? [true, false] : undefined);
  if (Array.isArray(choices)) {
    const options = choices.map((choice) => h("option", { value: JSON.stringify(choice) }, plain(choice)));
    return { ...AS_JSON, control: h("select", "", h("option", { value: "" }, placeholder), ...options) };
  }
  if (type === "string") {
    return {
      control: h("textarea", { rows: 1, placeholder }),
      encode: (typed) => JSON.stringify(typed),
      decode: plain,
    };
  }
  if (type !== "integer" && type !== "number") {
    return { ...AS_JSON, control: jsonBox(placeholder || (EXAMPLES[plain(type)] ?? "any JSON")) };
  }
  // A number input would round what is too long for a float.
  const pattern = type === "integer" ? INTEGER : `${INTEGER}(\\.\\d+)?([eE][+\\-]?\\d+)?`;
  const title = type === "integer" ? "A whole number, such as 42" : "A number, such as 0.5";
  return { ...AS_JSON, control: h("input", { pattern, title, placeholder, autocomplete: "off" }) };
}

function field(name: string, schema: Schema, isRequired: boolean): Field {
  const { control, encode, decode } = inputFor(schema);
  const { type, description } = schema;
  control.required = isRequired;
  const kind = [typeof type === "string" && type, isRequired && "required"].filter(Boolean).join(", ");
  const caption = h("span", "", h("code", "", name), " ", h("span", "quiet", kind));
  return {
    name,
    element: h("label", "field", caption, control, typeof description === "string" && h("small", "quiet", description)),
    read: () => (control.value === "" ? undefined : encode(control.value)),
    write(value) {
      control.value = value === undefined ? "" : decode(value);
      control.dispatchEvent(new Event("input"));
    },
  };
}

export function fieldsOf(root: Schema): Field[] {
  const required = Array.isArray(root.required) ? root.required : [];
  return Object.entries(isObject(root.properties) ? root.properties : {}).map(([name, schema]) =>
    field(name, unwrap(schema, root), required.includes(name)),
  );
}
