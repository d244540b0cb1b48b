// JSON that keeps its original text, so that big integers, number spellings and unknown fields pass through the
// gateway as they were written. `Json` is one object; the scanner below it reads text without converting values.

import { unescape as percentDecode } from "node:querystring";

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

/** JSON as a string, or as valid UTF-8 that has not been decoded. Streams take either. */
export type JsonData = string | Buffer;

/** Puts `data` between two strings without decoding it. */
export const surround = (before: string, data: JsonData, after: string): JsonData =>
  typeof data === "string" ? before + data + after : Buffer.concat([Buffer.from(before), data, Buffer.from(after)]);

export const sliceOf = (data: JsonData, start: number, end?: number): JsonData =>
  typeof data === "string" ? data.slice(start, end) : data.subarray(start, end);

/** Stands in an outline for a member whose value only parsing can give. */
export const UNREAD = Symbol("unread");

/** What is known of an object that is bytes. */
interface Outline {
  /** What `peek` gives for each member. */
  members: JsonObject;
  /** A short text that has all of its keys, at any depth. */
  skeleton: string | undefined;
}

/**
 * A JSON object as it was written. Read it through `value`; edit it through `with`, which leaves every other member's
 * text as it was.
 *
 * A large result may be bytes (see large-result.ts). `data`, `peek`, `mentions`, `plus` and `minus` work on those, and
 * every other member decodes and parses them first. Code that every reply passes should use only those five.
 *
 * @example new Json('{"n":1.10}').with({ name: quote("a") }).text // {"n":1.10,"name":"a"}
 */
export class Json {
  static readonly empty = new Json("{}");
  /** What to write to a stream. */
  readonly data: JsonData;
  #text: string | undefined;
  #value: JsonObject | undefined;
  #members: Map<string, string> | undefined;
  #outline: Outline | undefined;

  /** `data` must be a valid JSON object. Give its `value` or `outline` if that is known already. */
  constructor(data: JsonData, value?: JsonObject, outline?: Outline) {
    this.data = data;
    this.#value = value;
    this.#outline = outline;
  }

  static of(value: JsonObject): Json {
    return new Json(JSON.stringify(value));
  }

  get text(): string {
    if (typeof this.data === "string") return this.data;
    this.#text ??= this.data.toString();
    return this.#text;
  }

  get value(): JsonObject {
    this.#value ??= JSON.parse(this.text) as JsonObject; // The constructor's contract: `data` is an object.
    return this.#value;
  }

  get members(): ReadonlyMap<string, string> {
    this.#members ??= members(this.text);
    return this.#members;
  }

  /** The value of a member with an ASCII name. An object or array may come back empty, so only test for its kind. */
  peek(key: string): unknown {
    return this.#outline && this.#outline.members[key] !== UNREAD ? this.#outline.members[key] : this.value[key];
  }

  /** Whether a key at any depth may hold this text, as it is written there. A value that holds it may count too. */
  mentions(text: string): boolean {
    return (this.#outline?.skeleton ?? this.data).includes(text);
  }

  /** The member `key`, if it is an object. */
  object(key: string): Json | undefined {
    const value = this.value[key];
    return isObject(value) && Object.hasOwn(this.value, key)
      ? new Json(this.members.get(key) ?? "{}", value)
      : undefined;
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
    const { data } = this;
    const start = `{${quoteKey(key)}:${text}${this.mentions('"') ? "," : ""}`;
    const outline = this.#outline && {
      members: { ...this.#outline.members, [key]: UNREAD },
      skeleton: this.#outline.skeleton && start + this.#outline.skeleton,
    };
    return new Json(surround(start, sliceOf(data, 1), ""), undefined, outline);
  }

  /** A copy without a member whose value is probably `text`. It scans the text only if the member is at neither end. */
  minus(key: string, text: string): Json {
    const { data } = this;
    const member = `${quoteKey(key)}:${text}`;
    const length = member.length + 2;
    const outline = this.#outline && { ...this.#outline, members: { ...this.#outline.members, [key]: undefined } };
    if (String(sliceOf(data, 0, length)) === `{${member},`)
      return new Json(surround("{", sliceOf(data, length), ""), undefined, outline);
    if (String(sliceOf(data, -length)) === `,${member}}`)
      return new Json(surround("", sliceOf(data, 0, -length), "}"), undefined, outline);
    return this.with({ [key]: undefined });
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

/** What a JSON pointer such as `#/$defs/a~1b` names in `root`, if anything. The text before its first `/` is ignored. */
export function atPointer(root: unknown, pointer: string): unknown {
  let found = root;
  for (const step of pointer.split("/").slice(1)) {
    const key = percentDecode(step).replaceAll("~1", "/").replaceAll("~0", "~");
    found = typeof found === "object" && found && Object.hasOwn(found, key) ? Reflect.get(found, key) : undefined;
  }
  return found;
}

// The scanner. Unless a function says otherwise, its text must already be known to be valid JSON.

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

const opens = (code: number): boolean => code === OPEN_OBJECT || code === OPEN_ARRAY;
const closes = (code: number): boolean => code === CLOSE_OBJECT || code === CLOSE_ARRAY;

function skipSpace(text: string, from: number): number {
  let at = from;
  while (text.charCodeAt(at) <= SPACE) at++;
  return at;
}

/** Jumps from quote to quote, which keeps a megabyte of text cheap. */
function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at + 1;
  }
  return text.length;
}

function endOfValue(text: string, start: number): number {
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (depth === 0 && (code === COMMA || code <= SPACE || closes(code))) break;
    if (opens(code)) depth++;
    else if (closes(code)) depth--;
    at = code === QUOTE ? endOfString(text, at) : at + 1;
  }
  return at;
}

