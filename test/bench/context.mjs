// What code mode saves, and what it costs. The rows on tokens and search need a labelled catalog; see recall.mjs.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { estimateTokenCount } from "tokenx";
import { resultText } from "../../dist/src/agent/tools.js";
import { TASKS, taskServers } from "./context-tasks.mjs";
import { modernHost, openSocket } from "./hosts.mjs";
import { median, row } from "./measure.mjs";
import { echoServer, residentKb, startGateway } from "./subjects.mjs";

const PROFILES = { code: { mode: "code" } };
const thousands = (number) => Math.round(number).toLocaleString("en");

/** A host of one profile, with `request(method, params)` and `call(name, args)`. It takes one at a time. */
async function connect(url) {
  const [host, socket] = [modernHost(url), await openSocket(url)];
  // The socket counts a byte for each character.
  const ascii = { send: (...parts) => socket.send(...parts.slice(0, 3), parts[3].replace(/[^ -~]/g, escaped)) };
  const escaped = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const request = async (method, params = {}) => {
    const { result, error } = JSON.parse(Buffer.from(await host(ascii, method, params), "latin1"));
    assert.ifError(error);
    return result;
  };
  return { request, call: (name, args) => request("tools/call", { name, arguments: args }) };
}

/** Lists each server's definitions at a path of its own, and gives them as a config's `servers`. */
async function serveCatalog(tools) {
  const byServer = new Map();
  for (const { server, ...tool } of tools) byServer.set(server, [...(byServer.get(server) ?? []), tool]);
  const lists = [...byServer.values()];
  const http = createServer(async (request, response) => {
    const { id, method } = await json(request);
    const greeting = { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } };
    const result = method === "tools/list" ? { tools: lists[request.url.slice(1)] } : greeting;
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: { resultType: "complete", ...result } }));
  });
  await once(http.listen(0, "127.0.0.1").unref(), "listening");
  const origin = `http://127.0.0.1:${http.address().port}`;
  return Object.fromEntries([...byServer.keys()].map((name, at) => [name, { url: `${origin}/${at}` }]));
}

/** Plays a task, and sums the tokens of every request that a model would get: the tools and the messages so far. */
async function play(host, question, steps) {
  const offers = (await host.request("tools/list")).tools.map(({ name, description, inputSchema }) => ({
    name,
    description,
    inputSchema,
  }));
  let context = estimateTokenCount(JSON.stringify(offers) + question);
  let tokens = context;
  const answer = await steps(async (...calls) => {
    const results = [];
    for (const [name, args] of calls) results.push(await host.call(name, args));
    for (const result of results) assert.ok(!result.isError, resultText(result));
    context += estimateTokenCount(JSON.stringify(calls) + results.map(resultText).join("\n"));
    tokens += context;
    return results.map(({ content }) => content.at(-1).text);
  });
  return { tokens, answer };
}

async function tokenRows(catalog) {
  const { url } = await startGateway({ servers: { ...catalog, ...taskServers() }, profiles: PROFILES });
  const [listing, coding] = [await connect(url), await connect(`${url}/code`)];
  const { length } = (await listing.request("tools/list")).tools;
  for (const { title, question, inList, inCode } of TASKS) {
    const [list, code] = [await play(listing, question, inList), await play(coding, question, inCode)];
    assert.equal(code.answer, list.answer);
    row(
      `Tokens for ${title}, over ${length} tools, with a scripted model`,
      `${thousands(code.tokens)} in code mode, 1/${Math.floor(list.tokens / code.tokens)} of list mode's ${thousands(list.tokens)}; the same answer`,
    );
  }
}

async function searchRow(tools, tasks) {
  const marked = tools.map((tool) => ({ ...tool, _meta: { id: `${tool.server}/${tool.name}` } }));
  const { url } = await startGateway({ servers: await serveCatalog(marked), profiles: PROFILES });
  const listed = (await (await connect(url)).request("tools/list")).tools;
  const ids = new Map(listed.map(({ name, _meta }) => [name, _meta.id]));
  const host = await connect(`${url}/code`);
  const sizes = [];
  let recall = 0;
  for (const { searches, needs } of tasks) {
    const named = new Set();
    for (const query of searches) {
      const [{ text }] = (await host.call("search_tools", { query })).content;
      sizes.push(Buffer.byteLength(text));
      for (const [word] of text.matchAll(/[\w-]+/g)) named.add(ids.get(word));
    }
    recall += needs.filter((group) => group.some((id) => named.has(id))).length / needs.length / tasks.length;
  }
  const mean = sizes.reduce((sum, size) => sum + size) / sizes.length;
  row("`search_tools` in code mode", `names ${recall.toFixed(3)} of the tools needed, in ${thousands(mean)} bytes`);
}

async function medianMs(times, work) {
  const all = [];
  for (let at = 0; at < times; at++) {
    const startedAt = performance.now();
    await work();
    all.push(performance.now() - startedAt);
  }
  return median(all);
}

async function scriptRows() {
  const gateway = await startGateway({
    servers: { a: echoServer() },
    profiles: PROFILES,
  });
  const [plain, host] = [await connect(gateway.url), await connect(`${gateway.url}/code`)];
  const footprint = () =>
    `${readdirSync(`/proc/${gateway.pid}/task`).length} threads and ${(residentKb(gateway) / 1024).toFixed(0)} MB`;
  const run = async (code, expected) =>
    assert.match((await host.call("run_code", { code })).content.at(-1).text, expected);
  const direct = () => plain.call("a__echo", { text: "x" });
  await medianMs(2000, direct);
  const unused = footprint();

  const first = await medianMs(1, () => run("", /^null$/));
  row("Before the first script, and after it", `${unused}; ${footprint()}`);
  const empty = await medianMs(300, () => run("", /^null$/));
  row("An empty script", `${empty.toFixed(1)} ms; the first ${first.toFixed(0)} ms`);
  const loop = 'let n = 0; while (n < 200) n += (await tools.a__echo({ text: "x" })).length; return n';
  const inner = ((await medianMs(30, () => run(loop, /^200$/))) - empty) / 200;
  row("An inner call", `${inner.toFixed(2)} ms, and a host's own ${(await medianMs(2000, direct)).toFixed(2)} ms`);

  const before = footprint();
  for (let round = 0; round < 2; round++) {
    await run("for (;;);", /scriptTime/);
    await run('for (;;) console.log("x".repeat(1000))', /scriptTime/);
    await run("for (const all = []; ; ) all.push(new Uint8Array(1e6).fill(1))", /scriptMemory/);
    await run('for (;;) await tools.a__echo({ text: "x" })', /scriptCalls/);
  }
  await sleep(1000);
  row("Before and after eight scripts that spin, log, allocate or call without end", `${before}; ${footprint()}`);
}

export async function context({ files }) {
  await scriptRows();
  if (files.length < 2) return row("Tokens and search in code mode", "skipped: give TOOLS.json and TASKS.json");
  const [tools, tasks] = files.map((file) => JSON.parse(readFileSync(file, "utf8")));
  await tokenRows(await serveCatalog(tools));
  await searchRow(tools, tasks);
}
