// The real `uvx` servers and the tutorials' kind of client. Each must give the same directly and through the gateway.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { UV_SETTINGS } from "./install.mjs";
import { Client, gateway, PATIENCE_MS, python, until } from "./peers.mjs";

const run = promisify(execFile);
const client = new Client("go");
const uvx = (...args) => ({ command: "uvx", args, env: { ...UV_SETTINGS, UV_OFFLINE: "1" }, startTimeout: "1m" });
const commandOf = ({ command, args, env }) => [
  "env",
  ...Object.entries(env).map((pair) => pair.join("=")),
  command,
  ...args,
];

async function standIn(respond) {
  const server = createServer(respond);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Gives the server's tools, and the results of `calls`, without what only one era has. */
async function transcript(target, mode, calls) {
  await client.send("connect", { ...target, mode });
  const tools = async () => (await client.send("tools")).tools;
  await until("the server's tools", async () => (await tools()).length > 0);
  const results = [];
  for (const [name, args] of calls) {
    const { content, structuredContent, isError } = await client.send("call", { name, arguments: args });
    results.push({ content, structuredContent, isError });
  }
  const listed = Object.fromEntries((await tools()).map((tool) => [tool.name, tool]));
  await client.send("close");
  // A run may last past midnight.
  return { listed, results: JSON.parse(JSON.stringify(results).replace(/\d{4}-\d\d-\d\d|[A-Z][a-z]+day/g, "")) };
}

/** The first of `calls` must give the `expected` text, and the last must fail. */
async function compare(server, calls, expected) {
  const [command, ...args] = commandOf(server);
  const direct = await transcript({ command, args }, "legacy", calls);
  assert.match(direct.results[0].content[0].text, expected);
  assert.equal(direct.results.at(-1).isError, true);
  const running = await gateway({ servers: { real: { ...server, prefix: false } } }, "http");
  for (const mode of ["legacy", "modern"]) assert.deepEqual(await transcript(running.target, mode, calls), direct);
  await running.close();
}

const CONVERSION = { source_timezone: "UTC", time: "12:00", target_timezone: "Asia/Kolkata" };

export const REAL_PROGRAMS = {
  async git() {
    const repo_path = resolve(mkdtempSync("repository-"));
    const git = (...args) =>
      run("git", ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", ...args], { cwd: repo_path });
    await git("init");
    await git("commit", "--allow-empty", "--message", "Première");
    writeFileSync(join(repo_path, "notes.txt"), "A note\n");
    await git("add", "notes.txt");
    const calls = [
      ["git_log", { repo_path }],
      ["git_diff_staged", { repo_path }],
      ["git_show", { repo_path, revision: "missing" }],
    ];
    await compare(uvx("mcp-server-git"), calls, /Première/);
  },

  async fetch() {
    const site = await standIn(({ url }, response) =>
      response.writeHead(url === "/page" ? 200 : 404, { "content-type": "text/plain" }).end("A page"),
    );
    const calls = ["page", "missing"].map((path) => ["fetch", { url: `${site}/${path}` }]);
    // The stand-in is on loopback, which this server fetches only if told to.
    await compare(uvx("mcp-server-fetch", "--allow-private-ips"), calls, /A page/);
  },

  async time() {
    const calls = [
      ["convert_time", CONVERSION],
      ["get_current_time", { timezone: "Nowhere" }],
    ];
    await compare(uvx("mcp-server-time"), calls, /T17:30/);
  },

  async tutorial() {
    // The model chooses the tool, and then answers with the prompt that holds its result.
    const model = await standIn(async (request, response) => {
      const [{ content: prompt }] = (await json(request)).messages;
      const choice = JSON.stringify({ tool: "convert_time", parameters: CONVERSION });
      const message = { role: "assistant", content: prompt.startsWith("Choose") ? choice : prompt };
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ choices: [{ message }] }));
    });
    const env = { ...process.env, OPENAI_BASE_URL: model, OPENAI_API_KEY: "made-up" };
    const server = uvx("mcp-server-time");
    const { target } = await gateway({ servers: { time: { ...server, prefix: false } } }, "stdio");
    for (const command of [commandOf(server), [target.command, ...target.args]]) {
      const [program, ...args] = [...python("tutorial_client.py"), "What is noon UTC in India?", ...command];
      assert.match((await run(program, args, { env, timeout: 2 * PATIENCE_MS })).stdout, /T17:30/);
    }
  },
};
