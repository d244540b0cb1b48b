// Reads the parts of one operation: its parameters, its request body and its responses.

import { ARGUMENT_NAME } from "../../../protocol/definitions.ts";
import { dig, entriesOf, isObject, type JsonObject, listOf } from "../../../protocol/json.ts";
import {
  type Body,
  BYTES,
  baseType,
  type Configured,
  type Field,
  FORM,
  isJson,
  isSendable,
  isText,
  JSON_PATCH,
  MULTIPART,
  type Parameter,
  type Place,
  type Serialization,
} from "../api.ts";
import { membersOf, partsOf, type References, textOf } from "./references.ts";
import { type Argument, defaultOf, encodingOf, isBinary, typeOf } from "./schemas.ts";

const PLACES: Place[] = ["path", "query", "header", "cookie"];
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
/** Headers that OpenAPI says to ignore, that frame or route a request, or that would turn a read into a write. */
const RESERVED_HEADER =
  /^(accept|accept-encoding|authorization|content-(type|length)|host|connection|keep-alive|transfer-encoding|te|trailer|upgrade|expect|proxy-.*|forwarded|x-forwarded-host|x-(original|rewrite)-url|x-(http-)?method(-override)?)$/;

/** A path's parameters and then its operation's, which replace those of the same name and place. */
export function mergeParameters(lists: unknown[], references: References): JsonObject[] {
  const merged = new Map<string, JsonObject>();
  for (const list of lists) {
    if (list !== undefined && list !== null && !Array.isArray(list)) throw new Error("parameters: expected a list");
    for (const parameter of (list ?? []).map((one: unknown) => references.follow(one))) {
      const name = String(parameter.name ?? "");
      if (name === "" && parameter.in !== "body") throw new Error("a parameter has no name");
      merged.set(`${parameter.in} ${parameter.in === "header" ? name.toLowerCase() : name}`, parameter);
    }
  }
  return [...merged.values()];
}

function readSerialization({ style, explode, allowReserved }: JsonObject, usualStyle: string): Serialization {
  const chosen = textOf(style) || usualStyle;
  return {
    style: chosen,
    explode: typeof explode === "boolean" ? explode : chosen === "form" || chosen === "cookie",
    allowReserved: allowReserved === true,
  };
}

function isOffered(name: string, place: Place, configured: Configured): boolean {
  if (place === "path") return true;
  if (place !== "header") return !configured[place].includes(name);
  if (!HEADER_NAME.test(name)) throw new Error(`parameter ${name}: no header can have this name`);
  // Some servers read `_` as `-`.
  const plain = (header: string): string => header.toLowerCase().replaceAll("_", "-");
  return !RESERVED_HEADER.test(plain(name)) && !configured.header.map(plain).includes(plain(name));
}

/** One for each `{name}` in the path. Documents forget to declare some, and declare others that the path lacks. */
function pathParameters(path: string, declared: JsonObject[]): JsonObject[] {
  const names = new Set([...path.matchAll(/\{([^{}]+)\}/g)].map(([, name]) => name));
  return [...names].map((name) => {
    const given = declared.find((one) => one.in === "path" && String(one.name) === name);
    return given ?? { name, in: "path", schema: { type: "string" } };
  });
}

const OPERATORS: Record<string, string> = { "<": "lt", ">": "gt", "<=": "lte", ">=": "gte", "!=": "ne", "!": "not" };

/** A name that models' APIs take, and that is not among `names`: `filter[state]` gives `filter_state`, and `Sent<` `Sent_lt`. */
function plainName(name: string, names: string[]): string {
  const spelt = name
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[<>!]=?/g, (sign) => `_${OPERATORS[sign]}_`);
  const stem =
    spelt
      .replace(/[^A-Za-z\d.-]+/g, "_")
      .replace(/^_|_$/g, "")
      .slice(0, 60) || "parameter";
  let plain = stem;
  for (let n = 2; names.includes(plain); n++) plain = `${stem}_${n}`;
  return plain;
}

