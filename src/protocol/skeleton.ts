// Most of a large message is usually one string: a file, a page, an image, or JSON as text. The message's skeleton is
// its text without the long strings. It has the same structure, and takes no time to parse, weigh or search.

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const LETTER_U = 0x75;

function tableOf(characters: string): Uint8Array {
  const table = new Uint8Array(256);
  for (const byte of Buffer.from(characters)) table[byte] = 1;
  return table;
}

const IS_ESCAPE = tableOf('"\\/bfnrt');
const IS_HEX = tableOf("0123456789abcdefABCDEF");

/** Far longer than any key that the gateway reads, even if each of its letters is escaped. */
const LONG_STRING = 1024;

/** What a long string holds in a skeleton. UTF-8 never has this byte. */
export const LEFT_OUT = "\xff";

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

/**
 * Gives the skeleton of valid UTF-8, or nothing if one of its strings is not valid. The bytes are read as Latin-1, which
 * only copies them. JSON's syntax is all ASCII, so the skeleton is valid JSON just if the whole is.
 */
export function skeletonOf(bytes: Buffer): string | undefined {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let [skeleton, copied] = ["", 0];
  for (let at = 0; at < bytes.length; at++) {
    if (bytes[at] !== QUOTE) continue;
    const end = closingQuote(bytes, view, at);
    if (end < 0) return undefined;
    if (end - at > LONG_STRING)
      [skeleton, copied] = [skeleton + bytes.toString("latin1", copied, at + 1) + LEFT_OUT, end];
    at = end;
  }
  return skeleton + bytes.toString("latin1", copied);
}
