// Turns one source's listing into entries: the tools and prompts that its settings let through, as hosts see them.

import { describeStray, hasWildcard, type Inventory, matcher, restrictionMatcher, straysOf } from "../lib/globs.ts";
import type { Hooks } from "../plugin.ts";
import type { Definition } from "../protocol/definitions.ts";
import { Json, quoteKey } from "../protocol/json.ts";
import type { Listing } from "../protocol/lists.ts";
import { skillNameOf } from "../protocol/skills.ts";
import type { Source, SourceSettings, Target } from "../upstream/source.ts";
import { hashedName, legalize, type Unnamed } from "./names.ts";

/** A source, with what it offers to one caller. */
export interface Member {
  source: Source;
  listing: Listing;
}

/** A tool or prompt under the name that hosts know it by. */
export interface Entry extends Unnamed {
  name: string;
  source: Source;
  /** With the config's and plugins' changes. `target` has the definition as the source listed it. */
  definition: Definition;
  target: Target;
  /** Replaces the source's description. */
  description?: string;
  /** The tool's own settings in the config, with plugins' keys. */
  settings?: ToolSettings;
}

type ToolSettings = SourceSettings["tools"][string];

/** The tools that a member offers, under the names that they get if nothing collides. */
export function toolEntries(member: Member, edits: readonly Hooks["definitions"][], nameLength: number): Entry[] {
  const { source } = member;
  const list = member.listing.lists.tools;
  // A substitute is not one of the server's tools, so the server's filters do not apply to it.
  if (list[0]?.isSubstitute) return [entryOf(source, list[0], { definition: list[0], list })];
  const offered = edits.reduce((tools, edit) => edit(tools, member), allowedTools(member, nameLength));
  for (const warning of misspellings(member)) source.log.warn(warning);
  const asListed = edits.length > 0 ? new Map(list.map((tool) => [tool.id, tool])) : undefined;
  const settings = new Map(Object.entries(source.settings.tools));
  return offered.map((tool) =>
    entryOf(source, tool, { definition: asListed?.get(tool.id) ?? tool, list }, settings.get(tool.id)),
  );
}

export const promptEntries = ({ source, listing }: Member): Entry[] =>
  listing.lists.prompts.map((prompt) => entryOf(source, prompt));

/** Globs name a skill as they would a prompt of its name. */
export const skillEntry = (source: Source, name: string): Entry => entryOf(source, { id: name, json: Json.empty });

export const skillEntries = ({ source, listing }: Member): Entry[] =>
  listing.lists.skills.map(({ id }) => skillEntry(source, skillNameOf(id)));

/** Thousands of entries are made without a pause, so this must stay cheap. A prompt has no `tool`. */
function entryOf(source: Source, offered: Definition, tool?: Target["tool"], settings?: ToolSettings): Entry {
  const { prefix } = source.settings;
  const definition = settings?.readOnly === undefined ? offered : withReadOnlyHint(offered, settings.readOnly);
  const { id, readOnly = false, idempotent = false, isSubstitute = false } = definition;
  const fullName = prefix ? `${prefix}__${settings?.name ?? id}` : (settings?.name ?? id);
  const legalName = source.settings.keepsNames ? fullName : legalize(fullName);
  const quotedId = quoteKey(id);
  return {
    name: legalName,
    legalName,
    fullName,
    identity: `[${quoteKey(source.name)},${quotedId}]`,
    source,
    definition,
    target: { changes: { name: quotedId }, repeatable: !tool || readOnly || idempotent || isSubstitute, tool },
    description: settings?.description,
    settings,
  };
}

function withReadOnlyHint(tool: Definition, readOnly: boolean): Definition {
  const json = new Json(tool.json.text);
  const annotations = (json.object("annotations") ?? Json.empty).with({ readOnlyHint: String(readOnly) });
  return { ...tool, json: json.with({ annotations: annotations.text }), readOnly };
}

/** Every tool that a member lists, also those that it does not offer. A hashed name counts where `deny` has it. */
export function listedEntries({ source, listing }: Member, nameLength: number): Entry[] {
  const { deny = [], tools } = source.settings;
  const list = listing.lists.tools;
  const mayBeHashed = deny.some((glob) => /_[\w-]{6}$/.test(glob));
  return list.map((definition) => {
    const settings = Object.hasOwn(tools, definition.id) ? tools[definition.id] : undefined;
    const entry = entryOf(source, definition, { definition, list }, settings);
    const hashed = mayBeHashed && hashedName(entry, nameLength);
    return hashed && deny.includes(hashed) ? { ...entry, name: hashed } : entry;
  });
}

/** All that a server's `deny` may name: its tools and its skills. */
export const deniable = (member: Member, nameLength: number): Inventory<Entry> => ({
  tools: [...listedEntries(member, nameLength), ...skillEntries(member)],
  unlisted: [],
});

/** Describes each name in a server's `deny` that none of its tools and skills has. */
export function strayDenials(deny: string[], inventory: Inventory): string[] {
  return straysOf(deny, inventory).map((stray) => `deny: ${describeStray(stray, inventory)}`);
}

/** `allow` is on the tools' own names, and `deny` on every name that they have. */
function allowedTools(member: Member, nameLength: number): Definition[] {
  const { source, listing } = member;
  const { allow, deny = [] } = source.settings;
  const isAllowed = allow ? matcher(allow) : () => true;
  if (deny.length === 0) return allow ? listing.lists.tools.filter(({ id }) => isAllowed(id)) : listing.lists.tools;
  const inventory = deniable(member, nameLength);
  const { tools } = inventory;
  const strays = straysOf(deny, inventory);
  for (const problem of strayDenials(deny, inventory)) source.log.warn(problem);
  for (const glob of deny)
    if (hasWildcard(glob) && !tools.some(restrictionMatcher([glob])))
      source.log.warn(`deny: ${glob} matches none of its tools`);
  const isDenied = restrictionMatcher(deny, strays);
  const denied = new Set(
    tools.filter((one) => one.target.tool && isDenied(one)).map(({ definition }) => definition.id),
  );
  return listing.lists.tools.filter(({ id }) => isAllowed(id) && !denied.has(id));
}

/** A misspelt name in a server's settings would otherwise leave a tool hidden, or cached, without a word. */
function misspellings({ source, listing: { lists } }: Member): string[] {
  const { allow = [], tools } = source.settings;
  const ids = lists.tools.map(({ id }) => id);
  const names = [...ids, ...lists.skills.map(({ id }) => skillNameOf(id))];
  return [
    ...allow.filter((glob) => !names.some(matcher([glob]))).map((glob) => `allow: ${glob}`),
    ...Object.keys(tools)
      .filter((id) => !ids.includes(id))
      .map((id) => `tools: ${id}`),
  ].map((setting) => `${setting} matches none of its tools; use their own names, without the prefix`);
}
