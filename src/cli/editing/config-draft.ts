import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { lock } from "proper-lockfile";
import { parseConfig } from "../../config/load.ts";
import { YamlFile } from "../../config/yaml-file.ts";
import { writtenServers } from "../../hosts/compare.ts";
import { EnvFile } from "../../hosts/env-file.ts";
import { ownConfig } from "../../hosts/starter.ts";
import { readText, writeText } from "../../hosts/text-file.ts";
import { messageOf } from "../../protocol/errors.ts";
import { dig, isObject } from "../../protocol/json.ts";

/** A config and its `.env` while a command changes them. */
export class ConfigDraft {
  readonly file: string;
  readonly isNew: boolean;
  readonly envFile: EnvFile;
  text: string;

  constructor(file: string, starter: string | undefined) {
    const saved = readText(file);
    if (saved === undefined && starter === undefined) throw new Error(`${file}: there is no such file`);
    this.file = file;
    this.isNew = saved === undefined;
    this.text = saved ?? starter ?? "";
    this.envFile = new EnvFile(dirname(file), process.env);
  }

  /** What stands at `path`, with its variables unfilled. */
  at(...path: string[]): unknown {
    return dig(new YamlFile(this.file, this.text).value, ...path);
  }

  namesAt(...path: string[]): string[] {
    const map = this.at(...path);
    return isObject(map) ? Object.keys(map) : [];
  }

  get serverNames(): string[] {
    return [...writtenServers(this.text, this.file).keys()];
  }

  /** The variables that the text refers to. A secret under such a name would reach whatever does. */
  get variablesInUse(): Set<string> {
    return new Set([...(this.text.match(/(?<=\$\{(?:env:)?)(?<!\$\$\{)\w+/g) ?? []), ...this.namesAt("variables")]);
  }

  /** Writes both files, or neither if the config would not load. Only the `added` server's `variables` are run for that. */
  save(added?: string): void {
    try {
      parseConfig(this.text, this.file, this.envFile.env, dirname(this.file), { isNeeded: (name) => name === added });
    } catch (cause) {
      throw new Error(`Nothing was changed, as the config would not load:\n${messageOf(cause)}`, { cause });
    }
    // In this order, a running gateway never sees a variable that is not set.
    this.envFile.save();
    writeText(this.file, this.text);
  }
}

/** Lets `edit` change and save the user's config while no other command does. One that is missing begins as `starter`. */
export async function editConfig<Result>(
  given: string | undefined,
  starter: string | undefined,
  edit: (draft: ConfigDraft) => Result,
): Promise<Result> {
  const file = ownConfig(given);
  if (starter === undefined && !existsSync(file)) throw new Error(`${file}: there is no such file`);
  mkdirSync(dirname(file), { recursive: true });
  const retries = { retries: 150, factor: 1, minTimeout: 100 };
  const unlock = await lock(file, { realpath: false, retries: 0 }).catch((error) =>
    error.code === "ELOCKED" ? lock(file, { realpath: false, retries }) : Promise.reject(error),
  );
  try {
    return edit(new ConfigDraft(file, starter));
  } finally {
    await unlock();
  }
}
