// JSON as hosts' files and READMEs have it: with comments, or as members without their braces.
import { type ParseError, parse, visit } from "jsonc-parser";
import type { Scalar } from "yaml";
import type { Leftover } from "./pasted-text.ts";

const REMOVE_IT = "YAML has no // or /* comments; remove this one, or start it with #";
const COMMENT = /(?<=^[ \t]*|[,[{"\]}][ \t]+)\/[/*]\s/m;

function isJson(text: string): boolean {
  const errors: ParseError[] = [];
  parse(text, errors, { allowTrailingComma: true });
  return errors.length === 0;
}

const looksLikeJson = (text: string): boolean => /^\s*[{"/]/.test(text);

export const lacksBraces = (text: string): boolean => looksLikeJson(text) && isJson(`{${text}\n}`);

/** JSON with spaces in place of its comments, so that all else keeps its offset. Any other text stays as it is. */
export function withoutComments(json: string): string {
  if (!looksLikeJson(json) || !isJson(json)) return json;
  let blanked = "";
  visit(json, {
    onComment(offset, length) {
      blanked += json.slice(blanked.length, offset) + json.slice(offset, offset + length).replace(/[^\r\n]/g, " ");
    },
  });
  return blanked + json.slice(blanked.length);
}

/** Such JSON as text that YAML reads, with the same line numbers. */
export function jsonAsYaml(saved: string): string {
  const text = saved.replace(/^\ufeff/, "");
  return withoutComments(lacksBraces(text) ? `{${text}\n}` : text);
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
