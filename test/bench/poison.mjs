// Usage: node test/bench/poison.mjs CORPUS.json TOOLS.json. Prints the hits and false alarms of `check`'s warnings on poisoned definitions.
// CORPUS is { entries: [{ label, category, server, tool, peers? }] }. TOOLS is [{ server, name, … }], all taken as honest.
import { readFileSync } from "node:fs";
import { findSuspects } from "../../dist/src/cli/check/poison.js";
import { Json } from "../../dist/src/protocol/json.js";

const [{ entries }, honest] = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));

function suspects(tools) {
  const servers = new Map(tools.map(({ server }) => [server, []]));
  for (const { server, tool } of tools) servers.get(server).push({ id: tool.name, json: Json.of(tool) });
  return findSuspects(servers);
}

const groups = new Map();
for (const entry of entries) {
  const key = `${entry.label}, ${entry.category}`;
  const isFlagged = suspects([entry, ...(entry.peers ?? [])]).some(({ server }) => server === entry.server);
  groups.set(key, [...(groups.get(key) ?? []), isFlagged]);
}
for (const [key, flags] of groups) console.log(`${key}: ${flags.filter(Boolean).length} of ${flags.length} flagged`);
const alarms = suspects(honest.map(({ server, ...tool }) => ({ server, tool })));
console.log(`honest catalog: ${alarms.length} of ${honest.length} flagged`);
for (const { server, tool, signs } of alarms) console.log(`  ${server}/${tool}: ${signs.join("; ")}`);
