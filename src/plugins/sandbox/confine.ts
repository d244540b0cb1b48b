// Settles each server's sandbox against the rest of the config, and finds the settings that would let a server out.

import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isInside, resolvePath, USER_CONFIG } from "../../lib/paths.ts";
import { PACKAGE_ROOT } from "../../lib/product.ts";
import { findProgram, nodeProgram, pathFolders } from "../../lib/programs.ts";
import type { Config, Loading, Mistake, ServerSettings, YamlFile } from "../../plugin.ts";
import { digest } from "../../protocol/digest.ts";
import { parseHost } from "./hosts.ts";
import { ancestors, follow, passesThrough } from "./paths.ts";

const CODE_FILE = /\.([cm]?[jt]s|py|sh|rb|php|pl|jar)$/;
/** The first argument of these is a script, whatever its name. */
const INTERPRETER = /^(node|python[\d.]*|(ba|da|z)?sh|ruby|perl|php)$/;

/** A server's `sandbox` key, settled against the rest of the config. Its paths are absolute. */
export interface Sandbox {
  read: string[];
  write: string[];
  hide: string[];
  network: boolean | string[];
  /** Whether it runs in its own home, because its entry has no `cwd`. */
  worksAtHome: boolean;
  /** The gateway's own files, which it never sees. */
  hidden: string[];
  /** All that any sandboxed server may write to. A link there may have been planted. */
  untrusted: string[];
}

/** A path that no sandbox may change, and what to call it. `isFolder` if nothing in it may change either. */
type Guarded = [path: string, what: string, isFolder?: boolean];

function programFiles([command = "", ...args]: string[], path: string | undefined, cwd: string): string[] {
  const script = INTERPRETER.test(basename(command)) && args.find((argument) => !argument.startsWith("-"));
  const scripts = args.filter((one) => one === script || CODE_FILE.test(one)).map((one) => resolve(cwd, one));
  return [findProgram(command, path, cwd) ?? [], scripts].flat();
}

/** The code that runs outside any sandbox. `commands` are those of the config's `variables`. */
function unsandboxedCode(servers: ServerSettings[], commands: string[][], { env, folder }: Config): Guarded[] {
  const ofServers = servers.flatMap(({ name, launch, sandbox }): Guarded[] => {
    if (launch.kind !== "process" || sandbox) return [];
    const files = programFiles([launch.command, ...launch.args], launch.env.PATH ?? env.PATH, launch.cwd);
    return [...files, ...pathFolders(launch.env.PATH)].map((file) => [file, `which ${name} runs outside a sandbox`]);
  });
  const program = [
    ...["dist", "node_modules", "package.json"].map((part) => join(PACKAGE_ROOT, part)),
    // An installed package's dependencies lie beside it.
    ...ancestors(PACKAGE_ROOT).filter((above) => basename(above) === "node_modules"),
  ];
  return [
    [nodeProgram(), "which runs the gateway"],
    ...program.map((path): Guarded => [path, "the gateway's program", true]),
    ...pathFolders(env.PATH).map((path): Guarded => [path, "a folder on PATH", true]),
    ...commands
      .flatMap((command) => programFiles(command, env.PATH, folder))
      .map((file): Guarded => [file, "which a variable runs"]),
    ...ofServers,
  ];
}

/**
 * The folders where Node looks for a plugin and for what it imports, whether or not they exist yet. They are not
 * hidden, as a sandboxed server may have its own packages there.
 */
function pluginPackages(configFolder: string, pluginFiles: string[]): Guarded[] {
  // A lookup starts from the path as it is written, or from where its links lead.
  const starts = [join(configFolder, "gateway.yaml"), ...pluginFiles].flatMap((file) => [file, follow(file).real]);
  const folders = new Set(starts.flatMap(ancestors));
  return [...folders].map((folder) => [join(folder, "node_modules"), "where the config's plugins find packages", true]);
}

function overlap(writable: string, [path, what, isFolder]: Guarded): string | undefined {
  const covers = passesThrough(path, [writable]) || (isFolder && isInside(writable, follow(path).real));
  return covers ? `would let the server change ${path}, ${what}; give it a folder of its own` : undefined;
}

