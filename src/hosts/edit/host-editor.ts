// Changes a host's config, and keeps the entries that were taken out of it.

import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Env } from "../../config/variables.ts";
import { stateFolder } from "../../lib/paths.ts";
import { digest } from "../../protocol/digest.ts";
import { dig, isObject, type JsonObject } from "../../protocol/json.ts";
import { jsonFile } from "../../store/files.ts";
import type { HostConfig } from "../hosts.ts";
import { addItem, jsonc, removeItem } from "./jsonc.ts";
import { backUp, backupFolder, OWNER_ONLY, readText, writePrivate, writeText } from "./text-file.ts";
import { toml } from "./toml.ts";

const entrySchema = z.object({ path: z.array(z.string()), name: z.string(), text: z.string() });
const grantSchema = z.object({
  file: z.string(),
  path: z.array(z.string()),
  value: z.unknown(),
  isItem: z.boolean().optional(),
});
const setAsideFormat = jsonFile(
  z.object({
    hostFile: z.string().optional(),
    entries: z.array(entrySchema),
    grants: z.array(grantSchema).default([]),
  }),
  1,
);

/** A standing approval that `connect` adds to a host's JSON: the `value` at `path`, or an item of the list there. */
export type Grant = z.output<typeof grantSchema>;

/** What `disconnect` must undo. */
interface SetAside {
  entries: EntryText[];
  grants: Grant[];
}

/** A server as the text of a host's file, with any comments inside it. */
export type EntryText = z.output<typeof entrySchema>;

/** Reads one kind of file, and edits it without touching the rest of its text. `path` leads to a map of servers. */
export interface Syntax {
  /** Its errors start with `FILE:LINE` and quote nothing, as the file holds secrets. */
  parse(text: string, file: string): unknown;
  /** Gives an entry as text for `add`, in the style of `text`. */
  print(text: string, path: string[], name: string, entry: JsonObject): string;
  add(text: string, path: string[], entry: string): string;
  remove(text: string, path: string[], name: string): { text: string; entry: string };
}

/** `value` without what is at `path`, and without the maps on the way that hold nothing else. */
function without(value: unknown, [key = "", ...rest]: string[]): JsonObject {
  const { [key]: inner, ...others } = isObject(value) ? value : {};
  const left = rest.length > 0 ? without(inner, rest) : {};
  return Object.keys(left).length > 0 ? { ...others, [key]: left } : others;
}

/** A host's config while it is being changed. Each edit is read back, and must have changed only its own entry. */
export class HostEditor {
  readonly file: string;
  /** The parsed text. */
  root: unknown;
  #syntax: Syntax;
  #original: string | undefined;
  #text: string;

  constructor({ file, key }: Pick<HostConfig, "file" | "key">) {
    this.file = file;
    this.#syntax = file.endsWith(".toml") ? toml : jsonc;
    this.#original = readText(file);
    this.#text = this.#original ?? "";
    this.root = this.#syntax.parse(this.#text, file);
    if (!isObject(this.root) || !isObject(this.root[key] ?? {}))
      throw new Error(`${file}: expected a map of servers under ${key}`);
  }

  get isChanged(): boolean {
    return this.#text !== (this.#original ?? "");
  }

  print(path: string[], name: string, entry: JsonObject): EntryText {
    return { path, name, text: this.#syntax.print(this.#text, path, name, entry) };
  }

  add({ path, name, text }: EntryText): void {
    this.#accept(this.#syntax.add(this.#text, path, text), [...path, name], true);
  }

  remove(path: string[], name: string): EntryText {
    const { text, entry } = this.#syntax.remove(this.#text, path, name);
    this.#accept(text, [...path, name], false);
    return { path, name, text: entry };
  }

  /** Gives whether it was added. What the file already says there stays. */
  grant({ path, value, isItem }: Omit<Grant, "file">): boolean {
    const [old, parent, name] = [dig(this.root, ...path), path.slice(0, -1), path.at(-1) ?? ""];
    if (isItem ? Array.isArray(old) && old.includes(value) : old !== undefined) return false;
    if (isItem) this.#accept(addItem(this.#text, path, String(value)), path, true);
    else this.add({ path: parent, name, text: `${JSON.stringify(name)}: ${JSON.stringify(value)}` });
    return true;
  }

  /** Gives whether it was still there, as it was granted. */
  revoke({ path, value, isItem }: Grant): boolean {
    const old = dig(this.root, ...path);
    if (isItem ? !(Array.isArray(old) && old.includes(value)) : !isDeepStrictEqual(old, value)) return false;
    if (isItem) this.#accept(removeItem(this.#text, path, value), path, true);
    else this.remove(path.slice(0, -1), path.at(-1) ?? "");
    return true;
  }

  /** Whether the file has this entry, with the same settings. */
  has(entry: EntryText): boolean {
    const path = [...entry.path, entry.name];
    return isDeepStrictEqual(dig(this.parseAlone(entry), ...path), dig(this.root, ...path));
  }

  /** What a file with only this entry would hold. */
  parseAlone({ path, text }: EntryText): unknown {
    return this.#syntax.parse(this.#syntax.add("", path, text), this.file);
  }

  /** Writes the file. Gives the name of its backup, unless it is new. */
  save(hasSecret = false): string | undefined {
    const isNew = this.#original === undefined;
    const backup = isNew ? undefined : backUp(this.file);
    if (hasSecret) writePrivate(this.file, this.#text);
    else writeText(this.file, this.#text, isNew ? OWNER_ONLY : undefined);
    return backup;
  }

  #accept(text: string, path: string[], isThere: boolean): void {
    const failure = new Error(`${this.file}: cannot change ${path.join(".")} as it is written; edit it by hand`);
    let root: unknown;
    try {
      root = this.#syntax.parse(text, this.file);
    } catch {
      throw failure;
    }
    const isRestKept = isDeepStrictEqual(without(root, path), without(this.root, path));
    if (!isRestKept || (dig(root, ...path) !== undefined) !== isThere) throw failure;
    [this.#text, this.root] = [text, root];
  }
}

/** Where the entries that `connect --replace` took out of a host's file are kept for `disconnect`. */
export const setAsideFile = (hostFile: string, env: Env): string =>
  join(stateFolder(env), "hosts", `${digest(hostFile)}.json`);

/** A file that cannot be read is an error: writing over it would lose its entries. */
export function readSetAside(hostFile: string, env: Env): SetAside {
  const file = setAsideFile(hostFile, env);
  const saved = setAsideFormat.read(file);
  if (!saved && existsSync(file))
    throw new Error(
      `${file}: it is damaged; delete it, and take its servers from a backup in ${backupFolder(hostFile, env)}`,
    );
  return saved ?? { entries: [], grants: [] };
}

export function writeSetAside(
  hostFile: string,
  env: Env,
  { entries, grants }: SetAside,
  { keepsEmpty = false } = {},
): void {
  const file = setAsideFile(hostFile, env);
  if (entries.length + grants.length === 0 && !keepsEmpty) rmSync(file, { force: true });
  else setAsideFormat.write(file, { hostFile, entries, grants }, { flush: true, indent: 2 });
}
