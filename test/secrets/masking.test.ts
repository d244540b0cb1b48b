import fc from "fast-check";
import { expect, test } from "vitest";
import { build, Json } from "../../src/protocol/json.ts";
import { skeletonOf } from "../../src/protocol/skeleton.ts";
import { maskMessage, resultMasker } from "../../src/secrets/mask.ts";
import { Secrets } from "../../src/secrets/secrets.ts";
import { SEEDED } from "../fixtures/json-texts.ts";

/** A text's arrays, objects and literals, with every string and key blanked. */
const structure = (text) =>
  build(text, {
    scalar: (scalar) => (scalar[0] === '"' ? "string" : scalar),
    array: (items) => items,
    object: (entries) => ({ members: entries.map(([, value]) => value) }),
  });

const pieces = ["ab", "cd", "123456", '"', "\\", ",", ":", "\n", "é", "-----BEGIN PRIVATE KEY-----"];
const word = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 4 });
const key = fc.oneof(word, fc.constantFrom("content", "data", "blob", "uri", "inputRequests", "requestState"));
const { object } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, word, fc.constantFrom(1234567, true, null), fc.array(tie("value")), tie("object")),
  object: fc.dictionary(key, tie("value"), { maxKeys: 4 }),
}));

test("masking never changes a message's structure, whichever part of its text is a secret", () => {
  const holds = fc.property(object, fc.nat(), fc.integer({ min: 6, max: 16 }), (value, at, length) => {
    const text = JSON.stringify(value);
    const secrets = new Secrets();
    secrets.add([text.slice(at % text.length, (at % text.length) + length)]);
    const masked = maskMessage(resultMasker(secrets, true), new Json(text));
    expect(() => masked.value).not.toThrow();
    expect(structure(masked.text)).toEqual(structure(text));
  });
  fc.assert(holds, { ...SEEDED, numRuns: 1000 });
});

const SECRETS = ["Zq81xT0kLm4Pw", 'x7Q"K9\\z2/Lp', "new-one-7Qz7k2", "é😀Qz7k2Lx9"];
const spelt = SECRETS.flatMap((secret) => [secret, JSON.stringify(secret), JSON.stringify(secret).replace("/", "\\/")]);
const tokens = [`ghp_${"a1B2c3".repeat(200)}`, `\n${"Q".repeat(39)}AIza${"b".repeat(35)}`, `task-${"1f".repeat(20)}`];
const near = ["\n", "\\", '"', " ", ",", "ew-one-7Qz7k2", "postgres", "DB_PASS", "=", "\\u0041"];
const filler = fc
  .tuple(fc.constantFrom("a", "a b", '","', "\n", "\\", "😀", "中 "), fc.nat(1500))
  .map(([unit, count]) => unit.repeat(count));
const longText = fc.string({ unit: fc.oneof(filler, fc.constantFrom(...spelt, ...tokens, ...near)), size: "medium" });

test("a long string is masked around its finds just as it would be whole, as text and as bytes", () => {
  const holds = fc.property(longText, longText, fc.integer({ min: 3, max: 4 }), (text, name, count) => {
    const secrets = new Secrets();
    secrets.add([...SECRETS.slice(0, count), "postgres"], new Map([["postgres", ["DB_PASS"]]]));
    const masker = resultMasker(secrets, true);
    const given = JSON.stringify({ DB_PASS: text, list: [{ [`${name}.`]: 1 }, name] });
    const skeleton = skeletonOf(Buffer.from(given));
    for (const message of [new Json(given), new Json(skeleton?.text ?? given, undefined, skeleton?.long)]) {
      expect(JSON.parse(Buffer.from(maskMessage(masker, message).text).toString())).toEqual({
        DB_PASS: masker.mask(text, "DB_PASS"),
        list: [{ [masker.mask(`${name}.`)]: 1 }, masker.mask(name)],
      });
    }
  });
  fc.assert(holds, { ...SEEDED, numRuns: 50 });
});
