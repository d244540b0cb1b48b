import { describe, expect, test } from "vitest";
import { accept, bothEras, form } from "../fixtures/both-eras.ts";
import { connectHost, ROUTES } from "../fixtures/channel-host.ts";
import { ERAS, Lab, PAIRINGS, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const shared = bothEras();
const SAMPLING = { method: "sampling/createMessage", params: { messages: [], maxTokens: 9 } };
const SAMPLE = { role: "assistant", model: "m", content: { type: "text", text: "hello" } };
const LINK = { mode: "url", message: "Sign in", url: "https://example.com/in" };
const ROOTS = { method: "roots/list", params: {} };
const HOSTS_ROOTS = { roots: [{ uri: "file:///of/the/host" }] };
const asking = (...questions) => ({ steps: questions.map((ask) => ({ ask })) });

describe.each(ROUTES)("a $era host on $transport and a $server server", ({ server, ...kind }) => {
  test("a form, a link and a sampling request are each answered in one call", async () => {
    const answer = (question) => (question.method === SAMPLING.method ? SAMPLE : accept(question));
    const host = await connectHost(shared, kind, { answer });
    const link = { method: "elicitation/create", params: server === "legacy" ? { ...LINK, elicitationId: "e" } : LINK };
    const { answers } = report(await host.call(`${server}__act`, asking(form(), link, SAMPLING)));
    expect(answers).toEqual([accept(form()), accept(link), SAMPLE]);
    const elicitationId = kind.era === "legacy" ? expect.any(String) : undefined;
    expect(host.heard.map(({ params }) => params)).toEqual([
      form().params,
      { ...LINK, elicitationId },
      SAMPLING.params,
    ]);
  });

  test("a host that lacks the capability is not asked, and the failure names it", async () => {
    const host = await connectHost(shared, kind, { capabilities: { elicitation: {} }, answer: accept });
    for (const question of [SAMPLING, { method: "elicitation/create", params: LINK }]) {
      const reply = await host.call(`${server}__act`, asking(question));
      const missing = question === SAMPLING ? { sampling: {} } : { elicitation: { url: {} } };
      if (server === "legacy") {
        const [own, remark] = reply.result.content;
        expect(JSON.parse(own.text).answers[0].error.message).toContain(JSON.stringify(missing));
        expect([reply.result.isError, remark.text]).toEqual([true, expect.stringContaining(JSON.stringify(missing))]);
      } else if (kind.era === "modern")
        expect(reply.error).toMatchObject({ code: -32021, data: { requiredCapabilities: missing } });
      else {
        expect(reply.result.isError).toBe(true);
        expect(reply.result.content[0].text).toContain(JSON.stringify(missing));
      }
    }
    expect(host.heard).toEqual([]);
  });
});

test("a legacy host's error reaches a legacy server as it is, and fails a modern server's call", async () => {
  const error = { code: -1, message: "User rejected sampling" };
  const host = await shared.host("legacy", { answer: () => ({ error }) });
  expect(report(await host.call("legacy__act", asking(SAMPLING))).answers).toEqual([{ error }]);
  const { result } = await host.call("modern__act", asking(SAMPLING));
  expect(result).toMatchObject({
    isError: true,
    content: [{ text: expect.stringMatching(/^modern: .*User rejected/) }],
  });
});

test("a legacy host is asked a modern server's questions of one round together, and not for ever", async () => {
  const host = await shared.host("legacy", {
    answer: (question) => until(() => host.heard.length >= 2).then(() => accept(question)),
  });
  const raw = { resultType: "input_required", inputRequests: { a: form("a"), b: form("b") } };
  const { result } = await host.call("modern__act", { steps: [{ raw }] });
  expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("100 rounds") }] });
  const { params } = shared.lab.received("modern", "tools/call").at(-1);
  expect(params.inputResponses).toEqual({ a: accept(form("a")), b: accept(form("b")) });
  expect(params).not.toHaveProperty("requestState");
});

test("a legacy server may ask any number of questions in a call", async () => {
  const host = await connectHost(shared, { era: "legacy", transport: "stdio" }, { answer: () => SAMPLE });
  expect(report(await host.call("legacy__act", asking(...Array(120).fill(SAMPLING)))).answers).toHaveLength(120);
});

