// What one browser on one gateway cannot show: replicas, several gateways on one state folder, and a gateway on stdio.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ask } from "../../src/plugins/admin/control-client.ts";
import { runningGateways } from "../../src/plugins/admin/running-gateways.ts";
import { startRedis } from "../fixtures/cluster.ts";
import { fromRoot, Lab, until } from "../fixtures/lab.ts";
import { canSandbox, findProgram } from "../fixtures/programs.ts";
import { modernMeta, report } from "../fixtures/wire-host.ts";
import { adminOf, ran, textOf, UNASKABLE } from "../rules/setup.ts";

const redisServer = findProgram("redis-server");

describe.skipIf(!redisServer)("replicas", () => {
  const lab = new Lab(false);
  let [redis, one, other, host] = [];
  const standing = () => other.api("GET", "approvals?standing=1");
  beforeAll(async () => {
    redis = await startRedis(lab, redisServer);
    const config = {
      servers: { a: lab.puppet("a", { era: "modern" }) },
      rules: [{ tools: ["a__act"], action: "ask", approver: "admin" }],
      redis: redis.url,
      secret: "s".repeat(32),
    };
    one = await lab.start(config);
    other = await lab.start({ ...config, limits: { approvalWait: "1ms" } });
    host = await one.host("legacy", UNASKABLE);
  });
  afterAll(() => lab.close());

  test("a call that waits at one is shown and approved at another, and its wait is no latency", async () => {
    const call = host.call("a__act", { n: 1 });
    const waiting = await adminOf(other).next();
    expect(waiting).toMatchObject({ host: "wire", rule: expect.stringContaining("gateway.yaml:"), isAwaited: true });
    expect(await other.api("POST", `approve?id=${waiting.id}`)).toMatchObject({ isAwaited: true });
    report(await call);
    const { calls, intervals } = await one.api("GET", "state");
    expect(calls[0].waitedMs).toBeGreaterThan(0);
    expect(Math.max(...intervals.map(({ slowestMs }) => slowestMs))).toBe(calls[0].ms - calls[0].waitedMs);
  });

  test("an approval for a host that has given up stands, until it is withdrawn or used", async () => {
    const impatient = await other.host("legacy", UNASKABLE);
    const approveLate = async () => {
      expect(textOf(await impatient.call("a__act", { n: 2 }))).toContain("Not called yet");
      const { body } = await adminOf(one).decide("approve");
      expect(await standing()).toMatchObject([{ id: body.id, isAwaited: false, approvedBy: "dashboard" }]);
      return body.id;
    };
    const withdrawn = await approveLate();
    expect(await adminOf(other).pending()).toEqual([]);
    await other.api("POST", `withdraw?id=${withdrawn}`);
    const used = await approveLate();
    report(await host.call("a__act", { n: 2 }));
    expect((await adminOf(one).decide("withdraw", used)).status).toBe(404);
    expect(ran(lab).filter(({ n }) => n === 2)).toHaveLength(1);
  });

  test("a request whose host cancels is shown as no longer awaited", async () => {
    const giveUp = new AbortController();
    host.call("a__act", { n: 3 }, { signal: giveUp.signal }).catch(() => {});
    expect((await adminOf(other).next()).isAwaited).toBe(true);
    giveUp.abort();
    await until(async () => (await standing())[0].isAwaited === false);
  });

  test("one caller's batch of requests takes turns, so that no swap in Redis has to be repeated", async () => {
    const impatient = await other.host("legacy", UNASKABLE);
    const commands = async () => Number(/total_commands_processed:(\d+)/.exec(await redis.ask("INFO", "stats"))[1]);
    const before = await commands();
    const batch = await Promise.all(Array.from({ length: 80 }, (_, n) => impatient.call("a__act", { batch: n })));
    expect(batch.map(textOf).filter((text) => text.includes("Not called yet"))).toHaveLength(80);
    // It is about 50, with those that scripts run. Swaps that keep failing make it over 1,000.
    expect(((await commands()) - before) / 80).toBeLessThan(200);
  });
});

