import { z } from "zod";
import { type HttpClient, readJson } from "../../runtime/http-client.ts";
import { NoMatch, ProviderError } from "../../runtime/providers.ts";
import { optionalText, type SearchProvider, usableEntries } from "../findings.ts";

const searchReply = z.object({
  results: usableEntries(
    z.object({ url: z.string().min(1), title: optionalText, content: optionalText, publishedDate: optionalText }),
  ),
  // Text in older versions.
  answers: usableEntries(
    z.union([z.string(), z.object({ answer: z.string() }).transform(({ answer }) => answer)]),
  ).catch([]),
  unresponsive_engines: z.array(z.unknown()).catch([]),
});

/** `!!g` asks for a redirect to another search engine, and `!!` alone for one to the first result. */
function withoutBangs(query: string): string {
  const words = query.replace(/(^|\s)!!\S*/g, "").trim() || query.replaceAll("!", "").trim();
  if (!words) throw new NoMatch("was given no words to search for");
  return words;
}

export function searxng(http: HttpClient, base: URL): SearchProvider {
  return {
    name: "SearXNG",
    async search({ query: words, recency }, signal) {
      const query = { q: withoutBangs(words), format: "json", time_range: recency === "hour" ? "day" : recency };
      const reply = await http({ base, path: "/search", query, signal });
      if (reply.status === 403) {
        throw new ProviderError("refused the request (HTTP 403); add json to search.formats in its settings.yml");
      }
      const { results, answers, unresponsive_engines } = readJson(reply, searchReply);
      const answer = answers.join("\n").trim() || undefined;
      if (!answer && results.length === 0 && unresponsive_engines.length > 0) {
        throw new ProviderError(`found nothing while ${unresponsive_engines.length} of its engines did not respond`);
      }
      return {
        note:
          recency === "hour" ? "SearXNG cannot filter by the hour; these results are from the past day." : undefined,
        answer,
        results: results.map(({ url, title = url, content = "", publishedDate }) => ({
          title,
          link: url,
          snippet: content,
          date: publishedDate,
        })),
      };
    },
  };
}
