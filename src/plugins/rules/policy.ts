// Judges calls by a config's rules. It needs the tools' definitions, and no running server or gateway.

import { basename } from "node:path";
import { isLoopback } from "../../http/loopback.ts";
import { type Cancellation, nextSlice } from "../../lib/async.ts";
import { type Inventory, restrictionMatcher, straysOf, toolMatcher } from "../../lib/globs.ts";
import { lazy } from "../../lib/lazy.ts";
import type { Caller, Config, DryRun, Entry, Launch, Principal, Views } from "../../plugin.ts";
import { GatewayError, notCalled } from "../../protocol/errors.ts";
import { countValues, dig, isObject, type Json } from "../../protocol/json.ts";
import { fixedOf } from "./arguments.ts";
import { LIGHT_TEXT, withBudget } from "./budget.ts";
import { type Condition, compileCondition, type Facts, type Value } from "./conditions.ts";
import { Lookups } from "./disk.ts";
import { type Case, type Evaluation, evaluate, type Outcome, type Step } from "./evaluate.ts";
import type { Rule } from "./index.ts";
import { labelsOf } from "./labels.ts";
import { ANY, labelAt, lookUp } from "./reads.ts";

/** `rule` is the one that decided, if any did. Its `where` is its file and line. */
export type Verdict =
  | { action: "allow"; rule?: Rule }
  | { action: "ask"; rule: Rule }
  | { action: "deny"; rule?: Rule; error: GatewayError };

/** Who calls, with the labels of what their host has been given: none by default, and `null` if that cannot be read. */
export type Judged = Caller & { seen?: string[] | null };

/** A call of a tool. `inventory` has the tools of all servers, which tell a misspelt name from a right one. */
export interface ToolCall {
  entry: Entry;
  args: Json;
  inventory: Inventory<Entry>;
}

/** What is the same for every call of one tool, and so is worked out once. */
interface Plan extends Omit<Case, "args" | "caller"> {
  steps: (Step & { rule: Rule })[];
  /** The arguments that its conditions read. `ANY` stands for all. */
  reads: Set<string>;
  /** Why no call of this tool may run. */
  refusal?: string;
}

/** How a rule applies to the tools of one inventory. */
export interface Scope {
  rule: Rule;
  covers(entry: Entry): boolean;
  /** Whether it asks, and covers this tool only under another of its names, or nearly. */
  isLoose(entry: Entry): boolean;
  /** Its `tools` that have no wildcard and name no tool, unless it allows. */
  strays: string[];
  /** The paths in `args` that it reads, and that none of its tools has. */
  unknown: string[][];
}

/** A call that takes longer than this is judged again in another process. */
const INLINE_MS = 20;
/** After this much judging, other work gets a turn. A call that takes under `TRIFLE_MS` costs no more than relaying it. */
const SLICE_MS = 10;
const TRIFLE_MS = 0.3;
const LIGHT_ARGUMENTS = { length: 2 ** 20, values: 10_000 };
const ALLOWED: Verdict = { action: "allow" };

const loadProcesses = lazy(() => import("./processes.ts"));
let spentMs = 0;

const definitions = new WeakMap<object, { inputSchema?: unknown; annotations?: unknown }>();

/** The listed definition leaves out the fixed arguments, so the server's own is read. */
export function ownDefinition({ target, definition }: Entry): { inputSchema?: unknown; annotations?: unknown } {
  const own = target.tool?.definition ?? definition;
  const parsed = definitions.get(own) ?? JSON.parse(own.json.text);
  definitions.set(own, parsed);
  return parsed;
}

export class Policy {
  #config: Config;
  #conditions = new Map<string, Condition>();
  #inventories = new WeakMap<Inventory<Entry>, { scopes: Scope[]; plans: WeakMap<Entry, Plan> }>();
  #claims = new WeakMap<Principal, Value>();
  /** For what is not a tool's call. */
  #others: Plan;

  /** Judges by a project's rules, which have no say in which of the user's decides. */
  #project: Policy | undefined;

