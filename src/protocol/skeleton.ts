// Most of a large message is usually one string: a file, a page, an image, or JSON as text. The message's skeleton is
// its text with a short mark in place of each long string. It has the same structure, and takes no time to parse, weigh
// or edit. The long strings stay bytes from one peer to the other, unless something reads them.

import { isAscii, isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { SMALL_BYTES } from "../lib/memory.ts";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const COLON = 0x3a;
const LETTER_U = 0x75;

function tableOf(characters: string): Uint8Array {
  const table = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) table[byte] = 1;
  return table;
}

const IS_ESCAPE = tableOf('"\\/bfnrt');
const IS_HEX = tableOf("0123456789abcdefABCDEF");

/** Cutting out a shorter string would cost more than it saves. */
const LONG_STRING = 4096;

/** With a number after it, this stands for a long string. No peer ever sees it, so no message holds it by itself. */
const MARK = `${randomUUID()}#`;
const MARKED = new RegExp(`${MARK}(\\d+)`);

/** Sets the top bit of each of a word's four bytes that is zero, and no other bit. */
const zeroBytes = (word: number): number => ~(((word & 0x7f7f7f7f) + 0x7f7f7f7f) | 0 | word | 0x7f7f7f7f);

/**
 * Passes over a string's bytes four at a time, while they hold no control character, and each backslash and quote is
 * part of a `\"`. It gives the place from which to go on byte by byte.
 */
function skipPlain(view: DataView, from: number): number {
  const last = view.byteLength - 4;
  let at = from;
  /** Set in its first byte if the word before ended with a backslash. */
  let carried = 0;
  for (; at <= last; at += 4) {
    const word = view.getInt32(at, true);
    const backslashes = zeroBytes(word ^ 0x5c5c5c5c);
    if (zeroBytes(word & 0xe0e0e0e0) !== 0 || zeroBytes(word ^ 0x22222222) !== ((backslashes << 8) | carried)) break;
    carried = backslashes >>> 24;
  }
  return carried === 0 ? at : at - 1;
}

/** Where the string that opens at `start` has its closing quote, or -1 if it is not a valid JSON string. */
function closingQuote(bytes: Buffer, view: DataView, start: number): number {
  for (let at = start + 1; at < bytes.length; ) {
    at = skipPlain(view, at);
    let byte = bytes[at] ?? 0;
    while (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) byte = bytes[++at] ?? 0;
    if (byte === QUOTE) return at;
    if (byte !== BACKSLASH) return -1;
    const letter = bytes[at + 1] ?? 0;
    at += 2;
    if (letter === LETTER_U) {
      for (const end = at + 4; at < end; at++) if (!IS_HEX[bytes[at] ?? 0]) return -1;
    } else if (!IS_ESCAPE[letter]) return -1;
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
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const long = new LongStrings();
  let [text, copied, cutOut] = ["", 0, 0];
  for (let at = 0; at < bytes.length; at++) {
    // Many results have their data twice, as one string and as `structuredContent`.
    if (at > SMALL_BYTES + 3 * cutOut) return undefined;
    if (bytes[at] !== QUOTE) continue;
    const end = closingQuote(bytes, view, at);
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
