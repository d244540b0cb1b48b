// What each feature adds to a call, through each interface, as a multiple of a plain call's CPU time in the same run.
// BENCH_KB sets the size of the large inputs, and BENCH_ONLY is a pattern for the rows to measure.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { rowsOf, SHAPES } from "./assorted.mjs";
import { HELLO, legacyHost, modernHost, openSocket } from "./hosts.mjs";
import { median, row } from "./measure.mjs";
import { CLI, launch, PLACE, startGateway, stop, writeConfig } from "./subjects.mjs";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const LARGE = Number(process.env.BENCH_KB ?? 1000) * 1000;
const ONLY = new RegExp(process.env.BENCH_ONLY ?? "");
const SMALL_CALLS = 100;

const INPUTS = {
  small: { shape: "text", bytes: 1 },
  text: { shape: "text", bytes: LARGE },
  structured: { shape: "structured", bytes: LARGE },
  arguments: { shape: "text", bytes: 1, rows: rowsOf(LARGE) },
};

const RULES = [
  { when: 'has(args.path) && args.path.startsWith("/etc")', action: "deny" },
  { when: "has(args.rows) && args.rows.exists(row, row.price < 0.0)", action: "deny" },
];
const SEEN_RULE = { when: '"private" in seen && "outbound" in tool.labels', action: "deny" };

/** `server` is added to the server's entry, `profile` to both profiles, and `top` to the config. */
const FEATURES = (api) => ({
  "A plain call": {},
  "A plugin's stage": { hasStage: true },
  "`call.call`": { name: "bench__forward" },
  "Labels and `seen`": { server: { labels: ["private"] }, top: { rules: [SEEN_RULE] } },
  "Rules that read the arguments": { top: { rules: RULES } },
  Redaction: { server: { env: { API_TOKEN: "a-made-up-secret-1234" } }, top: { redact: true } },
  "`share`, without the holder": { server: { share: true, idleTimeout: "1s" } },
  "`direct`": { profile: { mode: "search", direct: ["a__give"] } },
  "`maxResult`": { profile: { maxResult: "20KB" } },
  "A legacy task": { name: "a__task" },
  OpenAPI: { name: "api__give", servers: { api: { openapi: `${api}/openapi.json`, url: api } } },
});

function configOf({ server, servers, profile, top, hasStage = false, tools = 0 }) {
  const a = { command: process.execPath, args: [here("assorted.mjs"), String(tools)], ...server };
  const plugins = [{ use: here("features-plugin.mjs"), with: { hasStage } }];
  return { servers: { a, ...servers }, plugins, profiles: { default: { ...profile }, code: { mode: "code" } }, ...top };
}

/** A REST API with the same results as the server's, and an embeddings service. */
async function startApi() {
  const content = { "application/json": { schema: { type: "object" } } };
  const paths = { "/give": { post: { operationId: "give", requestBody: { content }, responses: {} } } };
  const vector = (text) => Array.from({ length: 384 }, (_, n) => Math.sin(text.length * n));
  const answers = {
    "/openapi.json": () => ({ openapi: "3.1.0", info: { title: "api", version: "1" }, paths }),
    "/give": ({ shape, bytes }) => (shape === "text" ? SHAPES.text(bytes).content[0] : { rows: rowsOf(bytes) }),
    "/embeddings": ({ input }) => ({ data: input.map((text) => ({ embedding: vector(text) })) }),
  };
  const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
    const body = request.method === "POST" ? await json(request) : undefined;
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(answers[request.url](body)));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

// An interface is a function `(method, params)` that gives the reply's text.

async function overStdio(file) {
  const child = launch([CLI, "stdio", "--config", file]);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let id = 0;
  async function send(method, params) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
    for (;;) {
      const { value } = await lines.next();
      if (!value.slice(0, 50).includes('"method"')) return value;
    }
  }
  await send("initialize", HELLO);
  return send;
}

async function overHttp(url, makeHost = modernHost) {
  const socket = await openSocket(url, true);
  const host = makeHost === modernHost ? modernHost(url) : await makeHost(url, socket);
  return (method, params) => host(socket, method, params);
}

async function call(send, name, args) {
  const reply = await send("tools/call", { name, arguments: args });
  const start = reply.slice(0, 2000);
  if (!start.includes('"result"') || start.includes('"isError":true')) throw new Error(`${name} failed: ${start}`);
  return reply;
}

/** The gateway's CPU time for one piece of work, in ms. */
async function cost(send, work, times = 1) {
  const read = async () => Number(/(\d+) micros/.exec(await call(send, "bench__cpu", {}))[1]);
  const before = await read();
  for (let n = 0; n < times; n++) await work();
  return ((await read()) - before) / times / 1000;
}

/** The same once the work has run before, as the median of three. */
async function warmCost(send, work, times = 1) {
  const costs = [];
  for (let round = 0; round < 4; round++) costs.push(await cost(send, work, times));
  return median(costs.slice(1));
}

const timesFor = (input) => (input === INPUTS.small ? SMALL_CALLS : 1);

/** The CPU time of a command to its end, in ms. Bash reads it to the millisecond. */
function commandCost(...args) {
  const script = 'TIMEFORMAT="%3U %3S"; time "$@" >/dev/null';
  const { status, stderr } = spawnSync("bash", ["-c", script, "bash", process.execPath, ...args], PLACE);
  if (status !== 0) throw new Error(`${args.join(" ")} failed: ${stderr}`);
  const [user, system] = String(stderr).trim().split("\n").at(-1).split(" ").map(Number);
  return 1000 * (user + system);
}

