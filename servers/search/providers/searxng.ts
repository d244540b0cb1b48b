import { z } from "zod";
import { type HttpClient, readJson } from "../../runtime/http-client.ts";
import { ProviderError } from "../../runtime/providers.ts";
import { optionalText, type SearchProvider, usableEntries } from "../findings.ts";

const searchReply = z.object({
  results: usableEntries(
    z.object({ url: z.string().min(1), title: optionalText, content: optionalText, publishedDate: optionalText }),
  ),
  unresponsive_engines: z.array(z.unknown()).catch([]),
});

export function searxng(http: HttpClient, base: URL): SearchProvider {
  return {
    name: "SearXNG",
    async search({ query: q, recency }, signal) {
      const query = { q, format: "json", time_range: recency === "hour" ? "day" : recency };
      const reply = await http({ base, path: "/search", query, signal });
      if (reply.status === 403) {
        throw new ProviderError("refused the request (HTTP 403); add json to search.formats in its settings.yml");
      }
      const { results, unresponsive_engines } = readJson(reply, searchReply);
      if (results.length === 0 && unresponsive_engines.length > 0) {
        throw new ProviderError(`found nothing while ${unresponsive_engines.length} of its engines did not respond`);
      }
      return {
        note:
          recency === "hour" ? "SearXNG cannot filter by the hour; these results are from the past day." : undefined,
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