/** The parameters that a call may set, each with its argument. `taken` are the names of the tool's other arguments. */
export function readParameters(
  declared: JsonObject[],
  path: string,
  configured: Configured,
  taken: string[],
  references: References,
): { parameter: Parameter; argument: Argument }[] {
  const sources = [...pathParameters(path, declared), ...declared.filter((one) => one.in !== "path")];
  const offered = sources.flatMap((source) => {
    const name = String(source.name);
    const place = source.in === "querystring" ? "query" : PLACES.find((one) => one === source.in);
    if (!place) throw new Error(`parameter ${name}: \`in\` must be one of ${PLACES.join(", ")}`);
    return isOffered(name, place, configured) ? [{ source, name, place }] : [];
  });

  const names = [...taken, ...offered.map(({ name }) => name)];
  return offered.map(({ source, name, place }) => {
    // Names that clash get their place in front, as in `path_id` and `query_id`.
    let argument = name;
    if (names.indexOf(name) !== names.lastIndexOf(name)) {
      while (names.includes(argument)) argument = `${place}_${argument}`;
      names.push(argument);
    }
    const title = ARGUMENT_NAME.test(argument) ? undefined : argument;
    if (title) {
      argument = plainName(title, names);
      names.push(argument);
    }
    const [mediaType = "", media] = entriesOf(source.content)[0] ?? [];
    const schema = source.schema ?? references.follow(media).schema;
    const isRequired = place === "path" || source.required === true;
    // An API applies the default of an optional parameter itself. A header, such as its version, it often demands anyway.
    const usual = isRequired || place === "header" ? defaultOf(partsOf(schema, references)) : undefined;
    const fallback = usual === undefined || usual === "" ? undefined : JSON.stringify(usual);
    const [isWhole, isMultiSegment] = [source.in === "querystring", source["x-multi-segment"] === true];
    const serialization = isJson(mediaType)
      ? { style: "json", explode: false }
      : readSerialization(source, place === "query" || place === "cookie" ? "form" : "simple");
    return {
      parameter: { name, place, argument, fallback, ...serialization, isWhole, isMultiSegment },
      argument: {
        name: argument,
        title,
        schema,
        description: textOf(source.description),
        isRequired: isRequired && fallback === undefined,
      },
    };
  });
}

/** One of the media types that an operation takes. */
interface Offer {
  body: Body;
  /** Its schema as the document has it, and with any `$ref` followed. */
  written: unknown;
  schema: JsonObject;
  hasFiles: boolean;
}

/** Of several media types, the first in this order is sent. `files` is multipart with files. */
const PREFERENCE = ["json", "files", "form", "multipart", "text", "binary"];
/** What is sent where the document names only a range, such as `image/*`. */
const USUAL_TYPES = { json: "application/json", form: FORM, multipart: MULTIPART, text: "text/plain", binary: BYTES };
const COMPOSITIONS = ["allOf", "oneOf", "anyOf"];
const FILE_ADVICE = 'A file is base64, which may follow its name and a colon: "a.txt:aGk=".';

const isFile = (schema: JsonObject): boolean =>
  isBinary(schema) || (typeof schema.contentMediaType === "string" && !isText(schema.contentMediaType));

function kindOf(mediaType: string, schema: JsonObject): Body["kind"] {
  const type = baseType(mediaType);
  if (type === FORM) return "form";
  if (type.startsWith("multipart/")) return "multipart";
  if (isJson(type)) return "json";
  if (isBinary(schema)) return "binary";
  if (type === "*/*" && Object.keys(schema).length > 0) return schema.type === "string" ? "text" : "json";
  return isText(type) ? "text" : "binary";
}

