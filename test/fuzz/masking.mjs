// Masking hides each secret however JSON spells it, and changes nothing but strings.
import { deepStrictEqual as equal, ok } from "node:assert";
import { Json } from "../../dist/src/protocol/json.js";
import { maskJson, maskMessage, recordMasker, resultMasker } from "../../dist/src/secrets/mask.js";
import { maskStart, maskText } from "../../dist/src/secrets/mask-text.js";
import { secretsInArguments, secretsInText, secretsInValue } from "../../dist/src/secrets/patterns.js";
import { Secrets, StringSet } from "../../dist/src/secrets/secrets.js";
import { AWKWARD } from "./random.mjs";

const SECRETS = ["Zq81xT0kLm4Pw", 'x7Q","b":"K9z2Lp', "pa/ss\\w0rd+Xy9=", "é中😀Qz7k2Lx9", "9007199254740993"];
const TOKEN = `ghp_${"a1B2c3".repeat(6)}`;
const KEY = [
  "-----BEGIN PRIVATE KEY-----",
  "-----END PRIVATE KEY-----",
  "\n",
  "\\n",
  "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
];
const PIECES = [...SECRETS, TOKEN, ...KEY, "Zq81x", "sk-", "xoxb-1", "blob", "content", "value", " "];

const secrets = new Secrets();
secrets.add(SECRETS);

/** The value without its strings' content. Members are sorted, as a key that looks like an index changes their order. */
function shapeOf(value) {
  if (Array.isArray(value)) return `[${value.map(shapeOf)}]`;
  if (typeof value === "object" && value) return `{${Object.values(value).map(shapeOf).sort()}}`;
  return typeof value === "string" ? '""' : String(value);
}

function stringsOf(value) {
  if (typeof value === "object" && value)
    return Object.entries(value).flatMap(([key, item]) => [key, ...stringsOf(item)]);
  return typeof value === "string" ? [value] : [];
}

const checkHidden = (text) =>
  ok(!SECRETS.some((secret) => text.includes(secret)) && !text.includes(TOKEN), `${text} is left`);

export const maskedJson = {
  generate: (random) => ({ text: random.object(3, PIECES), isBytes: random.oneIn(3) }),
  check({ text, isBytes }) {
    const message = new Json(isBytes ? Buffer.from(text) : text);
    for (const masked of [
      maskJson(recordMasker(secrets), text),
      maskMessage(resultMasker(secrets, true), message).text,
    ]) {
      const value = JSON.parse(masked);
      equal(shapeOf(value), shapeOf(JSON.parse(text)));
      for (const string of stringsOf(value)) checkHidden(string);
    }
  },
};

export const maskedText = {
  generate: (random) => ({ text: random.pumped(PIECES, 100_000), cutAt: random.below(60) }),
  check({ text, cutAt }) {
    const masked = maskText(secrets, text);
    checkHidden(masked);
    checkHidden(maskStart(secrets, text, cutAt));
    checkHidden(resultMasker(secrets, true).mask(text));
  },
};

/** The sampling search finds what a plain one does. */
export const stringSets = {
  generate(random) {
    const strings = random.several(4, () => random.text([..."ab"], 14).padEnd(4, "a"));
    return { strings, text: random.text([...strings, ..."ab"], 10) };
  },
  check({ strings, text }) {
    const isCovered = (at) =>
      strings.some((one) => text.slice(Math.max(0, at - one.length + 1), at + one.length).includes(one));
    const left = text.split("").filter((_, at) => !isCovered(at));
    equal(new StringSet(strings).replaceIn(text, ""), left.join(""));
  },
};

const SETTING = [
  "https://",
  "://",
  "user",
  ":",
  "@",
  "/",
  "token",
  "--",
  "=",
  "Bearer ",
  ";",
  "aB3c",
  TOKEN,
  ...AWKWARD,
];

export const secretPatterns = {
  generate: (random) => random.pumped(SETTING, 4000),
  check(text) {
    secretsInArguments(text.split(" "));
    ok(text === "" || secretsInValue("TOKEN", text).includes(text), "a named secret is missed");
    // Only JSON may spell a secret in another way than it is given.
    for (const secret of secretsInText(text))
      ok(text.includes(secret) || /^\s*[[{]/.test(text), `${secret} is not in it`);
  },
};
