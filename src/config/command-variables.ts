// The config's `variables`, whose values come from commands.

import type { SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";
import spawn from "cross-spawn";
import { findProgram, isProgram } from "../lib/programs.ts";
import { tethered } from "../lib/watchdog.ts";
import { dig, type JsonObject } from "../protocol/json.ts";
import { type Env, type Expansion, expand, isOfferedHere, workspaceFolder } from "./variables.ts";
import type { Path } from "./yaml-file.ts";

export interface VariableOptions {
  /** Whether a server's values are needed. Default: if it is offered in this project. */
  isNeeded?(server: string): boolean;
  /** Set if no server will be started and nobody let in, so that any text will do for a secret. */
  needsNoSecrets?: boolean;
  /** Stands in for running a command here and now. */
  run?(command: VariableCommand): Outcome;
}

export const commandKey = ({ words }: VariableCommand): string => JSON.stringify(words);

interface CommandVariables {
  /** What each command gave, by its `commandKey`. */
  outcomes: Map<string, Outcome>;
  /** The servers that were left unfilled, as they are not needed. */
  skipped: Set<string>;
  /** The value for a reference at `path`, or nothing if no command gives this name. */
  lookUp(name: string, path: Path): Outcome | undefined;
}

const isCommand = (words: unknown): words is unknown[] =>
  Array.isArray(words) && words.length > 0 && words[0] !== "" && words.every((word) => typeof word !== "object");

/** The config's `variables` during one load. A command may ask for a password, so it runs once, and only if needed. */
export function forConfig(written: JsonObject, env: Env, folder: string, options: VariableOptions): CommandVariables {
  const outcomes = new Map<string, Outcome>();
  const skipped = new Set<string>();
  const expandAt = (...path: string[]): Expansion =>
    expand(dig(written, ...path), env, folder, { workspace: () => workspaceFolder(env) });

  function isNeeded(server: string): boolean {
    if (String(expandAt("servers", server, "enabled").value) === "false") return false;
    if (options.isNeeded?.(server) ?? isOfferedHere(expandAt("servers", server, "projects").value, folder, env))
      return true;
    skipped.add(server);
    return false;
  }

  function lookUp(name: string, [section, server]: Path): Outcome | undefined {
    if (dig(written, "variables", name) === undefined || section === "variables") return undefined;
    if (section === "servers" && !isNeeded(String(server))) return { problem: "it is not needed here" };
    const { value: words, problems } = expandAt("variables", name, "command");
    if (problems[0]) return { problem: `for its command, ${problems[0].message}` };
    if (!isCommand(words)) return { problem: `variables.${name} needs a command, as a list` };
    const command = { words: words.map(String), cwd: folder, env };
    const outcome = outcomes.get(commandKey(command)) ?? (options.run ?? runCommandSync)(command);
    outcomes.set(commandKey(command), outcome);
    return outcome;
  }

  return { outcomes, skipped, lookUp };
}

export interface VariableCommand {
  words: string[];
  cwd: string;
  env: Env;
}

export type Outcome = { text: string } | { problem: string };

interface Ending {
  error?: NodeJS.ErrnoException | null;
  status: number | null;
  signal: string | null;
  stdout: string | null;
  stderr: string | null;
}

const TIMEOUT_MS = 60_000;
const MAX_BYTES = 2 ** 20;
const FAILURES: Record<string, string> = {
  ENOENT: "was not found",
  EACCES: "is not executable",
  ETIMEDOUT: `did not end within ${TIMEOUT_MS / 1000} s`,
  ENOBUFS: "printed more than 1MB",
};

/** A problem quotes the last line of stderr, and nothing of stdout, which may hold the secret. */
function outcomeOf({ words: [program] }: VariableCommand, { error, status, signal, stdout, stderr }: Ending): Outcome {
  const text = stdout?.trim() ?? "";
  if (!error && status === 0 && text !== "") return { text };
  const ending = signal ? `was ended by ${signal}` : status === 0 ? "printed nothing" : `exited with code ${status}`;
  const why = error ? (FAILURES[error.code ?? ""] ?? `cannot be run (${error.code})`) : ending;
  const last =
    stripVTControlCharacters(stderr ?? "")
      .trim()
      .split(/\r?\n/)
      .at(-1) ?? "";
  const said = (text ? last.replaceAll(text, "***") : last).slice(0, 300);
  return { problem: `its command ${program} ${why}${said && `: ${said}`}` };
}

/** Makes the command end with the gateway, which a host may kill while it waits for a password. */
function commandLine({ words, cwd, env }: VariableCommand): string[] {
  const file = process.platform !== "win32" && findProgram(words[0] ?? "", env.PATH, cwd);
  // A missing program is left for `spawn` to report.
  return file && isProgram(file) ? tethered(words) : words;
}

/** A command gets no stdin, because the gateway's may carry a host's messages. */
const spawnOptions = ({ cwd, env }: VariableCommand): SpawnOptions => ({
  cwd,
  env,
  stdio: ["ignore", "pipe", "pipe"],
  windowsHide: true,
});

export function runCommandSync(command: VariableCommand): Outcome {
  const [program = "", ...args] = commandLine(command);
  const limits = { timeout: TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer: MAX_BYTES } as const;
  return outcomeOf(command, spawn.sync(program, args, { ...spawnOptions(command), ...limits, encoding: "utf8" }));
}

/** For a gateway that is serving, whose calls must not wait for a password prompt. */
export async function runCommand(command: VariableCommand): Promise<Outcome> {
  const [program = "", ...args] = commandLine(command);
  const child = spawn(program, args, spawnOptions(command));
  const giveUp = (code: string): boolean => child.emit("error", Object.assign(new Error(code), { code }));
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (text: string) => {
      printed[name] += text;
      if (printed[name].length > MAX_BYTES) giveUp("ENOBUFS");
    });
  }
  const timer = setTimeout(() => giveUp("ETIMEDOUT"), TIMEOUT_MS);
  const kill = (): boolean => child.kill("SIGKILL");
  process.on("exit", kill);
  child.on("error", () => {});
  const ending = await once(child, "close").then(
    ([status, signal]) => ({ status, signal }),
    (error) => ({ error, status: null, signal: null }),
  );
  clearTimeout(timer);
  process.off("exit", kill);
  kill();
  for (const stream of [child.stdout, child.stderr]) stream?.destroy();
  return outcomeOf(command, { ...ending, ...printed });
}
