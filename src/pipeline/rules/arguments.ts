// Reads a call's arguments so that no server's decoder can read them otherwise. Of a repeated key some decoders
// take the first and some the last, and Go's ignores letter case.
import type { Value } from "../../config/conditions.ts";
import { GatewayError } from "../../protocol/errors.ts";
import { foldKey, quote } from "../../protocol/json.ts";
import { build, countValues } from "../../protocol/raw-json.ts";

/** Read for a rule, values take several times the memory that was reserved for their message. */
const MOST_VALUES = 500_000;

export const unclear = (why: string): GatewayError => new GatewayError("denied", `Not called: ${why}.`);

export const shortKey = (key: string): string => quote(key.slice(0, 100));

/** Also as Go reads a lone surrogate, and as Java reads a dotted capital I. */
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
      throw unclear(`the arguments hold the key ${shortKey(key)} twice, in the same or another letter case`);
    this.set(key, value);
    if (folded !== key) this.#spellings = (this.#spellings ?? new Map()).set(folded, key);
  }

  /** To a rule, `force` must not look absent where the server would find `Force`. */
  override get(name: string): Value | undefined {
    const value = super.get(name);
    if (value === undefined && typeof name === "string") this.expectSpelling(name);
    return value;
  }

  expectSpelling(name: string): void {
    const given = this.spellingOf(name) ?? name;
    if (given !== name) throw unclear(`the argument ${shortKey(given)} must be spelt ${shortKey(name)}`);
  }
}

function scalar(text: string): Value {
  if (text[0] === '"' && !text.includes("\\")) return text.slice(1, -1);
  const value = JSON.parse(text);
  // Two large ids must not round to one number.
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d{16,40}$/.test(text) ? BigInt(text) : value;
}

function object(entries: [string, Value][]): Members {
  const members = new Members();
  for (const [key, value] of entries) members.add(key, value);
  return members;
}

export const readValue = (text: string): Value => build<Value>(text, { scalar, array: (items) => items, object });

/** The arguments in `text` with the `fixed` ones, which are JSON texts. Throws if decoders could differ on them. */
export function readArguments(text: string, fixed: Record<string, string> | undefined): Members {
  if (text.length > MOST_VALUES && countValues(text) > MOST_VALUES)
    throw unclear(`rules cannot judge arguments of over ${MOST_VALUES.toLocaleString("en")} keys and values`);
  const args = readValue(text);
  if (!(args instanceof Members)) throw unclear("the arguments must be an object");
  for (const [name, value] of Object.entries(fixed ?? {})) {
    args.expectSpelling(name);
    if (args.has(name)) args.set(name, readValue(value));
    else args.add(name, readValue(value));
  }
  return args;
}