  constructor(whole: Config) {
    const { rules, project } = whole;
    const config = project ? { ...whole, rules: rules.slice(0, project.firstRule) } : whole;
    if (config.rules.length < rules.length)
      this.#project = new Policy({ ...whole, project: undefined, rules: rules.slice(config.rules.length) });
    this.#config = config;
    const steps = config.rules.filter((rule) => this.judgesOthers(rule)).map((rule) => stepOf(rule));
    this.#others = { steps, tool: new Map(), fixed: undefined, schema: undefined, isLocal: true, reads: new Set() };
    for (const rule of config.rules) this.#readsOf(rule);
  }

  /** Whether a rule also judges resources, subscriptions, completions and prompts. */
  judgesOthers(rule: Rule): boolean {
    return !rule.tools && rule.action !== "ask" && this.#readsOf(rule).every(([name]) => name === "seen");
  }

  readsSeen(rule: Rule): boolean {
    return this.#readsOf(rule).some(([name]) => name === "seen");
  }

  /** The labels that a rule's condition names. */
  labelsNamedBy(rule: Rule): string[] {
    return [...new Set(this.#readsOf(rule).flatMap((path) => labelAt(path) ?? []))].filter((label) => label !== ANY);
  }

  /** Judges a tool's call or, without one, a caller's use of a resource or prompt. Most verdicts come at once. */
  judge(caller: Judged, call?: ToolCall, cancellation?: Cancellation): Verdict | Promise<Verdict> {
    if (caller.profiles?.length) {
      const each = caller.profiles.map((profile) =>
        this.judge({ ...caller, profile, profiles: undefined }, call, cancellation),
      );
      return each.every((one): one is Verdict => !(one instanceof Promise))
        ? strictestOf(each)
        : Promise.all(each).then(strictestOf);
    }
    const own = this.#judge(caller, call, cancellation);
    if (!this.#project) return own;
    const added = this.#project.judge(caller, call, cancellation);
    if (!(own instanceof Promise || added instanceof Promise)) return strictestOf([own, added]);
    return Promise.all([own, added]).then(strictestOf);
  }

  #judge(caller: Judged, call?: ToolCall, cancellation?: Cancellation): Verdict | Promise<Verdict> {
    const plan = call ? this.#planOf(call) : this.#others;
    const { steps, tool, fixed, schema, isLocal } = plan;
    if (steps.length === 0 && !fixed) return ALLOWED;
    if (plan.refusal) return { action: "deny", error: notCalled(plan.refusal) };
    if (spentMs > SLICE_MS) return nextSlice().then(() => this.#judge(caller, call, cancellation));
    const seen = caller.seen === null ? undefined : (caller.seen ?? []);
    const args = call?.args.text ?? "{}";
    const given = { steps, tool, fixed, schema, isLocal, args, seen, caller: this.#factsOf(caller) };
    const lookups = new Lookups();
    const evaluation = evaluate(given, this.#conditionOf, lookups);
    const first = call && isHeavy(call.args, plan.reads) ? undefined : inline(evaluation);
    if (first?.done) return verdictOf(plan, first.value);
    const finish = async (): Promise<Verdict> => {
      let step: ReturnType<typeof inline> = first;
      while (step && !step.done && (await lookups.settle())) {
        while (spentMs > SLICE_MS) await nextSlice();
        step = inline(evaluation);
      }
      if (step?.done) return verdictOf(plan, step.value);
      return verdictOf(plan, await (await loadProcesses()).evaluateApart(given, caller.principal.id, cancellation));
    };
    return finish().catch((error) => ({ action: "deny", error: GatewayError.from(error) }));
  }

  scopes(inventory: Inventory<Entry>): Scope[] {
    return this.#config.rules.map((rule: Rule) => {
      const { tools: globs, action } = rule;
      const strays = globs && action !== "allow" ? straysOf(globs, inventory) : [];
      const isNamed = globs ? toolMatcher(globs, action === "allow") : () => true;
      const covers = globs && action !== "allow" ? restrictionMatcher(globs, strays) : isNamed;
      const paths = this.#readsOf(rule).flatMap(([name, ...keys]) =>
        name === "args" && keys.length > 0 ? [keys] : [],
      );
      const isUnknown = (keys: string[]): boolean =>
        !inventory.tools.some((entry) => mentions(entry, keys) && covers(entry) && hasArgument(entry, keys));
      const unknown = paths.filter((keys) => keys.at(-1) !== ANY && isUnknown(keys));
      return { rule, covers, strays, unknown, isLoose: (entry) => action === "ask" && !isNamed(entry) };
    });
  }

  #conditionOf = (when: string): Condition => {
    const condition = this.#conditions.get(when) ?? compileCondition(when);
    this.#conditions.set(when, condition);
    return condition;
  };

  #readsOf({ when }: Rule): string[][] {
    return when === undefined ? [] : this.#conditionOf(when).reads;
  }

