// Makes a call's arguments into an HTTP request, encoded as OpenAPI's `style` and `explode` say.
// Values stay JSON text until they are written, so that a number keeps its digits.

import { randomUUID } from "node:crypto";
import { formatSize } from "../../lib/format.ts";
import { MAX_WEIGHT } from "../../lib/memory.ts";
import { TOO_HEAVY } from "../../protocol/bounds.ts";
import { elements, members, tokens } from "../../protocol/json.ts";
import {
  type Body,
  BYTES,
  baseType,
  type Configured,
  type Encoding,
  type Field,
  isJson,
  JSON_PATCH,
  type Operation,
  type Parameter,
  type Place,
  type Serialization,
} from "./api.ts";
import { readUpload } from "./upload.ts";

interface Payload {
  mediaType: string;
  bytes: Buffer;
}

export interface ApiRequest {
  method: string;
  url: URL;
  /** By names in lower case. */
  headers: Record<string, string>;
  payload?: Payload | undefined;
  /** Sent without the credentials, whatever its origin. */
  isAnonymous?: boolean;
}

/** One part of a multipart body. */
interface Part {
  name: string;
  content: string | Buffer;
  mediaType?: string | undefined;
  filename?: string;
  encoding?: Encoding | undefined;
}

/** Each argument as JSON text. */
type Arguments = ReadonlyMap<string, string>;

type Pair = [name: string, value: string];
type Encode = (text: string) => string;

/** The call's arguments cannot be made into a request. */
export class ArgumentError extends Error {}

const DELIMITERS: Record<string, string> = { spaceDelimited: " ", pipeDelimited: "|", tabDelimited: "\t" };
const MAX_BRACKETS = 32;
/** These are far above what servers take in a URL or a form, and low enough that encoding holds up no other call. */
const MAX_PARAMETERS_LENGTH = 256 * 1024;
const MAX_ITEMS = 25_000;
const MAX_NAMES_LENGTH = 2 ** 20;
/** Percent-encoding makes three characters of a byte, and joining the pairs copies those. */
const FORM_COPIES = 6;

const isArray = (json: string): boolean => json.startsWith("[");
const isMap = (json: string): boolean => json.startsWith("{");
const hasItems = (json: string): boolean => isArray(json) || isMap(json);
const isString = (json: string): boolean => json.startsWith('"');

/** A string's own text, and anything else as JSON. */
const plain = (json: string): string => (isString(json) ? JSON.parse(json) : json);

const percentEncode: Encode = (text) => encodeURIComponent(text.toWellFormed());

/**
 * Counts the work of one request before it is done. A small call can ask for a huge request, as a long key is repeated
 * for each item below it. Such a name costs nothing until it is read, since V8 does not copy what it concatenates.
 */
class Budget {
  #items = 0;
  #namesLength = 0;
  #parametersLength = 0;

