import { expect, test } from "vitest";
import { readArguments } from "../../src/cli/call-arguments.ts";
import { Json } from "../../src/protocol/json.ts";
import { Lab } from "../fixtures/lab.ts";

const [text, integer] = [{ type: "string" }, { type: "integer" }];
const inputSchema = {
  type: "object",
  properties: {
    zip: text,
    id: integer,
    on: { anyOf: [{ type: "boolean" }, { type: "null" }] },
    level: { enum: [1, 2] },
    tags: { type: "array", items: text },
    body: { $ref: "#/$defs/body" },
    lines: { type: "array", items: { $ref: "#/$defs/body" } },
    "page.size": integer,
  },
  $defs: { body: { type: "object", properties: { title: text, count: integer } } },
};
const read = (...words) => readArguments(words)({ json: Json.of({ inputSchema }) });

test.each([
  [[], "{}"],
  [['{"zip": 1}'], '{"zip": 1}'],
  [
    ["zip=12345", "id=9007199254740993", "on=true", "level=2"],
    '{"zip":"12345","id":9007199254740993,"on":true,"level":2}',
  ],
  [["zip=", "other=a=b", "more=7"], '{"zip":"","other":"a=b","more":7}'],
  [["tags=1"], '{"tags":["1"]}'],
  [["tags=a", "tags=b"], '{"tags":["a","b"]}'],
  [["tags=[]"], '{"tags":[]}'],
  [["body.title=1", "body.count=1", "page.size=5"], '{"body":{"title":"1","count":1},"page.size":5}'],
  [["lines.0.title=1", "lines.1.count=2"], '{"lines":[{"title":"1"},{"count":2}]}'],
])("the words %j are the arguments %s", (words, json) => {
  expect(read(...words)).toBe(json);
});

test.each([
  [["id=1.5"], "id must be of type integer"],
  [["body.count=many"], "body.count must be of type integer"],
  [["body={title:a}"], "write body.NAME=VALUE"],
  [["zip=1", "zip=2"], "zip is given twice"],
  [["body={}", "body.title=a"], "both whole and in parts"],
  [["lines.1.title=a"], "must be lines.0"],
  [["{zip:a=b}"], "name=value"],
  [["zip=New", "York"], "name=value"],
])("the words %j are refused with: %s", (words, why) => {
  expect(() => read(...words)).toThrow(why);
});

test("`call` types its words by the schema that the server lists", async () => {
  const lab = new Lab();
  lab.write({ servers: { a: lab.puppet("a", { tools: [{ name: "act", inputSchema }] }) } });
  const { out } = await lab.run(["call", "a__act", "zip=1", "id=1"]);
  expect(JSON.parse(out).args).toEqual({ zip: "1", id: 1 });
});