  #planOf({ entry, inventory }: ToolCall): Plan {
    let known = this.#inventories.get(inventory);
    if (!known) {
      known = { scopes: this.scopes(inventory), plans: new WeakMap() };
      this.#inventories.set(inventory, known);
    }
    let plan = known.plans.get(entry);
    if (!plan) {
      plan = this.#newPlan(entry, known.scopes);
      known.plans.set(entry, plan);
    }
    return plan;
  }

  #newPlan(entry: Entry, scopes: Scope[]): Plan {
    const { name, source, definition } = entry;
    const steps = scopes
      .filter(({ covers }) => covers(entry))
      .map(({ rule, isLoose, unknown }) => ({
        ...stepOf(rule),
        isLoose: isLoose(entry),
        misspelling: unknown.map((keys) => misspelling(entry, keys)).find(Boolean),
      }));
    const { inputSchema, annotations } = ownDefinition(entry);
    const readOnly = definition.readOnly === true;
    // The specification's default: a tool that writes may destroy, unless it says otherwise.
    const destructive = !readOnly && dig(annotations, "destructiveHint") !== false;
    const paths = steps.flatMap(({ rule }) => this.#readsOf(rule)).filter(([variable]) => variable === "args");
    return {
      steps,
      tool: new Map<string, Value>(
        Object.entries({ name, server: serverName(source), readOnly, destructive, labels: labelsOf(entry) }),
      ),
      fixed: fixedOf(entry),
      refusal: misspeltFixed(entry),
      schema: inputSchema,
      isLocal: isOnThisMachine(source.settings.launch),
      reads: new Set(paths.map(([, key = ANY]) => key)),
    };
  }

  #factsOf({ principal, profile }: Caller): Facts["caller"] {
    if (!this.#claims.has(principal)) this.#claims.set(principal, claimValue(principal.claims ?? {}));
    return new Map<string, Value>()
      .set("id", principal.id)
      .set("profile", profile ?? principal.profile ?? (this.#config.profiles.default ? "default" : ""))
      .set("claims", this.#claims.get(principal) ?? null);
  }
}

const strictestOf = (verdicts: Verdict[]): Verdict =>
  verdicts.find(({ action }) => action === "deny") ??
  verdicts.find(({ action, rule }) => action === "ask" && rule.approver === "admin") ??
  verdicts.find(({ action }) => action === "ask") ??
  verdicts[0] ??
  ALLOWED;

/** Judges a call without making it, and says why. */
export async function dryRun(policy: Policy, views: Views, caller: Judged, entry: Entry, args: Json): Promise<DryRun> {
  const { inventory } = views.for(caller);
  const verdict = await policy.judge(views.showing(caller, entry.source, entry), { entry, args, inventory });
  const { action, rule } = verdict;
  const decided = rule && `the rule at ${rule.where} decides`;
  const told = action === "deny" ? verdict.error.message : undefined;
  return { action, why: decided && told ? `${decided} (${told})` : (decided ?? told ?? "no rule matches") };
}

/** `import` calls a second project's `db` `db-PROJECT`, with the prefix `db`. To rules it is still `db`. */
function serverName({ name, settings }: Entry["source"]): string {
  return dig(settings, "projects") && name.startsWith(`${settings.prefix}-`) ? settings.prefix : name;
}

const stepOf = (rule: Rule): Plan["steps"][number] => ({ rule, when: rule.when });

/** Parsing thousands of schemas would hold up other calls, and most do not even mention the key. */
function mentions({ settings, target, definition }: Entry, keys: string[]): boolean {
  const key = keys.at(-1) ?? "";
  return (
    Boolean(settings?.arguments) || /\W/.test(key) || (target.tool?.definition ?? definition).json.text.includes(key)
  );
}

const hasArgument = (entry: Entry, keys: string[]): boolean =>
  Object.hasOwn(entry.settings?.arguments ?? {}, keys[0] ?? "") || lookUp(ownDefinition(entry).inputSchema, keys).has;

/** Says how a path that no tool has misspells an argument of this tool, if it does. */
export function misspelling(entry: Entry, keys: string[]): string | undefined {
  const { near } = lookUp(ownDefinition(entry).inputSchema, keys);
  return near && `it reads args.${keys.join(".")}, which none of its tools has, and ${entry.name} has ${near}`;
}

/** Says how a fixed argument misspells one of the tool's, if it does. The host could then choose the real one. */
export function misspeltFixed(entry: Entry): string | undefined {
  const fixed = Object.keys(fixedOf(entry) ?? {});
  for (const key of fixed) {
    const { near } = lookUp(ownDefinition(entry).inputSchema, [key]);
    if (near && !fixed.includes(near))
      return `the config fixes the argument ${key}, and ${entry.name} has ${near}; correct the name, or fix both`;
  }
  return undefined;
}

function isOnThisMachine(launch: Launch | undefined): boolean {
  if (launch?.kind === "process") return !/^(ssh|wsl|kubectl)(\.exe)?$/i.test(basename(launch.command));
  return !launch || !("url" in launch) || !URL.canParse(launch.url) || isLoopback(new URL(launch.url).hostname);
}

/** Whether reading these arguments, or one step of a condition on them, may take long. */
function isHeavy(args: Json, reads: Set<string>): boolean {
  const { text } = args;
  if (text.length <= LIGHT_TEXT) return false;
  if (reads.has(ANY) || text.length > LIGHT_ARGUMENTS.length || countValues(text) > LIGHT_ARGUMENTS.values) return true;
  return [...reads].reduce((sum, name) => sum + (args.members.get(name)?.length ?? 0), 0) > LIGHT_TEXT;
}

/** Goes on to the evaluation's next pause or its end. Gives nothing if that is too much work for this process. */
function inline(evaluation: Evaluation): IteratorResult<undefined, Outcome> | undefined {
  const startedAt = performance.now();
  const outcome = withBudget(INLINE_MS, true, () => evaluation.next());
  const tookMs = performance.now() - startedAt;
  if (tookMs < TRIFLE_MS) return outcome;
  if (spentMs === 0)
    setImmediate(() => {
      spentMs = 0;
    });
  spentMs += tookMs;
  return outcome;
}

function verdictOf({ steps }: Plan, { matches, failure, refusal }: Outcome): Verdict {
  if (refusal !== undefined) return { action: "deny", error: new GatewayError("denied", refusal) };
  const rules = matches.flatMap((at) => steps[at]?.rule ?? []);
  const last = rules.at(-1);
  if (!last) return ALLOWED;
  if (failure !== undefined) {
    const failed = `Not called: the rule at ${last.where} failed on these arguments`;
    const explained = `${failed} (${failure}). ${last.message ?? ""}`.trim();
    return { action: "deny", rule: last, error: new GatewayError("denied", explained, { unquoted: `${failed}.` }) };
  }
  if (last.action === "deny") {
    const { message, where } = last;
    const error = message ? new GatewayError("denied", message) : notCalled(`the rule at ${where} denies this call`);
    return { action: "deny", rule: last, error };
  }
  // A loose `ask` must not put the caller in the place of the admin whom a later rule names.
  const asking = rules.find(({ approver }) => approver === "admin") ?? rules.find(({ action }) => action === "ask");
  return asking ? { action: "ask", rule: asking } : { action: "allow", rule: last };
}

/** A JWT's claim as CEL takes it, with `Map`s for objects. */
function claimValue(claim: unknown): Value {
  if (Array.isArray(claim)) return claim.map(claimValue);
  if (isObject(claim)) return new Map(Object.entries(claim).map(([key, item]) => [key, claimValue(item)]));
  return claim as Value; // Claims are parsed JSON.
}
