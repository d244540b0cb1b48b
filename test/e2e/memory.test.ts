import { once } from "node:events";
import { request } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { report, send } from "../fixtures/wire-host.ts";

const SMALL_HEAP = { NODE_OPTIONS: "--max-old-space-size=64" };
const [ANN, BOB] = ["ann", "bob"].map((name) => name.repeat(12));
const REMOTE = ["http", "sse", "ws"];
const times = (n, make) => Array.from({ length: n }, (_, at) => make(at));
const said = ({ result, error }) => error?.message ?? result.content[0].text;
const emptyObjects = (n) => `[${"{},".repeat(n)}{}]`;
const done = { raw: { content: [{ type: "text", text: "done" }] } };
const rpc = (id, name, args) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: args } });

const lab = new Lab(false);
let [gateway, ann, bob] = [];

beforeAll(async () => {
  const servers = { stdio: lab.puppet("stdio"), cached: { ...lab.puppet("cached"), cache: "10m" } };
  for (const transport of REMOTE) servers[transport] = { url: (await lab.remotePuppet(transport, { transport })).url };
  const auth = { keys: { ann: { key: ANN }, bob: { key: BOB } } };
  gateway = await lab.serve({ servers, auth, limits: { cacheSize: "1GB" } }, SMALL_HEAP);
  [ann, bob] = [await gateway.host("modern", { key: ANN }), await gateway.host("modern", { key: BOB })];
  await until(async () => (await ann.names()).length === 10);
});
afterAll(() => lab.close());

async function batch(messages) {
  const host = await gateway.host("legacy", { key: ANN, version: "2025-03-26" });
  return JSON.parse((await send(host.url, { headers: host.headersFor(), body: messages })).text);
}

test("one caller's large requests wait for memory, while its small ones and another caller's large ones pass", async () => {
  const pad = "x".repeat(1_000_000);
  const held = times(30, () => ann.call("stdio__act", { pad, steps: [{ wait: "room" }, done] }));
  await until(() => lab.received("stdio", "tools/call").length >= 2);
  expect(said(await ann.call("stdio__act", { pad: pad.slice(0, 20_000), steps: [done] }))).toBe("done");
  expect(said(await bob.call("stdio__act", { pad, steps: [done] }))).toBe("done");
  lab.open("room");
  expect((await Promise.all(held)).map(said)).toEqual(times(30, () => "done"));
});

test("uploads that have stopped halfway reserve nothing", async () => {
  const headers = { ...ann.headersFor("ping"), "mcp-name": "", "content-type": "application/json" };
  const slow = times(40, () => request(ann.url, { method: "POST", agent: false, headers }).on("error", () => {}));
  for (const upload of slow) upload.setHeader("content-length", 3_000_000).write("{");
  await Promise.all(slow.map((upload) => once(upload, "socket")));
  expect(said(await ann.call("stdio__act", { pad: "x".repeat(2_000_000), steps: [done] }))).toBe("done");
  for (const upload of slow) upload.destroy();
});

test("a request of very many small values is refused with advice", async () => {
  const reply = await ann.call(
    "stdio__act",
    { v: 0 },
    { edit: (text) => text.replace('"v":0', `"v":${emptyObjects(1e6)}`) },
  );
  expect([reply.status, said(reply)]).toEqual([413, expect.stringMatching(/too many values.*max-old-space-size/)]);
});

test.each(["stdio", ...REMOTE])("on %s, a result too heavy for the heap fails only its call", async (server) => {
  const call = (step) => ann.call(`${server}__act`, { steps: [step] });
  expect(said(await call({ raw: `"result":{"v":${emptyObjects(800_000)}}` }))).toContain("too many values");
  expect(said(await call(done))).toBe("done");
});

test.each(["stdio", ...REMOTE])("on %s, results that arrive together and exceed the heap all pass", async (server) => {
  const replies = times(12, () => ann.call(`${server}__act`, { steps: [{ pad: 3_000_000 }] }));
  for (const reply of await Promise.all(replies)) expect(report(reply).pad).toHaveLength(3_000_000);
});

test("results that hosts do not read cost another caller nothing", async () => {
  const host = await gateway.host("legacy", { key: ANN });
  const headers = { ...host.headersFor(), "content-type": "application/json" };
  const unread = times(30, (id) =>
    request(host.url, { method: "POST", agent: false, headers })
      .on("error", () => {})
      .end(JSON.stringify(rpc(id, "stdio__act", { steps: [{ pad: 4_000_000 }] }))),
  );
  await Promise.all(unread.map((one) => once(one, "response").catch(() => {})));
  expect(report(await bob.call("stdio__act", { steps: [{ pad: 4_000_000 }] })).pad).toHaveLength(4_000_000);
  for (const one of unread) one.destroy();
});

test("a cache that is configured larger than the heap stays within it", async () => {
  const look = async (n) => report(await ann.call("cached__look", { n, steps: [{ pad: 2_000_000 }] })).run;
  for (let n = 1; n <= 35; n++) await look(n);
  expect([await look(35), await look(1)]).toEqual([35, 36]);
});

test("in a batch, each reply that finds no room becomes an error with its id", async () => {
  const replies = await batch(times(25, (id) => rpc(id, "stdio__act", { steps: [{ pad: 3_000_000 }] })));
  expect(replies.map(({ id }) => id)).toEqual(times(25, (id) => id));
  expect(report(replies[0]).pad).toHaveLength(3_000_000);
  expect(said(replies[24])).toContain("no room in the gateway's memory");
});

test("many hits of one large result at once do not end the gateway", async () => {
  const args = { n: "shared", steps: [{ pad: 3_000_000 }] };
  const { run } = report(await ann.call("cached__look", args));
  const replies = await batch(times(40, (id) => rpc(id, "cached__look", args)));
  expect([replies.length, report(replies[0]).run]).toEqual([40, run]);
});

test("parked calls with large arguments are bounded, and can still be resumed", async () => {
  const ask = { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object" } } };
  const params = { name: "http__act", arguments: { pad: "x".repeat(1_500_000), steps: [{ ask }, done] } };
  const results = [];
  while (results.length < 20) results.push((await bob.request("tools/call", params)).result);
  expect(results.at(-1).content.at(-1).text).toContain("no room in the gateway's memory");
  const { requestState, inputRequests } = results[0];
  const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "decline" } };
  expect(said(await bob.request("tools/call", { ...params, requestState, inputResponses }))).toBe("done");
  expect((await bob.request("tools/call", params)).result.resultType).toBe("input_required");
});

test("a batch may hold 1,024 messages and no more", async () => {
  const pings = (n) => batch(times(n, (id) => ({ jsonrpc: "2.0", id, method: "ping" })));
  expect(await pings(1024)).toHaveLength(1024);
  expect(said(await pings(1025))).toContain("at most 1024 messages");
});
