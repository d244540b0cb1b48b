import { elements, members } from "./raw-json.ts";

export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The value at a path of keys, if every step is an object. */
export function dig(value: unknown, ...path: string[]): unknown {
  let found = value;
  for (const key of path) found = isObject(found) && Object.hasOwn(found, key) ? found[key] : undefined;
  return found;
}

/** A key as a decoder that ignores letter case reads it. Go's also takes `ſ` for `s` and the Kelvin sign for `k`. */
export const foldKey = (key: string): string => key.toUpperCase().toLowerCase();

/** A string as it stands between JSON's quotes. Few need escaping, which is quicker to test for than to do. */
export const escaped = (text: string): string => (/[^ !#-[\]-~]/.test(text) ? JSON.stringify(text).slice(1, -1) : text);

export const quoteKey = (text: string): string => `"${escaped(text)}"`;

export const quote = (value: unknown): string => JSON.stringify(value);

/**
 * A JSON object as its original text. Read it through `value`; edit it through `with`, which leaves
 * every other member's text as it was.
 *
 * @example new Json('{"n":1.10}').with({ name: quote("a") }).text // {"n":1.10,"name":"a"}
 */
export class Json {
  static readonly empty = new Json("{}");
  readonly text: string;
  #value: JsonObject | undefined;
  #members: Map<string, string> | undefined;

  constructor(text: string, value?: JsonObject) {
    this.text = text;
    this.#value = value;
  }

  static of(value: JsonObject): Json {
    return new Json(JSON.stringify(value));
  }

  get value(): JsonObject {
    this.#value ??= JSON.parse(this.text) as JsonObject; // The constructor's contract: `text` is an object.
    return this.#value;
  }

  get members(): ReadonlyMap<string, string> {
    this.#members ??= members(this.text);
    return this.#members;
  }

  /** The member `key`, if it is an object. */
  object(key: string): Json | undefined {
    const value = this.value[key];
    return isObject(value) ? new Json(this.members.get(key) ?? "{}", value) : undefined;
  }

  /** The objects in the array `key`; other elements are `undefined`. */
  array(key: string): (Json | undefined)[] {
    const values = this.value[key];
    if (!Array.isArray(values)) return [];
    const texts = elements(this.members.get(key) ?? "[]");
    return texts.map((text, at) => (isObject(values[at]) ? new Json(text, values[at]) : undefined));
  }

  /** A copy with members set to the given JSON texts; `undefined` removes one. */
  with(changes: Record<string, string | undefined>): Json {
    let body = "";
    for (const [key, old] of this.members) {
      const text = Object.hasOwn(changes, key) ? changes[key] : old;
      if (text !== undefined) body += `,${quoteKey(key)}:${text}`;
    }
    for (const key in changes) {
      if (changes[key] !== undefined && !this.members.has(key)) body += `,${quoteKey(key)}:${changes[key]}`;
    }
    return new Json(`{${body.slice(1)}}`);
  }

  /** A copy with a member that is known to be absent. Unlike `with`, it does not scan the text. */
  plus(key: string, text: string): Json {
    const rest = this.text.slice(1);
    return new Json(`{"${escaped(key)}":${text}${rest.trimStart()[0] === "}" ? "" : ","}${rest}`);
  }

  /** A copy with the object `key`, or each object in the array `key`, edited; itself if nothing changed. */
  map(key: string, edit: (item: Json) => Json): Json {
    const single = this.object(key);
    const items = single ? [single] : this.array(key);
    const edited = items.map((item) => item && edit(item));
    if (edited.every((item, at) => item === items[at])) return this;
    if (single) return this.with({ [key]: edited[0]?.text });
    const texts = elements(this.members.get(key) ?? "[]").map((text, at) => edited[at]?.text ?? text);
    return this.with({ [key]: `[${texts.join(",")}]` });
  }
}
