// Rewrites each host's variables as ours.
import { basename, dirname, resolve, sep } from "node:path";
import { dig } from "../../protocol/json.ts";
import { escapeReferences, ownVariable, upperSnake, WORKSPACE } from "../editing/variable-text.ts";
import { fromHome } from "../folders.ts";
import type { HostEntry } from "../host-file.ts";

/** Continue's `${{ secrets.A }}`, the usual `${A}`, OpenCode's `{env:A}`, and Gemini CLI's `$A` and `%A%`. */
const REFERENCE = new RegExp(
  [
    /\$\{\{\s*\w+\.(?<templated>[\w.-]+)\s*\}\}/,
    /\$\{(?<braced>[^{}]+)\}/,
    /\{(?<prefixed>(?:env|file):[^{}]+)\}/,
    /\$(?<bare>[A-Za-z_]\w*)/,
    /^%(?<windows>[A-Za-z_]\w*)%(?=$|[\\/])/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** The variable for one of VS Code's prompts, with the prompt's default unless that is a password. */
function inputVariable({ name, root }: HostEntry, id: string): string {
  const inputs = [dig(root, "inputs"), dig(root, "mcp", "inputs")].flat();
  const input = inputs.find((item) => dig(item, "id") === id);
  const fallback = dig(input, "password") ? undefined : dig(input, "default");
  const hasFallback = typeof fallback === "string" && !/[{}]/.test(fallback);
  return `\${${ownVariable(name, id)}${hasFallback ? `:-${fallback}` : ""}}`;
}

/** Gives the function that rewrites one of this entry's strings. What the user must know is added to `notes`. */
export function referenceRewriter(entry: HostEntry, home: string, notes: Set<string>): (text: string) => string {
  const { dialect, scope } = entry;
  const workspace = scope.kind === "user" ? undefined : scope.folder;
  const places = new Map([
    ["userHome", home],
    ["pathSeparator", sep],
    ["/", sep],
    ["workspaceFolder", workspace],
    ["workspaceRoot", workspace],
    ["cwd", workspace],
    ["CLAUDE_PROJECT_DIR", workspace],
    ["workspaceFolderBasename", workspace && basename(workspace)],
  ]);
  // mcp-remote and shells fill in `${NAME}` themselves, from the entry's own `env`.
  const isServersOwn = (name: string): boolean => {
    const value = dig(entry.value, "env", name);
    return typeof value === "string" && !value.includes(`\${${name}`);
  };

  const rewrite = (whole: string, inside: string): string => {
    const place = places.get(inside);
    if (place !== undefined) return escapeReferences(place);
    if (places.has(inside) && inside !== "workspaceFolderBasename") return WORKSPACE;
    const [, kind, rest = ""] = /^(?:(env|file|input):(?!-))?(.*)$/s.exec(inside) ?? [];
    if (kind === "input") return inputVariable(entry, rest);
    if (kind === "file") return `\${file:${resolve(dirname(entry.file), fromHome(rest, home))}}`;
    if (kind === "env") return `\${${rest}}`;
    if (isServersOwn(inside)) return escapeReferences(whole);
    if (/^\w+(:-|$)/.test(inside) && !places.has(inside)) return `\${${inside}}`;
    if (!places.has(inside) && !/^(config|command|workspaceFolder):/.test(inside)) return escapeReferences(whole);
    notes.add(`only the host knows ${whole}, so it is now the variable ${upperSnake(inside)}`);
    return `\${${upperSnake(inside)}}`;
  };

  return (text) => {
    if (dialect.isLiteral) return escapeReferences(text);
    return text.replace(REFERENCE, (whole, templated, braced, prefixed, bare, windows) => {
      if (bare ?? windows) return dialect.hasBareVariables ? `\${${bare ?? windows}}` : whole;
      return templated ? `\${${templated.replace(/\W/g, "_")}}` : rewrite(whole, braced ?? prefixed);
    });
  };
}
