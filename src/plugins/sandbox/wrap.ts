// Turns a launch into one that runs inside the platform's sandbox program.

import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { isFolder } from "../../lib/paths.ts";
import { findProgram } from "../../lib/programs.ts";
import type { Env, ProcessLaunch } from "../../plugin.ts";
import type { Sandbox } from "./confine.ts";
import { follow } from "./paths.ts";
import { type Place, type Plan, planSandbox, sandboxFailure } from "./plan.ts";
import { bubblewrapArguments, seatbeltArguments } from "./platforms.ts";
import { watchMounts } from "./survey.ts";

const PROOF_MS = 30_000;
const GIT_MS = 2000;
/** Inherited variables that name places outside the sandbox, and so are left out. */
const OUTSIDE_VARIABLE = /^(XDG_|DOCKER_|DISPLAY$)/;
/** With a list of hosts, it is the gateway that goes through the proxy. */
const PROXY_VARIABLE = /^(HTTPS?|ALL)_PROXY$/i;
/** These variables load code into a program. `bwrap` itself runs unconfined, so they are set only inside it. */
const LOADER_VARIABLE = /^(LD_|DYLD_|GCONV_PATH$)/;

const PLATFORMS: Record<string, { program: string; argumentsFor(plan: Plan): string[] }> = {
  linux: { program: "bwrap", argumentsFor: bubblewrapArguments },
  darwin: { program: "sandbox-exec", argumentsFor: seatbeltArguments },
};

export interface Surroundings {
  /** The folder that holds the sandboxes' homes. */
  homes: string;
  gatewayEnv: Env;
  /** What every child process starts from. */
  inherited: Record<string, string>;
}

export interface Wrapped {
  launch: ProcessLaunch;
  /** Names a hidden or read-only path that has been replaced, and that the sandbox therefore does not cover. */
  uncovered(): string | undefined;
  /** Removes what was made for this one start. */
  close(): void;
}

export function requireProgram(name: string, env: Env): string {
  const program = findProgram(name, env.PATH, "/");
  if (!program) throw sandboxFailure(`${name} is not on PATH`);
  return program;
}

/** Throws unless the sandbox really hides a file. This runs before each start, so that a broken one fails closed. */
async function proveHiding(wrapper: string[], canary: string): Promise<void> {
  const [program = "", ...args] = wrapper;
  if (!existsSync(canary)) writeFileSync(canary, "No sandboxed server may see this file.\n");
  const look = ["/bin/sh", "-c", 'if true <"$1"; then echo seen; else echo hidden; fi 2>/dev/null', "sh", canary];
  const { stdout } = await promisify(execFile)(program, [...args, ...look], { env: {}, timeout: PROOF_MS }).catch(
    (error) => {
      throw sandboxFailure(String(error.stderr).trim() || `${program} ended with ${error.signal ?? error.code}`);
    },
  );
  if (stdout.trim() !== "hidden") throw sandboxFailure(`${program} does not hide files`);
}

/** The files that send every lookup to the gateway's resolver, each with the system's file that it replaces. */
function resolverFiles(homes: string): Plan["replaced"] {
  const files = {
    "resolv.conf": "nameserver 127.0.0.1\nsearch .\n",
    hosts: `127.0.0.1 localhost ${hostname()}\n`,
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
  };
  return Object.entries(files).flatMap(([name, text]) => {
    const file = join(homes, name);
    if (!existsSync(file) || readFileSync(file, "utf8") !== text) writeFileSync(file, text);
    const { real } = follow(join("/etc", name));
    return existsSync(real) ? [[file, real]] : [];
  });
}

/** Gives git in the sandbox the name and address that the user has for `folder`, and no other setting of theirs. */
async function copyGitAuthor(home: string, folder: string, env: Env): Promise<void> {
  const git = findProgram("git", env.PATH, "/");
  if (!git) return;
  const args = ["config", "--global", "--includes", "--null", "--get-regexp", "^user[.](name|email)$"];
  const cwd = isFolder(folder) ? folder : dirname(folder);
  const found = await promisify(execFile)(git, args, { cwd, env, timeout: GIT_MS }).catch(() => undefined);
  const lines = [...(found?.stdout ?? "").matchAll(/user\.(name|email)\n([^\0]*)/g)].map(
    ([, key, value]) => `\t${key} = ${JSON.stringify(value)}\n`,
  );
  if (lines.length === 0) return;
  const file = join(home, ".gitconfig");
  // The server may have left a link in its place, which a plain write would follow.
  rmSync(file, { force: true, recursive: true });
  writeFileSync(file, `[user]\n${lines.join("")}`, { flag: "wx" });
}

/** The launch that runs the server's program inside the sandbox's. Throws unless that has been seen to work. */
export async function wrap(launch: ProcessLaunch, sandbox: Sandbox, place: Surroundings & Place): Promise<Wrapped> {
  const platform = PLATFORMS[process.platform];
  if (!platform) throw sandboxFailure("there is one only on Linux and macOS");
  const program = requireProgram(platform.program, place.gatewayEnv);
  const hasList = Array.isArray(sandbox.network);
  const isLeftOut = (name: string): boolean => OUTSIDE_VARIABLE.test(name) || (hasList && PROXY_VARIABLE.test(name));
  const inherited = Object.fromEntries(Object.entries(place.inherited).filter(([name]) => !isLeftOut(name)));
  const plan = await planSandbox(launch, sandbox, { ...inherited, ...launch.env }, place);
  // The rules of macOS go by name, and so hold for a replacement.
  const uncovered = process.platform === "linux" ? watchMounts(plan, plan.write) : () => undefined;
  // The home's path is too long to hold a Unix socket, whose own may have 103 bytes.
  const temporary = process.platform === "darwin" ? mkdtempSync(join(follow("/tmp").real, "switchboard-")) : undefined;
  const close = (): void => void (temporary && rm(temporary, { recursive: true, force: true }).catch(() => {}));
  const args = platform.argumentsFor({ ...plan, temporary, replaced: hasList ? resolverFiles(place.homes) : [] });
  // Many mounts are slow to make, and the proof does not depend on these.
  const forProof = platform.argumentsFor({ ...plan, concealed: [], frozen: [] });
  const [written] = plan.write;
  await Promise.all([
    proveHiding([program, ...forProof], join(place.homes, "canary")),
    written && copyGitAuthor(plan.home, written, place.gatewayEnv),
  ]).catch((error) => {
    close();
    throw error;
  });

  const own = { HOME: plan.home, TMPDIR: temporary ?? "/tmp" };
  const all: Record<string, string> = { ...inherited, ...own, ...launch.env };
  // A package's programs find each other on PATH, as they do under npx and uvx.
  if (place.installed) all.PATH = [dirname(plan.program), all.PATH ?? []].flat().join(":");
  const variables = Object.entries(all);
  const setInside = variables.filter(([name]) => LOADER_VARIABLE.test(name)).map((pair) => pair.join("="));
  const env = Object.fromEntries(variables.filter(([name]) => !LOADER_VARIABLE.test(name)));
  const command = [...(setInside.length > 0 ? ["/usr/bin/env", ...setInside] : []), plan.program, ...plan.args];
  return {
    launch: { kind: "process", command: program, args: [...args, "--", ...command], env, cwd: plan.cwd },
    uncovered,
    close,
  };
}
