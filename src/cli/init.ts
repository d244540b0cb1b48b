// The commands that give a user their first config: init, and import from their hosts.

import { existsSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { findConfig, isTrusted, trustFolder } from "../config/trust.ts";
import {
  ConfigDraft,
  EMPTY_CONFIG,
  editConfig,
  isBundled,
  ownConfig,
  starterConfig,
} from "../hosts/edit/config-draft.ts";
import { readText, writeText } from "../hosts/edit/text-file.ts";
import { type HostEntry, parseAnySyntax } from "../hosts/host.ts";
import { hostEntries, installedConfigs, looksLikeServer } from "../hosts/hosts.ts";
import { importServers } from "../hosts/import.ts";
import { USER_CONFIG } from "../lib/paths.ts";
import { remark, say } from "../lib/terminal/output.ts";
import { messageOf } from "../protocol/errors.ts";

export async function init(options: { config?: string }): Promise<number> {
  const here = resolve(options.config ?? "gateway.yaml");
  const file = isBundled(here) ? ownConfig(options.config) : here;
  if (existsSync(file)) throw new Error(`${file} already exists; edit it, or name another with --config`);
  writeText(file, starterConfig());
  say(`Wrote ${file}`);
  // Under another name it is never found, and says nothing for a gateway.yaml that may lie beside it.
  if (basename(file) === "gateway.yaml" && !isTrusted(dirname(file))) trustFolder(dirname(file));
  if (options.config === undefined && file !== USER_CONFIG && existsSync(USER_CONFIG))
    say(`In this folder it takes the place of ${USER_CONFIG}`);
  say("Next: `switchboard import` adds your hosts' servers, and `switchboard check` tries them.");
  return 0;
}

/** Says how a config that has just got servers relates to the bundled one. */
export function explainBundled({ file, isNew }: ConfigDraft, given: string | undefined): void {
  if (isNew && given === undefined)
    say(
      "This new config replaces the bundled one, and .env is read from beside it. For the bundled tools, add `weather: { builtin: weather }` and `search: { builtin: search }`.",
    );
  if (findConfig(given) !== file) say("In this folder, commands read the bundled config unless given --config.");
}

function readEntries(file: string): HostEntry[] {
  const text = readText(file);
  if (text === undefined) throw new Error(`${file}: there is no such file`);
  const root = parseAnySyntax(text, file);
  if (looksLikeServer(root)) throw new Error(`${file}: this server has no name; write it as {"name": {…}}`);
  return hostEntries(root, file, process.env);
}

function importAndReport(entries: HostEntry[], draft: ConfigDraft, given: string | undefined): void {
  const { outcomes, rules } = importServers(entries, draft, process.env);
  for (const [at, { entry, verdict, notes }] of outcomes.entries()) {
    if (entry.file !== outcomes[at - 1]?.entry.file) say(entry.file);
    say(`  ${verdict.padEnd(8)} ${entry.name}`);
    for (const note of notes) say(`           - ${note}`);
  }
  for (const { tools } of rules)
    say(`${draft.isDryRun ? "Would add" : "Added"} a rule that asks before ${tools.join(", ")}`);
  const { file, envFile } = draft;
  if (draft.isDryRun) {
    if (envFile.added.length > 0) say(`Would move to ${envFile.file}: ${envFile.added.join(", ")}`);
    say(`Dry run: nothing was written to ${file}`);
    return;
  }
  if (envFile.added.length > 0) say(`Moved to ${envFile.file}: ${envFile.added.join(", ")}`);
  const added = outcomes.filter(({ verdict }) => verdict === "added").length;
  if (added === 0) {
    say(`${rules.length > 0 ? "No server" : "Nothing"} to add to ${file}`);
    return;
  }
  say(`Added ${added} server${added === 1 ? "" : "s"} to ${file}`);
  explainBundled(draft, given);
  if (outcomes.some(({ entry, server }) => server?.projects && entry.path[0] !== "projects"))
    say("`connect` leaves a project's own files alone, unless it is given --project there.");
  say("Next: `switchboard check`, then `switchboard connect HOST --replace`.");
}

export { importFrom as import };

async function importFrom(given: string | undefined, options: { config?: string; dryRun?: boolean }): Promise<number> {
  // A config that must not be changed is refused before any host's file is read.
  const config = options.config === undefined ? undefined : ownConfig(options.config);
  const files = given === undefined ? installedConfigs(process.env, process.cwd()) : [resolve(given)];
  let exitCode = 0;
  // One host's broken file does not hold back the others'.
  const entries = files.flatMap((file) => {
    try {
      return readEntries(file).map((entry) => ({ ...entry, isNamed: given !== undefined }));
    } catch (error) {
      remark(messageOf(error));
      exitCode = 1;
      return [];
    }
  });
  if (entries.length === 0) {
    if (exitCode !== 0) return exitCode;
    const problem = files.length > 0 ? `no MCP servers in ${files.join(", ")}` : "no MCP client's config";
    throw new Error(`found ${problem}; add a server with \`switchboard add\`, or name a file: switchboard import FILE`);
  }

  const run = (draft: ConfigDraft): void => importAndReport(entries, draft, config);
  if (options.dryRun) run(Object.assign(new ConfigDraft(ownConfig(config), EMPTY_CONFIG), { isDryRun: true }));
  else await editConfig(config, EMPTY_CONFIG, run);
  return exitCode;
}