describe("a legacy server's error -32042", () => {
  const error = { code: -32042, message: "Sign in first", data: { elicitations: [{ ...LINK, elicitationId: "e1" }] } };
  const args = { steps: [{ raw: `"error":${JSON.stringify(error)}` }] };

  test("reaches a legacy host unchanged, and the completion reaches that host alone", async () => {
    const [host, other] = [await shared.host("legacy"), await shared.host("legacy")];
    await Promise.all([host.listen(), other.listen()]);
    expect((await host.call("legacy__act", args)).error).toEqual(error);
    const announce = "notifications/elicitation/complete";
    await other.call("legacy__act", { steps: [{ announce, params: { elicitationId: "e1" } }] });
    await expect.poll(() => host.heardOf(announce)).toEqual([{ elicitationId: "e1" }]);
    expect(other.heard).toEqual([]);
  });

  test("is a question for a modern host, whose consent sends the call again", async () => {
    const host = await shared.host("modern");
    const { result } = await host.call("legacy__act", args);
    const [[key, question]] = Object.entries(result.inputRequests);
    expect(question).toEqual({ method: "elicitation/create", params: LINK });
    const retry = (action) =>
      host.request("tools/call", { name: "legacy__act", inputResponses: { [key]: { action } } });
    expect(report(await retry("accept")).server).toBe("legacy");
    expect(shared.lab.received("legacy", "tools/call").at(-1).params).not.toHaveProperty("inputResponses");
    expect((await retry("decline")).result.content[0].text).toContain("declined");
  });
});

describe("roots", () => {
  const answer = () => HOSTS_ROOTS;

  test("without the setting, a host's reach a modern server and never a legacy one", async () => {
    for (const era of ERAS) {
      const host = await shared.host(era, { answer });
      expect(report(await host.call("modern__act", asking(ROOTS))).answers).toEqual([HOSTS_ROOTS]);
      expect(report(await host.call("legacy__act", asking(ROOTS))).answers[0].error.code).toBe(-32601);
    }
    expect(shared.lab.received("legacy", "initialize")[0].params.capabilities).not.toHaveProperty("roots");
  });

  test("configured folders are given to a server of either era, in place of the host's", async () => {
    const lab = new Lab();
    const servers = Object.fromEntries(ERAS.map((era) => [era, { ...lab.puppet(era, { era }), roots: ["./notes"] }]));
    const gateway = await lab.start({ servers });
    const given = { roots: [{ uri: `file://${lab.folder}/notes`, name: "notes" }] };
    for (const { host: era, server } of PAIRINGS) {
      const host = await gateway.host(era, { answer: accept, capabilities: { elicitation: {} } });
      const { answers } = report(await host.call(`${server}__act`, asking(ROOTS, form(), ROOTS)));
      expect(answers).toEqual([given, accept(form()), given]);
    }
  });

  test("roots: host passes each host's own to its own process, and their changes", async () => {
    const lab = new Lab();
    const gateway = await lab.start({ servers: { a: { ...lab.puppet("a"), roots: "host", isolation: "client" } } });
    for (const era of ERAS) {
      const roots = { roots: [{ uri: `file:///${era}` }] };
      const host = await connectHost(gateway, { era, transport: "stdio" }, { answer: () => roots });
      const { answers, pid } = report(await host.call("a__act", asking(ROOTS)));
      expect(answers).toEqual([roots]);
      if (era === "modern") continue;
      await host.post({ method: "notifications/roots/list_changed" });
      await expect.poll(() => lab.received("a", "notifications/roots/list_changed")).toMatchObject([{ pid }]);
    }
  });
});

test("questions cross every transport to a server, and on HTTP two hosts may be asked at once", async () => {
  const lab = new Lab();
  const kinds = [
    ...["http", "sse", "ws"].map((transport) => ({ era: "legacy", transport })),
    ...["http", "ws"].map((transport) => ({ era: "modern", transport })),
  ];
  const entries = kinds.map(async (kind) => {
    const name = `${kind.era}-${kind.transport}`;
    return [name, { url: (await lab.remotePuppet(name, kind)).url }];
  });
  const servers = Object.fromEntries(await Promise.all(entries));
  const gateway = await lab.start({ servers });
  for (const era of ERAS) {
    const host = await gateway.host(era, { answer: accept });
    for (const name of Object.keys(servers))
      expect(report(await host.call(`${name}__act`, asking(form(name)))).answers).toEqual([accept(form(name))]);
  }

  let open = 0;
  const answer = (question) => ++open && until(() => open === 2).then(() => accept(question));
  const both = ERAS.map(async (era) => {
    const host = await gateway.host(era, { answer });
    expect(report(await host.call("legacy-http__act", asking(form(era)))).answers).toEqual([accept(form(era))]);
    expect(host.heard).toHaveLength(1);
  });
  await Promise.all(both);
});

test("a log message that one host's subscription may have caused does not reach another host's call", async () => {
  const lab = new Lab();
  const resources = [{ uri: "note://private", name: "private" }];
  const gateway = await lab.start({ servers: { a: lab.puppet("a", { resources, ignores: ["resources/subscribe"] }) } });
  const [subscriber, caller] = [await gateway.host("legacy"), await gateway.host("legacy")];
  subscriber.request("resources/subscribe", { uri: "note://private" }).catch(() => {});
  await until(() => lab.received("a", "resources/subscribe").length > 0);
  report(await caller.call("a__act", { steps: [{ log: { level: "info", data: "subscribed to note://private" } }] }));
  expect(caller.heard).toEqual([]);
});