/** Calls `read` at each item of the array or object at `start`; `read` returns where its item ends. */
function eachItem(text: string, start: number, read: (at: number) => number): number {
  let at = skipSpace(text, start + 1);
  while (at < text.length && !closes(text.charCodeAt(at))) {
    at = skipSpace(text, read(at));
    if (text.charCodeAt(at) === COMMA) at = skipSpace(text, at + 1);
  }
  return at + 1;
}

function keyAt(text: string, start: number, end: number): string {
  const key = text.slice(start + 1, end - 1);
  return key.includes("\\") ? JSON.parse(text.slice(start, end)) : key;
}

const afterColon = (text: string, keyEnd: number): number => skipSpace(text, skipSpace(text, keyEnd) + 1);

/** An object's members, each as its own text. Of a repeated key the last counts, as in `JSON.parse`. */
export function members(text: string): Map<string, string> {
  const found = new Map<string, string>();
  eachItem(text, skipSpace(text, 0), (at) => {
    const keyEnd = endOfString(text, at);
    const start = afterColon(text, keyEnd);
    const end = endOfValue(text, start);
    found.set(keyAt(text, at, keyEnd), text.slice(start, end));
    return end;
  });
  return found;
}

/** An array's elements, each as its own text. */
export function elements(text: string): string[] {
  const found: string[] = [];
  eachItem(text, skipSpace(text, 0), (at) => {
    const end = endOfValue(text, at);
    found.push(text.slice(at, end));
    return end;
  });
  return found;
}

/** Each string, other scalar and punctuation mark, in order. */
export function* tokens(text: string): Iterable<string> {
  for (let at = skipSpace(text, 0); at < text.length; ) {
    const code = text.charCodeAt(at);
    const isMark = opens(code) || closes(code) || code === COMMA || code === COLON;
    const end = isMark ? at + 1 : code === QUOTE ? endOfString(text, at) : endOfValue(text, at);
    yield text.slice(at, end);
    at = skipSpace(text, end);
  }
}

/** A copy with each string, keys included, passed through `edit`. One that `edit` leaves alone keeps its spelling. */
export function mapStrings(text: string, edit: (value: string, isKey: boolean) => string): string {
  let [out, copied] = ["", 0];
  for (let start = text.indexOf('"'), end = 0; start >= 0; start = text.indexOf('"', end)) {
    end = endOfString(text, start);
    const value = keyAt(text, start, end);
    const edited = edit(value, text.charCodeAt(skipSpace(text, end)) === COLON);
    if (edited !== value) [out, copied] = [out + text.slice(copied, start) + JSON.stringify(edited), end];
  }
  return out + text.slice(copied);
}

/** Finds a string that begins as an object or array does. It may also match inside a string. */
export const HOLDS_JSON_TEXT = /"( |\\[nrt]){0,200}[[{]/;

/** Whether arrays and objects nest deeper than `limit`. Safe on text that is not valid JSON. */
export function nestsDeeperThan(text: string, limit: number): boolean {
  if (text.length <= 2 * limit) return false;
  let depth = 0;
  for (let at = 0; at < text.length; ) {
    const code = text.charCodeAt(at);
    if (opens(code) && ++depth > limit) return true;
    if (closes(code)) depth--;
    at = code === QUOTE ? endOfString(text, at) : at + 1;
  }
  return false;
}

/** About how many keys and values the text parses into. Safe on text that is not valid JSON. */
export function countValues(text: string): number {
  let count = 1;
  for (let at = 0; at < text.length; ) {
    const code = text.charCodeAt(at);
    if (code === COMMA || code === COLON || opens(code)) count++;
    at = code === QUOTE ? endOfString(text, at) : at + 1;
  }
  return count;
}

/** The members of `params` that are passed on, each with the number of its levels whose keys the gateway reads. */
const PAYLOADS = Object.entries({ '"arguments"': 0, '"requestState"': 0, '"inputResponses"': 2 });
const ANSWERS = Object.entries({ '"result"': 1, '"error"': 1 });

