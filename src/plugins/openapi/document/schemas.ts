// Translates a document's schemas into JSON Schema for a tool's input.
import { entriesOf, isObject, type JsonObject, listOf } from "../../../protocol/json.ts";
import { isPattern } from "../../../protocol/schema-flaws.ts";
import { HOLDS_LIST } from "../../../protocol/schema-keywords.ts";
import type { Encoding } from "../api.ts";
import { membersOf, partsOf, type References } from "./references.ts";

/** A translated schema, in which a `Link` stands for each `$ref`. */
interface Translated {
  schema: unknown;
  links: Link[];
}

/** Stands for a `$ref`. Each tool decides for itself whether to write the target in place or under `$defs`. */
class Link {
  readonly target: unknown;
  readonly name: string;
  /** The keywords that stand beside it. */
  readonly beside: JsonObject;

  constructor(target: unknown, name: string, beside: JsonObject) {
    this.target = target;
    this.name = name;
    this.beside = beside;
  }
}

const MAX_DEPTH = 64;
const ONE_SCHEMA = ["items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"];

const STRUCTURE = new Set([...ONE_SCHEMA, ...HOLDS_LIST, "properties", "required", "patternProperties", "$ref"]);

export class Schemas {
  #references: References;
  #translated = new Map<unknown, Translated>();

  constructor(references: References) {
    this.#references = references;
  }