  /** An array's elements by index, or an object's members, without those that are null. */
  itemsOf(json: string): Pair[] {
    const found = isArray(json) ? elements(json) : members(json);
    this.#items += Array.isArray(found) ? found.length : found.size;
    if (this.#items > MAX_ITEMS) throw new ArgumentError(`Parameters and forms hold at most ${MAX_ITEMS} items`);
    return [...found.entries()].flatMap(([key, item]): Pair[] => (item === "null" ? [] : [[String(key), item]]));
  }

  addName(name: string): void {
    this.#namesLength += name.length;
    if (this.#namesLength <= MAX_NAMES_LENGTH) return;
    const limit = formatSize(MAX_NAMES_LENGTH);
    throw new ArgumentError(`The names in a query or form, repeated for each item, take at most ${limit}`);
  }

  addParameter(json: string): void {
    this.#parametersLength += json.length;
    if (this.#parametersLength > MAX_PARAMETERS_LENGTH)
      throw new ArgumentError(`The parameters of a request take at most ${formatSize(MAX_PARAMETERS_LENGTH)}`);
  }
}

/** A misspelt filter that was left out would widen the request, as from some orders to all. */
function checkKnown({ parameters, body }: Operation, given: Arguments): void {
  const valid = new Set([...parameters.map(({ argument }) => argument), ...(body ? ["body"] : [])]);
  const unknown = [...given.keys()].filter((name) => !valid.has(name)).slice(0, 20);
  if (unknown.length === 0) return;
  const named = `Unknown argument${unknown.length > 1 ? "s" : ""}: ${unknown.map((name) => name.slice(0, 100)).join(", ")}`;
  const takes = `This tool takes ${[...valid].join(", ") || "no arguments"}.`;
  throw new ArgumentError(`${named}. Nothing was sent. ${takes}${body ? " The body's members go inside body." : ""}`);
}

function withDefaults({ parameters }: Operation, args: Arguments): Arguments {
  const given = new Map(args);
  for (const { argument, fallback } of parameters)
    if (fallback && (given.get(argument) ?? "null") === "null") given.set(argument, fallback);
  return given;
}

/** A null is left out of the request, which would widen the DELETE of a collection. One item's path has no filters. */
function checkNoNullFilter({ method, path, parameters, required }: Operation, given: Arguments): void {
  if (method !== "DELETE" || /\}(\.\w+)?\/?$/.test(path)) return;
  const holdsNull = ({ place, argument }: Parameter): boolean =>
    place === "query" && [...tokens(given.get(argument) ?? "")].includes("null");
  const name =
    parameters.find(holdsNull)?.argument ?? (given.get("body") === "null" && !required.includes("body") && "body");
  if (name)
    throw new ArgumentError(`A null in ${name} would not limit what is deleted. Give a value, or leave it out.`);
}

export function buildRequest(operation: Operation, args: Arguments, server: URL, configured: Configured): ApiRequest {
  const { method, parameters, body, required, accept } = operation;
  const given = withDefaults(operation, args);
  checkKnown(operation, given);
  // Models send null for what they mean to leave out. It counts as a value only for a required JSON body.
  const takesNull = (name: string): boolean => name === "body" && body?.kind === "json" && required.includes(name);
  const has = (name: string): boolean => given.has(name) && (given.get(name) !== "null" || takesNull(name));
  const missing = required.filter((name) => !has(name));
  if (missing.length > 0) throw new ArgumentError(`Missing argument${missing[1] ? "s" : ""}: ${missing.join(", ")}`);

  const budget = new Budget();
  for (const { argument } of parameters) budget.addParameter(given.get(argument) ?? "");
  checkNoNullFilter(operation, args);
  const sentIn = (place: Place): [Parameter, string][] =>
    parameters
      .filter((one) => one.place === place && has(one.argument))
      .map((one) => [one, given.get(one.argument) ?? ""]);
  const pairsIn = (place: "query" | "cookie", separator: string): string => {
    const siblings = parameters.filter((one) => one.place === place);
    const checkName = nameCheck(siblings, configured[place]);
    const written = sentIn(place).map(([parameter, json]) => {
      if (parameter.isWhole && parameter.style === "json") return percentEncode(json);
      if (parameter.isWhole && !isMap(json))
        throw new ArgumentError(`${parameter.argument} must be an object of the query's parameters`);
      const encoder = parameter.style === "cookie" ? encodeCookie : percentEncode;
      const own = toPairs(budget, parameter.isWhole ? "" : parameter.name, json, parameter, encoder);
      // A list that came out empty would otherwise make `DELETE /orders?id=…` into `DELETE /orders`.
      if (own.length === 0 && method === "DELETE")
        throw new ArgumentError(`${parameter.argument} is empty, so it would not limit what is deleted`);
      for (const [name] of own) checkName(name, parameter);
      return joinPairs(own, separator);
    });
    return written.filter(Boolean).join(separator);
  };

  const path = operation.path.replace(/[^/]+/g, (segment) => fillSegment(budget, segment, parameters, given));
  const url = new URL(`${server.origin}${server.pathname.replace(/\/+$/, "")}${path}`);
  url.search = [url.search.slice(1), pairsIn("query", "&")].filter(Boolean).join("&");
  const headers: Record<string, string> = { accept: accept ?? "*/*" };
  for (const [one, json] of sentIn("header")) headers[one.name.toLowerCase()] = headerValue(budget, one, json);
  const cookie = pairsIn("cookie", "; ");
  if (cookie) headers.cookie = cookie;
  const payload = body && has("body") ? writeBody(budget, body, given.get("body") ?? "") : undefined;
  return { method, url, headers, payload };
}

/** `URL` reads `%2e` as a dot, and some servers drop what follows a `;` before they look for dots. */
const DOT_SEGMENT = /^(\.|%2e){1,2}(;|$)/i;

const encodeSegments = (text: string): string => text.split("/").map(percentEncode).join("/");

/** Encoding keeps a value in its segment, unless that leaves the segment empty or only dots. */
function fillSegment(budget: Budget, template: string, parameters: Parameter[], given: Arguments): string {
  let last: Parameter | undefined;
  const segment = template.replace(/\{([^{}]+)\}/g, (gap, name) => {
    last = parameters.find((one) => one.place === "path" && one.name === name);
    if (!last) return gap;
    const encode = last.isMultiSegment ? encodeSegments : percentEncode;
    const text = toText(budget, name, given.get(last.argument) ?? '""', last, encode);
    if (text === "") throw new ArgumentError(`${last.argument} cannot be empty`);
    return text;
  });
  if (last && segment.split("/").some((part) => DOT_SEGMENT.test(part))) {
    throw new ArgumentError(`${last.argument} cannot be . or .., as it is part of a path`);
  }
  return segment;
}

function headerValue(budget: Budget, parameter: Parameter, json: string): string {
  const value = toText(budget, parameter.name, json, parameter, (text) => text);
  if (/^[\t -~\u00a0-\u00ff]*$/.test(value)) return value;
  throw new ArgumentError(`${parameter.argument} is a header, and cannot hold line breaks or such characters`);
}

/** Some servers ignore a name's case, or read `key[]` as `key`. */
const stem = (name: string): string => name.toLowerCase().replace(/\[\d*\]$/, "");

/** An exploded object's keys become parameters. One that names another would get past a rule or a fixed argument. */
function nameCheck(parameters: Parameter[], configured: string[]): (name: string, setBy: Parameter) => void {
  const fixed = new Set(configured.map(stem));
  const byStem = new Map(parameters.map((one) => [stem(one.name), one]));
  return (name, setBy) => {
    if (fixed.has(stem(name)))
      throw new ArgumentError(`${name} is set by the gateway's config, and no argument can set it`);
    const other = byStem.get(stem(name));
    if (other && stem(name) !== stem(setBy.name))
      throw new ArgumentError(`${setBy.argument} cannot set ${name}; use the argument ${other.argument}`);
  };
}

/** Leaves what `allowReserved` allows, but for the characters that would end the value or change its meaning. */
const encodeUnreserved: Encode = (text) => text.replace(/%(?![\dA-F]{2})|[^%:/?@!$,=[\]]+/gi, percentEncode);

/** The style `cookie` sends a value as it is, but for the characters that would end it. */
const encodeCookie: Encode = (text) => text.replace(/[^!-~]+|[",;\\]/g, percentEncode);

/** The pieces of a value that is not exploded: an array's elements, or an object's keys and values in turn. */
function pieces(budget: Budget, json: string): string[] {
  if (!hasItems(json)) return [plain(json)];
  return budget.itemsOf(json).flatMap(([key, item]) => (isArray(json) ? [plain(item)] : [key, plain(item)]));
}

function bracketed(budget: Budget, name: string, json: string, depth = 0): Pair[] {
  if (!hasItems(json)) return [[name, plain(json)]];
  if (depth === MAX_BRACKETS) throw new ArgumentError(`A form or query nests at most ${MAX_BRACKETS} deep`);
  const items = budget.itemsOf(json);
  // Forms have no other way to say that a list is now empty.
  if (items.length === 0) return [[name, ""]];
  return items.flatMap(([key, item]) => bracketed(budget, `${name}[${key}]`, item, depth + 1));
}

/** A value in a query, a form or a cookie. Only the values are encoded, so that the names can still be checked. */
function toPairs(
  budget: Budget,
  name: string,
  json: string,
  serialization: Serialization,
  encoder = percentEncode,
): Pair[] {
  const { style, explode, allowReserved } = serialization;
  const encode = allowReserved && encoder === percentEncode ? encodeUnreserved : encoder;
  const encoded = (pairs: Pair[]): Pair[] => {
    for (const [key] of pairs) budget.addName(key);
    return pairs.map(([key, value]) => [key, encode(value)]);
  };
  if (style === "json") return encoded([[name, json]]);
  if (style === "deepObject" || !hasItems(json)) return encoded(bracketed(budget, name, json));
  if (!explode) {
    const delimiter = DELIMITERS[style];
    const all = pieces(budget, json).map(encode);
    return all.length === 0 ? [] : [[name, all.join(delimiter ? encode(delimiter) : ",")]];
  }
  // OpenAPI leaves deeper values undefined. Brackets are what most servers read.
  const explodeItem = ([key, item]: Pair): Pair[] => {
    if (isMap(json)) return isArray(item) ? explodeList(key, item) : bracketed(budget, key, item);
    return bracketed(budget, hasItems(item) ? `${name}[${key}]` : name, item);
  };
  const explodeList = (key: string, list: string): Pair[] => pieces(budget, list).map((piece) => [key, piece]);
  return encoded(budget.itemsOf(json).flatMap(explodeItem));
}

const joinPairs = (pairs: Pair[], separator = "&"): string =>
  pairs.map(([name, value]) => `${percentEncode(name)}=${value}`).join(separator);

/** A value in a path or a header. */
function toText(budget: Budget, name: string, json: string, { style, explode }: Serialization, encode: Encode): string {
  if (style === "json") return encode(json);
  const isKeyed = explode && isMap(json);
  const parts = isKeyed
    ? budget.itemsOf(json).map(([key, item]) => `${encode(key)}=${encode(plain(item))}`)
    : pieces(budget, json).map(encode);
  if (style === "label") return `.${parts.join(explode ? "." : ",")}`;
  const delimiter = DELIMITERS[style];
  if (style !== "matrix") return parts.join(delimiter ? encode(delimiter) : ",");
  if (explode && !isKeyed) for (const _ of parts) budget.addName(name);
  const named = (part: string): string => (isKeyed ? `;${part}` : `;${encode(name)}${part && "="}${part}`);
  return (explode ? parts : [parts.join(",")]).map(named).join("");
}

/** An upload is always given as base64. It is sent as raw bytes, unless the API wants an `encoding`. */
function fileIn(
  json: string,
  argument: string,
  { fileTypes, encoding }: Field,
): Omit<Part, "name"> & { content: Buffer } {
  const { base64, filename, mediaType } = readUpload(stringIn(json, argument), fileTypes);
  const packed = base64.replace(/[\r\n]+/g, "");
  // `Buffer.from` alone would skip what is not base64, and so upload a path or a URL as garbage.
  if (packed.length % 4 !== 0 || !/^[\w+/-]*={0,2}$/.test(packed))
    throw new ArgumentError(`${argument} must be the content in base64, not a path or a URL`);
  const bytes = Buffer.from(packed, "base64");
  // Node leaves the padding off base64url, and RFC 4648 has it.
  const content = encoding ? Buffer.from(bytes.toString(encoding).padEnd(packed.length, "=")) : bytes;
  return { content, filename, mediaType, encoding };
}

function stringIn(json: string, argument: string): string {
  if (!isString(json)) throw new ArgumentError(`${argument} must be a string`);
  return plain(json);
}

function formMembers(budget: Budget, json: string): Pair[] {
  if (!isMap(json)) throw new ArgumentError("body must be an object");
  return budget.itemsOf(json);
}

function formPairs(budget: Budget, name: string, json: string, { serialization, mediaType = "" }: Field = {}): Pair[] {
  // Such a field is encoded piece by piece, which is as slow as for a parameter.
  if (serialization?.allowReserved) budget.addParameter(json);
  const usualStyle = isJson(mediaType) ? "json" : isMap(json) ? "deepObject" : "form";
  return toPairs(budget, name, json, serialization ?? { style: usualStyle, explode: true });
}

function toParts(budget: Budget, name: string, json: string, field: Field = {}): Part[] {
  const { serialization, mediaType, isFile } = field;
  if (serialization && !isFile) {
    return toPairs(budget, name, json, serialization, (text) => text).map(([key, content]) => ({ name: key, content }));
  }
  const isList = isArray(json) && !isJson(mediaType ?? "");
  return (isList ? budget.itemsOf(json).map(([, item]) => item) : [json]).map((item) => {
    budget.addName(name);
    if (!isFile) {
      const usualType = hasItems(item) ? "application/json" : undefined;
      return { name, content: plain(item), mediaType: mediaType ?? usualType };
    }
    const file = fileIn(item, `body.${name}`, field);
    return { ...file, name, filename: file.filename ?? name, mediaType: file.mediaType ?? mediaType ?? BYTES };
  });
}

/** `FormData` cannot give a media type to a part that is not a file, which OpenAPI asks for. */
function multipart(mediaType: string, parts: Part[]): Payload {
  const boundary = randomUUID();
  const quoted = (text: string): string => `"${text.replace(/["\\\r\n]/g, encodeURIComponent)}"`;
  const chunks = parts.flatMap(({ name, filename, mediaType: type, encoding, content }) => [
    `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(name)}` +
      (filename === undefined ? "" : `; filename=${quoted(filename)}`) +
      (encoding ? `\r\nContent-Transfer-Encoding: ${encoding}` : "") +
      (type ? `\r\nContent-Type: ${type}\r\n\r\n` : "\r\n\r\n"),
    content,
    "\r\n",
  ]);
  const bytes = [...chunks, `--${boundary}--\r\n`].map((one) => (typeof one === "string" ? Buffer.from(one) : one));
  return { mediaType: `${baseType(mediaType)}; boundary=${boundary}`, bytes: Buffer.concat(bytes) };
}

function isJsonPatch(json: string): boolean {
  // Only the start is searched, as the list may be huge.
  return /^\[\s*(\]|\{\s*"(op|path|from|value)"\s*:)/.test(json) && (json.includes('"op"') || !json.includes("{"));
}

/** The argument `body`, given as JSON text, as the operation takes it. */
function writeBody(budget: Budget, body: Body, json: string): Payload {
  const { kind, mediaType, fields } = body;
  switch (kind) {
    case "json":
      // Valid JSON text of the right type was parsed before the call was judged. Any other would be encoded twice.
      if (!body.takesString && /^"(\s|\\[nrt]){0,200}[[{]/.test(json))
        throw new ArgumentError("body must be the JSON value itself. This text is not valid JSON of the body's type.");
      return { mediaType: body.takesJsonPatch && isJsonPatch(json) ? JSON_PATCH : mediaType, bytes: Buffer.from(json) };
    case "text":
      return { mediaType, bytes: Buffer.from(stringIn(json, "body")) };
    case "binary": {
      const file = fileIn(json, "body", body);
      return { mediaType: file.mediaType ?? mediaType, bytes: file.content };
    }
    case "form": {
      if (Buffer.byteLength(json) * FORM_COPIES > MAX_WEIGHT) throw new ArgumentError(`body ${TOO_HEAVY}`);
      const pairs = formMembers(budget, json).flatMap(([name, value]) =>
        formPairs(budget, name, value, fields?.get(name)),
      );
      return { mediaType, bytes: Buffer.from(joinPairs(pairs)) };
    }
    case "multipart": {
      const parts = formMembers(budget, json).flatMap(([name, value]) =>
        toParts(budget, name, value, fields?.get(name)),
      );
      return multipart(mediaType, parts);
    }
  }
}
