import { describe, expect, test } from "vitest";
import { connectHost } from "../fixtures/channel-host.ts";
import { ERAS, Lab } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";
import { bodyOf, documentOf, site } from "../openapi/site.ts";
import { plugin, YES } from "../plugins/setup.ts";
import { ran, textOf } from "../rules/setup.ts";

const long = 'é😀\u2028 "x"\n'.repeat(10_000);

describe.each(ERAS)("large arguments", (era) => {
  test(`reach a ${era} server on each transport as they were written`, async () => {
    const lab = new Lab();
    const servers = { stdio: lab.puppet("stdio", { era }) };
    for (const transport of era === "legacy" ? ["http", "sse", "ws"] : ["http"])
      servers[transport] = { url: (await lab.remotePuppet(transport, { era, transport })).url };
    const host = await (await lab.start({ servers })).host(era);
    const written = `{"price":1.50,"files":["\\u00e9${"x".repeat(4200)}",{"text":${JSON.stringify(long)}}]}`;
    for (const name of Object.keys(servers)) {
      await host.call(`${name}__act`, { x: 0 }, { edit: (text) => text.replace('{"x":0}', () => written) });
      const [{ text, params }] = lab.received(name, "tools/call");
      expect([text.includes(written.slice(0, 4300)), params.arguments.files[1].text === long]).toEqual([true, true]);
    }
  });

  test(`of a ${era} stdio host are judged by rules, and mended, as small ones are`, async () => {
    const lab = new Lab();
    const properties = { text: { type: "string" }, rows: { type: "array" } };
    const tools = [{ name: "act", inputSchema: { type: "object", properties } }];
    const rules = [
      {
        tools: ["a__act"],
        when: 'has(args.text) && args.text.endsWith("forbidden")',
        action: "deny",
        message: "Not that.",
      },
    ];
    const started = await lab.start({ servers: { a: lab.puppet("a", { tools }) }, rules });
    const host = await connectHost(started, { era, transport: "stdio" });
    const call = (args) => host.request("tools/call", { name: "a__act", arguments: args });

    expect((await call({ text: `${long}forbidden` })).result.content[0].text).toContain("Not that.");
    const asText = JSON.stringify([long]);
    const { args } = report(await call({ text: asText, rows: asText }));
    expect([args.text === asText, args.rows[0] === long]).toEqual([true, true]);
  });
});

test("a request with a long string beside its arguments keeps both, and a bad string is a parse error", async () => {
  const lab = new Lab();
  const host = await (await lab.start({ servers: { a: lab.puppet("a") } })).host("modern");
  await host.call("a__act", { text: long }, { meta: { note: long } });
  const [{ params }] = lab.received("a", "tools/call");
  expect([params.arguments.text === long, params._meta.note === long]).toEqual([true, true]);

  const broken = await host.call("a__act", { text: long }, { edit: (text) => text.replace("\\n", "\\x") });
  expect(broken.error.code).toBe(-32700);
});

test("redaction, plugins, approvers, the cache and REST APIs read a large argument to its end", async () => {
  const lab = new Lab();
  const api = await site(lab);
  const post = { operationId: "save", requestBody: bodyOf("application/json", { type: "object" }) };
  const openapi = lab.write(documentOf({ "/notes": { post } }), "api.json");
  const gateway = await lab.start({
    servers: { a: { ...lab.puppet("a"), cache: "5m" }, api: { openapi, url: api.origin } },
    plugins: [
      plugin(lab, "p", "gateway.use((call, next) => next({ ...call.arguments, end: call.arguments.text?.at(-1) }));"),
    ],
    rules: [{ tools: ["a__act"], action: "ask" }],
    redact: true,
  });
  const asked = [];
  const host = await gateway.host("modern", { answer: (question) => asked.push(JSON.stringify(question)) && YES });

  expect(textOf(await host.call("a__look", { text: `${long}***SWITCHBOARD-MASKED***` }))).toContain("not called");
  for (const end of "ABA") await host.call("a__look", { text: long + end });
  await host.call("a__act", { text: `${long}the END` });
  expect(ran(lab).map(({ end, text }) => [end, text.startsWith(long)])).toEqual([..."ABD"].map((end) => [end, true]));
  expect(asked.map((question) => question.includes("the END"))).toEqual([true]);
  await host.call("api__save", { body: { text: long } });
  expect(JSON.parse(api.seen[0].body).text === long).toBe(true);
});
