import { spawnSync } from "node:child_process";
import { expect, onTestFinished, test, vi } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";

const promtool = findProgram("promtool");

const scrape = ({ origin }, key) =>
  fetch(`${origin}/metrics`, { headers: key ? { authorization: `Bearer ${key}` } : {} });
const lines = async (gateway, key) => (await (await scrape(gateway, key)).text()).split("\n");
const calls = (server, tool, outcome, count) =>
  `switchboard_calls_total{server="${server}",method="tools/call",tool="${tool}",outcome="${outcome}"} ${count}`;

test("metrics count calls, latency, the cache and servers' states, and nothing that a host invents", async () => {
  const lab = new Lab();
  const gateway = await lab.start({
    servers: {
      a: { ...lab.puppet("a"), cache: "1h" },
      gone: { command: "no-such-program" },
      unset: { command: "${NOT_SET}" },
    },
  });
  const host = await gateway.host("modern");
  for (let n = 0; n < 3; n++) await host.call("a__look");
  await host.call("a__act", { steps: [{ raw: { content: [], isError: true } }] });
  await host.call("a__act", { steps: [{ raw: '"error":{"code":1,"message":"no"}' }] });
  await host.call("invented_tool");
  await host.request("invented/method");
  await host.request("resources/read", { uri: "invented://uri" });
  await expect.poll(() => lines(gateway)).toContain('switchboard_server_state{server="gone",state="failed"} 1');

  const metrics = await lines(gateway);
  expect(metrics).toEqual(
    expect.arrayContaining([
      calls("a", "a__look", "ok", 3),
      calls("a", "a__act", "tool_error", 1),
      calls("a", "a__act", "error", 1),
      'switchboard_unrouted_calls_total{outcome="invalid_params"} 1',
      'switchboard_call_duration_seconds_bucket{server="a",le="60"} 5',
      'switchboard_call_duration_seconds_bucket{server="a",le="+Inf"} 5',
      'switchboard_call_duration_seconds_count{server="a"} 5',
      'switchboard_cache_results_total{server="a",status="hit"} 2',
      'switchboard_cache_results_total{server="a",status="miss"} 1',
      'switchboard_server_state{server="a",state="ready"} 1',
      'switchboard_server_state{server="a",state="failed"} 0',
      'switchboard_server_state{server="unset",state="misconfigured"} 1',
      'switchboard_server_tools{server="a"} 2',
    ]),
  );
  expect(metrics.join()).not.toContain("invented");
});

test.skipIf(!promtool)("promtool accepts the metrics, whatever a server is called", async () => {
  const lab = new Lab();
  const gateway = await lab.start({ servers: { 'a "b"\\c\né': { ...lab.puppet("a"), prefix: "a", cache: "1h" } } });
  const host = await gateway.host("legacy");
  await Promise.all([host.call("a__look"), host.call("a__nothing")]);
  const response = await scrape(gateway);
  expect(response.headers.get("content-type")).toContain("text/plain; version=0.0.4");
  const input = await response.text();
  expect(input).toContain(calls('a \\"b\\"\\\\c\\né', "a__look", "ok", 1));
  const { status, stderr } = spawnSync(promtool, ["check", "metrics"], { input, encoding: "utf8" });
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});

test("series stay bounded while tools are renamed, and go with a server that a reload removes", async () => {
  const lab = new Lab();
  const tools = Array.from({ length: 100 }, (_, n) => `t${n}`);
  const a = lab.puppet("a", { tools });
  const gateway = await lab.start({ servers: { a } });
  const host = await gateway.host("modern");
  for (const prefix of ["x", "y", "z"]) {
    await gateway.reload({ servers: { a: { ...a, prefix } } });
    await Promise.all(tools.map((tool) => host.call(`${prefix}__${tool}`)));
  }
  const series = (await lines(gateway)).filter((line) => line.startsWith("switchboard_calls_total"));
  expect(series).toHaveLength(257);
  expect(series).toContain(calls("a", "_other", "ok", 44));

  await gateway.reload({ servers: { b: lab.puppet("b") } });
  await until(async () => (await host.names()).includes("b__act"));
  expect((await lines(gateway)).join()).not.toContain('server="a"');
});

test("with auth, metrics need a credential, and one bound to a profile learns only of that profile", async () => {
  const lab = new Lab();
  const gateway = await lab.start({
    servers: { open: lab.puppet("open"), hidden: lab.puppet("hidden"), hiddenToo: { command: "${NOT_SET}" } },
    profiles: { reader: { allow: ["open__look"] } },
    auth: { keys: { all: { key: "key-for-all" }, reader: { key: "key-of-reader", profile: "reader" } } },
  });
  const host = await gateway.host("modern", { key: "key-for-all" });
  for (const name of ["open__look", "open__act", "hidden__look"]) await host.call(name);

  expect((await scrape(gateway)).status).toBe(401);
  expect((await scrape(gateway, gateway.adminToken)).status).toBe(401);
  expect(await lines(gateway, "key-for-all")).toContain(calls("hidden", "hidden__look", "ok", 1));
  const bound = await lines(gateway, "key-of-reader");
  expect(bound).toContain(calls("open", "open__look", "ok", 1));
  expect(bound).toContain('switchboard_server_tools{server="open"} 1');
  expect(bound.join()).not.toMatch(/hidden|open__act/);
});

test("the calls of a plugin's tools are counted under its name", async () => {
  const lab = new Lab();
  lab.write(
    'export default { name: "clock", setup: (g) => g.tool({ name: "now" }, () => ({ content: [] })) };',
    "clock.mjs",
  );
  const gateway = await lab.start({ servers: { a: lab.puppet("a") }, plugins: [{ use: "./clock.mjs" }] });
  const host = await gateway.host("modern");
  for (const name of ["clock__now", "a__look"]) await host.call(name);
  expect(await lines(gateway)).toContain(calls("clock", "clock__now", "ok", 1));
});

test("the charts' rate covers the time since the start, from one interval up to all that they keep", async () => {
  const startedAt = Math.floor(Date.now() / 5000) * 5000;
  onTestFinished(() => void vi.useRealTimers());
  vi.setSystemTime(startedAt);
  const gateway = await new Lab().start({ servers: {} });
  const covered = [];
  for (const age of [100, 30_000, 3_602_000]) {
    vi.setSystemTime(startedAt + age);
    covered.push((await gateway.api("GET", "state")).coveredMs);
  }
  expect(covered).toEqual([5000, 30_000, 297_000]);
});
