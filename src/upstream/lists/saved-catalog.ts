import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { eachInSlices } from "../../async/slices.ts";
import type { ServerSettings } from "../../config/servers.ts";
import type { Log } from "../../log.ts";
import { digest } from "../../protocol/digest.ts";
import { messageOf } from "../../protocol/errors.ts";
import { Json } from "../../protocol/json.ts";
import { LIST_KINDS } from "../../protocol/lists.ts";
import { replaceFile } from "../replace-file.ts";
import { define } from "./definitions.ts";
import { createListing, type Listing, type Lists } from "./listing.ts";

const FORMAT_VERSION = 1;
const RETRY_MS = 2000;
const SOON_MS = 250;

const savedSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  fingerprint: z.string(),
  greeting: z.object({
    era: z.enum(["legacy", "modern"]),
    capabilities: z.record(z.string(), z.unknown()),
    instructions: z.string().optional(),
  }),
  /** Each entry as JSON text, so that it stays as its server wrote it. */
  lists: z.record(z.enum(LIST_KINDS), z.array(z.string())),
  /** By tool, the shape of its result, where that is known but not listed. */
  returns: z.record(z.string(), z.unknown()).default({}),
});

/** A server's lists on disk, so that they can be shown while it is slow to start, or lazy and not started. */
export class SavedCatalog {
  #file: string;
  #key: string;
  /** Earlier versions saved every catalog under this. */
  #fingerprint: string;
  #log: Log;
  /** Of the listing that is on disk. */
  #digest: string | undefined;
  #unsaved: Listing | undefined;
  #soon: { listing: Listing; timer: NodeJS.Timeout } | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(stateFolder: string, configFile: string, { name, fingerprint, catalogKey }: ServerSettings, log: Log) {
    this.#file = join(stateFolder, "catalogs", `${digest(`${configFile}\n${name}`).slice(0, 32)}.json`);
    this.#key = catalogKey ?? fingerprint;
    this.#fingerprint = fingerprint;
    this.#log = log;
  }

  /** Gives nothing for a file that is missing, damaged, or from other settings: the server is then asked again. */
  read(nesting: number): Listing | undefined {
    return [...this.#reading(nesting)].at(-1);
  }

  /** The same, for when other servers' calls are being served meanwhile. */
  async readInSlices(nesting: number): Promise<Listing | undefined> {
    let last: Listing | undefined;
    await eachInSlices(this.#reading(nesting), (step) => (last = step));
    return last;
  }

  /** Pauses after each entry, and ends with the listing if the file is sound. */
  *#reading(nesting: number): Iterable<Listing | undefined> {
    try {
      const onDisk = this.#digest;
      const saved = savedSchema.parse(JSON.parse(readFileSync(this.#file, "utf8")));
      if (saved.fingerprint !== this.#key && saved.fingerprint !== this.#fingerprint) return;
      const origin = { isLegacy: saved.greeting.era === "legacy", needsHeaders: false, nesting };
      const lists: Lists = { tools: [], prompts: [], resources: [], resourceTemplates: [] };
      for (const kind of LIST_KINDS) {
        for (const text of saved.lists[kind]) {
          lists[kind].push(define(kind, new Json(text, JSON.parse(text)), origin));
          yield undefined;
        }
      }
      for (const tool of lists.tools) if (Object.hasOwn(saved.returns, tool.id)) tool.returns = saved.returns[tool.id];
      const listing = createListing(saved.greeting, lists);
      if (saved.fingerprint === this.#key && this.#digest === onDisk) this.#digest = listing.digest;
      yield listing;
    } catch {
      // It is as good as none.
    }
  }

  /** A listing that cannot be saved is tried again, until it is saved or a newer one comes. */
  write(listing: Listing): void {
    const hasWarned = this.#unsaved !== undefined;
    clearTimeout(this.#retry);
    clearTimeout(this.#soon?.timer);
    this.#unsaved = this.#soon = undefined;
    if (listing.digest === this.#digest) return;
    try {
      this.#store(listing);
      this.#digest = listing.digest;
    } catch (error) {
      if (!hasWarned) this.#log.warn(`cannot save its catalog, and will try again: ${messageOf(error)}`);
      this.#unsaved = listing;
      this.#retry = setTimeout(() => this.write(listing), RETRY_MS).unref();
    }
  }

  /** For a server that starts anyway. Its first list must not wait for the disk, and a read-only one is no trouble. */
  writeSoon(listing: Listing): void {
    this.#soon = { listing, timer: this.#soon?.timer ?? setTimeout(() => this.#flush(), SOON_MS).unref() };
  }

  #flush(): void {
    const { listing, timer } = this.#soon ?? {};
    clearTimeout(timer);
    this.#soon = undefined;
    if (!listing || listing.digest === this.#digest) return;
    try {
      this.#store(listing);
      this.#digest = listing.digest;
    } catch (error) {
      this.#log.debug(`cannot save its catalog: ${messageOf(error)}`);
    }
  }

  /** Tries once more, and then leaves the file to the server's next settings. */
  close(): void {
    this.#flush();
    if (this.#unsaved) this.write(this.#unsaved);
    clearTimeout(this.#retry);
  }

  #store({ greeting, lists }: Listing): void {
    const texts = Object.fromEntries(LIST_KINDS.map((kind) => [kind, lists[kind].map(({ json }) => json.text)]));
    const returns = Object.fromEntries(lists.tools.map((tool) => [tool.id, tool.returns]));
    const saved = { version: FORMAT_VERSION, fingerprint: this.#key, greeting, lists: texts, returns };
    // A catalog that a power cut damages is only listed again, which is not worth waiting for the disk.
    replaceFile(this.#file, JSON.stringify(saved), { flush: false });
  }
}
