import { existsSync } from "node:fs";
import { type Config, loadConfig, parseConfig } from "../config/load.ts";
import { inheritedEnv } from "../config/servers.ts";
import { HostEditor } from "../hosts/host-editor.ts";
import { hostEntries } from "../hosts/host-file.ts";
import { findHost, type HostApp } from "../hosts/locations.ts";
import { ownEntry, reachesGateway, startsGateway, type Target } from "../hosts/own-entry.ts";
import { reasonToKeep } from "../hosts/replaceable.ts";
import { readSetAside, type SetAside, writeSetAside } from "../hosts/set-aside.ts";
import { ownConfig, starterConfig } from "../hosts/starter.ts";
import { writeText } from "../hosts/text-file.ts";
import { PRODUCT } from "../product.ts";
import { dig, isObject } from "../protocol/json.ts";
import { remoteConfig } from "./running/bridge.ts";
import { say } from "./terminal/say.ts";

interface Options extends Partial<Target> {
  dryRun?: boolean;
  replace?: boolean;
}

const profileIn = (url = ""): string | undefined => /\/mcp\/([^/?#]+)/.exec(url)?.[1];

/** The config as the gateway will see it once this host starts it. With `--url`, only `--replace` needs one. */
function configFor(host: HostApp, file: string, { url, profile, replace, config: given }: Options): Config | undefined {
  if (url !== undefined) {
    remoteConfig(url, profile, "modern");
    if (!replace) return undefined;
    if (given === undefined && !/^(localhost|127\.0\.0\.1|\[::1\])$/.test(new URL(url).hostname))
      throw new Error("--replace must know which servers that gateway has; name its config with --config");
    return loadConfig(file);
  }
  const env = host.passesEnv ? process.env : inheritedEnv(process.env);
  const isNew = given === undefined && !replace && !existsSync(file);
  const config = isNew ? parseConfig(starterConfig(), file, env) : loadConfig(file, env);
  if (profile !== undefined && !Object.hasOwn(config.profiles, profile))
    throw new Error(`${file} has no profile ${profile}`);
  return config;
}

/** Adds the gateway's entry, or renews the one that is there and keeps what the user has added to it. */
function register(editor: HostEditor, host: HostApp, target: Target): string[] {
  const path = [host.key];
  const servers = Object.entries(dig(editor.root, host.key) ?? {});
  const [name, old] = servers.find(([, entry]) => startsGateway(entry)) ?? [PRODUCT.name, undefined];
  if (!old && dig(editor.root, host.key, name) !== undefined)
    throw new Error(`${host.file} has another server called ${name}; rename or remove it first`);
  const fresh = ownEntry(target, process.env);
  const env = { ...(isObject(old?.env) && old.env), ...fresh.env };
  const entry = editor.print(path, name, { ...host.extra, ...old, ...fresh, env });
  if (editor.has(entry)) return [];
  if (old) editor.remove(path, name);
  editor.add(entry);

  const shown = Object.entries(fresh.env).map(([key, value]) => `${key}=${key.endsWith("KEY") ? "***" : value}`);
  const details = [[fresh.command, ...fresh.args].join(" "), ...shown];
  return [`  ${old ? "update" : "add   "}  ${name}`, ...details.map((line) => `          ${line}`)];
}

function warnings(editor: HostEditor, host: HostApp, config: Config | undefined): string[] {
  const problems = config?.disabled.filter(({ problem }) => problem) ?? [];
  const allowed = dig(editor.root, "mcp", "allowed");
  return [
    ...problems.map(
      ({ name, problem }) => `${name} will be off: ${problem}; put its variables in .env beside the config`,
    ),
    ...(Array.isArray(allowed) && !allowed.includes(PRODUCT.name)
      ? [`${host.title} starts only the servers in mcp.allowed; add ${PRODUCT.name} there`]
      : []),
    ...(import.meta.url.includes("/_npx/") ? ["this copy is in npx's cache, which gets cleared; install it"] : []),
  ];
}

export async function connect(hostName: string, options: Options): Promise<number> {
  const { url, profile, replace, dryRun } = options;
  const host = findHost(hostName, process.env);
  const file = ownConfig(options.config);
  const config = configFor(host, file, options);
  const editor = new HostEditor(host);
  const entries = hostEntries(editor.root, host.file, process.env).filter(({ value }) => !startsGateway(value));
  const lines = register(editor, host, { config: file, url, profile });

  const removed: SetAside[] = [];
  for (const entry of entries) {
    if (!config || reachesGateway(entry.value, config.listen.port)) continue;
    const reason = reasonToKeep(entry, config, profile ?? profileIn(url));
    if (replace && !reason) removed.push(editor.remove(entry.path, entry.name));
    if (replace) lines.push(reason ? `  keep    ${entry.name}: ${reason}` : `  remove  ${entry.name}`);
    else if (!reason) lines.push(`  keep    ${entry.name}: its tools will show twice; --replace removes it`);
  }
  const earlier = removed.length > 0 ? readSetAside(host.file, process.env) : [];
  for (const line of [host.file, ...lines]) say(line);
  for (const warning of warnings(editor, host, url ? undefined : config)) say(`warn  ${warning}`);
  if (dryRun) {
    say("Dry run: nothing was written.");
    return 0;
  }

  if (!url && !existsSync(file)) {
    writeText(file, starterConfig());
    say(`Wrote ${file}`);
  }
  if (!editor.isChanged) {
    say(`${host.title} is already connected.`);
    return 0;
  }
  // Saved first, so that a crash between the two writes loses nothing. The newest of a name is the one to put back.
  if (removed.length > 0) writeSetAside(host.file, process.env, [...removed, ...earlier]);
  const backup = editor.save(Boolean(url && process.env.SWITCHBOARD_KEY));
  if (backup) say(`Backup: ${backup}`);
  say(`Connected. Restart ${host.title} to use it.`);
  return 0;
}
