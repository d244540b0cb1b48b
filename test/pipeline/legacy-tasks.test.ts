import { afterAll, beforeAll, expect, test } from "vitest";
import { accept } from "../fixtures/both-eras.ts";
import { ERAS, fromRoot, Lab, until } from "../fixtures/lab.ts";
import { as, keysFor } from "../fixtures/team.ts";

const RELATED = "io.modelcontextprotocol/related-task";
const SECRET = "a-secret-of-the-server-0123456789";
const lab = new Lab(false);
let gateway: Awaited<ReturnType<Lab["start"]>>;

beforeAll(async () => {
  const args = [fromRoot("test/fixtures/task-server.mjs")];
  const jobs = {
    command: process.execPath,
    args,
    env: { API_TOKEN: "${API_TOKEN}" },
    tools: { may: { labels: ["private"] } },
  };
  const config = {
    servers: { jobs },
    auth: keysFor(["ann", "bob"]),
    profiles: { short: { maxResult: "2kb" }, code: { mode: "code" } },
    rules: [{ when: '"private" in seen', action: "deny" }],
  };
  gateway = await lab.start(config, { API_TOKEN: SECRET });
});
afterAll(() => lab.close());

const connect = (era, who = "ann", options = {}) => gateway.host(era, { ...as(who), answer: accept, ...options });
const said = ({ result }) => result.content[0].text;
const begin = async (host, args, name = "jobs__work") =>
  (await host.request("tools/call", { name, arguments: args, task: { ttl: 60_000 } })).result.task;
const resultOf = async (host, ...call) => host.request("tasks/result", { taskId: (await begin(host, ...call)).taskId });

test.each(ERAS)(
  "a %s host that knows no tasks calls a tool that requires one, and answers its question",
  async (era) => {
    const host = await connect(era);
    const { tools } = (await host.request("tools/list")).result;
    expect(tools.find(({ name }) => name === "jobs__work").execution).toEqual({ taskSupport: "optional" });
    const reply = await host.call("jobs__work", { text: "Who?", asks: true });
    expect(said(reply)).toBe("Who?");
    expect(reply.text + JSON.stringify(host.heard)).not.toContain(RELATED);
  },
);

test("a script gets a task's result", async () => {
  const host = await connect("legacy", "ann", { profile: "code" });
  const code = 'return await tools.jobs__work({ text: "from a task" })';
  expect(said(await host.call("run_code", { code }))).toContain("from a task");
});

test("two hosts' tasks on one stream each ask their own host", async () => {
  const [ann, bob] = [await connect("legacy"), await connect("legacy")];
  const replies = [
    ann.call("jobs__work", { text: "Ann?", asks: true }),
    bob.call("jobs__work", { text: "Bob?", asks: true }),
  ];
  expect((await Promise.all(replies)).map(said)).toEqual(["Ann?", "Bob?"]);
  expect(ann.heardOf("elicitation/create")).toMatchObject([{ message: "Ann?" }]);
});

test("a host's task holds its question until the host asks for the result", async () => {
  const host = await connect("legacy");
  await host.listen();
  const { taskId, status } = await begin(host, { text: "Name?", asks: true });
  expect(status).toBe("working");
  await until(() => host.heardOf("notifications/tasks/status").some((task) => task.status === "input_required"));
  expect(host.heardOf("elicitation/create")).toEqual([]);
  const _meta = { [RELATED]: { taskId } };
  expect((await host.request("tasks/result", { taskId })).result).toMatchObject({
    content: [{ text: "Name?" }],
    _meta,
  });
  expect(host.heardOf("elicitation/create")).toMatchObject([{ _meta }]);
  expect((await host.request("tasks/list")).result.tasks).toMatchObject([{ taskId, status: "completed", ttl: 60_000 }]);
});

test("only the session that began a task can see or cancel it, which cancels it at the server", async () => {
  const [ann, bob] = [await connect("legacy"), await connect("legacy", "bob")];
  const { taskId } = await begin(ann, { text: "endless", waits: true });
  await until(async () => (await ann.request("tasks/get", { taskId })).result.statusMessage === "Working on endless");
  for (const other of [bob, await connect("legacy")]) {
    expect((await other.request("tasks/list")).result.tasks).toEqual([]);
    for (const method of ["tasks/get", "tasks/result", "tasks/cancel"])
      expect((await other.request(method, { taskId })).error.code).toBe(-32602);
  }
  expect((await ann.request("tasks/cancel", { taskId })).result.status).toBe("cancelled");
  expect((await ann.request("tasks/cancel", { taskId })).error.code).toBe(-32602);
  await expect.poll(async () => said(await ann.call("jobs__statuses", { text: "endless" }))).toBe("cancelled");
});

test("a task's result is masked, and cut to maxResult", async () => {
  const host = await connect("legacy", "ann", { profile: "short" });
  expect(said(await resultOf(host, { text: "It is $SECRET" }))).toMatch(/^It is .*MASKED/);
  expect(said(await resultOf(host, { text: "long ".repeat(2000) }))).toContain("call read_result");
});

test("a task's result labels its host, and a task that a rule then denies says why it failed", async () => {
  const host = await connect("legacy");
  expect(said(await resultOf(host, { text: "private" }, "jobs__may"))).toBe("private");
  const { result } = await resultOf(host, { text: "out" });
  expect((await host.request("tasks/get", result._meta[RELATED])).result).toMatchObject({
    status: "failed",
    statusMessage: expect.stringMatching(/denie|rule/),
  });
});

test("a session of a version without tasks is offered none", async () => {
  const host = await connect("legacy", "ann", { version: "2025-06-18" });
  expect(host.hello.result.capabilities.tasks).toBeUndefined();
  expect(said(await host.request("tools/call", { name: "jobs__work", arguments: { text: "plain" }, task: {} }))).toBe(
    "plain",
  );
});

test("a result is dropped when its ttl has passed", async () => {
  const host = await connect("legacy");
  await host.request("tools/call", { name: "jobs__work", arguments: { text: "brief" }, task: { ttl: 1 } });
  await expect.poll(async () => (await host.request("tasks/list")).result.tasks).toEqual([]);
});

test("results that have been collected make room for new ones, and one that has not is kept", async () => {
  const own = new Lab();
  const { host: connectTo } = await own.serve(
    { servers: { a: own.puppet("a") } },
    { NODE_OPTIONS: "--max-old-space-size=64" },
  );
  const host = await connectTo("legacy");
  const waiting = await begin(host, {}, "a__act");
  for (let count = 0; count < 14; count++)
    expect((await resultOf(host, { steps: [{ pad: 1e6 }] }, "a__act")).error).toBeUndefined();
  expect((await host.request("tasks/get", waiting)).result.status).toBe("completed");
});
