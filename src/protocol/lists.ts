// What a server lists (tools, prompts, resources, templates and skills), and what hosts can watch for changes.

import { createHash } from "node:crypto";
import type { Topic } from "../call.ts";
import { eachInSlices } from "../lib/async.ts";
import { listRoom, MORE_HEAP } from "../lib/memory.ts";
import { textBytes } from "./bounds.ts";
import type { Definition } from "./definitions.ts";
import { digest } from "./digest.ts";
import type { Era } from "./eras.ts";
import { GatewayError } from "./errors.ts";
import type { JsonObject } from "./json.ts";

/** The lists, by the member of the result that holds each. */
export const LISTS = {
  tools: { method: "tools/list", feature: "tools", identity: "name" },
  prompts: { method: "prompts/list", feature: "prompts", identity: "name" },
  resources: { method: "resources/list", feature: "resources", identity: "uri" },
  resourceTemplates: { method: "resources/templates/list", feature: "resources", identity: "uriTemplate" },
  // Skills have no change notice of their own. Their files are resources.
  skills: { method: "skills/list", feature: "resources", identity: "uri" },
} as const;

export type ListKind = keyof typeof LISTS;
export type Feature = (typeof LISTS)[ListKind]["feature"];

export const LIST_KINDS = Object.keys(LISTS) as ListKind[]; // `Object.keys` forgets the keys' type.
export const FEATURES: Feature[] = ["tools", "prompts", "resources"];
export const LIST_BY_METHOD = new Map<string, ListKind>(LIST_KINDS.map((kind) => [LISTS[kind].method, kind]));

export const changeNotice = (feature: Feature): string => `notifications/${feature}/list_changed`;

export type Lists = Record<ListKind, Definition[]>;

/** What a server says of itself when the connection opens. */
export interface ServerInfo {
  era: Era;
  capabilities: JsonObject;
  instructions?: string;
}

/** All that a server offers, at one moment. It is never changed, only replaced. */
export interface Listing {
  info: ServerInfo;
  lists: Lists;
  /** Equal for listings that offer the same. */
  digest: string;
}

export const NO_LISTS: Lists = { tools: [], prompts: [], resources: [], resourceTemplates: [], skills: [] };

/** An entry's text is also in the lists that hosts get and in the search index, and each table has an object for it. */
const ENTRY_COPIES = 4;
const ENTRY_BYTES = 1200;
/** A list this light always has room, so that long lists cannot keep a usual server out. */
const USUAL_LIST = 2 ** 19;

/** What `count` entries with this text take of the heap, once they are listed. */
export const listWeight = (text: string, count: number): number => textBytes(text) * ENTRY_COPIES + count * ENTRY_BYTES;

/** By server and kind, the weight of each version of a list that is still in memory. The heaviest counts. */
const versions = new Map<string, Set<{ weight: number }>>();

function recharge(owner: string): void {
  const heaviest = [...(versions.get(owner) ?? [])].reduce((most, { weight }) => Math.max(most, weight), 0);
  listRoom.charge(owner, heaviest - listRoom.heldBy(owner));
  if (heaviest === 0) versions.delete(owner);
}

// A list outlasts its connection, in views and as what a stopped server offers, so only the collector sees its end.
const collected = new FinalizationRegistry<() => void>((release) => release());

function releaseOf(owner: string, version: { weight: number }): () => void {
  return () => {
    versions.get(owner)?.delete(version);
    recharge(owner);
  };
}

/** Reserves `weight` in all for a list that is being filled, for as long as it is in memory. Throws if there is no room. */
export function reserveList(server: string, kind: ListKind, list: Definition[], weight: number): void {
  const [owner, version] = [`${server} ${kind}`, { weight }];
  if (weight > USUAL_LIST && weight - listRoom.heldBy(owner) > Math.max(listRoom.free, 0))
    throw new GatewayError("unavailable", `its list of ${kind} is too long for the gateway's memory; ${MORE_HEAP}`);
  versions.set(owner, (versions.get(owner) ?? new Set()).add(version));
  collected.register(list, releaseOf(owner, version));
  recharge(owner);
}

const digests = new WeakMap<Definition[], string>();

const textOf = ({ json, returns }: Definition): string => (returns ? json.text + JSON.stringify(returns) : json.text);

function digestOf(list: Definition[]): string {
  const known = digests.get(list) ?? digest(list.map(textOf).join(""));
  digests.set(list, known);
  return known;
}

/** Hashes a list in slices, so that `createListing` then holds up no call. */
export async function prepareDigest(list: Definition[]): Promise<void> {
  const hash = createHash("sha256");
  await eachInSlices(list, (definition) => hash.update(textOf(definition)));
  digests.set(list, hash.digest("hex"));
}

export function createListing(info: ServerInfo, lists: Lists): Listing {
  return {
    info,
    lists,
    digest: digest(JSON.stringify(info) + LIST_KINDS.map((kind) => digestOf(lists[kind]))),
  };
}

/** `fresh`, with each list replaced by an equal one that is already `known`, so that nothing is built from it again. */
export function reuseLists(fresh: Listing, known: Listing[]): Listing {
  const lists = { ...fresh.lists };
  for (const kind of LIST_KINDS) {
    lists[kind] = known.find((one) => digestOf(one.lists[kind]) === digestOf(lists[kind]))?.lists[kind] ?? lists[kind];
  }
  return known.find((one) => one.digest === fresh.digest) ?? { ...fresh, lists };
}

export const topicKey = ({ kind, id }: Topic): string => `${kind} ${id}`;

/** An update may name a part of the resource that was subscribed to. */
export const covers = (watched: string, uri: string): boolean =>
  uri.startsWith(watched) && (uri === watched || watched.endsWith("/") || "/#?".includes(uri.charAt(watched.length)));
