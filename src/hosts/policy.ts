// Turns what a host forbids of a server into the gateway's `enabled`, `allow`, `deny` and `rules`.

import { isDeepStrictEqual } from "node:util";
import type { Env } from "../config/variables.ts";
import { allowedByBoth } from "../lib/globs.ts";
import { PRODUCT } from "../lib/product.ts";
import { dig } from "../protocol/json.ts";
import { gather, type HostEntry, textsOf } from "./host.ts";

export interface ToolRule {
  /** Globs on the server's own names for its tools. */
  tools: string[];
  action: "allow" | "deny" | "ask";
  /** The host does not ask before a read-only tool. */
  exceptReadOnly?: boolean;
}

/** The host asks before it calls these `tools`. */
export type Ask = Omit<ToolRule, "action"> & { except: string[] };

/** What a host's settings say about a server. */
export interface Policy {
  /** The setting that keeps the server from running. */
  off?: string;
  /** The only tools that it offers. */
  allow?: string[];
  /** The first that matches a tool decides. */
  rules?: ToolRule[];
  /** A restriction that the gateway cannot express. The server must then be off in the gateway. */
  inexpressible?: string;
  /** Why the gateway would allow less than the host does. */
  stricter?: string;
  /** The milliseconds that a call gets unless the entry says otherwise. */
  timeout?: number;
}

/** A policy with its ordered rules turned into lists that have no order. */
export interface Restrictions extends Omit<Policy, "rules"> {
  deny: string[];
  asks: Ask[];
  notes: string[];
}

/** The globs that the rest of a name must match, if the name starts with `prefix` and matches `glob`. */
export function afterPrefix(glob: string, prefix: string): string[] {
  const withoutStars = (rest: string): string[] => (rest[0] === "*" ? [rest, ...withoutStars(rest.slice(1))] : [rest]);
  let rests = [glob];
  for (const char of prefix) {
    const step = (rest: string): string[] => {
      if (rest[0] === "*") return [rest];
      return rest[0] === char || rest[0] === "?" ? [rest.slice(1)] : [];
    };
    rests = [...new Set(rests.flatMap(withoutStars).flatMap(step))];
  }
  return rests.some((rest) => /^\*+$/.test(rest)) ? ["*"] : rests.filter((rest) => rest !== "");
}

/** `text` may be a glob too: `a*` matches `ab*`. The null character marks the end of the first glob. */
const matchesGlob = (glob: string, text: string): boolean =>
  afterPrefix(`${glob}\0`, text).some((rest) => /^\**\0$/.test(rest));

export const matchesAny = (globs: string[], text: string): boolean => globs.some((glob) => matchesGlob(glob, text));

/** Whether some name could match both globs. In doubt it says yes. */
export function mayOverlap(a: string, b: string): boolean {
  if (![a, b].every((glob) => /[*?]/.test(glob))) return matchesGlob(a, b) || matchesGlob(b, a);
  const [startA = "", startB = ""] = [a, b].map((glob) => glob.split(/[*?]/)[0]);
  return startA.startsWith(startB) || startB.startsWith(startA);
}

/** How Claude Code and OpenCode spell a server's name inside the names of its tools. */
export const plainName = (name: string): string => name.replace(/[^\w-]/g, "_");

/** Whether a host's glob matches the gateway's tools too, and so goes on working once the server has moved. */
export const coversAnyServer = (glob: string): boolean => /^(mcp_+)?\*+(_+\*+)?$/.test(glob);

function matchesPattern(pattern: string, name: string): boolean {
  try {
    return new RegExp(pattern).test(name);
  } catch {
    return false;
  }
}

/**
 * A host's hook may refuse a call, and is chosen by a regular expression on the tool's name. This names a hook that
 * would miss the server's calls once they go through the gateway. `prefixOf` gives the host's prefix for a server's tools.
 */
export function lostHook(
  settings: unknown[],
  events: string[],
  server: string,
  prefixOf: (server: string) => string,
): string | undefined {
  const [before, after] = [prefixOf(server), `${prefixOf(PRODUCT.name)}${server}__`];
  const isLost = (matcher: string): boolean => {
    // The server's tools are unknown, so the matcher's own words, and their ends, are tried as names.
    const words = (matcher.match(/[\w-]+/g) ?? []).map((word) => word.split("_"));
    const tools = ["tool", ...words.flatMap((parts) => parts.map((_, at) => parts.slice(at).join("_")))];
    const stopsMatching = (tool: string): boolean =>
      matchesPattern(matcher, before + tool) && !matchesPattern(matcher, after + tool);
    return matcher.includes(before) || tools.some(stopsMatching);
  };
  const event = events.find((one) => textsOf(gather(gather(settings, "hooks", one), "matcher")).some(isLost));
  return event && `a ${event} hook goes by its tools' names, which would change`;
}

