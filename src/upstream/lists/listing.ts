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

export function createListing(greeting: Greeting, lists: Lists): Listing {
  const entries = LIST_KINDS.map((kind) => lists[kind].map(({ json }) => json.text).join());
  return { greeting, lists, digest: digest(JSON.stringify(greeting) + entries.join("\n")) };
}
