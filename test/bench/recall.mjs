// Usage: node test/bench/recall.mjs TOOLS.json TASKS.json [BASE_URL MODEL]. Prints search's recall over a labelled
// catalog, with embeddings if a service is named, and then the time of a search over 5,000 tools.
// TOOLS is [{ server, name, description, inputSchema }]. TASKS is [{ searches: [query], needs: [["server/name"]] }],
// where any member of a group in `needs` will do.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Views } from "../../dist/src/catalog/views.js";
import { Embeddings } from "../../dist/src/plugins/search/embeddings.js";
import { rank } from "../../dist/src/plugins/search/ranking.js";
import { Json } from "../../dist/src/protocol/json.js";

const [tools, tasks] = process.argv.slice(2, 4).map((file) => JSON.parse(readFileSync(file, "utf8")));
const [baseUrl, model] = process.argv.slice(4);

/** The catalog's servers, `copies` times over. The copies differ in no text, so they need no further vectors. */
function sectionsOf(copies) {
  const sources = [...new Set(tools.map(({ server }) => server))].map((name) => {
    const own = tools.filter(({ server }) => server === name).map((tool) => ({ id: tool.name, json: Json.of(tool) }));
    return { name, settings: { prefix: name, tools: {} }, listingFor: () => ({ lists: { prompts: [], tools: own } }) };
  });
  const create = () => new Views({ limits: { nameLength: 64 } }, sources, () => []).create({}).toolSections;
  return Array.from({ length: copies }, create).flat();
}

const state = mkdtempSync(join(tmpdir(), "recall-"));
process.on("exit", () => rmSync(state, { recursive: true }));
const fail = (message) => {
  console.error(message);
  process.exit(1);
};
const services = { log: { warn: fail }, secrets: { mask: (text) => text } };
const embeddings = baseUrl && new Embeddings({ baseUrl, model }, { SWITCHBOARD_STATE_DIR: state }, services);

/** Unlike the gateway, this waits until every tool has its vector. */
async function similarities(sections, query) {
  return (await embeddings.similarities(sections, query)) ?? similarities(sections, query);
}
const search = (sections, query) => rank(sections, query, 20, embeddings ? similarities : undefined);

const catalog = sectionsOf(1);
const recall = { 5: 0, 20: 0 };
for (const { searches, needs } of tasks) {
  const results = [];
  for (const query of searches) results.push(await search(catalog, query));
  for (const first of [5, 20]) {
    const found = results.flatMap((one) => one.slice(0, first)).map((one) => `${one.source.name}/${one.definition.id}`);
    recall[first] +=
      needs.filter((group) => group.some((id) => found.includes(id))).length / needs.length / tasks.length;
  }
}
console.log(`recall@5 ${recall[5].toFixed(3)} and @20 ${recall[20].toFixed(3)} over ${tasks.length} tasks`);

const copies = Math.ceil(5000 / tools.length);
const large = sectionsOf(copies);
const queries = tasks.flatMap(({ searches }) => searches);
await search(large, "warm up");
const before = process.cpuUsage();
for (const query of queries) await search(large, query);
const { user, system } = process.cpuUsage(before);
const ms = (user + system) / 1000 / queries.length;
console.log(
  `${ms.toFixed(1)} ms of CPU for a search over ${copies * tools.length} tools, as the mean of ${queries.length}`,
);
if (embeddings) embeddings.close();
