// What `search_tools` says in code mode: tools as TypeScript signatures. The lower a tool ranks, the less is said of it.

import type { Entry, Services, View } from "../../plugin.ts";
import { atPointer, dig, isObject, type JsonObject, listOf, quote } from "../../protocol/json.ts";
import { searchTools } from "../search/search.ts";

/** How much of a schema is written out. */
interface Detail {
  /** How many objects deep the members are shown. */
  depth: number;
  /** The most optional members of one object, and the most values of one enum. */
  members: number;
  /** The most characters of a member's description; with 0 there are none. */
  comment: number;
  /** The most schemas to visit in all, as references can make a small schema endless. */
  nodes: number;
}

interface Style {
  description: number;
  input: Detail;
  output: Detail;
}

/** The best matches get a signature, the next ones a line, and the rest only their name. */
const SIGNATURES = 3;
const LINES = 7;
const LINE_LENGTH = 80;
const BRIEF: Style = {
  description: 200,
  input: { depth: 2, members: 8, comment: 50, nodes: 80 },
  output: { depth: 2, members: 8, comment: 0, nodes: 40 },
};
const WHOLE: Style = {
  description: 10_000,
  input: { depth: 8, members: 1000, comment: 1000, nodes: 2000 },
  output: { depth: 3, members: 100, comment: 0, nodes: 400 },
};

const callee = (name: string): string => (isIdentifier(name) ? `tools.${name}` : `tools[${quote(name)}]`);

function signature(view: View, entry: Entry, style: Style): string {
  const { description, title, inputSchema } = view.describe(entry).value;
  const { returns, json, readOnly } = entry.definition;
  // The view leaves out `outputSchema`, as a host may get an outline instead. A script always gets the result.
  const output: unknown = returns ?? JSON.parse(json.text).outputSchema;
  const about = [readOnly ? "(read-only)" : "", clip(description ?? title, style.description)].join(" ").trim();
  const input = typeOf(inputSchema, style.input);
  const call = `${callee(entry.name)}(${input === "object" ? "args?: object" : input})`;
  return `${about && `// ${about}\n`}${call}${output ? `: Promise<${typeOf(output, style.output)}>` : ""}`;
}

function line(view: View, entry: Entry): string {
  const { description, title } = view.describe(entry).value;
  const about = clip(description ?? title, LINE_LENGTH);
  return about ? `${entry.name}: ${about}` : entry.name;
}

/** The tools that a query names, if it holds nothing but exact names, perhaps written as in a script. */
function namedTools(view: View, query: string, limit: number): Entry[] | undefined {
  const words = query.trim().split(/[\s,]+/, limit + 1);
  const named = words.flatMap((word) => view.tools.get(word.replace(/^tools\.|^tools\["|"\]$/g, "")) ?? []);
  return named.length === words.length && !named.some(({ definition }) => definition.appOnly) ? named : undefined;
}

export async function searchReply(services: Services, view: View, query: string, limit: number): Promise<string> {
  const named = namedTools(view, query, limit);
  if (named) return named.map((entry) => signature(view, entry, WHOLE)).join("\n\n");

  const found = await searchTools(services, view, query, limit);
  if (found.length === 0) return "No tool matches. Try other words, or a server's name.";
  const [lines, names] = [found.slice(SIGNATURES, SIGNATURES + LINES), found.slice(SIGNATURES + LINES)];
  const isNamedWithoutPrefix = ({ definition }: Entry): boolean => definition.id === query.trim();
  return [
    ...found.slice(0, SIGNATURES).map((entry) => signature(view, entry, isNamedWithoutPrefix(entry) ? WHOLE : BRIEF)),
    lines.map((entry) => line(view, entry)).join("\n"),
    names.length > 0 ? `Also: ${names.map(({ name }) => name).join(" ")}` : "",
    "Search for an exact name to get its whole signature.",
  ]
    .filter(Boolean)
    .join("\n\n");
}

const SCALAR_TYPES = new Set<unknown>(["string", "number", "boolean", "null"]);

const isIdentifier = (name: string): boolean => /^[A-Za-z_$][\w$]*$/.test(name);

