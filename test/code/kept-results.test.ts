import { afterAll, beforeAll, expect, test } from "vitest";
import { outline } from "../../src/plugins/results/outline.ts";
import { startRedis } from "../fixtures/cluster.ts";
import { Lab } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { as, keysFor } from "../fixtures/team.ts";
import { answerOf, failureOf, saying, textOf } from "./setup.ts";

const REDIS = findProgram("redis-server");
const rows = Array.from({ length: 400 }, (_, id) => ({ id, name: id === 321 ? "Ōsaka" : "名前 🏔" }));
const JSON_TEXT = JSON.stringify({ rows });
const keptAs = ({ result }) => result._meta["switchboard/result"];
const lab = new Lab(false);
let gateway = null;
let ann = null;
let bob = null;

async function readAll(host, id, limit) {
  let text = "";
  for (let offset = 0; offset !== undefined; ) {
    const page = await host.call("read_result", { id, offset });
    expect(Buffer.byteLength(textOf(page))).toBeLessThanOrEqual(limit);
    [text, offset] = [text + page.result.content[0].text, keptAs(page).next];
  }
  return text;
}

beforeAll(async () => {
  const act = { name: "act", inputSchema: { type: "object" }, outputSchema: { type: "object" } };
  const result = { content: [{ type: "text", text: JSON_TEXT }] };
  const answers = { "tasks/get": { taskId: "t", status: "completed", result } };
  gateway = await lab.start({
    servers: { a: { ...lab.puppet("a", { era: "modern", tools: [act, "read_result"], answers }), prefix: false } },
    profiles: {
      default: { maxResult: "1KB" },
      whole: {},
      find: { mode: "search", maxResult: "1KB" },
      direct: { mode: "code", maxResult: "1KB", direct: ["act"] },
    },
    auth: keysFor(["ann", "bob"]),
    limits: { keptSize: "200KB" },
  });
  [ann, bob] = [await gateway.host("legacy", as("ann")), await gateway.host("modern", as("bob"))];
});
afterAll(() => lab.close());

test("only a profile with maxResult lists read_result and no outputSchema", async () => {
  const listed = async (host) => (await host.request("tools/list")).result.tools;
  expect(await listed(bob)).toEqual([
    { name: "act", inputSchema: { type: "object" } },
    expect.objectContaining({ name: "read_result", description: expect.stringContaining("too large") }),
  ]);
  const whole = await gateway.host("modern", { ...as("bob"), profile: "whole" });
  expect((await listed(whole))[0].outputSchema).toBeDefined();
  expect(answerOf(await whole.call("act", saying(JSON_TEXT)))).toBe(JSON_TEXT);
});

test("a large result gives its outline, and is paged, searched and queried by its caller alone", async () => {
  const first = await ann.call("act", saying(JSON.stringify({ rows }, null, 1), { structuredContent: { rows } }));
  const { id, size } = keptAs(first);
  expect(textOf(first)).toContain('{"rows": [/* 400 items, like */ {"id": 0, "name": "名前 🏔"}]}');
  expect(first.result.structuredContent).toBeUndefined();
  const text = await readAll(ann, id, 1024);
  expect([text, size]).toEqual([JSON.stringify({ rows }, null, 1), Buffer.byteLength(text)]);

  const [, at] = /^At (\d+): .*321/s.exec(textOf(await ann.call("read_result", { id, find: "Ōsaka" })));
  expect(textOf(await ann.call("read_result", { id, offset: Number(at), query: null }))).toMatch(/^Ōsaka/);
  expect(textOf(await ann.call("read_result", { id, find: "名前" }))).toMatch(/There are more: go on with offset/);
  const later = await ann.call("read_result", { id, find: "Ōsaka", offset: Number(at) + 1 });
  expect(textOf(later)).toContain(`does not occur from offset ${Number(at) + 1} on`);
  expect(answerOf(await ann.call("read_result", { id, query: "[result.rows.length, typeof tools];" }))).toBe(
    '[400,"undefined"]',
  );
  expect(keptAs(await ann.call("read_result", { id, query: "result.rows" })).id).not.toBe(id);
  expect(failureOf(await ann.call("read_result", { id, offset: size + 1 }))).toMatch(/from 0 to/);
  expect(failureOf(await bob.call("read_result", { id }))).toMatch(/No result is kept/);
});

