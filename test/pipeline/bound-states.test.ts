// Only a modern host holds a `requestState`.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { Signer } from "../../src/pipeline/signer.ts";
import { ANONYMOUS } from "../../src/protocol/messages.ts";
import { accept, bothEras, form } from "../fixtures/both-eras.ts";
import { connectHost } from "../fixtures/channel-host.ts";
import { ERAS, Lab } from "../fixtures/lab.ts";
import { as, keysFor } from "../fixtures/team.ts";
import { report } from "../fixtures/wire-host.ts";

const profiles = { find: { mode: "search" } };
const open = bothEras(undefined, { profiles });
const keyed = bothEras(undefined, { profiles, auth: keysFor(["ann"]) });
const steps = [{ ask: form() }];

const direct = (name, args) => ({ name, arguments: args });
const throughCallTool = (name, args) => direct("call_tool", direct(name, args));

/** What a retry adds to its call. */
function answersTo({ result: { inputRequests, requestState } }) {
  const answers = Object.entries(inputRequests).map(([key, question]) => [key, accept(question)]);
  return { requestState, inputResponses: Object.fromEntries(answers) };
}

const WAYS = [
  ["no key", open, () => open.host("modern"), direct],
  ["no key, on stdio", open, () => connectHost(open, { era: "modern", transport: "stdio" }), direct],
  ["no key, through call_tool", open, () => open.host("modern", { profile: "find" }), throughCallTool],
  ["a key", keyed, () => keyed.host("modern", as("ann")), direct],
  ["a key, through call_tool", keyed, () => keyed.host("modern", { ...as("ann"), profile: "find" }), throughCallTool],
];

describe.each(ERAS)("a %s server's requestState", (server) => {
  test.each(WAYS)("works only with the arguments that it was issued for (%s)", async (_, { lab }, connect, call) => {
    const [host, name, other] = [await connect(), `${server}__act`, randomUUID()];
    const answers = answersTo(await host.request("tools/call", call(name, { path: "notes", steps })));
    const retry = (args, tool = name) => host.request("tools/call", { ...call(tool, args), ...answers });
    for (const args of [{ path: other, steps }, { path: "notes", steps, other }, { steps }, {}])
      expect((await retry(args)).error?.code, JSON.stringify(args)).toBe(-32602);
    expect((await retry({ path: "notes", steps }, `${server}__look`)).error?.code).toBe(-32602);
    expect(lab.events(server).filter(({ text }) => text?.includes(other))).toEqual([]);

    // A host may write the same arguments in another order.
    expect(report(await retry({ steps, path: "notes" })).answers).toEqual([accept(form())]);
  });
});

test("a parked call's retry that leaves out the arguments goes on with the first call's", async () => {
  const host = await open.host("modern");
  const answers = answersTo(await host.call("legacy__act", { path: "notes", steps }));
  expect(report(await host.request("tools/call", { name: "legacy__act", ...answers })).args).toEqual({ path: "notes" });
});

test("an anonymous host's state from a modern server outlives a restart, and stays bound", async () => {
  const lab = new Lab();
  const config = { servers: { a: lab.puppet("a", { era: "modern" }) } };
  const first = await lab.start(config);
  const answers = answersTo(await (await first.host("modern")).call("a__act", { steps }));
  await first.gateway.close();
  const host = await (await lab.start(config)).host("modern");
  const retry = (args) => host.request("tools/call", { ...direct("a__act", args), ...answers });
  expect((await retry({ steps, path: "other" })).error?.code).toBe(-32602);
  expect(report(await retry({ steps })).answers).toEqual([accept(form())]);
});

test("a state that anyone can sign may be long, but may not hold very many values", () => {
  const [signer, caller] = [new Signer(() => ""), { principal: ANONYMOUS }];
  const opens = (content) => signer.open("call", caller, signer.seal("call", caller, content)) !== undefined;
  expect([opens({ inner: "{},".repeat(20_000) }), opens(Array(20_000).fill({}))]).toEqual([true, false]);
});
