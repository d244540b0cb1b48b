import { atPointer, isObject, type JsonObject } from "./json.ts";
import { HOLDS_DEFINITIONS, HOLDS_LIST, HOLDS_MAP, HOLDS_ONE, schemasUnder } from "./schema-keywords.ts";

type Check = (value: unknown, schema: JsonObject) => boolean;

const TYPES = new Set<unknown>(["object", "array", "string", "number", "integer", "boolean", "null"]);
const KNOWN_DIALECT = /^https?:\/\/json-schema\.org\/(draft-0[67]|draft\/(2019-09|2020-12))\/schema#?$/;
const DIALECT_WITH_TUPLES = /draft-0[67]|2019-09/;
/** The base of a schema that has no `$id`. It is never fetched. */
const NO_BASE = "schema://root/";

const ANCHOR = /^[a-z_][\w.-]*$/i;
/** The validator has JSON Schema's own addresses already, and cannot write a URN that has no namespace. */
const UNUSABLE_ID = /^(https?:\/\/json-schema\.org\/|urn:[^:]*$)/i;
const HOLDS_DATA = new Set(["const", "default", "enum", "examples"]);

const isSchema = (value: unknown): boolean => isObject(value) || typeof value === "boolean";
const isText = (value: unknown): value is string => typeof value === "string";
const typesOf = ({ type }: JsonObject): unknown[] => (Array.isArray(type) ? type : type === undefined ? [] : [type]);

export function isPattern(value: unknown): boolean {
  try {
    return isText(value) && Boolean(new RegExp(value, "u"));
  } catch {
    return false;
  }
}

const each = (keywords: Iterable<string>, check: Check): [string, Check][] =>
  [...keywords].map((keyword) => [keyword, check]);
const bounds = (...names: string[]): string[] => names.flatMap((name) => [`min${name}`, `max${name}`]);

/** What each keyword's value must be. A later line replaces an earlier one. */
const CHECKS = new Map<string, Check>([
  ...each(HOLDS_ONE, isSchema),
  ...each(HOLDS_LIST, Array.isArray),
  ...each(
    [...HOLDS_MAP].filter((keyword) => !HOLDS_DEFINITIONS.has(keyword)),
    isObject,
  ),
  ...each(
    [
      ...bounds("imum", "Length", "Items", "Properties", "Contains"),
      "exclusiveMinimum",
      "exclusiveMaximum",
      "multipleOf",
    ],
    (value) => typeof value === "number",
  ),
  ...each(["$ref", "$id", "$schema", "format", "$anchor", "$dynamicAnchor"], isText),
  ...each(["$dynamicRef", "$recursiveRef"], (value) => isText(value) && value.startsWith("#")),
  ...each(
    ["formatMinimum", "formatMaximum", "formatExclusiveMinimum", "formatExclusiveMaximum"],
    (value, { format }) => isText(value) && /^(date|(iso-)?(date-)?time)$/.test(String(format)),
  ),
  ["type", (_, schema) => typesOf(schema).every((type) => TYPES.has(type))],
  [
    "nullable",
    (value, schema) =>
      typesOf(schema).length > 0 && (value === true || (value === false && !typesOf(schema).includes("null"))),
  ],
  ["enum", (value) => Array.isArray(value) && value.length > 0],
  ["required", (value) => Array.isArray(value) && value.every(isText)],
  ["dependentRequired", (value) => isObject(value) && Object.values(value).every(Array.isArray)],
  ...each(["uniqueItems", "$recursiveAnchor"], (value) => typeof value === "boolean"),
  ["items", (value) => isSchema(value) || Array.isArray(value)],
  ["pattern", isPattern],
  ["patternProperties", (value) => isObject(value) && Object.keys(value).every(isPattern)],
  // Draft 4's spelling of `$id`, and Ajv's own switch.
  ["id", () => false],
  ["$async", (value) => !value],
]);

/** Whether a keyword has a value that JSON Schema allows. Unknown keywords may have any. */
export const isSoundKeyword = (keyword: string, schema: JsonObject): boolean =>
  CHECKS.get(keyword)?.(schema[keyword], schema) ?? true;

