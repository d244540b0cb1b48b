import { readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, relative, sep } from "node:path";
import { unescape as percentDecode } from "node:querystring";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isObject, type JsonObject } from "../../../protocol/json.ts";
import { MOST_DOCUMENT_BYTES } from "../api.ts";
import { parseDocument, within } from "./parse.ts";

const MOST_HOPS = 64;

function eachObject(value: unknown, visit: (object: JsonObject) => void): void {
  if (isObject(value)) visit(value);
  if (typeof value === "object" && value !== null) for (const item of Object.values(value)) eachObject(item, visit);
}

const isInside = (folder: string, file: string): boolean =>
  relative(folder, file).split(sep)[0] !== ".." && !isAbsolute(relative(folder, file));

/** Follows a document's `$ref`s: within it, and to files in a local document's folder. Never to a URL. */
export class References {
  /** The other files that were asked for, whether or not they exist. */
  readonly files = new Set<string>();
  #root: JsonObject;
  #location: URL;
  #contents = new Map<string, unknown>();
  #targets = new Map<string, unknown>();

  constructor(root: JsonObject, location: URL) {
    this.#root = root;
    this.#location = location;
  }

  /** What one `$ref` points to. */
  target(reference: string): unknown {
    const known = this.#targets.get(reference);
    if (known) return known;
    const found = within(`$ref ${reference}`, () => this.#find(reference));
    this.#targets.set(reference, found);
    return found;
  }

  /** The object at the end of any `$ref`s, with the members that stand beside them. Anything else gives an empty one. */
  follow(value: unknown): JsonObject {
    let found = value;
    for (let hops = 0; isObject(found) && typeof found.$ref === "string"; hops++) {
      const { $ref } = found;
      if (hops === MOST_HOPS) throw new Error(`$ref ${$ref}: it leads to itself, or through ${MOST_HOPS} others`);
      const target = this.target($ref);
      found = isObject(target) && Object.keys(found).length > 1 ? { ...target, ...found, $ref: target.$ref } : target;
    }
    return isObject(found) ? found : {};
  }

  #find(reference: string): unknown {
    const [address = "", fragment = ""] = reference.split("#");
    let found = address === "" ? this.#root : this.#file(address);
    if (/^[^/]/.test(fragment)) {
      const anchored: JsonObject[] = [];
      eachObject(found, (object) => object.$anchor === fragment && anchored.push(object));
      found = anchored[0];
    } else {
      for (const step of fragment.split("/").slice(1)) {
        const key = percentDecode(step).replaceAll("~1", "/").replaceAll("~0", "~");
        found = found instanceof Object && Object.hasOwn(found, key) ? Reflect.get(found, key) : undefined;
      }
    }
    if (isObject(found) || typeof found === "boolean") return found;
    throw new Error("it points to nothing");
  }

  #file(address: string): unknown {
    const url = new URL(address, this.#location);
    if (url.href === this.#location.href) return this.#root;
    if (url.protocol !== "file:" || this.#location.protocol !== "file:") {
      throw new Error("only files beside a local document are followed; bundle the document into one file");
    }
    if (!this.#contents.has(url.href)) this.#contents.set(url.href, this.#read(url));
    return this.#contents.get(url.href);
  }

  #read(url: URL): unknown {
    const [file, folder] = [fileURLToPath(url), dirname(fileURLToPath(this.#location))];
    const outside = new Error("it is outside the document's folder");
    if (!isInside(folder, file)) throw outside;
    this.files.add(file);
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new Error("there is no such file");
    if (!isInside(realpathSync(folder), realpathSync(file))) throw outside;
    if (stats.size > MOST_DOCUMENT_BYTES) throw new Error("the file is too large");
    const content = parseDocument(readFileSync(file));
    // Its own references start from where it is. Made absolute, they mean the same wherever they are met.
    eachObject(content, (object) => {
      if (typeof object.$ref === "string") object.$ref = new URL(object.$ref, pathToFileURL(file)).href;
    });
    return content;
  }
}
