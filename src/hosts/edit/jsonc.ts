// JSON with comments. jsonc-parser's own `modify` drops the comments beside what it removes, so edits are made here.

import { findNodeAtLocation, type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import type { Syntax } from "./host-editor.ts";
import { cutMember, endLine, withEndingsOf } from "./text-file.ts";

export const ODD_SPACE_HINT = "; there is a space of an unusual kind, as from a web page";
/** Under these keys a number is text, so `1.10` and long ids stay as they were written. */
const TEXT_KEYS = /^(env|environment|args|headers)$/;
const SPACE_AND_COMMENTS = /^(?:\s|\/\/.*|\/\*[\s\S]*?\*\/)*/;

const endOf = (node: Node): number => node.offset + node.length;
const splice = (text: string, from: number, to: number, addition = ""): string =>
  text.slice(0, from) + addition + text.slice(to);
const nextToken = (text: string, from: number): number =>
  from + (SPACE_AND_COMMENTS.exec(text.slice(from))?.[0].length ?? 0);
const indentUnit = (text: string): string => /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";

function parse(text: string, file: string): unknown {
  const fail = (offset: number, message: string): never => {
    throw new Error(`${file}:${text.slice(0, offset).split("\n").length}: ${message}`);
  };
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  for (const { error, offset, length } of errors) {
    const what = printParseErrorCode(error).replace(/\B[A-Z]/g, " $&");
    const token = text.slice(offset, offset + length);
    let hint = /^['“”‘’]/.test(token) ? '; JSON takes only straight double quotes (")' : "";
    if (/^Invalid (Escape|Unicode)/.test(what)) hint = "; write each \\ of a Windows path as \\\\";
    if (/^\s/.test(token)) hint = ODD_SPACE_HINT;
    fail(offset, `not valid JSON: ${what.toLowerCase()}${hint}`);
  }

  const read = (node: Node, isText: boolean): unknown => {
    if (node.type === "number" && isText) return text.slice(node.offset, endOf(node));
    if (node.type === "array") return node.children?.map((child) => read(child, isText));
    if (node.type !== "object") return node.value;
    const members = new Map<string, unknown>();
    for (const { children: [key, value] = [] } of node.children ?? []) {
      if (!key || !value) continue;
      // People paste a second block below the first. Taking either would lose the other's servers.
      if (members.has(key.value) && value.type === "object") fail(key.offset, `${key.value} is given twice`);
      members.set(key.value, read(value, isText || TEXT_KEYS.test(key.value)));
    }
    return Object.fromEntries(members);
  };
  return root ? read(root, false) : {};
}

function nodeAt(text: string, path: string[]): Node | undefined {
  const root = parseTree(text, [], { allowTrailingComma: true });
  return root && findNodeAtLocation(root, path);
}

function add(text: string, path: string[], entry: string): string {
  const map = nodeAt(text, path);
  if (!map && path.length === 0) return add(endLine(`${endLine(text)}{}`), path, entry);
  if (!map) return add(add(text, path.slice(0, -1), `${JSON.stringify(path.at(-1))}: {}`), path, entry);
  if (map.type === "null") return add(splice(text, map.offset, endOf(map), "{}"), path, entry);

  const last = map.children?.at(-1);
  const hasTrailingComma = last && text[nextToken(text, endOf(last))] === ",";
  const inside = text.slice(0, endOf(map) - 1).trimEnd().length;
  const newLine = (depth: number): string => `\n${indentUnit(text).repeat(depth)}`;
  const closing = text.slice(inside, endOf(map)).includes("\n") ? "" : newLine(path.length);
  const addition = `${newLine(path.length + 1)}${entry}${hasTrailingComma ? "," : ""}${closing}`;
  const added = splice(text, inside, closing ? endOf(map) - 1 : inside, withEndingsOf(text, addition));
  return last && !hasTrailingComma ? splice(added, endOf(last), endOf(last), ",") : added;
}

/** Cuts a property out of its object, or an item out of its list. */
function cut(text: string, node: Node): string {
  const siblings = node.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(node) - 1];
  return cutMember(text, [node.offset, endOf(node)], previous && endOf(previous), (from) => nextToken(text, from));
}

function remove(text: string, path: string[], name: string): { text: string; entry: string } {
  const node = nodeAt(text, [...path, name])?.parent;
  return node ? { text: cut(text, node), entry: text.slice(node.offset, endOf(node)) } : { text, entry: "" };
}

/** Adds a text to the end of a list, which is made if it is missing. */
export function addItem(text: string, path: string[], item: string): string {
  const [list, value] = [nodeAt(text, path), JSON.stringify(item)];
  if (!list) return add(text, path.slice(0, -1), `${JSON.stringify(path.at(-1))}: [${value}]`);
  const last = list.children?.at(-1);
  if (!last) return splice(text, list.offset + 1, list.offset + 1, value);
  const space = /\r?\n[ \t]*$/.exec(text.slice(list.offset, last.offset))?.[0] ?? " ";
  return splice(text, endOf(last), endOf(last), `,${space}${value}`);
}

export function removeItem(text: string, path: string[], item: unknown): string {
  const node = nodeAt(text, path)?.children?.findLast(({ value }) => value === item);
  return node ? cut(text, node) : text;
}

export const jsonc: Syntax = {
  parse,
  add,
  remove,
  print(text, path, name, entry) {
    const unit = indentUnit(text);
    const value = JSON.stringify(entry, null, unit).replaceAll("\n", `\n${unit.repeat(path.length + 1)}`);
    return `${JSON.stringify(name)}: ${value}`;
  },
};