/** Measures a message or batch without its payloads. It stops past `maxMembers`, and is safe on any text. */
export function measureEnvelope(text: string, maxMembers: number): { length: number; members: number } {
  let depth = text.charCodeAt(skipSpace(text, 0)) === OPEN_ARRAY ? -1 : 0;
  let [length, members] = [0, 0];
  let payload: { depth: number; countedTo: number } | undefined;
  for (let at = 0, end = 0; at < text.length && members <= maxMembers; at = end) {
    const code = text.charCodeAt(at);
    end = code === QUOTE ? endOfString(text, at) : at + 1;
    if (payload?.depth === depth && (code === COMMA || closes(code))) payload = undefined;
    if (!payload && code > SPACE) length += end - at;
    if (opens(code)) depth++;
    else if (closes(code)) depth--;
    else if (code === COLON && depth <= (payload?.countedTo ?? depth)) members++;
    else if (code === QUOTE && !payload && depth <= 2 && text.charCodeAt(skipSpace(text, end)) === COLON) {
      const [, levels] = (depth === 2 ? PAYLOADS : ANSWERS).find(([key]) => text.startsWith(key, at)) ?? [];
      if (levels !== undefined) payload = { depth, countedTo: depth + levels };
    }
  }
  return { length, members };
}

/** Whether the text is an array of more than `limit` elements. It reads no further, and is safe on any text. */
export function isLongerArrayThan(text: string, limit: number): boolean {
  let at = skipSpace(text, 0);
  if (text.charCodeAt(at) !== OPEN_ARRAY) return false;
  for (let count = 0; count < limit; count++) {
    at = skipSpace(text, endOfValue(text, skipSpace(text, at + 1)));
    if (text.charCodeAt(at) !== COMMA) return false;
  }
  return true;
}

/** Whether an object has more than `limit` members. It reads no further. */
export function hasMoreMembersThan(text: string, limit: number): boolean {
  let count = 0;
  eachItem(text, skipSpace(text, 0), (at) =>
    ++count > limit ? text.length : endOfValue(text, afterColon(text, endOfString(text, at))),
  );
  return count > limit;
}

/** Line breaks can only stand between tokens, where a space means the same. stdio and SSE cannot frame them. */
export function oneLine(text: string): string {
  return text.includes("\n") || text.includes("\r") ? text.replace(/[\r\n]/g, " ") : text;
}

interface Builder<T> {
  scalar(text: string): T;
  array(items: T[]): T;
  /** A repeated key comes each time. */
  object(entries: [key: string, value: T][]): T;
}

/** Builds something from the text in one pass, from the inside out. */
export function build<T>(text: string, builder: Builder<T>): T {
  let end = 0;
  const read = (start: number): T => {
    const code = text.charCodeAt(start);
    if (!opens(code)) {
      end = endOfValue(text, start);
      return builder.scalar(text.slice(start, end));
    }
    const items: T[] = [];
    const entries: [string, T][] = [];
    end = eachItem(text, start, (at) => {
      if (code === OPEN_ARRAY) items.push(read(at));
      else {
        const keyEnd = endOfString(text, at);
        entries.push([keyAt(text, at, keyEnd), read(afterColon(text, keyEnd))]);
      }
      return end;
    });
    return code === OPEN_ARRAY ? builder.array(items) : builder.object(entries);
  };
  return read(skipSpace(text, 0));
}

/** `join` would copy the text again at every level of nesting, and `+` does not. */
const commaSeparated = (texts: string[]): string => texts.reduce((all, text) => (all ? `${all},${text}` : text), "");

const CANONICAL: Builder<string> = {
  scalar: (text) => (text.includes("\\") ? JSON.stringify(JSON.parse(text)) : text),
  array: (items) => `[${commaSeparated(items)}]`,
  object(entries) {
    for (const entry of entries) entry[0] = `${quoteKey(entry[0])}:`;
    // The sort is stable, so repeated keys keep their order: parsers disagree on which one counts.
    entries.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0));
    return `{${commaSeparated(entries.map(([key, value]) => key + value))}}`;
  },
};

/** One spelling for equal values: keys sorted, no spaces, strings escaped alike, numbers as written. */
export const canonical = (text: string): string => build(text, CANONICAL);

/** Respelling a longer text would hold up other calls. */
const MAX_RESPELT = 2 ** 17;

/** A text by which a caller's values are compared. Long ones count as equal only if they are also spelt alike. */
export const comparable = (text: string): string => (text.length > MAX_RESPELT ? text : canonical(text));

/** As `JSON.stringify`, but a whole number of any size keeps its digits. */
export function exactJson(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(exactJson)}]`;
  if (!isObject(value)) return quote(value);
  return `{${Object.entries(value).map(([key, item]) => `${quote(key)}:${exactJson(item)}`)}}`;
}
