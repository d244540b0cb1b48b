// What a host's settings say about a server, outside the server's own entry.
import { existsSync, statSync } from "node:fs";
import type { Env } from "../../config/variables.ts";
import { isObject, type JsonObject } from "../../protocol/json.ts";
import { type HostEntry, parseAnySyntax } from "../host-file.ts";
import { readText } from "../text-file.ts";

export interface ToolRule {
  /** Globs on the server's own names for its tools. */
  tools: string[];
  action: "allow" | "deny" | "ask";
  /** The host does not ask before a read-only tool. */
  sparesReadOnly?: boolean;
}

export interface Policy {
  /** The setting that keeps the server from running. */
  off?: string;
  /** The only tools that it offers. */
  only?: string[];
  /** The first that matches a tool decides. */
  rules?: ToolRule[];
  /** A restriction that the gateway cannot express. */
  inexpressible?: string;
  /** The milliseconds that a call gets unless the entry says otherwise. */
  timeout?: number;
}

export interface PolicyReader {
  /** The policy under the user's settings, and those of `project` if there is one. */
  read(entry: HostEntry, env: Env, project?: string): Policy;
  /** The projects that the host has opened. */
  projects?(env: Env): string[];
  /** Whether the user has let the host run this entry of a project's file. Absent if the host keeps no record. */
  isApproved?(entry: HostEntry, env: Env): boolean;
}

const parsed = new Map<string, JsonObject>();

/** A file of settings, which is empty if it is missing. Claude Code's runs to megabytes, so each is parsed once. */
export function settingsIn(file: string): JsonObject {
  if (!existsSync(file)) return {};
  const stats = statSync(file, { bigint: true });
  const version = [file, stats.ino, stats.size, stats.mtimeNs].join();
  const value = parsed.get(version) ?? parseAnySyntax(readText(file) ?? "", file) ?? {};
  if (!isObject(value)) throw new Error(`${file}: expected a map of settings`);
  parsed.set(version, value);
  return value;
}

/** These files' settings, and then the entry's own file's if it is none of them. */
export const layers = (files: string[], { file, root }: HostEntry): unknown[] => [
  ...files.map(settingsIn),
  ...(files.includes(file) ? [] : [root]),
];
