// Builds the pieces that views are made of, and remembers each for as long as its inputs last.

import type { Config } from "../config/load.ts";
import type { Profile } from "../config/schema.ts";
import { type Inventory, straysOf } from "../lib/globs.ts";
import { Memo, NONE } from "../lib/memo.ts";
import type { Hooks, Services } from "../plugin.ts";
import { skillsOf } from "../protocol/skills.ts";
import {
  deniable,
  type Entry,
  listedEntries,
  type Member,
  promptEntries,
  skillEntries,
  toolEntries,
} from "./entries.ts";
import { type Filter, type ListText, Section, Table } from "./sections.ts";
import { type SkillGate, skillGate } from "./skill-gate.ts";
import { UriRouter } from "./uris.ts";

// These outlast a config, so that a reload makes nothing again for a server that it leaves as it was.
const sectionMemos = { tools: new Memo<Section>(), prompts: new Memo<Section>() };
const tableMemo = new Memo<Table>();

/** The pieces that one config's views share. Each lasts as long as the lists that it was made from. */
export class Catalog {
  #limits: Config["limits"];
  #declared: Config["declaredServers"];
  #inventories = new Memo<Inventory<Entry>>();
  #edits: readonly Hooks["definitions"][];
  #skillChecks: readonly Hooks["skill"][];
  #skillGates = new Memo<SkillGate>();
  #routers = new Memo<UriRouter>();
  readonly resourceTexts = new Memo<ListText>();

  constructor({ limits, declaredServers }: Config, hooks: Services["hooks"]) {
    this.#limits = limits;
    this.#declared = declaredServers;
    this.#edits = hooks("definitions");
    this.#skillChecks = hooks("skill");
  }

  section(kind: "tools" | "prompts", member: Member): Section {
    const {
      source,
      listing: { lists },
    } = member;
    return sectionMemos[kind].get(
      [source, source.settings, lists[kind], lists.skills, this.#limits, ...this.#edits],
      () =>
        new Section(
          kind === "tools" ? toolEntries(member, this.#edits, this.#limits.nameLength) : promptEntries(member),
        ),
    );
  }

  table(all: readonly Section[]): Table {
    const sections = all.filter(({ entries }) => entries.length > 0);
    return tableMemo.get(sections, () => new Table(sections));
  }

  /** Names are given before the profile applies, so that a tool has the same name in every profile. */
  shown(kind: "tools" | "prompts", members: Member[], filters: Filter[] = []): Table {
    const named = this.table(members.map((member) => this.section(kind, member))).uniquelyNamed(
      this.#limits.nameLength,
    );
    return this.table(named.map((section) => section.shownByAny(filters)));
  }

  inventory(all: Member[]): Inventory<Entry> {
    const members = all.filter(({ listing }) => !listing.lists.tools[0]?.isSubstitute);
    const inputs = members.flatMap(({ source, listing }) => [source.settings, listing.lists.tools]);
    return this.#inventories.get([NONE, ...inputs], () => {
      const offered = [...this.shown("tools", members).byName.values()];
      const identities = new Set(offered.map(({ identity }) => identity));
      const hidden = members
        .filter((member) => this.section("tools", member).entries.length < member.listing.lists.tools.length)
        .flatMap((member) => listedEntries(member, this.#limits.nameLength))
        .filter(({ identity }) => !identities.has(identity));
      const unlisted = this.#declared.filter(({ name }) => !members.some(({ source }) => source.name === name));
      return { tools: [...offered, ...hidden], unlisted: unlisted.flatMap(({ name, prefix }) => [name, prefix]) };
    });
  }

  /** The names in a profile's `deny` that no tool, prompt or skill has. */
  strays({ deny = [] }: Profile, members: Member[]): string[] {
    const strays = deny.length > 0 ? straysOf(deny, this.inventory(members)) : [];
    if (strays.length === 0) return strays;
    const others = [...this.shown("prompts", members).byName.values(), ...members.flatMap(skillEntries)];
    return straysOf(strays, { tools: others, unlisted: [] });
  }

  /** Gives nothing if all of the member's skills are shown, or it can have none. */
  skillGate(member: Member, filters: Filter[]): SkillGate | undefined {
    const { allow, deny = [] } = member.source.settings;
    const hasGlobs = [{ allow, deny }, ...filters.map(({ profile }) => profile)].some(
      (one) => one.allow || one.deny?.length,
    );
    if (!skillsOf(member.listing.info) || (!hasGlobs && this.#skillChecks.length === 0)) return undefined;
    return this.#skillGates.get([member.source.settings, member.listing, ...filters], () =>
      skillGate(member, straysOf(deny, deniable(member, this.#limits.nameLength)), filters, this.#skillChecks),
    );
  }

  router(members: Member[]): UriRouter {
    const inputs = members.flatMap(({ source, listing: { lists } }) => [
      source,
      lists.resources,
      lists.resourceTemplates,
      lists.skills,
    ]);
    return this.#routers.get(inputs, () => new UriRouter(members));
  }
}
