// Rewrites the variables in a host's entry as ours.

import { basename, dirname, resolve, sep } from "node:path";
import { dig } from "../protocol/json.ts";
import { escapeReferences, ownVariable, upperSnake, WORKSPACE } from "./edit/variables.ts";
import { expandHome, gather, type HostEntry } from "./host.ts";

/** Our variable for a prompt of VS Code, `${input:ID}`. It keeps the prompt's default, unless that is a password. */
function inputVariable({ name, root }: HostEntry, id: string): string {
  const input = gather([root, dig(root, "mcp")], "inputs").find((item) => dig(item, "id") === id);
  const fallback = dig(input, "password") ? undefined : dig(input, "default");
  const hasFallback = typeof fallback === "string" && !/[{}]/.test(fallback);
  return `\${${ownVariable(name, id)}${hasFallback ? `:-${fallback}` : ""}}`;
}

/** How hosts refer to a variable. */
const HOST_REFERENCE = new RegExp(
  [
    /\$\{\{\s*\w+\.([\w.-]+)\s*\}\}/, // Continue's `${{ secrets.A }}`
    /\$\{([^{}]+)\}/, // The usual `${A}`
    /\{((?:env|file):[^{}]+)\}/, // OpenCode's `{env:A}`
    /\$([A-Za-z_]\w*)|^%([A-Za-z_]\w*)%(?=$|[\\/])/, // Gemini CLI's `$A` and `%A%`
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** Gives the function that rewrites one of this entry's strings. What the user must know is added to `notes`. */
export function referenceRewriter(entry: HostEntry, home: string, notes: Set<string>): (text: string) => string {
  const { host, scope } = entry;
  if (host.variables === "none") return escapeReferences;
  const workspace = scope.kind === "user" ? undefined : scope.folder;
  const places = new Map([
    ["userHome", home],
    ["pathSeparator", sep],
    ["/", sep],
    ["workspaceFolderBasename", workspace && basename(workspace)],
  ]);
  // mcp-remote and shells fill in `${NAME}` themselves, from the entry's own `env`.
  const isServersOwn = (name: string): boolean => {
    const value = dig(entry.value, "env", name);
    return typeof value === "string" && !value.includes(`\${${name}`);
  };

  const rewrite = (whole: string, inside: string): string => {
    if (/^(workspaceFolder|workspaceRoot|cwd|CLAUDE_PROJECT_DIR)$/.test(inside))
      return workspace === undefined ? WORKSPACE : escapeReferences(workspace);
    const place = places.get(inside);
    if (place !== undefined) return escapeReferences(place);
    const [, kind, rest = ""] = /^(?:(env|file|input):(?!-))?(.*)$/s.exec(inside) ?? [];
    if (kind === "input") return inputVariable(entry, rest);
    if (kind === "file") return `\${file:${resolve(dirname(entry.file), expandHome(rest, home))}}`;
    if (kind === "env") return `\${${rest}}`;
    if (isServersOwn(inside)) return escapeReferences(whole);
    if (/^\w+(:-|$)/.test(inside) && !places.has(inside)) return `\${${inside}}`;
    if (!places.has(inside) && !/^(config|command|workspaceFolder):/.test(inside)) return escapeReferences(whole);
    notes.add(`only the host knows ${whole}, so it is now the variable ${upperSnake(inside)}`);
    return `\${${upperSnake(inside)}}`;
  };

  return (text) =>
    text.replace(HOST_REFERENCE, (whole, templated, braced, prefixed, bare, windows) => {
      if (bare ?? windows) return host.variables === "bare" ? `\${${bare ?? windows}}` : whole;
      return templated ? `\${${templated.replace(/\W/g, "_")}}` : rewrite(whole, braced ?? prefixed);
    });
}
