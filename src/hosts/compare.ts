// Compares a host's server ("theirs") with one that the gateway's config has ("ours").

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Config } from "../config/load.ts";
import { duration } from "../config/units.ts";
import { expand } from "../config/variables.ts";
import { leadsInside, resolvePath } from "../lib/paths.ts";
import { findProgram } from "../lib/programs.ts";
import { dig, isObject, type JsonObject } from "../protocol/json.ts";
import { ConfigDraft } from "./edit/config-draft.ts";
import { WORKSPACE } from "./edit/variables.ts";
import { firstReason, type HostEntry, textsOf } from "./host.ts";
import { afterPrefix, askRules, matchesAny, mayOverlap, type Restrictions, restrictionsOf } from "./policy.ts";
import { type ImportedServer, translate } from "./translate.ts";

/** Where a config's relative paths start from, and what fills its variables. */
type Place = Pick<Config, "folder" | "env">;

/** Stands for whichever project is open. */
const ANY_PROJECT = resolve("/${workspaceFolder}");

export const isOff = (server: unknown): boolean => String(dig(server, "enabled")) === "false";
const allowedBy = (server: unknown): string[] => textsOf(dig(server, "allow") ?? "*");

/** Whether our sandbox allows no more than the host's. */
function isAsTight(ours: unknown, theirs: unknown): boolean {
  const mayWrite = (path: string): boolean => textsOf(dig(theirs, "write")).some((folder) => leadsInside(path, folder));
  const hasNetwork = (sandbox: unknown): boolean => String(dig(sandbox, "network")) === "true";
  const isOn = isObject(ours) || String(ours) === "true";
  const hostsOf = (sandbox: unknown): unknown[] => [dig(sandbox, "network")].filter(Array.isArray).flat();
  const reachesNoMore = !hasNetwork(ours) && hostsOf(ours).every((host) => hostsOf(theirs).includes(host));
  return isOn && textsOf(dig(ours, "write")).every(mayWrite) && (hasNetwork(theirs) || reachesNoMore);
}

/** The keys in which the two start or reach different things, or are for different projects. */
function launchKeys(theirs: ImportedServer, ours: unknown, { folder, env }: Place): string[] {
  const filled = (server: unknown): JsonObject => {
    const { value } = expand(server, env, folder, { workspace: () => ANY_PROJECT });
    const cwd = resolvePath(folder, String(dig(value, "cwd") ?? "."));
    return { args: [], env: {}, headers: {}, ...(isObject(value) && value), cwd };
  };
  const [a, b] = [filled(theirs), filled(ours)];
  // If the host names no folder, the open project is as good as any.
  if (theirs.cwd === undefined && b.cwd === ANY_PROJECT) a.cwd = b.cwd;
  const isOffered = (project: string): boolean =>
    textsOf(b.projects).some((around) => leadsInside(project, resolvePath(folder, around)));
  const isNarrower = b.projects !== undefined && !(theirs.projects && textsOf(a.projects).every(isOffered));
  const keys = ["command", "args", "env", "cwd", "url", "headers"].filter((key) => !isDeepStrictEqual(a[key], b[key]));
  return isNarrower ? [...keys, "projects"] : keys;
}

/** The keys in which ours allows what theirs forbids. */
function looserKeys(theirs: ImportedServer, ours: unknown): string[] {
  if (isOff(ours)) return [];
  return textsOf([
    isOff(theirs) && "enabled",
    allowedBy(ours).some((glob) => theirs.allow && !matchesAny(theirs.allow, glob)) && "allow",
    theirs.deny?.some((glob) => !matchesAny(textsOf(dig(ours, "deny")), glob)) && "deny",
    theirs.sandbox && !isAsTight(dig(ours, "sandbox"), theirs.sandbox) && "sandbox",
  ]);
}

/** What only ours adds, such as `cache` or `deny`, is no difference. `looser` is the part of `keys` that is a risk. */
export function compare(
  theirs: ImportedServer,
  ours: unknown,
  place: Place,
): { keys: string[]; looser: string[]; launchesAlike: boolean } {
  const [launch, looser] = [launchKeys(theirs, ours, place), looserKeys(theirs, ours)];
  const keys = [...launch, ...looser, ...(isOff(ours) && !isOff(theirs) ? ["enabled"] : [])];
  return { keys, looser, launchesAlike: launch.length === 0 };
}

export const needsProject = (server: ImportedServer): boolean =>
  server.projects !== undefined || JSON.stringify(server).includes(WORKSPACE);

