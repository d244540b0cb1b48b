import { expect, test } from "vitest";
import { isTooLargeQuoted } from "../../src/lib/quoted-size.ts";

test.each([
  ["plain", 5],
  ['"\\\n\t', 8],
  ["\0\x1f", 12],
  ["é\0", 7],
  ["名\0", 14],
])("%j takes %i bytes as a JSON string", (text, bytes) => {
  expect([isTooLargeQuoted(text, bytes), isTooLargeQuoted(text, bytes - 1)]).toEqual([false, true]);
});
