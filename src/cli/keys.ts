// The commands that look after API keys: key add, list and remove.

import { randomBytes } from "node:crypto";
import { endOf, hasSeveralPrincipals } from "../config/principals.ts";
import { dateOrTime } from "../config/units.ts";
import { type ConfigDraft, editConfig, starterConfig } from "../hosts/edit/config-draft.ts";
import { writeText } from "../hosts/edit/text-file.ts";
import { ownVariable } from "../hosts/edit/variables.ts";
import { addEntries, removeEntry } from "../hosts/edit/yaml.ts";
import { remark, say } from "../lib/terminal/output.ts";
import { isolatesCallers } from "../upstream/server.ts";
import { loadUnfilled } from "./servers.ts";

const KEY_PREFIX = "SWITCHBOARD_KEY";

/** The variable that holds a key, if it has a name such as `key add` gives. */
function variableOf(draft: ConfigDraft, name: string): string | undefined {
  const variable = /^\$\{(\w+)\}$/.exec(String(draft.at("auth", "keys", name, "key")))?.[1];
  return variable?.startsWith(`${KEY_PREFIX}_`) ? variable : undefined;
}

/** A cloned config names its keys, but comes without their values. This saves `key` as one, and gives its variable. */
function fillIn(draft: ConfigDraft, name: string, key: string): string | undefined {
  const variable = variableOf(draft, name);
  if (!variable || draft.envFile.store(variable, key, new Set(draft.namesAt("variables"))) !== variable) return;
  // The config need not load yet, as its other keys may lack their values too.
  draft.envFile.save();
  return variable;
}

export function add(
  name: string,
  options: { config?: string; profile?: string; admin?: boolean; expires?: string },
): Promise<number> {
  const { profile, admin, expires } = options;
  const [mistake] = dateOrTime.optional().safeParse(expires).error?.issues ?? [];
  if (mistake) throw new Error(`--expires: ${mistake.message}`);
  if (expires && endOf(expires) <= Date.now()) throw new Error(`--expires: ${expires} has passed`);
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_.@+-]*$/u.test(name))
    throw new Error("a key's name is made of letters, digits, _, -, +, . and @");
  return editConfig(options.config, starterConfig(), (draft) => {
    const key = `sb_${randomBytes(32).toString("base64url")}`;
    if (draft.namesAt("auth", "keys").includes(name)) {
      const variable = profile === undefined && !admin && !expires && fillIn(draft, name, key);
      if (!variable)
        throw new Error(
          `${draft.file} already has a key ${name}; to replace it, first \`switchboard key remove ${name}\``,
        );
      process.stdout.write(`${key}\n`);
      remark(`The key ${name} in ${draft.file} had no value. It is saved in ${draft.envFile.file} as ${variable}.`);
      return 0;
    }
    const isFirst = draft.at("auth") === undefined || draft.at("auth") === false;
    const variable = draft.envFile.store(ownVariable(KEY_PREFIX, name), key, draft.variablesInUse);
    const entry = {
      key: `\${${variable}}`,
      ...(profile !== undefined && { profile }),
      ...(admin && { admin }),
      ...(expires && { expires }),
    };
    draft.text = addEntries(draft.text, ["auth", "keys"], { [name]: entry });
    const config = draft.save();
    // Stdout gets the key alone, so that a script can take it.
    process.stdout.write(`${key}\n`);
    remark(`Added the key ${name} to ${draft.file}. It is saved in ${draft.envFile.file} as ${variable}.`);
    if (isFirst)
      remark(
        "Warning: every HTTP host now needs a key, as `Authorization: Bearer KEY`, or as SWITCHBOARD_KEY for --url.",
      );
    const copied = config.servers.filter((server) => isolatesCallers(server, hasSeveralPrincipals(config.auth)));
    if (copied.length > 0)
      remark(
        `Each caller gets a process or connection of its own for ${copied.map((server) => server.name).join(", ")}, ` +
          "but for those that `switchboard check` finds to be modern. To share one, give it `isolation: shared`.",
      );
    return 0;
  });
}

export async function list(options: { config?: string }): Promise<number> {
  const config = loadUnfilled(options.config);
  const rows = Object.entries(config.auth?.keys ?? {}).map(
    ([name, { profile, admin, expires, rateLimit = config.auth?.rateLimit }]) => [
      name,
      admin ? "admin" : profile ? `profile ${profile}` : "any profile",
      rateLimit?.text,
      expires && `${endOf(expires) <= Date.now() ? "expired" : "expires"} ${expires}`,
    ],
  );
  rows.push(...[...new Set(config.keysTurnedOff)].map((name) => [name, "turned off, as a variable is unset"]));
  const width = Math.max(...rows.map(([name = ""]) => name.length));
  for (const [name = "", ...notes] of rows) say(`${name.padEnd(width)}  ${notes.filter(Boolean).join(", ")}`);
  if (rows.length === 0) remark(`${config.file} has no keys; add one with \`switchboard key add NAME\``);
  return 0;
}

export function remove(name: string, options: { config?: string }): Promise<number> {
  return editConfig(options.config, undefined, (draft) => {
    const known = draft.namesAt("auth", "keys");
    if (!known.includes(name))
      throw new Error(`${draft.file} has no key ${name}; it has: ${known.join(", ") || "none"}`);
    const variable = variableOf(draft, name);
    draft.text = removeEntry(draft.text, ["auth", "keys", name]);
    draft.save();
    // Only a line that `key add` wrote is ours to take out.
    if (variable && !draft.variablesInUse.has(variable)) {
      const { file, text } = draft.envFile;
      const rest = text.replace(new RegExp(`^${variable}=sb_[\\w-]+(\\r?\\n|$)`, "m"), "");
      if (rest !== text) writeText(file, rest);
    }
    remark(`Removed the key ${name} from ${draft.file}`);
    if (known.length === 1 && !draft.at("auth", "jwt"))
      remark(
        "Warning: no key is left, so every HTTP host is refused. Add a key, or delete `auth` to let your own account in.",
      );
    return 0;
  });
}