const addressOf = (reference: string, base: string): string | undefined =>
  URL.parse(reference, base)?.href.replace(/#\/?$/, "");

/** What references can name, and the base that each schema's own references start from. */
class Addresses {
  readonly named = new Map<string | undefined, JsonObject>();
  #bases = new Map<unknown, string>();
  isAmbiguous = false;

  constructor(root: JsonObject) {
    this.named.set(NO_BASE, root);
    this.#collect(root, NO_BASE);
  }

  #collect(schema: unknown, outer: string): void {
    if (!isObject(schema)) return;
    const own = isText(schema.$id) ? addressOf(schema.$id, outer) : outer;
    const base = own?.split("#")[0] ?? outer;
    const anchors = [schema.$anchor, schema.$dynamicAnchor]
      .filter(isText)
      .map((anchor) => (ANCHOR.test(anchor) ? `${base}#${anchor}` : undefined));
    for (const name of isText(schema.$id) ? [own, ...anchors] : anchors) {
      this.isAmbiguous ||= name === undefined || UNUSABLE_ID.test(name) || (this.named.get(name) ?? schema) !== schema;
      this.named.set(name, schema);
    }
    this.#bases.set(schema, base);
    for (const keyword in schema) {
      const value = schema[keyword];
      if (typeof value !== "object" || HOLDS_DATA.has(keyword)) continue;
      // Ajv also looks for names under keywords that it does not know.
      const known = schemasUnder(keyword, value);
      for (const inner of known.length > 0 ? known : [value]) this.#collect(inner, base);
    }
  }

  /** What a schema's `$ref` points at. */
  follow(schema: JsonObject): unknown {
    const [reference, base] = [String(schema.$ref), this.#bases.get(schema) ?? NO_BASE];
    // Nearly all are pointers, which need no URL parser.
    const address = reference.startsWith("#/") && reference !== "#/" ? base + reference : addressOf(reference, base);
    const [resource, pointer] = address?.split("#") ?? [];
    return pointer?.startsWith("/") ? atPointer(this.named.get(resource), pointer) : this.named.get(address);
  }
}

/** The addresses that a schema claims for itself and its parts. */
export const declaredIds = (root: JsonObject): { id: string; isRoot: boolean }[] =>
  [...new Addresses(root).named].flatMap(([id, schema]) =>
    id === undefined || id.split("#")[0] === NO_BASE ? [] : { id, isRoot: schema === root },
  );

function referenceFlaw(schema: JsonObject, addresses: Addresses, ending: Set<unknown>): string | undefined {
  const chain = new Set<unknown>();
  for (let at: unknown = schema; isObject(at) && "$ref" in at && !ending.has(at); ) {
    if (chain.has(at)) return "a $ref leads back to itself";
    chain.add(at);
    if (/%(?![\da-f]{2})/i.test(String(at.$ref))) return "a $ref is no URI";
    at = addresses.follow(at);
    if (!isSchema(at)) return "a $ref points at no schema";
  }
  for (const link of chain) ending.add(link);
  return undefined;
}

/** Why an SDK client could not compile this schema, if it could not. Like them, it skips unused definitions. */
export function schemaFlaw(root: unknown): string | undefined {
  if (!isObject(root)) return "it is not an object";
  if ("$schema" in root && !KNOWN_DIALECT.test(String(root.$schema))) return "its $schema is an unknown dialect";
  const addresses = new Addresses(root);
  if (addresses.isAmbiguous) return "an $id or $anchor is malformed or used twice";
  const ending = new Set<unknown>();
  // A set's iterator also visits what is added on the way, once.
  const reached = new Set<unknown>([root]);
  for (const schema of reached) {
    if (!isSchema(schema)) return "something that is no schema stands in the place of one";
    if (!isObject(schema)) continue;
    for (const keyword in schema) {
      if (!isSoundKeyword(keyword, schema)) return `it has an invalid ${keyword}`;
      if (!HOLDS_DEFINITIONS.has(keyword))
        for (const inner of schemasUnder(keyword, schema[keyword])) reached.add(inner);
    }
    if (Array.isArray(schema.items) && !DIALECT_WITH_TUPLES.test(String(root.$schema))) return "its items is a list";
    if (!("$ref" in schema)) continue;
    const flaw = referenceFlaw(schema, addresses, ending);
    if (flaw) return flaw;
    reached.add(addresses.follow(schema));
  }
  return undefined;
}
