// Turns a host's ordered rules on `<server>_<tool>` names into the gateway's `allow`, `deny` and `rules`.
import type { ToolRule } from "./policy.ts";

/** The host asks before it calls these `tools`. */
export interface Ask {
  tools: string[];
  except: string[];
  sparesReadOnly?: boolean;
}

interface Filters {
  allow?: string[];
  deny: string[];
  asks: Ask[];
  /** Tools that the host allowed as exceptions, and that `deny` takes all the same. */
  overruled: string[];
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

/** A null character marks the glob's end. Either argument may be a glob: `a*` matches `ab*`. */
export const matchesGlob = (glob: string, text: string): boolean =>
  afterPrefix(`${glob}\0`, text).some((rest) => /^\**\0$/.test(rest));

/** Whether some name could match both globs. In doubt it says yes. */
function mayOverlap(a: string, b: string): boolean {
  if (![a, b].every((glob) => /[*?]/.test(glob))) return matchesGlob(a, b) || matchesGlob(b, a);
  const [startA = "", startB = ""] = [a, b].map((glob) => glob.split(/[*?]/)[0]);
  return startA.startsWith(startB) || startB.startsWith(startA);
}

/** How Claude Code and OpenCode spell a name inside a tool's. */
export const plainName = (name: string): string => name.replace(/[^\w-]/g, "_");

/** Whether a host's glob takes in the gateway's tools too, and so goes on working once the server has moved. */
export const coversAnyServer = (glob: string): boolean => /^(mcp_+)?\*+(_+\*+)?$/.test(glob);

/** Turns rules, of which the first that matches decides, into lists that have no order. */
export function flatten(rules: ToolRule[]): Filters {
  const filters: Filters = { deny: [], asks: [], overruled: [] };
  const [decided, callable, unasked]: [string[], string[], string[]] = [[], [], []];
  for (const { tools, action, sparesReadOnly } of rules) {
    const open = tools.filter((glob) => !decided.some((earlier) => matchesGlob(earlier, glob)));
    const overlapping = (globs: string[]): string[] => globs.filter((a) => open.some((b) => mayOverlap(a, b)));
    if (open.length === 0) continue;
    if (action === "deny" && open.includes("*") && callable.length > 0) {
      filters.allow = [...callable];
    } else if (action === "deny") {
      filters.deny.push(...open);
      filters.overruled.push(...overlapping(callable));
    } else {
      if (action === "ask") filters.asks.push({ tools: open, except: overlapping(unasked), sparesReadOnly });
      else unasked.push(...open);
      callable.push(...open);
    }
    decided.push(...open);
  }
  return filters;
}

/** What two lists of allowed tools both allow, as far as globs can express it. */
export function allowedByBoth(a: string[] | undefined, b: string[] | undefined): string[] | undefined {
  if (!a || !b) return a ?? b;
  const within = (globs: string[], others: string[]): string[] =>
    globs.filter((glob) => others.some((other) => matchesGlob(other, glob)));
  return [...new Set([...within(a, b), ...within(b, a)])];
}

export interface ImportedRule {
  tools: string[];
  when?: string;
  action: "ask";
}

/** The gateway's rule for a server whose tools have this prefix. */
export function askRule(prefix: string, { tools, except, sparesReadOnly }: Ask): ImportedRule {
  // Rules also see a name with `_` for each character that hosts refuse.
  const start = prefix === "" ? "" : `${prefix.replace(/[^\p{L}\p{N}_./ -]/gu, "?")}__`;
  const asPattern = (glob: string): string => `${start}${glob}`.replace(/[^\w*-]/g, "_").replaceAll("*", ".*");
  const conditions = [
    ...(sparesReadOnly ? ["!tool.readOnly"] : []),
    ...(except.length > 0 ? [`!tool.name.matches("^(${except.map(asPattern).join("|")})$")`] : []),
  ];
  const when = conditions.join(" && ");
  return { tools: tools.map((glob) => start + glob), ...(when && { when }), action: "ask" };
}
