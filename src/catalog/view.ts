import type { Profile } from "../config/schema.ts";
import { digest } from "../protocol/digest.ts";
import type { Era } from "../protocol/eras.ts";
import { Json, quote } from "../protocol/json.ts";
import { legacyTool } from "../protocol/legacy-output.ts";
import { type Feature, LIST_KINDS, LISTS, type ListKind } from "../protocol/lists.ts";
import type { Catalog, Entry, Member } from "./catalog.ts";
import { exposeMember, exposeMeta } from "./expose.ts";
import { legalize } from "./names.ts";
import { applyProfile } from "./profiles.ts";
import { searchModeTools } from "./search/definitions.ts";
import { UriRouter } from "./uris.ts";

/** A catalog through a profile. Listing, searching and calling share it, so what is forbidden is simply absent. */
export class View {
  readonly members: Member[];
  readonly tools: ReadonlyMap<string, Entry>;
  readonly prompts: ReadonlyMap<string, Entry>;
  readonly uris: UriRouter;
  readonly mode: Profile["mode"];
  #texts = new Map<string, string>();

  constructor(catalog: Catalog, profile: Profile | undefined) {
    const { members, tools, prompts } = applyProfile(catalog, profile);
    this.members = members;
    this.tools = new Map(tools.map((entry) => [entry.name, entry]));
    this.prompts = new Map(prompts.map((entry) => [entry.name, entry]));
    this.uris = new UriRouter(members);
    this.mode = profile?.mode ?? "list";
  }

  /** A tool's or prompt's definition as hosts see it. */
  describe({ name, description, definition, upstream }: Entry): Json {
    // A copy, so that what is parsed here does not stay with the listing.
    const own = new Json(definition.json.text);
    const renamed = own.with(
      description === undefined ? { name: quote(name) } : { name: quote(name), description: quote(description) },
    );
    return exposeMeta(renamed, (uri) => this.uris.expose(upstream, uri));
  }

  /** A whole list as a JSON array, built once. */
  list(kind: ListKind, era: Era): string {
    const isTranslated = kind === "tools" && era === "legacy";
    return this.#once(isTranslated ? "legacy tools" : kind, () => {
      const entries = isTranslated ? this.#entries(kind).map(legacyTool) : this.#entries(kind);
      return `[${entries.map(({ text }) => text).join(",")}]`;
    });
  }

  /** Equal in two views exactly when a host would list the same. */
  signature(feature: Feature): string {
    const kinds = LIST_KINDS.filter((kind) => LISTS[kind].feature === feature);
    return this.#once(`${feature} signature`, () => digest(kinds.map((kind) => this.list(kind, "modern")).join()));
  }

  /** The servers' instructions, each under its prefix. */
  get instructions(): string | undefined {
    const sections = this.members.flatMap(({ upstream: { name, settings }, listing }) => {
      const text = listing.greeting.instructions?.trim();
      if (!text) return [];
      if (settings.prefix) return [`# ${name} (names start with ${legalize(settings.prefix)}__)\n\n${text}`];
      return [this.members.length === 1 ? text : `# ${name}\n\n${text}`];
    });
    return sections.join("\n\n") || undefined;
  }

  #entries(kind: ListKind): Json[] {
    if (kind === "tools" && this.mode === "search") return searchModeTools(this.tools.values());
    if (kind === "tools" || kind === "prompts") return [...this[kind].values()].map((entry) => this.describe(entry));
    return this.members.flatMap(({ upstream, listing }) => {
      const expose = (uri: string): string =>
        kind === "resources" ? this.uris.expose(upstream, uri) : this.uris.exposeTemplate(upstream, uri);
      return listing.lists[kind].map(({ json }) => exposeMember(new Json(json.text), LISTS[kind].identity, expose));
    });
  }

  #once(key: string, build: () => string): string {
    const text = this.#texts.get(key) ?? build();
    this.#texts.set(key, text);
    return text;
  }
}
