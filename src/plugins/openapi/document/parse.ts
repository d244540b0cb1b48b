// Parses one file of a document.

import { requireLibrary } from "../../../lib/lazy.ts";
import { oddSpaceIn } from "../../../lib/odd-spaces.ts";
import { decodeUtf8 } from "../../../lib/utf8.ts";

/** A few lines of YAML aliases can stand for billions of values. */
const MAX_VALUES = 10_000_000;
/** A brace and then a quoted key, or a comment. YAML may start with a brace too, but need not quote. */
const STARTS_AS_JSON = /^\s*(\{\s*["/]|\/[/*])/;

function countValues(value: unknown, counts: Map<object, number>): number {
  if (typeof value !== "object" || value === null) return 1;
  let count = counts.get(value);
  if (count !== undefined) return count;
  // An alias inside its own anchor never ends.
  counts.set(value, Infinity);
  count = Object.values(value).reduce((sum: number, item) => sum + countValues(item, counts), 1);
  counts.set(value, count);
  return count;
}

/** Only the lines next to it are searched for a pasted space, as descriptions elsewhere may rightly hold one. */
function mistakeAt(text: string, index: number, reason: string): string {
  const lines = text.split("\n", index + 1);
  const causes = [index - 1, index].flatMap((at) => {
    const space = oddSpaceIn(lines[at]?.slice(0, 1000) ?? "");
    return space ? [`; line ${at + 1} ${space.message}`] : [];
  });
  return `line ${index + 1}: ${reason}${causes[0] ?? ""}`;
}

/** Its library loads only when `JSON.parse` will not do, as most large documents are JSON. */
function parseYaml(text: string): unknown {
  const { load, CORE_SCHEMA, mergeTag, YAMLException }: typeof import("js-yaml") = requireLibrary("js-yaml");
  let value: unknown;
  try {
    // `json` lets a repeated key replace the earlier one, as it does in JSON.
    value = load(text, { schema: CORE_SCHEMA.withTags(mergeTag), json: true, maxDepth: 500 });
  } catch (error) {
    // The library's own message quotes the lines around the mistake, which may hold a secret.
    if (!(error instanceof YAMLException)) throw error;
    throw new Error(error.mark ? mistakeAt(text, error.mark.line, error.reason) : error.reason);
  }
  if (countValues(value, new Map()) <= MAX_VALUES) return value;
  throw new Error(`its aliases expand to more than ${MAX_VALUES.toLocaleString("en")} values`);
}

/** `JSON.parse` names no line, and takes no comment or trailing comma. */
function parseLooseJson(text: string): unknown {
  const { parse, printParseErrorCode }: typeof import("jsonc-parser") = requireLibrary("jsonc-parser");
  const errors: import("jsonc-parser").ParseError[] = [];
  const value = parse(text, errors, { allowTrailingComma: true });
  if (!errors[0]) return value;
  const cause = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
  throw new Error(`line ${text.slice(0, errors[0].offset).split("\n").length}: ${cause.toLowerCase()}`);
}

/** Reads JSON or YAML. A mistake is reported with its line. */
export function parseDocument(bytes: Uint8Array): unknown {
  const text = decodeUtf8(bytes);
  if (/^\s*</.test(text)) throw new Error("it is a web page or XML; give the address of the JSON or YAML document");
  if (/^\s*(```|~~~)/.test(text)) throw new Error("it is in a Markdown code fence; remove that");
  if (!STARTS_AS_JSON.test(text)) return parseYaml(text);
  try {
    return JSON.parse(text);
  } catch {
    return parseLooseJson(text);
  }
}
