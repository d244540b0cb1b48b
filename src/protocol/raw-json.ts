// Reads the structure of JSON text without converting its values, so that big integers, number
// spellings and unknown fields pass through as written. The text must already be known to be valid.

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

/** A copy with each string, keys included, passed through `edit`. One that `edit` leaves alone keeps its spelling. */
export function mapStrings(text: string, edit: (value: string) => string): string {
  let [out, copied] = ["", 0];
  for (let start = text.indexOf('"'), end = 0; start >= 0; start = text.indexOf('"', end)) {
    end = endOfString(text, start);
    const value = keyAt(text, start, end);
    const edited = edit(value);
    if (edited !== value) [out, copied] = [out + text.slice(copied, start) + JSON.stringify(edited), end];
  }
  return out + text.slice(copied);
}

/** One spelling for equal values: keys sorted, no spaces, strings escaped alike, numbers as written. */
export function canonical(text: string): string {
  let out = "";
  const read = (start: number): number => {
    const code = text.charCodeAt(start);
    if (!opens(code)) {
      const end = code === QUOTE ? endOfString(text, start) : endOfValue(text, start);
      out = text.slice(start, end);
      if (out.includes("\\")) out = JSON.stringify(JSON.parse(out));
      return end;
    }
    const items: [key: string, value: string][] = [];
    const end = eachItem(text, start, (at) => {
      const keyEnd = code === OPEN_OBJECT ? read(at) : undefined;
      const key = keyEnd === undefined ? "" : `${out}:`;
      const itemEnd = read(keyEnd === undefined ? at : afterColon(text, keyEnd));
      items.push([key, out]);
      return itemEnd;
    });
    // The sort is stable, so repeated keys keep their order: parsers disagree on which one counts.
    if (code === OPEN_OBJECT) items.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0));
    // `join` would copy the text again at every level of nesting.
    let body = "";
    for (const [key, value] of items) body += `${body && ","}${key}${value}`;
    out = code === OPEN_OBJECT ? `{${body}}` : `[${body}]`;
    return end;
  };
  read(skipSpace(text, 0));
  return out;
}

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

/** Line breaks can only stand between tokens, where a space means the same. stdio and SSE cannot frame them. */
export function oneLine(text: string): string {
  return text.includes("\n") || text.includes("\r") ? text.replace(/[\r\n]/g, " ") : text;
}

export interface Builder<T> {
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
