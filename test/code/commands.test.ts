import { expect, test } from "vitest";
import { calls, repeatsResults, scriptedModel } from "../agent/scripted-model.ts";
import { fromRoot, Lab } from "../fixtures/lab.ts";

test("check counts each profile's tokens, and says where code mode would pay", async () => {
  const lab = new Lab();
  const description = "Lists the invoices of one customer, a page at a time. ".repeat(20);
  const tools = Array.from({ length: 60 }, (_, at) => ({
    name: `t${at}`,
    description,
    inputSchema: { type: "object" },
  }));
  const profiles = { few: { allow: "a__t1" }, lean: { mode: "code" } };
  lab.write({ servers: { a: lab.puppet("a", { tools }) }, profiles });
  const { out } = await lab.run(["check"]);
  expect(out).toMatch(/\/mcp lists 60 tools, about 1\d,\d{3} tokens\n +code mode would pay: .* about \d{3} tokens\n/);
  expect(out).toMatch(/\/mcp\/few lists 1 tool, about \d{3} tokens\n\/mcp\/lean lists 4 tools, about \d{3} tokens\n/);
});

test("in code mode the agent finds a real server's tool, gets an outline, and queries the result", async () => {
  const lab = new Lab();
  const path = lab.write(
    Array.from({ length: 3000 }, (_, id) => ({ id })),
    "rows.json",
  );
  const code = `return (await tools.files__read_text_file({ path: ${JSON.stringify(path)} })).content`;
  const queries = (request, response) => {
    const [, id] = /id "(\w+)".*3000 items/s.exec(request.messages.at(-1).content);
    calls(["read_result", { id, query: "result.filter(({ id }) => id % 2).length" }])(request, response);
  };
  const api = await scriptedModel(
    calls(["search_tools", { query: "read a text file" }]),
    calls(["run_read_only_code", { code }]),
    queries,
    repeatsResults,
  );
  lab.defer(api.close);
  const server = fromRoot("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
  const files = { command: process.execPath, args: [server, lab.folder] };
  lab.write({ servers: { files }, profiles: { default: { mode: "code" } } });
  const { out } = await lab.run(["agent", "How many are odd?"], { OPENAI_API_KEY: "k", OPENAI_BASE_URL: api.url });
  expect(out.trim()).toBe("1500");
  expect(JSON.stringify(api.requests[1])).toContain("tools.files__read_text_file({ path: string");
});
