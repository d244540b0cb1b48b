// What one start of a sandboxed server may see, in real paths and for any platform.

import { closeSync, existsSync, mkdirSync, openSync, readFileSync, readSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve, sep } from "node:path";
import { isInside } from "../../lib/paths.ts";
import { findProgram, isFile } from "../../lib/programs.ts";
import type { ProcessLaunch } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Sandbox } from "./index.ts";
import { ancestors, follow, passesThrough, placesOf, type Trail } from "./paths.ts";
import { type Survey, survey } from "./survey.ts";

const SYSTEM_FOLDERS = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store"];
/** Shown only on macOS. On Linux, a folder of such a name could hold someone's data. */
const MAC_FOLDERS = [
  "/System/Library",
  "/Library/Frameworks",
  "/Library/Developer",
  "/opt/homebrew",
  "/private/var/db/timezone",
];
const CA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/** A package that was fetched for a server. */
export interface Installed {
  command: string[];
  /** The real path of the folder that holds it, which the server may only read. */
  folder: string;
}

export interface Place {
  home: string;
  /** Runs instead of the launch's command. */
  installed?: Installed;
  /** The programs that it needs beside the launch's command. */
  runtimes?: string[];
  /** False if no argument names a file, even if one of that name lies beside the config. */
  hasFileArguments?: boolean;
}

export interface Plan extends Survey {
  program: string;
  args: string[];
  cwd: string;
  home: string;
  /** On macOS, which cannot mount a private `/tmp`: the folder that takes its place. */
  temporary?: string;
  read: string[];
  write: string[];
  /** The links that lead to those paths. */
  links: Trail["links"];
  /** The gateway's own files, which stay hidden even inside `read`. */
  hidden: string[];
  /** The folder of its fetched package, if it has one. */
  packages: string[];
  /** Files of ours, each with the path that it is shown at. */
  replaced: [file: string, shownAt: string][];
  /** Whether it keeps the network that it is started in. With a list of hosts, that is a namespace of ours. */
  network: boolean;
}

export const sandboxFailure = (why: string): GatewayError =>
  new GatewayError("unavailable", `it was not started, as its sandbox cannot be made: ${why}`, {
    reason: "no_sandbox",
    delivery: "unsent",
  });

/** Makes an argument absolute if it names a file in the config's folder, as the server will start in its home. */
function madeAbsolute(argument: string, folder: string): string {
  const [, flag = "", given = ""] = /^(--[\w-]+=)?(.*)$/s.exec(argument) ?? [];
  const path = resolve(folder, given);
  return isFile(path) || (/^\.\.?\/./.test(given) && existsSync(path)) ? flag + path : argument;
}

/** A file's real path, and the links to the file itself: an editor may replace one of those with a real file. */
function placesToHide(path: string): string[] {
  const { real, links } = follow(path);
  return [real, ...links.map((link) => link.path).filter((link) => follow(link).real === real)];
}

export async function planSandbox(
  launch: ProcessLaunch,
  sandbox: Sandbox,
  env: Record<string, string>,
  { home, installed, runtimes = [], hasFileArguments = true }: Place,
): Promise<Plan> {
  const untrusted = sandbox.untrusted.map((path) => follow(path).real);
  // A link in a folder that a server can write to may lead anywhere, and may be newer than the config's check.
  const planted = [...sandbox.read, ...sandbox.write]
    .flatMap((path) => follow(path).links)
    .find(({ path }) => untrusted.some((folder) => isInside(path, folder)));
  if (planted) throw sandboxFailure(`${planted.path} is a link in a folder that a sandboxed server may change`);
  const missing = sandbox.read.find((path) => !existsSync(path));
  if (missing) throw sandboxFailure(`${missing}, in sandbox.read, does not exist`);
  const program = findProgram(launch.command, env.PATH, launch.cwd);
  if (!program || !existsSync(program)) {
    throw new GatewayError("unavailable", `command not found: ${launch.command}`, {
      reason: "command_not_found",
      delivery: "unsent",
    });
  }
  mkdirSync(home, { recursive: true, mode: 0o700 });
  for (const path of sandbox.write) if (!existsSync(path)) mkdirSync(path, { recursive: true });

  const [started = program, ...given] = installed?.command ?? [program, ...launch.args];
  const args = sandbox.worksAtHome && hasFileArguments ? given.map((one) => madeAbsolute(one, launch.cwd)) : given;
  const programs = [
    program,
    ...runtimes.flatMap((name) => findProgram(name, `${dirname(program)}:${env.PATH}`, sep) ?? []),
  ];
  const homes = [homedir(), env.HOME || homedir()].map((path) => follow(path).real);
  const needed = neededPaths({
    programs,
    args: hasFileArguments ? args : [],
    cwd: launch.cwd,
    path: env.PATH,
    homes,
    untrusted,
  });
  const forNetwork = sandbox.network ? ["/etc/resolv.conf", ...CA_VARIABLES.flatMap((name) => env[name] || [])] : [];
  const system = [...SYSTEM_FOLDERS, ...(process.platform === "darwin" ? MAC_FOLDERS : []), ...forNetwork]
    .map((path) => resolve(path))
    .filter((path) => existsSync(path) && !passesThrough(path, untrusted));
  const read = [...system, ...needed, ...sandbox.read].map(follow);
  const write = sandbox.write.map(follow);
  const realHome = follow(home).real;
  const real = (paths: string[]): string[] => paths.map((path) => follow(path).real);
  const projects = needed.filter(isPackage);
  const found = await survey(real(sandbox.read), real(sandbox.write), real(projects), sandbox.hide);
  // On macOS a rule can name the link itself.
  if (process.platform === "darwin") found.frozen.push(...found.looseLinks.map(([link]) => link));
  else if (found.looseLinks[0]) {
    const [link, target] = found.looseLinks[0];
    throw sandboxFailure(
      `${link} is a link to what git or a host runs, and the server could replace it; put a copy in its place, or add ${target} to sandbox.write to allow that`,
    );
  }
  return {
    ...found,
    program: started,
    args,
    cwd: sandbox.worksAtHome ? realHome : follow(launch.cwd).real,
    home: realHome,
    read: read.map(({ real }) => real),
    write: write.map(({ real }) => real),
    links: [...read, ...write].flatMap(({ links }) => links),
    hidden: sandbox.hidden.flatMap(placesToHide),
    packages: installed ? [installed.folder] : [],
    replaced: [],
    network: sandbox.network !== false,
  };
}

