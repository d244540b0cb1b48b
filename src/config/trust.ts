// Which folders' files may be used without being named. A config runs programs, and a `.env` chooses where keys are
// sent, so opening a terminal in a cloned repository must not be enough.

import { existsSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import * as z from "zod/mini";
import { BUNDLED_CONFIG, isFolder, realPath, stateFolder, USER_CONFIG } from "../lib/paths.ts";
import { inMainCheckout } from "../lib/repository.ts";
import { digest } from "../protocol/digest.ts";
import { jsonFile } from "../store/files.ts";

const trustSchema = z.object({
  folder: z.string(),
  /** For a file whose servers are trusted one by one: a digest of each entry as it was then, by its file and name. */
  servers: z._default(z.record(z.string(), z.string()), {}),
});

export type Trust = z.output<typeof trustSchema>;

const format = jsonFile(trustSchema, 1);

/** The name under which a folder is trusted, whichever link or work tree leads to it. Folders inside it are not covered. */
const trustedAs = (folder: string): string => inMainCheckout(resolve(folder));

/** No `.env` has a say in where the records are, as it could then bring its own. */
export const trustFile = (folder: string, state = stateFolder(process.env)): string =>
  join(state, "trust", `${digest(trustedAs(folder)).slice(0, 32)}.json`);

export const readTrust = (folder: string): Trust | undefined => format.read(trustFile(folder));

export const PROJECT_FILE = ".switchboard.yaml";

/** Without `servers`, those that were recorded stay. */
export function trustFolder(folder: string, servers = readTrust(folder)?.servers ?? {}, state?: string): void {
  format.write(trustFile(folder, state), { folder: trustedAs(folder), servers }, { flush: true });
}

export const untrustFolder = (folder: string): void => rmSync(trustFile(folder), { force: true });

/** The user's own config folder needs no record, nor does the folder of the very code that is running. */
export const isOwnFolder = (folder: string): boolean =>
  [USER_CONFIG, BUNDLED_CONFIG].some((file) => realPath(dirname(file)) === realPath(folder));

export const isTrusted = (folder: string): boolean => isOwnFolder(folder) || readTrust(folder) !== undefined;

export class UntrustedError extends Error {
  override name = "UntrustedError";
  readonly file: string;

  constructor(file: string) {
    super(
      `${file} is not used, as its folder is not trusted. Read it, and run \`switchboard trust\` in that folder; or name a config with --config.`,
    );
    this.file = file;
  }
}

/** Throws if a file that was found, and not named, is there and may not be used. */
export function requireTrust(file: string): void {
  if (existsSync(file) && !isFolder(file) && !isTrusted(dirname(file))) throw new UntrustedError(file);
}

/** The user's own config, else the bundled default. */
export const defaultConfig = (): string => (existsSync(USER_CONFIG) ? USER_CONFIG : BUNDLED_CONFIG);

/** The given file, else `./gateway.yaml` if it passes `check`, else the default. */
export function findConfig(given?: string, check = requireTrust): string {
  const file = resolve(given ?? "gateway.yaml");
  if (given !== undefined) return file;
  if (!existsSync(file)) return defaultConfig();
  check(file);
  return file;
}

/** The current folder, as the place to read a `.env` from. */
export function foundEnvFolder(check = requireTrust): string {
  check(resolve(".env"));
  return process.cwd();
}

/** The bundled config's paths start from the current folder, unless `--config` named it, as people do in a clone. */
export const folderOf = (file: string, isNamed = false, check = requireTrust): string =>
  file === BUNDLED_CONFIG && !isNamed ? foundEnvFolder(check) : dirname(file);
