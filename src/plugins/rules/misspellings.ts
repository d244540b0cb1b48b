// Compares the arguments that the config names with those in a tool's schema.

import { Memo } from "../../lib/memo.ts";
import { isNear } from "../../lib/suggest.ts";
import type { Entry } from "../../plugin.ts";
import { atPointer, isObject, type JsonObject } from "../../protocol/json.ts";
import { fixedOf } from "./arguments.ts";
import { ANY } from "./reads.ts";

const parsed = new Memo<JsonObject>();

/** The listed definition leaves out the fixed arguments, so the server's own is read. */
export function ownDefinition({ target, definition }: Entry): JsonObject {
  const own = target.tool?.definition ?? definition;
  return parsed.get([own], () => JSON.parse(own.json.text));
}

/** The schemas that may describe a value: these, and all that they refer to or combine. */
function flatten(schemas: unknown[], root: unknown): JsonObject[] {
  const found = new Set(schemas.filter(isObject));
  for (const { $ref, allOf, anyOf, oneOf, then, else: otherwise } of found) {
    const referred = typeof $ref === "string" && /^#(\/|$)/.test($ref) ? atPointer(root, $ref) : undefined;
    for (const part of [referred, allOf, anyOf, oneOf, then, otherwise].flat()) if (isObject(part)) found.add(part);
  }
  return [...found];
}

const propertiesOf = ({ properties }: JsonObject): JsonObject => (isObject(properties) ? properties : {});

/** What a tool's schema says of a path's last key. It is `open` if the schema does not name its keys there. */
interface KeyInSchema {
  has: boolean;
  isOpen: boolean;
  /** A key that it nearly is. */
  near?: string;
}

/** `keys` is a path in `args`. */
export function findInSchema(entry: Entry, keys: string[]): KeyInSchema {
  const root = ownDefinition(entry).inputSchema;
  let schemas = flatten([root], root);
  for (const [at, key] of keys.entries()) {
    const named = schemas.map(propertiesOf);
    const others = schemas.flatMap((one) => [
      one.additionalProperties,
      ...Object.values(Object(one.patternProperties)),
    ]);
    const inner =
      key === ANY
        ? [
            ...schemas.flatMap(({ items, prefixItems }) => [items, prefixItems].flat()),
            ...others,
            ...named.flatMap(Object.values),
          ]
        : named.flatMap((properties) => (Object.hasOwn(properties, key) ? [properties[key]] : []));
    if (key !== ANY && inner.length === 0) {
      const isOpen = !schemas.some(({ properties }) => isObject(properties)) || others.some(Boolean);
      const isLast = at === keys.length - 1;
      if (isLast) return { has: false, isOpen, near: named.flatMap(Object.keys).find((name) => isNear(name, key)) };
      if (!isOpen) return { has: false, isOpen };
    }
    schemas = flatten(inner.length > 0 ? inner : others, root);
  }
  return { has: true, isOpen: false };
}

/** A quick test before `hasArgument`. Parsing thousands of schemas would hold up other calls, and most lack the key. */
export function mayHave({ settings, target, definition }: Entry, keys: string[]): boolean {
  const key = keys.at(-1) ?? "";
  const { text } = (target.tool?.definition ?? definition).json;
  return Boolean(settings?.arguments) || /\W/.test(key) || text.includes(key);
}

export const hasArgument = (entry: Entry, keys: string[]): boolean =>
  Object.hasOwn(entry.settings?.arguments ?? {}, keys[0] ?? "") || findInSchema(entry, keys).has;

/** Says how a path that no tool has misspells an argument of this tool, if it does. */
export function misspelling(entry: Entry, keys: string[]): string | undefined {
  const { near } = findInSchema(entry, keys);
  return near && `it reads args.${keys.join(".")}, which none of its tools has, and ${entry.name} has ${near}`;
}

/** Says how a fixed argument misspells one of the tool's, if it does. The host could then choose the real one. */
export function misspeltFixed(entry: Entry): string | undefined {
  const fixed = Object.keys(fixedOf(entry) ?? {});
  for (const key of fixed) {
    const { near } = findInSchema(entry, [key]);
    if (near && !fixed.includes(near))
      return `the config fixes the argument ${key}, and ${entry.name} has ${near}; correct the name, or fix both`;
  }
  return undefined;
}
