// Chooses the profile and the view of each caller.

import type { Caller, Principal } from "../call.ts";
import type { Config } from "../config/load.ts";
import { type Profile, profileSchema } from "../config/schema.ts";
import type { Log } from "../lib/log.ts";
import { Memo, NONE } from "../lib/memo.ts";
import type { Services } from "../plugin.ts";
import { GatewayError } from "../protocol/errors.ts";
import { quote } from "../protocol/json.ts";
import { NO_LISTS } from "../protocol/lists.ts";
import { ANONYMOUS, mayUseProfile } from "../protocol/messages.ts";
import { localSource } from "../upstream/local-source.ts";
import type { Source } from "../upstream/source.ts";
import { Catalog } from "./catalog.ts";
import { type Entry, type Member, toolEntries } from "./entries.ts";
import { legalize } from "./names.ts";
import { Section } from "./sections.ts";
import { type Combined, type ToolSet, View } from "./view.ts";

/** One config's views. Callers who see the same share one, which lasts until a list changes. */
export class Views {
  readonly sources: readonly Source[];
  #config: Config;
  #varying: Source[];
  #catalog: Catalog;
  #toolSets: ToolSet[];
  /** By profile, while every caller sees the same lists. */
  #byProfile = new WeakMap<object, View>();
  /** By profile and listings otherwise. */
  #byListings = new Memo<View>();
  /** Views are shared by the identity of their profile, so each combination is made once. */
  #combined = new Map<string, Combined>();

  constructor(config: Config, sources: Source[], hooks: Services["hooks"], log: Log) {
    this.sources = sources;
    this.#config = config;
    this.#varying = sources.filter(({ variesByCaller }) => variesByCaller);
    this.#catalog = new Catalog(config, hooks);
    this.#toolSets = hooks("tools").map((set) => {
      const source = localSource("switchboard", set.tools, log, { isOwn: true });
      return {
        ...set,
        section: new Section(toolEntries({ source, listing: source.listing }, [], config.limits.nameLength)),
      };
    });
  }

  /** Whether a caller may name this profile. Naming none always works. */
  knows(profile: string | undefined): boolean {
    return profile === undefined || Object.hasOwn(this.#config.profiles, profile);
  }

  /** Starts nothing. A server that starts for each caller is in the view once `settled` has started it. */
  for(caller: Caller): View {
    // A profile that a reload has removed must not turn into "everything".
    if (!this.knows(caller.profile)) throw unknownProfile(caller.profile);
    const profile = caller.profileOverride ?? this.#profileOf(caller);
    if (this.#varying.length > 0) {
      const listings = this.#varying.map((source) => source.listingFor(caller) ?? NONE);
      return this.#byListings.get([profile ?? NONE, ...listings], () => this.create(caller, profile));
    }
    let view = this.#byProfile.get(profile ?? NONE);
    if (!view) {
      view = this.create(caller, profile);
      this.#byProfile.set(profile ?? NONE, view);
    }
    return view;
  }

  /** The caller with only those of its several profiles that show a tool, a prompt or a source. Rules judge under each. */
  showing<Who extends Caller>(caller: Who, source: Source, entry?: Entry): Who {
    if (!caller.profiles || caller.profileOverride) return caller;
    const profiles = caller.profiles.filter((profile) => {
      const view = this.for({ ...caller, profile, profiles: undefined });
      return entry ? view[entry.target.tool ? "tools" : "prompts"].has(entry.name) : view.source(source.name);
    });
    return profiles.length > 0 ? { ...caller, profiles } : caller;
  }

  #profileOf({ profile: name, profiles, mode }: Caller): Combined | undefined {
    const first = this.#config.profiles[name ?? "default"];
    if (!profiles && !mode) return first;
    const key = quote([name, profiles, mode]);
    let combined = this.#combined.get(key);
    if (!combined) {
      const anyOf = profiles?.map((one) => {
        const profile = this.knows(one) && this.#config.profiles[one];
        if (!profile) throw unknownProfile(one);
        return profile;
      });
      // `mode` is a plugin's key.
      combined = Object.assign({ ...(first ?? profileSchema.parse({})), anyOf }, mode && { mode });
      this.#combined.set(key, combined);
    }
    return combined;
  }

  /** A view that is not shared. With no profile it shows everything, whatever the profile `default` says. */
  create(caller: Caller, profile?: Profile): View {
    const members = this.sources.flatMap((source) => {
      const listing = source.listingFor(caller);
      const offersNothing = source.settings.deny?.some((glob) => /^\*+$/.test(glob));
      if (!listing || offersNothing) return [];
      const lists = source.settings.toolsOnly && { ...NO_LISTS, tools: listing.lists.tools };
      return [{ source, listing: lists ? { ...listing, lists } : listing }];
    });
    const toolSets = this.#toolSets.filter(({ isListedBy }) => profile && isListedBy(profile));
    return new View(this.#catalog, members, profile, toolSets);
  }

  /** The tools that one source offers, before any profile applies. */
  offeredBy(member: Member): readonly Entry[] {
    return this.#catalog.section("tools", member).entries;
  }

  /** Starts what must list for this caller, and waits a while for lists that are about to change. */
  async settled(caller: Caller): Promise<void> {
    await Promise.all(this.sources.map((source) => source.settle(caller)));
  }

  /** The same for a tool or prompt that was not found. It spares the servers whose prefix rules the name out. */
  async settledFor(caller: Caller, name: string): Promise<void> {
    const allowed = this.for(caller).profile?.servers;
    const owners = this.sources.filter(
      ({ settings: { prefix } }) => prefix && name.startsWith(`${legalize(prefix)}__`),
    );
    const wanted = (source: Source): string | undefined =>
      allowed?.includes(source.name) === false ? undefined : name;
    await Promise.all(owners.map((source) => source.settle(caller, wanted(source))));
    if (this.for(caller).tools.has(name)) return;
    // A name that was shortened may have lost a part of its prefix.
    const others = this.sources.filter(({ settings }) => !settings.prefix || owners.length === 0);
    await Promise.all(
      others.map((source) => source.settle(caller, source.settings.prefix ? undefined : wanted(source))),
    );
  }

  /** Must be called when a source has a new listing. */
  invalidate(): void {
    this.#byProfile = new WeakMap();
    this.#byListings = new Memo();
  }
}

export const unknownProfile = (name: unknown): GatewayError =>
  new GatewayError("not_found", `There is no profile ${JSON.stringify(name)}`);

/** A principal under the profile that it asks for, or else under its own. Throws if it may not use that. */
export function callerOf({ profiles: known }: Config, principal: Principal, asked?: string, mode?: string): Caller {
  const profile = asked ?? principal.profile;
  if (!mayUseProfile(principal, asked)) {
    const why = principal.profile ? "is bound to another profile" : "has no profile, and opens only the dashboard";
    throw new GatewayError("forbidden", `This credential ${why}`);
  }
  if (profile !== undefined && !Object.hasOwn(known, profile)) throw unknownProfile(profile);
  const profiles = asked === undefined ? principal.profiles : undefined;
  return { principal, profile, profiles, mode, host: principal === ANONYMOUS ? undefined : { id: principal.id } };
}
