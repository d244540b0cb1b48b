// `outdated` and `update`. They run npm and uv to learn the versions, so those programs' own registries and logins apply.

import { once } from "node:events";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import spawn from "cross-spawn";
import { childEnv } from "../config/child-env.ts";
import { type Config, loadForServers } from "../config/load.ts";
import type { ProcessLaunch, ServerSettings } from "../config/servers.ts";
import { replaceValue } from "../hosts/edit/yaml.ts";
import { listOf } from "../hosts/host.ts";
import { mergeEnv } from "../lib/env.ts";
import { isFolder } from "../lib/paths.ts";
import { confirm, hasKeyboard } from "../lib/terminal/input.ts";
import { remark, say, singleLine } from "../lib/terminal/output.ts";
import type { Definition } from "../protocol/definitions.ts";
import { digest } from "../protocol/digest.ts";
import { messageOf } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";
import { Secrets } from "../secrets/secrets.ts";
import { inspectAlone } from "./command-gateway.ts";
import { editServer, fileOf } from "./servers.ts";

const REGISTRY_TIMEOUT_MS = 60_000;
/** The options of npx and uvx that take a value. */
const VALUED = {
  npx: /^(-p|--(package|registry|loglevel|cache|userconfig|prefix))$/,
  uvx: /^(-[pwifc]|--(from|with(-[\w-]+)?|python|(default-|extra-)?index(-url|-strategy)?|find-links|prerelease|exclude-newer|env-file|constraints?|config-file|cache-dir|directory|project))$/,
};
/** Those that say where packages come from. */
const REGISTRY_OPTION =
  /^(-[if]|--(registry|userconfig|python|config-file|find-links|prerelease|exclude-newer|.*index.*))$/;
const SPEC = {
  npx: /^((?:@[\w.-]+\/)?\w[\w.-]*)()(?:@([^:/]+))?$/,
  uvx: /^(\w[\w.-]*)(\[[\w, -]*\])?(?:@(latest|\d[^:/]*)|([=~<>!][^:/]*))?$/,
};

/** The package that a server runs. */
interface Package {
  runner: "npx" | "uvx";
  launch: ProcessLaunch;
  name: string;
  /** The version or range that it asks for. Without one, it follows the registry by itself. */
  wanted: string | undefined;
  /** The argument that names it, and that argument for another version. */
  word: string;
  at(version: string): string;
  registryOptions: string[];
}

function packageIn({ launch }: ServerSettings): Package | undefined {
  if (launch.kind !== "process") return undefined;
  const words = [launch.command, ...launch.args];
  // On Windows, hosts' configs start npx through `cmd /c`.
  if (/^cmd(\.exe)?$/i.test(words[0] ?? "")) words.splice(0, 2);
  const runner = basename(words.shift() ?? "").replace(/\.(cmd|exe)$/i, "");
  if (runner !== "npx" && runner !== "uvx") return undefined;
  const registryOptions: string[] = [];
  let named: { word: string; spec: string } | undefined;
  while (words[0]?.startsWith("-")) {
    const first = String(words.shift());
    const [option = "", joined] = first.split(/=(.*)/s);
    const value = joined ?? (VALUED[runner].test(option) ? words.shift() : undefined);
    if (value === undefined) continue;
    if (REGISTRY_OPTION.test(option)) registryOptions.push(option, value);
    if ((runner === "npx" ? /^(-p|--package)$/ : /^--from$/).test(option))
      named ??= { word: joined === undefined ? value : first, spec: value };
  }
  const { word, spec } = named ?? { word: words[0] ?? "", spec: words[0] ?? "" };
  const [, name, extras = "", version, range] = SPEC[runner].exec(spec) ?? [];
  if (!name || /\.(tgz|whl|tar\.gz|[cm]?js)$/.test(spec)) return undefined;
  const wanted = version === "latest" ? undefined : (range ?? (version && runner === "uvx" ? `==${version}` : version));
  const joint = runner === "uvx" && (range || named) ? "==" : "@";
  const at = (next: string): string => `${word.slice(0, -spec.length)}${name}${extras}${joint}${next}`;
  return { runner, launch, name, wanted, word, at, registryOptions };
}