test("text blocks are joined, other structured content follows, and the rest of the result stays", async () => {
  const image = { type: "image", data: "AAAA".repeat(500), mimeType: "image/png" };
  const content = [{ type: "text", text: "one" }, image, { type: "text", text: "two" }];
  const reply = await bob.call("act", saying({ content, structuredContent: { rows }, isError: true, _meta: { a: 1 } }));
  expect(reply.result).toMatchObject({ content: [{ type: "text" }, image], isError: true, _meta: { a: 1 } });
  expect(Buffer.byteLength(textOf(reply))).toBeLessThanOrEqual(1024);
  expect(textOf(reply)).toMatch(/one\ntwo\n.*400 items/s);
  expect(await readAll(bob, keptAs(reply).id, 1024)).toBe(`one\ntwo\n${JSON_TEXT}`);
});

test("an embedded resource's text counts, and is kept unless it is small", async () => {
  const embedded = (text) => ({ type: "resource", resource: { uri: "file:///a.json", text } });
  const file = await bob.call("act", saying({ content: [{ type: "text", text: "Read." }, embedded(JSON_TEXT)] }));
  expect(Buffer.byteLength(textOf(file))).toBeLessThanOrEqual(1024);
  expect(file.result.content).toMatchObject([{ type: "text" }, { text: expect.stringContaining("/a.json") }]);
  expect(await readAll(bob, keptAs(file).id, 1024)).toBe(`Read.\n${JSON_TEXT}`);
  const note = await bob.call("act", saying({ content: [{ type: "text", text: JSON_TEXT }, embedded("small")] }));
  expect(note.result.content[1].resource.text).toBe("small");
});

test("the limit holds for a task's result", async () => {
  const host = await gateway.host("modern", {
    ...as("bob"),
    capabilities: { extensions: { "io.modelcontextprotocol/tasks": {} } },
  });
  const { taskId } = (await host.call("act", saying({ resultType: "task", taskId: "t", status: "working" }))).result;
  const done = (await host.request("tasks/get", { taskId })).result;
  expect(Buffer.byteLength(textOf(done))).toBeLessThanOrEqual(1024);
  expect(await readAll(host, keptAs(done).id, 1024)).toBe(JSON_TEXT);
});

test("the limit holds through call_tool", async () => {
  const finder = await gateway.host("modern", { ...as("bob"), profile: "find" });
  const { id } = keptAs(await finder.call("call_tool", { name: "act", arguments: saying(JSON_TEXT) }));
  expect(await readAll(finder, id, 1024)).toBe(JSON_TEXT);
});

