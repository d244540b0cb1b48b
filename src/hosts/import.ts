// Merges hosts' servers with those that the config has.

import { existsSync, statSync } from "node:fs";
import { basename } from "node:path";
import { configSchema } from "../config/schema.ts";
import { duration } from "../config/units.ts";
import { type Env, expand } from "../config/variables.ts";
import { allowedByBoth } from "../lib/globs.ts";
import { leadsInside, resolvePath } from "../lib/paths.ts";
import { messageOf } from "../protocol/errors.ts";
import { dig } from "../protocol/json.ts";
import { compare, isOff } from "./compare.ts";
import { addServers, type ConfigDraft } from "./edit/config-draft.ts";
import { moveSecrets } from "./edit/move-secrets.ts";
import { variablesIn, WORKSPACE } from "./edit/variables.ts";
import { addEntries } from "./edit/yaml.ts";
import { type HostEntry, textsOf, withoutEmpty } from "./host.ts";
import { reachesGateway, startsGateway } from "./own-entry.ts";
import { type AskRule, askRules } from "./policy.ts";
import { type ImportedServer, type Translated, translate } from "./translate.ts";

/** What became of one of the hosts' entries. */
interface ImportResult {
  entry: HostEntry;
  verdict: "added" | "same" | "differs" | "skipped";
  notes: string[];
  /** The server's name in the config, and its settings there if they were added. */
  name?: string;
  server?: ImportedServer;
  rules?: AskRule[];
}

/** Makes one server of two hosts' entries. It runs where either needs it, and allows only what both allow. */
function combine(first: ImportedServer, second: ImportedServer): ImportedServer {
  const longest = (key: "timeout" | "startTimeout"): string | undefined =>
    textsOf([first[key], second[key]]).sort((a, b) => duration.parse(b) - duration.parse(a))[0];
  const changes = withoutEmpty({
    cwd: first.cwd ?? second.cwd,
    inheritEnv: first.inheritEnv ?? second.inheritEnv,
    sandbox: first.sandbox ?? second.sandbox,
    enabled: first.enabled ?? second.enabled,
    allow: allowedByBoth(first.allow, second.allow),
    deny: [...new Set([...(first.deny ?? []), ...(second.deny ?? [])])],
    timeout: longest("timeout"),
    startTimeout: longest("startTimeout"),
  });
  return { ...first, ...changes };
}

const isPrivate = (file: string): boolean => existsSync(file) && (statSync(file).mode & 0o004) === 0;

/** Gives the function that merges one entry. That puts new servers into `added`, and their secrets into `.env`. */
function merger(
  draft: ConfigDraft,
  added: Map<string, ImportedServer>,
  inUse: Set<string>,
): (entry: HostEntry, found: Translated) => ImportResult {
  const written = draft.servers;
  const ours = (name: string): unknown => added.get(name) ?? written.get(name);

  return (entry, found) => {
    // A server that is on in the config counts as approved, even if this host has no record of that.
    const theirs = (name: string): ImportedServer =>
      found.isUnapproved && !isOff(ours(name)) ? { ...found.server, enabled: undefined } : found.server;
    const { projects } = found.server;
    const isTaken = (name: string): boolean =>
      ours(name) !== undefined &&
      String(dig(ours(name), "projects")) !== String(projects) &&
      compare(theirs(name), ours(name), draft).keys.length > 0;
    // Many projects have a `db`. If that name is taken, the server becomes `db-PROJECT`, then `db-PROJECT-2`.
    const withProject = `${entry.name}-${basename(entry.scope.folder).replace(/[^\w-]+/g, "-")}`;
    let name = entry.name;
    for (let n = 1; projects && isTaken(name); n++) name = n === 1 ? withProject : `${withProject}-${n}`;

    const overlaps = (other: string): boolean =>
      [resolvePath(draft.folder, other)].some(
        (it) => leadsInside(it, entry.scope.folder) || leadsInside(entry.scope.folder, it),
      );
    const isApart = (prefix: string): boolean =>
      [...written, ...added]
        .filter(([other, server]) => other === prefix || dig(server, "prefix") === prefix)
        .every(([, server]) => dig(server, "projects") && !textsOf(dig(server, "projects")).some(overlaps));

    const result = (verdict: ImportResult["verdict"], notes: string[]): ImportResult => {
      if (name !== entry.name)
        notes.unshift(
          `as ${name}, since its name is taken${dig(ours(name), "prefix") === entry.name ? "; its tools keep theirs" : ""}`,
        );
      if (found.whyItStays) notes.push(`it stays with the host: ${found.whyItStays}`);
      const rules = verdict === "differs" ? [] : askRules(found.asks, name, ours(name));
      return { entry, verdict, notes, name, server: added.get(name), rules };
    };
    if (ours(name) === undefined) {
      // Servers that are never offered together can have one name for hosts and rules.
      if (name !== entry.name && isApart(entry.name)) found.server = { prefix: entry.name, ...found.server };
      const moved = moveSecrets(name, found.server, draft.envFile, { inUse, privateKeys: found.privateKeys });
      added.set(name, moved.server);
      draft.holdsSecret ||= moved.notes.length > 0;
      draft.isPrivate ||= isPrivate(entry.file);
      return result("added", [...found.notes, ...moved.notes]);
    }

    const [server, earlier] = [theirs(name), added.get(name)];
    const notes: string[] = [];
    // A project's file may be a stranger's, so it cannot change a server that is offered in other projects too.
    if (earlier && Boolean(earlier.projects) === Boolean(projects)) {
      const placed = server.cwd === WORKSPACE ? { cwd: WORKSPACE, ...earlier } : earlier;
      const { launchesAlike, looser } = compare(server, placed, draft);
      if (launchesAlike) added.set(name, combine(earlier, server));
      if (launchesAlike && looser.length > 0)
        notes.push(`this host's ${looser.join(", ")} now holds for the others too`);
    }
    const { keys, looser, launchesAlike } = compare(server, ours(name), draft);
    if (keys.length === 0) return result("same", notes);
    const advice =
      launchesAlike && looser.length > 0
        ? "it allows what this host forbids, so remove it and import again"
        : "to have both, rename that one and import again";
    return result("differs", [`the config's ${name} has another ${keys.join(", ")}; ${advice}`]);
  };
}

