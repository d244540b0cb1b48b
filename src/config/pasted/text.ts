// A config that was pasted whole: in a Markdown fence, or as JSON that has comments or lacks its outer braces.
import { type ParseError, parse, visit } from "jsonc-parser";

const FENCED = /^(\s*)(`{3,}|~{3,})[\w ]*(\r?\n[\s\S]*\n)[ \t]*\2\s*$/;

function isJson(text: string): boolean {
  const errors: ParseError[] = [];
  parse(text, errors, { allowTrailingComma: true });
  return errors.length === 0;
}

const looksLikeJson = (text: string): boolean => /^\s*[{"/]/.test(text);

export const lacksBraces = (text: string): boolean => looksLikeJson(text) && isJson(`{${text}\n}`);

/** What a fence around the whole text holds, if there is one. */
export const fencedPart = (text: string): string | undefined => FENCED.exec(text)?.[3];

/** Puts spaces in place of JSON's comments, so that all else keeps its offset. Text that is not JSON stays as it is. */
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

/** Gives text that the YAML parser reads, with the same line numbers. */
export function asYaml(saved: string): string {
  const text = saved
    .replace(/^\ufeff/, "")
    // YAML takes a lone CR for a line break, but the parser does not.
    .replace(/\r(?!\n)/g, "\n")
    .replace(FENCED, "$1$3");
  return withoutComments(lacksBraces(text) ? `{${text}\n}` : text);
}
