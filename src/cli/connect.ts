// The commands that change a host's config: connect and disconnect.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { inheritedByGlob, inheritedEnv } from "../config/child-env.ts";
import { type Config, inEveryProject, loadConfig, loadForServers, parseConfig } from "../config/load.ts";
import type { Env } from "../config/variables.ts";
import { carryApprovals, HostFiles, type ListTools } from "../hosts/approvals.ts";
import { variableNames } from "../hosts/apps/codex.ts";
import { canReplace, deniedByName, needsProject } from "../hosts/compare.ts";
import { ConfigDraft, ownConfig, starterConfig } from "../hosts/edit/config-draft.ts";
import { type EntryText, HostEditor, readSetAside, setAsideFile, writeSetAside } from "../hosts/edit/host-editor.ts";
import { writeText } from "../hosts/edit/text-file.ts";
import { variablesIn, WORKSPACE } from "../hosts/edit/variables.ts";
import type { HostEntry } from "../hosts/host.ts";
import { findHost, type HostConfig, hostEntries } from "../hosts/hosts.ts";
import {
  entryEnv,
  findOwnEntry,
  ownLaunch,
  REPLACED,
  reachesGateway,
  startsGateway,
  writeOwnEntry,
} from "../hosts/own-entry.ts";
import { hidesAll, isApproved, matchesAny, restrictionsIn } from "../hosts/policy.ts";
import { translate } from "../hosts/translate.ts";
import { isLoopback } from "../http/loopback.ts";
import { USER_CONFIG } from "../lib/paths.ts";
import { say } from "../lib/terminal/output.ts";
import { dig } from "../protocol/json.ts";
import { inspectAlone, remoteConfig } from "./command-gateway.ts";

interface Options {
  config?: string;
  url?: string;
  profile?: string;
  dryRun?: boolean;
  replace?: boolean;
  project?: boolean;
}

/** The config as the gateway will see it once this host starts it. With `--url`, only `--replace` needs one. */
function configFor(
  host: HostConfig,
  file: string,
  { url, profile, replace, config: given }: Options,
): Config | undefined {
  if (url !== undefined) {
    // This throws if the URL is not one that a bridge can use.
    remoteConfig(url, profile, "modern");
    if (!replace) return undefined;
    if (given === undefined && !isLoopback(new URL(url).hostname))
      throw new Error("--replace must know which servers that gateway has; name its config with --config");
    return loadForServers(file, []);
  }
  // A host that runs in a terminal passes on its variables, or those that the entry names.
  const env = host.startsInProject ? process.env : inheritedEnv(process.env);
  const isNew = given === undefined && !replace && !existsSync(file);
  const config = isNew ? parseConfig(starterConfig(), file, env) : loadConfig(file, env, { isNeeded: () => true });
  if (profile !== undefined && !Object.hasOwn(config.profiles, profile))
    throw new Error(`${file} has no profile ${profile}`);
  return inEveryProject(config);
}

