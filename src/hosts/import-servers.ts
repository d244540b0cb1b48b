import { dirname } from "node:path";
import { type Config, parseConfig } from "../config/load.ts";
import { configSchema } from "../config/schema.ts";
import { type Env, expand } from "../config/variables.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { messageOf } from "../protocol/errors.ts";
import { dig } from "../protocol/json.ts";
import { addRules, hasRule } from "./add-rules.ts";
import { addServers } from "./add-servers.ts";
import { writtenServers } from "./compare.ts";
import { Draft, type Outcome } from "./draft.ts";
import { EnvFile } from "./env-file.ts";
import type { HostEntry } from "./host-file.ts";
import { reachesGateway, startsGateway } from "./own-entry.ts";
import type { ImportedRule } from "./policies/tool-rules.ts";
import { variablesIn } from "./references.ts";
import { EMPTY_CONFIG } from "./starter.ts";
import { readText, writeText } from "./text-file.ts";
import { type ImportedServer, translate } from "./translate.ts";

function listenPort(text: string, file: string, env: Env): unknown {
  const { value } = expand(dig(new YamlFile(file, text).value, "listen", "port"), env, dirname(file));
  return value ?? configSchema.parse({ servers: {} }).listen.port;
}

type Servers = Map<string, ImportedServer>;

/** A host lets a sandbox write where ours may not, such as to a project that holds the config. Gives each with the reason. */
function unsafeSandboxes(added: Servers, load: (servers: Servers) => unknown): [string, string][] {
  const writers = [...added].filter(([, server]) => server.enabled !== false && dig(server, "sandbox", "write"));
  const others = [...added].filter(([name]) => !writers.some(([writer]) => writer === name));
  return writers.flatMap(([name, server]): [string, string][] => {
    try {
      load(new Map([...others, [name, server]]));
      return [];
    } catch (error) {
      // A mistake elsewhere in the config comes up again when all of it is loaded.
      return [[name, messageOf(error).replace(/^.*?:\d+(:\d+)?: /gm, "")]];
    }
  });
}

/** Adds hosts' servers to the config in `file`. Nothing is written unless the result loads. */
export function importServers(
  entries: HostEntry[],
  file: string,
  environment: Env,
): { outcomes: Outcome[]; envFile: EnvFile; rules: ImportedRule[] } {
  const folder = dirname(file);
  const text = readText(file) ?? EMPTY_CONFIG;
  const envFile = new EnvFile(folder, environment);
  const port = listenPort(text, file, envFile.env);
  const translations = entries.map((entry) => ({ entry, ...translate(entry, folder, environment) }));
  // A secret under a name that another server refers to would be sent to that server too.
  const inUse = new Set(variablesIn(text + JSON.stringify(translations.map(({ server }) => server))));
  const draft = new Draft(writtenServers(text, file), folder, envFile, inUse);

  // The user's own servers get their names first.
  const outcomes = translations
    .toSorted((a, b) => Number(Boolean(a.server?.projects)) - Number(Boolean(b.server?.projects)))
    .map(({ entry, ...found }): Outcome => {
      if (startsGateway(entry.value) || reachesGateway(entry.value, port))
        return { entry, verdict: "skipped", notes: ["it is the gateway itself"] };
      return found.server ? draft.take(entry, found) : { entry, verdict: "skipped", notes: [found.problem] };
    })
    .sort((a, b) => entries.indexOf(a.entry) - entries.indexOf(b.entry));
  const distinct = new Map(draft.rules.map((rule) => [JSON.stringify(rule), rule]));
  const rules = [...distinct.values()].filter((rule) => !hasRule(text, file, rule));
  if (draft.added.size === 0 && rules.length === 0) return { outcomes, envFile, rules };

  // No command of `variables` is run, as one may ask for a password.
  const parse = (config: string): Config => parseConfig(config, file, envFile.env, folder, { isNeeded: () => false });
  const load = (servers: Servers): Config => parse(addServers(text, file, servers));
  for (const [name, why] of unsafeSandboxes(draft.added, load)) {
    draft.added.set(name, { ...draft.added.get(name), enabled: false });
    outcomes.find((outcome) => outcome.name === name)?.notes.push(`off, and it stays with the host: ${why}`);
  }
  const result = addRules(draft.added.size > 0 ? addServers(text, file, draft.added) : text, file, rules);
  for (const { name, problem } of parse(result).disabled) {
    const outcome = outcomes.find((its) => its.name === name && its.verdict === "added");
    if (problem) outcome?.notes.push(`off for now: ${problem}`);
  }
  envFile.save();
  writeText(file, result);
  return { outcomes, envFile, rules };
}
