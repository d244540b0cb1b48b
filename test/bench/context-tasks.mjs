// Three tasks on the reference filesystem and memory servers, each as the turns that a model would take in either
// mode. `turn` makes one reply's calls and gives their texts. In list mode the code here does the model's reading.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { writeConfig } from "./subjects.mjs";

const CITIES = ["Lagos", "Lima", "Oslo", "Osaka", "Perth"];
const rows = (length, make) => Array.from({ length }, (_, at) => make(at));
const order = (id) => ({
  id,
  customer: `Customer ${(id * 7) % 200}`,
  status: id % 11 === 0 ? "late" : "delivered",
  total: (id * 37) % 500,
  placedAt: new Date(Date.UTC(2026, 0, 1, id)).toISOString(),
});
const [WEEK, YEAR] = [writeConfig(rows(150, order)), writeConfig(rows(10_000, order))];

export function taskServers() {
  const reference = (name, ...args) => ({
    command: process.execPath,
    args: [fileURLToPath(import.meta.resolve(`@modelcontextprotocol/server-${name}/dist/index.js`)), ...args],
  });
  const customers = rows(200, (at) => ({
    type: "entity",
    name: `Customer ${at}`,
    entityType: "customer",
    observations: [`Lives in ${CITIES[at % 5]}`],
  }));
  const graph = writeConfig({});
  writeFileSync(graph, customers.map((one) => JSON.stringify(one)).join("\n"));
  return {
    disk: reference("filesystem", dirname(WEEK)),
    crm: { ...reference("memory"), env: { MEMORY_FILE_PATH: graph } },
  };
}

/** A model can only call what a search has named. */
async function search(turn, wanted) {
  const replies = await turn(...Object.keys(wanted).map((query) => ["search_tools", { query }]));
  for (const [at, name] of Object.values(wanted).entries()) assert.ok(replies[at].includes(name), `${name} not found`);
}

const script = async (turn, code) => (await turn(["run_read_only_code", { code }]))[0];
const reading = (path) => `JSON.parse((await tools.disk__read_text_file({ path: ${JSON.stringify(path)} })).content)`;

export const TASKS = [
  {
    title: "a lookup",
    question: "Where does Customer 42 live, by the knowledge graph?",
    async inList(turn) {
      const [found] = await turn(["crm__open_nodes", { names: ["Customer 42"] }]);
      return JSON.parse(found).entities[0].observations[0];
    },
    async inCode(turn) {
      await search(turn, { "open knowledge graph node by name": "crm__open_nodes" });
      const found = await script(turn, 'return tools.crm__open_nodes({ names: ["Customer 42"] })');
      return JSON.parse(found).entities[0].observations[0];
    },
  },
  {
    title: "a join of two servers",
    question: `What did the customers who live in Oslo spend, by the orders in ${WEEK}?`,
    async inList(turn) {
      const [orders, found] = await turn(
        ["disk__read_text_file", { path: WEEK }],
        ["crm__search_nodes", { query: "Oslo" }],
      );
      const names = JSON.parse(found).entities.map(({ name }) => name);
      return String(JSON.parse(orders).reduce((sum, one) => sum + (names.includes(one.customer) ? one.total : 0), 0));
    },
    async inCode(turn) {
      await search(turn, { "read text file": "disk__read_text_file", "search knowledge graph": "crm__search_nodes" });
      await script(turn, `return ${reading(WEEK)}[0]`);
      return script(
        turn,
        `const names = (await tools.crm__search_nodes({ query: "Oslo" })).entities.map(({ name }) => name);
        return ${reading(WEEK)}.filter((one) => names.includes(one.customer)).reduce((sum, one) => sum + one.total, 0)`,
      );
    },
  },
  {
    title: "a count over a 1 MB result",
    question: `How many of the orders in ${YEAR} were late?`,
    async inList(turn) {
      const [orders] = await turn(["disk__read_text_file", { path: YEAR }]);
      assert.ok(orders.length > 1e6);
      return String(JSON.parse(orders).filter(({ status }) => status === "late").length);
    },
    async inCode(turn) {
      await search(turn, { "read text file": "disk__read_text_file" });
      const [, id] = /id "(\w+)"/.exec(await script(turn, `return ${reading(YEAR)}`));
      const query = 'result.filter(({ status }) => status === "late").length';
      return (await turn(["read_result", { id, query }]))[0];
    },
  },
];