function readFields({ schema, encoding }: JsonObject, references: References): Map<string, Field> {
  const fields = new Map<string, Field>();
  for (const [name, given] of entriesOf(encoding)) {
    if (!isObject(given)) continue;
    const fileTypes = textOf(given.contentType).split(/\s*,\s*/);
    const [mediaType = ""] = fileTypes;
    fields.set(name, {
      serialization: "style" in given || "explode" in given ? readSerialization(given, "form") : undefined,
      mediaType: isSendable(mediaType) ? mediaType : undefined,
      fileTypes: mediaType ? fileTypes : undefined,
    });
  }
  for (const [name, member] of membersOf(partsOf(schema, references, COMPOSITIONS))) {
    const parts = partsOf(member, references, COMPOSITIONS);
    const file = parts.find(isFile) ?? parts.map(({ items }) => references.follow(items)).find(isFile);
    // Some documents, such as Stripe's, give an upload as a plain string, and only its name tells.
    const isBare = name === "file" && parts[0]?.type === "string" && !parts[0].format && !parts[0].contentMediaType;
    if (file || isBare)
      fields.set(name, { ...fields.get(name), isFile: true, encoding: encodingOf(file ?? parts[0] ?? {}) });
  }
  return fields;
}

function readOffer(mediaType: string, given: unknown, references: References): Offer {
  const media = references.follow(given);
  const schema = references.follow(media.schema);
  const kind = kindOf(mediaType, schema);
  const fields = kind === "form" || kind === "multipart" ? readFields(media, references) : undefined;
  const body = {
    kind,
    mediaType: isSendable(mediaType) ? mediaType : USUAL_TYPES[kind],
    fields,
    fileTypes: kind === "binary" ? [mediaType] : undefined,
    takesString:
      kind === "json" && partsOf(schema, references, COMPOSITIONS).some((part) => typeOf(part)?.includes("string")),
    encoding: kind === "binary" ? encodingOf(schema) : undefined,
  };
  const hasFiles = kind === "multipart" && [...(fields?.values() ?? [])].some((field) => field.isFile);
  return { body, written: media.schema, schema, hasFiles };
}

const isJsonPatch = ({ body }: Offer): boolean => baseType(body.mediaType) === JSON_PATCH;

/** A JSON Patch comes last among the JSON types, as only a list of operations is one. */
const rankOf = (offer: Offer): number =>
  PREFERENCE.indexOf(offer.hasFiles ? "files" : offer.body.kind) + (isJsonPatch(offer) ? 0.5 : 0);

function holdsNothing(schema: JsonObject): boolean {
  const hasMembers =
    entriesOf(schema.properties).length > 0 || ["patternProperties", ...COMPOSITIONS].some((key) => schema[key]);
  return schema.additionalProperties === false && !hasMembers;
}

/** The schema of the argument `body`. Text and bytes are given as a string, whatever the document describes. */
function listedSchema({ body, written, schema }: Offer): unknown {
  if (body.kind === "binary") return { type: "string", contentEncoding: "base64" };
  if (body.kind === "text" && schema.type !== "string") return { type: "string", contentMediaType: body.mediaType };
  return written;
}

/** How to send an operation's body, and the argument that holds it. Nothing if it takes none. */
export function readRequestBody(
  given: unknown,
  references: References,
): { body: Body; argument: Argument } | undefined {
  const { content, description, required } = references.follow(given);
  const offers = entriesOf(content).map(([mediaType, media]) => readOffer(mediaType, media, references));
  const [best] = offers.sort((a, b) => rankOf(a) - rankOf(b));
  const isRequired = required === true;
  // Some documents give every operation a body, even one that can hold nothing.
  if (!best || (holdsNothing(best.schema) && !isRequired)) return undefined;
  const { hasFiles } = best;
  const fileTypes = offers.flatMap((offer) => offer.body.fileTypes ?? []);
  const body = { ...best.body, fileTypes, takesJsonPatch: offers.some(isJsonPatch) };
  const advice = body.kind === "binary" ? "The bytes, in base64." : hasFiles ? FILE_ADVICE : "";
  return {
    body,
    argument: {
      name: "body",
      schema: listedSchema(best),
      description: `${textOf(description)} ${advice}`.trim(),
      isRequired,
    },
  };
}

/** A simplified schema of a response. */
interface Shape {
  schema: JsonObject;
  /** How many members it names, at every depth. */
  members: number;
}

/** A shape names the members of nested objects only if it then has no more than this many in all. */
const DETAILED_MEMBERS = 40;
const MAX_MEMBERS = 100;
const MAX_CHOICES = 4;
/** How many arrays and unions are followed in a row. Without a limit, one that holds itself would never end. */
const MAX_WRAPPERS = 2;

