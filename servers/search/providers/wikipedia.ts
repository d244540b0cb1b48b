import { z } from "zod";
import { type HttpClient, readJson } from "../../runtime/http-client.ts";
import { ProviderError } from "../../runtime/providers.ts";
import { optionalText, type SearchProvider, usableEntries } from "../findings.ts";

const NOT_THE_WEB = "This is not a web search: these are Wikipedia articles (CC BY-SA), which may lack recent news.";
const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: " " }));

const searchReply = z.union([
  z.object({ query: z.object({ search: usableEntries(z.object({ title: z.string(), snippet: optionalText })) }) }),
  // MediaWiki reports its errors with HTTP 200.
  z.object({ error: z.object({ code: z.string().regex(/^[\w-]{1,80}$/) }) }),
]);

export function wikipedia(http: HttpClient, base: URL, hasContact: boolean): SearchProvider {
  const articles = `${base.origin}${base.pathname.replace(/\/+$/, "")}/wiki/`;
  return {
    name: "Wikipedia",
    async search({ query: srsearch, count, recency }, signal) {
      const query = { action: "query", list: "search", srsearch, srlimit: count, format: "json" };
      const response = await http({ base, path: "/w/api.php", query, signal });
      if (!hasContact && (response.status === 403 || response.status === 429)) {
        throw new ProviderError(
          `turned the request away (HTTP ${response.status}), as it may without a contact; set WIKIPEDIA_CONTACT to your email address or a URL`,
        );
      }
      const reply = readJson(response, searchReply);
      if ("error" in reply) throw new ProviderError(`refused the search (${reply.error.code})`);
      return {
        note: recency ? `${NOT_THE_WEB} The recency filter was not applied.` : NOT_THE_WEB,
        results: reply.query.search.map(({ title, snippet = "" }) => ({
          title,
          link: articles + encodeURIComponent(title.replaceAll(" ", "_")),
          snippet: plainText(snippet),
        })),
      };
    },
  };
}

/** A snippet is escaped text in which only the matches are marked up. */
function plainText(snippet: string): string {
  return snippet.replace(/<[^>]*>/g, "").replace(/&(#x[\da-f]+|#\d+|\w+);/gi, (entity, name: string) => {
    if (!name.startsWith("#")) return ENTITIES.get(name) ?? entity;
    const codePoint = Number(`0${name.slice(1)}`);
    return codePoint <= 0x10ffff ? String.fromCodePoint(codePoint) : entity;
  });
}
