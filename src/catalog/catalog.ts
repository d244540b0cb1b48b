import type { Limits } from "../config/schema.ts";
import type { CacheRule } from "../config/server-schema.ts";
import { quoteKey } from "../protocol/json.ts";
import type { Definition } from "../upstream/lists/definitions.ts";
import type { Listing } from "../upstream/lists/listing.ts";
import { unpinned } from "../upstream/lists/pins.ts";
import type { Source, SourceSettings, Target } from "../upstream/source.ts";
import { corrected } from "./corrections.ts";
import { matcher } from "./globs.ts";
import { Memo } from "./memo.ts";
import { assignNames, legalize, type Wanted } from "./names.ts";

/** A source, with what it offers to one caller. */
export interface Member {
  source: Source;
  listing: Listing;
}

/** A tool or prompt under the name that hosts know it by. */
export interface Entry extends Wanted {
  name: string;
  source: Source;
  definition: Definition;
  target: Target;
  /** Replaces the source's description. */
  description?: string;
  cache?: CacheRule;
  /** Arguments that every call gets, as JSON texts. */
  fixed?: Record<string, string>;
}

/** One source's tools or prompts. It stays the same array until something in it changes. */
export type Section = readonly Entry[];

type ToolSettings = SourceSettings["tools"][string];

/** A prompt, or with its `list` a tool. Thousands are made in one turn, so this spreads no object. */
function entryOf(source: Source, listed: Definition, list?: Definition[], own?: ToolSettings): Entry {
  const { prefix, cache } = source.settings;
  const definition = corrected(listed, own);
  const { id, readOnly = false, idempotent = false, isLoginPrompt = false } = definition;
  const fullName = prefix ? `${prefix}__${own?.name ?? id}` : (own?.name ?? id);
  const quotedId = quoteKey(id);
  const tool = list && { definition: listed, list };
  return {
    name: legalize(fullName),
    fullName,
    identity: `[${quoteKey(source.name)},${quotedId}]`,
    source,
    definition,
    target: { changes: { name: quotedId }, repeatable: !tool || readOnly || idempotent || isLoginPrompt, tool },
    description: own?.description,
    cache: (own?.cache ?? (readOnly && !isLoginPrompt && cache)) || undefined,
    fixed: own?.arguments,
  };
}

/** Hosts show `a.b` as `a_b`, and that is how their users deny it. */
const asHostsSpell = (id: string): string => id.replace(/[^\w-]/g, "_");

/** Of the tools that a server's `allow` and `deny` let through, those that its pins offer and those they withhold. */
export function sortTools(
  { allow, deny = [], pins }: SourceSettings,
  listing: Listing,
): Record<"offered" | "withheld", Definition[]> {
  const [allowed, denied] = [allow && matcher(allow), matcher(deny)];
  const isDenied = (id: string): boolean => denied(id) || (deny.length > 0 && denied(asHostsSpell(id)));
  const wanted = listing.lists.tools.filter(({ id }) => (allowed?.(id) ?? true) && !isDenied(id));
  const changed = new Set(unpinned(pins, listing));
  return { offered: wanted.filter((tool) => !changed.has(tool)), withheld: wanted.filter((tool) => changed.has(tool)) };
}

/** A misspelt name in a server's settings would otherwise leave a tool offered, or cached, without a word. */
function strays({ allow = [], deny = [], tools }: SourceSettings, { lists }: Listing): string[] {
  const ids = lists.tools.map(({ id }) => id);
  const unmatched = (key: string, globs: string[], names = ids): string[] =>
    globs.filter((glob) => !names.some(matcher([glob]))).map((glob) => `${key}: ${glob}`);
  const unknown = Object.keys(tools).filter((id) => !ids.includes(id));
  return [
    ...unmatched("allow", allow),
    ...(deny.length > 0 ? unmatched("deny", deny, [...ids, ...ids.map(asHostsSpell)]) : []),
    ...unknown.map((id) => `tools: ${id}`),
  ];
}

function warn({ source: { settings, log }, listing }: Member, withheld: Definition[]): void {
  for (const stray of strays(settings, listing))
    log.warn(`${stray} matches none of its tools; use their own names, without the prefix`);
  if (withheld.length === 0) return;
  const names = withheld.map(({ id }) => id).join(", ");
  log.warn(`withholding what is new or changed since it was pinned: ${names}; review with \`switchboard pin --check\``);
}

function toolsOf({ source, listing }: Member): Section {
  const { settings } = source;
  const { tools } = listing.lists;
  // The server's settings speak of its own tools.
  if (tools[0]?.isLoginPrompt) return [entryOf(source, tools[0], tools)];
  const { offered, withheld } = sortTools(settings, listing);
  warn({ source, listing }, withheld);
  const own = new Map(Object.entries(settings.tools));
  return offered.map((listed) => entryOf(source, listed, tools, own.get(listed.id)));
}

const promptsOf = ({ source, listing }: Member): Section =>
  listing.lists.prompts.map((definition) => entryOf(source, definition));

const sections = { tools: new Memo<Section>(), prompts: new Memo<Section>() };
const catalogs = new Memo<Section[]>();
/** A section's copies with other names than those it wants, by those names. */
const renamings = new Memo<Map<string, Section>>();

/** A member's entries, under the names that they have unless another's collide with them. */
export const sectionOf = (kind: "tools" | "prompts", member: Member): Section =>
  sections[kind].get([member.source.settings, member.listing.lists[kind]], () =>
    kind === "tools" ? toolsOf(member) : promptsOf(member),
  );

function renamed(section: Section, names: string[]): Section {
  if (section.every(({ name }, at) => name === names[at])) return section;
  const known = renamings.get([section], () => new Map());
  const copy = known.get(names.join()) ?? section.map((entry, at) => ({ ...entry, name: names[at] ?? "" }));
  known.set(names.join(), copy);
  return copy;
}

function needNoRenaming(wanted: Section[], maxLength: number): boolean {
  const taken = new Set<string>();
  const isFree = ({ name }: Entry): boolean => name.length <= maxLength && taken.size < taken.add(name).size;
  return wanted.every((section) => section.every(isFree));
}

/** All members' tools or prompts in the config's order, each under a name of its own. */
export function catalogOf(kind: "tools" | "prompts", members: Member[], limits: Pick<Limits, "nameLength">): Section[] {
  const wanted = members.map((member) => sectionOf(kind, member)).filter(({ length }) => length > 0);
  return catalogs.get([limits, ...wanted], () => {
    // Most catalogs have no collision, and finding that out takes a fraction of the time.
    if (needNoRenaming(wanted, limits.nameLength)) return wanted;
    const names = assignNames(wanted.flat(), limits.nameLength);
    return wanted.map((section) => renamed(section, names.splice(0, section.length)));
  });
}
