// What the MCP registry's API (v0.1) says of a server, and the inputs that it asks for. All of it is a stranger's text.

import { z } from "zod";
import { ownVariable } from "../hosts/edit/variables.ts";
import type { Texts } from "../hosts/host.ts";

const text = z.string().nullish();
const list = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> =>
  z.preprocess((value) => value ?? [], z.array(item));

const inputSchema = z.object({
  description: text,
  isRequired: z.boolean().nullish(),
  isSecret: z.boolean().nullish(),
  format: text,
  /** A fixed value, but for the `{variables}` in it. */
  value: text,
  default: text,
  choices: list(z.string()),
});
const variables = z.record(z.string(), inputSchema).nullish();
const namedInput = inputSchema.extend({ name: z.string(), variables });
const argumentSchema = inputSchema.extend({ type: text, name: text, valueHint: text, variables });

const packageSchema = z.object({
  registryType: z.string(),
  registryBaseUrl: text,
  identifier: z.string(),
  version: text,
  transport: z.object({ type: z.string() }).nullish(),
  runtimeArguments: list(argumentSchema),
  packageArguments: list(argumentSchema),
  environmentVariables: list(namedInput),
});

const remoteSchema = z.object({ type: z.string(), url: z.string(), headers: list(namedInput), variables });

export const entrySchema = z
  .object({
    server: z.object({
      name: z.string(),
      description: text,
      version: z.string(),
      repository: z.object({ url: text }).nullish(),
      packages: list(packageSchema),
      remotes: list(remoteSchema),
    }),
    _meta: z.object({ "io.modelcontextprotocol.registry/official": z.object({ status: text }).nullish() }).nullish(),
  })
  .transform(({ server, _meta }) => ({
    ...server,
    status: _meta?.["io.modelcontextprotocol.registry/official"]?.status,
  }));

export type RegistryEntry = z.output<typeof entrySchema>;
export type Package = z.output<typeof packageSchema>;
export type Remote = z.output<typeof remoteSchema>;
export type Argument = z.output<typeof argumentSchema>;
export type Input = z.output<typeof inputSchema> & { variables?: z.output<typeof variables> };

/** One value that an entry asks of the user, and the variable of its own that holds it. */
export interface Asked {
  /** The entry's name for it. */
  key: string;
  variable: string;
  input: Input;
  /** What the user gave. */
  value?: string;
}

/** The entry's own text, and the values that it asks for. */
type Piece = string | Omit<Asked, "variable">;

/** Without this prefix, an entry called `github` could ask for `TOKEN`, and get the user's GITHUB_TOKEN. */
export const VARIABLE_PREFIX = "MCP_";
export const HOLDS_REFERENCE = "it holds ${…}, which would be filled with one of your own variables";

export const ON = /^(true|yes|on|1)$/i;
const OFF = /^(false|no|off|0)$/i;

/** Turns an entry's inputs into a config's text. */
export class Inputs {
  readonly asked: Asked[] = [];
  /** The keys of the optional inputs that were left out. */
  readonly omitted: string[] = [];
  #server: string;
  #given: Map<string, string>;
  #usedKeys = new Set<string>();
  #isTaken: (variable: string) => boolean;

  /** `given` has the user's values by key. A stranger's server must not get a variable that `isTaken`. */
  constructor(server: string, given: Texts, isTaken: (variable: string) => boolean) {
    this.#server = server;
    this.#given = new Map(Object.entries(given));
    this.#isTaken = isTaken;
  }

  /** The values that the user gave and the entry did not ask for. */
  get unused(): Texts {
    return Object.fromEntries([...this.#given].filter(([key]) => !this.#usedKeys.has(key)));
  }

  /** The text for an input, or nothing if it is optional and has no value. */
  fill(key: string, input: Input): string | undefined {
    const pieces = input.value && !this.#given.has(key) ? this.#split(input.value, input) : [this.#ask(key, input)];
    const asks = pieces.filter((piece) => typeof piece !== "string");
    const lacking = asks.filter((ask) => ask.value === undefined && !ask.input.default);
    if (lacking.length > 0 && !input.isRequired && !lacking.some((ask) => ask.input.isRequired)) {
      this.omitted.push(...lacking.map((ask) => ask.key));
      return undefined;
    }
    // Pieces that are harmless apart could make a reference together, or escape one of ours.
    const outline = pieces.map((piece) => (typeof piece === "string" ? piece : "{}")).join("");
    if (outline.includes("${")) throw new Error(HOLDS_REFERENCE);
    return pieces.map((piece) => (typeof piece === "string" ? piece : this.#reference(piece))).join("");
  }

  /** Whether a boolean input is on. Gives nothing if it is optional and has no value. */
  isOn(key: string, input: Input): boolean | undefined {
    const variable = /^\{([\w.-]+)\}$/.exec(input.value ?? "")?.[1];
    if (variable && !this.#given.has(key)) return this.isOn(variable, input.variables?.[variable] ?? { choices: [] });
    this.#usedKeys.add(key);
    const given = this.#given.get(key);
    if (given !== undefined && !ON.test(given) && !OFF.test(given)) throw new Error(`${key} takes true or false`);
    if (given === undefined && !input.value && !input.isRequired) this.omitted.push(key);
    const value = given ?? (input.value || input.default);
    return value ? ON.test(value) : input.isRequired || undefined;
  }

  #ask(key: string, input: Input): Piece {
    return { key, input, value: this.#given.get(key) };
  }

  #split(template: string, { variables, isSecret, isRequired, description }: Input): Piece[] {
    return template.split(/\{([\w.-]+)\}/).map((part, at) => {
      if (at % 2 === 0) return part;
      const declared = variables && Object.hasOwn(variables, part) ? variables[part] : undefined;
      // Many entries write `Bearer {token}` and declare nothing.
      const input = declared ?? (isSecret ? { isSecret, isRequired, description, choices: [] } : undefined);
      return input ? input.value || this.#ask(part, input) : `{${part}}`;
    });
  }

  #reference(ask: Omit<Asked, "variable">): string {
    this.#usedKeys.add(ask.key);
    // The user's own reference is the way to hand over a variable on purpose.
    if (ask.value?.includes("${")) return ask.value;
    const { variable } = this.asked.find(({ key }) => key === ask.key) ?? this.#add(ask);
    const fallback = ask.input.default;
    // A reference's default can hold only one level of braces.
    const hasDefault = fallback && ask.value === undefined && /^([^{}]|\{[^{}]*\})*$/.test(fallback);
    return `\${${variable}${hasDefault ? `:-${fallback}` : ""}}`;
  }

  #add(ask: Omit<Asked, "variable">): Asked {
    const wanted = VARIABLE_PREFIX + ownVariable(this.#server, ask.key);
    let variable = wanted;
    for (let n = 2; this.#isTaken(variable) || this.asked.some((one) => one.variable === variable); n++)
      variable = `${wanted}_${n}`;
    const asked = { ...ask, variable };
    this.asked.push(asked);
    return asked;
  }
}

/** The words of a name that tell it from other servers' names. */
export const tellingWords = (name: string): string[] =>
  name.split(/[^a-z\d]+/i).filter((word) => !/^(mcp|server|remote|api|app|www|)$/i.test(word));

/** What to call a server. Many are named like `com.stripe/mcp`, where only the publisher's part says which it is. */
export function shortName(id: string): string {
  const [publisher = "", name = ""] = id.split("/");
  return [...publisher.split("."), name].findLast((part) => tellingWords(part).length > 0) ?? name;
}
