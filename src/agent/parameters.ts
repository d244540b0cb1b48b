import { atPointer, entriesOf, isObject, type JsonObject, listOf } from "../protocol/json.ts";

const TYPES: unknown[] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const COMBINERS = ["allOf", "anyOf", "oneOf"];
const SCHEMA_LISTS = [...COMBINERS, "prefixItems"];
const SCHEMA_MAPS = ["properties", "patternProperties", "$defs", "definitions"];
const REFUSED_AT_ROOT = [...COMBINERS, "$ref", "enum", "const", "not", "if", "then", "else"];
const MAX_DEPTH = 32;

/**
 * Turns a tool's input schema into one that model APIs accept. It may allow more than the original does:
 * the server still checks the arguments, and its complaint goes back to the model.
 */
export function toParameters(inputSchema: unknown): JsonObject {
  const root = isObject(inputSchema) ? inputSchema : {};
  const flat = flatten(root, root, new Set());
  for (const keyword of REFUSED_AT_ROOT) delete flat[keyword];
  return repair({ ...flat, type: "object" }, flat, 0);
}

/** Gathers the properties of a root's `$ref` and branches, since a root must list them itself. */
function flatten(schema: unknown, root: JsonObject, visiting: Set<unknown>): JsonObject {
  if (!isObject(schema) || visiting.has(schema) || visiting.size > MAX_DEPTH) return {};
  const parts = (schemas: unknown[]): JsonObject[] =>
    schemas.map((part) => flatten(part, root, new Set(visiting).add(schema)));
  const always = [schema, ...parts([resolve(schema.$ref, root), ...listOf(schema.allOf)])];
  const choices = parts([...listOf(schema.anyOf), ...listOf(schema.oneOf)]);

  const variants = new Map<string, Map<string, unknown>>();
  for (const { properties } of [...always, ...choices]) {
    for (const [name, property] of entriesOf(properties)) {
      variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(property), property));
    }
  }
  const properties = Object.fromEntries(
    [...variants].map(([name, forms]) => [
      name,
      forms.size > 1 ? { anyOf: [...forms.values()] } : [...forms.values()][0],
    ]),
  );
  const inEveryChoice = listOf(choices[0]?.required).filter((name) =>
    choices.every((choice) => listOf(choice.required).includes(name)),
  );
  const required = [...new Set([...always.flatMap((part) => listOf(part.required)), ...inEveryChoice])];
  return { ...schema, properties, required };
}

function repair(schema: unknown, root: JsonObject, depth: number): JsonObject {
  if (!isObject(schema) || depth > MAX_DEPTH) return {};
  const child = (value: unknown): JsonObject => repair(value, root, depth + 1);
  const { $schema, $id, type, items, required, ...fixed } = schema;

  for (const [keyword, value] of Object.entries(fixed)) {
    if (SCHEMA_MAPS.includes(keyword)) {
      fixed[keyword] = Object.fromEntries(entriesOf(value).map(([name, member]) => [name, child(member)]));
    } else if (SCHEMA_LISTS.includes(keyword)) {
      if (listOf(value).length > 0) fixed[keyword] = listOf(value).map(child);
      else delete fixed[keyword];
    } else if (keyword === "additionalProperties" && isObject(value)) fixed[keyword] = child(value);
    else if (keyword === "$ref" && resolve(value, root) === undefined) delete fixed[keyword];
    else if (value === null && keyword !== "const") delete fixed[keyword];
  }

  const types = [type].flat().filter((name) => TYPES.includes(name));
  if (types.length > 0) fixed.type = types.length > 1 ? types : types[0];
  if (types.includes("array") || items !== undefined) {
    // A list of schemas is the older drafts' tuple.
    fixed.items = child(Array.isArray(items) ? { anyOf: items } : items);
  }
  if (types.includes("object")) fixed.properties ??= {};
  const declared = Object.keys(fixed.properties ?? {});
  const names = declared.filter((name) => listOf(required).includes(name));
  if (names.length > 0) fixed.required = names;
  return fixed;
}

/** Follows a reference within the schema. No API fetches any other kind. */
const resolve = (reference: unknown, root: JsonObject): unknown =>
  typeof reference === "string" && /^#(\/|$)/.test(reference) ? atPointer(root, reference) : undefined;
