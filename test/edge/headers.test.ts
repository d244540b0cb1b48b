import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { mirroredParams } from "../../src/protocol/headers.ts";
import { ERAS, Lab } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const marked = (type, header) => ({ type, "x-mcp-header": header });
const object = (properties) => ({ type: "object", properties });
const inputSchema = object({
  region: marked("string", "Region"),
  page: object({ size: marked("integer", "Size") }),
  dry: marked("boolean", "Dry"),
});
const base64 = (text) => `=?base64?${Buffer.from(text).toString("base64")}?=`;

const lab = new Lab(false);
const gateway = {};
beforeAll(async () => {
  const tools = [
    { name: "sql", inputSchema },
    "thé",
    { name: "bad", inputSchema: object({ n: marked("number", "N") }) },
  ];
  const { url } = await lab.remotePuppet("a", {
    era: "modern",
    tools,
    resourceTemplates: [{ name: "t", uriTemplate: "x://{p}" }],
  });
  Object.assign(gateway, await lab.start({ servers: { a: { url } } }));
});
afterAll(() => lab.close());

const lastHeaders = (method = "tools/call") =>
  Object.fromEntries(
    Object.entries(lab.received("a", method).at(-1).headers).filter(([name]) => /^mcp-(name|param)/.test(name)),
  );

describe.each(ERAS)("for a %s host, a modern HTTP server gets", (era) => {
  test.each([
    [
      { region: "eu west", page: { size: -7 }, dry: false },
      { region: "eu west", size: "-7", dry: "false" },
    ],
    [{ region: "世界\r\nX-Evil: 1" }, { region: base64("世界\r\nX-Evil: 1") }],
    [{ region: " padded" }, { region: base64(" padded") }],
    [{ region: "=?base64?x?=" }, { region: base64("=?base64?x?=") }],
    [{ region: "" }, { region: "" }],
    [{ region: null, page: {} }, {}],
  ])("headers that mirror %j", async (args, values) => {
    const headers = Object.fromEntries(Object.entries(values).map(([name, value]) => [`mcp-param-${name}`, value]));
    const sent = { ...(era === "modern" ? headers : { "mcp-param-region": "unchecked" }), "mcp-param-unknown": "1" };
    report(await (await gateway.host(era)).call("a__sql", args, { headers: sent }));
    expect(lastHeaders()).toEqual({ "mcp-name": "sql", ...headers });
  });

  test("its own names in Mcp-Name", async () => {
    const host = await gateway.host(era);
    report(await host.call((await host.names())[1]));
    expect(lastHeaders()).toEqual({ "mcp-name": base64("thé") });
    const uri = "x://a.via-switchboard/é";
    await host.request("resources/read", { uri }, { headers: { "mcp-name": base64(uri) } });
    expect(lastHeaders("resources/read")).toEqual({ "mcp-name": base64("x://é") });
  });

  test("the trace context", async () => {
    const meta = { traceparent: "00-ab-cd-01", tracestate: "k=v", baggage: "a=b" };
    await (await gateway.host(era)).call("a__sql", {}, { meta });
    expect(lab.received("a", "tools/call").at(-1).params._meta).toMatchObject(meta);
  });
});

test.each([
  { "mcp-method": "tools/list" },
  { "mcp-method": undefined },
  { "mcp-name": "sql" },
  { "mcp-name": undefined },
  { "mcp-protocol-version": "2025-11-25" },
  { "mcp-protocol-version": undefined },
  { "mcp-param-region": "us" },
  { "mcp-param-region": undefined },
  { "mcp-param-region": "=?base64?ZX*U?=" },
  { "mcp-param-size": "0x5" },
  { "mcp-param-dry": "true" },
])("a request whose headers disagree with its body is refused before any server sees it: %o", async (wrong) => {
  const host = await gateway.host("modern");
  const call = (changes) =>
    host.call(
      "a__sql",
      { region: "eu", page: { size: 5 } },
      { headers: { "mcp-param-region": "eu", "mcp-param-size": "5.0", ...changes } },
    );
  const { run } = report(await call());
  expect(await call(wrong)).toMatchObject({ status: 400, id: 2, error: { code: -32020 } });
  expect(report(await call()).run).toBe(run + 1);
});

test("an unknown version, a missing declaration and an unknown method get the specification's answers", async () => {
  const host = await gateway.host("modern");
  const future = await host.request(
    "tools/list",
    { _meta: { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } },
    { headers: { "mcp-protocol-version": "2099-01-01" } },
  );
  expect(future).toMatchObject({
    status: 400,
    error: { code: -32022, data: { supported: ["2026-07-28"], requested: "2099-01-01" } },
  });
  const bare = await host.request("tools/list", { _meta: { "io.modelcontextprotocol/clientCapabilities": undefined } });
  expect(bare).toMatchObject({ status: 400, error: { code: -32602 } });
  for (const method of ["ping", "initialize", "resources/subscribe", "logging/setLevel"])
    expect(await host.request(method)).toMatchObject({ status: 404, error: { code: -32601 } });
});

test("a server that rejects the derived headers is listed again", async () => {
  const host = await gateway.host("modern");
  const steps = [
    { add: { to: "tools", entry: "unannounced" } },
    { raw: '"error":{"code":-32020,"message":"Mismatch"}' },
  ];
  await host.names();
  expect(await host.call("a__sql", { steps })).toMatchObject({ status: 400, error: { code: -32020 } });
  expect(await host.names()).toContain("a__unannounced");
});

test("a tool whose marks break the rules is left out, with a warning", async () => {
  expect(await (await gateway.host("modern")).names()).not.toContain("a__bad");
  expect(gateway.log()).toMatch(/bad.*x-mcp-header/);
  const broken = [
    object({ a: marked("string", "A B") }),
    object({ a: marked("string", "") }),
    object({ a: marked("string", "A"), b: marked("string", "a") }),
    object({ a: { type: "array", items: marked("string", "A") } }),
    { anyOf: [object({ a: marked("string", "A") })] },
  ];
  for (const schema of broken) expect(() => mirroredParams(schema)).toThrow("x-mcp-header");
});
