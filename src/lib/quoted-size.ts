/** By character code, how many characters JSON's escape adds. A control character is written as `\u0000`. */
const ADDED = Uint8Array.from({ length: 128 }, (_, code) => JSON.stringify(String.fromCharCode(code)).length - 3);

/** Whether a text would take more than `maxBytes` of heap as a JSON string. Escaping it to see could take all there is. */
export function isTooLargeQuoted(text: string, maxBytes: number): boolean {
  // A character becomes six at most, and V8 keeps each in two bytes at most.
  if (text.length * 12 <= maxBytes) return false;
  let { length } = text;
  for (let at = 0; at < text.length; at++) length += ADDED[text.charCodeAt(at)] ?? 0;
  return length * (/[\u0100-\uffff]/.test(text) ? 2 : 1) > maxBytes;
}
