// Usage: node test/bench/recall.mjs TOOLS.json TASKS.json. Prints search mode's recall@5 over a labelled catalog.
// TOOLS is [{ server, name, description, inputSchema }]. TASKS is [{ searches: [query], needs: [["server/name"]] }],
// where any member of a group in `needs` will do.
import { readFileSync } from "node:fs";
import { indexTools } from "../../dist/src/catalog/search/ranking.js";
import { View } from "../../dist/src/catalog/view.js";
import { Json } from "../../dist/src/protocol/json.js";

const [tools, tasks] = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const members = [...new Set(tools.map(({ server }) => server))].map((name) => ({
  source: { name, settings: { prefix: name, tools: {} } },
  listing: {
    lists: {
      prompts: [],
      tools: tools.filter(({ server }) => server === name).map((tool) => ({ id: tool.name, json: Json.of(tool) })),
    },
  },
}));
const search = indexTools(new View(members, { nameLength: 64 }).tools);

const recalls = tasks.map(({ searches, needs }) => {
  const found = searches
    .flatMap((query) => search(query, 5))
    .map(({ source, definition }) => `${source.name}/${definition.id}`);
  return needs.filter((group) => group.some((id) => found.includes(id))).length / needs.length;
});
console.log(
  `recall@5 ${(recalls.reduce((sum, one) => sum + one) / tasks.length).toFixed(3)} over ${tasks.length} tasks`,
);
