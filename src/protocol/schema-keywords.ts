// Where a JSON Schema holds other schemas.
import { isObject, type JsonObject } from "./json.ts";

export const HOLDS_ONE = new Set([
  "items",
  "additionalItems",
  "additionalProperties",
  "unevaluatedItems",
  "unevaluatedProperties",
  "contains",
  "propertyNames",
  "not",
  "if",
  "then",
  "else",
]);
export const HOLDS_LIST = new Set(["allOf", "anyOf", "oneOf", "prefixItems"]);
export const HOLDS_DEFINITIONS = new Set(["$defs", "definitions"]);
export const HOLDS_MAP = new Set([
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
  ...HOLDS_DEFINITIONS,
]);

/** What stands as a schema under one keyword, be it sound or not. */
export function schemasUnder(keyword: string, value: unknown): unknown[] {
  if (HOLDS_LIST.has(keyword) || keyword === "items") return Array.isArray(value) ? value : [value];
  if (HOLDS_ONE.has(keyword)) return [value];
  if (!HOLDS_MAP.has(keyword) || !isObject(value)) return [];
  // A dependency may also be a list of names.
  return Object.values(value).filter((member) => keyword !== "dependencies" || !Array.isArray(member));
}

/** A schema and every schema object within it. */
export function allSchemas(schema: unknown, found: JsonObject[] = []): JsonObject[] {
  if (!isObject(schema)) return found;
  found.push(schema);
  for (const keyword in schema) for (const inner of schemasUnder(keyword, schema[keyword])) allSchemas(inner, found);
  return found;
}
