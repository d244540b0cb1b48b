// Whether the gateway can take the place of a host's own entry.
import { existsSync, readFileSync } from "node:fs";
import type { Config } from "../config/load.ts";
import { findProgram } from "../config/sandbox/paths.ts";
import { duration } from "../config/units.ts";
import { dig } from "../protocol/json.ts";
import { hasRule } from "./add-rules.ts";
import { differences, launchDifferences, looserKeys, prefixOf, writtenServers } from "./compare.ts";
import type { HostEntry } from "./host-file.ts";
import { looksRelative } from "./launch.ts";
import { askRule } from "./policies/tool-rules.ts";
import { WORKSPACE } from "./references.ts";
import { type ImportedServer, type Translated, translate } from "./translate.ts";

export interface Setting {
  /** With the servers of every project. */
  config: Config;
  profile?: string;
  /** Whether the gateway will know which project the host has open. */
  knowsProject: boolean;
}

export interface Verdict {
  /** Why the host must keep its entry. Without it, the gateway offers the same server. */
  keep?: string;
  /** What the gateway will do otherwise than the host did. */
  warning?: string;
}

function needsProject({ projects, cwd, ...rest }: ImportedServer): boolean {
  const words = [rest.command ?? "", ...(rest.args ?? []), ...Object.values(rest.env ?? {})];
  if (projects || JSON.stringify(rest).includes(WORKSPACE)) return true;
  return cwd === WORKSPACE ? words.some(looksRelative) : cwd?.includes(WORKSPACE) === true;
}

const lacksSandbox = ({ env, folder }: Config): boolean =>
  process.platform === "linux" && findProgram("bwrap", env.PATH, folder) === undefined;

function judgeTwin(found: Translated, twin: string, ours: unknown, text: string, setting: Setting): Verdict {
  const { config, profile = "default", knowsProject } = setting;
  const { server } = found;
  const isOff = String(dig(ours, "enabled")) === "false";
  const unasked = found.asks.some((ask) => !hasRule(text, config.file, askRule(prefixOf(twin, ours), ask)));
  const keys = [...differences(server, ours, config.folder, config.env), ...(unasked ? ["rules"] : [])];
  // Turning it on in the gateway's config is the user's approval.
  const differing = keys.filter((key) => key !== "enabled" || !found.isUnapproved);
  const problem = config.disabled.find(({ name }) => name === twin)?.problem;
  const keep = [
    found.stays,
    differing.length > 0 && `the gateway's ${twin} has another ${differing.join(", ")}`,
    found.isUnapproved && isOff && "it is off in the gateway",
    problem && `the gateway cannot start it: ${problem}`,
    server.sandbox && lacksSandbox(config) && "its sandbox needs bwrap; install bubblewrap",
    config.profiles[profile]?.servers?.includes(twin) === false && `the profile ${profile} does not show it`,
    !knowsProject && needsProject(server) && "it needs the project, which the gateway cannot know",
  ].find((reason) => typeof reason === "string");

  const looser = differing.filter((key) => key === "rules" || looserKeys(server, ours).includes(key));
  const timeout = config.servers.find(({ name }) => name === twin)?.timeout ?? Infinity;
  const warning = [
    looser.length > 0 && `the gateway's ${twin} allows what this host forbids; see its ${looser.join(", ")}`,
    !keep && !knowsProject && server.cwd === WORKSPACE && `${twin} will run in the gateway's folder, not the project`,
    !keep &&
      duration.parse(server.timeout ?? "0s") > timeout &&
      `${twin} had longer for a call; set its \`timeout: ${server.timeout}\``,
  ].find((line) => typeof line === "string");
  return { keep, warning };
}

export function judge(entry: HostEntry, setting: Setting): Verdict {
  const { file, folder, env } = setting.config;
  const found = translate(entry, folder, env);
  if (!found.server) return { keep: found.problem };
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  const written = writtenServers(text, file);
  // It may have another name there.
  const same = [entry.name, ...written.keys()].filter(
    (name) => written.has(name) && launchDifferences(found.server, written.get(name), folder, env).length === 0,
  );
  const twin = same.find((name) => differences(found.server, written.get(name), folder, env).length === 0) ?? same[0];
  if (twin === undefined && !written.has(entry.name)) return { keep: "the gateway's config does not have it" };
  return judgeTwin(found, twin ?? entry.name, written.get(twin ?? entry.name), text, setting);
}
