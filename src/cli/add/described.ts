// A server as the command line describes it.
import { escapeReferences } from "../../hosts/editing/variable-text.ts";
import type { ImportedServer } from "../../hosts/import/translate.ts";

export interface ServerOptions {
  env?: string[];
  header?: string[];
}

/** The error repeats nothing of what was given, which may be a secret. */
function pairs(given: string[] | undefined, pattern: RegExp, usage: string): Record<string, string> | undefined {
  const entries = given?.map((text) => {
    const [, name, value = ""] = pattern.exec(text) ?? [];
    if (name === undefined) throw new Error(usage);
    return [name, value];
  });
  return entries && Object.fromEntries(entries);
}

export const envOf = ({ env }: ServerOptions): Record<string, string> | undefined =>
  pairs(env, /^([^\s=]+)=(.*)$/s, "--env takes NAME=VALUE");

export const headersOf = ({ header }: ServerOptions): Record<string, string> | undefined =>
  pairs(header, /^([\w!#$%&'*+.^`|~-]+):\s*(.*?)\s*$/, '--header takes "Name: value", on one line');

export function describedServer(words: string[], options: ServerOptions, configFolder: string): ImportedServer {
  const [first = "", ...args] = words;
  const [env, headers] = [envOf(options), headersOf(options)];
  if (/^\w+:\/\//.test(first)) {
    if (args.length > 0) throw new Error("nothing may follow the URL; put a header in quotes after --header");
    if (env) throw new Error("--env is for a command; a URL takes --header");
    return { url: first, ...(headers && { headers }) };
  }
  // Without `--`, the command's own options could be taken for ours.
  if (first === "" || process.argv.at(-words.length - 1) !== "--")
    throw new Error(
      "give a URL that starts with https:// or http://, or a command after --: add NAME -- npx -y PACKAGE",
    );
  if (headers) throw new Error("--header is for a URL; a command takes --env");
  // It always gets a `cwd`: any word may be a relative path, and `npm start` depends on its folder too.
  const cwd = process.cwd() === configFolder ? undefined : escapeReferences(process.cwd());
  return { command: first, ...(args.length > 0 && { args }), ...(env && { env }), ...(cwd && { cwd }) };
}
