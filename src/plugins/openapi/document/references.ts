// Follows a document's `$ref`s, and reads the files that they name.

import { readFileSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { isInside } from "../../../lib/paths.ts";
import { messageOf } from "../../../protocol/errors.ts";
import { atPointer, entriesOf, isObject, type JsonObject, listOf } from "../../../protocol/json.ts";
import { MAX_DOCUMENT_BYTES } from "../api.ts";
import { parseDocument } from "./parse.ts";

const MAX_HOPS = 64;

/** Follows a document's `$ref`s: within it, and to files in a local document's folder. It never fetches a URL. */
export class References {
  /** The other files that were asked for, whether or not they exist. */
  readonly files = new Set<string>();
  #root: JsonObject;
  #location: URL;
  /** The files that have been read, and the schemas that have an `$id`, by their URL. */
  #resources = new Map<string, unknown>();
  #targets = new Map<string, unknown>();

  constructor(root: JsonObject, location: URL) {
    this.#root = root;
    this.#location = location;
    // `$id` came with OpenAPI 3.1, so an older document is spared the search for it.
    if (/^3\.[1-9]/.test(String(root.openapi))) this.#add(location, root);
    else this.#resources.set(location.href, root);
    // In OpenAPI 3.2, a document may refer to itself by the address that it gives itself.
    if (typeof root.$self === "string") this.#resources.set(resolve(root.$self, location.href)[0], root);
  }

  /** What one `$ref` points to. */
  target(reference: string): unknown {
    const known = this.#targets.get(reference);
    if (known) return known;
    try {
      const found = this.#find(reference);
      this.#targets.set(reference, found);
      return found;
    } catch (cause) {
      throw new Error(`$ref ${reference}: ${messageOf(cause)}`, { cause });
    }
  }

  /** The object at the end of any `$ref`s, with the members that stand beside them. Anything else gives an empty one. */
  follow(value: unknown): JsonObject {
    let found = value;
    for (let hops = 0; isObject(found) && typeof found.$ref === "string"; hops++) {
      const { $ref } = found;
      if (hops === MAX_HOPS) throw new Error(`$ref ${$ref}: it leads to itself, or through ${MAX_HOPS} others`);
      const target = this.target($ref);
      found = isObject(target) && Object.keys(found).length > 1 ? { ...target, ...found, $ref: target.$ref } : target;
    }
    return isObject(found) ? found : {};
  }

  #find(reference: string): unknown {
    const [address = "", fragment = ""] = reference.split("#");
    const url = address === "" ? this.#location : new URL(address, this.#location);
    if (!this.#resources.has(url.href)) this.#add(url, this.#read(url));
    const found = atFragment(this.#resources.get(url.href), fragment);
    if (isObject(found) || typeof found === "boolean") return found;
    throw new Error("it points to nothing");
  }

  /** Notes a file, and each schema in it that has an `$id`. */
  #add(url: URL, content: unknown): void {
    const ids = resolveIds(content, url);
    // Another file's `$ref`s are made absolute, so that they mean the same wherever they are met.
    if (content !== this.#root)
      walk(content, (object): undefined => {
        if (typeof object.$ref === "string") object.$ref = new URL(object.$ref, url).href;
      });
    this.#resources.set(url.href, content);
    for (const [id, schema] of ids) if (!this.#resources.has(id)) this.#resources.set(id, schema);
  }

  #read(url: URL): unknown {
    if (url.protocol !== "file:" || this.#location.protocol !== "file:")
      throw new Error("only files beside a local document are followed; bundle the document into one file");
    const [file, folder] = [fileURLToPath(url), dirname(fileURLToPath(this.#location))];
    const outside = new Error("it is outside the document's folder");
    // Checked first by its text, so that the error does not tell whether a file outside exists.
    if (!isInside(file, folder)) throw outside;
    this.files.add(file);
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new Error("there is no such file");
    if (!isInside(realpathSync(file), realpathSync(folder))) throw outside;
    if (stats.size > MAX_DOCUMENT_BYTES) throw new Error("the file is too large");
    return parseDocument(readFileSync(file));
  }
}

/** Visits every object in `root`, in the file's order. A visit may return a new `base` for all that its object holds. */
function walk(root: unknown, visit: (object: JsonObject, base: string) => string | undefined, start = ""): void {
  // No recursion, as a document may nest deeper than the call stack allows.
  const pending = [{ value: root, base: start }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { value } = next;
    if (typeof value !== "object" || value === null) continue;
    const base = (isObject(value) && visit(value, next.base)) || next.base;
    for (const item of Object.values(value).reverse())
      if (typeof item === "object") pending.push({ value: item, base });
  }
}

/** What the part of a `$ref` after its `#` names in `root`, if anything. */
function atFragment(root: unknown, fragment: string): unknown {
  if (/^[^/]/.test(fragment)) {
    let anchored: JsonObject | undefined;
    walk(root, (object): undefined => {
      if (object.$anchor === fragment) anchored ??= object;
    });
    return anchored;
  }
  return atPointer(root, fragment);
}

/** A reference as an absolute address and a fragment. The address is empty if it is not a URL. */
function resolve(reference: string, base: string): [address: string, fragment: string] {
  const href = URL.canParse(reference, base) ? new URL(reference, base).href : "";
  const [address = "", fragment = ""] = href.split("#");
  return [address, fragment];
}

/**
 * Gives a file's schemas that have an `$id`, by its absolute form. A `$ref` inside one starts from that `$id`, and is
 * made absolute. If it leads nowhere from there it is left alone, as many documents mean it from their own root.
 */
function resolveIds(root: unknown, location: URL): Map<string, JsonObject> {
  const ids = new Map<string, JsonObject>();
  const scoped: { object: JsonObject; address: string; fragment: string }[] = [];
  const visit = (object: JsonObject, outer: string): string => {
    const { $id, $ref } = object;
    const base = (typeof $id === "string" && resolve($id, outer)[0]) || outer;
    if (base !== outer && !ids.has(base)) ids.set(base, object);
    if (base !== location.href && typeof $ref === "string") {
      const [address, fragment] = resolve($ref, base);
      scoped.push({ object, address, fragment });
    }
    return base;
  };
  walk(root, visit, location.href);
  for (const { object, address, fragment } of scoped) {
    if (atFragment(ids.get(address), fragment) !== undefined)
      object.$ref = fragment ? `${address}#${fragment}` : address;
  }
  return ids;
}

export const textOf = (value: unknown): string => (typeof value === "string" ? value.trim() : "");

/** A schema and all that it is made of through these keywords, each once. */
export function partsOf(schema: unknown, references: References, keywords = ["allOf"]): JsonObject[] {
  const parts = new Set([schema]);
  const followed: JsonObject[] = [];
  for (const part of parts) {
    const found = references.follow(part);
    followed.push(found);
    for (const keyword of keywords) for (const inner of listOf(found[keyword])) parts.add(inner);
  }
  return followed;
}

/** The properties of these parts of one schema, as pairs of name and schema. */
export const membersOf = (parts: JsonObject[]): [string, unknown][] =>
  parts.flatMap(({ properties }) => entriesOf(properties));
