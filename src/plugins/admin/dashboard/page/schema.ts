// What a form needs to know of a JSON Schema. References and combinations are resolved into one flat description,
// which errs towards allowing too much: the server has the last word.
import { canonical, elements, members, stringIn } from "./json.ts";

export interface Choice {
  value: string;
  title?: string;
}

export interface Schema {
  /** Each keyword's JSON text. */
  keywords: Map<string, string>;
  /** The types that it allows, or nothing if it allows any. */
  types: string[] | undefined;
  /** All the values that it allows, or nothing if they cannot be listed. */
  choices: Choice[] | undefined;
  /** Each property's schema, unread, as it may refer to this one. */
  properties: Map<string, string>;
  required: string[];
  /** Sets of properties, of which one must be given. */
  alternatives: string[][];
}

/** References can multiply each other without end. What lies beyond this many parts allows anything. */
const MAX_PARTS = 300;
const VALUES: Record<string, string[]> = { boolean: ["true", "false"], null: ["null"] };

const unique = <Item>(items: Item[]): Item[] => [...new Set(items)];
const strings = (array?: string): string[] => elements(array).flatMap((text) => stringIn(text) ?? []);

export function readSchema(text: string, root: string): Schema {
  let parts = 0;
  function read(part: string | undefined, followed: string[]): Schema {
    const keywords = members(++parts > MAX_PARTS ? undefined : part);
    const readPart = (inner?: string): Schema => read(inner, followed);
    const reference = stringIn(keywords.get("$ref"));
    const isNew = reference !== undefined && !followed.includes(reference);
    const unions = [
      elements(keywords.get("oneOf")),
      elements(keywords.get("anyOf")),
      keywords.has("if") ? [keywords.get("then"), keywords.get("else")] : [],
      ...[...members(keywords.get("dependentSchemas")).values()].map((dependent) => [dependent, "{}"]),
    ].filter(({ length }) => length > 0);
    const all = [
      ...(isNew ? [read(follow(reference, root), [...followed, reference])] : []),
      ...elements(keywords.get("allOf")).map(readPart),
    ].reduce(both, plain(keywords));
    return unions.reduce((base, branches) => both(base, either(branches.map(readPart), base)), all);
  }
  return read(text, []);
}

/** Only a reference into the same schema can be followed. */
function follow(reference: string, root: string): string | undefined {
  const [start, ...keys] = reference.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const step = (at: string | undefined, key: string): string | undefined =>
    [...members(at)].find(([name]) => name === key || encodeURIComponent(name.toWellFormed()) === key)?.[1] ??
    elements(at)[Number(key)];
  return start === "#" ? keys.reduce(step, root) : undefined;
}

function plain(keywords: Map<string, string>): Schema {
  const [type, constant] = [keywords.get("type"), keywords.get("const")];
  const named = strings(type?.startsWith('"') ? `[${type}]` : type);
  const types = named.length > 0 ? named : undefined;
  const listed = constant === undefined ? elements(keywords.get("enum")) : [constant];
  const isListable = types?.every((name) => Object.hasOwn(VALUES, name));
  const values = listed.length === 0 && isListable ? named.flatMap((name) => VALUES[name] ?? []) : listed;
  const title = constant === undefined ? undefined : stringIn(keywords.get("title"));
  return {
    keywords,
    types,
    choices: values.length > 0 ? values.map((value) => ({ value: canonical(value), title })) : undefined,
    properties: members(keywords.get("properties")),
    required: strings(keywords.get("required")),
    alternatives: [],
  };
}

/** What two lists have in common, where a missing list stands for everything. */
function common<Item>(a: Item[] | undefined, b: Item[] | undefined, key: (item: Item) => string): Item[] | undefined {
  const keys = new Set(a?.map(key));
  return a && b ? b.filter((item) => keys.has(key(item))) : (a ?? b);
}

function both(a: Schema, b: Schema): Schema {
  const properties = new Map(a.properties);
  for (const [name, text] of b.properties)
    properties.set(name, properties.has(name) ? `{"allOf":[${properties.get(name)},${text}]}` : text);
  return {
    keywords: new Map([...b.keywords, ...a.keywords]),
    types: common(a.types, b.types, (type) => (type === "integer" ? "number" : type)),
    choices: common(a.choices, b.choices, ({ value }) => value),
    properties,
    required: unique([...a.required, ...b.required]),
    alternatives: a.alternatives.length > 0 ? a.alternatives : b.alternatives,
  };
}

/** It has the properties of all branches, and requires those that all require. `base` is what holds beside them. */
function either(branches: Schema[], base: Schema): Schema {
  // "Or null" says nothing about an object's members.
  const others = branches.filter(({ types }) => types?.join() !== "null");
  const only = others.length === 1 ? others[0] : undefined;
  const properties = new Map<string, string>();
  for (const name of unique(others.flatMap((branch) => [...branch.properties.keys()]))) {
    const texts = unique(others.map((branch) => branch.properties.get(name)));
    // One branch must not narrow a property that another leaves as the base has it.
    if (!base.properties.has(name) || !texts.includes(undefined))
      properties.set(name, `{"anyOf":[${texts.filter(Boolean).join(",")}]}`);
  }
  const required = others[0]?.required.filter((name) => others.every((one) => one.required.includes(name))) ?? [];
  const sets = others.map((branch) => branch.required.filter((name) => !required.includes(name)));
  const choices = new Map(branches.flatMap((branch) => branch.choices ?? []).map((one) => [one.value, one]));
  return {
    keywords: only?.keywords ?? new Map(),
    types: branches.every(({ types }) => types) ? unique(branches.flatMap(({ types }) => types ?? [])) : undefined,
    choices: branches.every((branch) => branch.choices) ? [...choices.values()] : undefined,
    properties,
    required,
    alternatives: only?.alternatives ?? (sets.every(({ length }) => length > 0) ? sets : []),
  };
}

/** Its types apart from null, which generators add to whatever is optional. */
export const mainTypes = ({ types = [] }: Schema): string[] => types.filter((type) => type !== "null");