// What a program needs to see in order to start

const PACKAGE_FILES = ["package.json", "pyproject.toml", "setup.py", "requirements.txt", "deno.json", "Gemfile"];
/**
 * The parts of a runtime's installation to show, by the name of the folder that its program lies in. The whole is not
 * shown, as one such as `~/.cargo` also holds credentials.
 */
const RUNTIME_PARTS = new Map([
  ["bin", ["bin", "lib", "lib64", "libexec", "include", "conf", "ssl", "pyvenv.cfg"]],
  ["shims", ["shims", "bin", "libexec", "plugins", "pyenv.d", "version", "versions"]],
]);

const isPackage = (folder: string): boolean => PACKAGE_FILES.some((name) => existsSync(join(folder, name)));

interface Command {
  programs: string[];
  args: string[];
  cwd: string;
  path: string | undefined;
  /** The real paths of the user's homes. Neither they nor a folder above them is ever shown. */
  homes: string[];
  /** The real paths that sandboxed servers may write to. */
  untrusted: string[];
}

/** The programs that a script's first line names. */
function interpreters(script: string): string[] {
  const start = Buffer.alloc(256);
  const descriptor = openSync(script, "r");
  try {
    const [, line = ""] = /^#!(.*)/.exec(start.toString("utf8", 0, readSync(descriptor, start))) ?? [];
    const [first = "", ...rest] = line.trim().split(/\s+/);
    return basename(first) === "env" ? rest.filter((word) => !/^-|=/.test(word)).slice(0, 1) : [first].filter(Boolean);
  } finally {
    closeSync(descriptor);
  }
}

/** The command's runtime, and the packages that it and the files among its arguments belong to. */
function neededPaths({ programs, args, cwd, path, homes, untrusted }: Command): string[] {
  const needed = new Set<string>();
  const holdsNoHome = (folder: string): boolean => !homes.some((home) => isInside(home, folder));

  const addPackage = (file: string): void => {
    const folders = ancestors(file).filter(holdsNoHome);
    // An installed package's dependencies lie beside it, and a project's may lie in any folder above.
    const installed = folders.findLast((folder) => basename(folder) === "node_modules");
    const root = installed ?? folders.find(isPackage);
    const dependencies = installed ? [] : folders.map((folder) => join(folder, "node_modules"));
    for (const found of [root ?? file, ...dependencies]) needed.add(found);
  };

  const addRuntime = (place: string): void => {
    const prefix = dirname(dirname(place));
    const parts = RUNTIME_PARTS.get(basename(dirname(place)));
    if (!parts || !holdsNoHome(prefix)) return;
    for (const part of parts) needed.add(join(prefix, part));
    // A virtual environment need not link to the Python whose library it uses.
    const settings = join(prefix, "pyvenv.cfg");
    if (!isFile(settings) || passesThrough(settings, untrusted)) return;
    const [, base] = /^home *= *(\/.*?)\s*$/m.exec(readFileSync(settings, "utf8")) ?? [];
    if (base) add(join(base, "python3"), true);
  };

  const add = (file: string | undefined, isProgram: boolean): void => {
    if (!file || needed.has(file) || !isFile(file)) return;
    // A server that can change this file could make it a link to a secret, or name one in its `#!` line.
    if (passesThrough(file, untrusted)) return;
    const trail = follow(file);
    needed.add(file);
    // A runtime's binary belongs to no package. nvm's lies below a `package.json`, which would show all of `~/.nvm`.
    const isInstalledRuntime = isProgram && basename(dirname(trail.real)) === "bin" && interpreters(file).length === 0;
    if (!isInstalledRuntime) addPackage(trail.real);
    if (!isProgram) return;
    placesOf(trail).forEach(addRuntime);
    for (const name of interpreters(file)) add(findProgram(name, path, sep), true);
  };

  for (const program of programs) add(program, true);
  for (const argument of args) add(resolve(cwd, argument.replace(/^--[\w-]+=/, "")), false);
  return [...needed].filter(
    (one) => existsSync(one) && !passesThrough(one, untrusted) && holdsNoHome(follow(one).real),
  );
}