/** Each input's cost, by interface. */
async function measure(feature) {
  const { name = "a__give" } = feature;
  const { url, file } = await startGateway(configOf(feature));
  const wrap = (input) => (name === "api__give" ? { body: input } : input);
  const direct = (send, input) => call(send, name, wrap(input));
  // A script gets its data from tools, so it is given no large arguments.
  const scripted = (send, input) =>
    call(send, "run_code", { code: `await tools.${name}(${JSON.stringify(wrap(input))}); return 1` });
  const interfaces = {
    stdio: [() => overStdio(file), direct],
    modern: [() => overHttp(url), direct],
    legacy: [() => overHttp(url, legacyHost), direct],
    script: [() => overHttp(`${url}/code`), scripted],
  };
  const costs = {};
  for (const [label, [open, make]] of Object.entries(interfaces)) {
    const send = await open();
    costs[label] = {};
    for (const [kind, input] of Object.entries(INPUTS)) {
      if (label === "script" && input.rows) continue;
      costs[label][kind] = await warmCost(send, () => make(send, input), label === "script" ? 1 : timesFor(input));
    }
  }
  // The OpenAPI stand-in is in this process, which waits while a command runs, and a shared server is no child of it.
  if (!feature.servers && !feature.server?.share)
    costs.call = { text: commandCost(CLI, "call", name, JSON.stringify(INPUTS.text), "--config", file) };
  await stop();
  return costs;
}

const ms = (value) => `${value.toPrecision(value < 100 ? 2 : 4)} ms`;

async function eachFeature(api) {
  let plain;
  for (const [label, feature] of Object.entries(FEATURES(api))) {
    if (plain && !ONLY.test(label)) continue;
    const costs = await measure(feature);
    const figures = Object.entries(costs).map(([way, byInput]) => {
      const show = ([kind, cpu]) => (plain ? (cpu / plain[way][kind]).toFixed(1) : ms(cpu));
      return `${way} ${Object.entries(byInput).map(show).join(" / ")}`;
    });
    row(plain ? `${label}, times that` : `${label}: ${Object.keys(INPUTS).join(" / ")}`, figures.join("; "));
    plain ??= costs;
  }
}

/** Work that has no plain twin. Each is shown beside the nearest thing to one. */
async function otherWork(api) {
  const { url, file } = await startGateway(configOf({ tools: 500 }));
  const [send, code] = [await overHttp(url), await overHttp(`${url}/code`)];
  const give = (shape) => () => call(send, "a__give", { shape, bytes: 2 * LARGE });
  const script = (text) => () => call(code, "run_code", { code: text });
  const over = (shape) => script(`return (await tools.a__give({ shape: "${shape}", bytes: ${5 * LARGE} })).length`);
  const search = (host) => () => call(host, "search_tools", { query: "export the invoices of an owner" });
  const show = async (label, work, beside, reference) =>
    row(label, `${ms(await work())}; ${beside} ${ms(await reference())}`);
  const first = (label, host, work) =>
    show(
      label,
      () => cost(host, work),
      "later ones",
      () => warmCost(host, work),
    );
  const pair = (label, work, beside, reference) =>
    show(
      label,
      () => warmCost(send, work),
      beside,
      () => warmCost(send, reference),
    );

  await send("tools/list", {});
  await first("The first script", code, script("return 1"));
  await first("The first search of 500 tools", code, search(code));
  await pair("A script over rows with one long fraction and id", over("fraction"), "without", over("rows"));
  row("The same with one BigInt", ms(await warmCost(send, over("bigint"))));
  const [, id] = /"id":"(\w+)"/.exec(await call(code, "a__give", { shape: "rows", bytes: 4 * LARGE }));
  await first("The first `read_result` query", code, () => call(code, "read_result", { id, query: "result.length" }));
  await pair("`resource_link` blocks", give("links"), "as many other objects", give("structured"));
  row("The same with web links", ms(await warmCost(send, give("web"))));
  const legacy = await overHttp(url, legacyHost);
  const read = () => legacy("resources/read", { uri: `skill://menu/${2 * LARGE}` });
  await pair("A skill's large file", read, "a tool's text", give("text"));

  const embeddings = { baseUrl: api, model: "any" };
  const finder = await startGateway(configOf({ tools: 500, top: { search: { embeddings } } }));
  const byMeaning = await overHttp(`${finder.url}/code`);
  await byMeaning("tools/list", {});
  await first("The first search with embeddings", byMeaning, search(byMeaning));
  await stop();

  writeConfig(configOf({ tools: 500, top: { rules: RULES } }), file);
  commandCost(CLI, "pin", "--config", file);
  const test = (length) => () => {
    const cases = Array.from({ length }, (_, n) => ({
      call: "a__give",
      arguments: { path: `/${n}` },
      expect: "allow",
    }));
    return commandCost(CLI, "test", writeConfig(cases), "--config", file);
  };
  await show("`switchboard test` of 2,000 cases", test(2000), "of one", test(1));
}

export async function features() {
  const api = await startApi();
  if (ONLY.source !== "other") await eachFeature(api);
  if (ONLY.test("other")) await otherWork(api);
}
