import { expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { as, keysFor } from "../fixtures/team.ts";
import { answerOf, asking, calling, failureOf } from "./setup.ts";

const profiles = { default: { mode: "code" } };
const waitingFor = (gate) => ({ code: `await ${calling("a__act", { steps: [{ wait: gate }] })}; return "through"` });

test("each limit ends a script by name, cannot be caught, and harms no other script", async () => {
  const lab = new Lab();
  const config = (scriptTime) => ({
    servers: { a: lab.puppet("a") },
    profiles,
    limits: { scriptTime, scriptMemory: "8MB", scriptCalls: 5 },
  });
  const gateway = await lab.start(config("20s"));
  const host = await gateway.host("modern");
  const caught = (body) => host.call("run_code", { code: `for (;;) try { ${body} } catch {}` });
  const bystander = host.call("run_code", waitingFor("gate"));
  expect(failureOf(await caught("(globalThis.all ??= []).push('x'.repeat(1e6) + all.length)"))).toMatch(
    /limits.scriptMemory \(8MB\)/,
  );
  expect(failureOf(await caught("new Promise(() => new ArrayBuffer(1e9)); return"))).toMatch(/scriptMemory/);
  const piling = `for (let n = 0; n < 4; n++) ${calling("a__act", { steps: [{ pad: 3e6 }] })}; for (;;);`;
  expect(failureOf(await caught(piling))).toMatch(/scriptMemory/);
  expect(failureOf(await caught("await tools.a__look()"))).toMatch(/limits.scriptCalls \(5\)\n.*: a__look ×5/);
  await gateway.reload(config("200ms"));
  expect(failureOf(await caught("console.log('again')"))).toMatch(/limits.scriptTime \(200ms\)/);
  lab.open("gate");
  expect(answerOf(await bystander)).toBe("through");
});

test("an answer that the VM has no memory to hand over fails the script", async () => {
  const gateway = await new Lab().start({ servers: {}, profiles, limits: { scriptMemory: "8MB" } });
  const host = await gateway.host("modern");
  expect(answerOf(await host.call("run_code", { code: 'return "<null>"' }))).toBe("<null>");
  expect(failureOf(await host.call("run_code", { code: 'return "é".repeat(4e6)' }))).toMatch(/scriptMemory/);
});

test("a stored script's pattern that backtracks without end is stopped by limits.scriptTime", async () => {
  const input = { type: "object", properties: { word: { type: "string", pattern: "^(a+)+$" } } };
  const servers = { team: { scripts: { check: { input, code: "return 1" } } } };
  const host = await (await new Lab().start({ servers, limits: { scriptTime: "200ms" } })).host("modern");
  expect(failureOf(await host.call("team__check", { word: `${"a".repeat(60)}!` }))).toMatch(/limits.scriptTime/);
});

test("scripts past limits.scripts wait their turn, and the last turn is kept for another caller", async () => {
  const lab = new Lab();
  const auth = keysFor(["ann", "bob"]);
  const gateway = await lab.start({ servers: { a: lab.puppet("a") }, profiles, auth, limits: { scripts: 2 } });
  const [ann, bob] = await Promise.all(["ann", "bob"].map((name) => gateway.host("modern", as(name))));
  const both = [ann.call("run_code", waitingFor("gate")), ann.call("run_code", waitingFor("gate"))];
  await until(() => lab.received("a", "tools/call").length > 0);
  expect(answerOf(await bob.call("run_code", { code: "return 1" }))).toBe("1");
  expect(lab.received("a", "tools/call")).toHaveLength(1);
  lab.open("gate");
  expect((await Promise.all(both)).map(answerOf)).toEqual(["through", "through"]);
});

test("a script gives up its turn when its host cancels it, or leaves its question unanswered", async () => {
  const lab = new Lab();
  const limits = { scripts: 1, questionTimeout: "200ms" };
  const host = await (await lab.start({ servers: { a: lab.puppet("a", { era: "modern" }) }, profiles, limits })).host(
    "modern",
  );
  const stop = new AbortController();
  const cancelled = host.call("run_code", waitingFor("never"), { signal: stop.signal }).catch(() => {});
  await until(() => lab.received("a", "tools/call").length > 0);
  stop.abort();
  await cancelled;
  await until(() => lab.received("a", "notifications/cancelled").length > 0);
  const { result } = await host.call("run_code", { code: `await ${calling("a__act", { steps: [asking("?")] })}` });
  expect(result.resultType).toBe("input_required");
  expect(answerOf(await host.call("run_code", { code: "return 1" }))).toBe("1");
});

test("a script that a reload finds at a question goes on with its caller's new rights", async () => {
  const lab = new Lab();
  const config = (changes) => ({
    servers: { a: lab.puppet("a") },
    profiles: { ...profiles, narrow: { mode: "code", readOnly: true } },
    rules: [{ tools: ["a__act"], action: "ask" }],
    auth: keysFor(["ann", "bob"], (name) => changes[name]),
  });
  const gateway = await lab.start(config({}));
  const params = {
    name: "run_code",
    arguments: { code: "await tools.a__act(); await tools.a__look(); await tools.a__look()" },
  };
  async function park(name) {
    const host = await gateway.host("modern", as(name));
    const { requestState, inputRequests } = (await host.request("tools/call", params)).result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept", content: { approve: true } } };
    return () => host.request("tools/call", { ...params, requestState, inputResponses });
  }
  const [ann, bob] = [await park("ann"), await park("bob")];
  await gateway.reload(config({ ann: { profile: "narrow" }, bob: { rateLimit: "1/h" } }));
  expect(failureOf(await ann())).toMatch(/access has changed/);
  expect(lab.received("a", "tools/call")).toEqual([]);
  expect(failureOf(await bob())).toMatch(/rate limit/);
});

test("the engine and the parser are not loaded until a host searches for tools to script", async () => {
  const lab = new Lab();
  const gateway = await lab.serve({ servers: {}, profiles }, { NODE_DEBUG: "esm,module,worker" });
  const host = await gateway.host("modern");
  await host.request("tools/list");
  const LOADED = /quickjs|sucrase|new worker/;
  expect(gateway.err).not.toMatch(LOADED);
  await host.call("search_tools", { query: "anything" });
  await until(() => LOADED.test(gateway.err));
  expect(answerOf(await host.call("run_code", { code: "return 1" }))).toBe("1");
});
