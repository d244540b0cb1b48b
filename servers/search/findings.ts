import { z } from "zod";

export const searchRequest = z.object({
  query: z
    .string()
    .trim()
    .min(1, "Give some words to search for")
    .max(2000)
    .describe("What to search for, as you would type it into a search engine."),
  count: z.number().int().min(1).max(10).default(5).describe("The most results to return."),
  recency: z
    .enum(["hour", "day", "week", "month", "year"])
    .optional()
    .describe("Only pages from the past hour, day, week, month or year. Set it for news; leave it out otherwise."),
});

export const searchReport = z.object({
  query: z.string(),
  source: z.string().describe("The provider that answered"),
  note: z.string().optional().describe("A caveat to pass on to the user"),
  answer: z.string().optional().describe("The search engine's direct answer"),
  results: z
    .array(z.object({ title: z.string(), link: z.string(), snippet: z.string(), date: z.string().optional() }))
    .describe("Best first"),
  knowledge_graph: z
    .object({ title: z.string(), description: z.string().optional() })
    .nullable()
    .describe("A summary of the subject, if the search engine has one"),
});

export type SearchRequest = z.output<typeof searchRequest>;
export type SearchReport = z.output<typeof searchReport>;
type Findings = Pick<SearchReport, "results"> & Partial<Pick<SearchReport, "note" | "answer" | "knowledge_graph">>;

export interface SearchProvider {
  name: string;
  search(request: SearchRequest, signal: AbortSignal): Promise<Findings>;
}

/** A provider's list without its malformed entries, so that one of them does not cost the rest. */
export function usableEntries<Entry>(entry: z.ZodType<Entry>): z.ZodType<Entry[]> {
  return z.array(z.unknown()).transform((list) => list.flatMap((item) => entry.safeParse(item).data ?? []));
}

/** Text that a provider may leave out, or send as null. */
export const optionalText = z.string().trim().min(1).optional().catch(undefined);