/** `1.10` comes after `1.9`, and `2.0.0-rc1` before `2.0.0`. */
function compareVersions(a: string, b: string): number {
  const parts = (version: string): string[] => /^v?([\d.]*\d)?(.*)$/.exec(version)?.slice(1) ?? [];
  const [[mainA = "", restA = ""], [mainB = "", restB = ""]] = [parts(a), parts(b)];
  const rank = (rest: string): number => (rest === "" ? 0 : /^(\.?post|\+)/.test(rest) ? 1 : -1);
  const order = (x: string, y: string): number => x.localeCompare(y, "en", { numeric: true });
  return order(mainA, mainB) || rank(restA) - rank(restB) || order(restA, restB);
}

/** The newest version that `wanted` allows, or else the latest. */
async function askRegistry(
  { runner, launch, name, registryOptions }: Package,
  config: Config,
  wanted?: string,
): Promise<string> {
  const isNpm = runner === "npx";
  const program = join(/(npx|uvx)(\.\w+)?$/.test(launch.command) ? dirname(launch.command) : ".", isNpm ? "npm" : "uv");
  const args = isNpm
    ? ["view", `${name}@${wanted ?? "latest"}`, "version", "--json", "--prefer-online"]
    : ["pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate", "--refresh", "--color", "never"];
  const settings = Object.entries(process.env).filter(([key]) => /^(npm_|uv_)/i.test(key));
  const env = mergeEnv(childEnv(config.env), Object.fromEntries(settings), launch.env);
  // Unlike uvx, `uv pip` would read the settings of a Python project around it.
  const cwd = isNpm && isFolder(launch.cwd) ? launch.cwd : homedir();
  const child = spawn(program, [...args, ...registryOptions], { cwd, env, timeout: REGISTRY_TIMEOUT_MS });
  child.stdin?.on("error", () => {}).end(`${name}${wanted ?? ""}\n`);
  const read = (stream: typeof child.stdout): Promise<string> | string => (stream ? text(stream) : "");
  const [[code], out, err] = await Promise.all([once(child, "close"), read(child.stdout), read(child.stderr)]);
  const found = code === 0 ? [...out.matchAll(isNpm ? /"(\d[\w.+-]*)"/g : /==(\d[\w.+!-]*)/g)] : [];
  const version = found
    .map(([, one = ""]) => one)
    .sort(compareVersions)
    .at(-1);
  if (version) return version;
  const secrets = new Secrets();
  secrets.add(config.secrets, config.ordinarySecrets);
  const said = err.split("\n").filter((line) => line.trim() !== "" && !/^npm (warn|notice)/i.test(line));
  const why =
    secrets.mask(singleLine(said.slice(0, 3).join(" "))) || (code === null ? "no answer in time" : "none is listed");
  throw new Error(`${basename(program)} found no version of ${name}: ${why}`);
}

async function versionsOf(
  found: Package,
  config: Config,
): Promise<{ current?: string; latest: string; isOutdated: boolean }> {
  const { wanted } = found;
  const latest = await askRegistry(found, config);
  const exact = /^(?:==(\d[^*,]*)|(\d+\.\d+\.\d[\w.+-]*))$/.exec(wanted ?? "");
  const current = exact?.[1] ?? exact?.[2] ?? (wanted && (await askRegistry(found, config, wanted)));
  return { current, latest, isOutdated: current !== undefined && compareVersions(current, latest) < 0 };
}

export async function outdated(options: { config?: string }): Promise<number> {
  const config = loadForServers(options.config, []);
  const unpinned: string[] = [];
  let [count, exitCode] = [0, 0];
  for (const server of config.servers) {
    const found = packageIn(server);
    if (found && !found.wanted) unpinned.push(server.name);
    if (!found?.wanted) continue;
    try {
      const { current, latest, isOutdated } = await versionsOf(found, config);
      if (!isOutdated) continue;
      count++;
      say(`${server.name}: ${found.name} ${current} -> ${latest}`);
    } catch (error) {
      remark(`${server.name}: ${messageOf(error)}`);
      exitCode = 1;
    }
  }
  if (count > 0) say("`switchboard update NAME` moves one to its newer version.");
  else if (exitCode === 0) say("No server that names a version has a newer one.");
  if (unpinned.length > 0)
    say(`These name no version, so npx or uvx chooses it: ${unpinned.join(", ")}. \`update\` fixes one at the latest.`);
  return exitCode;
}

