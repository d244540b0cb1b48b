// Writes a JSON Schema as a TypeScript type, for a model to read. Nothing has checked the schema.
import { dig, isObject, type JsonObject, quote } from "../protocol/json.ts";

export interface Detail {
  /** How many objects deep the members are shown. */
  depth: number;
  /** The most optional members of one object, and the most values of one enum. */
  members: number;
  /** The most characters of a member's description; with 0 there are none. */
  comment: number;
  /** The most schemas to visit in all, as references can make a small schema endless. */
  nodes: number;
}

const NAMES: Record<string, string> = {
  string: "string",
  number: "number",
  integer: "number",
  boolean: "boolean",
  null: "null",
};

export const isIdentifier = (name: string): boolean => /^[A-Za-z_$][\w$]*$/.test(name);

/** Prose on one line, of at most `most` characters. */
export function clip(prose: unknown, most: number): string {
  const text =
    typeof prose === "string"
      ? prose
          .trimStart()
          .slice(0, most * 4)
          .replace(/\s+/g, " ")
          .trim()
      : "";
  return text.length > most
    ? `${text
        .slice(0, most)
        .replace(/ \S{0,15}$/, "")
        .toWellFormed()}…`
    : text;
}

const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const grouped = (type: string): string => (/[|&]/.test(type) && !/^\{[^{}]*\}$/.test(type) ? `(${type})` : type);
const joined = (types: string[], operator: string): string => [...new Set(types)].join(` ${operator} `);

export function typeOf(root: unknown, detail: Detail): string {
  let nodesLeft = detail.nodes;
  const followed = new Set<string>();

  function reference(pointer: string, depth: number): string {
    if (followed.has(pointer)) return "object";
    const steps = pointer.split("/").map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const target = steps
      .slice(1)
      .reduce((node, step) => (Array.isArray(node) ? node[Number(step)] : dig(node, step)), root);
    followed.add(pointer);
    const type = steps[0] === "#" ? write(target, depth) : "unknown";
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
    const needed = new Set(list(required));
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
    if (type !== "array") return (typeof type === "string" && Object.hasOwn(NAMES, type) && NAMES[type]) || "unknown";
    const tuple = list(schema.prefixItems ?? schema.items);
    if (tuple.length > 0) return `[${tuple.map((item) => write(item, depth)).join(", ")}]`;
    return `${grouped(write(schema.items, depth))}[]`;
  }

  function write(schema: unknown, depth: number): string {
    if (!isObject(schema) || --nodesLeft < 0) return "unknown";
    if (typeof schema.$ref === "string") return reference(schema.$ref, depth);
    if ("const" in schema) return quote(schema.const);
    const values = list(schema.enum).map(quote);
    if (values.length > 0)
      return joined(values.length > detail.members ? [...values.slice(0, detail.members), "…"] : values, "|");
    const each = (schemas: unknown): string[] => list(schemas).map((one) => write(one, depth));
    const types = [schema.type ?? (schema.properties ? "object" : schema.items ? "array" : [])].flat();
    const own = joined(
      types.map((type) => ofType(type, schema, depth)),
      "|",
    );
    const parts = [own, joined(each(schema.anyOf ?? schema.oneOf), "|"), ...each(schema.allOf)].filter(
      (part) => part !== "" && part !== "unknown",
    );
    const telling = parts.length > 1 ? parts.filter((part) => part !== "object") : parts;
    return (telling.length > 1 ? joined(telling.map(grouped), "&") : (telling[0] ?? parts[0])) ?? "unknown";
  }

  return write(root, 0);
}
