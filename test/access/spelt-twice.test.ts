// Go's JSON decoder ignores a key's case, folds ſ and the Kelvin sign, and takes the last match.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { bothEras } from "../fixtures/both-eras.ts";
import { connectHost } from "../fixtures/channel-host.ts";
import { ERAS, Lab, PAIRINGS } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const KELVIN = "\u212a";
const offerings = (era) => ({ prompts: [{ name: "greet" }], resources: [{ name: "doc", uri: `${era}://doc` }] });
const shared = bothEras(offerings, { profiles: { find: { mode: "search" } } });

/** Requests in which one member has a second spelling, whose value is `mark`. */
function requests(server, mark) {
  const tool = { name: `${server}__look`, arguments: {} };
  const prompt = { name: `${server}__greet` };
  const uri = `${server}://doc`;
  const argument = { name: "a", value: "" };
  const ref = { type: "ref/prompt", ...prompt };
  return [
    ["tools/call", { ...tool, Name: mark }],
    ["tools/call", { NAME: mark, ...tool }],
    ["tools/call", { ...tool, Arguments: { mark } }],
    ["tools/call", { ...tool, argumentſ: { mark } }],
    ["tools/call", { ...tool, _meta: {}, _META: { mark } }],
    ["tools/call", { ...tool, _meta: { progressToken: 1, ProgressToken: mark } }],
    ["tools/call", { ...tool, _meta: { progressToken: 1, [`progressTo${KELVIN}en`]: mark } }],
    // The gateway adds or removes these itself, so one spelling from the host is already the second.
    ["tools/call", { ...tool, _meta: { progresstoken: mark } }],
    ["tools/call", { ...tool, _meta: { "io.modelcontextprotocol/ClientCapabilities": { mark } } }],
    ["tools/call", { ...tool, requeſtState: mark }],
    ["tools/call", { ...tool, InputResponses: { mark } }],
    ["prompts/get", { ...prompt, nAme: mark }],
    ["resources/read", { uri, URI: mark }],
    ["completion/complete", { ref, argument, Ref: { ...ref, name: mark } }],
    ["completion/complete", { ref: { ...ref, Name: mark }, argument }],
    ["completion/complete", { ref: { ...ref, Type: mark }, argument }],
    ["completion/complete", { ref: { type: "ref/resource", uri, Uri: mark }, argument }],
  ];
}

const reached = (server, mark) => shared.lab.events(server).filter(({ text }) => text?.includes(mark));

describe.each(PAIRINGS)("a $host host and a $server server", ({ host: era, server }) => {
  test.each(["http", "stdio"])("a member of params that is spelt twice is refused on %s", async (transport) => {
    const [host, mark] = [await connectHost(shared, { era, transport }), randomUUID()];
    const passed = [];
    for (const [method, params] of requests(server, mark))
      if ((await host.request(method, params)).error?.code !== -32602) passed.push(params);
    expect(passed).toEqual([]);
    expect(reached(server, mark)).toEqual([]);
  });

  test("a second spelling does not pass as an escape, or through call_tool", async () => {
    const [host, mark] = [await shared.host(era, { profile: "find" }), randomUUID()];
    const params = { name: "call_tool", arguments: { name: `${server}__look` } };
    const edit = (text) => text.replace('"Name"', '"\\u004eame"');
    for (const extra of [{ Name: mark }, { argumentſ: { mark } }, { _meta: { ProgressToken: mark } }])
      expect((await host.request("tools/call", { ...params, ...extra }, { edit })).error?.code).toBe(-32602);
    expect(reached(server, mark)).toEqual([]);
  });

  test("a tool's own arguments may differ only in case", async () => {
    const args = { name: "a", Name: "b" };
    expect(report(await (await shared.host(era)).call(`${server}__look`, args)).args).toEqual(args);
  });
});

test("a legacy host's subscription with a second URI is refused", async () => {
  const [host, mark] = [await shared.host("legacy"), randomUUID()];
  expect((await host.request("resources/subscribe", { uri: "legacy://doc", URI: mark })).error?.code).toBe(-32602);
  expect(reached("legacy", mark)).toEqual([]);
});

test.each(ERAS)("a %s host cannot replace a server's configured roots by another spelling", async (era) => {
  const lab = new Lab();
  const started = await lab.start({ servers: { a: { ...lab.puppet("a", { era: "modern" }), roots: ["./notes"] } } });
  const host = await started.host(era);
  const wide = [{ uri: "file:///everything" }];
  for (const reply of [{ roots: [], Roots: wide }, { Roots: wide }, { rootſ: wide }]) {
    const { error } = await host.request("tools/call", { name: "a__act", inputResponses: { reply } });
    expect(error?.code, JSON.stringify(reply)).toBe(-32602);
  }
  expect(lab.received("a", "tools/call")).toEqual([]);
});
