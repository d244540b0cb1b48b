import fc from "fast-check";
import { expect, test } from "vitest";
import { readArguments } from "../../src/plugins/rules/arguments.ts";
import { compileCondition } from "../../src/plugins/rules/conditions.ts";
import { hostOf } from "../../src/plugins/rules/functions.ts";
import { checkAgainstSchema } from "../../src/plugins/rules/schema-check.ts";
import { isUnder } from "../../src/plugins/rules/under.ts";
import { Json } from "../../src/protocol/json.ts";
import { fromRoot, Lab } from "../fixtures/lab.ts";

const holds = (when, text) => compileCondition(when).holds({ args: readArguments(text, undefined) });

test("decoders that take the first key, take the last or ignore case all read what a rule read", () => {
  const NAMES = ["path", "task", "owner"];
  const SPELLINGS = [...NAMES, ...NAMES, "Path", "PATH", "p\\u0061th", "ta\u017fk", "tas\u212a", "Owner", "$typeName"];
  const { members } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom('"/a"', '"/b"', "1", "true", "null", '"\\",\\"path\\":\\""'),
      fc.array(tie("value"), { maxLength: 2 }).map((items) => `[${items.join(" , ")}]`),
      tie("members"),
    ),
    members: fc
      .array(fc.tuple(fc.constantFrom(...SPELLINGS), tie("value")), { maxLength: 3 })
      .map((pairs) => `{${pairs.map(([key, value]) => `"${key}" :${value}`).join(",")}}`),
  }));

  /** A parser of the test's own, which gives an object as its list of pairs. */
  function parse(text) {
    const tokens = text.match(/"(?:[^"\\]|\\.)*"|[{}[\]]|\w+/g);
    const read = () => {
      const token = tokens.shift();
      if (token !== "{" && token !== "[") return JSON.parse(token);
      const items = [];
      while (tokens[0] !== "}" && tokens[0] !== "]") items.push(token === "{" ? [read(), read()] : read());
      tokens.shift();
      return token === "{" ? { pairs: items } : items;
    };
    return read();
  }
  const decoders = [
    (pairs, name) => pairs.find(([key]) => key === name),
    (pairs, name) => pairs.findLast(([key]) => key === name),
    // Unicode's simple case folding, as in Go.
    (pairs, name) => pairs.findLast(([key]) => new RegExp(`^${name}$`, "iu").test(key)),
  ];
  /** All that a reader which knows NAMES finds in a value. */
  const reading = (value, member) => {
    if (Array.isArray(value)) return value.map((item) => reading(item, member));
    return value && typeof value === "object" ? NAMES.map((name) => reading(member(value, name), member)) : value;
  };

  const tally = { passed: 0, refused: 0 };
  const fixedOrNot = fc.constantFrom(undefined, { owner: '"acme"' });
  const property = fc.property(members, fixedOrNot, (text, fixed) => {
    let byRule: unknown;
    try {
      byRule = reading(readArguments(text, fixed), (map, name) => map.get(name));
    } catch (error) {
      expect(error.code).toBe("denied");
      tally.refused++;
      return;
    }
    tally.passed++;
    const sent = parse(fixed ? new Json(text).with(fixed).text : text);
    for (const find of decoders) expect(reading(sent, ({ pairs }, name) => find(pairs, name)?.[1])).toEqual(byRule);
  });
  fc.assert(property, { seed: 20_261_229, numRuns: 3000 });
  expect(Math.min(tally.passed, tally.refused)).toBeGreaterThan(500);
});

test("a condition reads JSON as it is, and fails rather than guess", () => {
  expect(holds("args.id == 9007199254740992", '{"id":9007199254740993}')).toBe(false);
  expect(holds("args.n == 3 && args.n > 2", '{"n":3e0}')).toBe(true);
  expect(holds("size(args.a) == 3 && args.a.size() == 3", '{"a":"a😀é"}')).toBe(true);
  expect(() => holds("true", `{"a":[${"1,".repeat(500_000)}1]}`)).toThrow("over 500,000");
  expect(holds("has(args.force)", "{}")).toBe(false);
  expect(holds('has(args.force) && "a" in args.b', '{"force":null,"b":{"a":null}}')).toBe(true);
  expect(holds('args.a == "x"', '{"a":{"$typeName":"google.protobuf.StringValue","value":"x"}}')).toBe(false);
  expect(() => holds("has(args.force)", '{"Force":true}')).toThrow('must be spelt "force"');
  expect(() => holds('"force" in args.a[0]', '{"a":[{"FORCE":true}]}')).toThrow('must be spelt "force"');
  expect(() => holds("args.a", '{"a":"yes"}')).toThrow("neither true nor false");
  for (const text of ['{"\\ud800":1,"\\ud801":2}', '{"ß":1,"ẞ":2}', '{"id":1,"İd":2}'])
    expect(() => holds("true", text)).toThrow("twice");
});

