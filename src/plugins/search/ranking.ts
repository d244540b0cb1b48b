// Ranks a view's tools by BM25F. Each server has its own index, and their statistics are summed at each query,
// so that a change of one server's tools rebuilds no other index. With embeddings, that ranking is fused with one by meaning.

import { eachInSlices, nextSlice } from "../../lib/async.ts";
import { Memo } from "../../lib/memo.ts";
import type { Entry, Hooks, Section } from "../../plugin.ts";
import { dig } from "../../protocol/json.ts";
import { synonymsOf } from "./synonyms.ts";
import { termsOf } from "./terms.ts";

const FIELDS = ["name", "server", "description", "parameters"] as const;
type Field = (typeof FIELDS)[number];

/** The index of one server's tools. Every view that shows the same section shares it. */
interface SectionIndex {
  entries: Entry[];
  /** How many terms each field has, by its slot: the tool's place in `entries` times the number of fields, plus its own. */
  lengths: number[];
  /** The slot of each of a term's occurrences. Objects in their place would keep the garbage collector busy. */
  postings: Map<string, number[]>;
  /** The terms, by their first `MIN_PREFIX` characters. */
  termsByPrefix: Map<string, string[]>;
}

const MIN_PREFIX = 4;
/** Only this much of a field is indexed, which bounds the time that one tool takes. */
const MAX_FIELD = 8000;

/** Tools that only an MCP App may call are never found. */
export const searchable = ({ entries }: Section): Entry[] => entries.filter(({ definition }) => !definition.appOnly);

export function fieldsOf({ definition, description, fullName, source }: Entry): Record<Field, string> {
  const tool: unknown = JSON.parse(definition.json.text);
  const parameters = Object.entries(dig(tool, "inputSchema", "properties") ?? {});
  const { prefix } = source.settings;
  return {
    name: `${fullName.slice(prefix.length)} ${dig(tool, "title") ?? dig(tool, "annotations", "title") ?? ""}`,
    server: prefix === source.name ? prefix : `${source.name} ${prefix}`,
    description: String(description ?? dig(tool, "description") ?? ""),
    // A server's schema may hold anything, so a description that is not text is dropped.
    parameters: parameters
      .flatMap(([name, schema]) => [name, dig(schema, "description")])
      .filter((part) => typeof part === "string")
      .join(" "),
  };
}

/** Says whether the key is new. */
function append<Item>(lists: Map<string, Item[]>, key: string, item: Item): boolean {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
  return !list;
}

function add({ entries, lengths, postings, termsByPrefix }: SectionIndex, entry: Entry): void {
  const texts = fieldsOf(entry);
  for (const field of FIELDS) {
    const terms = termsOf(texts[field].slice(0, MAX_FIELD));
    for (const term of terms) {
      const isNew = append(postings, term, lengths.length);
      if (isNew && term.length > MIN_PREFIX) append(termsByPrefix, term.slice(0, MIN_PREFIX), term);
    }
    lengths.push(terms.length);
  }
  entries.push(entry);
}

async function build(section: Section): Promise<SectionIndex> {
  const index = { entries: [], lengths: [], postings: new Map(), termsByPrefix: new Map() };
  await eachInSlices(searchable(section), (entry) => add(index, entry));
  return index;
}

const indexes = new Memo<Promise<SectionIndex>>();

export const indexOf = (section: Section): Promise<SectionIndex> => indexes.get([section], () => build(section));

/** A word in a name says more than one in prose, and a parameter's says less. */
const WEIGHTS: Record<Field, number> = { name: 3, server: 2, description: 1, parameters: 0.4 };
/** BM25's usual constants. */
const [K1, B] = [1.2, 0.75];
/** What `repository` counts for when the query says `repo`. */
const PREFIX_WEIGHT = 0.5;
/** What `directory` counts for when the query says `folder`. */
const SYNONYM_WEIGHT = 1 / 3;
const MAX_QUERY = 2000;
const MAX_QUERY_TERMS = 64;

/** A view's indexes together. A list of scores has one for each of `entries`. */
interface Collection {
  indexes: SectionIndex[];
  entries: Entry[];
  /** By slot, what one occurrence adds to a tool's frequency. It is less in a field that is longer than usual. */
  weights: number[];
  /** By term. It fills as terms are asked for. */
  matches: Map<string, Match>;
}

/** The tools that have a term, and how much of it each has: BM25's saturated frequency. */
interface Match {
  places: number[];
  strengths: number[];
}

function collect(indexes: SectionIndex[]): Collection {
  const entries = indexes.flatMap((index) => index.entries);
  const weights = indexes.flatMap((index) => index.lengths);
  FIELDS.forEach((field, first) => {
    let total = 0;
    for (let slot = first; slot < weights.length; slot += FIELDS.length) total += weights[slot] ?? 0;
    for (let slot = first; slot < weights.length; slot += FIELDS.length)
      weights[slot] = WEIGHTS[field] / (1 - B + (B * (weights[slot] ?? 0) * entries.length) / total);
  });
  return { indexes, entries, weights, matches: new Map() };
}

const collections = new Memo<Promise<Collection>>();

const collectionOf = (sections: readonly Section[]): Promise<Collection> =>
  collections.get([sections], async () => {
    const built: SectionIndex[] = [];
    for (const section of sections) built.push(await indexOf(section));
    return collect(built);
  });

