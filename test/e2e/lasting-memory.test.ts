// What the gateway keeps after a request has ended must not add up to more than its heap.
import { expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { report, send } from "../fixtures/wire-host.ts";

const NO_ROOM = "no room in the gateway's memory";
const large = (n) => `${n}${"x".repeat(1_000_000)}`;

async function start() {
  const lab = new Lab();
  const a = lab.puppet("a", { resourceTemplates: [{ name: "a", uriTemplate: "a://{id}" }] });
  const gateway = await lab.serve({ servers: { a } }, { NODE_OPTIONS: "--max-old-space-size=64" });
  const host = await gateway.host("legacy");
  await until(async () => (await host.names()).length === 2);
  return { url: gateway.url, host };
}

test("subscriptions to long URIs are refused when they fill their share, until one ends", async () => {
  const { host } = await start();
  const uriOf = (n) => `a://${large(n).slice(0, 65_000)}`;
  const subscribe = (n) => host.request("resources/subscribe", { uri: uriOf(n) });
  for (let n = 0; n < 50; n++) await subscribe(n);
  expect((await subscribe(50)).error.message).toContain(NO_ROOM);
  await host.request("resources/unsubscribe", { uri: uriOf(0) });
  expect((await subscribe(50)).result).toEqual({});
});

test("sessions that declare much are refused when they fill their share, until one ends", async () => {
  const { url, host } = await start();
  const params = { protocolVersion: "2025-11-25", clientInfo: { name: "a", icons: [{ src: large(0) }] } };
  const open = () => send(url, { body: { jsonrpc: "2.0", id: 1, method: "initialize", params } });
  const first = await open();
  for (let n = 0; n < 70; n++) await open();
  expect((await open()).error.message).toContain(NO_ROOM);
  expect(report(await host.call("a__act")).server).toBe("a");
  await send(url, { method: "DELETE", headers: { "mcp-session-id": first.headers["mcp-session-id"] } });
  expect((await open()).result.protocolVersion).toBe("2025-11-25");
});

test("a script's huge texts are weighed before they reach the heap", async () => {
  const config = { servers: {}, profiles: { default: { mode: "code" } } };
  const host = await (await new Lab().serve(config, { NODE_OPTIONS: "--max-old-space-size=64" })).host("modern");
  const run = async (code) => (await host.call("run_code", { code })).result.content.at(-1).text;
  expect(await run('return "\\x01".repeat(4e6)')).toContain("for the gateway's memory");
  expect(await run('throw new Error("\\ud800".repeat(5e6))')).toContain("The script failed");
  expect(await run("return 1")).toBe("1");
});

test("a server that prints long lines outside the protocol does not fill the heap", async () => {
  const { host } = await start();
  for (let n = 0; n < 70; n++) report(await host.call("a__act", { steps: [{ write: large(n) }] }));
});
