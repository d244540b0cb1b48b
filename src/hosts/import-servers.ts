import { dirname } from "node:path";
import { parseConfig } from "../config/load.ts";
import { configSchema } from "../config/schema.ts";
import { type Env, expand } from "../config/variables.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { dig } from "../protocol/json.ts";
import { addServers } from "./add-servers.ts";
import { differences, writtenServers } from "./compare.ts";
import { EnvFile } from "./env-file.ts";
import type { HostEntry } from "./host-file.ts";
import { moveSecrets, secretsLeft } from "./move-secrets.ts";
import { reachesGateway, startsGateway } from "./own-entry.ts";
import { ownVariable } from "./references.ts";
import { EMPTY_CONFIG } from "./starter.ts";
import { readText, writeText } from "./text-file.ts";
import { type ImportedServer, translate } from "./translate.ts";

export interface Outcome {
  entry: HostEntry;
  verdict: "added" | "same" | "differs" | "skipped";
  notes: string[];
}

function listenPort(text: string, file: string, env: Env): unknown {
  const { value } = expand(dig(new YamlFile(file, text).value, "listen", "port"), env, dirname(file));
  return value ?? configSchema.parse({ servers: {} }).listen.port;
}

/** Adds hosts' servers to the config in `file`. Nothing is written unless the result loads. */
export function importServers(
  entries: HostEntry[],
  file: string,
  environment: Env,
): { outcomes: Outcome[]; envFile: EnvFile } {
  const folder = dirname(file);
  const text = readText(file) ?? EMPTY_CONFIG;
  const envFile = new EnvFile(folder, environment);
  const known = writtenServers(text, file);
  const port = listenPort(text, file, envFile.env);
  const translations = entries.map((entry) => ({ entry, ...translate(entry, folder, environment) }));
  // A secret under a name that another server refers to would be sent to that server too.
  const referring = text + JSON.stringify(translations.map(({ server }) => server));
  const inUse = new Set(referring.match(/(?<=\$\{(?:env:)?)(?<!\$\$\{)\w+/g));
  const added = new Map<string, ImportedServer>();

  const outcomes = translations.map(({ entry, ...found }): Outcome => {
    const { name, value } = entry;
    if (startsGateway(value) || reachesGateway(value, port))
      return { entry, verdict: "skipped", notes: ["it is the gateway itself"] };
    if (!found.server) return { entry, verdict: "skipped", notes: [found.problem] };
    if (known.has(name)) {
      const keys = differences(found.server, known.get(name), folder, envFile.env);
      const note = `the config's ${name} has another ${keys.join(", ")}; to have both, rename that one and import again`;
      return keys.length === 0 ? { entry, verdict: "same", notes: [] } : { entry, verdict: "differs", notes: [note] };
    }
    const server = moveSecrets(found.server, found.private, (key, secret) => {
      const variable = envFile.store(ownVariable(name, key), secret, inUse);
      if (variable === undefined) found.notes.push(`${key} stays in the config, as .env cannot hold its characters`);
      return variable;
    });
    known.set(name, server);
    added.set(name, server);
    return {
      entry,
      verdict: "added",
      notes: [...found.notes, ...secretsLeft(server), ...(server.enabled === false ? ["off, as it was"] : [])],
    };
  });
  if (added.size === 0) return { outcomes, envFile };

  const result = addServers(text, file, added);
  for (const { name, problem } of parseConfig(result, file, envFile.env).disabled) {
    const outcome = outcomes.find(({ entry, verdict }) => entry.name === name && verdict === "added");
    if (problem) outcome?.notes.push(`off for now: ${problem}`);
  }
  envFile.save();
  writeText(file, result);
  return { outcomes, envFile };
}
