// Changes a YAML file as text, since printing the parsed document would reformat what the user wrote.
import { isDeepStrictEqual } from "node:util";
import { isCollection, isMap, isNode, isPair, isScalar, isSeq, parseDocument, stringify } from "yaml";
import { endLine, lineStart, withEndingsOf } from "../../hosts/text-file.ts";

type Path = (string | number)[];

const parse = (text: string): ReturnType<typeof parseDocument> =>
  parseDocument(text, { merge: true, stringKeys: true, logLevel: "error" });

function startOf(node: unknown): number {
  if (isPair(node)) return startOf(node.key);
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

/** Where its own text ends. A block's range runs on over the comments after it. */
function endOf(node: unknown): number {
  if (isPair(node)) return Math.max(endOf(node.key), endOf(node.value));
  if (isCollection(node) && !node.flow) return endOf(node.items.at(-1));
  return isNode(node) ? (node.range?.[1] ?? 0) : 0;
}

/** The start of the line after the one on which something ends. */
const lineAfter = (text: string, end: number): number => text.indexOf("\n", end - 1) + 1 || text.length;

const columnOf = (text: string, node: unknown): number => startOf(node) - lineStart(text, startOf(node));

const nest = (path: Path, value: unknown): unknown => path.reduceRight((inner, key) => ({ [key]: inner }), value);

/** Refuses an edit that the text's layout made mean something else, such as one of an anchor. */
function verified(
  before: string,
  after: string,
  path: Path,
  change: (document: ReturnType<typeof parse>) => void,
): string {
  // Nothing, and a map of nothing, are the same to the config.
  const meaning = (document: ReturnType<typeof parse>): unknown =>
    JSON.parse(JSON.stringify(document.toJS({ maxAliasCount: -1 }), (_, value) => value ?? {}));
  try {
    const [wanted, got] = [parse(before), parse(after)];
    change(wanted);
    if (got.errors.length === 0 && isDeepStrictEqual(meaning(got), meaning(wanted))) return after;
  } catch {
    // An alias has lost its anchor.
  }
  throw new Error(`cannot change ${path.join(".")} as it is written, as with a YAML anchor or alias; edit it by hand`);
}

/** Adds a key that is not there yet, and the maps that lead to it. */
export function addEntry(text: string, path: string[], value: unknown): string {
  const document = parse(text);
  let depth = path.length - 1;
  while (depth > 0 && !document.hasIn(path.slice(0, depth))) depth--;
  const parent = document.getIn(path.slice(0, depth), true);
  const addition = nest(path.slice(depth), value);
  const insertBlock = (into: string, at: number, indent: number): string => {
    const block = stringify(addition, { lineWidth: 0 }).replace(/^(?=.)/gm, " ".repeat(indent));
    return endLine(into.slice(0, at)) + withEndingsOf(into, block) + into.slice(at);
  };

  const owner = document.getIn(path.slice(0, Math.max(depth - 1, 0)), true);
  const members = JSON.stringify(addition).slice(1, -1);
  let after = text;
  if (isMap(parent) && parent.flow) {
    const at = parent.items.length > 0 ? endOf(parent.items.at(-1)) : startOf(parent) + 1;
    after = text.slice(0, at) + (parent.items.length > 0 ? ", " : "") + members + text.slice(at);
  } else if (isMap(parent)) {
    after = insertBlock(text, lineAfter(text, endOf(parent)), columnOf(text, parent.items[0]));
  } else if (isScalar(parent) && parent.value === null && isMap(owner)) {
    const [head, tail] = [text.slice(0, startOf(parent)), text.slice(endOf(parent))];
    after = owner.flow
      ? `${head}{${members}}${tail}`
      : insertBlock(head + tail, lineAfter(head + tail, head.length), columnOf(text, owner.items[0]) + 2);
  }
  return verified(text, after, path, (wanted) =>
    isMap(parent)
      ? wanted.setIn(path.slice(0, depth + 1), nest(path.slice(depth + 1), value))
      : wanted.setIn(path.slice(0, depth), addition),
  );
}

/** Removes a map's key or a list's item. The comments above and below it stay. */
export function removeEntry(text: string, path: Path): string {
  const parent = parse(text).getIn(path.slice(0, -1), true);
  const items: unknown[] = isCollection(parent) ? parent.items : [];
  const at = isSeq(parent)
    ? Number(path.at(-1))
    : items.findIndex((item) => isPair(item) && String(item.key) === path.at(-1));
  const [start, end] = [startOf(items[at]), endOf(items[at])];
  let after = text;
  if (isCollection(parent) && parent.flow) {
    const comma = /^\s*,[ \t]*/.exec(text.slice(end))?.[0] ?? "";
    const head = text.slice(0, start);
    after = (comma ? head : head.replace(/,\s*$/, "")) + text.slice(end + comma.length);
    // An entry that had lines of its own leaves no empty one.
    if (comma)
      after =
        after.slice(0, lineStart(after, start)) + after.slice(lineStart(after, start)).replace(/^[ \t]*\r?\n/, "");
  } else if (at >= 0 && items.length > 0) {
    // An emptied list must stay a list: without one, a profile would show every server.
    const isEmptied = isSeq(parent) && items.length === 1;
    const filler = isEmptied ? withEndingsOf(text, `${" ".repeat(columnOf(text, items[0]))}[]\n`) : "";
    after = text.slice(0, lineStart(text, start)) + filler + text.slice(lineAfter(text, end));
  }
  return verified(text, after, path, (wanted) => {
    if (!wanted.deleteIn(path)) throw new Error("it comes from elsewhere");
  });
}

/** Removes an item from a list of texts, for which one text may stand. */
export function removeFromList(text: string, path: Path, item: string): string {
  const list = parse(text).getIn(path, true);
  if (isScalar(list)) {
    const after = `${text.slice(0, startOf(list))}[]${text.slice(endOf(list))}`;
    return verified(text, after, path, (wanted) => wanted.setIn(path, []));
  }
  const at = isSeq(list) ? list.items.findIndex((one) => isScalar(one) && one.source === item) : -1;
  return removeEntry(text, at < 0 ? [...path, item] : [...path, at]);
}