test("whoever keeps the most makes room, and a result larger than all the room says so", async () => {
  const small = keptAs(await ann.call("act", saying(JSON_TEXT)));
  const large = [];
  for (let n = 0; n < 3; n++) large.push(keptAs(await bob.call("act", { steps: [{ pad: 70_000 }] })));
  expect(failureOf(await bob.call("read_result", large[0]))).toMatch(/No result is kept/);
  expect(textOf(await bob.call("read_result", large[2]))).toMatch(/xxx/);
  expect(textOf(await ann.call("read_result", small))).toMatch(/^\{"rows"/);
  expect(textOf(await bob.call("act", { steps: [{ pad: 300_000 }] }))).toMatch(/limits.keptSize/);
});

test("a result that needs nearly all the room does not push out another caller's small one", async () => {
  const small = keptAs(await ann.call("act", saying(JSON_TEXT)));
  expect(textOf(await bob.call("act", { steps: [{ pad: 200_000 }] }))).toMatch(/limits.keptSize/);
  expect(textOf(await ann.call("read_result", small))).toMatch(/^\{"rows"/);
});

test("a result long enough for the worker thread is kept once, and searched to its end", async () => {
  const lab = new Lab();
  const started = await lab.start({ servers: { a: lab.puppet("a") }, profiles: { default: { maxResult: "1KB" } } });
  const host = await started.host("modern");
  const value = { rows: Array(40).fill(rows), last: "the end" };
  const reply = await host.call("a__act", saying(JSON.stringify(value), { structuredContent: value }));
  expect(keptAs(reply).size).toBe(Buffer.byteLength(JSON.stringify(value)));
  expect(textOf(reply)).toContain("40 items");
  expect(textOf(await host.call("read_result", { id: keptAs(reply).id, find: "the end" }))).toMatch(/^At \d{6}/);
});

test("each query of a long result sees it as it was kept, whatever earlier ones did", async () => {
  const lab = new Lab();
  const started = await lab.start({ servers: { a: lab.puppet("a") }, profiles: { default: { maxResult: "1KB" } } });
  const host = await started.host("modern");
  const text = `{"big":9007199254740993,"list":[1,2],"pad":"${"x".repeat(140_000)}"}`;
  const { id } = keptAs(await host.call("a__act", saying(text)));
  const ask = async (query) => answerOf(await host.call("read_result", { id, query }));
  const spoil = "[result.list.push(3), globalThis.left = globalThis.left + 1 || 1, result.big]";
  for (let n = 0; n < 3; n++) expect(await ask(spoil)).toBe("[3,1,9007199254740993]");
  expect(await ask("Math.random()")).not.toBe(await ask("Math.random()"));
  expect(failureOf(await host.call("read_result", { id, query: "result.no.such" }))).toMatch(/line 1: TypeError/);
  const other = keptAs(await host.call("a__act", saying(text.replace("[1,2]", "[]")))).id;
  expect(answerOf(await host.call("read_result", { id: other, query: "result.list" }))).toBe("[]");
});

test("an outline has the keys that only later rows fill, and gives up detail to fit", () => {
  const issues = [
    { id: 2 ** 60, labels: [] },
    { id: 2, labels: [{ name: "bug" }], body: "x".repeat(500) },
  ];
  expect(outline(issues, 1000)).toBe(
    `[/* 2 items, like */ {"id": /* a BigInt */, "labels": [{"name": "bug"}], "body": "${"x".repeat(80)}…"}]`,
  );
  expect(outline(issues, 100)).toContain('"body": "xxxxxxxxxxxx…"');
  const byId = Object.fromEntries(rows.map((row) => [`k${row.id}`, row]));
  expect(outline(byId, 1000)).toBe('{"k0": {"id": 0, "name": "名前 🏔"} /* 400 keys in all */ }');
});

test.skipIf(!REDIS)("with Redis, another replica reads a kept result, for its caller alone", async () => {
  const own = new Lab();
  const redis = await startRedis(own, REDIS);
  const profiles = { default: { maxResult: "1MB" } };
  own.write({ servers: { a: own.puppet("a") }, profiles, auth: keysFor(["ann", "bob"]), redis: redis.url });
  const [one, other] = await Promise.all([own.start(), own.start()]);
  const { id } = keptAs(await (await one.host("modern", as("ann"))).call("a__act", { steps: [{ pad: 2_500_000 }] }));
  expect(JSON.parse(await readAll(await other.host("modern", as("ann")), id, 2 ** 20)).pad).toHaveLength(2_500_000);
  expect(failureOf(await (await other.host("modern", as("bob"))).call("read_result", { id }))).toMatch(/No result/);
});

test("a direct tool keeps its output schema, and so its whole result", async () => {
  const host = await gateway.host("modern", { ...as("ann"), profile: "direct" });
  const [act] = (await host.request("tools/list")).result.tools;
  expect(act).toMatchObject({ name: "act", outputSchema: { type: "object" } });
  expect((await host.call("act", saying("rows", { structuredContent: { rows } }))).result.structuredContent).toEqual({
    rows,
  });
});
