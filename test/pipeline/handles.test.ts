import { describe, expect, test } from "vitest";
import { accept, bothEras, form } from "../fixtures/both-eras.ts";
import { until } from "../fixtures/lab.ts";
import { ALL_CAPABILITIES, report } from "../fixtures/wire-host.ts";

const TASKS = { "io.modelcontextprotocol/tasks": {} };
const LINK = { type: "resource_link", name: "out", uri: "file:///out.txt" };
const DONE = { taskId: "t-1", status: "completed", result: { content: [LINK] } };
const START = { steps: [{ raw: { resultType: "task", taskId: "t-1", status: "working" } }] };
const keys = { ann: { key: "key-of-ann-0123456789" }, bob: { key: "key-of-bob-0123456789" } };
const tool = (name, taskSupport) => ({ name, inputSchema: { type: "object" }, execution: { taskSupport } });

const shared = bothEras(
  (era) =>
    era === "modern"
      ? { answers: { "tasks/get": DONE, "tasks/update": {}, "tasks/cancel": {} } }
      : { tools: [tool("may", "optional")] },
  { auth: { keys } },
);
const connect = (who, era = "modern") =>
  shared.host(era, { ...keys[who], capabilities: { ...ALL_CAPABILITIES, extensions: TASKS } });

describe("a task's handle", () => {
  test("routes get, update and cancel back to its server, under the server's own id", async () => {
    const host = await connect("ann");
    const { taskId, resultType } = (await host.call("modern__act", START)).result;
    expect(resultType).toBe("task");
    const link = { ...LINK, uri: "file://modern.via-switchboard//out.txt" };
    expect((await host.request("tasks/get", { taskId })).result).toMatchObject({
      ...DONE,
      taskId,
      result: { content: [link] },
    });
    const inputResponses = { q: accept(form()) };
    for (const [method, params] of [
      ["tasks/update", { inputResponses }],
      ["tasks/cancel", {}],
    ]) {
      expect((await host.request(method, { taskId, ...params })).result).toEqual({ resultType: "complete" });
      expect(shared.lab.received("modern", method)).toMatchObject([{ params: { taskId: "t-1", ...params } }]);
    }
  });

  test("works only for the caller that received it, and only with the extension", async () => {
    const [ann, bob] = [await connect("ann"), await connect("bob")];
    const { taskId } = (await ann.call("modern__act", START)).result;
    const before = shared.lab.received("modern", "tasks/get").length;
    for (const [host, id] of [
      [bob, taskId],
      [ann, "t-1"],
      [ann, `${taskId}x`],
    ])
      expect((await host.request("tasks/get", { taskId: id })).error.code).toBe(-32602);
    const plain = await shared.host("modern", keys.ann);
    const refusal = { status: 400, error: { code: -32021, data: { requiredCapabilities: { extensions: TASKS } } } };
    expect(await plain.request("tasks/get", { taskId })).toMatchObject(refusal);
    expect(await plain.request("subscriptions/listen", { notifications: { taskIds: [taskId] } })).toMatchObject(
      refusal,
    );
    expect(shared.lab.received("modern", "tasks/get")).toHaveLength(before);
  });

  test("can be listened to by its caller alone", async () => {
    const [ann, bob] = [await connect("ann"), await connect("bob")];
    const { taskId } = (await ann.call("modern__act", START)).result;
    const acknowledged = async (host) => {
      host.request("subscriptions/listen", { notifications: { taskIds: [taskId] } }).catch(() => {});
      return (await until(() => host.heard[0])).params.notifications.taskIds;
    };
    expect([await acknowledged(ann), await acknowledged(bob)]).toEqual([[taskId], []]);
    await bob.call("modern__act", { steps: [{ announce: "notifications/tasks", params: DONE }] });
    await expect.poll(() => ann.heardOf("notifications/tasks")).toMatchObject([{ taskId, status: "completed" }]);
    expect(bob.heard).toHaveLength(1);
  });
});

test("a legacy host is never given a modern server's task", async () => {
  const host = await connect("ann", "legacy");
  const { result } = await host.call("modern__act", START);
  expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringMatching(/^modern: .*task/) }] });
  expect(shared.lab.received("modern", "tools/call").at(-1).text).not.toContain("io.modelcontextprotocol/tasks");
  expect(host.hello.text).not.toContain("io.modelcontextprotocol/tasks");
  expect((await host.request("tasks/get", { taskId: "t-1" })).error.code).toBe(-32602);
});

test("a legacy server that declares no tasks gets a plain call, even for a host's task", async () => {
  const host = await connect("ann", "legacy");
  const { taskId } = (await host.request("tools/call", { name: "legacy__may", task: { ttl: 1000 } })).result.task;
  report(await host.request("tasks/result", { taskId }));
  expect(shared.lab.received("legacy", "tools/call")[0].params).not.toHaveProperty("task");
});

test("with auth, a modern server's requestState works only for its caller and its tool", async () => {
  const [ann, bob] = [await connect("ann"), await connect("bob")];
  const args = { steps: [{ ask: form() }] };
  const { requestState } = (await ann.call("modern__act", args)).result;
  const retry = { name: "modern__act", arguments: args, requestState, inputResponses: { reply: accept(form()) } };
  const wrong = [
    [bob, {}],
    [ann, { name: "modern__look" }],
    [ann, { requestState: '{"at":0,"answers":[]}' }],
  ];
  for (const [host, changes] of wrong)
    expect((await host.request("tools/call", { ...retry, ...changes })).error.code).toBe(-32602);
  expect(report(await ann.request("tools/call", retry)).answers).toEqual([accept(form())]);
});
