import { readFileSync } from "node:fs";
import type { Config } from "../config/load.ts";
import { differences, writtenServers } from "./compare.ts";
import type { HostEntry } from "./host-file.ts";
import { translate } from "./translate.ts";

/** Why a host must keep this entry of its own, or nothing if the gateway offers the same server. */
export function reasonToKeep(entry: HostEntry, config: Config, profile = "default"): string | undefined {
  const { server } = translate(entry, config.folder, config.env);
  const written = writtenServers(readFileSync(config.file, "utf8"), config.file);
  const differing = (name: string): string[] =>
    server ? differences(server, written.get(name), config.folder, config.env) : ["command"];
  const loaded = [...config.servers, ...config.disabled].map(({ name }) => name);
  // It may have been renamed since it was imported.
  const twin = [entry.name, ...loaded].find((name) => loaded.includes(name) && differing(name).length === 0);
  if (twin === undefined) {
    if (!loaded.includes(entry.name)) return "the gateway's config does not have it";
    return `the gateway's ${entry.name} has another ${differing(entry.name).join(", ")}`;
  }
  const problem = config.disabled.find(({ name }) => name === twin)?.problem;
  if (problem) return `the gateway cannot start it: ${problem}`;
  const isHidden = config.profiles[profile]?.servers?.includes(twin) === false;
  return isHidden ? `the profile ${profile} does not show it` : undefined;
}
