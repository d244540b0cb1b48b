// What a caller sees of the sources: their lists through a profile. Listing, searching and calling share one view,
// so what is forbidden is simply absent.

import type { Profile } from "../config/schema.ts";
import { nextSlice } from "../lib/async.ts";
import type { Inventory } from "../lib/globs.ts";
import { NONE } from "../lib/memo.ts";
import { nearestOf } from "../lib/suggest.ts";
import type { Hooks } from "../plugin.ts";
import { isVisibleTo } from "../protocol/definitions.ts";
import { type Era, legacyTool } from "../protocol/eras.ts";
import { GatewayError, shownName } from "../protocol/errors.ts";
import { Json, quote } from "../protocol/json.ts";
import { type Feature, LIST_KINDS, LISTS, type Listing, type ListKind } from "../protocol/lists.ts";
import type { Source } from "../upstream/source.ts";
import type { Catalog } from "./catalog.ts";
import type { Entry, Member } from "./entries.ts";
import { legalize } from "./names.ts";
import { type Filter, ListText, Section, Table } from "./sections.ts";
import type { SkillGate } from "./skill-gate.ts";
import { exposeSkill } from "./skills.ts";
import { exposeMember, exposeMeta, namesApp, type UriRouter } from "./uris.ts";

const MANY_TOOLS = 1000;
const ERA_KEYS: Record<Era, object> = { legacy: {}, modern: {} };

/** A caller's first profile, in the mode that the host chose. With `anyOf`, it shows what any of those shows. */
export type Combined = Profile & { anyOf?: Profile[] };

/** Some of the gateway's own tools, and the source that runs them. */
export type ToolSet = Hooks["tools"] & { section: Section };

/** A view is cheap to make, as its pieces come from the `Catalog`. */
export class View {
  readonly profile: Profile | undefined;
  /** The sources whose resources and instructions are shown: the profile's `servers`, or else those with a shown tool. */
  readonly members: Member[];
  readonly tools: ReadonlyMap<string, Entry>;
  /** The same tools, by source. */
  readonly toolSections: readonly Section[];
  readonly prompts: ReadonlyMap<string, Entry>;
  /** The gateway's own tools. Hosts can call them, and inner calls cannot. */
  readonly ownTools: ReadonlyMap<string, Entry>;
  /** The names in the profile's `deny` that nothing has. They hide the tools that they nearly name. */
  readonly strays: string[];
  #allMembers: Member[];
  /** By a source's name, the filters that show it. */
  #filtersOf = new Map<string | undefined, Filter[]>();
  #inventory: Inventory<Entry> | undefined;
  #catalog: Catalog;
  #editors: ToolSet[];
  #isHiding: boolean;
  #listed: Record<"tools" | "prompts", Table>;
  #uris: UriRouter | undefined;
  #appTools: Map<string, Entry | undefined> | undefined;

