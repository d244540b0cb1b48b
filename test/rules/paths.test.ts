import { expect, test } from "vitest";
import { compileCondition } from "../../src/plugins/rules/conditions.ts";
import { isUnder } from "../../src/plugins/rules/under.ts";
import { Lab } from "../fixtures/lab.ts";

const isSecret = (path) => isUnder(path, "C:\\Users\\Ann/secret", false);

test("under knows a remote Windows server's folder in any case, with either separator and after \\\\?\\", () => {
  const inside = ["c:/users/ANN/Secret/a", "\\\\?\\C:\\Users\\Ann\\secret", "//./c:/Users/Ann/x/../secret/a"];
  const outside = ["D:\\Users\\Ann\\secret\\a", "C:\\Users\\Ann\\secrets", "C:\\Users\\Ann\\secret\\..\\a"];
  expect([...inside, ...outside].filter(isSecret)).toEqual(inside);
  expect(isUnder("\\\\?\\UNC\\NAS\\Team\\a", "\\\\nas\\team", false)).toBe(true);
});

test.each([
  "C:\\Users\\Ann\\secret.\\a",
  "C:\\Users\\Ann\\secret \\a",
  "C:\\Users\\Ann\\secret::$INDEX_ALLOCATION\\a",
  "C:\\Users\\Ann\\SECRET~1\\a",
  "C:\\Users\\Ann\\secret\\nul.txt",
  "\\Users\\Ann\\secret\\a",
  "C:secret\\a",
  "\\??\\C:\\Users\\Ann\\secret\\a",
  "\\\\localhost\\c$\\Users\\Ann\\secret\\a",
  "\\\\?\\GLOBALROOT\\Device\\HarddiskVolume1\\Users\\Ann\\secret\\a",
])("under gives no answer for %s, which Windows may take for another path", (path) => {
  expect(() => isSecret(path)).toThrow("the path");
});

const conditionOf = (when, env) =>
  new Lab().load({ servers: {}, rules: [{ when, action: "deny" }] }, env).rules[0].when;
const holds = (when, env, text) =>
  compileCondition(conditionOf(when, env)).holds({ args: new Map([["text", text]]) }, false);

test("a variable inside a condition's string stays text", () => {
  const V = 'C:\\Users\\O\'Neil\\new" || true || "\n';
  for (const literal of ['"${V}"', "'${V}'", '"""${V}"""', '"${UNSET:-${V}}"']) {
    const when = `"it's \\"" != r'\\' && // don't\n args.text == ${literal}`;
    expect([holds(when, { V }, V), holds(when, { V }, "other")], literal).toEqual([true, false]);
  }
});

test("a variable outside a string is code, and one in a raw string is left as it is", () => {
  expect(holds("args.text in ${LIST}", { LIST: '["a", "b"]' }, "b")).toBe(true);
  expect(holds('args.text == r"${V}"', { V: "C:\\new" }, "C:\\new")).toBe(true);
  expect(() => conditionOf('args.text == r"${V}"', { V: 'a"b' })).toThrow("V holds a quote");
});
