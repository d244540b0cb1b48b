import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test, vi } from "vitest";
import { openExporter } from "../../src/plugins/traces/exporter.ts";
import { ERAS, Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const [TRACE, HOST_SPAN] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const [SERVER, CLIENT] = [2, 3];
const traceparent = (flags = "01") => `00-${TRACE}-${HOST_SPAN}-${flags}`;
const attribute = (span, name) => span.attributes.find(({ key }) => key === name)?.value.stringValue;

async function collector(lab, respond = (response) => response.end("{}")) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, headers: request.headers, body: Buffer.concat(await request.toArray()) });
    respond(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const spans = () =>
    requests.flatMap(({ body }) => JSON.parse(body).resourceSpans.flatMap(({ scopeSpans }) => scopeSpans[0].spans));
  return { requests, endpoint, spans, telemetry: { endpoint, protocol: "http/json" } };
}

test.each(ERAS)("a %s host's trace goes through a server span and a client span to the server", async (era) => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const servers = { a: { ...lab.puppet("a", { era }), cache: "1m" } };
  const started = await lab.start({ servers, telemetry, profiles: { default: { mode: "search" } } });
  const host = await started.host(era, { headers: { traceparent: traceparent() } });
  for (let n = 0; n < 2; n++) report(await host.call("call_tool", { name: "a__look", arguments: { note: "private" } }));
  await host.call("made_up", {}, { meta: { traceparent: `00-${"1".repeat(32)}-${HOST_SPAN}-01` } });
  await started.gateway.close();

  const [client, miss, hit, unknown, ...more] = spans();
  expect(more).toEqual([]);
  expect(client).toMatchObject({ kind: CLIENT, name: "tools/call look", parentSpanId: miss.spanId });
  for (const span of [miss, hit])
    expect(span).toMatchObject({ kind: SERVER, name: "tools/call a__look", traceId: TRACE, parentSpanId: HOST_SPAN });
  expect([attribute(hit, "switchboard.cache"), attribute(hit, "gen_ai.tool.name")]).toEqual(["hit", "a__look"]);
  expect([unknown.name, unknown.traceId, attribute(unknown, "error.type")]).toEqual([
    "tools/call",
    "1".repeat(32),
    "-32602",
  ]);
  expect(lab.received("a", "tools/call")[0].params._meta.traceparent).toBe(`00-${TRACE}-${client.spanId}-01`);
  expect(JSON.stringify(spans())).not.toContain("private");
});

test.each(ERAS)("a %s host's span names its request, its resource and its session", async (era) => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const started = await lab.start({ servers: {}, telemetry });
  const edit = (text) => text.replace(/"id":[^,]+/, '"id":"first"');
  await (await started.host(era)).request("resources/read", { uri: "file:///a.txt" }, { edit });
  await started.gateway.close();
  const span = spans().find(({ name }) => name === "resources/read");
  expect(["jsonrpc.request.id", "mcp.resource.uri", "mcp.session.id"].map((name) => attribute(span, name))).toEqual([
    "first",
    "file:///a.txt",
    era === "legacy" ? expect.any(String) : undefined,
  ]);
});

test("a script's calls are children of its span", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const started = await lab.start({
    servers: { a: lab.puppet("a") },
    telemetry,
    profiles: { default: { mode: "code" } },
  });
  await (await started.host("modern")).call("run_code", { code: "await tools.a__look()" });
  await started.gateway.close();
  const [client, inner, { name, spanId, traceId }] = spans();
  expect(name).toBe("tools/call run_code");
  expect(inner).toMatchObject({ name: "tools/call a__look", traceId, parentSpanId: spanId });
  expect(client.parentSpanId).toBe(inner.spanId);
});

test("each attempt has a client span, and a trace that is not sampled has none", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const started = await lab.start({ servers: { a: lab.puppet("a") }, telemetry });
  const host = await started.host("modern");
  await host.call("a__act", {}, { meta: { traceparent: traceparent("00") } });
  await host.call("a__look", { steps: [{ exit: 1 }] });
  await started.gateway.close();
  expect(lab.received("a", "tools/call")[0].params._meta.traceparent).toMatch(new RegExp(`^00-${TRACE}-.*-00$`));
  expect(spans().map((span) => [span.kind, attribute(span, "error.type")])).toEqual(
    [CLIENT, CLIENT, SERVER].map((kind) => [kind, "unavailable"]),
  );
});

test("`telemetry: true` takes the OTEL variables from .env, and a receiver that hangs holds up no call and no stop", async () => {
  const lab = new Lab();
  const { endpoint, requests } = await collector(lab, () => {});
  lab.write(
    `OTEL_EXPORTER_OTLP_ENDPOINT=${endpoint}/otlp\nOTEL_EXPORTER_OTLP_HEADERS=x-team=blue\nOTEL_SERVICE_NAME=edge-one`,
    ".env",
  );
  const started = await lab.start({ servers: { a: lab.puppet("a") }, telemetry: true });
  report(await (await started.host("modern")).call("a__act"));
  await started.gateway.close();
  const [{ url, headers, body }] = await until(() => requests.length > 0 && requests);
  expect([url, headers["content-type"], headers["x-team"]]).toEqual([
    "/otlp/v1/traces",
    "application/x-protobuf",
    "blue",
  ]);
  expect(String(body)).toContain("edge-one");
  expect(started.log()).toContain("the last traces are dropped");
});

