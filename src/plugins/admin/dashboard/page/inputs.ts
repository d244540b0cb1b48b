// The control for one value of a schema, and how what is typed there becomes JSON.
import { h } from "./dom.ts";
import { canonical, isObjectText, stringIn, syntaxError } from "./json.ts";
import { type Choice, mainTypes, type Schema } from "./schema.ts";

export interface Input {
  control: HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;
  /** Turns what the control holds into JSON text, and back. */
  encode(typed: string): string;
  decode(json: string): string;
  /** Says how the text is read, where there is more than one way. */
  note?: HTMLElement;
}

const AS_JSON = { encode: (typed: string): string => typed, decode: (json: string): string => json };
const EXAMPLES: Record<string, string> = { array: "[ … ] as JSON", object: "{ … } as JSON" };
const TYPES_BY_START: Record<string, string> = {
  '"': "string",
  "[": "array",
  "{": "object",
  t: "boolean",
  f: "boolean",
  n: "null",
};

const plain = (json: string): string => stringIn(json) ?? json;

export function inputFor(schema: Schema): Input {
  const input = controlFor(schema);
  const { control } = input;
  const fallback = schema.keywords.get("default");
  if (fallback === undefined) return input;
  if (control instanceof HTMLSelectElement) control.options[0]?.append(`default: ${plain(fallback)}`);
  else control.placeholder = `default: ${input.decode(fallback)}`;
  return input;
}

function controlFor(schema: Schema): Input {
  const types = mainTypes(schema);
  if (schema.choices?.length) return menu(schema.choices);
  if (types.join() === "string") return { control: textBox(), encode: (typed) => JSON.stringify(typed), decode: plain };
  if (types.length === 0 || types.includes("string")) return textOrJson(schema.types);
  if (types.every((type) => type === "integer" || type === "number")) return numberBox(schema.types ?? []);
  return { ...AS_JSON, control: jsonBox(EXAMPLES[types.join()] ?? "JSON") };
}

/** Has the form hold a control back while `mistakeIn` finds fault with its text. */
function validate(control: Input["control"], mistakeIn: (typed: string) => string | false | undefined): void {
  control.addEventListener("input", () => control.setCustomValidity((control.value && mistakeIn(control.value)) || ""));
}

export function jsonBox(placeholder: string, accepts: "any" | "object" = "any"): HTMLTextAreaElement {
  const box = h("textarea", { className: "json", rows: 2, spellcheck: false, placeholder });
  validate(box, (typed) => {
    const error = syntaxError(typed);
    if (error) return `This is not JSON: ${error}`;
    return accepts === "object" && !isObjectText(typed) && "The arguments must be a JSON object.";
  });
  return box;
}

function menu(choices: Choice[]): Input {
  // Quotes are shown only where they tell "1" from 1.
  const areWords = choices.every(({ value }) => value === "null" || (stringIn(value) && value !== '"null"'));
  const options = choices.map(({ value, title }) => {
    const label = areWords ? plain(value) : value;
    return h("option", { value }, title ? `${title} (${label})` : label);
  });
  return { ...AS_JSON, decode: canonical, control: h("select", "", h("option", { value: "" }), ...options) };
}

/** It is a text area, as any string may need lines. While it has only one, Enter sends the form. */
function textBox(): HTMLTextAreaElement {
  const control = h("textarea", { rows: 1, title: "Shift+Enter starts a new line" });
  control.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || control.value.includes("\n")) return;
    event.preventDefault();
    if (!event.repeat) control.form?.requestSubmit();
  });
  return control;
}

/** A number as people write it (`.5`, `+7`, `007`) in JSON's stricter form. It stays text, so nothing is rounded. */
function numberIn(typed: string): string | undefined {
  const [found, minus = "", whole, fraction, exponent = ""] =
    /^(?:\+|(-))?(?=\.?\d)0*(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i.exec(typed.trim()) ?? [];
  return found && `${minus}${whole || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
}

/** Whether this JSON has one of the types. */
function fits(json: string, types: string[] | undefined): boolean {
  const isInteger = /^-?\d+(\.0+)?(e\+?\d+)?$/i.test(json);
  return !types || types.includes(typeOf(json)) || (isInteger && types.includes("integer"));
}

const typeOf = (json: string): string => TYPES_BY_START[json.charAt(0)] ?? "number";

/** It is a text input, as a number input would round what is too long for a float. */
function numberBox(types: string[]): Input {
  const control = h("input", { autocomplete: "off" });
  const encode = (typed: string): string => numberIn(typed) ?? typed.trim();
  const advice = types.includes("number") ? "Enter a number, such as 0.5." : "Enter a whole number, such as 42.";
  validate(control, (typed) => (syntaxError(encode(typed)) !== undefined || !fits(encode(typed), types)) && advice);
  return { ...AS_JSON, encode, control };
}

/** For a string or something else. Text is read as JSON if that gives one of the types, and else as it stands. */
function textOrJson(types: string[] | undefined): Input {
  const [control, note] = [textBox(), h("small", "quiet")];
  function encode(typed: string): string {
    // Zeros in front belong to a code, such as 005930, and a plus to a phone number. A number would lose them.
    const json = (!/^\s*(-?0\d|\+)/.test(typed) && numberIn(typed)) || typed.trim();
    return syntaxError(json) === undefined && fits(json, types) ? json : JSON.stringify(typed);
  }
  validate(control, (typed) => {
    const error = /^\s*[[{]/.test(typed) && fits(typed.trim(), types) && syntaxError(typed);
    return error && `This is not JSON: ${error}. Put it in quotes to send it as a string.`;
  });
  control.addEventListener("input", () => {
    const type = typeOf(encode(control.value));
    const advice = type === "string" ? "" : " Put it in quotes to send a string.";
    note.textContent = control.value && `Sent as ${type}.${advice}`;
  });
  function decode(json: string): string {
    const text = plain(json);
    return /^\s*([[{]|$)/.test(text) || encode(text) !== JSON.stringify(text) ? json : text;
  }
  return { control, encode, decode, note };
}
