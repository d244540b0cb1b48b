// All that a host forbids of a server. The gateway has one answer for all projects, so the strictest wins.
import { isDeepStrictEqual } from "node:util";
import type { Env } from "../../config/variables.ts";
import type { HostEntry } from "../host-file.ts";
import { claudeCode } from "./claude-code.ts";
import { codex } from "./codex.ts";
import { gemini } from "./gemini.ts";
import { openCode } from "./opencode.ts";
import type { PolicyReader } from "./policy.ts";
import { type Ask, allowedByBoth, flatten } from "./tool-rules.ts";
import { zed } from "./zed.ts";

const READERS: Record<string, PolicyReader> = { "claude-code": claudeCode, codex, gemini, opencode: openCode, zed };

export interface Restrictions {
  /** The setting that keeps the server from running. */
  off?: string;
  allow?: string[];
  deny: string[];
  asks: Ask[];
  timeout?: number;
  /** Why the gateway would allow more than the host does. The server must then be off there. */
  looser?: string;
  /** Why it would allow less. */
  stricter?: string;
  notes: string[];
}

/** The restrictions under the user's settings, and those of `project`. */
export function restrictionsIn(entry: HostEntry, env: Env, project: string | undefined): Restrictions {
  const { off, only, rules = [], inexpressible, timeout } = READERS[entry.dialect.id]?.read(entry, env, project) ?? {};
  const { allow, deny, asks, overruled } = flatten(rules);
  const stricter = overruled.length > 0 ? `\`deny\` can make no exception for ${overruled.join(", ")}` : undefined;
  return { off, allow: allowedByBoth(allow, only), deny, asks, timeout, looser: inexpressible, stricter, notes: [] };
}

export const hidesAll = ({ allow, deny }: Restrictions): boolean => allow?.length === 0 || deny.includes("*");

function addProject(all: Restrictions, project: string, there: Restrictions): void {
  if ((there.off && !all.off) || (hidesAll(there) && !hidesAll(all))) {
    all.looser ??= `${project} turns it off, and other projects do not`;
    return;
  }
  const allow = allowedByBoth(all.allow, there.allow);
  const deny = there.deny.filter((glob) => !all.deny.includes(glob));
  const asks = there.asks.filter((ask) => !all.asks.some((known) => isDeepStrictEqual(known, ask)));
  if (deny.length > 0 || asks.length > 0 || allow?.join() !== all.allow?.join())
    all.notes.push(`what ${project} restricts of its tools now holds in every project`);
  Object.assign(all, { allow, deny: [...all.deny, ...deny], asks: [...all.asks, ...asks] });
  all.timeout = Math.max(all.timeout ?? 0, there.timeout ?? 0) || undefined;
  all.looser ??= there.looser && `in ${project}, ${there.looser}`;
  all.stricter ??= there.stricter;
}

/** The restrictions of all projects where the host runs it. The host may have no record of the current folder. */
export function restrictionsOf(entry: HostEntry, env: Env): Restrictions {
  const { scope, dialect } = entry;
  const all = restrictionsIn(entry, env, scope.kind === "project" ? scope.folder : undefined);
  if (scope.kind !== "user") return all;
  for (const project of new Set([...(READERS[dialect.id]?.projects?.(env) ?? []), process.cwd()]))
    addProject(all, project, restrictionsIn(entry, env, project));
  return all;
}

/** Only a project's own file can have come from a stranger. */
export function isApproved(entry: HostEntry, env: Env): boolean {
  if (entry.isNamed || entry.scope.kind !== "project" || entry.path[0] === "projects") return true;
  return READERS[entry.dialect.id]?.isApproved?.(entry, env) ?? false;
}
