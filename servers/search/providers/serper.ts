import { z } from "zod";
import { type HttpClient, type Reply, readJson } from "../../runtime/http-client.ts";
import { ProviderError } from "../../runtime/providers.ts";
import { optionalText, type SearchProvider, usableEntries } from "../findings.ts";

const PERIODS = { hour: "qdr:h", day: "qdr:d", week: "qdr:w", month: "qdr:m", year: "qdr:y" };

const searchReply = z.object({
  organic: usableEntries(
    z.object({ title: optionalText, link: z.string().min(1), snippet: optionalText, date: optionalText }),
  ).nullish(),
  knowledgeGraph: z.object({ title: z.string(), description: optionalText }).optional().catch(undefined),
  answerBox: z.object({ answer: optionalText, snippet: optionalText }).optional().catch(undefined),
});

export function serper(http: HttpClient, base: URL, key: string): SearchProvider {
  return {
    name: "Serper",
    async search({ query, count, recency }, signal) {
      const json = { q: query, num: count, tbs: recency && PERIODS[recency] };
      const reply = await http({ base, path: "/search", headers: { "x-api-key": key }, json, signal });
      const refusal = explainRefusal(reply);
      if (refusal) throw new ProviderError(refusal);
      const { organic, knowledgeGraph, answerBox } = readJson(reply, searchReply);
      return {
        answer: answerBox?.answer ?? answerBox?.snippet,
        results: (organic ?? []).map(({ link, title = link, snippet = "", date }) => ({ title, link, snippet, date })),
        knowledge_graph: knowledgeGraph,
      };
    },
  };
}

/** In our own words, since a reply could echo the key. */
function explainRefusal({ status, text }: Reply): string | undefined {
  if (status === 401 || status === 403) return `refused SERPER_API_KEY (HTTP ${status})`;
  if (status !== 400) return undefined;
  if (/not enough credits/i.test(text)) return "says that the account has not enough credits";
  if (/query pattern not allowed/i.test(text)) {
    return "does not allow this query pattern on a free account; search again without quotes, site: or OR";
  }
  return undefined;
}
