// Whether a host's server is one that the gateway's config has.
import { isDeepStrictEqual } from "node:util";
import { adoptPasted } from "../config/pasted.ts";
import { resolvePath } from "../config/servers.ts";
import { type Env, expand } from "../config/variables.ts";
import { YamlFile } from "../config/yaml-file.ts";
import { dig, isObject, type JsonObject } from "../protocol/json.ts";
import type { ImportedServer } from "./translate.ts";

/** A config's servers as they are written, with their variables unfilled. */
export function writtenServers(text: string, file: string): Map<string, unknown> {
  const source = new YamlFile(file, text);
  const servers = source.value === null ? undefined : adoptPasted(source, []).servers;
  return new Map(isObject(servers) ? Object.entries(servers) : []);
}

/** The keys in which they differ. What only the gateway's entry adds, such as `cache` or `deny`, is no difference. */
export function differences(theirs: ImportedServer, ours: unknown, folder: string, env: Env): string[] {
  const filled = (server: unknown): JsonObject => {
    const { value } = expand(server, env, folder);
    const cwd = resolvePath(folder, String(dig(value, "cwd") ?? "."));
    return { args: [], env: {}, headers: {}, ...(isObject(value) && value), cwd };
  };
  const [a, b] = [filled(theirs), filled(ours)];
  const keys = ["command", "args", "env", "cwd", "url", "headers", ...["allow", "deny"].filter((key) => key in theirs)];
  const isOnlyOffHere = theirs.enabled !== false && String(b.enabled) === "false";
  return [...keys.filter((key) => !isDeepStrictEqual(a[key], b[key])), ...(isOnlyOffHere ? ["enabled"] : [])];
}
