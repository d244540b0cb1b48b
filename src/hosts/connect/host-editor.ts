import { isDeepStrictEqual } from "node:util";
import { dig, isObject, type JsonObject } from "../../protocol/json.ts";
import type { HostApp } from "../locations.ts";
import { jsonc } from "../syntax/jsonc.ts";
import type { Syntax } from "../syntax/syntax.ts";
import { toml } from "../syntax/toml.ts";
import { backUp, OWNER_ONLY, readText, writeText } from "../text-file.ts";
import type { SetAside } from "./set-aside.ts";

/** `value` without what is at `path`, and without the maps on the way that hold nothing else. */
function without(value: unknown, [key = "", ...rest]: string[]): JsonObject {
  const { [key]: inner, ...others } = isObject(value) ? value : {};
  const left = rest.length > 0 ? without(inner, rest) : {};
  return Object.keys(left).length > 0 ? { ...others, [key]: left } : others;
}

/** A host's config while it is being changed. Each edit is read back, and must have changed only its own entry. */
export class HostEditor {
  readonly file: string;
  #syntax: Syntax;
  #original: string | undefined;
  #text: string;
  #root: unknown;

  constructor({ file, key }: Pick<HostApp, "file" | "key">) {
    this.file = file;
    this.#syntax = file.endsWith(".toml") ? toml : jsonc;
    this.#original = readText(file);
    this.#text = this.#original ?? "";
    this.#root = this.#syntax.parse(this.#text, file);
    if (!isObject(this.#root) || !isObject(this.#root[key] ?? {}))
      throw new Error(`${file}: expected a map of servers under ${key}`);
  }

  get root(): unknown {
    return this.#root;
  }

  get isChanged(): boolean {
    return this.#text !== (this.#original ?? "");
  }

  print(path: string[], name: string, entry: JsonObject): SetAside {
    return { path, name, text: this.#syntax.print(this.#text, path, name, entry) };
  }

  add({ path, name, text }: SetAside): void {
    this.#accept(this.#syntax.add(this.#text, path, text), [...path, name], true);
  }

  remove(path: string[], name: string): SetAside {
    const { text, entry } = this.#syntax.remove(this.#text, path, name);
    this.#accept(text, [...path, name], false);
    return { path, name, text: entry };
  }

  /** Whether the file has this entry, with the same settings. */
  has({ path, name, text }: SetAside): boolean {
    const alone = this.#syntax.parse(this.#syntax.add("", path, text), this.file);
    return isDeepStrictEqual(dig(alone, ...path, name), dig(this.#root, ...path, name));
  }

  /** Writes the file. Gives the name of its backup, unless it is new. */
  save(hasSecret = false): string | undefined {
    const isNew = this.#original === undefined;
    const backup = isNew ? undefined : backUp(this.file);
    writeText(this.file, this.#text, isNew || hasSecret ? OWNER_ONLY : undefined);
    return backup;
  }

  #accept(text: string, path: string[], isThere: boolean): void {
    const refusal = new Error(`${this.file}: cannot change ${path.join(".")} as it is written; edit it by hand`);
    let root: unknown;
    try {
      root = this.#syntax.parse(text, this.file);
    } catch {
      throw refusal;
    }
    const isRestKept = isDeepStrictEqual(without(root, path), without(this.#root, path));
    if (!isRestKept || (dig(root, ...path) !== undefined) !== isThere) throw refusal;
    [this.#text, this.#root] = [text, root];
  }
}