  /** Each schema is translated once, however many operations use it. */
  translate(source: unknown): Translated {
    const known = this.#translated.get(source);
    if (known) return known;
    const links: Link[] = [];
    const translated = { schema: this.#schema(source, links, 0), links };
    this.#translated.set(source, translated);
    return translated;
  }

  /** The members that only responses have. One part of an `allOf` may require what another marks so. */
  #readOnly(source: JsonObject): string[] {
    if (!source.properties && !source.allOf) return [];
    const isReadOnly = (member: unknown): boolean =>
      isObject(member) &&
      (member.$ref || member.allOf ? partsOf(member, this.#references) : [member]).some(
        (part) => part.readOnly === true,
      );
    return membersOf(partsOf(source, this.#references)).flatMap(([name, member]) => (isReadOnly(member) ? name : []));
  }

  #schema(source: unknown, links: Link[], depth: number, inherited: string[] = []): unknown {
    if (!isObject(source)) return source === false ? false : {};
    if (depth > MAX_DEPTH) throw new Error(`a schema is nested more than ${MAX_DEPTH} deep`);
    const schema = plainKeywords(source);
    // Most schemas hold no other, and this saves looking for each keyword that could.
    if (schema.type !== "array" && !Object.keys(source).some((key) => STRUCTURE.has(key))) return schema;
    const inner = (part: unknown, readOnly?: string[]): unknown => this.#schema(part, links, depth + 1, readOnly);
    const readOnly = [...inherited, ...this.#readOnly(source)];

    const members = entriesOf(source.properties).filter(([name]) => !readOnly.includes(name));
    if (members.length > 0) schema.properties = Object.fromEntries(members.map(([name, one]) => [name, inner(one)]));
    const required = listOf(source.required).filter((name) => typeof name === "string" && !readOnly.includes(name));
    if (required.length > 0) schema.required = [...new Set(required)];
    const patterns = entriesOf(source.patternProperties).filter(([pattern]) => isPattern(pattern));
    if (patterns.length > 0) schema.patternProperties = Object.fromEntries(patterns.map(([k, one]) => [k, inner(one)]));
    for (const key of ONE_SCHEMA) if (isObject(source[key]) || source[key] === false) schema[key] = inner(source[key]);
    for (const key of HOLDS_LIST) {
      const parts = listOf(source[key]).map((part) => inner(part, key === "prefixItems" ? [] : readOnly));
      // With a discriminator the choices may overlap, and `oneOf` would refuse a value that fits two.
      if (parts.length > 0) schema[key === "oneOf" && source.discriminator && !source.anyOf ? "anyOf" : key] = parts;
    }
    // A validator of an older draft knows no `prefixItems`, and would hold every element to `items`.
    if (schema.prefixItems) delete schema.items;
    // Some models' APIs refuse an array without `items`.
    if (schema.type === "array") schema.items ??= {};

    let whole: unknown = schema;
    if (typeof source.$ref === "string") {
      // Throws if the references go round in a circle.
      this.#references.follow(source);
      const link = new Link(this.#references.target(source.$ref), source.$ref.replace(/.*[/#]/, ""), schema);
      links.push(link);
      whole = link;
    }
    const isComposed = whole !== schema || schema.allOf || schema.anyOf || schema.oneOf;
    return isNullable(source) && isComposed ? { anyOf: [whole, { type: "null" }] } : whole;
  }
}

const TYPES = new Set(["string", "number", "integer", "boolean", "object", "array", "null"]);
/** The formats that validators know, and that tell a model more than the type does. */
const FORMATS = /^(date|time|date-time|duration|email|hostname|ipv4|ipv6|uri|uri-reference|uuid|regex)$/;

/** A larger integer was rounded when the document was parsed, and would be listed wrongly. */
const isExact = (value: unknown): boolean => typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER;
const isBound = (value: unknown): value is number => typeof value === "number" && isExact(value);
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && Number(value) >= 0;
const isPositiveCount = (value: unknown): boolean => isCount(value) && value !== 0;
const isFilled = (value: unknown): boolean => typeof value === "string" && value !== "";

const KEPT = new Map<string, (value: unknown) => boolean>(
  Object.entries({
    description: isFilled,
    format: (value: unknown) => typeof value === "string" && FORMATS.test(value),
    pattern: isPattern,
    enum: (value: unknown) => Array.isArray(value) && value.length > 0 && value.every(isExact),
    const: isExact,
    default: (value: unknown) => value !== null && isExact(value),
    minimum: isBound,
    maximum: isBound,
    exclusiveMinimum: isBound,
    exclusiveMaximum: isBound,
    multipleOf: (value: unknown) => isBound(value) && value > 0,
    minLength: isPositiveCount,
    maxLength: isCount,
    minItems: isPositiveCount,
    maxItems: isCount,
    minProperties: isPositiveCount,
    maxProperties: isCount,
    uniqueItems: (value: unknown) => value === true,
    deprecated: (value: unknown) => value === true,
    contentEncoding: isFilled,
    contentMediaType: isFilled,
  }),
);

const isNullable = (schema: JsonObject): boolean => schema.nullable === true || schema["x-nullable"] === true;

/** Whether it stands for raw bytes, in the words of Swagger 2, OpenAPI 3.0 or 3.1. */
export const isBinary = ({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean =>
  type === "file" || format === "binary" || (type === undefined && isFilled(contentMediaType) && !contentEncoding);

/**
 * The encoding in which the API wants an upload. `format: byte` does not count: generators write it for any array of
 * bytes, which the API then takes raw.
 */
export function encodingOf(schema: JsonObject): Encoding | undefined {
  const named = isBinary(schema) ? undefined : (schema.contentEncoding ?? schema.format);
  return named === "base64" || named === "base64url" ? named : undefined;
}

export function typeOf(schema: JsonObject): string | string[] | undefined {
  // Nearly every schema has one plain type, and this saves building lists for it.
  if (typeof schema.type === "string" && TYPES.has(schema.type) && !isBinary(schema))
    return isNullable(schema) && schema.type !== "null" ? [schema.type, "null"] : schema.type;
  const named = [isBinary(schema) ? "string" : schema.type].flat().map(String);
  const types = new Set(named.filter((type) => TYPES.has(type)));
  if (types.size > 0 && isNullable(schema)) types.add("null");
  return types.size > 1 ? [...types] : [...types][0];
}

const NUMERIC = /^(min|max|exclusiveM|multipleOf)/;

/** A value as its type has it. Documents quote numbers, and YAML reads `enum: [1, true]` as other types than strings. */
function typed(value: unknown, type: unknown): unknown {
  if (type === "string") return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
  if (typeof value !== "string") return value;
  if (type === "boolean") return value === "true" || value === "false" ? value === "true" : value;
  const isNumeric = type === "number" || type === "integer";
  return isNumeric && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(value) ? Number(value) : value;
}

/** The default of a schema that has these parts. */
export const defaultOf = (parts: JsonObject[]): unknown =>
  parts.map((part) => plainKeywords(part).default).find((value) => value !== undefined);

function rename(schema: JsonObject, from: string, to: string): void {
  if (from in schema) schema[to] = schema[from];
  delete schema[from];
}

/**
 * The keywords of a schema that hold no other schema, as JSON Schema 2020-12 has them. Real documents get them wrong,
 * and a host's validator refuses a whole tool over one, so each is kept only if it is well formed.
 */
function plainKeywords(schema: JsonObject): JsonObject {
  const type = typeOf(schema);
  const kept: JsonObject = type ? { type } : {};
  for (const key in schema) {
    const ownType = NUMERIC.test(key) ? "number" : undefined;
    const value = typed(schema[key], key === "default" ? schema.type : ownType);
    if (KEPT.get(key)?.(value)) kept[key] = value;
  }
  if (Array.isArray(kept.enum)) {
    const values = kept.enum.map((value) => typed(value, schema.type));
    kept.enum = [...new Set(isNullable(schema) ? [...values, null] : values)];
  }
  // Before OpenAPI 3.1, these two were flags on `minimum` and `maximum`.
  if (schema.exclusiveMinimum === true) rename(kept, "minimum", "exclusiveMinimum");
  if (schema.exclusiveMaximum === true) rename(kept, "maximum", "exclusiveMaximum");
  if (isBinary(schema) || schema.format === "byte") kept.contentEncoding = "base64";
  return kept;
}

export interface Argument {
  name: string;
  /** Its own name, if `name` is a plainer one. */
  title?: string;
  /** As the document has it. */
  schema: unknown;
  description: string;
  isRequired: boolean;
}

/** A schema up to this long is always written in place, as a `$ref` to it would save nothing. */
const SHORT_CHARACTERS = 48;
/** A longer chain of references goes on under `$defs`, so that the text nests no deeper. */
const MAX_INLINED = 8;

/** The schemas that go under `$defs`, each with its name there. */
function sharedSchemas(roots: Link[], schemas: Schemas): Map<unknown, string> {
  const shared = new Map<unknown, string>();
  const [seen, names] = [new Set<unknown>(), new Set<string>()];
  const queue = roots.map((link) => ({ link, depth: 1 }));
  for (const { link, depth } of queue) {
    const { schema, links } = schemas.translate(link.target);
    const isRepeat = seen.has(link.target);
    seen.add(link.target);
    if (!isRepeat) for (const next of links) queue.push({ link: next, depth: depth + 1 });
    if (shared.has(link.target) || (!isRepeat && depth % MAX_INLINED !== 0)) continue;
    if (links.length === 0 && JSON.stringify(schema).length <= SHORT_CHARACTERS) continue;
    let name = link.name.replace(/[^\w.-]/g, "_") || "schema";
    while (names.has(name)) name += `_${names.size}`;
    names.add(name);
    shared.set(link.target, name);
  }
  return shared;
}

/** Joins a schema and the keywords beside its `$ref`: in one object if that means the same, else with `allOf`. */
function merge(schema: unknown, beside: JsonObject): unknown {
  if (!isObject(schema)) return schema;
  const clashes = (key: string): boolean => key !== "description" && key in schema && schema[key] !== beside[key];
  // `additionalProperties` sees only the properties beside it.
  const isClosed = (one: JsonObject, other: JsonObject): boolean => "additionalProperties" in one && !!other.properties;
  if (!Object.keys(beside).some(clashes) && !isClosed(schema, beside) && !isClosed(beside, schema)) {
    return { ...schema, ...beside };
  }
  return { ...beside, allOf: [schema, ...(Array.isArray(beside.allOf) ? beside.allOf : [])] };
}

/**
 * Writes a tool's input schema so that it stands alone. A schema that it uses once is written in place, and one that
 * it uses again goes under `$defs`. So schemas that refer to each other many times cannot blow up the text.
 */
export function inputSchema(given: Argument[], schemas: Schemas): JsonObject {
  const roots = given.flatMap(({ schema }) => schemas.translate(schema).links);
  const shared = sharedSchemas(roots, schemas);
  const writeMembers = (object: JsonObject): JsonObject =>
    Object.fromEntries(Object.entries(object).map(([key, value]) => [key, write(value)]));
  const write = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(write);
    if (!(value instanceof Link)) return isObject(value) ? writeMembers(value) : value;
    const name = shared.get(value.target);
    return merge(name ? { $ref: `#/$defs/${name}` } : writeSource(value.target), writeMembers(value.beside));
  };
  const writeSource = (source: unknown): unknown => {
    const { schema, links } = schemas.translate(source);
    return links.length === 0 ? schema : write(schema);
  };

  const properties = given.map(({ name, title, schema, description }) => [
    name,
    merge(writeSource(schema), { ...(title && { title }), ...(description && { description }) }),
  ]);
  const required = given.filter(({ isRequired }) => isRequired).map(({ name }) => name);
  const definitions = [...shared].map(([source, name]) => [name, writeSource(source)]);
  return {
    type: "object",
    properties: Object.fromEntries(properties),
    required: required.length > 0 ? required : undefined,
    $defs: definitions.length > 0 ? Object.fromEntries(definitions) : undefined,
  };
}
