// Judges calls by a config's rules. It needs the tools' definitions, and no running server or gateway.

import { basename } from "node:path";
import { isLoopback } from "../../http/loopback.ts";
import type { Cancellation } from "../../lib/async.ts";
import { type Inventory, restrictionMatcher, straysOf, toolMatcher } from "../../lib/globs.ts";
import { Memo } from "../../lib/memo.ts";
import type { Caller, Config, DryRun, Entry, Launch, Principal, Views } from "../../plugin.ts";
import { GatewayError, notCalled } from "../../protocol/errors.ts";
import { dig, isObject, Json } from "../../protocol/json.ts";
import type { Eventually } from "../../store/store.ts";
import { fixedOf } from "./arguments.ts";
import { areHeavy, outcomeOf } from "./bounded.ts";
import { conditionCache, type Facts, type Value } from "./conditions.ts";
import type { Rule } from "./configure.ts";
import type { Case, Outcome, Step } from "./evaluate.ts";
import { labelsOf } from "./labels.ts";
import { hasArgument, mayHave, misspelling, misspeltFixed, ownDefinition } from "./misspellings.ts";
import { ANY, labelAt } from "./reads.ts";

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

const ALLOWED: Verdict = { action: "allow" };

export class Policy {
  #conditionOf = conditionCache();
  #scopes = new Memo<Scope[][]>();
  #plans = new Memo<Plan[]>();
  #claims = new Memo<Value>();
  #defaultProfile: string;
  /** The user's rules, and a project's if it has any. Each list gives a verdict of its own. */
  #lists: Rule[][];
  /** The plans for what is not a tool's call. */
  #others: Plan[];

  constructor({ rules, project, profiles }: Config) {
    const split = project?.firstRule ?? rules.length;
    this.#lists = split < rules.length ? [rules.slice(0, split), rules.slice(split)] : [rules];
    this.#defaultProfile = profiles.default ? "default" : "";
    this.#others = this.#lists.map((list) => {
      const steps = list.filter((rule) => this.judgesOthers(rule)).map(stepOf);
      return { steps, tool: new Map(), fixed: undefined, schema: undefined, isLocal: true, reads: new Set() };
    });
    // No call should wait for a condition to compile.
    for (const rule of rules) this.#readsOf(rule);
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
  judge(caller: Judged, call?: ToolCall, cancellation?: Cancellation): Eventually<Verdict> {
    const plans = call ? this.#plansOf(call) : this.#others;
    const verdicts: Eventually<Verdict>[] = [];
    for (const profile of caller.profiles?.length ? caller.profiles : [caller.profile])
      for (const plan of plans) verdicts.push(this.#judge(plan, caller, profile, call?.args, cancellation));
    if (verdicts.length === 1 && verdicts[0]) return verdicts[0];
    return verdicts.every((one): one is Verdict => !(one instanceof Promise))
      ? strictestOf(verdicts)
      : Promise.all(verdicts).then(strictestOf);
  }

  #judge(
    plan: Plan,
    caller: Judged,
    profile?: string,
    args = Json.empty,
    cancellation?: Cancellation,
  ): Eventually<Verdict> {
    const { steps, tool, fixed, schema, isLocal } = plan;
    if (steps.length === 0 && !fixed) return ALLOWED;
    if (plan.refusal) return { action: "deny", error: notCalled(plan.refusal) };
    const { principal } = caller;
    const seen = caller.seen === null ? undefined : (caller.seen ?? []);
    const outcome = outcomeOf({
      given: { steps, tool, fixed, schema, isLocal, args: args.text, seen, caller: this.#factsOf(principal, profile) },
      conditionOf: this.#conditionOf,
      isHeavy: areHeavy(args, plan.reads),
      owner: principal.id,
      cancellation,
    });
    if (!(outcome instanceof Promise)) return verdictOf(plan, outcome);
    return outcome.then(
      (late) => verdictOf(plan, late),
      (error) => ({ action: "deny", error: GatewayError.from(error) }),
    );
  }

  /** One list for the user's rules, and one for a project's. */
  scopes(inventory: Inventory<Entry>): Scope[][] {
    return this.#scopes.get([inventory], () =>
      this.#lists.map((list) => list.map((rule) => this.#scopeOf(rule, inventory))),
    );
  }

  #scopeOf(rule: Rule, inventory: Inventory<Entry>): Scope {
    const { tools: globs, action } = rule;
    const strays = globs && action !== "allow" ? straysOf(globs, inventory) : [];
    const isNamed = globs ? toolMatcher(globs, action === "allow") : () => true;
    const covers = globs && action !== "allow" ? restrictionMatcher(globs, strays) : isNamed;
    const paths = this.#readsOf(rule).flatMap(([name, ...keys]) => (name === "args" && keys.length > 0 ? [keys] : []));
    const isUnknown = (keys: string[]): boolean =>
      !inventory.tools.some((entry) => mayHave(entry, keys) && covers(entry) && hasArgument(entry, keys));
    const unknown = paths.filter((keys) => keys.at(-1) !== ANY && isUnknown(keys));
    return { rule, covers, strays, unknown, isLoose: (entry) => action === "ask" && !isNamed(entry) };
  }

  #readsOf({ when }: Rule): string[][] {
    return when === undefined ? [] : this.#conditionOf(when).reads;
  }

  #plansOf({ entry, inventory }: ToolCall): Plan[] {
    return this.#plans.get([inventory, entry], () => this.scopes(inventory).map((list) => this.#newPlan(entry, list)));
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

  #factsOf(principal: Principal, profile: string | undefined): Facts["caller"] {
    const claims = this.#claims.get([principal], () => claimValue(principal.claims ?? {}));
    return new Map<string, Value>()
      .set("id", principal.id)
      .set("profile", profile ?? principal.profile ?? this.#defaultProfile)
      .set("claims", claims);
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

function isOnThisMachine(launch: Launch | undefined): boolean {
  if (launch?.kind === "process") return !/^(ssh|wsl|kubectl)(\.exe)?$/i.test(basename(launch.command));
  return !launch || !("url" in launch) || !URL.canParse(launch.url) || isLoopback(new URL(launch.url).hostname);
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
