import { describe, expect, test } from "vitest";
import { Lab, PAIRINGS } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";
import { adminOf, ran, textOf } from "./setup.ts";

const deny = (when, more) => ({ when, action: "deny", ...more });

test.each(PAIRINGS)("the first rule that matches decides, for a $host host and a $server server", async (eras) => {
  const lab = new Lab();
  const rules = [{ when: "args.n == 1", action: "allow" }, deny("args.n < 3", { tools: "a__a*", message: "Too few." })];
  const host = await (await lab.start({ servers: { a: lab.puppet("a", { era: eras.server }) }, rules })).host(
    eras.host,
  );
  expect((await host.call("a__act", { n: 2 })).result).toMatchObject({
    isError: true,
    content: [{ text: "Too few." }],
  });
  expect(textOf(await host.call("a__act", {}))).toMatch(/rule at gateway\.yaml:\d+ failed.*not found: n/);
  for (const n of [1, 3]) report(await host.call("a__act", { n }));
  report(await host.call("a__look", { n: 2 }));
  expect(ran(lab)).toEqual([{ n: 1 }, { n: 3 }, { n: 2 }]);
});

test("a rule that a reload adds holds at once, for the cache, call_tool and the dashboard", async () => {
  const lab = new Lab();
  const config = { servers: { a: { ...lab.puppet("a"), cache: "1h" } }, profiles: { lean: { mode: "search" } } };
  const started = await lab.start(config);
  const [host, lean] = [await started.host("modern"), await started.host("legacy", { profile: "lean" })];
  report(await host.call("a__look"));
  await started.reload({ ...config, rules: [{ action: "deny" }] });
  const params = { name: "a__look", arguments: {} };
  await Promise.all([
    host.call("a__look"),
    lean.call("call_tool", params),
    lean.call("call_read_only_tool", params),
    adminOf(started).ask("POST", "call", { jsonrpc: "2.0", id: 1, method: "tools/call", params }),
  ]);
  const { calls } = await started.api("GET", "state");
  expect(calls.map(({ outcome }) => outcome)).toEqual([...Array(4).fill("denied"), "ok"]);
  expect((await lean.call("search_tools", { query: "look" })).result.isError).toBeUndefined();
  expect(ran(lab)).toHaveLength(1);
});

test("a condition sees the tool and the caller, and a name's collision does not undo a rule", async () => {
  const lab = new Lab();
  const adds = { name: "add", inputSchema: { type: "object" }, annotations: { destructiveHint: false } };
  const started = await lab.start({
    servers: { a: lab.puppet("a", { tools: ["act", adds, "x.y", "x/y"] }) },
    profiles: { own: {} },
    auth: { keys: { ann: { key: "key-of-ann", profile: "own" }, bob: { key: "key-of-bob" } } },
    rules: [
      deny(undefined, { tools: "a__x_y", message: "glob" }),
      deny('caller.id == "key:ann" && caller.profile == "own" && tool.name == "a__add"', { message: "ann" }),
      deny('tool.destructive && tool.server == "a" && caller.profile == "" && size(caller.claims) == 0', {
        message: "bob",
      }),
    ],
  });
  const [ann, bob] = await Promise.all(["ann", "bob"].map((name) => started.host("modern", { key: `key-of-${name}` })));
  expect([textOf(await ann.call("a__add")), textOf(await bob.call("a__act"))]).toEqual(["ann", "bob"]);
  report(await ann.call("a__act"));
  report(await bob.call("a__add"));
  const hashed = (await ann.names()).filter((name) => name.startsWith("a__x_y_"));
  expect(await Promise.all(hashed.map(async (name) => textOf(await ann.call(name))))).toEqual(["glob", "glob"]);
});

