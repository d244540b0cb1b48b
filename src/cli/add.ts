import { dirname } from "node:path";
import { findConfig } from "../config/paths.ts";
import { addServers } from "../hosts/add-servers.ts";
import { moveSecrets, secretsLeft } from "../hosts/move-secrets.ts";
import { ownVariable } from "../hosts/references.ts";
import { EMPTY_CONFIG, ownConfig } from "../hosts/starter.ts";
import { describedServer } from "./add/described.ts";
import { check } from "./check.ts";
import { ConfigDraft, editConfig } from "./editing/config-draft.ts";
import type { Proposal, RegistryOptions } from "./registry/proposal.ts";
import { say } from "./terminal/say.ts";

interface Options extends RegistryOptions {
  name?: string;
  openapi?: string;
  timeout: number;
}

function checkName(name: string, draft: ConfigDraft, how = ""): void {
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u.test(name))
    throw new Error("the server's name comes first, and is made of letters, digits, _, - and .");
  if (draft.serverNames.includes(name))
    throw new Error(
      `${draft.file} already has a server ${name}; choose another name${how}, or \`switchboard remove ${name}\``,
    );
}

function addTo(draft: ConfigDraft, name: string, { server: given, values, prefix }: Proposal): void {
  checkName(name, draft);
  const { envFile, file } = draft;
  const inUse = new Set([...draft.variablesInUse, ...(JSON.stringify(given).match(/(?<=\$\{)\w+/g) ?? [])]);
  for (const [variable, value] of Object.entries(values)) {
    if (envFile.store(variable, value, new Set()) !== variable)
      throw new Error(`Nothing was added, as ${variable} cannot be saved in ${envFile.file}`);
  }
  const notes: string[] = [];
  const server = moveSecrets(given, new Set(), (key, secret) => {
    const variable = envFile.store(prefix + ownVariable(name, key), secret, inUse);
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

/** `named` is the server's name, or alone the name of a registry's entry. */
async function proposalFor(
  named: string,
  words: string[],
  config: string,
  options: Options,
): Promise<[string, Proposal]> {
  if (options.openapi !== undefined) {
    const { apiServer } = await import("./add/openapi.ts");
    return [named, { server: apiServer(words, options, dirname(config)), values: {}, prefix: "" }];
  }
  if (words.length > 0 || !/^[\w.-]+\/[\w.-]+$/.test(named)) {
    if (options.name || options.via) throw new Error("--name and --via are for a server of the registry");
    return [named, { server: describedServer(words, options, dirname(config)), values: {}, prefix: "" }];
  }
  const name = options.name ?? named.slice(named.indexOf("/") + 1);
  // Others are not locked out of the config while the user reads and types.
  const draft = new ConfigDraft(config, EMPTY_CONFIG);
  checkName(name, draft, " with --name");
  const { propose } = await import("./registry/proposal.ts");
  return [name, await propose(named, name, draft, options)];
}

export async function add(named: string, words: string[], options: Options): Promise<number> {
  const config = ownConfig(options.config);
  const [name, proposal] = await proposalFor(named, words, config, options);
  await editConfig(options.config, EMPTY_CONFIG, (draft) => {
    addTo(draft, name, proposal);
    if (draft.isNew && options.config === undefined)
      say(
        "This new config replaces the bundled one. For its tools, add `weather: { builtin: weather }` and `search: { builtin: search }`.",
      );
  });
  if (findConfig(options.config) !== config)
    say("In this folder, commands read the bundled config unless given --config.");
  const exitCode = await check([name], { config, timeout: options.timeout });
  if (options.openapi !== undefined) {
    const { apiAdvice } = await import("./add/openapi.ts");
    for (const line of await apiAdvice(name, config, options.timeout * 1000)) say(line);
  }
  if (exitCode === 1)
    say(`It is kept. Mend it and run \`switchboard check ${name}\`, or \`switchboard remove ${name}\`.`);
  return exitCode;
}
