// JSON that keeps its original text, so that big integers, number spellings and unknown fields pass through the
// gateway as they were written. `Json` is one object; the scanner below it reads text without converting values.

import { unescape as percentDecode } from "node:querystring";
import { joined, type Sendable } from "../lib/outbox.ts";
import type { LongStrings } from "./skeleton.ts";

export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const entriesOf = (value: unknown): [string, unknown][] => (isObject(value) ? Object.entries(value) : []);

/** Gives nothing if the text is not JSON. The parser's own error is dropped, as it would quote the text. */
export function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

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
 * Writes a number that is new with each call. A template would put it in V8's cache of 16,000 numbers' texts, where it
 * lasts long enough to reach the old generation, and makes the young one grow.
 */
export const serialText = (serial: number): string => JSON.stringify(serial);

/** JSON as a string, or as valid UTF-8 that has not been decoded. */
export type JsonData = string | Buffer;

/**
 * A JSON object as it was written. Read it through `value`; edit it through `with`, which leaves every other member's
 * text as it was.
 *
 * The long strings of a large message are bytes (see skeleton.ts). `text` and `members` decode them all, and `value`
 * each that is read. So code that every call passes does without the first two.
 *
 * @example new Json('{"n":1.10}').with({ name: quote("a") }).text // {"n":1.10,"name":"a"}
 */
export class Json {
  static readonly empty = new Json("{}");
  /** The text, but with a mark for each of `long`. */
  readonly skeleton: string;
  readonly long: LongStrings | undefined;
  #text: string | undefined;
  #value: JsonObject | undefined;
  #members: Map<string, string> | undefined;
  #skeletonMembers: Map<string, string> | undefined;

  /** `text` must be a valid JSON object, or the skeleton of one. Give its `value` if that is known already. */
  constructor(text: string, value?: JsonObject, long?: LongStrings) {
    this.skeleton = text;
    this.#value = value;
    this.long = long?.in(text);
  }

  static of(value: JsonObject): Json {
    return new Json(JSON.stringify(value));
  }

  get text(): string {
    this.#text ??= this.long ? this.long.text(this.skeleton) : this.skeleton;
    return this.#text;
  }

  /** The length of `text`, or more. */
  get size(): number {
    return this.long?.pieces(this.skeleton).reduce((sum, piece) => sum + piece.length, 0) ?? this.skeleton.length;
  }