/** The restrictions under the user's settings, and those of `project`. */
export function restrictionsIn(entry: HostEntry, env: Env, project: string | undefined): Restrictions {
  const { rules = [], ...policy } = entry.host.policy?.(entry, env, project) ?? {};
  const found: Restrictions = { ...policy, deny: [], asks: [], notes: [] };
  const [callable, unasked, overruled]: [string[], string[], string[]] = [[], [], []];
  const decided: string[] = [];
  for (const { tools, action, exceptReadOnly } of rules) {
    const open = tools.filter((glob) => !matchesAny(decided, glob));
    const overlapping = (globs: string[]): string[] => globs.filter((a) => open.some((b) => mayOverlap(a, b)));
    if (open.length === 0) continue;
    if (action === "deny" && open.includes("*") && callable.length > 0) {
      found.allow = allowedByBoth(callable, policy.allow);
    } else if (action === "deny") {
      found.deny.push(...open);
      overruled.push(...overlapping(callable));
    } else {
      if (action === "ask") found.asks.push({ tools: open, except: overlapping(unasked), exceptReadOnly });
      else unasked.push(...open);
      callable.push(...open);
    }
    decided.push(...open);
  }
  if (overruled.length > 0) found.stricter = `\`deny\` can make no exception for ${overruled.join(", ")}`;
  return found;
}

export const hidesAll = ({ allow, deny }: Restrictions): boolean => allow?.length === 0 || deny.includes("*");

/** The gateway has one answer for all projects, so this takes the strictest of those where the host runs the server. */
export function restrictionsOf(entry: HostEntry, env: Env): Restrictions {
  const { scope, host } = entry;
  const all = restrictionsIn(entry, env, scope.kind === "project" ? scope.folder : undefined);
  if (scope.kind !== "user") return all;
  // The host may have no record of the current folder.
  for (const project of new Set([...(host.projects?.(env) ?? []), process.cwd()])) {
    const there = restrictionsIn(entry, env, project);
    if ((there.off && !all.off) || (hidesAll(there) && !hidesAll(all))) {
      all.inexpressible ??= `${project} turns it off, and other projects do not`;
      continue;
    }
    const allow = allowedByBoth(all.allow, there.allow);
    const deny = there.deny.filter((glob) => !all.deny.includes(glob));
    const asks = there.asks.filter((ask) => !all.asks.some((known) => isDeepStrictEqual(known, ask)));
    if (deny.length > 0 || asks.length > 0 || allow?.join() !== all.allow?.join())
      all.notes.push(`what ${project} restricts of its tools now holds in every project`);
    Object.assign(all, { allow, deny: [...all.deny, ...deny], asks: [...all.asks, ...asks] });
    all.timeout = Math.max(all.timeout ?? 0, there.timeout ?? 0) || undefined;
    all.inexpressible ??= there.inexpressible && `in ${project}, ${there.inexpressible}`;
    all.stricter ??= there.stricter;
  }
  return all;
}

/** Only an entry in a project's own file needs approval, as only that can have come from a stranger. */
export function isApproved(entry: HostEntry, env: Env): boolean {
  if (entry.isNamed || entry.scope.kind !== "project" || entry.path[0] === "projects") return true;
  return entry.host.isApproved?.(entry, env) ?? false;
}

export type AskRule = { tools: string[]; when?: string; action: "ask" };

/** The gateway's rules that ask where the host did, for the server that the config has as `name: server`. */
export function askRules(asks: Ask[], name: string, server: unknown): AskRule[] {
  const prefix = String(dig(server, "prefix") ?? name);
  const hasNoPrefix = prefix === "" || String(dig(server, "prefix")) === "false";
  // A rule also sees each name with `_` for the characters that hosts refuse, so `?` stands for those.
  const start = hasNoPrefix ? "" : `${prefix.replace(/[^\p{L}\p{N}_./ -]/gu, "?")}__`;
  const asPattern = (glob: string): string => `${start}${glob}`.replace(/[^\w*-]/g, "_").replaceAll("*", ".*");
  return asks.map(({ tools, except, exceptReadOnly }) => {
    const when = [
      ...(exceptReadOnly ? ["!tool.readOnly"] : []),
      ...(except.length > 0 ? [`!tool.name.matches("^(${except.map(asPattern).join("|")})$")`] : []),
    ].join(" && ");
    return { tools: tools.map((glob) => start + glob), ...(when && { when }), action: "ask" };
  });
}
