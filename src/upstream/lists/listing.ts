import { digest } from "../../protocol/digest.ts";
import { LIST_KINDS, type ListKind } from "../../protocol/lists.ts";
import type { Greeting } from "../mcp/handshake.ts";
import type { Definition } from "./definitions.ts";

export type Lists = Record<ListKind, Definition[]>;

/** All that a server offers, at one moment. It is never changed, only replaced. */
export interface Listing {
  greeting: Greeting;
  lists: Lists;
  /** Equal for listings that offer the same. */
  digest: string;
}

export const NO_LISTS: Lists = { tools: [], prompts: [], resources: [], resourceTemplates: [] };

const digests = new WeakMap<Definition[], string>();

function digestOf(list: Definition[]): string {
  const known =
    digests.get(list) ?? digest(list.map(({ json, returns }) => json.text + (JSON.stringify(returns) ?? "")).join());
  digests.set(list, known);
  return known;
}

export function createListing(greeting: Greeting, lists: Lists): Listing {
  return {
    greeting,
    lists,
    digest: digest(JSON.stringify(greeting) + LIST_KINDS.map((kind) => digestOf(lists[kind]))),
  };
}

/** The same listing, made of the lists that are already `known` where it can be. What was built from those then holds. */
export function reuseLists(fresh: Listing, known: Listing[]): Listing {
  const lists = { ...fresh.lists };
  for (const kind of LIST_KINDS) {
    lists[kind] = known.find((one) => digestOf(one.lists[kind]) === digestOf(lists[kind]))?.lists[kind] ?? lists[kind];
  }
  return known.find((one) => one.digest === fresh.digest) ?? { ...fresh, lists };
}
