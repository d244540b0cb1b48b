import type { Profile } from "../config/schema.ts";
import type { Catalog, Entry } from "./catalog.ts";
import { matcher } from "./globs.ts";
import { legalize } from "./names.ts";

/** The part of a catalog that a profile shows. This is the one place that decides it. */
export function applyProfile(catalog: Catalog, profile: Profile | undefined): Catalog {
  if (!profile) return catalog;
  const { allow, deny = [], readOnly, servers } = profile;
  if (!allow && deny.length === 0 && !readOnly && !servers) return catalog;
  const [allowed, denied] = [allow && matcher(allow), matcher(deny)];
  // Globs see names before they are cut or hashed, so that a collision cannot undo a `deny`.
  const shows = ({ name, fullName, upstream }: Entry): boolean =>
    (servers?.includes(upstream.name) ?? true) &&
    (!allowed || allowed(fullName) || allowed(name)) &&
    ![fullName, legalize(fullName), name].some((spelling) => denied(spelling));

  const tools = catalog.tools.filter((tool) => shows(tool) && (!readOnly || tool.definition.readOnly));
  const shown = new Set(servers ?? tools.map(({ upstream }) => upstream.name));
  const members = catalog.members.filter(({ upstream }) => shown.has(upstream.name));
  return { members, tools, prompts: catalog.prompts.filter(shows) };
}
