import { Memo } from "../../lib/memo.ts";
import type { Member } from "../../plugin.ts";
import { type Definition, normalize } from "../../protocol/definitions.ts";
import { dig, isObject, Json } from "../../protocol/json.ts";
import type { Listing } from "../../protocol/lists.ts";
import type { Pinned, Pins } from "./lock.ts";

interface Difference {
  path: string;
  before: unknown;
  after: unknown;
}

/** The places where two JSON values differ. The order of keys is no difference. */
export function differences(before: unknown, after: unknown, path = ""): Difference[] {
  const [areObjects, areArrays] = [isObject(before) && isObject(after), Array.isArray(before) && Array.isArray(after)];
  if (!areObjects && !areArrays)
    return JSON.stringify(before) === JSON.stringify(after) ? [] : [{ path, before, after }];
  const [old, current] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
  const keys = new Set([...old.keys(), ...current.keys()]);
  return [...keys].flatMap((key) => differences(old.get(key), current.get(key), path ? `${path}.${key}` : key));
}

/** A pinned tool as it would be listed today. It may have been pinned with a flaw that is now mended. */
export const asListed = (pinned: unknown): unknown =>
  isObject(pinned) ? normalize(Json.of(pinned)).json.value : pinned;

/** Whether an entry is not as it was pinned. */
export function hasChanged(all: Pinned | undefined, { id, json }: Definition): boolean {
  const pinned = dig(all, id);
  // Most entries are unchanged, and comparing their text is quicker than comparing their values.
  if (JSON.stringify(pinned) === json.text) return false;
  const listed: unknown = JSON.parse(json.text);
  return differences(pinned, listed).length > 0 && differences(asListed(pinned), listed).length > 0;
}

/** Comparing parses every definition, so the answer is kept for as long as neither side changes. */
const verdicts = new Memo<Definition[]>();

/** The tools and skills that are new or changed since their server was pinned. A server that never was has none. */
export function unpinned(pins: Pins | undefined, { lists: { tools, skills } }: Listing): Definition[] {
  if (!pins) return [];
  return verdicts.get([pins, tools, skills], () => [
    ...tools.filter((tool) => hasChanged(pins.tools, tool)),
    ...skills.filter((skill) => hasChanged(pins.skills, skill)),
  ]);
}

export const withholding = (tools: Definition[]): string =>
  `withholding what is new or changed since it was pinned: ${tools.map(({ id }) => id).join(", ")}; review with \`switchboard pin --check\``;

/** What `check` says of a server whose pins keep something back. */
export function serverProblem({ source: { settings }, listing }: Member): string | undefined {
  const changed = listing.lists.tools[0]?.isSubstitute ? [] : unpinned(settings.pins, listing);
  return settings.withheld ?? (changed.length > 0 ? withholding(changed) : undefined);
}
