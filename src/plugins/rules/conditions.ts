// Compiles a rule's `when`, which is in CEL.

import type * as Cel from "@bufbuild/cel";
import type { RE2JS } from "@bufbuild/re2";
import { requireLibrary } from "../../lib/lazy.ts";
import { heavyIf, tick } from "./budget.ts";
import { functionsFor } from "./functions.ts";
import { type Expr, literalText, type Path, readsOf } from "./reads.ts";
import { expectFolder, isUnder, type LookUp } from "./under.ts";

/** Objects are `Map`s: the library would take a plain object with `$typeName` for a protobuf message. */
export type Value = string | number | bigint | boolean | null | Value[] | Map<string, Value>;

export type Facts = Record<"args" | "tool" | "caller", Map<string, Value>> & {
  /** Absent if it could not be read, so that a condition which depends on it fails. */
  seen?: string[];
};

export interface Condition {
  /** Throws if it has no answer for these facts. `isLocal` says whether their paths are this machine's. */
  holds(facts: Facts, isLocal: boolean, lookUp?: LookUp): boolean;
  reads: Path[];
}

export type ConditionOf = (when: string) => Condition;

/** The patterns that stand in a condition, compiled. One that a caller supplies is not kept. */
type Patterns = Map<string, RE2JS>;

/** What `prepare` finds in a condition. */
interface Notes {
  patterns: Patterns;
  /** Whether a loop calls its variable `args`. */
  isArgsShadowed: boolean;
}

interface Library {
  cel: typeof Cel;
  env: Cel.CelEnv;
  re2: typeof RE2JS;
}

const FIELDS = new Map([
  ["tool", ["name", "server", "readOnly", "destructive", "labels"]],
  ["caller", ["id", "profile", "claims"]],
]);
const TYPES = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/** A match takes up to a step for each character and each instruction of its pattern. This many take some 10 ms. */
const LIGHT_MATCH = 300_000;
let library: Library | undefined;
/** What the condition that is running gives to `under` and `matches`, as CEL passes a function only its arguments. */
let running: { patterns: Patterns; isLocal: boolean; lookUp?: LookUp } = { patterns: new Map(), isLocal: false };

/** A config loads synchronously, and only one that has a condition pays for the library. */
function loadLibrary(): Library {
  if (library) return library;
  const cel = requireLibrary<typeof Cel>("@bufbuild/cel");
  const re2 = requireLibrary<typeof import("@bufbuild/re2")>("@bufbuild/re2").RE2JS;
  const { strings } = requireLibrary<typeof import("@bufbuild/cel/ext")>("@bufbuild/cel/ext");
  const { STRING, BOOL } = cel.CelScalar;
  const under = cel.celFunc("under", [STRING, STRING], BOOL, (path, folder) =>
    isUnder(path, folder, running.isLocal, running.lookUp),
  );
  const matches = cel.celMethod("matches", STRING, [STRING], BOOL, function (pattern) {
    const known = running.patterns.get(pattern);
    const steps = this.length * (known?.re2().prog.numInst() ?? 1);
    tick(steps / 1000);
    heavyIf(!known || steps > LIGHT_MATCH);
    return (known ?? re2.compile(pattern)).test(this);
  });
  library = { cel, re2, env: cel.celEnv({ funcs: [...strings, ...functionsFor(cel), under, matches] }) };
  return library;
}

/** Turns `expr` into a call of one of our functions. */
function replaceWithCall(expr: Expr, name: string, args: Expr[]): void {
  expr.exprKind = { case: "callExpr", value: { $typeName: "cel.expr.Expr.Call", function: name, args } };
}

