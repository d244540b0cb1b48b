// The arguments of `switchboard call`: one JSON object, or `name=value` words, which every shell passes on alike.

import { itemSchemas, memberSchemas, type Shape, shapeOf } from "../pipeline/meant-arguments.ts";
import type { Definition } from "../protocol/definitions.ts";
import { dig, isObject, oneLine, quote, tryParse } from "../protocol/json.ts";

type Pair = [name: string, value: string];

const USAGE = `the arguments must be a JSON object or name=value words, such as city=Mumbai or "city=New York"`;

function hasType(value: unknown, { types }: Shape): boolean {
  if (Number.isInteger(value) && types.has("integer")) return true;
  return types.has(value === null ? "null" : Array.isArray(value) ? "array" : typeof value);
}

/** The JSON for the texts that were given under one name. A number keeps its digits, however many. */
function typedValue(texts: string[], shape: Shape, root: unknown, name: string): string {
  const [text = ""] = texts;
  const [value, { types }] = [tryParse(text), shape];
  const isUntyped = shape.isOpen || types.size === 0;
  if (texts.length === 1) {
    if (types.has("string") && !(Array.isArray(value) && types.has("array"))) return quote(text);
    if (value !== undefined && (isUntyped || hasType(value, shape))) return oneLine(text);
    if (isUntyped) return quote(text);
  }
  if (!isUntyped && !types.has("array")) {
    const hint = types.has("object") ? `; write ${name}.NAME=VALUE for each of its members` : "";
    throw new Error(
      texts.length > 1 ? `${name} is given twice` : `${name} must be of type ${[...types].join(" or ")}${hint}`,
    );
  }
  const items = shapeOf(itemSchemas(shape), root);
  // A list's items are never lists by implication, or a schema that refers to itself would nest them for ever.
  if (!hasType(value, items)) items.types.delete("array");
  return `[${texts.map((one) => typedValue([one], items, root, name))}]`;
}

/** A dot in a name leads into an object, or with a number into a list, unless the schema has that very name. */
function containerOf(pairs: Pair[], shape: Shape, root: unknown, above: string): string {
  const groups = new Map<string, { texts: string[]; inner: Pair[] }>();
  for (const [path, text] of pairs) {
    const isListed = shape.parts.some((part) => dig(part, "properties", path) !== undefined);
    const [name = "", rest] = isListed ? [path] : path.split(/\.(.*)/s);
    const group = groups.get(name) ?? { texts: [], inner: [] };
    groups.set(name, group);
    if (rest === undefined) group.texts.push(text);
    else group.inner.push([rest, text]);
  }
  const isList = shape.types.has("array") && !shape.types.has("object");
  const members = [...groups].map(([name, { texts, inner }], at) => {
    if (isList && name !== String(at)) throw new Error(`${above}${name} must be ${above}${at}, as that is a list`);
    if (texts.length > 0 && inner.length > 0) throw new Error(`${above}${name} is given both whole and in parts`);
    const own = shapeOf(isList ? itemSchemas(shape) : memberSchemas(shape, name), root);
    const json =
      inner.length > 0 ? containerOf(inner, own, root, `${above}${name}.`) : typedValue(texts, own, root, above + name);
    return isList ? json : `${quote(name)}:${json}`;
  });
  return isList ? `[${members}]` : `{${members}}`;
}

/** Checks the words' form at once. The function that it gives makes JSON of them, by the types in a tool's schema. */
export function readArguments(words: string[]): (tool: Definition | undefined) => string {
  const [first = ""] = words;
  if (words.length === 1 && isObject(tryParse(first))) return () => oneLine(first);
  const pairs = words.map((word): Pair => {
    const [, name, value = ""] = /^([^\s={][^=]*)=(.*)$/s.exec(word) ?? [];
    // The word is not repeated, as it may be a secret.
    if (name === undefined) throw new Error(USAGE);
    return [name, value];
  });
  return (tool) => {
    const schema = tool && dig(JSON.parse(tool.json.text), "inputSchema");
    return containerOf(pairs, shapeOf([schema], schema), schema, "");
  };
}
