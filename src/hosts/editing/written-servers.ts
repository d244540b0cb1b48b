// A config's servers as text, in whichever section the config keeps them.
import { isEntry } from "../../config/pasted/entry.ts";
import { adoptPasted } from "../../config/pasted/sections.ts";
import { SERVER_PLACES, SERVER_SECTIONS, YamlFile } from "../../config/yaml-file.ts";
import { dig } from "../../protocol/json.ts";
import type { ImportedServer } from "../import/translate.ts";
import { entriesOf } from "../values.ts";
import { addEntries, removeEntry } from "./yaml-edits.ts";

/** A config's servers as they are written, with their variables unfilled. */
export function writtenServers(text: string, file: string): Map<string, unknown> {
  const source = new YamlFile(file, text);
  return new Map(source.value === null ? [] : entriesOf(adoptPasted(source, []).servers));
}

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
  // A config may have no server, but it must have a section for them.
  const isLastBare = sections.length === 0 && writtenServers(text, file).size === 1;
  return removeEntry(isLastBare ? addEntries(text, [], { servers: {} }) : text, [...place, name]);
}
