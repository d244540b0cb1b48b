import { spawn } from "node:child_process";
import { once } from "node:events";
import { get } from "node:http";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished, test } from "vitest";
import { wikipediaReply, wttrReply } from "./replies.ts";
import { standIn, standIns } from "./stand-ins.ts";

const main = (name: string) => fileURLToPath(new URL(`../../dist/servers/${name}/main.js`, import.meta.url));
const clientInfo = { name: "test", version: "1" };

function start(name: string, args: string[], env: Record<string, string>) {
  const child = spawn(process.execPath, [main(name), ...args], { env });
  onTestFinished(() => void child.kill());
  const output = { stderr: "" };
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  return { child, output, closed: once(child, "close") };
}

test("a hand-written client is served on stdio, and the server exits with a call in flight when stdin ends", async () => {
  const { env, requests } = await standIns({
    OPENWEATHER: [401, { cod: 401 }],
    WTTR: ({ url }) => (url.pathname === "/Mumbai" ? [200, wttrReply()] : "hang"),
  });
  const { child, output, closed } = start("weather", [], { ...env, OPENWEATHER_API_KEY: "secret" });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (message: object) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const nextLine = async () => JSON.parse((await lines.next()).value);

  send({ id: "1", method: "initialize", params: { protocolVersion: "2024-11-05", capabilities: {}, clientInfo } });
  expect(await nextLine()).toMatchObject({ id: "1", result: { protocolVersion: "2024-11-05" } });
  send({ method: "initialized" });
  send({ id: "2", method: "tools/call", params: { name: "get_weather", arguments: { input: { city: "Mumbai" } } } });
  expect(JSON.parse((await nextLine()).result.content[0].text).location).toBe("Mumbai, India");

  send({ id: "3", method: "tools/call", params: { name: "get_weather", arguments: { city: "Pune" } } });
  await expect.poll(() => requests.WTTR).toHaveLength(2);
  child.stdin.end();
  expect(await closed).toEqual([0, null]);
  expect(output.stderr).toContain("OpenWeather refused OPENWEATHER_API_KEY");
  expect(output.stderr).not.toMatch(/secret|Mumbai/);
});

test("a modern client is served on stdio", async () => {
  const { env } = await standIns({ WIKIPEDIA: [200, wikipediaReply] });
  const client = new Client(clientInfo, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [main("search")], env }));
  onTestFinished(() => client.close());
  const { structuredContent } = await client.callTool({ name: "web_search", arguments: { input: { query: "rock" } } });
  expect(structuredContent).toMatchObject({ query: "rock", source: "Wikipedia" });
});

test("--port serves a legacy client on loopback, and refuses a foreign Host or Origin", async () => {
  const { env } = await standIns({ WTTR: [200, wttrReply()] });
  const { output } = start("weather", ["--port", "0"], env);
  await expect.poll(() => output.stderr).toMatch(/serving http:\/\/127\.0\.0\.1:\d+\/mcp\n/);
  const url = new URL(output.stderr.slice(output.stderr.indexOf("http")));

  const client = new LegacyClient(clientInfo);
  await client.connect(new LegacyHttpTransport(url));
  onTestFinished(() => client.close());
  const listed = {
    annotations: { readOnlyHint: true },
    inputSchema: { required: ["city"] },
    outputSchema: { type: "object" },
  };
  expect((await client.listTools()).tools).toMatchObject([
    { name: "get_weather", ...listed },
    { name: "get_forecast", ...listed },
  ]);
  const { structuredContent } = await client.callTool({ name: "get_forecast", arguments: { city: "Mumbai" } });
  expect(structuredContent).toMatchObject({ location: "Mumbai, India" });

  for (const headers of [{ host: "example.com" }, { origin: "https://example.com" }]) {
    const [response] = await once(get(url, { headers, agent: false }), "response");
    expect(response.resume().statusCode).toBe(403);
  }
});

test("a bad option or setting ends the server with one sentence", async () => {
  const { port } = new URL((await standIn([200, ""])).url);
  const cases: [string, string[], Record<string, string>, string][] = [
    ["search", ["--port", port], {}, `port ${port} is in use; choose another with --port`],
    ["search", ["--port", "http"], {}, "--port must be a number from 0 to 65535"],
    ["search", [], { SEARXNG_URL: "localhost:8080" }, "SEARXNG_URL must be a URL that starts with http:// or https://"],
    ["weather", [], { OPEN_METEO_ENABLED: "maybe" }, "OPEN_METEO_ENABLED must be true or false"],
  ];
  await Promise.all(
    cases.map(async ([name, args, env, sentence]) => {
      const { output, closed } = start(name, args, env);
      expect([await closed, output.stderr]).toEqual([[1, null], `${name}: ${sentence}\n`]);
    }),
  );
});
