import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Config, parseConfig } from "../../config/load.ts";
import type { Env } from "../../config/variables.ts";
import { YamlFile } from "../../config/yaml-file.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig } from "../../protocol/json.ts";
import { readText, writeText } from "../text-file.ts";
import { entriesOf, listOf } from "../values.ts";
import { EnvFile } from "./env-file.ts";
import { variablesIn } from "./variable-text.ts";
import { writtenServers } from "./written-servers.ts";

/** A config and its `.env` while a command reads or changes them. */
export class ConfigDraft {
  readonly file: string;
  readonly folder: string;
  readonly isNew: boolean;
  readonly envFile: EnvFile;
  text: string;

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

  hasRule(rule: unknown): boolean {
    return listOf(this.at("rules")).some((written) => isDeepStrictEqual(written, rule));
  }

  /** The variables that the config refers to or defines. A new secret must not take one of these names. */
  get variablesInUse(): Set<string> {
    return new Set([...variablesIn(this.text), ...this.namesAt("variables")]);
  }

  /** A command of `variables` may ask for a password, so only those that the server `needed` uses are run. */
  load(text: string, needed?: string): Config {
    return parseConfig(text, this.file, this.envFile.env, this.folder, { isNeeded: (name) => name === needed });
  }

  /** Writes both files, or neither if the config would not load. */
  save(needed?: string): Config {
    let config: Config;
    try {
      config = this.load(this.text, needed);
    } catch (cause) {
      throw new Error(`Nothing was changed, as the config would not load:\n${messageOf(cause)}`, { cause });
    }
    // In this order, a running gateway never sees a variable that is not set.
    this.envFile.save();
    writeText(this.file, this.text);
    return config;
  }
}
