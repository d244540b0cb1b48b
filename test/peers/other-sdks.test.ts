// The habits of other languages' SDKs that `npm run interop` meets, each played by a stand-in.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { describe, expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { JSON_TYPE, reach, STREAM_TYPE, startSite } from "../remote/site.ts";

const LOG = "notifications/message";
const WITH_LEVEL = { meta: { "io.modelcontextprotocol/logLevel": "info" } };
const dataOf = (host) => host.heardOf(LOG).map(({ data }) => data);

/** Like Rust's, this server logs on its session's stream, where the message comes just after the call's result. */
async function loggingApart() {
  const lab = new Lab();
  function log(data) {
    const message = { jsonrpc: "2.0", method: LOG, params: { level: "info", data } };
    site.of("GET")[0].response.write(`data: ${JSON.stringify(message)}\n\n`);
  }
  const site = await startSite(lab, ({ method, params, response, answer, send }) => {
    if (method === "GET") response.writeHead(200, STREAM_TYPE).flushHeaders();
    if (method === "tools/call") send(200, answer, JSON_TYPE);
    if (params?.arguments?.log) log(params.arguments.log);
    return method === "GET" || method === "tools/call";
  });
  const started = await lab.start({ servers: { s: { url: site.url } }, log: { level: "debug" } });
  await started.listed();
  async function session() {
    const host = await started.host("legacy");
    await host.listen();
    return host;
  }
  const dropped = (data) => until(() => new RegExp(`no one host.*${data}`).test(started.log()));
  return { started, log, session, dropped };
}

describe("a log message that its call's result has overtaken", () => {
  test("reaches the legacy host that called, and no other", async () => {
    const { session } = await loggingApart();
    const [host, bystander] = [await session(), await session()];
    await host.call("s__act", { log: "late" });
    await until(() => dataOf(host).includes("late"));
    await bystander.names();
    expect(dataOf(bystander)).toEqual([]);
  });

  test("reaches nobody if two hosts have just called", async () => {
    const { log, session, dropped } = await loggingApart();
    const hosts = [await session(), await session()];
    for (const host of hosts) await host.call("s__act");
    log("whose");
    await dropped("whose");
    expect(hosts.flatMap(dataOf)).toEqual([]);
  });

  test("reaches a modern host with a logLevel, once the server has shown that it logs so", async () => {
    const { started, log, dropped } = await loggingApart();
    log("first");
    await dropped("first");
    const host = await started.host("modern");
    const { result } = await host.call("s__act", { log: "late" }, WITH_LEVEL);
    expect([result.content[0].text, dataOf(host)]).toEqual(["done", ["late"]]);
  });
});

test("with hostEra: legacy, a host of both eras gets log messages and list changes without asking", async () => {
  const lab = new Lab();
  const started = await lab.start({ servers: { a: lab.puppet("a") }, hostEra: "legacy" });
  const client = new Client({ name: "both", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const heard = new Set();
  client.fallbackNotificationHandler = async ({ method }) => void heard.add(method);
  await client.connect(new StreamableHTTPClientTransport(new URL(started.url)));
  lab.defer(() => client.close());
  const announce = "notifications/tools/list_changed";
  const steps = [{ log: { level: "info", data: "hello" }, add: { to: "tools", entry: "new" }, announce }];
  await client.callTool({ name: "a__act", arguments: { steps } });
  await until(() => heard.has(LOG) && heard.has(announce));
  // A modern host that does not probe is served all the same.
  expect(await (await started.host("modern")).names()).toContain("a__new");
});

test.each([
  { code: -32600, message: "InputRequiredResult needs a newer protocol version" },
  {
    code: -32021,
    message: "The client did not declare tasks",
    data: { requiredCapabilities: { extensions: { "io.modelcontextprotocol/tasks": {} } } },
  },
])("the refusal $message in a session names the setting, and its call is not sent again", async (error) => {
  const lab = new Lab();
  const site = await startSite(
    lab,
    ({ method, id, send }) => method === "tools/call" && send(200, { jsonrpc: "2.0", id, error }, JSON_TYPE),
  );
  const { call } = await reach(lab, { url: site.url });
  expect(await call()).toMatch(new RegExp(`^${error.message} .*"era: modern"`));
  expect(site.of("tools/call")).toHaveLength(1);
});

test("`check` names the setting for a server that declares skills in a session, and refuses to list them", async () => {
  const lab = new Lab();
  const capabilities = { tools: {}, extensions: { "io.modelcontextprotocol/skills": {} } };
  const answers = { "skills/list": '"error":{"code":-32601,"message":"Not at this version"}' };
  lab.write({ servers: { a: lab.puppet("a", { capabilities, answers }) } });
  expect(await lab.run(["check"])).toMatchObject({
    code: 0,
    out: expect.stringMatching(/a: it has skills.*"era: modern"/),
  });
});

test("an HTTP server that one server/discover would break for every client never gets one", async () => {
  const lab = new Lab();
  const site = await startSite(lab, ({ send }, { of }) => of("server/discover").length > 0 && send(500));
  const { call, host } = await reach(lab, { url: site.url });
  expect((await host.request("server/discover")).error).toBeUndefined();
  expect([await call(), site.of("server/discover")]).toEqual(["done", []]);
});

test("the first call after an HTTP server's slow restart waits while it warms up", async () => {
  const lab = new Lab();
  const site = await startSite(lab, ({ method }, { session }) => method === "initialize" && session > 1 && sleep(1100));
  const { call, status } = await reach(lab, { url: site.url });
  expect(await call()).toBe("done");
  site.server.close().closeAllConnections();
  await until(async () => (await call()) && (await status()).state === "failed");
  await once(site.server.listen(new URL(site.url).port, "127.0.0.1"), "listening");
  expect(await call()).toBe("done");
});
