// Adds and removes a config's servers, wherever the config keeps them.
import { isEntry } from "../config/pasted/entry.ts";
import { SERVER_PLACES, SERVER_SECTIONS, YamlFile } from "../config/yaml-file.ts";
import { dig } from "../protocol/json.ts";
import { writtenServers } from "./compare.ts";
import type { ImportedServer } from "./translate.ts";
import { addEntries, removeEntry } from "./yaml-edits.ts";

const SECTIONS = SERVER_PLACES.filter((place) => SERVER_SECTIONS.includes(place.at(-1) ?? ""));

const sectionsIn = (config: unknown): string[][] => SECTIONS.filter((place) => dig(config, ...place) !== undefined);

export function addServers(text: string, file: string, servers: Map<string, ImportedServer>): string {
  const [section = ["servers"]] = sectionsIn(new YamlFile(file, text).value);
  return addEntries(text, section, Object.fromEntries(servers));
}

export function removeServer(text: string, file: string, name: string): string {
  const config = new YamlFile(file, text).value;
  const sections = sectionsIn(config);
  const place =
    sections.find((section) => dig(config, ...section, name) !== undefined) ??
    (isEntry(dig(config, "mcp", name)) ? ["mcp"] : []);
  // A config loads with no server, but not with no place for one.
  const isLastBare = sections.length === 0 && writtenServers(text, file).size === 1;
  return removeEntry(isLastBare ? addEntries(text, [], { servers: {} }) : text, [...place, name]);
}