/** A host lets a sandbox write where ours may not, such as to a project that holds the config. Gives each reason. */
function refusedSandboxes(added: Map<string, ImportedServer>, draft: ConfigDraft): [string, string][] {
  const writes = ([, server]: [string, ImportedServer]): boolean =>
    server.enabled !== false && dig(server, "sandbox", "write") !== undefined;
  const withoutPlace = (text: string): string => text.replace(/^.*?:\d+(:\d+)?: /gm, "");
  const others = [...added].filter((server) => !writes(server));
  return [...added].filter(writes).flatMap(([name, server]): [string, string][] => {
    try {
      const { disabled } = draft.load(addServers(draft.text, draft.file, new Map([...others, [name, server]])));
      const { problem } = disabled.find((one) => one.name === name && one.reason === "unsafe_sandbox") ?? {};
      return problem ? [[name, withoutPlace(problem)]] : [];
    } catch (error) {
      // If the mistake is elsewhere in the config, it comes up again when the config is saved.
      return [[name, withoutPlace(messageOf(error))]];
    }
  });
}

/** Adds hosts' servers to the config, with the rules that they need. Nothing is written unless the result loads. */
export function importServers(
  entries: HostEntry[],
  draft: ConfigDraft,
  env: Env,
): { outcomes: ImportResult[]; rules: AskRule[] } {
  const written = expand(draft.at("listen", "port"), draft.env, draft.folder).value;
  const port = written ?? configSchema.parse({ servers: {} }).listen.port;
  const translations = entries.map((entry) => ({ entry, ...translate(entry, draft.folder, env) }));
  const referred = variablesIn(JSON.stringify(translations.map(({ server }) => server)));
  const added = new Map<string, ImportedServer>();
  const merge = merger(draft, added, new Set([...draft.variablesInUse, ...referred]));

  // The user's own servers get their names before any project's.
  const outcomes = translations
    .toSorted((a, b) => Number(Boolean(a.server?.projects)) - Number(Boolean(b.server?.projects)))
    .map(({ entry, ...found }): ImportResult => {
      if (startsGateway(entry.value) || reachesGateway(entry.value, port))
        return { entry, verdict: "skipped", notes: ["it is the gateway itself"] };
      return found.server ? merge(entry, found) : { entry, verdict: "skipped", notes: [found.problem] };
    });
  const distinct = new Map(outcomes.flatMap(({ rules = [] }) => rules).map((rule) => [JSON.stringify(rule), rule]));
  const rules = [...distinct.values()].filter((rule) => !draft.hasRule(rule));
  outcomes.sort((a, b) => entries.indexOf(a.entry) - entries.indexOf(b.entry));
  if (added.size === 0 && rules.length === 0) return { outcomes, rules };

  const note = (name: string, text: string): void =>
    void outcomes.find((outcome) => outcome.name === name && outcome.verdict === "added")?.notes.push(text);
  for (const [name, why] of refusedSandboxes(added, draft)) {
    added.set(name, { ...added.get(name), enabled: false });
    note(name, `off, and it stays with the host: ${why}`);
  }
  if (added.size > 0) draft.text = addServers(draft.text, draft.file, added);
  // The new rules go last, so that none of them takes a call from a rule of the user's that denies it.
  if (rules.length > 0) draft.text = addEntries(draft.text, ["rules"], rules);
  for (const { name, problem } of draft.save().disabled) if (problem) note(name, `off for now: ${problem}`);
  return { outcomes, rules };
}
