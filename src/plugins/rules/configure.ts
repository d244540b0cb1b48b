// Settles the rules and the fixed arguments while a config is loaded.

import { basename } from "node:path";
import type { Config, Loading, Mistake, ServerSettings, YamlFile } from "../../plugin.ts";
import { messageOf } from "../../protocol/errors.ts";
import { exactJson } from "../../protocol/json.ts";
import { compileCondition } from "./conditions.ts";
import { labelsIn } from "./labels.ts";

export type Rule = Config["rules"][number] & {
  /** The file's name and the line, which `configure` adds. Hosts are told this, so the folder is left out. */
  where?: string;
  /** The labels of the servers that are turned off or belong to another project, which its condition may name too. */
  idleLabels?: string[];
};

/** A comment, or a string as far as it goes. The last group is the closing quote, and is empty if the text ends first. */
const COMMENT_OR_STRING = /\/\/.*|[rR]("""|'''|"|')[\s\S]*?(\1|$)|("""|'''|"|')(?:\\[\s\S]|[^\\])*?(\3|\\?$)/g;

/** Keeps a variable's text as it is inside a string, though it has backslashes or quotes. Elsewhere it is code. */
export function escapeInCondition(before: string, text: string): string {
  const [, rawQuote, rawEnd, quote, end] = [...before.matchAll(COMMENT_OR_STRING)].at(-1) ?? [];
  if (rawQuote && !rawEnd && text.includes(rawQuote))
    throw new Error("holds a quote, which would end the raw string; take away the r before it");
  return quote && end !== quote ? JSON.stringify(text).slice(1, -1).replaceAll("'", "\\'") : text;
}

/** Replaces the value of each fixed argument with its JSON text. */
function encodeFixed({ name, tools }: ServerSettings, source: YamlFile): void {
  // One by one, as some may be from the user's file and others from a project's.
  for (const [id, { arguments: fixed = {} }] of Object.entries(tools))
    for (const [key, item] of Object.entries(fixed))
      fixed[key] = exactJson(source.withTypes(["servers", name, "tools", id, "arguments", key], item));
}

/** Gives each rule its line. Refuses a condition that does not compile, and an approver who would never be asked. */
export function configure(config: Config, source: YamlFile, { servers, entries }: Loading): void {
  for (const server of servers) encodeFixed(server, source);
  const { rules } = config;
  const mistakes: Mistake[] = [];
  for (const [at, { when, action, approver }] of rules.entries()) {
    if (approver && action !== "ask") mistakes.push({ path: ["rules", at, "approver"], message: "needs action: ask" });
    try {
      if (when !== undefined) compileCondition(when);
    } catch (error) {
      mistakes.push({ path: ["rules", at, "when"], message: messageOf(error).replace(/^<input>:/, "at ") });
    }
  }
  source.failIfAny(mistakes);
  const active = new Set(config.servers.map(({ name }) => name));
  const idleLabels = Object.entries(entries.servers).flatMap(([name, entry]) =>
    active.has(name) ? [] : labelsIn(entry),
  );
  config.rules = rules.map((rule, at) => ({ ...rule, idleLabels, where: basename(source.where(["rules", at])) }));
}
