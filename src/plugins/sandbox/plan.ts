// What one start of a sandboxed server may see, in real paths and for any platform.

import { existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve, sep } from "node:path";
import { isInside } from "../../lib/paths.ts";
import { findProgram, isFile } from "../../lib/programs.ts";
import type { ProcessLaunch } from "../../plugin.ts";
import { GatewayError } from "../../protocol/errors.ts";
import type { Sandbox } from "./confine.ts";
import { isPackage, neededPaths } from "./needed.ts";
import { follow, passesThrough, type Trail } from "./paths.ts";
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

const realPaths = (paths: string[]): string[] => paths.map((path) => follow(path).real);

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
  const untrusted = realPaths(sandbox.untrusted);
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
  const homes = realPaths([homedir(), env.HOME || homedir()]);
  const files = hasFileArguments ? args.map((one) => resolve(launch.cwd, one.replace(/^--[\w-]+=/, ""))) : [];
  const needed = neededPaths({ programs, files, path: env.PATH, homes, untrusted });
  const forNetwork = sandbox.network ? ["/etc/resolv.conf", ...CA_VARIABLES.flatMap((name) => env[name] || [])] : [];
  const system = [...SYSTEM_FOLDERS, ...(process.platform === "darwin" ? MAC_FOLDERS : []), ...forNetwork]
    .map((path) => resolve(path))
    .filter((path) => existsSync(path) && !passesThrough(path, untrusted));
  const read = [...system, ...needed, ...sandbox.read].map(follow);
  const write = sandbox.write.map(follow);
  const realHome = follow(home).real;
  const projects = realPaths(needed.filter(isPackage));
  const found = await survey(realPaths(sandbox.read), realPaths(sandbox.write), projects, sandbox.hide);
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