  get value(): JsonObject {
    if (this.#value) return this.#value;
    this.#value = JSON.parse(this.skeleton) as JsonObject; // The constructor's contract: the text is an object.
    this.long?.restore(this.#value);
    return this.#value;
  }

  get members(): ReadonlyMap<string, string> {
    const { long, skeletonMembers } = this;
    if (!long) return skeletonMembers;
    this.#members ??= new Map([...skeletonMembers].map(([key, text]) => [key, long.text(text)]));
    return this.#members;
  }

  get skeletonMembers(): ReadonlyMap<string, string> {
    this.#skeletonMembers ??= members(this.skeleton);
    return this.#skeletonMembers;
  }

  /** The whole object of which this one is the skeleton. It takes over this one's `value`. */
  withLongStrings(long: LongStrings): Json {
    long.restore(this.value);
    return new Json(this.skeleton, this.value, long);
  }

  /** What to write to a stream: this object between two strings. */
  sendable(before: string, after: string): Sendable {
    const text = before + this.skeleton + after;
    return this.long?.pieces(text).map((piece) => (typeof piece === "string" ? Buffer.from(piece) : piece)) ?? text;
  }

  /** The whole object in one piece. Unlike `text`, it leaves long strings as bytes. */
  toData(): JsonData {
    return joined(this.sendable("", ""));
  }

  /** Whether a key at any depth may hold this text, as it is written there. A value that holds it may count too. */
  mentions(text: string): boolean {
    return this.skeleton.includes(text);
  }

  /** The member `key`, if it is an object. */
  object(key: string): Json | undefined {
    const value = this.value[key];
    return isObject(value) && Object.hasOwn(this.value, key)
      ? new Json(this.skeletonMembers.get(key) ?? "{}", value, this.long)
      : undefined;
  }

  /** The objects in the array `key`; other elements are `undefined`. */
  array(key: string): (Json | undefined)[] {
    const values = this.value[key];
    if (!Array.isArray(values)) return [];
    const texts = elements(this.skeletonMembers.get(key) ?? "[]");
    return texts.map((text, at) => (isObject(values[at]) ? new Json(text, values[at], this.long) : undefined));
  }

  /** A copy with members set to the given JSON texts; `undefined` removes one. */
  with(changes: Record<string, string | undefined>): Json {
    const { skeletonMembers } = this;
    let body = "";
    for (const [key, old] of skeletonMembers) {
      const text = Object.hasOwn(changes, key) ? changes[key] : old;
      if (text !== undefined) body += `,${quoteKey(key)}:${text}`;
    }
    for (const key in changes) {
      if (changes[key] !== undefined && !skeletonMembers.has(key)) body += `,${quoteKey(key)}:${changes[key]}`;
    }
    return withSkeleton(this, `{${body.slice(1)}}`);
  }

  /** A copy with a member that is known to be absent. Unlike `with`, it does not scan the text. */
  plus(key: string, text: string): Json {
    return withSkeleton(this, `{${quoteKey(key)}:${text}${this.mentions('"') ? "," : ""}${this.skeleton.slice(1)}`);
  }

  /** A copy without a member whose value is probably `text`. It scans the text only if the member is at neither end. */
  minus(key: string, text: string): Json {
    const { skeleton } = this;
    const member = `${quoteKey(key)}:${text}`;
    if (skeleton.startsWith(`{${member},`)) return withSkeleton(this, `{${skeleton.slice(member.length + 2)}`);
    if (skeleton.endsWith(`,${member}}`)) return withSkeleton(this, `${skeleton.slice(0, -member.length - 2)}}`);
    return this.with({ [key]: undefined });
  }

  /** A copy with the object `key`, or each object in the array `key`, edited; itself if nothing changed. */
  map(key: string, edit: (item: Json) => Json): Json {
    const single = this.object(key);
    const items = single ? [single] : this.array(key);
    const edited = items.map((item) => item && edit(item));
    if (edited.every((item, at) => item === items[at])) return this;
    const texts = edited.map((item) => (item?.long === this.long ? item?.skeleton : item?.text));
    if (single) return this.with({ [key]: texts[0] });
    // Only an element that is no object needs the array's text again.
    const old = texts.includes(undefined) ? elements(this.skeletonMembers.get(key) ?? "[]") : [];
    const all = texts.map((text, at) => text ?? old[at]);
    return this.with({ [key]: `[${all.join(",")}]` });
  }
}

const withSkeleton = ({ long }: Json, skeleton: string): Json => new Json(skeleton, undefined, long);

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

/** Finds a string that begins as an object or array does. It may also match inside a string. */
export const HOLDS_JSON_TEXT = /"( |\\[nrt]){0,200}[[{]/;

/** Whether `HOLDS_JSON_TEXT` may match the object's text. No long string is decoded beyond its beginning. */
export const mayHoldJsonText = ({ skeleton, long }: Json): boolean =>
  HOLDS_JSON_TEXT.test(skeleton) ||
  (long?.strings.some((bytes) => HOLDS_JSON_TEXT.test(`"${bytes.toString("latin1", 0, 512)}`)) ?? false);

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

/** About how many keys and values the text parses into. It stops past `limit`, and is safe on any text. */
export function countValues(text: string, limit = text.length): number {
  let count = 1;
  for (let at = 0; at < text.length && count <= limit; ) {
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
      if (levels === 0) [end, members] = [endOfValue(text, afterColon(text, end)), members + 1];
      else if (levels) payload = { depth, countedTo: depth + levels };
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
