import MiniSearch from "minisearch";
import { dig } from "../../protocol/json.ts";
import type { Entry } from "../catalog.ts";
import { termsOf } from "./terms.ts";

export type Search = (query: string, limit: number) => Entry[];

const WEIGHTS = { name: 1.2, server: 1, description: 1, parameters: 0.4 };
/** Plain BM25. The default adds a bonus for any match, which favours long descriptions. */
const RANKING = { boost: WEIGHTS, bm25: { k: 1.2, b: 0.75, d: 0 }, prefix: (term: string): boolean => term.length > 3 };
const MOST_QUERY_TERMS = 64;

function documentOf({ definition, description, fullName, source }: Entry): Record<keyof typeof WEIGHTS, string> {
  const tool: unknown = JSON.parse(definition.json.text);
  const parameters = Object.entries(dig(tool, "inputSchema", "properties") ?? {});
  const { prefix } = source.settings;
  return {
    name: `${fullName.slice(prefix.length)} ${dig(tool, "title") ?? dig(tool, "annotations", "title") ?? ""}`,
    server: prefix === source.name ? prefix : `${source.name} ${prefix}`,
    description: String(description ?? dig(tool, "description") ?? ""),
    // Nothing has checked what stands inside a schema.
    parameters: parameters
      .flatMap(([name, schema]) => [name, dig(schema, "description")])
      .filter((part) => typeof part === "string")
      .join(" "),
  };
}

/** Indexes tools for keyword search, ranked by BM25 over weighted fields. */
export function indexTools(tools: ReadonlyMap<string, Entry>): Search {
  const index = new MiniSearch({ fields: Object.keys(WEIGHTS), tokenize: termsOf, processTerm: (term) => term });
  index.addAll([...tools.values()].map((entry) => ({ id: entry.name, ...documentOf(entry) })));
  return (query, limit) => {
    const terms = [...new Set(termsOf(query.slice(0, 2000)))].slice(0, MOST_QUERY_TERMS);
    const ranked = index.search("", { ...RANKING, tokenize: () => terms }).map(({ id }) => String(id));
    // A tool's name finds it first, with or without its prefix, even if it is a stop word such as `about`.
    const asked = query.trim();
    const named = [...tools.values()].filter(
      ({ fullName, source: { settings } }) => fullName === (settings.prefix ? `${settings.prefix}__${asked}` : asked),
    );
    const names = new Set([asked, ...named.map(({ name }) => name), ...ranked.slice(0, limit)]);
    return [...names].flatMap((name) => tools.get(name) ?? []).slice(0, limit);
  };
}