test("a call that is in flight while a reload changes the receiver keeps its spans", async () => {
  const lab = new Lab();
  const [before, after] = [await collector(lab), await collector(lab)];
  const servers = { a: lab.puppet("a") };
  const started = await lab.start({ servers, telemetry: before.telemetry });
  const host = await started.host("modern");
  const slow = host.call("a__act", { steps: [{ wait: "go" }] });
  await until(() => lab.received("a", "tools/call").length > 0);
  await started.reload({ servers, telemetry: after.telemetry });
  await host.call("a__look");
  lab.write("", "go");
  await slow;
  await started.gateway.close();
  expect([before, after].map(({ spans }) => spans().map(({ name }) => name))).toEqual([
    ["tools/call act", "tools/call a__act"],
    ["tools/call look", "tools/call a__look"],
  ]);
});

test("settings that cannot work cost the traces and no call", async () => {
  const lab = new Lab();
  const started = await lab.start(
    { servers: { a: lab.puppet("a") }, telemetry: true },
    { OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" },
  );
  report(await (await started.host("modern")).call("a__act"));
  expect(started.log()).toContain("must be http/protobuf or http/json");
});

test("a reload that changes the receiver closes the old exporter", async () => {
  // Within this test, only a close makes an exporter send.
  vi.stubEnv("OTEL_BSP_SCHEDULE_DELAY", "3600000");
  const lab = new Lab();
  lab.defer(() => vi.unstubAllEnvs());
  const [before, after] = [await collector(lab), await collector(lab)];
  const started = await lab.start({ servers: {}, telemetry: before.telemetry });
  await (await started.host("modern")).call("made_up");
  await started.reload({ servers: {}, telemetry: after.telemetry });
  await expect.poll(before.spans).toMatchObject([{ name: "tools/call" }]);
});

test("a call that a rule denies has a failed server span and no client span", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const started = await lab.start({ servers: { a: lab.puppet("a") }, telemetry, rules: [{ action: "deny" }] });
  await (await started.host("modern")).call("a__act", {}, { meta: { traceparent: traceparent() } });
  await started.gateway.close();
  expect(spans()).toMatchObject([{ kind: SERVER, name: "tools/call a__act", traceId: TRACE, status: { code: 2 } }]);
  expect(attribute(spans()[0], "error.type")).toBe("denied");
});

test("a subscription's spans end when it is accepted", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const a = lab.puppet("a", { resources: [{ name: "doc", uri: "doc://a" }] });
  const started = await lab.start({ servers: { a }, telemetry });
  await (await started.host("legacy")).request("resources/subscribe", { uri: "doc://a" });
  await started.gateway.close();
  const server = spans().filter(({ kind }) => kind === SERVER);
  expect(
    server.map((span) => [span.name, attribute(span, "switchboard.server"), attribute(span, "error.type")]),
  ).toEqual([["resources/subscribe", "a", undefined]]);
  expect(spans().filter(({ kind, parentSpanId }) => kind === CLIENT && parentSpanId !== server[0].spanId)).toEqual([]);
});

const QUESTION = {
  ask: { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object", properties: {} } } },
};

test("a parked call has a server span for each request, and one client span that lasts until its server replies", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const started = await lab.start({ servers: { a: lab.puppet("a", { era: "legacy" }) }, telemetry });
  const host = await started.host("modern", { answer: () => ({ action: "accept", content: {} }) });
  await host.call("a__act", { steps: [QUESTION, { raw: { content: [], isError: true } }] });
  await started.gateway.close();
  expect(spans().map((span) => [span.kind, span.name, attribute(span, "error.type")])).toEqual([
    [SERVER, "tools/call a__act", undefined],
    [CLIENT, "tools/call act", "tool_error"],
    [SERVER, "tools/call a__act", "tool_error"],
  ]);
  expect(spans()[1].parentSpanId).toBe(spans()[0].spanId);
});

test("the client span of a parked call that is never resumed ends as failed", async () => {
  const lab = new Lab();
  const { telemetry, spans } = await collector(lab);
  const config = { servers: { a: lab.puppet("a", { era: "legacy" }) }, telemetry, limits: { drainTimeout: "100ms" } };
  const started = await lab.start(config);
  await (await started.host("modern")).request("tools/call", { name: "a__act", arguments: { steps: [QUESTION] } });
  await started.gateway.close();
  expect(spans().filter(({ kind }) => kind === CLIENT)).toMatchObject([{ status: { code: 2 } }]);
});

test("spans that find the queue full are counted in the log", async () => {
  const lab = new Lab();
  const { telemetry } = await collector(lab);
  const warnings = [];
  const exporter = openExporter(telemetry, {}, { warn: (line) => warnings.push(line) });
  const tracer = await exporter.tracer;
  // One batch of 512 leaves at once, and 4,096 spans may wait.
  for (let n = 0; n < 512 + 4096 + 7; n++) tracer.startSpan("call").end();
  await exporter.close();
  expect(warnings.slice(0, 2)).toEqual([expect.stringContaining("too slow"), expect.stringContaining("lack 7 spans")]);
});
