import { expect, test } from "vitest";
import { toParameters } from "../../src/agent/parameters.ts";

const string = { type: "string" };
const object = (properties, more) => ({ type: "object", properties, ...more });

test("a sound schema passes unchanged, even with properties named like keywords", () => {
  const properties = { type: string, items: { type: "array", items: string }, required: { enum: [1, null] } };
  const schema = object(properties, { required: ["type"], additionalProperties: false });
  expect(toParameters(schema)).toEqual(schema);
});

test("a root's choices become one object that requires only what all of them do", () => {
  const choice = (kind, name) => object({ kind: { const: kind }, [name]: string }, { required: ["kind", name] });
  expect(toParameters({ oneOf: [choice("a", "id"), choice("b", "url")] })).toEqual(
    object({ kind: { anyOf: [{ const: "a" }, { const: "b" }] }, id: string, url: string }, { required: ["kind"] }),
  );
});

test("a root's references and allOf are merged, even when they form a loop", () => {
  const $defs = { Base: object({ id: string }, { required: ["id"], allOf: [{ $ref: "#" }] }) };
  const parameters = toParameters({ $defs, $ref: "#/$defs/Base", allOf: [object({ name: string })] });
  expect(parameters).toMatchObject(object({ id: string, name: string }, { required: ["id"] }));
  expect(Object.keys(parameters).toSorted()).toEqual(["$defs", "properties", "required", "type"]);
});

test.each([
  [{ type: ["array", "null"] }, { type: ["array", "null"], items: {} }],
  [{ anyOf: [{ type: "array" }] }, { anyOf: [{ type: "array", items: {} }] }],
  [
    { type: "array", items: [string] },
    { type: "array", items: { anyOf: [string] } },
  ],
  [{ type: "string", required: true, description: null }, string],
  [{ type: "object", required: ["ghost"] }, object({})],
  [{ type: "any" }, {}],
  [{ $ref: "#/$defs/Missing" }, {}],
  [true, {}],
])("the property %j becomes %j", (odd, repaired) => {
  expect(toParameters(object({ odd }))).toEqual(object({ odd: repaired }));
});
