// Reads the variables in `.env` and in a server's `envFile`.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { parse } from "dotenv";
import { copyEnv, envName } from "../lib/env.ts";
import { isFolder, realPath, resolvePath } from "../lib/paths.ts";
import { readUtf8 } from "../lib/utf8.ts";
import { messageOf } from "../protocol/errors.ts";
import { dig, isObject } from "../protocol/json.ts";
import { findConfig, folderOf, isTrusted, trustFile } from "./trust.ts";
import type { Env, Expansion } from "./variables.ts";

/** How the comment starts that stands above the lines which our commands add to `.env`. */
export const ADDED_HEADING = "# Added by `switchboard";

/** The variables that name whichever folder is open. */
const PROJECT = /^(env:)?(workspaceFolder|SWITCHBOARD_WORKSPACE|PWD)$/;

/** As in a shell, `#` begins a comment only after white space. dotenv would cut a password at it, so it sees a NUL. */
export function parseEnv(text: string): Record<string, string> {
  const values = Object.entries(parse(text.replace(/(?<=\S)#/g, "\0")));
  return Object.fromEntries(values.map(([name, value]) => [name, value.replaceAll("\0", "#")]));
}

export function withEnvFile(environment: Env, folder: string): Env {
  const envFile = join(folder, ".env");
  const env = copyEnv(environment);
  // In a Python project, `.env` is often a folder.
  const hasEnvFile = existsSync(envFile) && !isFolder(envFile);
  for (const [name, value] of Object.entries(hasEnvFile ? parseEnv(readUtf8(envFile)) : {}))
    env[envName(name)] ||= value;
  // A desktop host starts the gateway anywhere, so a path in `.env` starts from that file.
  if (env.NODE_EXTRA_CA_CERTS && !environment.NODE_EXTRA_CA_CERTS)
    env.NODE_EXTRA_CA_CERTS = resolvePath(folder, env.NODE_EXTRA_CA_CERTS);
  return env;
}

/** The environment that a config would have, whether or not it loads. */
export const configEnv = (path?: string): Env =>
  withEnvFile(process.env, folderOf(findConfig(path), path !== undefined));

/** Takes `envFile` out of each entry that was pasted with one, and gives that file's variables by the server's name. */
export function takeEnvFiles(
  { value, problems, filled, files }: Expansion,
  folder: string,
): Map<string, Record<string, string>> {
  const found = new Map<string, Record<string, string>>();
  const referred = new Set(filled.map(({ name }) => name.replace(/^env:/, "")));
  for (const [server, entry] of Object.entries(dig(value, "servers") ?? {})) {
    if (!isObject(entry) || typeof entry.envFile !== "string") continue;
    const file = resolvePath(folder, entry.envFile);
    delete entry.envFile;
    files.push(file);
    try {
      const text = readUtf8(file);
      // A cloned project must not choose a server's variables, as NODE_OPTIONS or PATH can run its code.
      const project = filled.find(
        ({ path, name }) => path[1] === server && path[2] === "envFile" && PROJECT.test(name),
      );
      if (project && realPath(project.text) !== realPath(folder)) {
        files.push(trustFile(project.text));
        if (!isTrusted(project.text))
          throw new Error(`${file} is not used: read it, and run \`switchboard trust\` in ${project.text}`);
      }
      // The file may be the gateway's own `.env`, where our commands have put the secrets of other servers.
      const added = parseEnv(text.split(ADDED_HEADING)[1] ?? "");
      const own = Object.entries(parseEnv(text)).filter(([name]) => !(name in added && referred.has(name)));
      for (const [name, text] of own)
        filled.push({ path: ["servers", server, "env", name], name, text, isFromCommand: false });
      found.set(server, Object.fromEntries(own));
    } catch (error) {
      problems.push({ path: ["servers", server, "envFile"], message: messageOf(error), reason: "file_unreadable" });
    }
  }
  return found;
}
