// Rewrites each host's variables as ours.
import { basename, dirname, resolve, sep } from "node:path";
import { dig } from "../protocol/json.ts";
import type { HostEntry } from "./host-file.ts";

const REFERENCE = new RegExp(
  [
    /\$\{\{\s*\w+\.(?<continued>[\w.-]+)\s*\}\}/,
    /\$\{(?<braced>[^{}]+)\}/,
    /\{(?<opened>(?:env|file):[^{}]+)\}/,
    /\$(?<bare>[A-Za-z_]\w*)/,
    /^%(?<windows>[A-Za-z_]\w*)%(?=$|[\\/])/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

export const WORKSPACE = "${workspaceFolder}";

const upperSnake = (text: string): string =>
  text
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/[^A-Za-z\d]+/g, "_")
    .replace(/^_|_$/g, "")
    .toUpperCase();

/** A variable that belongs to one server: many ask for an `API_KEY`, and each means its own. */
export function ownVariable(server: string, key: string): string {
  const [prefix, name] = [upperSnake(server) || "SERVER", upperSnake(key)];
  return (name.startsWith(`${prefix}_`) ? name : `${prefix}_${name}`).replace(/^\d/, "_$&");
}

/** Text that the gateway must not expand. */
export const escapeReferences = (text: string): string => text.replace(/\$\{[^{}]+\}/g, "$$$&");

/** The variable for one of VS Code's prompts, with the prompt's default unless that is a password. */
function inputVariable({ name, root }: HostEntry, id: string): string {
  const inputs = [dig(root, "inputs"), dig(root, "mcp", "inputs")].flat();
  const input = inputs.find((item) => dig(item, "id") === id);
  const fallback = dig(input, "password") ? undefined : dig(input, "default");
  const hasFallback = typeof fallback === "string" && !/[{}]/.test(fallback);
  return `\${${ownVariable(name, id)}${hasFallback ? `:-${fallback}` : ""}}`;
}

/** Gives the function that rewrites one of this entry's strings. What needs the user's eye goes to `notes`. */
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
    if (kind === "file")
      return `\${file:${resolve(
        dirname(entry.file),
        rest.replace(/^~(?=[\\/])/, () => home),
      )}}`;
    if (kind === "env") return `\${${rest}}`;
    if (isServersOwn(inside)) return escapeReferences(whole);
    if (/^\w+(:-|$)/.test(inside) && !places.has(inside)) return `\${${inside}}`;
    if (!places.has(inside) && !/^(config|command|workspaceFolder):/.test(inside)) return escapeReferences(whole);
    notes.add(`only the host knows ${whole}, so it is now the variable ${upperSnake(inside)}`);
    return `\${${upperSnake(inside)}}`;
  };

  return (text) => {
    if (dialect.isLiteral) return escapeReferences(text);
    return text.replace(REFERENCE, (whole, continued, braced, opened, bare, windows) => {
      if (bare ?? windows) return dialect.hasBareVariables ? `\${${bare ?? windows}}` : whole;
      return continued ? `\${${continued.replace(/\W/g, "_")}}` : rewrite(whole, braced ?? opened);
    });
  };
}

/** The names of the variables that a config's text refers to. */
export const variablesIn = (text: string): string[] => [
  ...new Set(text.match(/(?<=\$\{(?:env:)?)(?<!\$\$\{(?:env:)?)\w+(?=\}|:-)/g)),
];
