// Adds servers to a config as text, since printing the parsed document would reformat what the user wrote.
import { isDeepStrictEqual } from "node:util";
import { Document, isMap, isNode, isScalar, parseDocument, visit } from "yaml";
import { writtenServers } from "./compare.ts";
import { endLine, lineStart, withEndingsOf } from "./text-file.ts";
import type { ImportedServer } from "./translate.ts";

type Servers = Map<string, ImportedServer>;

const startOf = (node: unknown): number | undefined => (isNode(node) ? node.range?.[0] : undefined);
const endOf = (node: unknown): number | undefined => (isNode(node) ? node.range?.[1] : undefined);

function asBlock(servers: Servers, indent: number): string {
  const document = new Document(servers, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(_, list) {
      list.flow = true;
    },
  });
  const text = document.toString({
    lineWidth: 0,
    flowCollectionPadding: false,
    blockQuote: false,
    doubleQuotedAsJSON: true,
  });
  return text.replace(/^(?=.)/gm, " ".repeat(indent));
}

function splice(text: string, servers: Servers): string {
  const root = parseDocument(text).contents;
  const pairs = isMap(root) ? root.items : [];
  const at = pairs.findIndex(({ key }) => /^(servers|mcpServers)$/.test(String(key)));
  const { key, value } = pairs[at] ?? {};
  if (!key) return endLine(text) + withEndingsOf(text, `servers:\n${asBlock(servers, 2)}`);

  if (isMap(value) && value.flow) {
    const last = endOf(value.items.at(-1)?.value);
    const [from = 0, to = 0] = [startOf(value), endOf(value)];
    const isInBlock = isMap(root) && !root.flow;
    if (last === undefined && isInBlock && /^\{\s*\}$/.test(text.slice(from, to)))
      return splice(text.slice(0, from).trimEnd() + text.slice(to), servers);
    const members = JSON.stringify(Object.fromEntries(servers)).slice(1, -1);
    return text.slice(0, last ?? from + 1) + (last ? ", " : "") + members + text.slice(last ?? from + 1);
  }
  if (isScalar(value) && value.value === null && value.source)
    return splice(text.slice(0, startOf(value)).trimEnd() + text.slice(endOf(value)), servers);

  const column = (offset = 0): number => offset - lineStart(text, offset);
  const indent = isMap(value) ? column(startOf(value.items[0]?.key)) : column(startOf(key)) + 2;
  const next = startOf(pairs[at + 1]?.key);
  const lines = text.slice(0, next === undefined ? undefined : lineStart(text, next)).split(/(?<=\n)/);
  // Blank lines and unindented comments at the end belong to whatever follows.
  const before = lines.slice(0, lines.findLastIndex((line) => !/^(#|\s*$|\.\.\.\s*$)/.test(line)) + 1).join("");
  return endLine(before) + withEndingsOf(text, asBlock(servers, indent)) + text.slice(before.length);
}

export function addServers(text: string, file: string, servers: Servers): string {
  const added = splice(text, servers);
  const wanted = new Map([...writtenServers(text, file), ...servers]);
  if (parseDocument(added).errors.length === 0 && isDeepStrictEqual(writtenServers(added, file), wanted)) return added;
  throw new Error(`${file}: cannot add to \`servers\` as it is written; make it a plain map of servers by name`);
}
