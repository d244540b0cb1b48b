import picomatch from "picomatch";
import { isNear } from "./suggest.ts";

/** Matches names against any of `globs`. A name is no path: `*` also crosses `/` and leading dots. */
export function matcher(globs: string[]): (name: string) => boolean {
  if (globs.length === 0) return () => false;
  // picomatch still treats some slashes and dots as a path's, so globs and names get private-use characters for them.
  const hide = (text: string): string =>
    text.replace(/[/.\n\r\u2028\u2029]/g, (char) => String.fromCharCode(0xe000 + (char.charCodeAt(0) % 256)));
  const matches = picomatch(globs.map(hide), { nonegate: true, windows: false });
  return (name) => matches(hide(name));
}

export const hasWildcard = (glob: string): boolean => /[*?[{(|\\]/.test(glob);

/** Whether all that `narrow` matches is sure to match `wide`. Only a glob of text and stars can be matched as a name. */
function covers(wide: string, narrow: string): boolean {
  if (wide === "*" || wide === narrow) return true;
  const areComparable = !hasWildcard(narrow) || !hasWildcard((wide + narrow).replaceAll("*", ""));
  return areComparable && wide !== "" && matcher([wide])(narrow);
}

/** What two lists of allowed tools both allow. What globs cannot express is left out. */
export function allowedByBoth(a: string[] | undefined, b: string[] | undefined): string[] | undefined {
  if (!a || !b) return a ?? b;
  const within = (globs: string[], others: string[]): string[] =>
    globs.filter((glob) => others.some((other) => covers(other, glob)));
  return [...new Set([...within(a, b), ...within(b, a)])];
}

/** What gives a tool its names. A catalog's `Entry` is one. */
export interface Named {
  name: string;
  fullName: string;
  legalName: string;
  source: { name: string; settings: { prefix: string } };
  definition: { id: string };
  settings?: { name?: string };
}

/** All the tools that servers list, whether or not they are offered. */
export interface Inventory<Tool extends Named = Named> {
  readonly tools: readonly Tool[];
  /** The names and prefixes of the config's servers whose tools are not known at present. */
  readonly unlisted: readonly string[];
}

/**
 * Matches globs against a tool's prefixed name, both as written and as listed. Unless they allow, they also see its legal
 * name before that was cut or hashed.
 */
export function toolMatcher(globs: string[], isAllowing: boolean): (tool: Named) => boolean {
  const matches = matcher(globs);
  return ({ name, fullName, legalName }) => matches(fullName) || matches(name) || (!isAllowing && matches(legalName));
}

/** Hosts show the tool `a.b` as `a_b`, and that is how their users deny it. */
const asHostsSpell = (name: string): string => name.replace(/[^\w-]/g, "_");

function everyName({ name, fullName, legalName, source, definition: { id }, settings }: Named): string[] {
  const { prefix } = source.settings;
  const own = [id, settings?.name ?? id].flatMap((one) => [
    one,
    `${source.name}__${one}`,
    prefix ? `${prefix}__${one}` : one,
  ]);
  const written = [...new Set([name, fullName, legalName, ...own])];
  return [...new Set([...written, ...written.map(asHostsSpell)])];
}

/** Matches globs that restrict against every name that a tool has. Their `strays` hold for what they nearly name. */
export function restrictionMatcher(globs: string[], strays: string[] = []): (tool: Named) => boolean {
  if (globs.length === 0) return () => false;
  const matches = matcher(globs);
  return (tool) => everyName(tool).some((name) => matches(name) || strays.some((stray) => isNear(stray, name)));
}

const knownNames = new WeakMap<readonly Named[], Set<string>>();

function hasName(tools: readonly Named[], name: string): boolean {
  if (!knownNames.has(tools) && tools.some((tool) => tool.name === name)) return true;
  const names = knownNames.get(tools) ?? new Set(tools.flatMap(everyName));
  knownNames.set(tools, names);
  return names.has(name);
}

/** The globs that have no wildcard and name no tool. One that starts with an unlisted server may be right. */
export const straysOf = (globs: string[], { tools, unlisted }: Inventory): string[] =>
  globs.filter(
    (glob) => !hasWildcard(glob) && !unlisted.some((server) => glob.startsWith(`${server}__`)) && !hasName(tools, glob),
  );

/** Whether a glob may be meant for a server whose tools are not known at present. */
export function mayBeUnlisted(glob: string, { unlisted }: Inventory): boolean {
  const head = glob.includes("__") ? glob.slice(0, glob.indexOf("__")) : "";
  return unlisted.some((server) => server === "" || head === "" || matcher([head])(server));
}

/** Says what is wrong with a stray, and what it does meanwhile. Nothing if it does nothing, and may be right. */
export function describeStray(stray: string, inventory: Inventory): string[] {
  const near = inventory.tools.filter(restrictionMatcher([stray], [stray])).map(({ name }) => name);
  if (near.length === 0 && mayBeUnlisted(stray, inventory)) return [];
  const effect = near.length > 0 ? `, so it holds for ${near.join(", ")}` : "";
  return [`${stray} matches no tool${effect}; use a name that \`switchboard tools\` lists, or delete it`];
}
