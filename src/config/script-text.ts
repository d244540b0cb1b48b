// Turns a script, as a model or a user writes it, into JavaScript with the same line numbers.
import { createRequire } from "node:module";
import { Script } from "node:vm";

/** The file name in a script's stack traces. */
export const SCRIPT_NAME = "script";

export class ScriptSyntaxError extends Error {
  readonly line: number;

  constructor(message: string, line: number) {
    super(message);
    this.line = line;
  }
}

const FENCE = /^(\s*)```[\w-]*[^\S\n]*(\n.*?)```\s*$/s;
const STARTS_AS_FUNCTION = /^(?:\s|\/\/[^\n]*\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*\(?\s*async\b/;

let sucrase: typeof import("sucrase") | undefined;

/** Loading a config is synchronous, and only one with scripts may pay for this. */
function loadParser(): typeof import("sucrase") {
  sucrase ??= createRequire(import.meta.url)("sucrase") as typeof import("sucrase"); // `require` is untyped.
  return sucrase;
}

function compile(body: string): string {
  try {
    const options = { disableESTransforms: true, keepUnusedImports: true };
    const { code } = loadParser().transform(`(async () => {${body}\n})`, { transforms: ["typescript"], ...options });
    // Sucrase lets some mistakes pass, such as a name that is declared twice. V8 only parses this; it never runs it.
    new Script(code, { filename: SCRIPT_NAME });
    return code;
  } catch (thrown) {
    const { message, stack, loc }: Error & { loc?: { line: number } } = Object(thrown);
    const line = loc?.line ?? Number(/^script:(\d+)/.exec(stack ?? "")?.[1] ?? 1);
    throw new ScriptSyntaxError(
      message.replace(/ \(\d+:\d+\)$/, ""),
      Math.min(line, body.trimEnd().split("\n").length),
    );
  }
}

/**
 * Gives the source of an async function that runs `text`: a function's body, or one async function, perhaps in a
 * fence. With `isExpression`, an expression's value is returned too. Throws a `ScriptSyntaxError`.
 */
export function toFunction(text: string, isExpression = false): string {
  const code = text.replace(/^\ufeff/, "").replace(FENCE, "$1$2");
  if (isExpression || STARTS_AS_FUNCTION.test(code)) {
    try {
      const expression = code.trimEnd().replace(/;$/, "");
      return compile(`return ((value) => typeof value === "function" ? value(args) : value)(${expression}\n)`);
    } catch {
      // It is a body after all, or its mistake is best told as a body's.
    }
  }
  return compile(code);
}