function matchOf(term: string, { indexes, weights, matches }: Collection): Match {
  const known = matches.get(term);
  if (known) return known;
  const [places, frequencies]: [number[], number[]] = [[], []];
  let first = 0;
  for (const { postings, lengths } of indexes) {
    for (const slot of postings.get(term) ?? []) {
      const place = Math.floor((first + slot) / FIELDS.length);
      const before = places.at(-1) === place ? frequencies.pop() : undefined;
      if (before === undefined) places.push(place);
      frequencies.push((before ?? 0) + (weights[first + slot] ?? 0));
    }
    first += lengths.length;
  }
  const match = { places, strengths: frequencies.map((frequency) => frequency / (K1 + frequency)) };
  // Queries can hold any number of words that no tool has, so those are not remembered.
  if (match.places.length > 0) matches.set(term, match);
  return match;
}

/** The terms that count for one of a query's, with their weights: itself, its synonyms, and words that start with it. */
function variantsOf(asked: string, query: string[], { indexes }: Collection): Map<string, number> {
  // A synonym that the query has too is counted on its own.
  const synonyms = synonymsOf(asked).filter((term) => !query.includes(term));
  const variants = new Map(synonyms.map((term) => [term, SYNONYM_WEIGHT]));
  const prefix = asked.slice(0, MIN_PREFIX);
  for (const { termsByPrefix } of indexes)
    for (const term of termsByPrefix.get(prefix) ?? []) if (term.startsWith(asked)) variants.set(term, PREFIX_WEIGHT);
  return variants.set(asked, 1);
}

/** Each tool's score is the sum, over the query's terms, of its best variant of each. */
function keywordScores(query: string, collection: Collection): Float64Array {
  const size = collection.entries.length;
  const [totals, best] = [new Float64Array(size), new Float64Array(size)];
  const terms = [...new Set(termsOf(query))].slice(0, MAX_QUERY_TERMS);
  for (const asked of terms) {
    best.fill(0);
    const askedCount = matchOf(asked, collection).places.length;
    for (const [term, weight] of variantsOf(asked, terms, collection)) {
      const { places, strengths } = matchOf(term, collection);
      // A variant counts as no rarer than the word that was asked for, or it could outrank that.
      const count = Math.max(places.length, askedCount);
      const rarity = Math.log(1 + (size - count + 0.5) / (count + 0.5));
      places.forEach((place, at) => {
        const gain = weight * rarity * (strengths[at] ?? 0) - (best[place] ?? 0);
        if (gain <= 0) return;
        best[place] = (best[place] ?? 0) + gain;
        totals[place] = (totals[place] ?? 0) + gain;
      });
    }
  }
  return totals;
}

/** The places of the highest scores above 0, best first. */
function highest(scores: Float64Array, count: number): number[] {
  const places: number[] = [];
  let least = Number.MIN_VALUE;
  const byScore = (a: number, b: number): number => (scores[b] ?? 0) - (scores[a] ?? 0);
  for (let place = 0; place < scores.length; place++) {
    if ((scores[place] ?? 0) < least || places.push(place) < count * 2) continue;
    // Sorting all would take longer than scoring them, so the bar is raised as the list fills.
    least = scores[places.sort(byScore)[count - 1] ?? 0] ?? 0;
    places.length = count;
  }
  return places.sort(byScore).slice(0, count);
}

/** Reciprocal rank fusion. Its usual constant of 60 suits long lists, and blurs the first few places. */
const FUSION = { constant: 10, depth: 200, meaning: 2, keywords: 1 };

function fuse(keywords: Float64Array, meaning: Float64Array): Float64Array {
  const fused = new Float64Array(keywords.length);
  const addRanks = (scores: Float64Array, weight: number): void => {
    const places = highest(scores, FUSION.depth);
    // Tools that tie share the last of their ranks, as their order says nothing.
    const ranks = new Map(places.map((place, at) => [scores[place], at + 1]));
    for (const place of places)
      fused[place] = (fused[place] ?? 0) + weight / (FUSION.constant + (ranks.get(scores[place]) ?? 0));
  };
  addRanks(keywords, FUSION.keywords);
  addRanks(meaning, FUSION.meaning);
  return fused;
}

/** The tools of exactly this name, with or without their prefix. They come first, even for a stop word like `about`. */
function named(asked: string, { entries }: Collection): Entry[] {
  const hasOwnName = ({ fullName, source: { settings } }: Entry): boolean =>
    fullName.endsWith(asked) && fullName === (settings.prefix ? `${settings.prefix}__${asked}` : asked);
  return [...entries.filter(({ name }) => name === asked), ...entries.filter(hasOwnName)];
}

/** The tools that match `query`, best first. */
export async function rank(
  sections: readonly Section[],
  query: string,
  limit: number,
  similarities?: Hooks["similarities"],
): Promise<Entry[]> {
  const asked = query.trim().slice(0, MAX_QUERY);
  if (asked === "" || sections.length === 0) return [];
  const [collection, meaning] = await Promise.all([collectionOf(sections), similarities?.(sections, asked)]);
  // Many searches may come at once, and each takes milliseconds over thousands of tools.
  await nextSlice();
  const keywords = keywordScores(asked, collection);
  const best = highest(meaning ? fuse(keywords, meaning) : keywords, limit);
  const found = best.flatMap((place) => collection.entries[place] ?? []);
  return [...new Set([...named(asked, collection), ...found])].slice(0, limit);
}
