import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot, Lab, until } from "../fixtures/lab.ts";
import { wttrReply } from "../servers/replies.ts";
import { standIn, standIns } from "../servers/stand-ins.ts";

async function runExample(lab, name, args, env) {
  const child = lab.spawn(process.execPath, [fromRoot(`docs/examples/${name}.mjs`), ...args], env);
  const [code] = await child.closed;
  expect(code, child.err).toBe(0);
  return child.out;
}

test("the embedded gateway serves the bundled servers with no config, and lets its program end", async () => {
  const { env } = await standIns({ WTTR: [200, wttrReply()] });
  const out = await runExample(new Lab(), "embedded", ["Mumbai"], env);
  expect(out).toMatch(/^Tools: .*search__web_search.*\nMumbai, India: 28°C \/ 82°F, Haze\n$/);
});

test("the manual's stage adds to one result and refuses another call", async () => {
  const { env } = await standIns({ WTTR: [200, wttrReply()] });
  const out = await runExample(new Lab(), "stage", [], env);
  expect(out).toMatch(/^Mumbai: weather__get_weather took \d+ ms\nAtlantis: Atlantis has no weather\.\n$/);
  const [, shown] = /```js\n(async function timed.*?)```/s.exec(
    readFileSync(fromRoot("docs/reference/library.md"), "utf8"),
  );
  expect(readFileSync(fromRoot("docs/examples/stage.mjs"), "utf8")).toContain(shown);
});

test("the LangGraph agent prints its route, answers from the tool, runs no write and saves its graph", async () => {
  const lab = new Lab();
  const { env } = await standIns({ WTTR: [200, wttrReply()] });
  const { url, host } = await lab.start({ servers: { weather: { builtin: "weather" }, own: lab.puppet("own") } }, env);
  const lister = await host("modern");
  await until(async () => (await lister.names()).length === 4);
  const tool_calls = ["weather__get_weather", "own__act"].map((name) => ({
    id: name,
    type: "function",
    function: { name, arguments: '{"city":"Mumbai"}' },
  }));
  const api = await standIn(({ body }) => {
    const results = JSON.parse(body).messages.filter(({ role }) => role === "tool");
    const said = results.length > 0 ? { content: results.map(({ content }) => content).join() } : { tool_calls };
    return [200, { choices: [{ message: { role: "assistant", ...said } }] }, { "content-type": "application/json" }];
  });
  const settings = { SWITCHBOARD_URL: url, OPENAI_BASE_URL: api.url, OPENAI_API_KEY: "k" };
  const out = await runExample(lab, "langgraph-agent", ["Weather in Mumbai?"], settings);

  expect(out).toMatch(/^Route: weather__get_weather \{"city":"Mumbai"\}\n.*28°C \/ 82°F.*no tool named own__act\n$/s);
  const { tools, reasoning_effort } = JSON.parse(api.requests[0].body);
  expect(tools.map((tool) => tool.function.name)).not.toContain("own__act");
  expect(reasoning_effort).toBe("none");
  expect(lab.received("own", "tools/call")).toEqual([]);
  expect(readFileSync(join(lab.folder, "graph.mmd"), "utf8")).toContain("route --> respond");
});