describe("gateways on stdio that share a state folder", () => {
  const lab = new Lab(false);
  let [sessions, page] = [];

  function session(name) {
    const project = join(lab.folder, name);
    mkdirSync(project);
    const child = lab.cli(["stdio", "--config", lab.configFile], { SWITCHBOARD_WORKSPACE: project });
    const _meta = { ...modernMeta(), "io.modelcontextprotocol/clientInfo": { name: `host of ${name}`, version: "1" } };
    const call = (id, tool) => {
      const params = { name: tool, arguments: {}, _meta };
      child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params })}\n`);
      return until(() => child.out.includes(`"id":${id}`));
    };
    return { child, project, call };
  }

  beforeAll(async () => {
    lab.write({ servers: { a: lab.puppet("a") }, rules: [{ tools: ["a__act"], action: "ask", approver: "admin" }] });
    sessions = ["shop", "blog"].map(session);
    await Promise.all(sessions.map(({ call }) => call(1, "a__look")));
    const running = await until(async () => {
      const found = await runningGateways(lab.env.SWITCHBOARD_STATE_DIR);
      return found.length === 2 && found;
    });
    const first = running.find(({ pid }) => pid === sessions[0].child.pid);
    const link = new URL((await ask(first, "POST", "/dashboard")).link);
    page = adminOf({ origin: link.origin, adminToken: link.hash.replace("#token=", "") });
  });
  afterAll(() => lab.close());

  test("one's page has each session with its project, and what the server costs them together", async () => {
    const { gateways, servers } = (await page.ask("GET", "sessions")).body;
    const byProject = sessions.map(({ project }) => gateways.find((one) => one.project === project));
    expect(byProject).toMatchObject([
      { isThis: true, host: "host of shop", servers: [{ calls: 1, footprint: { processes: 1 } }] },
      { isThis: false, host: "host of blog", activity: [{ calls: 1 }] },
    ]);
    expect(servers).toMatchObject([{ name: "a", gateways: 2, calls: 2, tools: 2, footprint: { processes: 2 } }]);
    expect(servers[0].footprint.bytes).toBeGreaterThan(2 ** 20);
    expect(servers[0].tokens).toBeGreaterThan(10);
    expect(JSON.stringify(gateways)).not.toMatch(/"(token|socket)"/);
    const calls = async () => (await page.ask("GET", `history?session=${byProject[1].activity[0].session}`)).body.calls;
    await expect.poll(calls).toMatchObject([{ project: sessions[1].project }]);
  });

  test("its page offers no endpoint, and approves its host's call", async () => {
    expect((await page.ask("GET", "state")).body).toMatchObject({ hasPort: false, project: sessions[0].project });
    const call = sessions[0].call(2, "a__act");
    await page.decide("approve");
    await call;
    expect(lab.received("a", "tools/call").at(-1).params.name).toBe("act");
  });

  test("a session that was killed leaves the page", async () => {
    sessions[1].child.kill("SIGKILL");
    await until(async () => (await page.ask("GET", "sessions")).body.gateways.length === 1);
  });
});

test.skipIf(!canSandbox())("each gateway that shares a server has the hosts that its sandbox refused", async () => {
  const lab = new Lab();
  const peeker = { command: process.execPath, args: [fromRoot("test/fixtures/peeker.mjs")] };
  const servers = { s: { ...peeker, sandbox: { network: ["api.localhost"] }, share: true, idleTimeout: "100ms" } };
  const first = await lab.start({ servers });
  await (await first.host("modern")).call("s__fetch", { subject: "http://else.localhost" });
  for (const one of [first, await lab.start({ servers })]) {
    const refused = async () => (await one.server("s")).refusedHosts;
    await expect.poll(refused).toEqual(["else.localhost (it is not in sandbox.network)"]);
    expect(one.log()).toContain("the sandbox refused else.localhost (");
  }
});

test("the output that is saved of a server that fails to start leaves out the secrets in its command", async () => {
  const lab = new Lab();
  const args = ["-e", "console.error('no licence')", "--", "-key", "zq7"];
  lab.write({ servers: { broken: { command: process.execPath, args } } });
  const hosted = lab.cli(["stdio"]);
  await until(() => hosted.err.includes("the command was"));
  hosted.stdin.end();
  await hosted.closed;
  const { out } = await lab.run(["logs", "broken"]);
  expect(out).toContain("no licence");
  expect(out).not.toContain("zq7");
});
