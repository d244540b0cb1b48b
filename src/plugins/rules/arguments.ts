// Reads a call's arguments so that no server's decoder can read them otherwise. Of a repeated key some decoders
// take the first and some the last, and Go's ignores letter case.

import type { Call, Entry } from "../../plugin.ts";
import { ARGUMENT_NAME, type Definition, listedName } from "../../protocol/definitions.ts";
import { notCalled } from "../../protocol/errors.ts";
import { build, countValues, foldKey, Json, quote } from "../../protocol/json.ts";
import type { Value } from "./conditions.ts";

/** As `Map`s, values take several times the memory that was reserved for their message, so their number is bounded. */
const MAX_VALUES = 500_000;

/** The JSON text of each argument that the config sets. */
type Fixed = Record<string, string>;

export const argumentsOf = ({ params }: Call): Json => params.object("arguments") ?? Json.empty;

export const quotedKey = (key: string): string => quote(key.slice(0, 100));

/**
 * One form for all keys that some decoder takes for the same. Besides ignoring case, Go replaces a lone surrogate,
 * and Java takes a dotted capital I for `i`.
 */
const fold = (key: string): string =>
  /^[ -~]*$/.test(key)
    ? key.toLowerCase()
    : foldKey(key.toLowerCase().replace(/\p{Cs}/gu, "\ufffd")).replaceAll("i\u0307", "i");

/** An object of the arguments. No two of its keys differ only in letter case. */
export class Members extends Map<string, Value> {
  /** The keys that folding changes, by their folded form. Most objects have none. */
  #spellings: Map<string, string> | undefined;

  /** The key that a decoder which ignores case would take for `name`. */
  spellingOf(name: string): string | undefined {
    const folded = fold(name);
    return this.has(folded) ? folded : this.#spellings?.get(folded);
  }

  add(key: string, value: Value): void {
    const folded = fold(key);
    if (this.has(folded) || this.#spellings?.has(folded))
      throw notCalled(`the arguments hold the key ${quotedKey(key)} twice, in the same or another letter case`);
    this.set(key, value);
    if (folded !== key) this.#spellings = (this.#spellings ?? new Map()).set(folded, key);
  }

  /** Throws for `force` if the arguments have `Force`: a rule would find nothing where the server may find a value. */
  override get(name: string): Value | undefined {
    const value = super.get(name);
    if (value === undefined && typeof name === "string") this.expectSpelling(name);
    return value;
  }

  /** Throws if the arguments have this key in another letter case. */
  expectSpelling(name: string): void {
    const given = this.spellingOf(name) ?? name;
    if (given !== name) throw notCalled(`the argument ${quotedKey(given)} must be spelt ${quotedKey(name)}`);
  }
}

function scalar(text: string): Value {
  if (text[0] === '"' && !text.includes("\\")) return text.slice(1, -1);
  const value = JSON.parse(text);
  // As doubles, two large ids could round to the same number.
  const isBigInteger = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d{16,40}$/.test(text);
  return isBigInteger ? BigInt(text) : value;
}

function object(entries: [string, Value][]): Members {
  const members = new Members();
  for (const [key, value] of entries) members.add(key, value);
  return members;
}

const readValue = (text: string): Value => build<Value>(text, { scalar, array: (items) => items, object });

/** The arguments in `text` with the `fixed` ones. Throws if decoders could differ on them. */
export function readArguments(text: string, fixed: Fixed | undefined): Members {
  if (text.length > MAX_VALUES && countValues(text) > MAX_VALUES)
    throw notCalled(`rules cannot judge arguments of over ${MAX_VALUES.toLocaleString("en")} keys and values`);
  const args = readValue(text);
  if (!(args instanceof Members)) throw notCalled("the arguments must be an object");
  for (const [name, value] of Object.entries(fixed ?? {})) {
    args.expectSpelling(name);
    if (args.has(name)) args.set(name, readValue(value));
    else args.add(name, readValue(value));
  }
  return args;
}

/** The config's fixed arguments, under the names that the tool lists. */
export function asListed(fixed: Fixed, tool: Definition): Fixed {
  if (Object.keys(fixed).every((name) => ARGUMENT_NAME.test(name))) return fixed;
  const { inputSchema } = JSON.parse(tool.json.text);
  return Object.fromEntries(Object.entries(fixed).map(([name, json]) => [listedName(name, inputSchema), json]));
}

export const fixedOf = (entry: Entry | undefined): Fixed | undefined =>
  entry?.settings?.arguments && asListed(entry.settings.arguments, entry.target.tool?.definition ?? entry.definition);
