// The gateway's own config and its `.env`, while a command creates or changes them.

import { existsSync, mkdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { ADDED_HEADING, parseEnv } from "../../config/env-file.ts";
import { type Config, parseConfig } from "../../config/load.ts";
import { adoptPasted } from "../../config/pasted/sections.ts";
import { isEntry } from "../../config/pasted/spellings.ts";
import { findConfig } from "../../config/trust.ts";
import type { Env } from "../../config/variables.ts";
import { SERVER_PLACES, SERVER_SECTIONS, YamlFile } from "../../config/yaml-file.ts";
import { envName } from "../../lib/env.ts";
import { BUNDLED_CONFIG, isFolder, USER_CONFIG } from "../../lib/paths.ts";
import { PACKAGE_ROOT } from "../../lib/product.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig, entriesOf } from "../../protocol/json.ts";
import { lockFile } from "../../store/files.ts";
import { listOf } from "../host.ts";
import type { ImportedServer } from "../translate.ts";
import { endLine, OWNER_ONLY, readText, withEndingsOf, writePrivate, writeText } from "./text-file.ts";
import { variablesIn } from "./variables.ts";
import { addEntries, removeEntry } from "./yaml.ts";

const LOCK_WAIT_MS = 15_000;
const SCHEMA_LINE = `# yaml-language-server: $schema=${pathToFileURL(join(PACKAGE_ROOT, "gateway.schema.json"))}\n`;

export const EMPTY_CONFIG = `${SCHEMA_LINE}# Switchboard's servers. Variables are filled from the environment, then from .env in this folder.\nservers:\n`;

export const starterConfig = (): string => SCHEMA_LINE + readFileSync(BUNDLED_CONFIG, "utf8");

export const isBundled = (file: string): boolean =>
  existsSync(file) && realpathSync(file) === realpathSync(BUNDLED_CONFIG);

/** The config to change. The user's own takes the place of the bundled one, which an upgrade would replace. */
export function ownConfig(given: string | undefined): string {
  const file = findConfig(given);
  if (!isBundled(file)) return file;
  if (given !== undefined) throw new Error(`${file} is the bundled default, which an upgrade replaces; name another`);
  return USER_CONFIG;
}

/** dotenv has almost no escapes, so each way of quoting is tried until the value reads back. */
function assignment(name: string, value: string): string | undefined {
  const forms = [`'${value}'`, `\`${value}\``, `"${value.replaceAll("\n", "\\n").replaceAll("\r", "\\r")}"`, value];
  if (/^[\w.:/+=@-]+$/.test(value)) forms.unshift(value);
  // A comment is put after the line, as a value whose quote is left open would swallow it.
  const readsBack = (line: string): boolean =>
    [..."'`\""].every((quote) => isDeepStrictEqual(parseEnv(`${line}\n#${quote}\n`), { [name]: value }));
  return forms.map((form) => `${name}=${form}`).find((line) => !/[\r\n]/.test(line) && readsBack(line));
}

/** The `.env` beside a config, which only ever gains lines. */
export class EnvFile {
  readonly file: string;
  /** The names that were added. */
  readonly added: string[] = [];
  text: string;
  #environment: Env;

  constructor(folder: string, environment: Env) {
    this.file = join(folder, ".env");
    this.text = isFolder(this.file) ? "" : (readText(this.file) ?? "");
    this.#environment = environment;
  }

  /** What the config's variables will be filled from. */
  get env(): Env {
    const set = Object.entries(this.#environment).filter(([, value]) => value);
    return { ...parseEnv(this.text), ...Object.fromEntries(set) };
  }

  /**
   * Stores a value, and gives its name. That is `wanted`, with a number after it if it is `inUse` or has another value.
   * Gives nothing for a value that the format cannot hold.
   */
  store(wanted: string, value: string, inUse: Set<string>): string | undefined {
    const saved = parseEnv(this.text);
    const { env } = this;
    for (let n = 1; ; n++) {
      const name = n === 1 ? wanted : `${wanted}_${n}`;
      const current = env[envName(name)];
      if (saved[name] === value && current === value) return name;
      // A name with an empty value, as in a copied `.env.example`, is free: the later line wins.
      if (saved[name] || inUse.has(name) || (current || value) !== value) continue;
      const line = assignment(name, value);
      if (line === undefined) return undefined;
      const heading = this.text.includes(ADDED_HEADING)
        ? ""
        : `${ADDED_HEADING}\`. Keep this file out of version control.\n`;
      this.text = endLine(this.text) + withEndingsOf(this.text, `${heading}${line}\n`);
      this.added.push(name);
      return name;
    }
  }

  save(): void {
    if (this.added.length === 0) return;
    if (isFolder(this.file))
      throw new Error(`${this.file} is a folder, so it cannot hold secrets; use --config elsewhere`);
    writePrivate(this.file, this.text, true);
  }
}

/** A config's servers as they are written, with their variables unfilled. */
function writtenServers(text: string, file: string): Map<string, unknown> {
  const source = new YamlFile(file, text);
  return new Map(source.value === null ? [] : entriesOf(adoptPasted(source, []).servers));
}

/** The places where a config may keep its map of servers. */
const SECTIONS = SERVER_PLACES.filter((place) => SERVER_SECTIONS.includes(place.at(-1) ?? ""));

const sectionsIn = (config: unknown): string[][] => SECTIONS.filter((place) => dig(config, ...place) !== undefined);

export function addServers(text: string, file: string, servers: Map<string, ImportedServer>): string {
  const [section = ["servers"]] = sectionsIn(new YamlFile(file, text).value);
  return addEntries(text, section, Object.fromEntries(servers));
}

/** The keys that lead to the map which holds a server. */
export const placeOf = (config: unknown, name: string): string[] =>
  sectionsIn(config).find((section) => dig(config, ...section, name) !== undefined) ??
  (isEntry(dig(config, "mcp", name)) ? ["mcp"] : []);

export function removeServer(text: string, file: string, name: string): string {
  const config = new YamlFile(file, text).value;
  const [sections, place] = [sectionsIn(config), placeOf(config, name)];
  // A config may have no server, but it must then have a section for them.
  const isLastBare = sections.length === 0 && writtenServers(text, file).size === 1;
  return removeEntry(isLastBare ? addEntries(text, [], { servers: {} }) : text, [...place, name]);
}

/** A config and its `.env` while a command reads or changes them. */
export class ConfigDraft {
  readonly file: string;
  readonly folder: string;
  readonly isNew: boolean;
  readonly envFile: EnvFile;
  text: string;
  /** Set if the text has got a secret that could not move to `.env`. */
  holdsSecret = false;
  /** Set if the text has got values from a file that others cannot read. One may be a secret that nothing gives away. */
  isPrivate = false;
  /** Set so that `save` only checks. */
  isDryRun = false;

  /** A config that does not exist yet begins as `starter`. */
  constructor(file: string, starter: string, environment: Env = process.env) {
    const saved = readText(file);
    this.file = file;
    this.folder = dirname(file);
    this.isNew = saved === undefined;
    this.text = saved ?? starter;
    this.envFile = new EnvFile(this.folder, environment);
  }

  /** What stands at `path`, with its variables unfilled. */
  at(...path: string[]): unknown {
    return dig(new YamlFile(this.file, this.text).value, ...path);
  }

  namesAt(...path: string[]): string[] {
    return entriesOf(this.at(...path)).map(([name]) => name);
  }

  get servers(): Map<string, unknown> {
    return writtenServers(this.text, this.file);
  }

  get env(): Env {
    return this.envFile.env;
  }

  hasRule(rule: unknown): boolean {
    return listOf(this.at("rules")).some((written) => isDeepStrictEqual(written, rule));
  }

  /** The variables that the config refers to or defines. A new secret must not take one of these names. */
  get variablesInUse(): Set<string> {
    return new Set([...variablesIn(this.text), ...this.namesAt("variables")]);
  }

  /** A command of `variables` may ask for a password, so only those that the server `needed` uses are run. */
  load(text: string, needed?: string): Config {
    return parseConfig(text, this.file, this.env, this.folder, { isNeeded: (name) => name === needed });
  }

  /** Writes both files, or neither if the config would not load. */
  save(needed?: string): Config {
    let config: Config;
    try {
      config = this.load(this.text, needed);
    } catch (cause) {
      throw new Error(`Nothing was changed, as the config would not load:\n${messageOf(cause)}`, { cause });
    }
    if (this.isDryRun) return config;
    // In this order, a running gateway never sees a variable that is not set.
    this.envFile.save();
    if (this.holdsSecret) writePrivate(this.file, this.text, true);
    else writeText(this.file, this.text, this.isPrivate ? OWNER_ONLY : undefined);
    return config;
  }
}

/** Lets `edit` change and save the user's config while no other command does. Without a `starter`, it must exist. */
export async function editConfig<Result>(
  given: string | undefined,
  starter: string | undefined,
  edit: (draft: ConfigDraft) => Result,
): Promise<Result> {
  const file = ownConfig(given);
  if (starter === undefined && !existsSync(file)) throw new Error(`${file}: there is no such file`);
  mkdirSync(dirname(file), { recursive: true });
  const unlock = await lockFile(file, LOCK_WAIT_MS).catch((error) => {
    // There may be nothing to write. If there is, that write reports the read-only folder.
    if (error.code === "EACCES" || error.code === "EROFS") return undefined;
    throw error;
  });
  try {
    return edit(new ConfigDraft(file, starter ?? ""));
  } finally {
    await unlock?.();
  }
}
