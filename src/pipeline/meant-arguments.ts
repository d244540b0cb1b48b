// Reads a tool's arguments as a model meant them. This comes before every stage, so that rules judge what is sent.

import { type Definition, listedName } from "../protocol/definitions.ts";
import { notCalled } from "../protocol/errors.ts";
import {
  atPointer,
  dig,
  elements,
  HOLDS_JSON_TEXT,
  isObject,
  type Json,
  type JsonObject,
  members,
  nestsDeeperThan,
  oneLine,
  quoteKey,
  tryParse,
} from "../protocol/json.ts";

/** No model writes more, and the memory for parsing it was not reserved. */
const MAX_TEXT = 2 ** 20;
/** No tool takes more, and each costs a look at the schema. */
const MAX_VALUES = 1000;
/** Each level reads its text again. */
const MAX_DEPTH = 8;

/** What some schemas say of a value, also through their `$ref`s and their parts. */
export interface Shape {
  parts: JsonObject[];
  types: Set<unknown>;
  /** Set if the value may be of any type, as with `anyOf: [{ type: "object" }, {}]`. */
  isOpen: boolean;
}

/** The value must fit one of `choices`. */
export function shapeOf(choices: unknown[], root: unknown): Shape {
  const shape: Shape = { parts: [], types: new Set(), isOpen: choices.length === 0 };
  /** For each part, whether a schema around it has settled the type. */
  const parts = new Map(choices.map((choice) => [choice, false]));
  for (const [part, isSettled] of parts) {
    if (!isObject(part)) {
      shape.isOpen ||= part !== false && !isSettled;
      continue;
    }
    shape.parts.push(part);
    const { type, $ref, properties, items, anyOf, oneOf, allOf, not } = part;
    const values = "const" in part ? [part.const] : [part.enum ?? []].flat();
    const own = [type ?? (properties ? "object" : items ? "array" : [])].flat();
    if (own.length === 0 && values.some((value) => typeof value === "string")) own.push("string");
    for (const one of own) shape.types.add(one);
    const target = typeof $ref === "string" && $ref.startsWith("#") ? atPointer(root, $ref.slice(1)) : undefined;
    const [either, all] = [[anyOf ?? [], oneOf ?? []].flat(), [target ?? [], allOf ?? []].flat()];
    const isTyped = isSettled || own.length > 0 || values.length > 0 || not !== undefined;
    shape.isOpen ||= !isTyped && either.length + all.length === 0;
    for (const inner of either) if (!parts.has(inner)) parts.set(inner, isTyped);
    // Of the schemas that must all hold, one may only add a description.
    for (const inner of all) if (!parts.has(inner)) parts.set(inner, isTyped || all.length > 1);
  }
  return shape;
}

export function memberSchemas({ parts }: Shape, key: string): unknown[] {
  const others = ({ patternProperties, additionalProperties }: JsonObject): unknown =>
    patternProperties ? true : isObject(additionalProperties) ? additionalProperties : undefined;
  return parts.flatMap((part) => dig(part, "properties", key) ?? others(part) ?? []);
}

export const itemSchemas = ({ parts }: Shape): unknown[] =>
  parts.flatMap(({ items, prefixItems }) => (prefixItems || Array.isArray(items) ? true : (items ?? [])));

/**
 * Gives `args` with two things mended. An object or array that came as JSON text is parsed, where the schema takes that
 * and no string. An argument that is listed under a plainer name, with its own as the `title`, gets the listed one.
 */
export function meantArguments(args: Json, tool: Definition, nesting: number): Json {
  const schema = dig(JSON.parse(tool.json.text), "inputSchema");
  let [room, looks] = [MAX_TEXT, MAX_VALUES];

  function parsed(json: string, { types, isOpen }: Shape, depth: number, isJsonArgument: boolean): string {
    if (types.has("string") || (isOpen && !isJsonArgument)) return json;
    const text: string = JSON.parse(json).trim();
    const type = text[0] === "{" ? "object" : text[0] === "[" ? "array" : undefined;
    const isExpected = (types.has(type) && !isOpen) || (isJsonArgument && (isOpen || types.size === 0));
    if (!type || !isExpected || text.length > room) return json;
    room -= text.length;
    return !nestsDeeperThan(text, nesting - depth) && tryParse(text) !== undefined
      ? oneLine(text.toWellFormed())
      : json;
  }

  function mended(given: string, schemas: unknown[], depth: number, isJsonArgument = false): string {
    const mayHoldText = (json: string): boolean => json.length <= 2 * MAX_TEXT && HOLDS_JSON_TEXT.test(json);
    if (depth > MAX_DEPTH || !mayHoldText(given) || looks-- <= 0) return given;
    const shape = shapeOf(schemas, schema);
    const json = given[0] === '"' ? parsed(given, shape, depth, isJsonArgument) : given;
    if (json[0] === '"' || shape.parts.length === 0 || json.length > MAX_TEXT || !mayHoldText(json)) return json;
    const isList = json[0] === "[";
    const before = isList ? elements(json).map((item) => ["", item] as const) : [...members(json)];
    const ofItems = itemSchemas(shape);
    const after = before.map(([key, item]) => mended(item, isList ? ofItems : memberSchemas(shape, key), depth + 1));
    if (before.every(([, item], at) => item === after[at])) return json;
    return isList ? `[${after}]` : `{${before.map(([key], at) => `${quoteKey(key)}:${after[at]}`)}}`;
  }

  const whole = shapeOf([schema], schema);
  const changes = new Map<string, string | undefined>();
  for (const [given, json] of [...args.members].slice(0, MAX_VALUES)) {
    const name = listedName(given, schema);
    if (name !== given) {
      if (args.members.has(name)) throw notCalled(`${given} and ${name} are one argument; give only ${name}`);
      changes.set(given, undefined);
    }
    const meant = mended(json, memberSchemas(whole, name), 0, tool.jsonArgument === name);
    if (name !== given || meant !== json) changes.set(name, meant);
  }
  return changes.size === 0 ? args : args.with(Object.fromEntries(changes));
}
