// Appends rules to a config as text. They go last, so that none of them gets in before a denial of the user's.
import { isDeepStrictEqual } from "node:util";
import { isMap, isNode, isSeq, parseDocument } from "yaml";
import { withoutComments } from "../config/pasted/text.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { dig } from "../protocol/json.ts";
import { listOf } from "./policies/policy.ts";
import type { ImportedRule } from "./policies/tool-rules.ts";
import { endLine, lineStart, withEndingsOf } from "./text-file.ts";
import { editDocument } from "./yaml-edits.ts";

const writtenRules = (text: string, file: string): unknown[] => listOf(dig(new YamlFile(file, text).value, "rules"));

export const hasRule = (text: string, file: string, rule: ImportedRule): boolean =>
  writtenRules(text, file).some((written) => isDeepStrictEqual(written, rule));

function splice(text: string, rules: ImportedRule[]): string {
  const root = parseDocument(withoutComments(text)).contents;
  const insert = (at: number, addition: string): string =>
    text.slice(0, at) + withEndingsOf(text, addition) + text.slice(at);
  const endOf = (node: unknown): number | undefined => (isNode(node) ? node.range?.[1] : undefined);
  const lineEnd = (at: number): number => at + text.slice(at).search(/\r?\n|$/);
  const json = JSON.stringify(rules);
  const items = (indent: number): string =>
    rules
      .flatMap((rule) =>
        Object.entries(rule).map(
          ([key, value], at) => `${at === 0 ? "-" : " "} ${key}: ${key === "action" ? value : JSON.stringify(value)}`,
        ),
      )
      .map((line) => `\n${" ".repeat(indent)}${line}`)
      .join("");

  const pairs = isMap(root) ? root.items : [];
  const { key, value } = pairs.find((pair) => String(pair.key) === "rules") ?? {};
  if (!key && isMap(root) && root.flow) return insert(endOf(pairs.at(-1)?.value) ?? 1, `, "rules": ${json}`);
  if (!key) return endLine(text) + withEndingsOf(text, `rules:${items(2)}\n`);
  if (!isSeq(value)) return insert(lineEnd(endOf(key) ?? 0), items(2));
  const [start = 0, last] = [value.range?.[0], endOf(value.items.at(-1))];
  if (value.flow) return insert(last ?? start + 1, (last ? ", " : "") + json.slice(1, -1));
  return insert(lineEnd(text.slice(0, last).trimEnd().length), items(start - lineStart(text, start)));
}

export function addRules(text: string, file: string, rules: ImportedRule[]): string {
  if (rules.length === 0) return text;
  const added = editDocument(text, (document) => splice(document, rules));
  try {
    if (isDeepStrictEqual(writtenRules(added, file), [...writtenRules(text, file), ...rules])) return added;
  } catch {
    // The addition broke the syntax.
  }
  throw new Error(`${file}: cannot add to \`rules\` as it is written; make it a plain list`);
}
