import { LRUCache } from "lru-cache";
import type { Config } from "../config/load.ts";
import type { Caller } from "../protocol/call.ts";
import { GatewayError } from "../protocol/errors.ts";
import type { Instance } from "../upstream/instance.ts";
import type { Upstream } from "../upstream/upstream.ts";
import { buildCatalog, type Catalog } from "./catalog.ts";
import { View } from "./view.ts";

interface Snapshot {
  catalog: Catalog;
  byProfile: Map<string, View>;
}

/** Finds each caller's view. Callers who see the same share one, which lasts until a list changes. */
export class Views {
  #config: Config;
  #upstreams: Upstream[];
  #personal: Upstream[];
  #snapshots = new LRUCache<string, Snapshot>({ max: 64 });

  constructor(config: Config, upstreams: Upstream[]) {
    this.#config = config;
    this.#upstreams = upstreams;
    this.#personal = upstreams.filter(({ isPersonal }) => isPersonal);
  }

  /** Whether a caller may name this profile. Naming none always works. */
  knows(profile: string | undefined): boolean {
    return profile === undefined || Object.hasOwn(this.#config.profiles, profile);
  }

  for(caller: Caller): View {
    let key = "";
    for (const upstream of this.#personal) key += `${upstream.listerFor(caller)?.listing?.digest},`;
    // A profile that a reload has removed must not turn into "everything".
    if (!this.knows(caller.profile)) throw unknownProfile(caller.profile);
    const { catalog, byProfile } = this.#snapshots.get(key) ?? this.#build(key, caller);
    const name = caller.profile ?? "default";
    const known = byProfile.get(name);
    if (known) return known;
    const view = new View(catalog, this.#config.profiles[name]);
    byProfile.set(name, view);
    return view;
  }

  /** The instances whose lists make up this caller's view. */
  listers(caller: Caller): Instance[] {
    return this.#upstreams.flatMap((upstream) => upstream.listerFor(caller) ?? []);
  }

  /** Resolves when no server that is starting, or that has announced a change, is worth waiting for. */
  async settled(caller: Caller): Promise<void> {
    const listers = this.listers(caller);
    for (const { supervisor } of listers) supervisor.link?.lister.revalidate();
    await Promise.all(listers.map(({ settling }) => settling));
  }

  invalidate(): void {
    this.#snapshots.clear();
  }

  #build(key: string, caller: Caller): Snapshot {
    const members = this.#upstreams.flatMap((upstream) => {
      const listing = upstream.listerFor(caller)?.listing;
      return listing ? [{ upstream, listing }] : [];
    });
    const snapshot = { catalog: buildCatalog(members, this.#config.limits.nameLength), byProfile: new Map() };
    this.#snapshots.set(key, snapshot);
    return snapshot;
  }
}

export const unknownProfile = (name: unknown): GatewayError =>
  new GatewayError("not_found", `There is no profile ${JSON.stringify(name)}`);
