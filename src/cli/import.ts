import { resolve } from "node:path";
import { findConfig } from "../config/paths.ts";
import { type HostEntry, hostEntries, looksLikeServer, parseAnySyntax } from "../hosts/host-file.ts";
import { importServers } from "../hosts/import-servers.ts";
import { installedConfigs } from "../hosts/locations.ts";
import { ownConfig } from "../hosts/starter.ts";
import { readText } from "../hosts/text-file.ts";
import { messageOf } from "../protocol/errors.ts";
import { printable } from "./terminal/printable.ts";
import { say } from "./terminal/say.ts";

function readEntries(file: string): HostEntry[] {
  const text = readText(file);
  if (text === undefined) throw new Error(`${file}: there is no such file`);
  const root = parseAnySyntax(text, file);
  if (looksLikeServer(root)) throw new Error(`${file}: this server has no name; write it as {"name": {…}}`);
  return hostEntries(root, file, process.env);
}

export async function importFrom(given: string | undefined, options: { config?: string }): Promise<number> {
  const config = ownConfig(options.config);
  const isNew = readText(config) === undefined;
  const files = given === undefined ? installedConfigs(process.env, process.cwd()) : [resolve(given)];
  let exitCode = 0;
  // One host's broken file does not hold back the others'.
  const entries = files.flatMap((file) => {
    try {
      return readEntries(file).map((entry) => ({ ...entry, isNamed: given !== undefined }));
    } catch (error) {
      process.stderr.write(`${printable(messageOf(error))}\n`);
      exitCode = 1;
      return [];
    }
  });
  if (entries.length === 0) {
    if (exitCode !== 0) return exitCode;
    if (files.length === 0) throw new Error("found no host's config; name one: switchboard import FILE");
    throw new Error(`found no MCP servers in ${files.join(", ")}`);
  }

  const { outcomes, envFile, rules } = importServers(entries, config, process.env);
  for (const [at, { entry, verdict, notes }] of outcomes.entries()) {
    if (entry.file !== outcomes[at - 1]?.entry.file) say(entry.file);
    say(`  ${verdict.padEnd(8)} ${entry.name}`);
    for (const note of notes) say(`           - ${note}`);
  }
  const added = outcomes.filter(({ verdict }) => verdict === "added").length;
  for (const { tools } of rules) say(`Added a rule that asks before ${tools.join(", ")}`);
  if (outcomes.some(({ entry, server }) => entry.dialect.passesEnv && server?.command))
    say(
      "Claude Code, Gemini CLI and OpenCode give a server your terminal's variables, and the gateway does not. Name those that a server needs in its `inheritEnv`, such as [AWS_*].",
    );
  if (envFile.added.length > 0) say(`Moved to ${envFile.file}: ${envFile.added.join(", ")}`);
  say(
    added === 0
      ? `${rules.length > 0 ? "No server" : "Nothing"} to add to ${config}`
      : `Added ${added} server${added === 1 ? "" : "s"} to ${config}`,
  );
  if (added === 0) return exitCode;
  if (isNew)
    say(
      "This new config replaces the bundled one, and .env is read from beside it. For the bundled tools, add `weather: { builtin: weather }` and `search: { builtin: search }`.",
    );
  if (findConfig(options.config) !== config)
    say("In this folder, commands read the bundled config unless given --config.");
  if (outcomes.some(({ entry, server }) => server?.projects && entry.path[0] !== "projects"))
    say("`connect` leaves this project's own files alone, unless it is given --project.");
  say("Next: `switchboard check`, then `switchboard connect HOST --replace`.");
  return exitCode;
}
