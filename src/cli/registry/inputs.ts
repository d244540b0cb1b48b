import { ownVariable } from "../../hosts/editing/variable-text.ts";
import type { Input } from "./schema.ts";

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
  constructor(server: string, given: Record<string, string>, isTaken: (variable: string) => boolean) {
    this.#server = server;
    this.#given = new Map(Object.entries(given));
    this.#isTaken = isTaken;
  }

  /** The values that the user gave and the entry did not ask for. */
  get unused(): Record<string, string> {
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
    if (!fallback || ask.value !== undefined) return `\${${variable}}`;
    // A reference's default can hold one level of braces, as JSON's object has.
    if (!/^([^{}]|\{[^{}]*\})*$/.test(fallback)) return `\${${variable}}`;
    return `\${${variable}:-${fallback}}`;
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
