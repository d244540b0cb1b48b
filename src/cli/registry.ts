// The commands that use the MCP registry: search, and the part of add that takes a registry's name.

import { resolve } from "node:path";
import { z } from "zod";
import { configEnv } from "../config/env-file.ts";
import type { ConfigDraft } from "../hosts/edit/config-draft.ts";
import type { Texts } from "../hosts/host.ts";
import type { ImportedServer } from "../hosts/translate.ts";
import { createFetch } from "../http/fetch.ts";
import { confirm, prompt } from "../lib/terminal/input.ts";
import { remark, say, singleLine } from "../lib/terminal/output.ts";
import type { AddOptions } from "./add.ts";
import type { Asked, RegistryEntry } from "./registry-entry.ts";
import { entrySchema, HOLDS_REFERENCE, Inputs, VARIABLE_PREFIX } from "./registry-entry.ts";
import { type LaunchOption, waysOf } from "./registry-launch.ts";

const DEFAULT_URL = "https://registry.modelcontextprotocol.io";
const TIMEOUT_MS = 30_000;
/** The most that the official registry gives at once. */
const PAGE_SIZE = 100;
const MAX_PAGES = 20;

const pageSchema = z.object({
  servers: z.array(z.unknown()).nullable(),
  metadata: z.object({ nextCursor: z.string().nullish() }).nullish(),
});

/** `get` gives undefined for what the registry does not have. */
type Registry = { host: string; get(path: string): Promise<unknown> };

