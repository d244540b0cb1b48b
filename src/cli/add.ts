import { dirname } from "node:path";
import { findConfig } from "../config/paths.ts";
import { addServers } from "../hosts/add-servers.ts";
import { moveSecrets, secretsLeft } from "../hosts/move-secrets.ts";
import { ownVariable } from "../hosts/references.ts";
import { EMPTY_CONFIG, ownConfig } from "../hosts/starter.ts";
import type { ImportedServer } from "../hosts/translate.ts";
import { describedServer, type ServerOptions } from "./add/described.ts";
import { check } from "./check.ts";
import { type ConfigDraft, editConfig } from "./editing/config-draft.ts";
import { say } from "./terminal/say.ts";

interface Options extends ServerOptions {
  config?: string;
  timeout: number;
}

function checkName(name: string, draft: ConfigDraft): void {
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(name))
    throw new Error("the server's name comes first, and is made of letters, digits, _, - and .");
  if ([...draft.namesAt("servers"), ...draft.namesAt("mcpServers")].includes(name))
    throw new Error(
      `${draft.file} already has a server ${name}; choose another name, or \`switchboard remove ${name}\``,
    );
}

function addTo(draft: ConfigDraft, name: string, given: ImportedServer): void {
  checkName(name, draft);
  const { envFile, file } = draft;
  const inUse = new Set([...draft.variablesInUse, ...(JSON.stringify(given).match(/(?<=\$\{)\w+/g) ?? [])]);
  const notes: string[] = [];
  const server = moveSecrets(given, new Set(), (key, secret) => {
    const variable = envFile.store(ownVariable(name, key), secret, inUse);
    if (variable === undefined) notes.push(`${key} stays in the config, as .env cannot hold its characters`);
    return variable;
  });
  draft.text = addServers(draft.text, file, new Map([[name, server]]));
  draft.save(name);
  say(`Added ${name} to ${file}`);
  if (server.cwd) say(`It runs in ${server.cwd}`);
  if (envFile.added.length > 0) say(`Saved in ${envFile.file}: ${envFile.added.join(", ")}`);
  for (const note of [...notes, ...secretsLeft(server)]) say(`Note: ${note}`);
}

export async function add(name: string, words: string[], options: Options): Promise<number> {
  const config = ownConfig(options.config);
  const server = describedServer(words, options, dirname(config));
  await editConfig(options.config, EMPTY_CONFIG, (draft) => {
    addTo(draft, name, server);
    if (draft.isNew && options.config === undefined)
      say(
        "This new config replaces the bundled one. For its tools, add `weather: { builtin: weather }` and `search: { builtin: search }`.",
      );
  });
  if (findConfig(options.config) !== config)
    say("In this folder, commands read the bundled config unless given --config.");
  const exitCode = await check([name], { config, timeout: options.timeout });
  if (exitCode === 1)
    say(`It is kept. Mend it and run \`switchboard check ${name}\`, or \`switchboard remove ${name}\`.`);
  return exitCode;
}
