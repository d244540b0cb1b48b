// JSON as hosts' files and READMEs have it: with comments, or as members without their braces.
import { type ParseError, parse, stripComments } from "jsonc-parser";
import type { Scalar } from "yaml";
import type { Leftover } from "./pasted-text.ts";

const REMOVE_IT = "YAML has no // or /* comments; remove this one, or start it with #";
const COMMENT = /(?<=^[ \t]*|[,[{"\]}][ \t]+)\/[/*]\s/m;

function isJson(text: string): boolean {
  const errors: ParseError[] = [];
  parse(text, errors, { allowTrailingComma: true });
  return errors.length === 0;
}

/** Such JSON as text that YAML reads, with the same line numbers. Any other text stays as it is. */
export function jsonAsYaml(saved: string): string {
  const text = saved.replace(/^\ufeff/, "");
  if (!/^\s*[{"/]/.test(text)) return saved;
  const json = [text, `{${text}\n}`].find(isJson);
  return json === undefined ? saved : stripComments(json, " ");
}

/** A comment in JSON that was pasted into YAML, as the cause of a syntax error at `errorAt`. */
export function commentBehind(text: string, errorAt: number): Leftover | undefined {
  const from = text.lastIndexOf("\n", text.lastIndexOf("\n", errorAt) - 1) + 1;
  const at = text.slice(from).split("\n", 3).join("\n").search(COMMENT);
  return at < 0 ? undefined : { offset: from + at, message: REMOVE_IT };
}

/** One that YAML has read as the start of the quoted key or argument on the next line. */
export function commentIn({ range }: Scalar, text: string): Leftover | undefined {
  const [offset = 0, end = 0] = range ?? [];
  return /^\/(\/.*\n\s*"|[/*] )/.test(text.slice(offset, end).replaceAll("\r", ""))
    ? { offset, message: REMOVE_IT }
    : undefined;
}
