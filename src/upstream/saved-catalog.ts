// A server's lists on disk, so that they can be shown while it is slow to start, or lazy and not started.

import { readdirSync, rmSync, statSync, utimesSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { documentFile, type ServerSettings } from "../config/servers.ts";
import { eachInSlices } from "../lib/async.ts";
import { isFolder } from "../lib/paths.ts";
import { findProgram, isFile } from "../lib/programs.ts";
import { define } from "../protocol/definitions.ts";
import { digest } from "../protocol/digest.ts";
import { messageOf } from "../protocol/errors.ts";
import { Json } from "../protocol/json.ts";
import { createListing, LIST_KINDS, type Listing, type Lists, listWeight, reserveList } from "../protocol/lists.ts";
import { jsonFile, lockFile, type Release } from "../store/files.ts";
import type { Server } from "./server.ts";

const RETRY_MS = 2000;
const WRITE_DELAY_MS = 250;
const FRESH_MS = 24 * 3_600_000;
/** Work trees come and go, so only the catalogs of this many recent projects are kept, and fewer are compared. */
const PROJECTS = { kept: 200, compared: 10 };

const savedSchema = z.object({
  /** The server's `catalogKey`. The lists hold only while that stays the same. */
  fingerprint: z.string(),
  /** The server's files as they were when it started. Release 0.1 saved none. */
  stamps: z.record(z.string(), z.string()).optional(),
  greeting: z.object({
    era: z.enum(["legacy", "modern"]),
    capabilities: z.record(z.string(), z.unknown()),
    instructions: z.string().optional(),
  }),
  /** Each entry as JSON text, so that it stays as its server wrote it. */
  lists: z.record(z.string(), z.array(z.string())),
  /** By tool, the shape of its result, where that is known but not listed. */
  returns: z.record(z.string(), z.unknown()).default({}),
});
const format = jsonFile(savedSchema, 1);

type Saved = z.output<typeof savedSchema>;
type Stamps = Record<string, string>;

/** The size and time of each of these paths that is a file. */
function stampsOf(paths: string[]): Stamps {
  const stamp = (path: string): [string, string][] => {
    const stats = isFile(path) && statSync(path, { throwIfNoEntry: false });
    return stats ? [[path, `${stats.size} ${stats.mtimeMs}`]] : [];
  };
  return Object.fromEntries(paths.flatMap(stamp));
}

/** 0 if the file is missing or out of reach. */
const changedAt = (file: string): number => (isFile(file) && statSync(file, { throwIfNoEntry: false })?.mtimeMs) || 0;

/** Begins the path of each of a server's catalogs. */
const stemOf = (stateFolder: string, configFile: string, server: string): string =>
  join(stateFolder, "catalogs", digest(`${configFile}\n${server}`).slice(0, 32));

/** The newest first. */
function filesOf(stem: string): string[] {
  const folder = dirname(stem);
  const all = isFolder(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
  const own = all.filter((file) => file.startsWith(stem) && file.endsWith(".json"));
  return own
    .map((file) => ({ file, at: changedAt(file) }))
    .sort((a, b) => b.at - a.at)
    .map(({ file }) => file);
}

/** Removes a server's catalogs of every project. */
export function dropCatalogs(stateFolder: string, configFile: string, server: string): void {
  for (const file of filesOf(stemOf(stateFolder, configFile, server))) rmSync(file, { force: true });
}

/** One server's catalog in one project. The time of its file is when the server last confirmed it. */
export class SavedCatalog {
  #server: Server;
  /** Those that the server was started with. */
  #settings: ServerSettings;
  #stem: string;
  #file: string;
  /** The server's files as they were for the listing that was last read, or at its last start. */
  #stamps: Stamps | undefined;
  /** The file that the listing in use is in, and its time then. It may be another project's. */
  #source: { file: string; at: number } | undefined;
  /** The digest of the listing that needs no saving. */
  #digest: string | undefined;
  /** What the server has listed since its last start. */
  #latest: Listing | undefined;
  #timer: NodeJS.Timeout | undefined;
  #hasWarned = false;

  constructor(server: Server) {
    const { name, settings, options } = server;
    this.#server = server;
    this.#settings = settings;
    this.#stem = stemOf(options.stateFolder, options.configFile, name);
    this.#file = `${this.#stem}${settings.project ? `-${digest(settings.project).slice(0, 16)}` : ""}.json`;
  }

  /**
   * Gives nothing for a file that is missing, damaged, or from other settings or files: the server is then asked again.
   * It may give another project's tools, and then `isBorrowed` is set.
   */
  read(): Listing | undefined {
    return [...this.#readStepwise()].at(-1);
  }

  /** The same, for when other servers' calls are being served meanwhile. */
  async readInSlices(): Promise<Listing | undefined> {
    let last: Listing | undefined;
    await eachInSlices(this.#readStepwise(), (step) => (last = step));
    return last;
  }

  /** Whether what was read is only a guess from another project. */
  get isBorrowed(): boolean {
    return this.#source === undefined;
  }

  /** How much longer the listing in use needs no refresh. 0 if it is a day old, or any of its files has changed. */
  get freshForMs(): number {
    if (!isDeepStrictEqual(this.#stamps, this.#currentStamps())) return 0;
    // A listing that cannot be saved is not asked for again and again.
    if (this.#source === undefined) return FRESH_MS;
    const { file, at } = this.#source;
    return changedAt(file) === at ? Math.max(FRESH_MS - Math.abs(Date.now() - at), 0) : 0;
  }

  /** Makes this gateway the one that refreshes the catalog. Gives nothing while another does. */
  async claim(): Promise<Release | undefined> {
    const noLock = async (): Promise<void> => {};
    return lockFile(this.#file, 0).then(
      (release) => release ?? noLock,
      (error) => (error.code === "ELOCKED" ? undefined : noLock),
    );
  }

  /**
   * Notes the server's files before it reads them. What it then lists is saved even if that is nothing new.
   * A process that has run `since` an earlier time does not speak for the files that have changed meanwhile.
   */
  noteStart(since = Infinity): void {
    this.flush();
    this.#stamps = this.#currentStamps();
    for (const path of Object.keys(this.#stamps))
      if (changedAt(path) > since && changedAt(path) <= Date.now() + 1) this.#stamps[path] = "earlier";
    this.#digest = this.#latest = undefined;
  }

  /**
   * A lazy server depends on the file, so it is saved at once, and after a failure again until that works.
   * Any other server starts anyway: its first list must not wait for the disk, and a read-only disk does no harm.
   */
  write(listing = this.#latest): void {
    if (!listing || !this.#settings.catalogKey) return;
    this.#latest = listing;
    if (!this.#server.isLazy) {
      this.#timer ??= setTimeout(() => this.flush(), WRITE_DELAY_MS).unref();
      return;
    }
    const failure = this.flush();
    if (failure && !this.#hasWarned) this.#server.log.warn(`cannot save its catalog, and will try again: ${failure}`);
    this.#hasWarned = failure !== undefined;
    if (failure) this.#timer = setTimeout(() => this.write(), RETRY_MS).unref();
  }

  /**
   * Takes a listing from a server that has been called. A change may hold only for this session, and must not be shown to
   * others, so the catalog is marked for a refresh instead.
   */
  doubt(listing: Listing): void {
    if (listing.digest === this.#latest?.digest) return;
    this.flush();
    try {
      utimesSync(this.#file, 1, 1);
    } catch {
      // Then there is no catalog, or none could be saved in its place.
    }
  }

  /** Saves the latest listing, unless it is on disk already, and ends the retries. Gives the cause of a failure. */
  flush(): string | undefined {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#latest || this.#latest.digest === this.#digest) return undefined;
    const { info: greeting, lists: given } = this.#latest;
    const lists = Object.fromEntries(LIST_KINDS.map((kind) => [kind, given[kind].map(({ json }) => json.text)]));
    // JSON leaves out the tools that have none.
    const returns = Object.fromEntries(given.tools.map((tool) => [tool.id, tool.returns]));
    const saved = { fingerprint: this.#settings.catalogKey, stamps: this.#stamps, greeting, lists, returns };
    this.#source = undefined;
    try {
      // If a power cut damages the file, the server is simply listed again.
      format.write(this.#file, saved, { flush: false });
      // A network disk has a clock of its own.
      utimesSync(this.#file, Date.now() / 1000, Date.now() / 1000);
      [this.#digest, this.#source] = [this.#latest.digest, { file: this.#file, at: changedAt(this.#file) }];
      if (this.#settings.project)
        for (const old of filesOf(this.#stem).slice(PROJECTS.kept)) rmSync(old, { force: true });
      return undefined;
    } catch (error) {
      this.#server.log.debug(`cannot save its catalog: ${messageOf(error)}`);
      return messageOf(error);
    }
  }

  /** Of the program and the files among its arguments, or of an API's document. */
  #currentStamps(): Stamps {
    const { launch } = this.#settings;
    if (launch.kind !== "process") return stampsOf(documentFile(this.#settings));
    const program = findProgram(launch.command, launch.env.PATH ?? this.#server.env.PATH, launch.cwd) ?? [];
    const named = launch.args.map((argument) => resolve(launch.cwd, argument.replace(/^--?[\w-]+=/, "")));
    return stampsOf([program, named].flat());
  }

  #open(file: string): Saved | undefined {
    try {
      const saved = format.read(file);
      return saved?.fingerprint === this.#settings.catalogKey ? saved : undefined;
    } catch {
      return undefined;
    }
  }

  /** This project's catalog, else one that two others agree on, else another's tools, which have no `file`. */
  #find(stamps: Stamps): { saved: Saved; file?: string } | undefined {
    const fits = (saved: Saved, file: string): boolean =>
      saved.stamps
        ? isDeepStrictEqual(saved.stamps, stamps)
        : Object.keys(stamps).every((path) => changedAt(path) <= changedAt(file));
    const own = this.#open(this.#file);
    if (own) return fits(own, this.#file) ? { saved: own, file: this.#file } : undefined;
    if (!this.#settings.project) return undefined;
    const others: { saved: Saved; file: string }[] = [];
    for (const file of filesOf(this.#stem).slice(0, PROJECTS.compared)) {
      const saved = this.#open(file);
      if (!saved || !isDeepStrictEqual(saved.stamps ?? {}, stampsOf(Object.keys(saved.stamps ?? {})))) continue;
      const twin = fits(saved, file) && others.find((other) => isDeepStrictEqual(other.saved, saved));
      if (twin) return twin;
      others.push({ saved, file });
    }
    const saved = others[0]?.saved;
    if (!saved) return undefined;
    const greeting = { ...saved.greeting, instructions: undefined };
    return { saved: { ...saved, greeting, lists: { tools: saved.lists.tools ?? [] } } };
  }

  /** Pauses after each entry, and ends with the listing if the file is sound. */
  *#readStepwise(): Iterable<Listing | undefined> {
    try {
      const stamps = this.#currentStamps();
      const found = this.#find(stamps);
      if (!found) return;
      const { saved } = found;
      const { nesting } = this.#server.options.limits;
      const origin = { isLegacy: saved.greeting.era === "legacy", needsHeaders: false, nesting };
      const lists: Lists = { tools: [], prompts: [], resources: [], resourceTemplates: [], skills: [] };
      for (const kind of LIST_KINDS) {
        const texts = saved.lists[kind] ?? [];
        const weight = texts.reduce((sum, text) => sum + listWeight(text, 1), 0);
        reserveList(this.#settings.name, kind, lists[kind], weight);
        for (const text of texts) {
          lists[kind].push(define(kind, new Json(text), origin));
          yield undefined;
        }
      }
      for (const tool of lists.tools) if (Object.hasOwn(saved.returns, tool.id)) tool.returns = saved.returns[tool.id];
      [this.#source, this.#stamps] = [found.file ? { file: found.file, at: changedAt(found.file) } : undefined, stamps];
      yield createListing(saved.greeting, lists);
    } catch {
      // A file that is damaged, or too long for the memory, counts as missing.
    }
  }
}
