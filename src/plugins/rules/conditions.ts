// Compiles a rule's `when`, which is in CEL.

import { basename } from "node:path";
import type * as Cel from "@bufbuild/cel";
import type { RE2JS } from "@bufbuild/re2";
import { requireLibrary } from "../../lib/lazy.ts";
import type { Config, ConfigEntries, Mistake, YamlFile } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { heavyIf, tick } from "./budget.ts";
import { functionsFor } from "./functions.ts";
import { labelsIn } from "./labels.ts";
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

interface Library {
  cel: typeof Cel;
  funcs: Cel.CelFunc[];
  re2: typeof RE2JS;
}

interface Compilation extends Library {
  env: Cel.CelEnv;
  /** The patterns that stand in this condition, compiled. One that a caller supplies is not kept. */
  patterns: Map<string, RE2JS>;
}

const FIELDS = new Map([
  ["tool", ["name", "server", "readOnly", "destructive", "labels"]],
  ["caller", ["id", "profile", "claims"]],
]);
const TYPES = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/** A match takes up to a step for each character and each instruction of its pattern. This many take some 10 ms. */
const LIGHT_MATCH = 300_000;
let library: Library | undefined;

/** A config loads synchronously, and only one that has a condition pays for the library. */
function loadLibrary(): Library {
  const cel = requireLibrary<typeof Cel>("@bufbuild/cel");
  const re2 = requireLibrary<typeof import("@bufbuild/re2")>("@bufbuild/re2").RE2JS;
  const { strings } = requireLibrary<typeof import("@bufbuild/cel/ext")>("@bufbuild/cel/ext");
  return { cel, re2, funcs: [...strings, ...functionsFor(cel)] };
}

/** Turns `expr` into a call of one of our functions. */
function replaceWithCall(expr: Expr, name: string, args: Expr[]): void {
  expr.exprKind = { case: "callExpr", value: { $typeName: "cel.expr.Expr.Call", function: name, args } };
}

/** Refuses the unknown names and bad patterns that the library would accept, and puts in our functions that start with `@`. */
function prepare(expr: Expr | undefined, locals: string[], compilation: Compilation): void {
  const { cel, re2, env, patterns } = compilation;
  const prepareAll = (parts: (Expr | undefined)[], names = locals): void => {
    for (const part of parts) prepare(part, names, compilation);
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
    if (pattern !== undefined) patterns.set(pattern, re2.compile(pattern));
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
    if (loopCondition) replaceWithCall(loopCondition, "@tick", [{ ...loopCondition }]);
    prepareAll([iterRange]);
    prepareAll([loopStep], [...locals, iterVar, iterVar2, accuVar]);
  }
}

/** Throws if the text is no condition. */
export function compileCondition(text: string): Condition {
  library ??= loadLibrary();
  const { cel, funcs, re2 } = library;
  const patterns = new Map<string, RE2JS>();
  let arePathsLocal = false;
  let lookUpPath: LookUp | undefined;
  const { STRING, BOOL } = cel.CelScalar;
  const under = cel.celFunc("under", [STRING, STRING], BOOL, (path, folder) =>
    isUnder(path, folder, arePathsLocal, lookUpPath),
  );
  const compile = (pattern: string): { test(text: string): boolean } => ({
    test(text) {
      const known = patterns.get(pattern);
      const steps = text.length * (known?.re2().prog.numInst() ?? 1);
      tick(steps / 1000);
      heavyIf(!known || steps > LIGHT_MATCH);
      return (known ?? re2.compile(pattern)).test(text);
    },
  });
  const env = cel.celEnv({ funcs: [...funcs, under], re2: { compile } });
  const parsed = cel.parse(text);
  const reads = readsOf(parsed.expr);
  prepare(parsed.expr, [], { ...library, env, patterns });
  const plan = cel.plan(env, parsed);
  function holds(facts: Facts, isLocal: boolean, lookUp?: LookUp): boolean {
    arePathsLocal = isLocal;
    lookUpPath = lookUp;
    const result = plan(facts);
    if (typeof result === "boolean") return result;
    // The library gives an error as a value.
    throw new Error(cel.isCelError(result) ? result.message : "it gave neither true nor false");
  }
  return { holds, reads };
}

/** A comment, or a string as far as it goes. The last group is the closing quote, and is empty if the text ends first. */
const COMMENT_OR_STRING = /\/\/.*|[rR]("""|'''|"|')[\s\S]*?(\1|$)|("""|'''|"|')(?:\\[\s\S]|[^\\])*?(\3|\\?$)/g;

/** Keeps a variable's text as it is inside a string, though it has backslashes or quotes. Elsewhere it is code. */
export function escapeInCondition(before: string, text: string): string {
  const [, rawQuote, rawEnd, quote, end] = [...before.matchAll(COMMENT_OR_STRING)].at(-1) ?? [];
  if (rawQuote && !rawEnd && text.includes(rawQuote))
    throw new Error("holds a quote, which would end the raw string; take away the r before it");
  return quote && end !== quote ? JSON.stringify(text).slice(1, -1).replaceAll("'", "\\'") : text;
}

/** Gives each rule its line. Refuses a condition that does not compile, and an approver who would never be asked. */
export function readRules(config: Config, source: YamlFile, entries: ConfigEntries): void {
  const { rules } = config;
  const mistakes: Mistake[] = [];
  for (const [at, { when, action, approver }] of rules.entries()) {
    if (approver && action !== "ask") mistakes.push({ path: ["rules", at, "approver"], message: "needs action: ask" });
    try {
      if (when !== undefined) compileCondition(when);
    } catch (error) {
      mistakes.push({ path: ["rules", at, "when"], message: messageOf(error).replace(/^<input>:/, "at ") });
    }
  }
  source.failIfAny(mistakes);
  const active = new Set(config.servers.map(({ name }) => name));
  const idleLabels = Object.entries(entries.servers).flatMap(([name, entry]) =>
    active.has(name) ? [] : labelsIn(entry),
  );
  config.rules = rules.map((rule, at) => ({ ...rule, idleLabels, where: basename(source.where(["rules", at])) }));
}
