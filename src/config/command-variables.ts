import { dig, type JsonObject } from "../protocol/json.ts";
import { type Outcome, runCommandSync, type VariableCommand } from "./run-command.ts";
import { type Env, expand } from "./variables.ts";
import { variableSchema } from "./variables-schema.ts";
import { isOfferedHere, workspaceFolder } from "./workspace.ts";
import type { Path } from "./yaml-file.ts";

export interface VariableOptions {
  /** Whether a server's values are needed. Default: if it is offered in this project. */
  isNeeded?(server: string): boolean;
  /** Stands in for running a command here and now. */
  run?(command: VariableCommand): Outcome;
}

export const commandKey = ({ words }: VariableCommand): string => JSON.stringify(words);

/** The config's `variables` during one load. A command may ask for a password, so it runs once, and only if needed. */
export class CommandVariables {
  /** By `commandKey`. */
  readonly outcomes = new Map<string, Outcome>();
  /** The servers that were left unfilled, as they are not needed. */
  readonly skipped = new Set<string>();
  #written: JsonObject;
  #env: Env;
  #folder: string;
  #options: VariableOptions;

  constructor(written: JsonObject, env: Env, folder: string, options: VariableOptions) {
    this.#written = written;
    this.#env = env;
    this.#folder = folder;
    this.#options = options;
  }

  has(name: string): boolean {
    return Object.hasOwn(Object(this.#written.variables), name);
  }

  /** The value for a reference at `path`, or nothing if no command gives this name. */
  lookUp = (name: string, [section, server]: Path): Outcome | undefined => {
    if (!this.has(name) || section === "variables") return undefined;
    if (section === "servers" && !this.#isNeeded(String(server))) return { problem: "it is not needed here" };
    const { value, problems } = this.#expand("variables", name);
    if (problems[0]) return { problem: `for its command, ${problems[0].message}` };
    const words = variableSchema.safeParse(value).data?.command;
    if (!words) return { problem: `variables.${name} needs a command, as a list` };
    const command = { words, cwd: this.#folder, env: this.#env };
    const outcome = this.outcomes.get(commandKey(command)) ?? (this.#options.run ?? runCommandSync)(command);
    this.outcomes.set(commandKey(command), outcome);
    return outcome;
  };

  #isNeeded(server: string): boolean {
    if (String(this.#expand("servers", server, "enabled").value) === "false") return false;
    const isNeeded =
      this.#options.isNeeded?.(server) ??
      isOfferedHere(this.#expand("servers", server, "projects").value, this.#folder, this.#env);
    if (!isNeeded) this.skipped.add(server);
    return isNeeded;
  }

  #expand(...path: string[]): ReturnType<typeof expand> {
    return expand(dig(this.#written, ...path), this.#env, this.#folder, () => workspaceFolder(this.#env));
  }
}
