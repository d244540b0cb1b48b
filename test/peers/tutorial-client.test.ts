// Hand-written clients, as tutorials teach them, break several rules of the protocol. They must work all the same.
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { serperReply, wttrReply } from "../servers/replies.ts";
import { standIns } from "../servers/stand-ins.ts";

test("a client that takes each next line as its reply uses both bundled servers without listing them", async () => {
  const lab = new Lab();
  const { env } = await standIns({ WTTR: [200, wttrReply()], SERPER: [200, serperReply] });
  lab.write({
    servers: { weather: { builtin: "weather", prefix: false }, search: { builtin: "search", prefix: false } },
  });
  const child = lab.cli(["stdio"], { ...env, SERPER_API_KEY: "k" });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  async function request(id, method, params) {
    send({ id, method, params });
    const reply = JSON.parse((await lines.next()).value);
    expect(reply.id).toBe(id);
    return reply.result;
  }
  const call = (id, name, input) => request(id, "tools/call", { name, arguments: { input } });

  const opening = { protocolVersion: "2024-11-05", capabilities: {}, clientInfo: { name: "mine", version: "1.0" } };
  expect((await request("1", "initialize", opening)).protocolVersion).toBe("2024-11-05");
  send({ method: "initialized" });
  const weather = await call("2", "get_weather", { city: "Mumbai" });
  expect(JSON.parse(weather.content[0].text)).toMatchObject({ location: "Mumbai, India", temperature: "28°C / 82°F" });
  const search = await call("3", "web_search", { query: "AI news" });
  expect(JSON.parse(search.content[0].text).results).toHaveLength(5);
  // Some use one id for every request.
  expect((await call("3", "get_weather", { city: "" })).isError).toBe(true);

  child.stdin.end();
  expect(await child.closed).toEqual([0, null]);
  expect((await lines.next()).done).toBe(true);
});
