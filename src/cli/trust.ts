// `trust` and `untrust`, and the question that stands in for `trust` at a terminal.

import { dirname, join, resolve } from "node:path";
import { serverDigest } from "../config/project.ts";
import {
  isOwnFolder,
  PROJECT_FILE,
  readTrust,
  trustFolder,
  type UntrustedError,
  untrustFolder,
} from "../config/trust.ts";
import { ConfigDraft } from "../hosts/edit/config-draft.ts";
import { isFolder, realPath } from "../lib/paths.ts";
import { confirm, hasKeyboard } from "../lib/terminal/input.ts";
import { printable, remark, say } from "../lib/terminal/output.ts";

/** Trusts a folder, with the servers of its project's file as they are written, or `only` that one. Gives their names. */
export function trustServers(folder: string, only?: string): string[] {
  const file = join(realPath(folder), PROJECT_FILE);
  const servers = [...new ConfigDraft(file, "").servers].filter(([name]) => name === (only ?? name));
  // Each work tree may be on a branch with other servers.
  const earlier = Object.entries(readTrust(folder)?.servers ?? {}).filter(
    ([key]) => only || !key.startsWith(`${file} `),
  );
  const digests = servers.map(([name, entry]) => [`${file} ${name}`, serverDigest(name, entry)]);
  trustFolder(folder, Object.fromEntries([...earlier, ...digests]));
  return servers.map(([name]) => name);
}

export async function trust(given = "."): Promise<number> {
  const folder = resolve(given);
  if (!isFolder(folder)) throw new Error(`${folder} is not a folder`);
  const servers = trustServers(folder);
  say(`Trusted ${folder}. Commands that run there use its gateway.yaml, ${PROJECT_FILE} and .env.`);
  if (servers.length > 0) say(`These servers of its ${PROJECT_FILE} may run, until they change: ${servers.join(", ")}`);
  return 0;
}

export async function untrust(given = "."): Promise<number> {
  const folder = resolve(given);
  if (isOwnFolder(folder)) throw new Error(`${folder} is Switchboard's own folder, which is always trusted`);
  const wasTrusted = readTrust(folder) !== undefined;
  untrustFolder(folder);
  say(wasTrusted ? `${folder} is not trusted. Stop any gateway that runs on its files.` : `${folder} was not trusted.`);
  return 0;
}

/** Trusts the file's folder if a person at the terminal says yes, and gives whether they did. */
export async function offerTrust({ file }: UntrustedError): Promise<boolean> {
  if (!hasKeyboard()) return false;
  remark(`Found ${file}. A gateway.yaml or .env can run programs as you, and send your keys elsewhere.`);
  const agrees = await confirm(`Trust ${printable(dirname(file))}?`);
  if (agrees) trustFolder(dirname(file));
  return agrees;
}