test("names and types are held to the schema, through references and unions", () => {
  const node = { type: "object", properties: { size: { type: "integer" }, next: { $ref: "#/$defs/link" } } };
  const schema = {
    type: "object",
    $defs: { link: { anyOf: [node, node, { type: "null" }] }, loop: { $ref: "#/$defs/loop" } },
    properties: {
      force: { type: "boolean" },
      mode: { enum: ["a", "b"] },
      paths: { type: "array", items: { type: "string" } },
      note: { type: "string", nullable: true },
      list: { $ref: "#/$defs/link" },
      loop: { $ref: "#/$defs/loop" },
      env: { additionalProperties: { type: "string" } },
      id: {},
      ID: {},
    },
    allOf: [{ properties: { more: { type: "number" } } }],
  };
  const check = (args) => () => checkAgainstSchema(readArguments(JSON.stringify(args), undefined), schema);
  const deep = Array.from({ length: 100 }).reduce((next) => ({ size: 1, next }), null);
  expect(check({ force: true, mode: "c", note: null, list: deep, loop: 1, ID: 1, other: [] })).not.toThrow();
  for (const [args, message] of [
    [{ force: "true" }, '"force" must be of type boolean'],
    [{ force: null }, "boolean"],
    [{ mode: ["a"] }, "type string"],
    [{ paths: '["/etc"]' }, "type array"],
    [{ paths: ["a", ["b"]] }, '"paths.1"'],
    [{ list: { next: { size: 1.5 } } }, '"list.next.size" must be of type integer'],
    [{ list: 1 }, "object or null"],
    [{ env: { A: 1 } }, '"env.A"'],
    [{ more: "1" }, "type number"],
    [{ Force: true }, 'spelt "force"'],
    [{ list: { SIZE: 1 } }, 'spelt "size"'],
  ])
    expect(check(args)).toThrow(message);
});

test("under and host go by what a server would make of the text", () => {
  const inside = ["/srv/notes", "/srv/notes/a", "/srv//notes/./a/../b", "/srv/notes/..a"];
  const outside = ["/srv/notes/..", "/srv/notes-old/a"];
  for (const path of ["srv/notes/a", "~/a", ""]) expect(() => isUnder(path, "/srv/notes")).toThrow("absolute");
  expect([...inside, ...outside].filter((path) => isUnder(path, "/srv/notes/"))).toEqual(inside);
  expect(isUnder("/a", "/")).toBe(true);
  expect(() => isUnder("/etc/x\0/../../srv/notes/a", "/srv/notes")).toThrow("null character");
  const urls = ["https://A.test.:8/b", "https://b.test@a.test", "ssh://A.test#@b.test"];
  expect(urls.map(hostOf)).toEqual(Array(3).fill("a.test"));
  for (const url of ["https://a.test\\@b.test", "https:a.test", "https://a.\ttest", "a.test", "file:///a"])
    expect(() => hostOf(url)).toThrow("plain URL");
});

test("a condition's compiled patterns are freed with it", async () => {
  const script = `
    const { RE2JS } = require("node:module").createRequire(${JSON.stringify(fromRoot("package.json"))})("@bufbuild/re2");
    const { compileCondition } = require(${JSON.stringify(fromRoot("dist/src/plugins/rules/conditions.js"))});
    const [compile, compiled] = [RE2JS.compile, []];
    RE2JS.compile = (pattern) => compiled[compiled.push(new WeakRef(compile.call(RE2JS, pattern))) - 1].deref();
    const [kept] = ["kept", "dropped", "also dropped"].map((word) => compileCondition(\`args.a.matches("\${word}")\`));
    setImmediate(() => {
      gc();
      console.log(JSON.stringify([typeof kept, ...compiled.map((one) => one.deref() !== undefined)]));
    });`;
  const child = new Lab().spawn(process.execPath, ["--expose-gc", "-e", script]);
  expect((await child.closed)[0], child.err).toBe(0);
  expect(JSON.parse(child.out)).toEqual(["object", true, false, false]);
});

test("a loop's variable named args, and a key with a dot, are not taken for another argument", () => {
  const args = readArguments('{"n":1,"none":null,"list":[{"n":2}],"a":{"b":3},"a.b":4}', undefined);
  const conditions = [
    "args.n == 1 && args.list.all(args, args.n == 2)",
    'args.a.b == 3 && args["a.b"] == 4',
    "args.none == null",
  ];
  for (const when of conditions) expect(compileCondition(when).holds({ args }, false), when).toBe(true);
});
