// JSON is handled as text. Parsing would round long numbers, reorder members and drop repeated ones.
import { messageOf } from "./dom.ts";

const CLOSERS: Record<string, string> = { "{": "}", "[": "]" };
/** Indenting without end would make deeply nested text grow with the square of its length. */
const MAX_INDENT = 24;

function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at + 1;
}

/** Each string, literal and punctuation mark of valid JSON. */
function eachToken(text: string, visit: (token: string, start: number) => void): void {
  const next = /[{}[\],:"]|[^\s{}[\],:"]+/g;
  for (let match = next.exec(text); match; match = next.exec(text)) {
    if (match[0] === '"') next.lastIndex = endOfString(text, match.index);
    visit(text.slice(match.index, next.lastIndex), match.index);
  }
}

/** What stands between an array's or object's own commas and colons. */
function parts(text: string): string[] {
  const found: string[] = [];
  let [depth, from] = [0, 0];
  eachToken(text, (token, start) => {
    const isClosing = token === "}" || token === "]";
    if (depth === 1 && (isClosing || token === "," || token === ":")) {
      found.push(text.slice(from, start).trim());
      from = start + 1;
    }
    if (isClosing) depth--;
    else if ((token === "{" || token === "[") && depth++ === 0) from = start + 1;
  });
  return found.filter((part) => part !== "");
}

export const isObjectText = (text: string): boolean => /^\s*\{/.test(text);

/** An array's elements; none for anything else. */
export const elements = (text = ""): string[] => (/^\s*\[/.test(text) ? parts(text) : []);

/** An object's members in their order, repeated ones too; none for anything else. */
export function entries(text = ""): [string, string][] {
  const all = isObjectText(text) ? parts(text) : [];
  return all.flatMap((key, at): [string, string][] => (at % 2 === 0 ? [[JSON.parse(key), all[at + 1] ?? ""]] : []));
}

export const members = (text?: string): Map<string, string> => new Map(entries(text));

export const objectOf = (pairs: [string, string][]): string =>
  `{${pairs.map(([key, value]) => `${JSON.stringify(key)}:${value}`).join(",")}}`;

/** The string that this JSON is, if it is one. */
export const stringIn = (text = ""): string | undefined => (text.startsWith('"') ? JSON.parse(text) : undefined);

/** Equal for texts that differ only in spaces, escapes and the order of members. */
export function canonical(text: string): string {
  if (/^\s*\[/.test(text)) return `[${elements(text).map(canonical).join(",")}]`;
  if (!isObjectText(text)) return text.startsWith('"') ? JSON.stringify(stringIn(text)) : text.trim();
  const sorted = entries(text).sort(([a], [b]) => (a < b ? -1 : 1));
  return objectOf(sorted.map(([key, value]) => [key, canonical(value)]));
}

/** A string token's lines, if it has several. Escapes of characters that cannot be seen stay as they are. */
function linesIn(token: string): string[] | undefined {
  if (!token.includes("\\n")) return undefined;
  const lines = token
    .slice(1, -1)
    .replace(/\\r\\n|\\["\\/nt]/g, (escaped) => JSON.parse(`"${escaped}"`))
    .split(/\r?\n/);
  return lines.length > 1 ? lines : undefined;
}

/**
 * Changes nothing but the spaces between tokens. For `reading`, a string with lines, such as code or a stack trace,
 * is shown as those lines. Each has a bar in front, so that none can pass for a member.
 */
export function indent(text: string, purpose: "editing" | "reading" = "editing"): string {
  let [result, depth, previous] = ["", 0, ""];
  let lines: string[] | undefined;
  const newLine = (): string => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  eachToken(text, (token) => {
    const isClosing = token === "}" || token === "]";
    if (isClosing) depth--;
    const isEmpty = isClosing && CLOSERS[previous] === token;
    if (!isEmpty && (isClosing || previous === "," || previous === "{" || previous === "[")) result += newLine();
    const isAfterLines = lines !== undefined;
    lines = purpose === "reading" ? linesIn(token) : undefined;
    if (lines) result += lines.map((line) => `${newLine()}  │ ${line}`).join("");
    else if (token !== "," || !isAfterLines) result += token === ":" ? ": " : token;
    if (token === "{" || token === "[") depth++;
    previous = token;
  });
  return result;
}

/** Why this is not JSON, if it is not. */
export function syntaxError(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}
