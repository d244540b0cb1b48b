// Finds the arguments and the labels that a condition reads.

import type * as Cel from "@bufbuild/cel";

export type Expr = ReturnType<typeof Cel.parse>["expr"];

/** Stands in a path for any item of a list, or for a key that is computed. */
export const ANY = "*";

/** The keys from `args` to a value, or from `tool` or `seen`. The first is that variable's name. */
export type Path = string[];

/** A label counts as a key of `seen` or of `tool.labels`. Gives the one that a path ends in, if it does. */
export function labelAt([name, ...keys]: Path): string | undefined {
  if (name === "seen") return keys.length === 1 ? keys[0] : undefined;
  return name === "tool" && keys[0] === "labels" && keys.length === 2 ? keys[1] : undefined;
}

export function literalText(expr: Expr | undefined): string | undefined {
  const constant = expr?.exprKind.case === "constExpr" ? expr.exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}

/** Where a value may come from. A list that the condition builds has no path, but its items may. */
interface Origin {
  paths: Path[];
  items?: Origin;
  /** The literals that it may be. */
  texts?: string[];
}

const NOWHERE: Origin = { paths: [] };

function either(origins: Origin[]): Origin {
  const items = origins.flatMap((origin) => origin.items ?? []);
  const texts = origins.flatMap((origin) => origin.texts ?? []);
  return { paths: origins.flatMap(({ paths }) => paths), items: items.length > 0 ? either(items) : undefined, texts };
}

/** The paths in `args`, `tool` and `seen` that a condition reads. A variable that it uses whole is a path of one. */
export function readsOf(condition: Expr): Path[] {
  const found = new Map<string, Path>();
  const note = (origin: Origin): Origin => {
    for (const path of origin.paths) found.set(JSON.stringify(path), path);
    return origin;
  };
  const inside = ({ paths, items }: Origin, key: string): Origin =>
    note(either([{ paths: paths.map((path) => [...path, key]) }, (key === ANY && items) || NOWHERE]));

  /** Notes the literals that a label is compared with, as in `seen.exists(label, label == "private")`. */
  function compare(one: Origin, other: Origin): void {
    const labels = one.paths.filter((path) => labelAt(path) === ANY);
    note({ paths: labels.flatMap((path) => (other.texts ?? []).map((text) => [...path.slice(0, -1), text])) });
  }
  const itemsOf = ({ paths, items = NOWHERE }: Origin): Origin =>
    either([{ paths: paths.map((path) => [...path, ANY]) }, items]);

  function origin(expr: Expr | undefined, scope: Map<string, Origin>): Origin {
    const used = (part: Expr | undefined): Origin => note(origin(part, scope));
    const node = expr?.exprKind;
    const text = literalText(expr);
    if (text !== undefined) return { paths: [], texts: [text] };
    if (node?.case === "identExpr") return scope.get(node.value.name) ?? NOWHERE;
    if (node?.case === "selectExpr") return inside(origin(node.value.operand, scope), node.value.field);
    if (node?.case === "listExpr") return { paths: [], items: either(node.value.elements.map(used)) };
    if (node?.case === "structExpr")
      for (const { keyKind, value } of node.value.entries)
        [keyKind.case === "mapKey" ? keyKind.value : undefined, value].forEach(used);
    if (node?.case === "comprehensionExpr") {
      const { iterRange, iterVar, accuVar, loopStep } = node.value;
      const item = inside(used(iterRange), ANY);
      return origin(loopStep, new Map([...scope, [iterVar, item], [accuVar, NOWHERE]]));
    }
    if (node?.case !== "callExpr") return NOWHERE;
    const { function: name, target, args } = node.value;
    const [first, second] = args;
    if (name === "_[_]" || (name === "@in" && literalText(first) !== undefined)) {
      const [owner, key] = name === "@in" ? [second, first] : [first, second];
      used(key);
      return inside(origin(owner, scope), literalText(key) ?? ANY);
    }
    const operands = [target, ...args].map(used);
    const [, left, right] = operands;
    if (left && right && ["@in", "_==_", "_!=_"].includes(name))
      for (const one of [left, itemsOf(left)])
        for (const other of [right, itemsOf(right)]) {
          compare(one, other);
          compare(other, one);
        }
    return ["_?_:_", "_+_", "dyn"].includes(name) ? either(operands.slice(name === "_?_:_" ? 2 : 1)) : NOWHERE;
  }

  note(origin(condition, new Map(["args", "tool", "seen"].map((name) => [name, { paths: [[name]] }]))));
  return [...found.values()];
}
