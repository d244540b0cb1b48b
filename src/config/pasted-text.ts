// What a web page or a chat adds to a config that is copied from it.
import type { Scalar } from "yaml";

/** No-break, typographic and zero-width spaces. YAML reads them as letters. */
const ODD = "[\\u00a0\\u2000-\\u200b\\u202f\\u205f\\u2060\\u3000]";
/** In a line's indentation, or next to the punctuation that YAML needs a space around. */
const IN_LAYOUT = new RegExp(`(?<=^[ \\t-]*|[:,[{\\]}"'] *)${ODD}|${ODD}(?= *(#|$))`, "m");
const IN_PLAIN_TEXT = new RegExp(`(?<=^-?|^[\\w.-]+:)${ODD}|${ODD}(?=#)`);
const TRAILING = new RegExp(`(?:${ODD}| )+$`);
const FENCED = /^(\s*)(`{3,}|~{3,})[\w ]*(\r?\n[\s\S]*\n)[ \t]*\2\s*$/;
const FENCE = /^[ \t]*(```|~~~)/m;

export interface Leftover {
  offset: number;
  message: string;
}

function oddSpace(text: string, offset: number): Leftover {
  const code = text.charCodeAt(offset).toString(16).toUpperCase().padStart(4, "0");
  const kind = /200B|2060/.test(code) ? "zero-width" : /00A0|2007|202F/.test(code) ? "no-break" : "typographic";
  return {
    offset,
    message: `has a ${kind} space (U+${code}), as pasted from a web page; replace each with an ordinary space`,
  };
}

/** Drops a Markdown fence around the whole text. Lines keep their numbers. */
export const withoutFence = (text: string): string => text.replace(FENCED, "$1$3");

/** The text before what such a fence holds, that, and the text after it. */
export function splitAtFence(text: string): [string, string, string] {
  const body = FENCED.exec(text)?.[3];
  if (body === undefined) return ["", text, ""];
  const start = text.indexOf(body, text.search(/\S/));
  return [text.slice(0, start), body, text.slice(start + body.length)];
}

/** The likely cause of a syntax error at `errorAt`. A parser may notice it a line early, or many lines late. */
export function leftoverBehind(text: string, errorAt: number): Leftover | undefined {
  const upToError = text.slice(0, errorAt) + text.slice(errorAt).split("\n", 2).join("\n");
  const fence = upToError.search(FENCE);
  if (fence >= 0) return { offset: fence, message: "this line is a Markdown code fence; remove it" };
  const space = upToError.replace(/(?<=^ *#).*/gm, (comment) => "#".repeat(comment.length)).search(IN_LAYOUT);
  return space < 0 ? undefined : oddSpace(text, space);
}

/** An odd space that YAML has read into unquoted text, where it was meant as layout. */
export function leftoverIn({ range }: Scalar, text: string): Leftover | undefined {
  const [start = 0, end = 0] = range ?? [];
  const space = text.slice(start, end).search(IN_PLAIN_TEXT);
  return space < 0 ? undefined : oddSpace(text, start + space);
}

export const withoutTrailingSpace = (plain: string): string => plain.replace(TRAILING, "");
