// Usage: node test/bench/recall.mjs TOOLS.json TASKS.json. Prints search mode's recall@5 over a labelled catalog.
// TOOLS is [{ server, name, description, inputSchema }]. TASKS is [{ searches: [query], needs: [["server/name"]] }],
// where any member of a group in `needs` will do.
import { readFileSync } from "node:fs";
import { buildCatalog } from "../../dist/src/catalog/catalog.js";
import { indexTools } from "../../dist/src/catalog/search/ranking.js";
import { Json } from "../../dist/src/protocol/json.js";

const [tools, tasks] = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const members = [...new Set(tools.map(({ server }) => server))].map((name) => ({
  upstream: { name, settings: { prefix: name, tools: {} } },
  listing: {
    lists: {
      prompts: [],
      tools: tools.filter(({ server }) => server === name).map((tool) => ({ id: tool.name, json: Json.of(tool) })),
    },
  },
}));
const search = indexTools(new Map(buildCatalog(members, 64).tools.map((entry) => [entry.name, entry])));

const recalls = tasks.map(({ searches, needs }) => {
  const found = searches
    .flatMap((query) => search(query, 5))
    .map(({ upstream, definition }) => `${upstream.name}/${definition.id}`);
  return needs.filter((group) => group.some((id) => found.includes(id))).length / needs.length;
});
console.log(
  `recall@5 ${(recalls.reduce((sum, one) => sum + one) / tasks.length).toFixed(3)} over ${tasks.length} tasks`,
);