const leaves = new Map<string, Shape>();

/** Equal leaves are one object, which keeps thousands of shapes small. */
function leaf(type: string | string[] | undefined): Shape {
  const shape = leaves.get(String(type)) ?? { schema: type ? { type } : {}, members: 0 };
  leaves.set(String(type), shape);
  return shape;
}

/** What an operation answers with: the media types to ask for, and a shallow shape for scripts' signatures. */
export class Responses {
  #references: References;
  #shapes = new Map<JsonObject, Shape[]>();

  constructor(references: References) {
    this.#references = references;
  }

  read(responses: unknown): { accept?: string; returns?: JsonObject } {
    const successes = entriesOf(responses).filter(([status]) => status.startsWith("2"));
    const answers = successes.length > 0 ? successes.map(([, answer]) => answer) : [dig(responses, "default")];
    let accept: string | undefined;
    try {
      const offered = answers.flatMap((answer) => entriesOf(this.#references.follow(answer).content));
      const json = offered.find(([type]) => type === "application/json") ?? offered.find(([type]) => isJson(type));
      const types = new Set((json ? [json] : offered).map(([type]) => type).filter((type) => /^[ -~]+$/.test(type)));
      accept = [...types].join(", ") || undefined;
      const schema = dig((json ?? offered.find(([type]) => type === "*/*"))?.[1], "schema");
      return { accept, returns: schema ? this.#shapeOf(this.#references.follow(schema)) : undefined };
    } catch {
      // A call needs neither, so a broken response does not cost the operation.
      return { accept };
    }
  }

  #shapeOf(schema: JsonObject): JsonObject {
    const shallow = this.#shape(schema, 1);
    const detailed = shallow.members <= DETAILED_MEMBERS ? this.#shape(schema, 2) : shallow;
    return (detailed.members <= DETAILED_MEMBERS ? detailed : shallow).schema;
  }

  /** Names members `levels` objects deep. Responses share most of their schemas, so each shape is remembered. */
  #shape(given: unknown, levels: number, wrappers = 0): Shape {
    const source = this.#references.follow(given);
    if (!(source.properties || source.items || source.allOf || source.oneOf || source.anyOf))
      return leaf(typeOf(source));
    const known = this.#shapes.get(source) ?? [];
    this.#shapes.set(source, known);
    const depth = levels * (MAX_WRAPPERS + 1) + wrappers;
    known[depth] ??= this.#build(source.allOf ? partsOf(source, this.#references) : [source], levels, wrappers);
    return known[depth];
  }

  #build(parts: JsonObject[], levels: number, wrappers: number): Shape {
    const hasMembers = parts.some((part) => part.properties);
    const type = parts.map(typeOf).find(Boolean) ?? (hasMembers ? "object" : undefined);
    if (hasMembers && levels > 0) {
      const properties: JsonObject = {};
      let members = 0;
      for (const [name, member] of membersOf(parts).slice(0, MAX_MEMBERS)) {
        const shape = this.#shape(member, levels - 1);
        properties[name] = shape.schema;
        members += 1 + shape.members;
      }
      const required = parts.flatMap((part) => listOf(part.required)).filter((name) => String(name) in properties);
      return { schema: required.length > 0 ? { type, properties, required } : { type, properties }, members };
    }
    if (wrappers === MAX_WRAPPERS) return leaf(type);
    const inner = (part: unknown): Shape => this.#shape(part, levels, wrappers + 1);
    const items = parts.find((part) => part.items)?.items;
    const element = items ? inner(items) : undefined;
    if (element) return { schema: { type: type ?? "array", items: element.schema }, members: element.members };
    const choices = parts.flatMap((part) => listOf(part.oneOf ?? part.anyOf));
    const [first, ...others] = choices.length > MAX_CHOICES ? [] : new Set(choices.map(inner));
    if (!first || others.length === 0) return first ?? leaf(type);
    const members = others.reduce((sum, shape) => sum + shape.members, first.members);
    return { schema: { anyOf: [first, ...others].map(({ schema }) => schema) }, members };
  }
}