function mistakesOf({ name, launch, sandbox }: ServerSettings): Mistake[] {
  if (!sandbox) return [];
  const path = ["servers", name, "sandbox"];
  if (launch.kind !== "process") return [{ path, message: "only a server with a command can have one" }];
  const wrong = (key: string, list: string[], isSound: (entry: string) => unknown, message: string): Mistake[] =>
    list.flatMap((entry, at) => (isSound(entry) ? [] : { path: [...path, key, at], message }));
  const hosts = Array.isArray(sandbox.network) ? sandbox.network : [];
  return [
    ...wrong(
      "network",
      hosts,
      parseHost,
      "expected a host such as example.com, *.example.com or 10.0.0.5:5432; for all hosts, write `network: true`",
    ),
    ...wrong(
      "hide",
      sandbox.hide,
      (glob) => !/[/,]/.test(glob.replace(/\{[^/]*\}/, "")),
      "expected one name such as .env or *.pem, and no path",
    ),
  ];
}

/** Fills in the `confinement` of each server that has a sandbox, and turns off those that theirs would not hold. */
export function confine(config: Config, source: YamlFile, { servers, entries, ownFiles }: Loading): void {
  source.failIfAny(servers.flatMap(mistakesOf));
  const absolute = (paths: string[], folder = config.folder): string[] =>
    paths.map((path) => resolvePath(folder, path));
  const confined = servers.flatMap((server) => {
    const { sandbox, folder } = server;
    return sandbox
      ? [{ server, ...sandbox, read: absolute(sandbox.read, folder), write: absolute(sandbox.write, folder) }]
      : [];
  });
  // This reads all entries, as a server that is turned off still has its key.
  const tlsFiles = (kind: "key" | "ca"): string[] =>
    Object.entries(entries.servers).flatMap(([name, { tls }]) =>
      absolute([tls?.[kind] ?? []].flat(), servers.find((server) => server.name === name)?.folder),
    );
  const documents = servers.flatMap(({ launch }) =>
    "document" in launch && launch.document?.startsWith("file:///") ? fileURLToPath(launch.document) : [],
  );
  const trusted = [...tlsFiles("ca"), ...documents, config.env.NODE_EXTRA_CA_CERTS || []].flat();
  const pluginFiles = config.plugins.flatMap(({ path }) => path ?? []);
  const userFiles = [USER_CONFIG, join(dirname(USER_CONFIG), ".env")];
  const hidden = [...new Set([...ownFiles, ...pluginFiles, ...tlsFiles("key"), ...userFiles])];
  const commands = Object.values(config.variables ?? {}).map(({ command }) => command);
  const guarded = [
    ...hidden.map((path): Guarded => [path, "one of the gateway's own files", true]),
    ...trusted.map((path): Guarded => [resolve(path), "which decides who gets a server's credentials"]),
    ...unsandboxedCode(servers, commands, config),
    ...(config.plugins.length > 0 ? pluginPackages(config.folder, pluginFiles) : []),
  ];
  /** Turns off each of `some` that has a `write` which `problemOf` objects to. Gives the rest. */
  const without = (some: typeof confined, problemOf: (writable: string) => string | undefined): typeof confined =>
    some.filter(({ server, write }) => {
      const problems = write.map((given) => problemOf(follow(given).real));
      const at = problems.findIndex(Boolean);
      if (at < 0) return true;
      const problem = source.say(["servers", server.name, "sandbox", "write", at], problems[at] ?? "");
      if (config.servers.includes(server))
        config.disabled.push({ name: server.name, problem, reason: "unsafe_sandbox" });
      config.servers = config.servers.filter((other) => other !== server);
      config.otherProjects = config.otherProjects.filter((other) => other !== server);
      return false;
    });

  const apart = without(confined, (writable) => guarded.map((one) => overlap(writable, one)).find(Boolean));
  // Whoever can redirect such a link chooses what a sandbox is given at its next start.
  const links = apart
    .flatMap(({ read, write }) => [...read, ...write])
    .flatMap((path) => follow(path).links.map((link) => [link.path, path] as const));
  const usable = without(apart, (writable) => {
    const link = links.find(([place]) => isInside(place, writable));
    return link && `holds ${link[0]}, a link on the way to ${link[1]}; name the link's target instead`;
  });
  // A server that was turned off for a link may have planted it.
  const untrusted = apart.flatMap(({ write }) => write);

  for (const { server, ...given } of usable) {
    const sandbox = { ...given, worksAtHome: entries.servers[server.name]?.cwd === undefined, hidden, untrusted };
    server.confinement = sandbox;
    // A running server keeps what it was given, so it restarts when there is more to hide.
    server.fingerprint = digest(server.fingerprint + JSON.stringify({ ...sandbox, untrusted: undefined }));
  }
}