/** The variables that the config takes from the terminal: those that `.env` lacks, and those that servers inherit. */
function terminalVariables({ file, servers }: Config, entries: HostEntry[]): string[] {
  const { text, envFile } = new ConfigDraft(file, "", {});
  const saved = envFile.env;
  const referred = variablesIn(text.replace(/^\s*#.*/gm, ""));
  const passed = entries.flatMap(({ value }) => variableNames(dig(value, "env_vars")));
  // A server that takes whatever its host passes on is no reason to name every variable of this terminal.
  const globs = servers.flatMap(({ inheritEnv = [] }) => inheritEnv).filter((glob) => !/^(\*$|!\()/.test(glob));
  const names = [
    ...referred.filter((name) => name !== "workspaceFolder" && (!(name in saved) || passed.includes(name))),
    ...globs.filter((glob) => /^\w+$/.test(glob)),
    ...Object.keys(inheritedByGlob(globs, process.env)),
  ];
  return [...new Set(names)].sort();
}

const PROBE_TIMEOUT_MS = 15_000;
const LISTING_TIMEOUT_MS = 60_000;

/** Asks the gateway at `url` for its lists, as the host will. Throws if it refuses; gives the reason if none answers. */
async function probe(
  url: string,
  profile: string | undefined,
  env: Env,
): Promise<{ tools: string[]; whyUnreachable?: string }> {
  const config = remoteConfig(url, profile, "modern", dirname(USER_CONFIG), env);
  const found = await inspectAlone(config, PROBE_TIMEOUT_MS);
  if (found.listing) return { tools: found.listing.lists.tools.map(({ id }) => id) };
  const { httpStatus, reason, message } = found.problem;
  if (httpStatus === 401 || reason === "login_needed") {
    const why = config.env.SWITCHBOARD_KEY
      ? "refuses the key in SWITCHBOARD_KEY"
      : `needs a key; set SWITCHBOARD_KEY in ${join(dirname(USER_CONFIG), ".env")} or, without --project, in your shell; or sign in with \`switchboard login ${url}\``;
    throw new Error(`not connected: the gateway ${why}`);
  }
  if (httpStatus !== undefined && httpStatus < 500)
    throw new Error(`not connected: ${message}; check --url, --profile and the key's profile`);
  return { tools: [], whyUnreachable: message };
}

/** The tools among those of a running gateway that the host denies under the names of its own entry. */
function deniedAmong(tools: string[], entry: HostEntry): string[] {
  if (tools.length === 0) return [];
  const { server } = translate(entry, ".", process.env);
  const start = `${entry.name}__`;
  const isDenied = (tool: string): boolean =>
    matchesAny(server?.deny ?? [], tool) || !matchesAny(server?.allow ?? ["*"], tool);
  const denied = tools.filter((tool) => tool.startsWith(start) && isDenied(tool.slice(start.length)));
  return denied.length > 0 ? [`${denied.join(", ")}: deny that in the gateway, or name a --profile that does`] : [];
}

/** Starts a server, at most once, to learn what its tools are called behind the gateway. */
function toolLister(config: Config): ListTools {
  const lists = new Map<string, ReturnType<ListTools>>();
  const list: ListTools = async (name) => {
    const servers = config.servers.filter((one) => one.name === name);
    const found = await inspectAlone({ ...config, servers }, LISTING_TIMEOUT_MS);
    if (!found.listing) throw new Error(`its tools cannot be listed: ${found.problem.message}`);
    return (found.offered ?? []).flatMap(({ target, name }) =>
      target.tool ? { id: target.tool.definition.id, name } : [],
    );
  };
  return (name) => {
    const tools = lists.get(name) ?? list(name);
    lists.set(name, tools);
    return tools;
  };
}

/** A gateway at a URL cannot know the project, so the servers that were set aside and depend on it go back. */
function giveBack(editor: HostEditor, setAside: EntryText[]): EntryText[] {
  return setAside.filter((text) => {
    if (dig(editor.root, ...text.path, text.name) !== undefined) return false;
    const [entry] = hostEntries(editor.parseAlone(text), editor.file, process.env);
    const server = entry && translate(entry, ".", process.env).server;
    if (!server || !needsProject(server)) return false;
    editor.add(text);
    return true;
  });
}

/** Why the host will not use the gateway's entry, if it will not. */
function obstacle(entry: HostEntry, { title, project }: HostConfig): string | undefined {
  const { name, value } = entry;
  if (dig(value, "enabled") === false || dig(value, "disabled") === true) return `${name} is turned off in ${title}`;
  const restrictions = restrictionsIn(entry, process.env, project);
  if (restrictions.off) return `${title} does not start ${name}; change its ${restrictions.off}`;
  return hidesAll(restrictions) ? `the settings of ${title} deny all tools of ${name}; allow them there` : undefined;
}

function ownWarnings(host: HostConfig, own: HostEntry, config: Config | undefined): string[] {
  const problems = config?.disabled.filter(({ problem }) => problem) ?? [];
  return [
    ...problems.map(
      ({ name, problem }) => `${name} will be off: ${problem}; put its variables in .env beside the config`,
    ),
    ...(host.project ? ["the entry holds this machine's paths, so it is of no use to others who share the file"] : []),
    ...(isApproved(own, process.env) ? [] : [`${host.title} starts a project's server only once you approve it there`]),
    ...(import.meta.url.includes("/_npx/") ? ["this copy is in npx's cache, which gets cleared; install it"] : []),
  ];
}

export async function connect(hostName: string, options: Options): Promise<number> {
  const { url, profile, dryRun, replace } = options;
  const host = findHost(hostName, process.env, options.project ? process.cwd() : undefined);
  const file = url && !replace ? USER_CONFIG : ownConfig(options.config);
  const config = configFor(host, file, options);
  const editor = new HostEditor(host);
  const entries = hostEntries(editor.root, host.file, process.env).filter(({ value }) => !startsGateway(value));

  const fillsWorkspace = !url && host.fillsWorkspace?.(host.project);
  const args = ["stdio", ...(url ? ["--url", url] : ["--config", file]), ...(profile ? ["--profile", profile] : [])];
  if (fillsWorkspace) args.push("--workspace", WORKSPACE);
  // A project's file is often committed, so no key goes there.
  const env = { ...process.env, ...(host.project && { SWITCHBOARD_KEY: undefined }) };
  const variables = config && !url ? terminalVariables(config, entries) : [];
  const launch = ownLaunch(args, env);
  const lines = writeOwnEntry(editor, host, launch, variables, config);
  const own = findOwnEntry(host, editor.root);
  const key = entryEnv(own.value).SWITCHBOARD_KEY;
  // The entry may name a variable that the host fills in, and then holds no key itself.
  const hasKey = typeof key === "string" && !/^\$|^\{env:/.test(key);
  const { tools = [], whyUnreachable } = url
    ? await probe(url, profile, hasKey ? { ...env, SWITCHBOARD_KEY: key } : env)
    : {};
  const blocked = obstacle(own, host);

  // Decide on each of the host's own entries. With --replace, those that the gateway can stand in for are taken out.
  const knowsProject = !url && Boolean(fillsWorkspace || host.project || host.startsInProject);
  const shownProfile = profile ?? /\/mcp\/([^/?#]+)/.exec(url ?? "")?.[1];
  const warnings = ownWarnings(host, own, url ? undefined : config);
  const removed: EntryText[] = [];
  const moved: { entry: HostEntry; server: string }[] = [];
  const denials = config ? [] : entries.flatMap((entry) => deniedAmong(tools, entry));
  for (const entry of entries) {
    if (!config || blocked || reachesGateway(entry.value, config.listen.port)) continue;
    const { keep, warning, name, denied } = canReplace(entry, config, { profile: shownProfile, knowsProject });
    if (denied) denials.push(denied);
    if (replace && !keep && name) moved.push({ entry, server: name });
    if (warning) warnings.push(warning);
    if (replace && !keep) removed.push(editor.remove(entry.path, entry.name));
    if (replace) lines.push(keep ? `  keep    ${entry.name}: ${keep}` : `  remove  ${entry.name}`);
    else if (!keep) lines.push(`  keep    ${entry.name}: its tools will show twice; --replace removes it`);
  }
  const names = entries.map(({ name }) => name);
  if (config && !blocked) denials.push(...deniedByName(own, names, config, shownProfile));
  if (denials.length > 0)
    throw new Error(
      [`not connected: the gateway would give ${host.title} tools that it denies`, ...new Set(denials)].join("\n  "),
    );

  const earlier = removed.length > 0 || url ? readSetAside(host.file, process.env) : { entries: [], grants: [] };
  const restored = url ? giveBack(editor, earlier.entries) : [];
  for (const { name } of restored) lines.push(`  restore ${name}: it needs the project, which the gateway cannot know`);
  const files = new HostFiles(editor);
  // The newest of a name goes back.
  const setAside = {
    entries: [...removed, ...earlier.entries.filter((one) => !restored.includes(one))],
    grants: earlier.grants,
  };
  if (config && removed.length > 0) {
    writeOwnEntry(editor, host, { ...launch, env: { ...launch.env, [REPLACED]: "1" } }, variables, config);
    const carried = await carryApprovals(moved, findOwnEntry(host, editor.root), files, config, toolLister(config));
    setAside.grants.push(...carried.grants);
    lines.push(...carried.lines);
  }
  for (const line of [host.file, ...lines, ...warnings.map((warning) => `warn  ${warning}`)]) say(line);

  const { isChanged } = editor;
  if (!dryRun && !url && !existsSync(file)) {
    writeText(file, starterConfig());
    say(`Wrote ${file}`);
  }
  if (!dryRun && isChanged) {
    // These are saved first, so that a crash between the two writes loses nothing.
    if (removed.length > 0)
      writeSetAside(host.file, process.env, { ...setAside, entries: [...removed, ...earlier.entries] });
    for (const settings of files.changed) settings.save();
    const backup = editor.save(Boolean(url && hasKey));
    if (restored.length > 0) writeSetAside(host.file, process.env, setAside, { keepsEmpty: true });
    if (backup) say(`Backup: ${backup}`);
  }
  if (blocked) say(`Not in use yet: ${blocked}. Then run this again.`);
  else if (whyUnreachable)
    say(`No gateway answers yet (${whyUnreachable}). Start \`switchboard serve\`, then restart ${host.title}.`);
  else if (!dryRun)
    say(isChanged ? `Connected. Restart ${host.title} to use it.` : `${host.title} is already connected.`);
  if (dryRun) say("Dry run: nothing was written.");
  return blocked ? 1 : 0;
}

/** A host's file may have moved since `connect`: with an upgrade, or to where a variable now says. */
function connectedFile(host: HostConfig): string {
  const former = host.formerFile && !host.project ? [host.formerFile(process.env)] : [];
  const hasRecord = (file: string): boolean => existsSync(setAsideFile(file, process.env));
  const hasEntry = (file: string): boolean =>
    findOwnEntry(host, new HostEditor({ ...host, file }).root).value !== undefined;
  const files = [host.file, ...host.candidates];
  return files.find((file) => hasRecord(file) || hasEntry(file)) ?? former.find(hasRecord) ?? host.file;
}

export async function disconnect(hostName: string, { dryRun, project }: Options): Promise<number> {
  const found = findHost(hostName, process.env, project ? process.cwd() : undefined);
  const host = { ...found, file: connectedFile(found) };
  const editor = new HostEditor(host);
  const { entries: setAside, grants } = readSetAside(host.file, process.env);
  const record = setAsideFile(host.file, process.env);
  if (entryEnv(findOwnEntry(host, editor.root).value)[REPLACED] && !existsSync(record))
    throw new Error(
      `not disconnected: ${record} is gone, which held the servers that the gateway replaced. If the state folder has moved, set SWITCHBOARD_STATE_DIR. Else add them to ${host.title} again, delete ${REPLACED} from ${host.file}, and run this again.`,
    );
  say(host.file);
  const files = new HostFiles(editor);
  for (const grant of grants)
    if (files.open(grant.file).revoke(grant))
      say(`  revoke   ${grant.isItem ? grant.value : grant.path.at(-1)}, in ${grant.file}`);
  for (let own = findOwnEntry(host, editor.root); own.value !== undefined; own = findOwnEntry(host, editor.root)) {
    editor.remove(own.path, own.name);
    say(`  remove   ${own.name}`);
  }
  const displaced: EntryText[] = [];
  for (const entry of setAside) {
    if (dig(editor.root, ...entry.path, entry.name) === undefined) {
      editor.add(entry);
      say(`  restore  ${entry.name}`);
    } else if (!editor.has(entry)) {
      displaced.push(entry);
      say(`  keep     ${entry.name}: it is newer; the old one stays in ${record}`);
    }
  }
  if (dryRun) {
    say("Dry run: nothing was written.");
    return 0;
  }
  const backup = editor.isChanged && editor.save();
  for (const settings of files.changed) settings.save();
  writeSetAside(host.file, process.env, { entries: displaced, grants: [] });
  if (backup) say(`Backup: ${backup}`);
  say(editor.isChanged ? `Disconnected. Restart ${host.title}.` : `${host.title} is not connected.`);
  return 0;
}