/** Prose on one line, of at most `most` characters. */
function clip(prose: unknown, most: number): string {
  if (typeof prose !== "string") return "";
  // Only the start of a long text is tidied, with room to spare for the white space that collapses.
  const start = prose.trimStart().slice(0, most * 4);
  const text = start.replace(/\s+/g, " ").trim();
  if (text.length <= most) return text;
  const wholeWords = text.slice(0, most).replace(/ \S{0,15}$/, "");
  return `${wholeWords.toWellFormed()}…`;
}

/** Puts a union or an intersection in parentheses, unless it lies inside one pair of braces. */
const grouped = (type: string): string => (/[|&]/.test(type) && !/^\{[^{}]*\}$/.test(type) ? `(${type})` : type);
const union = (types: string[]): string => [...new Set(types)].join(" | ");

/** Leaves out the types that add nothing to the others. */
function intersection(types: string[]): string {
  const known = types.filter((type) => type !== "" && type !== "unknown");
  const specific = known.filter((type) => type !== "object");
  if (specific.length > 1) return [...new Set(specific.map(grouped))].join(" & ");
  return specific[0] ?? known[0] ?? "unknown";
}

/** The JSON types that a schema names, or else the one that its keywords imply. */
function typesOf({ type, properties, items }: JsonObject): unknown[] {
  if (type != null) return [type].flat();
  if (properties) return ["object"];
  return items ? ["array"] : [];
}

/** Writes a JSON Schema as a TypeScript type. The schema is a server's, and may hold anything. */
export function typeOf(root: unknown, detail: Detail): string {
  let nodesLeft = detail.nodes;
  /** The `$ref`s that are being written. Meeting one again is a cycle. */
  const followed = new Set<string>();

  function reference(pointer: string, depth: number): string {
    if (followed.has(pointer)) return "object";
    followed.add(pointer);
    const type = /^#(\/|$)/.test(pointer) ? write(atPointer(root, pointer), depth) : "unknown";
    followed.delete(pointer);
    return type;
  }

  function comment(schema: unknown): string {
    if (detail.comment === 0) return "";
    const [fallback, format] = [dig(schema, "default"), dig(schema, "format")];
    const parts = [
      clip(dig(schema, "description"), detail.comment),
      clip(format, 20),
      fallback == null ? "" : `default ${clip(quote(fallback), 40)}`,
    ];
    const text = parts.filter(Boolean).join("; ");
    return text && ` /* ${text.replaceAll("*/", "* /")} */`;
  }

  function object({ properties, required, additionalProperties }: JsonObject, depth: number): string {
    const all = Object.entries(isObject(properties) ? properties : {});
    if (depth >= detail.depth) return "object";
    if (all.length === 0)
      return isObject(additionalProperties) ? `Record<string, ${write(additionalProperties, depth + 1)}>` : "object";
    const needed = new Set(listOf(required));
    let optional = 0;
    const shown = all.filter(([name]) => needed.has(name) || ++optional <= detail.members);
    const members = shown.map(([name, schema]) => {
      const key = `${isIdentifier(name) ? name : quote(name)}${needed.has(name) ? "" : "?"}`;
      return `${key}: ${write(schema, depth + 1)}${comment(schema)}`;
    });
    if (shown.length < all.length) members.push(`/* ${all.length - shown.length} more */`);
    return `{ ${members.join(", ")} }`;
  }

  function ofType(type: unknown, schema: JsonObject, depth: number): string {
    if (type === "object") return object(schema, depth);
    if (type === "integer") return "number";
    if (type !== "array") return SCALAR_TYPES.has(type) ? String(type) : "unknown";
    const tuple = listOf(schema.prefixItems ?? schema.items);
    if (tuple.length > 0) return `[${tuple.map((item) => write(item, depth)).join(", ")}]`;
    return `${grouped(write(schema.items, depth))}[]`;
  }

  function write(schema: unknown, depth: number): string {
    if (!isObject(schema) || --nodesLeft < 0) return "unknown";
    if (typeof schema.$ref === "string") return reference(schema.$ref, depth);
    if ("const" in schema) return quote(schema.const);
    const values = listOf(schema.enum).map(quote);
    if (values.length > 0)
      return union(values.length > detail.members ? [...values.slice(0, detail.members), "…"] : values);
    const each = (schemas: unknown): string[] => listOf(schemas).map((one) => write(one, depth));
    const types = typesOf(schema).map((type) => ofType(type, schema, depth));
    return intersection([union(types), union(each(schema.anyOf ?? schema.oneOf)), ...each(schema.allOf)]);
  }

  return write(root, 0);
}
