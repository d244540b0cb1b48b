// Finds what pasting has left in a config and YAML misreads: a stray fence, a web page's space, or a JSON comment.
import type { Scalar } from "yaml";

/** No-break, typographic and zero-width spaces. YAML reads them as letters. */
const ODD_SPACE = "[\\u00a0\\u2000-\\u200b\\u202f\\u205f\\u2060\\u3000]";
/** One in a line's indentation, or beside the punctuation that YAML needs a space around. */
const IN_LAYOUT = new RegExp(`(?<=^[ \\t-]*|[:,[{\\]}"'] *)${ODD_SPACE}|${ODD_SPACE}(?= *(#|$))`, "m");
const IN_PLAIN_TEXT = new RegExp(`(?<=^-?|^[\\w.-]+:)${ODD_SPACE}|${ODD_SPACE}(?=#)`);
export const TRAILING_SPACES = new RegExp(`(?:${ODD_SPACE}| )+$`);
const FENCE = /^[ \t]*(```|~~~)/m;
const JSON_COMMENT = /(?<=^[ \t]*|[,[{"\]}][ \t]+)\/[/*]\s/m;
/** YAML joins a JSON comment with the quoted key or argument on the next line. */
const COMMENT_AS_TEXT = /^\/(\/.*\r?\n\s*"|[/*] )/;
const REMOVE_COMMENT = "YAML has no // or /* comments; remove this one, or start it with #";

interface Leftover {
  offset: number;
  message: string;
}

function oddSpace(text: string, offset: number): Leftover {
  const code = text.charCodeAt(offset).toString(16).toUpperCase().padStart(4, "0");
  const kind = /200B|2060/.test(code) ? "zero-width" : /00A0|2007|202F/.test(code) ? "no-break" : "typographic";
  const message = `has a ${kind} space (U+${code}), as pasted from a web page; replace each with an ordinary space`;
  return { offset, message };
}

/** The first such space that stands where YAML needs an ordinary one. */
export function oddSpaceIn(text: string): Leftover | undefined {
  const offset = text.replace(/(?<=^ *#).*/gm, (comment) => "#".repeat(comment.length)).search(IN_LAYOUT);
  return offset < 0 ? undefined : oddSpace(text, offset);
}

/** The likely cause of a syntax error at `errorAt`. The parser may notice it a line early, or many lines late. */
export function leftoverBehind(text: string, errorAt: number): Leftover | undefined {
  const upToError = text.slice(0, errorAt) + text.slice(errorAt).split("\n", 2).join("\n");
  const fence = upToError.search(FENCE);
  if (fence >= 0) return { offset: fence, message: "this line is a Markdown code fence; remove it" };
  const space = oddSpaceIn(upToError);
  if (space) return space;
  const lineBefore = text.lastIndexOf("\n", text.lastIndexOf("\n", errorAt) - 1) + 1;
  const comment = upToError.slice(lineBefore).search(JSON_COMMENT);
  return comment < 0 ? undefined : { offset: lineBefore + comment, message: REMOVE_COMMENT };
}

/** A leftover that caused no error, because YAML has read it as part of this unquoted text. */
export function leftoverIn({ range }: Scalar, text: string): Leftover | undefined {
  const [start = 0, end = 0] = range ?? [];
  const written = text.slice(start, end);
  const space = written.search(IN_PLAIN_TEXT);
  if (space >= 0) return oddSpace(text, start + space);
  return COMMENT_AS_TEXT.test(written) ? { offset: start, message: REMOVE_COMMENT } : undefined;
}