function openRegistry(config: string | undefined): Registry {
  const env = configEnv(config);
  const url = env.SWITCHBOARD_REGISTRY_URL || DEFAULT_URL;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Error(`SWITCHBOARD_REGISTRY_URL must be a URL such as ${DEFAULT_URL}`);
  const [base, { host }] = [url.replace(/\/*(v0\.1\/*)?$/, "/v0.1/servers"), new URL(url)];
  const fetch = createFetch(env, TIMEOUT_MS);
  const get = async (path: string): Promise<unknown> => {
    const response = await fetch(base + path, { headers: { accept: "application/json" } });
    if (response.status === 404) return undefined;
    if (!response.ok) throw new Error(`the registry at ${host} answered HTTP ${response.status}`);
    return response.json().catch((cause) => {
      throw new Error(`the registry at ${host} did not answer with JSON`, { cause });
    });
  };
  return { host, get };
}

/** The latest version of each server whose name holds `word`. An entry that cannot be read is left out. */
async function searchNames(
  { host, get }: Registry,
  word: string,
): Promise<{ entries: RegistryEntry[]; isCut: boolean }> {
  const entries: RegistryEntry[] = [];
  const cursors = new Set<string>();
  const query = new URLSearchParams({ search: word, version: "latest", limit: String(PAGE_SIZE) });
  for (;;) {
    const page = pageSchema.safeParse(await get(`?${query}`)).data;
    if (!page) throw new Error(`${host} gave no list of servers; check SWITCHBOARD_REGISTRY_URL`);
    entries.push(...(page.servers ?? []).flatMap((item) => entrySchema.safeParse(item).data ?? []));
    const cursor = page.metadata?.nextCursor;
    if (!cursor || cursors.has(cursor) || cursors.add(cursor).size >= MAX_PAGES)
      return { entries, isCut: Boolean(cursor) };
    query.set("cursor", cursor);
  }
}

export async function search(given: string[], options: { config?: string }): Promise<number> {
  const words = given.join(" ").toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) throw new Error("give a word to search for");
  // The registry looks for one text, in names alone. So it is asked for each word, and the others are looked for here.
  const registry = openRegistry(options.config);
  const results = await Promise.all([...new Set(words)].map((word) => searchNames(registry, word)));
  const byName = new Map(results.flatMap(({ entries }) => entries).map((entry) => [entry.name, entry]));
  const found = [...byName.values()].filter(({ name, description, status }) => {
    const text = `${name} ${description ?? ""}`.toLowerCase();
    return status !== "deleted" && (words.length === 1 || words.every((word) => text.includes(word)));
  });

  for (const entry of found) {
    const kinds = new Set(waysOf(entry).flatMap(({ kind, problem }) => (problem ? [] : kind)));
    const notes = [entry.version, ...(kinds.size > 0 ? kinds : ["cannot be added"])];
    if (entry.status === "deprecated") notes.push(entry.status);
    say(singleLine(`${entry.name} (${notes.join(", ")})`));
    if (entry.description) say(`    ${singleLine(entry.description)}`);
  }
  if (results.some(({ isCut }) => isCut)) remark("The registry has more; try a rarer word.");
  if (found.length === 0)
    throw new Error(`the registry has no server for "${words.join(" ")}"; it searches names only`);
  remark("Add one with `switchboard add NAME`. Anyone may publish there: look at its source first.");
  return 0;
}

async function latestEntry({ get }: Registry, name: string): Promise<RegistryEntry> {
  const answer = await get(`/${encodeURIComponent(name)}/versions/latest`);
  if (answer === undefined) throw new Error(`the registry has no server ${name}; \`switchboard search\` finds names`);
  const { data: entry, error } = entrySchema.safeParse(answer);
  if (!entry) throw new Error(`the registry's entry for ${name} cannot be read, at ${error.issues[0]?.path.join(".")}`);
  if (entry.name.toLowerCase() !== name.toLowerCase())
    throw new Error(`the registry answered with ${entry.name}, and not ${name}`);
  return entry;
}

export interface NewServer {
  server: ImportedServer;
  /** What to save in `.env`, by variable. */
  values?: Texts;
  /** Goes before the name of any other variable that is made for it. */
  prefix?: string;
}

function chooseLaunch(entry: RegistryEntry, via: string | undefined): LaunchOption {
  const failure = (why: string): Error => new Error(`${entry.name} cannot be added: ${why}`);
  if (entry.status === "deleted") throw failure("the registry has deleted it, which often means malware");
  if (JSON.stringify([entry.packages, entry.remotes]).includes("${")) throw failure(HOLDS_REFERENCE);
  const all = waysOf(entry);
  const ways = all.filter(({ kind }) => via === undefined || kind === via);
  const way = ways.find(({ problem }) => !problem);
  if (way) return way;
  if (all.length === 0) throw failure("it has no package and no remote");
  if (ways.length === 0) throw failure(`--via can be ${[...new Set(all.map(({ kind }) => kind))].join(" or ")}`);
  throw failure(ways.map(({ kind, problem }) => `${kind}: ${problem}`).join("; "));
}

const quoted = (word: string): string => (/^[\w@%+=:,./${}-]+$/.test(word) ? word : JSON.stringify(word));

const isMissing = ({ value, input }: Asked): boolean => value === undefined && !input.default;

function describe({ input: { description, choices } }: Asked): string {
  return singleLine([description, choices.length > 0 && `(${choices.join(", ")})`].filter(Boolean).join(" "));
}

function show(entry: RegistryEntry, { command, args = [], url, env, headers }: ImportedServer, inputs: Inputs): void {
  say(singleLine(`${entry.name} ${entry.version}: ${entry.description ?? ""}`));
  if (entry.status === "deprecated") say("  Warning: it is deprecated.");
  if (entry.repository?.url) say(`  Source: ${quoted(entry.repository.url)}`);
  say(command ? `  Runs, as you: ${[command, ...args].map(quoted).join(" ")}` : `  Connects to: ${quoted(url ?? "")}`);
  for (const [name, value] of Object.entries({ ...env, ...headers })) say(`    ${quoted(name)}: ${quoted(value)}`);
  for (const asked of inputs.asked.filter(isMissing))
    say(`  Needs ${quoted(asked.key)}, kept in .env as ${asked.variable}  ${describe(asked)}`.trimEnd());
  if (inputs.omitted.length > 0) say(`  Optional: ${inputs.omitted.map(quoted).join(", ")}`);
  const [example] = [...inputs.asked.filter(isMissing).map(({ key }) => key), ...inputs.omitted];
  if (example !== undefined) say(`  An input can be given as --env ${quoted(example)}=VALUE`);
}

/** Shows what a registry's server would run, and asks for consent and for its inputs. Throws without consent. */
export async function propose(
  id: string,
  name: string,
  draft: ConfigDraft,
  options: AddOptions & { inputs?: Texts; headers?: Texts },
): Promise<NewServer> {
  const { inputs: given = {}, headers: ownHeaders = {} } = options;
  const entry = await latestEntry(openRegistry(options.config), id);
  const way = chooseLaunch(entry, options.via);
  if (way.kind !== "remote" && options.header) throw new Error("--header is for a remote server; add --via remote");
  const isOwn = (header: string): boolean =>
    Object.keys(ownHeaders).some((own) => own.toLowerCase() === header.toLowerCase());
  for (const remote of entry.remotes) remote.headers = remote.headers.filter((header) => !isOwn(header.name));
  const { env, variablesInUse: inUse } = draft;
  const inputs = new Inputs(name, given, (variable) => variable in env || inUse.has(variable));
  const server = way.launch(inputs);
  const [unused] = Object.keys(inputs.unused);
  if (server.url && unused !== undefined) throw new Error(`${id} asks for no ${unused}`);
  // What the user gave beyond the entry's inputs may be a secret.
  const hidden = Object.fromEntries(Object.keys({ ...inputs.unused, ...ownHeaders }).map((key) => [key, "(yours)"]));
  show(entry, { ...server, headers: { ...server.headers, ...hidden } }, inputs);

  if (!options.yes) {
    if (!process.stdin.isTTY) throw new Error("Nothing was added. With no terminal to ask on, agree with --yes.");
    if (!(await confirm(`Add it as ${name}?`))) throw new Error("Nothing was added.");
    for (const asked of inputs.asked.filter(isMissing))
      asked.value = (await prompt(`${asked.variable}: `, { isSecret: Boolean(asked.input.isSecret) })) || undefined;
  }
  const values = inputs.asked.flatMap(({ variable, value, input }) => {
    if (value === undefined) return [];
    return [[variable, input.format === "filepath" && /^\.\.?([\\/]|$)/.test(value) ? resolve(value) : value]];
  });
  const headers = options.header && { headers: { ...server.headers, ...ownHeaders } };
  return { server: { ...server, ...headers }, values: Object.fromEntries(values), prefix: VARIABLE_PREFIX };
}