/** Says what a profile would show of a server that the host denies, as `theirs` and `denial` have it. */
function whatIsDenied(
  theirs: ImportedServer,
  denial: string | undefined,
  name: string,
  ours: unknown,
  config: Config,
  profile: string,
): string | undefined {
  const { servers, deny = [] } = config.profiles[profile] ?? {};
  if (isOff(ours) || servers?.includes(name) === false) return undefined;
  const prefix = config.declaredServers.find((one) => one.name === name)?.prefix;
  const hidden = [
    ...textsOf(dig(ours, "deny")),
    ...deny.flatMap((glob) => (prefix ? afterPrefix(glob, `${prefix}__`) : glob)),
  ];
  if (hidden.includes("*")) return undefined;
  const allowed = allowedBy(ours);
  const isShown = (glob: string): boolean => !matchesAny(hidden, glob) && allowed.some((one) => mayOverlap(one, glob));
  const shown = theirs.deny?.filter(isShown) ?? [];
  return firstReason(
    denial && `${name}: ${denial}; run \`switchboard disable ${name}\``,
    shown.length > 0 && `${name}: give it \`deny: ${JSON.stringify(shown)}\` in ${config.file}`,
    looserKeys(theirs, ours).includes("allow") &&
      `${name}: give it \`allow: ${JSON.stringify(theirs.allow)}\` in ${config.file}`,
  );
}

/** A host's settings may deny tools of a server that it has no entry for. `own` is the gateway's entry. */
export function deniedByName(own: HostEntry, except: string[], config: Config, profile = "default"): string[] {
  const written = new ConfigDraft(config.file, "").servers;
  const about = (name: string): Restrictions => restrictionsOf({ ...own, name, value: {} }, process.env);
  // What holds for a server of any name also holds for the gateway.
  const general = about(randomUUID());
  return config.servers.flatMap(({ name, projects }) => {
    if (projects || except.includes(name) || !written.has(name) || name === own.name) return [];
    const { deny, inexpressible } = about(name);
    const theirs = { deny: deny.filter((glob) => !general.deny.includes(glob)) };
    const denial = general.inexpressible ? undefined : inexpressible;
    return whatIsDenied(theirs, denial, name, written.get(name), config, profile) ?? [];
  });
}

/**
 * Whether the gateway can take the place of a host's entry. `keep` says why it cannot, and `warning` what it will do
 * differently. `name` is its name in the config, and `denied` what the gateway offers though the host denies it.
 * `config` has the servers of every project. `knowsProject`: the gateway will know which one is open.
 */
export function canReplace(
  entry: HostEntry,
  config: Config,
  { profile = "default", knowsProject }: { profile?: string; knowsProject: boolean },
): { keep?: string; warning?: string; name?: string; denied?: string } {
  const found = translate(entry, config.folder, config.env);
  const { server } = found;
  if (!server) return { keep: found.problem };
  const draft = new ConfigDraft(config.file, "");
  const written = draft.servers;
  // The config may have the server under another name.
  const alike = [entry.name, ...written.keys()].filter(
    (one) => written.has(one) && compare(server, written.get(one), config).launchesAlike,
  );
  const name =
    alike.find((one) => compare(server, written.get(one), config).keys.length === 0) ?? alike[0] ?? entry.name;
  if (!written.has(name)) return { keep: "the gateway's config does not have it" };

  const ours = written.get(name);
  const { keys, looser } = compare(server, ours, config);
  const lostRules = askRules(found.asks, name, ours).every((rule) => draft.hasRule(rule)) ? [] : ["rules"];
  // To turn a server on in the gateway's config is to approve it.
  const counts = (key: string): boolean => key !== "enabled" || !found.isUnapproved;
  const [differing, risky] = [[...keys, ...lostRules].filter(counts), [...looser, ...lostRules].filter(counts)];
  const problem = config.disabled.find((one) => one.name === name)?.problem;
  const lacksBwrap = (): boolean =>
    process.platform === "linux" && !findProgram("bwrap", config.env.PATH, config.folder);
  const keep = firstReason(
    found.whyItStays,
    differing.length > 0 && `the gateway's ${name} has another ${differing.join(", ")}`,
    found.isUnapproved && isOff(ours) && "it is off in the gateway",
    problem && `the gateway cannot start it: ${problem}`,
    server.sandbox && lacksBwrap() && "its sandbox needs bwrap; install bubblewrap",
    config.profiles[profile]?.servers?.includes(name) === false && `the profile ${profile} does not show it`,
    !knowsProject && needsProject(server) && "it needs the project, which the gateway cannot know",
  );

  const timeout = config.servers.find((one) => one.name === name)?.timeout ?? Infinity;
  const hadLonger = duration.parse(server.timeout ?? "0s") > timeout;
  const warning = firstReason(
    risky.length > 0 && `the gateway's ${name} allows what this host forbids; see its ${risky.join(", ")}`,
    !keep &&
      server.inheritEnv &&
      !dig(ours, "inheritEnv") &&
      `${name} got your terminal's variables; to keep them, give it \`inheritEnv: ${JSON.stringify(server.inheritEnv)}\``,
    !keep && hadLonger && `${name} had longer for a call; set its \`timeout: ${server.timeout}\``,
  );
  return { keep, warning, name, denied: whatIsDenied(server, found.denial, name, ours, config, profile) };
}
