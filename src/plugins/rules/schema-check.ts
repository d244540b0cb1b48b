// Holds arguments to the names and types of a tool's schema, since a lenient server takes `"true"` for `true`,
// or `Path` for `path`, where a rule does not. The rest of the schema is the server's to enforce.

import { notCalled } from "../../protocol/errors.ts";
import { atPointer, isObject, type JsonObject } from "../../protocol/json.ts";
import { Members, quotedKey } from "./arguments.ts";
import { tick } from "./budget.ts";
import type { Value } from "./conditions.ts";

interface Mismatch {
  path: string[];
  expected: string;
}

/** Nothing means that the value fits. */
type Verdict = Mismatch | undefined;

const TYPES = new Set<unknown>(["null", "boolean", "integer", "number", "string", "array", "object"]);

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return typeof value === "bigint" ? "number" : typeof value;
}

/** The types that a schema's `type`, `enum` or `const` allows. Nothing if it does not say. */
function typesOf({ type, enum: choices, const: only }: JsonObject): unknown[] | undefined {
  if (type !== undefined) {
    const named = Array.isArray(type) ? type : [type];
    return named.every((one) => TYPES.has(one)) ? named : undefined;
  }
  if (Array.isArray(choices)) return choices.map(typeOf);
  return only === undefined ? undefined : [typeOf(only)];
}

function hasType(value: Value, schema: JsonObject, types: unknown[]): boolean {
  if (types.includes(typeOf(value)) || (value === null && schema.nullable === true)) return true;
  return types.includes("integer") && (typeof value === "bigint" || Number.isInteger(value));
}

const within = (key: string, verdict: Verdict): Verdict => verdict && { ...verdict, path: [key, ...verdict.path] };

class SchemaCheck {
  #root: unknown;
  #isExempt: (members: Members, key: string) => boolean;
  /** The verdicts so far, by `$ref` and value. This ends cycles, and keeps nested unions from taking exponential time. */
  #followed: Map<string, Map<Value, Verdict>> | undefined;

  constructor(root: unknown, isExempt: (members: Members, key: string) => boolean) {
    this.#root = root;
    this.#isExempt = isExempt;
  }

  value(value: Value, schema: unknown): Verdict {
    if (!isObject(schema)) return undefined;
    if (typeof value === "object") tick();
    const types = typesOf(schema);
    if (types && !hasType(value, schema, types)) return { path: [], expected: [...new Set(types)].join(" or ") };
    if (value === null && schema.nullable === true) return undefined;
    return (
      (value instanceof Members ? this.#members(value, schema) : undefined) ??
      (Array.isArray(value) ? this.#items(value, schema) : undefined) ??
      this.#reference(value, schema.$ref) ??
      this.#branches(value, schema.allOf)?.find(Boolean) ??
      this.#union(value, schema.anyOf) ??
      this.#union(value, schema.oneOf)
    );
  }

  #members(members: Members, { properties, required, additionalProperties, patternProperties }: JsonObject): Verdict {
    const named = isObject(properties) ? properties : {};
    for (const name of Array.isArray(required) ? [...Object.keys(named), ...required] : Object.keys(named)) {
      if (typeof name !== "string" || members.has(name)) continue;
      // A schema may itself name both `id` and `ID`.
      const given = members.spellingOf(name);
      if (given !== undefined && !Object.hasOwn(named, given)) members.expectSpelling(name);
    }
    // A server's patterns are not run, as one could take for ever. Without them, no key is known to be additional.
    const others = patternProperties ? undefined : additionalProperties;
    for (const [key, item] of members) {
      if (this.#isExempt(members, key)) continue;
      const verdict = this.value(item, Object.hasOwn(named, key) ? named[key] : others);
      if (verdict) return within(key, verdict);
    }
    return undefined;
  }

  #items(values: Value[], { items, prefixItems, additionalItems }: JsonObject): Verdict {
    const [first, rest] = Array.isArray(items) ? [items, additionalItems] : [prefixItems, items];
    for (const [at, item] of values.entries()) {
      const verdict = this.value(item, (Array.isArray(first) ? first[at] : undefined) ?? rest);
      if (verdict) return within(String(at), verdict);
    }
    return undefined;
  }

  #reference(value: Value, pointer: unknown): Verdict {
    if (typeof pointer !== "string" || !/^#(\/|$)/.test(pointer)) return undefined;
    this.#followed ??= new Map();
    const known = this.#followed.get(pointer) ?? new Map<Value, Verdict>();
    this.#followed.set(pointer, known);
    if (known.has(value)) return known.get(value);
    // A cycle that comes back to this `$ref` finds this entry, and ends.
    known.set(value, undefined);
    const verdict = this.value(value, atPointer(this.#root, pointer));
    known.set(value, verdict);
    return verdict;
  }

  /** Every branch is checked, even after one fits, as any of them may name a key that the arguments misspell. */
  #branches(value: Value, branches: unknown): Verdict[] | undefined {
    if (!Array.isArray(branches)) return undefined;
    tick();
    return branches.map((branch) => this.value(value, branch));
  }

  #union(value: Value, branches: unknown): Verdict {
    const verdicts = this.#branches(value, branches);
    if (!verdicts?.length || verdicts.includes(undefined)) return undefined;
    // A branch that fails further inside is probably the one that was meant, so it gives the better message.
    const inner = verdicts.find((verdict) => verdict?.path.length);
    return inner ?? { path: [], expected: [...new Set(verdicts.map((verdict) => verdict?.expected))].join(" or ") };
  }
}

/** Throws if a key is misspelt or a value has the wrong type. The values of `fixed` come from the config, and pass. */
export function checkAgainstSchema(args: Members, schema: unknown, fixed: Record<string, string> = {}): void {
  const isFixed = (members: Members, key: string): boolean => members === args && Object.hasOwn(fixed, key);
  const mismatch = new SchemaCheck(schema, isFixed).value(args, schema);
  if (!mismatch) return;
  throw notCalled(`the argument ${quotedKey(mismatch.path.join("."))} must be of type ${mismatch.expected}`);
}
