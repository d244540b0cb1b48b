import { dig, type JsonObject } from "../protocol/json.ts";
import { type Outcome, runCommandSync, type VariableCommand } from "./run-command.ts";
import { type Env, type Expansion, expand } from "./variables.ts";
import { isOfferedHere, workspaceFolder } from "./workspace.ts";
import type { Path } from "./yaml-file.ts";

export interface VariableOptions {
  /** Whether a server's values are needed. Default: if it is offered in this project. */
  isNeeded?(server: string): boolean;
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
    expand(dig(written, ...path), env, folder, () => workspaceFolder(env));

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
