// Most of a large message is usually one string: a file, a page, an image, or JSON as text. The message's skeleton is
// its text with a short mark in place of each long string. It has the same structure, and takes no time to parse, weigh
// or edit. The long strings stay bytes from one peer to the other, unless something reads them.

import { isAscii, isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { SMALL_BYTES } from "../lib/memory.ts";

const QUOTE = 0x22;
const SPACE = 0x20;
const COLON = 0x3a;

/** Cutting out a shorter string would cost more than it saves. */
const LONG_STRING = 4096;

/** With a number after it, this stands for a long string. No peer ever sees it, so no message holds it by itself. */
const MARK = `${randomUUID()}#`;
const MARKED = new RegExp(`${MARK}(\\d+)`);

// A string is checked by a state machine. Each state is a bit position, and a table's entry packs the next state for
// every state, so that a step is one shift. Unlike a branch on each escape, that takes the same time for any text.
const [TEXT, ESCAPE, HEX_1, HEX_2, HEX_3, HEX_4, STOP] = [0, 4, 8, 12, 16, 20, 24];
const STATES = [TEXT, ESCAPE, HEX_1, HEX_2, HEX_3, HEX_4, STOP];
const STATE_MASK = 28;

/** Both the closing quote and a fault lead to `STOP`, which no byte leaves. */
function nextState(state: number, character: string): number {
  if (state === STOP || character < " ") return STOP;
  if (state === TEXT) return character === '"' ? STOP : character === "\\" ? ESCAPE : TEXT;
  if (state === ESCAPE) return character === "u" ? HEX_1 : '"\\/bfnrt'.includes(character) ? TEXT : STOP;
  return /[\da-f]/i.test(character) ? (state === HEX_4 ? TEXT : state + 4) : STOP;
}

const pack = (next: (state: number) => number): number =>
  STATES.reduce((entry, state) => entry | (next(state) << state), 0);

const step = (entry: number | undefined, state: number): number => ((entry ?? 0) >> state) & STATE_MASK;

/** The entries for each byte, and for each two in little-endian order. They are filled for the first large message. */
const BYTES = new Int32Array(256);
const PAIRS = new Int32Array(256 * 256);

function fillTables(): void {
  for (const byte of BYTES.keys()) BYTES[byte] = pack((state) => nextState(state, String.fromCharCode(byte)));
  // Most bytes act alike, so few rows differ.
  for (const second of new Set(BYTES)) {
    const row = BYTES.map((first) => pack((state) => step(second, step(first, state))));
    for (const [byte, entry] of BYTES.entries()) if (entry === second) PAIRS.set(row, byte * 256);
  }
}

/** Where the string that opens at `start` has its closing quote, or -1 if it is not a valid JSON string. */
function closingQuote(view: DataView, start: number): number {
  const end = view.byteLength;
  let at = start + 1;
  let state = TEXT;
  for (; at + 8 <= end; at += 8) {
    const low = view.getInt32(at, true);
    const high = view.getInt32(at + 4, true);
    const halfway = step(PAIRS[low >>> 16], step(PAIRS[low & 0xffff], state));
    const next = step(PAIRS[high >>> 16], step(PAIRS[high & 0xffff], halfway));
    if (next === STOP) break;
    state = next;
  }
  for (; at < end; at++) {
    if (state === TEXT && view.getUint8(at) === QUOTE) return at;
    state = step(BYTES[view.getUint8(at)], state);
    if (state === STOP) break;
  }
  return -1;
}

/** The hidden member through which a parsed object or array reaches its long strings. */
const STRINGS = Symbol("long strings");

/**
 * A member that decodes its long string when it is first read. V8 puts accessors straight into the old generation, so
 * they must not hold the bytes themselves: each message would then stay until a full collection.
 */
const lazyMember = (key: string, mark: string): PropertyDescriptor => ({
  get(this: { [STRINGS]: LongStrings }): string {
    const value = JSON.parse(this[STRINGS].text(`"${mark}"`));
    Object.defineProperty(this, key, { value, writable: true });
    return value;
  },
  set(value: unknown): void {
    Object.defineProperty(this, key, { value, writable: true });
  },
});

/** The long strings of one message, each as the bytes between its quotes. The methods take any part of its skeleton. */
export class LongStrings {
  readonly strings: Buffer[] = [];

  /** Itself if the skeleton has a mark. Otherwise nothing, so that a small part does not keep the message alive. */
  in(skeleton: string): this | undefined {
    return skeleton.includes(MARK) ? this : undefined;
  }

  areAllIn(skeleton: string): boolean {
    return skeleton.split(MARK).length > this.strings.length;
  }

  /** The heap that the strings may take once they are decoded. Beyond ASCII, a character may take two bytes. */
  get textBytes(): number {
    return this.strings.reduce((sum, bytes) => sum + bytes.length * (isAscii(bytes) ? 1 : 2), 0);
  }

  /** The whole text in order, with the long strings as bytes. */
  pieces(skeleton: string): (string | Buffer)[] {
    return skeleton.split(MARKED).map((piece, at) => (at % 2 === 0 ? piece : (this.strings[Number(piece)] ?? "")));
  }

  text(skeleton: string): string {
    return this.pieces(skeleton).reduce((text: string, piece) => text + piece.toString(), "");
  }

  /** Turns a skeleton's parsed value into that of the whole, in which each long string is decoded when it is read. */
  restore(value: object): void {
    const holders = [value];
    let left = this.strings.length;
    for (const holder of holders) {
      for (const key of Object.keys(holder)) {
        const member: unknown = Reflect.get(holder, key);
        if (typeof member === "object" && member) holders.push(member);
        if (typeof member !== "string" || !member.startsWith(MARK)) continue;
        Object.defineProperties(holder, { [STRINGS]: { value: this }, [key]: lazyMember(key, member) });
        if (--left === 0) return;
      }
    }
  }
}

function isKey(bytes: Buffer, closingAt: number): boolean {
  let at = closingAt + 1;
  while ((bytes[at] ?? COLON) <= SPACE) at++;
  return bytes[at] === COLON;
}

/**
 * Cuts the long strings out of a message, having checked each, so that the skeleton is valid JSON just if the whole is.
 * It gives nothing for what is not UTF-8, has a string that is not valid, or is mostly short values.
 */
export function skeletonOf(bytes: Buffer): { text: string; long: LongStrings } | undefined {
  if (!isUtf8(bytes)) return undefined;
  if (BYTES[0] === 0) fillTables();
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const long = new LongStrings();
  let [text, copied, cutOut] = ["", 0, 0];
  for (let at = 0; at < bytes.length; at++) {
    // Many results have their data twice, as one string and as `structuredContent`.
    if (at > SMALL_BYTES + 3 * cutOut) return undefined;
    if (bytes[at] !== QUOTE) continue;
    const end = closingQuote(view, at);
    if (end < 0) return undefined;
    if (end - at > LONG_STRING && !isKey(bytes, end)) {
      text += bytes.toString("utf8", copied, at + 1) + MARK + long.strings.length;
      long.strings.push(bytes.subarray(at + 1, end));
      [copied, cutOut] = [end, cutOut + end - at];
    }
    at = end;
  }
  return cutOut === 0 ? undefined : { text: text + bytes.toString("utf8", copied), long };
}