/** Refuses the unknown names and bad patterns that the library would accept, and puts in our functions that start with `@`. */
function prepare(expr: Expr | undefined, locals: string[], notes: Notes): void {
  const { cel, re2, env } = loadLibrary();
  const prepareAll = (parts: (Expr | undefined)[], names = locals): void => {
    for (const part of parts) prepare(part, names, notes);
  };
  const node = expr?.exprKind;
  if (node?.case === "identExpr") {
    const { name } = node.value;
    if (name !== "args" && name !== "seen" && !FIELDS.has(name) && !TYPES.includes(name) && !locals.includes(name))
      throw new Error(`${name} is unknown; a condition sees args, tool, caller and seen, and text needs quotes`);
  } else if (node?.case === "selectExpr") {
    const { operand, field } = node.value;
    const owner = operand?.exprKind.case === "identExpr" ? operand.exprKind.value.name : "";
    const fields = locals.includes(owner) ? undefined : FIELDS.get(owner);
    if (fields && !fields.includes(field)) throw new Error(`${owner} has no ${field}; it has ${fields.join(", ")}`);
    prepareAll([operand]);
    if (expr && operand && node.value.testOnly)
      replaceWithCall(expr, "@has", [operand, cel.parse(JSON.stringify(field)).expr]);
  } else if (node?.case === "callExpr") {
    const { function: name, target, args } = node.value;
    const fits = (known: Cel.CelFunc): boolean => !known.target === !target && known.arguments.length === args.length;
    const isOperator = !/^[a-z]\w*$/i.test(name);
    if (!isOperator && ![...(env.funcs.find(name) ?? [])].some(fits))
      throw new Error(`there is no ${target ? "method" : "function"} ${name} that takes ${args.length} argument(s)`);
    const pattern = name === "matches" ? literalText(args.at(-1)) : undefined;
    if (pattern !== undefined) notes.patterns.set(pattern, re2.compile(pattern));
    const folder = name === "under" ? literalText(args[1]) : undefined;
    if (folder !== undefined) expectFolder(folder);
    prepareAll([target, ...args]);
    const [list, added] = args.map(({ exprKind }) => exprKind);
    if (expr && args[0] && list?.case === "identExpr" && list.value.name === "@result" && added?.case === "listExpr")
      replaceWithCall(expr, "@append", [args[0], ...added.value.elements]);
    // These can make a text that is far longer than the arguments.
    if (expr && (name === "join" || name === "format")) replaceWithCall(expr, "@weigh", [{ ...expr }]);
  } else if (node?.case === "listExpr") {
    prepareAll(node.value.elements);
  } else if (node?.case === "structExpr") {
    for (const { keyKind, value } of node.value.entries)
      prepareAll([keyKind.case === "mapKey" ? keyKind.value : undefined, value]);
  } else if (node?.case === "comprehensionExpr") {
    const { iterRange, iterVar, iterVar2, accuVar, loopStep, loopCondition } = node.value;
    if (iterVar === "args" || iterVar2 === "args") notes.isArgsShadowed = true;
    if (loopCondition) replaceWithCall(loopCondition, "@tick", [{ ...loopCondition }]);
    prepareAll([iterRange]);
    prepareAll([loopStep], [...locals, iterVar, iterVar2, accuVar]);
  }
}

/**
 * CEL first looks for a variable named `args.path`, and a miss there costs a third of a simple condition. So an argument
 * that is read by name is also given as such a variable. One that is absent or misspelt is not, and fails through `args`.
 */
const shortcutsFor = (reads: Path[]): { key: string; variable: string }[] =>
  reads
    .filter(([name, key = "", ...inner]) => name === "args" && /^\w+$/.test(key) && inner.length === 0)
    .map(([, key = ""]) => ({ key, variable: `args.${key}` }));

/** Throws if the text is no condition. */
export function compileCondition(text: string): Condition {
  const { cel, env } = loadLibrary();
  const notes: Notes = { patterns: new Map(), isArgsShadowed: false };
  const parsed = cel.parse(text);
  const reads = readsOf(parsed.expr);
  prepare(parsed.expr, [], notes);
  const shortcuts = notes.isArgsShadowed ? [] : shortcutsFor(reads);
  const plan = cel.plan(env, parsed);
  function holds(facts: Facts, isLocal: boolean, lookUp?: LookUp): boolean {
    running = { patterns: notes.patterns, isLocal, lookUp };
    const { args, tool, caller, seen } = facts;
    const variables: Record<string, Value | undefined> = { args, tool, caller, seen };
    for (const { key, variable } of shortcuts) if (args.has(key)) variables[variable] = args.get(key);
    const result = plan(variables as Record<string, Value>); // CEL takes `undefined` for an absent variable.
    if (typeof result === "boolean") return result;
    // The library gives an error as a value.
    throw new Error(cel.isCelError(result) ? result.message : "it gave neither true nor false");
  }
  return { holds, reads };
}

/** Compiles each condition once, for as long as the returned function is kept. */
export function conditionCache(): ConditionOf {
  const conditions = new Map<string, Condition>();
  return (when) => {
    const known = conditions.get(when);
    if (known) return known;
    const condition = compileCondition(when);
    conditions.set(when, condition);
    return condition;
  };
}