describe("fixed arguments and hints", () => {
  test("a fixed argument keeps its type, is hidden, wins, and is what rules see", async () => {
    const lab = new Lab();
    const properties = { owner: { type: "string" }, repo: { type: "string" } };
    const tools = [{ name: "act", inputSchema: { type: "object", properties, required: ["owner", "repo"] } }];
    const yaml = `
x-page: &page { size: 10, exact: true }
servers:
  a:
    <<: ${JSON.stringify(lab.puppet("a", { tools }))}
    tools:
      act:
        arguments: { owner: "\${OWNER}", id: 9007199254740993, zip: "007", none: null, page: *page, list: [1.5, a] }
rules:
  - { when: 'args.owner != "acme" || args.id != 9007199254740993', action: deny }`;
    const host = await (await lab.start(yaml, { OWNER: "acme" })).host("modern");
    const [{ inputSchema }] = (await host.request("tools/list")).result.tools;
    expect(inputSchema).toEqual({ type: "object", properties: { repo: properties.repo }, required: ["repo"] });
    report(await host.call("a__act", { repo: "r", owner: 7 }));
    expect(textOf(await host.call("a__act", { Owner: "other" }))).toContain('must be spelt "owner"');
    expect(lab.received("a", "tools/call").map(({ text }) => text)).toEqual([
      expect.stringContaining(
        '{"repo":"r","owner":"acme","id":9007199254740993,"zip":"007","none":null,"page":{"size":10,"exact":true},"list":[1.5,"a"]}',
      ),
    ]);
  });

  test("a fixed argument that is null or empty wins, and keeps the nulls inside it", async () => {
    const lab = new Lab();
    const nested = { a: null, b: { c: null }, list: [null, { d: null }] };
    const fixed = { none: null, nested, text: "", map: {}, list: [], off: false, zero: 0 };
    const servers = { a: { ...lab.puppet("a"), tools: { act: { arguments: fixed } } } };
    const host = await (await lab.start({ servers })).host("modern");
    await host.call("a__act", Object.fromEntries(Object.keys(fixed).map((name) => [name, "the model's"])));
    expect(ran(lab)).toEqual([fixed]);
  });

  test("a misspelt fixed argument denies its tool's calls", async () => {
    const lab = new Lab();
    const tools = [{ name: "act", inputSchema: { type: "object", properties: { owner: {} } } }];
    const a = { ...lab.puppet("a", { tools }), tools: { act: { arguments: { ownr: "acme" } } } };
    const host = await (await lab.start({ servers: { a } })).host("modern");
    expect(textOf(await host.call("a__act", { owner: "other" }))).toContain("fixes the argument ownr");
    expect(lab.received("a", "tools/call")).toEqual([]);
  });

  test("a corrected hint counts for hosts, profiles, rules and the cache", async () => {
    const lab = new Lab();
    const started = await lab.start({
      servers: {
        a: { ...lab.puppet("a"), cache: "1h", tools: { act: { readOnly: true }, look: { readOnly: false } } },
      },
      profiles: { reading: { readOnly: true } },
      rules: [deny("!tool.readOnly")],
    });
    const [host, reader] = [await started.host("modern"), await started.host("modern", { profile: "reading" })];
    const { tools } = (await reader.request("tools/list")).result;
    expect(tools).toMatchObject([{ name: "a__act", annotations: { readOnlyHint: true } }]);
    expect((await host.call("a__look")).result.isError).toBe(true);
    expect([report(await host.call("a__act")).run, report(await host.call("a__act")).run]).toEqual([1, 1]);
  });
});

test.each([
  ["when: 'args.path =='", /when: at 1:\d+/],
  ["when: arg.path == 'a'", /arg is unknown/],
  ["when: tool.readonly", /tool has no readonly; it has name, server, readOnly/],
  ["when: args.paths.all(p, undr(p, '/a'))", /no function undr/],
  ["when: under(args.path)", /no function under that takes 1/],
  ["when: under(args.path, '~/notes')", /absolute folder/],
  ["when: args.a.matches('(')", /missing closing/],
  ["when:", /when: /],
  ["tools:", /tools: is empty/],
  ["tool: a", /did you mean tools/],
  ["approver: admin", /needs action: ask/],
])("a rule with %s is a config error that names its line", (line, message) => {
  const load = () => new Lab().load(`servers: {}\nrules:\n  - action: deny\n    ${line}\n`);
  expect(load).toThrow(/gateway\.yaml:4: rules\.0\./);
  expect(load).toThrow(message);
});
