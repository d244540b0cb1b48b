#!/usr/bin/env node
// A server whose tool says how it was started. With STUBBORN set, it outlives its input.
import { createInterface } from "node:readline";

const { pid, ppid, env, argv } = process;
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "s", version: "1" },
  }),
  "tools/list": () => ({
    tools: [{ name: "look", inputSchema: { type: "object", properties: { path: { type: "string" } } } }],
  }),
  "tools/call": () => ({ content: [{ type: "text", text: JSON.stringify({ pid, ppid, env, args: argv.slice(2) }) }] }),
};
createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const answer = results[method]
    ? { result: results[method](params) }
    : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
if (env.STUBBORN) setTimeout(() => {}, 600_000);
