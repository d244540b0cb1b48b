import type { CacheRule } from "../config/server-schema.ts";
import type { ServerSettings } from "../config/servers.ts";
import { quote } from "../protocol/json.ts";
import type { Definition } from "../upstream/lists/definitions.ts";
import type { Listing } from "../upstream/lists/listing.ts";
import { unpinned } from "../upstream/lists/pins.ts";
import type { Target } from "../upstream/mcp/adapter.ts";
import type { Upstream } from "../upstream/upstream.ts";
import { matcher } from "./globs.ts";
import { assignNames, type Wanted } from "./names.ts";

/** A server, with what it offers to the callers of one catalog. */
export interface Member {
  upstream: Upstream;
  listing: Listing;
}

/** A tool or prompt under the name that hosts know it by. */
export interface Entry extends Wanted {
  name: string;
  upstream: Upstream;
  definition: Definition;
  target: Target;
  /** Replaces the server's description. */
  description?: string;
  cache?: CacheRule;
}

/** An immutable snapshot of all that the servers offer, in the config's order. */
export interface Catalog {
  members: Member[];
  tools: Entry[];
  prompts: Entry[];
}

function unnamed(upstream: Upstream, definition: Definition, name: string, repeatable: boolean): Entry {
  const { prefix } = upstream.settings;
  return {
    name: "",
    fullName: prefix ? `${prefix}__${name}` : name,
    identity: quote([upstream.name, definition.id]),
    upstream,
    definition,
    target: { changes: { name: quote(definition.id) }, mirrored: definition.mirrored, repeatable },
  };
}

/** Of the tools that a server's `allow` and `deny` let through, those that its pins offer and those they withhold. */
export function sortTools(
  { allow, deny = [], pins }: ServerSettings,
  listing: Listing,
): Record<"offered" | "withheld", Definition[]> {
  const [allowed, denied] = [allow && matcher(allow), matcher(deny)];
  const wanted = listing.lists.tools.filter(({ id }) => (allowed?.(id) ?? true) && !denied(id));
  const changed = new Set(unpinned(pins, listing));
  return { offered: wanted.filter((tool) => !changed.has(tool)), withheld: wanted.filter((tool) => changed.has(tool)) };
}

/** A misspelt name in a server's settings would otherwise leave a tool offered, or cached, without a word. */
function strays({ allow = [], deny = [], tools }: ServerSettings, { lists }: Listing): string[] {
  const ids = lists.tools.map(({ id }) => id);
  const unmatched = (key: string, globs: string[]): string[] =>
    globs.filter((glob) => !ids.some(matcher([glob]))).map((glob) => `${key}: ${glob}`);
  const unknown = Object.keys(tools).filter((id) => !ids.includes(id));
  return [...unmatched("allow", allow), ...unmatched("deny", deny), ...unknown.map((id) => `tools: ${id}`)];
}

/** Catalogs are rebuilt whenever any server changes, but a listing is warned of once for the same settings. */
const reported = new WeakMap<Listing, ServerSettings>();

function report({ upstream: { settings, log }, listing }: Member, withheld: Definition[]): void {
  if (reported.get(listing) === settings) return;
  reported.set(listing, settings);
  for (const stray of strays(settings, listing))
    log.warn(`${stray} matches none of its tools; use their own names, without the prefix`);
  if (withheld.length === 0) return;
  const names = withheld.map(({ id }) => id).join(", ");
  log.warn(`withholding what is new or changed since it was pinned: ${names}; review with \`switchboard pin --check\``);
}

function toolsOf({ upstream, listing }: Member): Entry[] {
  const { settings } = upstream;
  const { offered, withheld } = sortTools(settings, listing);
  report({ upstream, listing }, withheld);
  return offered.map((definition) => {
    const { id, readOnly = false, idempotent = false } = definition;
    const own = Object.hasOwn(settings.tools, id) ? settings.tools[id] : undefined;
    const cache = (own?.cache ?? (readOnly && settings.cache)) || undefined;
    return {
      ...unnamed(upstream, definition, own?.name ?? id, readOnly || idempotent),
      description: own?.description,
      cache,
    };
  });
}

const promptsOf = ({ upstream, listing }: Member): Entry[] =>
  listing.lists.prompts.map((definition) => unnamed(upstream, definition, definition.id, true));

export function buildCatalog(members: Member[], nameLength: number): Catalog {
  const named = (entries: Entry[]): Entry[] => {
    const names = assignNames(entries, nameLength);
    return entries.map((entry, at) => ({ ...entry, name: names[at] ?? "" }));
  };
  return { members, tools: named(members.flatMap(toolsOf)), prompts: named(members.flatMap(promptsOf)) };
}
