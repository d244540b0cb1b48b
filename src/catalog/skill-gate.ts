// Decides which of a server's skills a view shows. A skill is asked for by the URIs of its files, so those are judged.

import { unescape as percentDecode } from "node:querystring";
import { matcher, restrictionMatcher, toolMatcher } from "../lib/globs.ts";
import type { Hooks } from "../plugin.ts";
import type { Definition } from "../protocol/definitions.ts";
import { rootOf, skillNameOf } from "../protocol/skills.ts";
import { type Entry, type Member, skillEntry } from "./entries.ts";
import type { Filter } from "./sections.ts";

/** Whether a URI, as its server knows it, is shown. One that is no part of a skill always is. */
export type SkillGate = (uri: string) => boolean;

/** Each step of a URI is matched against every glob, so a caller must not choose how much work that is. */
const MAX_STEPS = 64;
const MAX_NAME = 64;

/** The steps of a URI, as the most lenient server would read them. */
const stepsOf = (uri: string): string[] =>
  percentDecode(uri.split(/[?#]/, 1)[0] ?? "")
    .toLowerCase()
    .split(/[/\\]|(?<=^[a-z]+:)/)
    .filter((step) => step !== "" && step !== ".");

type Test = (skill: Entry) => boolean;

/** Judges a skill that has one of several names. */
const judge = (isAllowed: Test | undefined, isDenied: Test) => (names: Entry[]) =>
  (!isAllowed || names.some(isAllowed)) && !names.some(isDenied);

/** `strays` are those of the server's `deny`. A skill needs one of `filters`, if there are any, and all of `checks`. */
export function skillGate(
  member: Member,
  strays: string[],
  filters: Filter[],
  checks: readonly Hooks["skill"][],
): SkillGate {
  const { source, listing } = member;
  const { allow, deny = [] } = source.settings;
  const allows = allow && matcher(allow);
  const byServer = judge(allows && (({ definition }) => allows(definition.id)), restrictionMatcher(deny, strays));
  const byProfiles = filters.map(({ profile, strays }) =>
    judge(profile.allow && toolMatcher(profile.allow, true), restrictionMatcher(profile.deny ?? [], strays)),
  );

  function shows(names: string[], listed?: Definition): boolean {
    const entries = names.filter((name) => name.length <= MAX_NAME).map((name) => skillEntry(source, name));
    const isInProfile = byProfiles.length === 0 || byProfiles.some((byProfile) => byProfile(entries));
    return byServer(entries) && isInProfile && checks.every((check) => check(listed, source));
  }

  const byFolder = new Map<string, boolean>();
  for (const skill of listing.lists.skills) {
    const folder = stepsOf(rootOf(skill.id)).join("/");
    byFolder.set(folder, shows([skillNameOf(skill.id)], skill) && byFolder.get(folder) !== false);
  }

  return (uri) => {
    const steps = stepsOf(uri);
    // Servers disagree on where `..` leads.
    if (steps.includes("..") || steps.length > MAX_STEPS) return false;
    const isManifest = steps.at(-1) === "skill.md";
    for (let depth = steps.length; depth > 0; depth--) {
      const isShown = byFolder.get(steps.slice(0, depth).join("/"));
      if (isShown !== undefined) return isShown;
    }
    // No list has this skill, and any folder on the way to one of its files may bear its name.
    if (isManifest) return shows(steps.slice(-2, -1));
    return steps[0] !== "skill:" || shows(steps.slice(1));
  };
}