/** Starts a server alone, and gives its tools. */
async function toolsOf(config: Config, settings: ServerSettings, timeoutMs: number): Promise<Definition[]> {
  const found = await inspectAlone({ ...config, servers: [settings] }, timeoutMs);
  if (!found.listing) throw new Error(found.problem.message);
  return found.listing.lists.tools;
}

function differences(before: Definition[], after: Definition[]): string[] {
  const byName = (tools: Definition[]): Map<string, JsonObject> =>
    new Map(tools.map(({ id, json }) => [id, json.value]));
  const [old, next] = [byName(before), byName(after)];
  const shown = (value: unknown): string => JSON.stringify(value) ?? "(none)";
  return [...new Set([...old.keys(), ...next.keys()])].flatMap((name) => {
    const [a, b] = [old.get(name), next.get(name)];
    if (!a || !b) return b ? `  added    ${name}: ${shown(b.description)}` : `  removed  ${name}`;
    const keys = Object.keys({ ...a, ...b }).filter((key) => !isDeepStrictEqual(a[key], b[key]));
    const lines = keys.flatMap((key) => [`    - ${key}: ${shown(a[key])}`, `    + ${key}: ${shown(b[key])}`]);
    return keys.length > 0 ? [`  changed  ${name}`, ...lines] : [];
  });
}

export async function update(
  name: string,
  options: { config?: string; yes?: boolean; dryRun?: boolean; timeout: number },
): Promise<number> {
  const config = loadForServers(options.config, [name]);
  const server = config.servers.find((one) => one.name === name);
  const off = config.disabled.find((one) => one.name === name);
  if (!server)
    throw new Error(
      off ? `${name} is off${off.problem ? `: ${off.problem}` : ""}` : `${config.file} has no server ${name}`,
    );
  const found = packageIn(server);
  if (!found) throw new Error(`${name} does not run a registry's package with npx or uvx`);
  const { current, latest, isOutdated } = await versionsOf(found, config);
  if (current && !isOutdated) {
    say(`${name} is up to date, at ${found.name} ${current}.`);
    return 0;
  }
  say(`${name}: ${found.name} ${current ?? "(any version)"} -> ${latest}`);
  const word = found.at(latest);
  const launch = { ...found.launch, args: found.launch.args.with(found.launch.args.indexOf(found.word), word) };
  const [fingerprint, catalogKey] = [digest(server.fingerprint + word), digest(server.catalogKey + word)];
  const after = await toolsOf(config, { ...server, launch, fingerprint, catalogKey }, options.timeout * 1000).catch(
    (error) => {
      throw new Error(`Nothing was changed, as ${latest} does not start: ${messageOf(error)}`);
    },
  );
  const before = await toolsOf(config, server, options.timeout * 1000).catch((error) => {
    say(`The present version does not start, so all tools count as added: ${messageOf(error)}`);
    return [];
  });
  say(differences(before, after).join("\n") || "Its tools are the same.");
  if (options.dryRun || (!options.yes && hasKeyboard() && !(await confirm(`Update ${name}?`)))) {
    say("Nothing was written.");
    return 0;
  }
  await editServer(config, name, (draft, path) => {
    // A pasted entry may have its arguments in `command`.
    const key = Array.isArray(draft.at(...path, "command")) ? "command" : "args";
    const at = listOf(draft.at(...path, key)).indexOf(found.word);
    if (at < 0) throw new Error(`${name}'s package is not written out in its args; change it to ${word} by hand`);
    return replaceValue(draft.text, [...path, key, at], word);
  });
  say(`Updated ${name} in ${fileOf(config, name)}`);
  return 0;
}
