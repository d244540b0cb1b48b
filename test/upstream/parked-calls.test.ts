import { describe, expect, onTestFinished, test, vi } from "vitest";
import { accept, arrival, form } from "../fixtures/both-eras.ts";
import { connectHost } from "../fixtures/channel-host.ts";
import { ERAS, isAlive, Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const ASK = { steps: [{ ask: form() }] };
const KEYS = { keys: { ann: { key: "key-of-ann-0123456789" }, bob: { key: "key-of-bob-0123456789" } } };
const write = (message) => ({ write: JSON.stringify({ jsonrpc: "2.0", ...message }) });

async function start(config = {}, settings = {}) {
  const lab = new Lab();
  const a = { ...lab.puppet("a"), isolation: "shared", ...settings };
  const started = await lab.start({ servers: { a }, ...config });
  return {
    ...started,
    lab,
    stdio: (era, options) => connectHost(started, { era, transport: "stdio" }, options),
    /** What the server got in answer to its questions. */
    answers: () => lab.events("a").filter(({ result, error }) => result ?? error),
    /** Shows that the gateway holds no call for the server, as only then does `idleTimeout` stop it. */
    async expectIdle() {
      await started.reload({ servers: { a: { ...a, idleTimeout: "1ms" } }, ...config });
      await expect.poll(() => lab.pids("a").map(isAlive)).toEqual([false]);
    },
  };
}

/** A modern host's retry, with answers to all of a reply's questions. */
function retry(host, { result }, changes) {
  const inputResponses = Object.fromEntries(
    Object.entries(result.inputRequests).map(([key, one]) => [key, accept(one)]),
  );
  return host.request("tools/call", { name: "a__act", requestState: result.requestState, inputResponses, ...changes });
}

describe("whose question it is", () => {
  test.each(ERAS)("with another host's call in flight it is refused, and no %s host is asked", async (era) => {
    const { host, lab, log } = await start();
    const [waiter, asker] = [await host(era, { answer: accept }), await host(era, { answer: accept })];
    const waiting = waiter.call("a__act", { tag: "slow", steps: [{ wait: "go" }] });
    await arrival(lab, "a", "slow");
    expect(report(await asker.call("a__act", ASK)).answers[0].error.message).toContain("several hosts");
    lab.open("go");
    report(await waiting);
    expect([...waiter.heard, ...asker.heard]).toEqual([]);
    expect(log()).toContain("isolation: client");
  });

  test.each(["cancelled", "timed out"])("a call that was just %s does not ask the next host", async (how) => {
    const { host, lab, answers } = await start({}, how === "timed out" ? { timeout: "300ms" } : {});
    const [first, next] = [await host("legacy"), await host("legacy", { answer: accept })];
    const stop = new AbortController();
    const ended = first.call("a__act", { tag: "old", steps: [{ wait: "go" }, ...ASK.steps] }, { signal: stop.signal });
    await arrival(lab, "a", "old");
    if (how === "cancelled") stop.abort();
    await ended;
    const calling = next.call("a__act", { tag: "new", steps: [{ wait: "end" }] });
    await arrival(lab, "a", "new");
    lab.open("go");
    await expect.poll(answers).toMatchObject([{ error: {} }]);
    lab.open("end");
    await calling;
    expect(next.heard).toEqual([]);
  });

  test("another host's parked call counts until its server has answered it", async () => {
    const { host, lab } = await start();
    const [parker, asker] = [await host("modern"), await host("legacy", { answer: accept })];
    const parked = await parker.call("a__act", { steps: [write({ id: "q", ...form() }), { wait: "go" }] });
    expect(report(await asker.call("a__act", ASK)).answers[0]).toHaveProperty("error");
    lab.open("go");
    await expect.poll(async () => report(await asker.call("a__act", ASK)).answers).toEqual([accept(form())]);
    expect(report(await retry(parker, parked)).run).toBe(1);
  });

  test("another key's parked call stops counting 10 s after its server has answered it", async () => {
    const { host, lab } = await start({ auth: KEYS });
    const parker = await host("modern", { key: KEYS.keys.ann.key });
    const asker = await host("legacy", { key: KEYS.keys.bob.key, answer: accept });
    const answerToAsker = async () => report(await asker.call("a__act", ASK)).answers[0];
    const parked = await parker.call("a__act", { steps: [write({ id: "q", ...form() }), { wait: "go" }] });
    lab.open("go");
    await expect.poll(async () => (await answerToAsker()).error.message).toContain("within the last 10 s");

    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    expect(await answerToAsker()).toEqual(accept(form()));
    expect(report(await retry(parker, parked)).run).toBe(1);
  });

  test("a call whose question is overdue puts no other to another key, and then stops blocking it", async () => {
    const { host, lab, answers } = await start({ auth: KEYS });
    const ann = await host("modern", { key: KEYS.keys.ann.key });
    const bob = await host("legacy", { key: KEYS.keys.bob.key, answer: accept });
    const steps = [write({ id: "q", ...form() }), { wait: "again" }, { ask: form("for ann") }];
    const parked = await ann.call("a__act", { steps });
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    const calling = bob.call("a__act", { tag: "bob", steps: [{ wait: "end" }] });
    await arrival(lab, "a", "bob");
    lab.open("again");
    await expect.poll(answers).toMatchObject([{ id: "q", error: {} }, { error: {} }]);
    lab.open("end");
    await calling;
    expect(bob.heard).toEqual([]);
    expect((await retry(ann, parked)).result.content.at(-1).text).toContain("its question was withdrawn");
    clock.mockImplementation(() => now() + 20_000);
    expect(report(await bob.call("a__act", ASK)).answers).toEqual([accept(form())]);
  });

  test.each(ERAS)("a question that a %s host has abandoned gives way to another key's", async (era) => {
    const { host, lab } = await start({ auth: KEYS });
    const ann = await host(era, { key: KEYS.keys.ann.key });
    const bob = await host("legacy", { key: KEYS.keys.bob.key, answer: accept });
    const left = ann.call("a__act", { steps: [{ ask: form("for ann") }] });
    await (era === "modern" ? left : until(() => ann.heard.length > 0));
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    expect(report(await bob.call("a__act", ASK)).answers).toEqual([accept(form())]);
    await left;
    expect(lab.pids("a")).toHaveLength(1);
  });

  test.each([
    ["keeps its next question from another host of its caller", [{ wait: "again" }, { ask: form("first's") }], []],
    ["gives way to the question of another host of its caller", [], [accept(form())]],
  ])("a call whose question is overdue %s", async (_claim, more, expected) => {
    const { host, lab, answers } = await start();
    const [first, second] = [await host("modern"), await host("legacy", { answer: accept })];
    const asking = more.length > 0 ? write({ id: "q", ...form() }) : { ask: form("left") };
    await first.call("a__act", { steps: [asking, ...more] });
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    const calling = second.call("a__act", { tag: "second", steps: more.length > 0 ? [{ wait: "end" }] : ASK.steps });
    await arrival(lab, "a", "second");
    lab.open("again");
    await until(() => answers().length === 2);
    lab.open("end");
    expect(report(await calling).answers ?? []).toEqual(expected);
    expect(second.heard).toHaveLength(expected.length);
  });

  test("with isolation: client, two hosts are asked at once", async () => {
    const { host } = await start({ auth: KEYS }, { isolation: "client" });
    let open = 0;
    const answer = (question) => ++open && until(() => open === 2).then(() => accept(question));
    const calls = ERAS.map(async (era) => {
      const own = await host(era, { answer, key: KEYS.keys.ann.key });
      expect(report(await own.call("a__act", { steps: [{ ask: form(era) }] })).answers).toEqual([accept(form(era))]);
    });
    await Promise.all(calls);
  });

  test("one outside any call is refused", async () => {
    const { host, lab, answers } = await start();
    const listener = await host("legacy", { answer: accept });
    await listener.listen();
    const early = { write: '{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}' };
    await listener.call("a__act", { steps: [early, { wait: "go" }, ...ASK.steps] });
    lab.open("go");
    await expect.poll(answers).toMatchObject([{ error: {} }]);
    expect(listener.heard).toEqual([]);
  });
});

describe("one host's parallel calls", () => {
  test.each(ERAS)("each get the answers to their own questions from a %s host", async (era) => {
    const { stdio, expectIdle } = await start();
    const host = await stdio(era, { answer: accept });
    const questions = Array.from({ length: 12 }, (_, n) => [form(`first ${n}`), form(`second ${n}`)]);
    const replies = await Promise.all(
      questions.map((own) => host.call("a__act", { steps: own.map((ask) => ({ ask })) })),
    );
    expect(replies.map((reply) => report(reply).answers)).toEqual(questions.map((own) => own.map(accept)));
    expect(host.heard).toHaveLength(24);
    await expectIdle();
  });

  test("can be retried one after the other", async () => {
    const host = await (await start()).stdio("modern");
    await host.names();
    const parked = await Promise.all(["one", "two"].map((n) => host.call("a__act", { steps: [{ ask: form(n) }] })));
    expect(report(await retry(host, parked[0])).answers).toEqual([accept(form("one"))]);
    expect(report(await retry(host, parked[1])).answers).toEqual([accept(form("two"))]);
  });

  test("lose no question when the call that merely carried it is cancelled", async () => {
    const { host: connect, lab } = await start();
    const stop = new AbortController();
    const host = await connect("legacy", {
      answer: (question) => (stop.signal.aborted ? accept(question) : new Promise(() => stop.abort())),
    });
    const asking = host.call("a__act", { tag: "asks", steps: [{ wait: "go" }, ...ASK.steps] });
    await arrival(lab, "a", "asks");
    host.call("a__look", { tag: "carries", steps: [{ wait: "never" }] }, { signal: stop.signal });
    await arrival(lab, "a", "carries");
    lab.open("go");
    expect(report(await asking).answers).toEqual([accept(form())]);
  });
});

describe("a parked call", () => {
  test.each(ERAS)("brings a %s host the questions that its server asked together", async (era) => {
    const { host, answers, lab } = await start();
    const steps = [write({ id: "x", ...form("x") }), write({ id: "y", ...form("y") }), { wait: "go" }];
    const calling = (await host(era, { answer: accept })).call("a__act", { steps });
    await expect.poll(answers).toMatchObject(["x", "y"].map((id) => ({ id, result: accept(form(id)) })));
    lab.open("go");
    report(await calling);
  });

  test("is resumed only by its own caller's retry of the same call, and only once", async () => {
    const { host, lab, expectIdle } = await start({ auth: KEYS });
    const [ann, bob] = [await host("modern", KEYS.keys.ann), await host("modern", KEYS.keys.bob)];
    const parked = await ann.call("a__act", ASK);
    const wrong = [
      await retry(bob, parked),
      await retry(ann, parked, { name: "a__look" }),
      await retry(ann, parked, { requestState: `x${parked.result.requestState}` }),
      await retry(ann, parked, { requestState: 7 }),
      await retry(ann, parked, { inputResponses: "yes" }),
      await retry(ann, parked, { inputResponses: { q1: 12345 } }),
    ];
    expect(wrong.map(({ error }) => error.code)).toEqual(Array(6).fill(-32602));
    expect(report(await retry(ann, parked)).answers).toEqual([accept(form())]);
    expect((await retry(ann, parked)).error.code).toBe(-32602);
    expect(lab.received("a", "tools/call")).toHaveLength(1);
    await expectIdle();
  });

  test("asks again under a new state when a retry has no answer, and is no other anonymous host's", async () => {
    const { stdio, host: connect } = await start();
    const host = await stdio("modern");
    const parked = await host.call("a__act", ASK);
    expect((await retry(await connect("modern"), parked)).error.code).toBe(-32602);
    expect((await retry(host, parked, { requestState: "forged" })).error.code).toBe(-32602);
    const again = await retry(host, parked, { inputResponses: {} });
    expect(again.result.inputRequests).toEqual(parked.result.inputRequests);
    expect((await retry(host, parked)).error.code).toBe(-32602);
    expect(report(await retry(host, again)).answers).toEqual([accept(form())]);
  });

  test("sends a modern host nothing between its requests", async () => {
    const { stdio, lab } = await start();
    const host = await stdio("modern");
    const steps = [write({ id: "q", ...form() }), { progress: { progress: 1 } }, { log: { level: "error", data: 1 } }];
    const meta = { progressToken: 1, "io.modelcontextprotocol/logLevel": "debug" };
    const parked = await host.call("a__act", { steps: [...steps, { wait: "go" }] }, { meta });
    report(await host.call("a__look"));
    lab.open("go");
    report(await retry(host, parked));
    expect(host.heard).toEqual([]);
  });

  test("outlasts the server's timeout", async () => {
    const { host } = await start({}, { timeout: "1s" });
    const answer = (question) => new Promise((resolve) => setTimeout(resolve, 1200, accept(question)));
    expect(report(await (await host("modern", { answer })).call("a__act", ASK)).answers).toEqual([accept(form())]);
  });

  test.each(ERAS)("expires if a %s host never answers, and leaves nothing behind", async (era) => {
    const { host: connect, lab, answers, expectIdle } = await start({ limits: { questionTimeout: "100ms" } });
    const host = await connect(era);
    const reply = await host.call("a__act", ASK);
    await expect.poll(answers).toMatchObject([{ error: { message: expect.stringContaining("questionTimeout") } }]);
    expect(lab.received("a", "notifications/cancelled")).toHaveLength(1);
    if (era === "modern") expect((await retry(host, reply)).error.code).toBe(-32602);
    else {
      expect(reply.result.content[0].text).toMatch(/^a: .*questionTimeout/);
      expect(host.heardOf("notifications/cancelled")).toEqual([{ requestId: host.heard[0].id }]);
    }
    await expectIdle();
  });

  test("ends at both sides when its legacy host cancels it", async () => {
    const { host: connect, lab, answers, expectIdle } = await start();
    const stop = new AbortController();
    const host = await connect("legacy", { answer: () => new Promise(() => stop.abort()) });
    expect((await host.call("a__act", ASK, { signal: stop.signal })).result).toBeUndefined();
    await expect.poll(answers).toMatchObject([{ error: {} }]);
    expect(lab.received("a", "notifications/cancelled")).toHaveLength(1);
    expect(host.heardOf("notifications/cancelled")).toEqual([{ requestId: host.heard[0].id }]);
    await expectIdle();
  });

  test.each(ERAS)("ends when its %s host goes away", async (era) => {
    const { stdio, answers, expectIdle } = await start();
    const host = await stdio(era);
    const calling = host.call("a__act", ASK);
    await (era === "modern" ? calling : until(() => host.heard.length));
    await host.close();
    await expect.poll(answers).toMatchObject([{ error: {} }]);
    await expectIdle();
  });

  test.each([
    ["withdraws it", write({ method: "notifications/cancelled", params: { requestId: "q" } }), undefined],
    ["dies", { exit: 3 }, true],
  ])("does not wait for a legacy host's answer once the server %s", async (_, step, isError) => {
    const { host: connect, lab } = await start();
    const host = await connect("legacy", { answer: () => new Promise(() => lab.open("go")) });
    const { result } = await host.call("a__act", { steps: [write({ id: "q", ...form() }), { wait: "go" }, step] });
    expect(result.isError).toBe(isError);
    expect(host.heardOf("notifications/cancelled")).toEqual([{ requestId: host.heard[0].id }]);
  });

  test.each(ERAS)("of a %s host finishes on its own process after a reload has replaced that", async (era) => {
    const { host, lab, reload } = await start();
    const answer = async (question) => {
      await reload({ servers: { a: lab.puppet("a", { instructions: "changed" }) } });
      await until(() => lab.received("a", "tools/list").length === 2);
      return accept(question);
    };
    const { pid, answers } = report(await (await host(era, { answer })).call("a__act", ASK));
    expect([pid, answers]).toEqual([lab.pids("a")[0], [accept(form())]]);
  });
});