  constructor(catalog: Catalog, members: Member[], profile: Combined | undefined, toolSets: ToolSet[]) {
    const parts = profile ? (profile.anyOf ?? [profile]) : [];
    const filters = (parts.every(hidesAny) ? parts : []).map((one) => ({
      profile: one,
      strays: catalog.strays(one, members),
    }));
    this.strays = filters.flatMap(({ strays }) => strays);
    this.#allMembers = members;
    const tools = catalog.shown("tools", members, filters);
    const prompts = catalog.shown(
      "prompts",
      members,
      filters.map((one) => ({ ...one, strays: [] })),
    );
    for (const one of filters) {
      const shownServers =
        one.profile.servers ??
        catalog.shown("tools", members, [one]).sections.map(({ entries }) => entries[0]?.source.name);
      for (const name of shownServers) this.#filtersOf.set(name, [...(this.#filtersOf.get(name) ?? []), one]);
    }
    this.#catalog = catalog;
    this.#editors = toolSets.filter(({ edit }) => edit);
    this.profile = profile;
    this.members = filters.length > 0 ? members.filter(({ source }) => this.#filtersOf.has(source.name)) : members;
    this.tools = tools.byName;
    this.toolSections = tools.sections;
    this.prompts = prompts.byName;
    const own = toolSets.map(({ section, tools }) =>
      section.map((entry, at) => ({ ...entry, description: tools[at]?.describe?.(this.tools) })),
    );
    this.ownTools = new Table(own).byName;
    this.#isHiding = toolSets.some(({ hidesOthers }) => hidesOthers);
    const others =
      profile && this.#isHiding ? tools.sections.map((section) => section.directIn(profile)) : tools.sections;
    this.#listed = { tools: catalog.table([...others.map((one) => unshadowed(one, this.ownTools)), ...own]), prompts };
  }

  /** What the servers list for this caller, before any filter or profile. It tells a misspelt name from a right one. */
  get inventory(): Inventory<Entry> {
    this.#inventory ??= this.#catalog.inventory(this.#allMembers);
    return this.#inventory;
  }

  get uris(): UriRouter {
    this.#uris ??= this.#catalog.router(this.members);
    return this.#uris;
  }

  source(name: unknown): Source | undefined {
    return this.members.find(({ source }) => source.name === name)?.source;
  }

  /** Whether a URI, as its server knows it, is of no skill that globs or pins hide. */
  shows(source: Source, uri: string): boolean {
    const member = this.members.find((one) => one.source === source);
    return (member && this.#skillGateOf(member)?.(uri)) ?? true;
  }

  #skillGateOf(member: Member): SkillGate | undefined {
    return this.#catalog.skillGate(member, this.#filtersOf.get(member.source.name) ?? []);
  }

  /** Whether a source's tool is listed only because the profile's `direct` names it. No plugin edits such a one. */
  isDirect({ name, source }: Entry): boolean {
    return this.#isHiding && !source.isOwn && this.#listed.tools.byName.get(name)?.source === source;
  }

  /** An MCP App knows nothing of prefixes. This is the tool that it means by a name, if only one can be meant. */
  appTool(name: string): Entry | undefined {
    this.#appTools ??= appToolsOf(this);
    return this.#appTools.get(name);
  }

  /** The error for a name that no tool has. It names the nearest tool that this caller could call. */
  unknownTool(name: string, isInner: boolean, advice = ""): GatewayError {
    const all = [...(isInner ? [] : this.ownTools.values()), ...this.tools.values()];
    const callable = all.filter(({ definition }) => !definition.appOnly);
    const names = callable.map((entry) => entry.name);
    // Models leave the prefix out, or put their host's in front.
    const nearest =
      callable.find((entry) => entry.definition.id === name || name.endsWith(`__${entry.name}`))?.name ??
      nearestOf(name, names);
    const hint = nearest ? `; did you mean ${nearest}?` : advice;
    return new GatewayError("invalid_params", `Unknown tool: ${shownName(name)}${hint}`);
  }

  /** A tool's or prompt's definition as hosts see it. Plugins edit only what `isListed`, as hosts act on that alone. */
  describe(entry: Entry, isListed = true): Json {
    const { name, description, definition, source } = entry;
    // A copy, so that what is parsed here does not stay with the listing.
    let own = new Json(definition.json.text);
    // The gateway runs the task for a host that asks for none, and an SDK would refuse that host's call.
    if (definition.taskSupport === "required")
      own = own.map("execution", (execution) => execution.with({ taskSupport: '"optional"' }));
    const renamed = own.with(
      description === undefined ? { name: quote(name) } : { name: quote(name), description: quote(description) },
    );
    const editors = isListed && !this.isDirect(entry) ? this.#editors : [];
    const edited = editors.reduce((json, { edit }) => edit?.(json, entry) ?? json, renamed);
    return exposeMeta(edited, (uri) => this.uris.expose(source, uri));
  }

  /** A whole list as a JSON array. */
  list(kind: ListKind, era: Era): string {
    let body = "";
    // Unlike `join`, this does not copy the texts.
    for (const { text } of this.#texts(kind, era)) body += body && text ? `,${text}` : text;
    return `[${body}]`;
  }

  /** Writes a list's text in slices, so that `list` then holds up no call. */
  async prepare(kind: ListKind, era: Era): Promise<void> {
    await this.#afterBuilding();
    await ListText.prepare(this.#texts(kind, era));
  }

  /** Whether a host of this era would list anything else here than in the other view. */
  async differsFrom(other: View, feature: Feature, era: Era): Promise<boolean> {
    await this.#afterBuilding();
    for (const kind of LIST_KINDS.filter((one) => LISTS[one].feature === feature)) {
      const [own, others] = [this.#texts(kind, era), other.#texts(kind, era)];
      await ListText.prepare([...own, ...others]);
      const isSame = (text: ListText, at: number): boolean => text === others[at] || text.digest === others[at]?.digest;
      if (own.length !== others.length || !own.every(isSame)) return true;
    }
    return false;
  }

  /** The servers' instructions, each under its prefix. */
  get instructions(): string | undefined {
    const sections = this.members.flatMap(({ source: { name, settings }, listing }) => {
      const text = listing.info.instructions?.trim();
      if (!text) return [];
      if (settings.prefix) return [`# ${name} (names start with ${legalize(settings.prefix)}__)\n\n${text}`];
      return [this.members.length === 1 ? text : `# ${name}\n\n${text}`];
    });
    return sections.join("\n\n") || undefined;
  }

  /** Lets other calls run, as building a large view and finding its texts are both slow. */
  #afterBuilding(): Promise<void> | undefined {
    return this.tools.size > MANY_TOOLS ? nextSlice() : undefined;
  }

  #texts(kind: ListKind, era: Era): ListText[] {
    if (kind === "prompts") return this.#listed.prompts.sections.map((section) => this.#textOf(section, "modern"));
    if (kind === "tools") return this.#listed.tools.withoutIdClashes.map((section) => this.#textOf(section, era));
    const { uris } = this;
    return this.members
      .filter(({ listing }) => listing.lists[kind].length > 0)
      .map((member) => {
        const [{ source, listing }, gate] = [member, this.#skillGateOf(member)];
        return this.#catalog.resourceTexts.get([uris, source, listing.lists[kind], gate ?? NONE], () => {
          const isGated = gate && kind !== "resourceTemplates";
          const list = isGated ? listing.lists[kind].filter(({ id }) => gate(id)) : listing.lists[kind];
          if (kind === "skills") return ListText.of(list, ({ json }) => exposeSkill(uris, source, new Json(json.text)));
          const expose = (uri: string): string =>
            kind === "resources" ? uris.expose(source, uri) : uris.exposeTemplate(source, uri);
          return ListText.of(list, ({ json }) => exposeMember(new Json(json.text), LISTS[kind].identity, expose));
        });
      });
  }

  #textOf(section: Section, era: Era): ListText {
    // Only definitions that name an app's resource depend on the servers' resources.
    const inputs = [ERA_KEYS[era], section.namesApp ? this.uris : NONE, ...this.#editors];
    return section.texts.get(inputs, () =>
      ListText.of(section.entries, (entry) =>
        era === "legacy" ? legacyTool(this.describe(entry)) : this.describe(entry),
      ),
    );
  }
}

const hidesAny = ({ allow, deny = [], readOnly, servers }: Profile): boolean =>
  Boolean(allow || deny.length > 0 || readOnly || servers);

/** Leaves out a server's tools that have the name of one of the gateway's own. */
function unshadowed(section: Section, own: ReadonlyMap<string, Entry>): Section {
  if (own.size === 0 || !section.entries.some(({ name }) => own.has(name))) return section;
  return new Section(section.entries.filter(({ name }) => !own.has(name)));
}

const hasApp = ({ lists }: Listing): boolean =>
  lists.tools.some(({ json }) => namesApp(json)) || lists.resources.some(({ id }) => id.startsWith("ui://"));

function appToolsOf(view: View): Map<string, Entry | undefined> {
  const offered = new Map([...view.tools.values()].map((entry) => [entry.definition, entry]));
  const table = new Map<string, Entry | undefined>();
  // A forbidden tool makes a name ambiguous too. Otherwise a call of it would reach another server's tool of that name.
  for (const { listing } of view.members.filter((member) => hasApp(member.listing))) {
    for (const tool of listing.lists.tools.filter(({ json }) => isVisibleTo("app", JSON.parse(json.text)))) {
      table.set(tool.id, table.has(tool.id) ? undefined : offered.get(tool));
    }
  }
  return table;
}
