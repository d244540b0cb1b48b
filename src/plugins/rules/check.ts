// What `switchboard check` finds wrong with the rules and the fixed arguments.

import {
  describeStray,
  hasWildcard,
  type Inventory,
  matcher,
  mayBeUnlisted,
  restrictionMatcher,
  toolMatcher,
} from "../../lib/globs.ts";
import type { Config, Entry, Services, View } from "../../plugin.ts";
import { dig, isObject } from "../../protocol/json.ts";
import { fixedOf } from "./arguments.ts";
import { carriedLabels, openLeaks } from "./check-labels.ts";
import type { Rule } from "./configure.ts";
import { strayLabels } from "./labels.ts";
import { findInSchema, misspelling, misspeltFixed, ownDefinition } from "./misspellings.ts";
import { Policy, type Scope } from "./policy.ts";

/** A server may take an argument that its schema does not name. */
function strayArguments(entry: Entry): string[] {
  return Object.keys(fixedOf(entry) ?? {}).flatMap((key) => {
    const properties = dig(ownDefinition(entry), "inputSchema", "properties");
    const isStray = isObject(properties) && !Object.hasOwn(properties, key);
    return isStray ? [`${entry.name}: the fixed argument ${key} is not in the tool's schema`] : [];
  });
}

const toolsOf = (glob: string, { action }: Rule, { tools }: Inventory<Entry>): Entry[] =>
  tools.filter(action === "allow" ? toolMatcher([glob], true) : restrictionMatcher([glob]));

/** Finds the globs that match nothing today, and are no failure. */
export async function warnings(config: Config, services: Services, { inventory, tools }: View): Promise<string[]> {
  const idle = config.rules.flatMap((rule: Rule) => {
    const { tools: globs, action, where } = rule;
    if (globs?.length === 0) return [`the rule at ${where} matches no tool, as its list is empty`];
    return (globs ?? [])
      .filter((glob) => (action === "allow" || hasWildcard(glob)) && toolsOf(glob, rule, inventory).length === 0)
      .filter((glob) => !mayBeUnlisted(glob, inventory) || (action === "allow" && !/__|^[*?{[]/.test(glob)))
      .map((glob) => `the rule at ${where}: ${glob} matches no tool; use the names that \`switchboard tools\` lists`);
  });
  const strays = [...tools.values()].filter((entry) => !misspeltFixed(entry)).flatMap(strayArguments);
  return [...idle, ...strays, ...(await openLeaks(config, services))];
}

/** A key that a tool's schema leaves open, or that an unlisted server may have, is wrong only if a tool nearly has it. */
function unknownArguments({ rule, covers, unknown }: Scope, inventory: Inventory<Entry>): string[] {
  const tools = inventory.tools.filter(covers);
  const isUndecided = tools.length === 0 || (rule.tools ?? ["*"]).some((glob) => mayBeUnlisted(glob, inventory));
  return unknown.flatMap((keys) => {
    const near = tools.map((entry) => misspelling(entry, keys)).find(Boolean);
    if (near) return [`${near}, so its calls are denied; correct the condition`];
    const isInUnknown = unknown.some(
      (other) => other.length < keys.length && other.every((key, at) => key === keys[at]),
    );
    const isOpen = tools.some((entry) => findInSchema(entry, keys).isOpen);
    return isUndecided || isInUnknown || isOpen ? [] : [`it reads args.${keys.join(".")}, which none of its tools has`];
  });
}

/** The earlier rules that decide every call which this one could, also of the tools that a server may add. */
function hiders({ rule }: Scope, earlier: Scope[], policy: Policy, inventory: Inventory<Entry>): Rule[] {
  const sure = earlier.filter(
    ({ rule: { when } }) => when === undefined || when.trim() === "true" || when === rule.when,
  );
  const hidersOf = (glob: string): Scope[] => {
    const tools = toolsOf(glob, rule, inventory);
    const decides = (scope: Scope, entry: Entry): boolean => scope.covers(entry) && !scope.isLoose(entry);
    if (!hasWildcard(glob) && tools.length > 0 && !mayBeUnlisted(glob, inventory)) {
      const deciders = tools.map((entry) => sure.find((scope) => decides(scope, entry)));
      return deciders.every((scope) => scope !== undefined) ? deciders : [];
    }
    const includes = (scope: Scope): boolean =>
      (!scope.rule.tools ||
        scope.rule.tools.includes(glob) ||
        matcher(scope.rule.tools.filter((one) => !one.includes("?")))(glob)) &&
      tools.every((entry) => decides(scope, entry));
    return sure.filter(includes).slice(0, 1);
  };
  const parts = policy.judgesOthers(rule)
    ? [sure.filter((scope) => policy.judgesOthers(scope.rule)).slice(0, 1)]
    : (rule.tools ?? ["*"]).map(hidersOf);
  return parts.every((part) => part.length > 0) ? [...new Set(parts.flat().map((scope) => scope.rule))] : [];
}

/** Finds the rules that do not do what they say. */
export function failures(config: Config, _: Services, all: View): string[] {
  const misspelt = [...all.tools.values()].flatMap((entry) => misspeltFixed(entry) ?? []);
  if (config.rules.length === 0) return misspelt;
  const { inventory } = all;
  const policy = new Policy(config);
  const carried = carriedLabels(config, inventory);
  const problemsOf = (scope: Scope, at: number, scopes: Scope[]): string[] => {
    const hiding = hiders(scope, scopes.slice(0, at), policy, inventory).map(({ where }) => where);
    return [
      ...scope.strays.flatMap((stray) => describeStray(stray, inventory)),
      ...unknownArguments(scope, inventory),
      ...strayLabels(policy.labelsNamedBy(scope.rule), [...carried, ...(scope.rule.idleLabels ?? [])]),
      ...(hiding.length > 0
        ? [`it never applies, as the rule at ${hiding.join(" and ")} decides first; move it up, or delete it`]
        : []),
    ].map((problem) => `the rule at ${scope.rule.where}: ${problem}`);
  };
  return [...misspelt, ...policy.scopes(inventory).flatMap((list) => list.flatMap(problemsOf))];
}
