// CHAOS_SEED picks the faults and calls, and CHAOS_ROUNDS how many. Their timing is the machine's.
import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { connectHost, HOSTS } from "../fixtures/channel-host.ts";
import { isAlive, Lab, until } from "../fixtures/lab.ts";
import { report, send } from "../fixtures/wire-host.ts";

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const ROUNDS = Number(process.env.CHAOS_ROUNDS ?? 12);
const CALLS_PER_ROUND = 40;

/** Nothing kills these, though reloads replace `reloaded`, and `lazy` stops whenever it is idle. */
const HEALTHY = ["steady", "modern", "reloaded", "lazy"];
const LOCAL_VICTIMS = ["frail", "brittle", "isolated"];
const REMOTE_VICTIMS = {
  http: { era: "legacy" },
  stateless: { era: "modern" },
  sse: { transport: "sse" },
  ws: { transport: "ws" },
};
const SERVERS = [...HEALTHY, ...LOCAL_VICTIMS, ...Object.keys(REMOTE_VICTIMS)];

/** Park and Miller's generator. */
function seeded(seed) {
  let state = (Math.abs(seed) % 2_147_483_646) + 1;
  const below = (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  return { below, pick: (items) => items[below(items.length)] };
}

const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;

test(`every call gets its own answer or a clean failure, and nothing is left (seed ${SEED})`, {
  timeout: 40_000 + ROUNDS * 3000,
}, async () => {
  const lab = new Lab();
  const { below, pick } = seeded(SEED);
  const remotes = {};
  const startRemote = async (name) => {
    remotes[name] = await lab.remotePuppet(name, { ...REMOTE_VICTIMS[name], port: remotes[name]?.port });
  };
  await Promise.all(Object.keys(REMOTE_VICTIMS).map(startRemote));
  const config = (edition) => ({
    servers: {
      steady: lab.puppet("steady"),
      modern: lab.puppet("modern", { era: "modern" }),
      reloaded: { ...lab.puppet("reloaded"), env: { EDITION: edition } },
      lazy: { ...lab.puppet("lazy", { era: "modern" }), start: "lazy", idleTimeout: "30ms" },
      frail: lab.puppet("frail"),
      brittle: { ...lab.puppet("brittle", { era: "modern" }), env: { EDITION: edition >> 1 }, cache: "1m" },
      isolated: { ...lab.puppet("isolated"), isolation: "client", idleTimeout: "500ms" },
      ...Object.fromEntries(Object.entries(remotes).map(([name, { url }]) => [name, { url }])),
    },
    limits: { instances: 2 },
  });
  const timersBefore = timers();
  const started = await lab.start(config(0));
  await until(() => started.gateway.upstreams.every(({ shared }) => shared.listing));

  const problems = [];
  const join = async (kind) => {
    const host = await connectHost(started, kind);
    const { receive } = host;
    const answered = new Set();
    // An HTTP response holds one answer, but a shared channel could carry a second.
    host.receive = (text) => {
      const { id, method } = JSON.parse(text);
      if (!method && answered.has(id)) problems.push(`a second answer: ${text}`);
      if (!method) answered.add(id);
      return receive.call(host, text);
    };
    return Object.assign(host, { kind, stream: await host.listen(), calls: [] });
  };
  const leave = async (host) => {
    host.stream.close?.();
    await (host.close?.() ?? (host.session && send(host.url, { method: "DELETE", headers: host.headersFor() })));
  };
  const hosts = await Promise.all([...HOSTS, ...HOSTS].map(join));

  let [serial, succeeded, edition] = [0, 0, 0];
  const call = async (host) => {
    const [tag, server, tool] = [++serial, pick(SERVERS), pick(["act", "look"])];
    const [startAfter, cancelAfter] = [below(100), below(10) === 0 ? below(40) : undefined];
    const steps = [
      { progress: { progress: 1, message: String(tag) } },
      { sleep: below(60), pad: pick([0, 0, 100_000]) },
    ];
    await sleep(startAfter);
    const signal = cancelAfter === undefined ? undefined : AbortSignal.timeout(cancelAfter);
    const reply = await host
      .call(`${server}__${tool}`, { tag, steps }, { signal, meta: { progressToken: tag } })
      .catch((error) => ({ text: error.stack }));
    const text = reply.result?.content[0].text;
    if (text && !reply.result.isError) {
      expect(report(reply)).toMatchObject({ server, name: tool, args: { tag } });
      succeeded++;
    } else if (!signal?.aborted && (HEALTHY.includes(server) || !text?.startsWith(`${server}: `))) {
      problems.push(`${server}, for a ${host.era} host on ${host.kind.transport}: ${reply.text}`);
    }
  };

  const faults = [
    function killLocal(choice) {
      const pid = lab.pids(LOCAL_VICTIMS[choice % LOCAL_VICTIMS.length]).at(-1);
      // The id of a server that has ended may be another program's by now.
      const parent = spawnSync("ps", ["-o", "ppid=", "-p", String(pid)]).stdout;
      if (Number(parent) === process.pid && isAlive(pid)) process.kill(pid, "SIGKILL");
    },
    async function killRemote(choice) {
      const name = Object.keys(remotes)[choice % 4];
      remotes[name].kill("SIGKILL");
      await remotes[name].closed;
      await startRemote(name);
    },
    function reload() {
      started.reload(config(++edition));
    },
    async function dropHost(choice) {
      const host = await join(HOSTS[choice % HOSTS.length]);
      const hangUp = new AbortController();
      const calls = HEALTHY.map((name) =>
        host.call(`${name}__look`, { steps: [{ sleep: 50 }] }, { signal: hangUp.signal }),
      );
      const ended = Promise.allSettled(calls);
      await sleep(choice % 30);
      if (host.era === "modern" || host.kind.transport === "stdio") hangUp.abort();
      await leave(host);
      if (host.kind.transport !== "sse") await ended;
    },
  ];

  for (let round = 0; round < ROUNDS; round++) {
    const calls = Array.from({ length: CALLS_PER_ROUND }, () => call(pick(hosts)));
    const strikes = faults.filter(() => below(2)).map((fault) => sleep(below(120), below(1000)).then(fault));
    await Promise.all([...calls, ...strikes]);
    expect(problems, `round ${round}`).toEqual([]);
  }

  expect(succeeded).toBeGreaterThan(serial / 2);
  const writes = SERVERS.flatMap((name) => lab.received(name, "tools/call")).filter(
    ({ params }) => params.name === "act",
  );
  expect(new Set(writes.map(({ params }) => params.arguments.tag)).size).toBe(writes.length);
  const progress = hosts.flatMap((host) => host.heardOf("notifications/progress"));
  expect(progress.filter(({ progressToken, message }) => message !== String(progressToken))).toEqual([]);
  for (const name of ["steady", "modern"]) expect(lab.pids(name)).toHaveLength(1);
  expect(started.log()).not.toContain("inside the gateway");

  const survivor = hosts.find(({ session }) => session);
  for (const name of SERVERS) await until(async () => !(await survivor.call(`${name}__look`)).result.isError);
  await Promise.all(hosts.map(leave));
  const instances = () => started.gateway.upstreams.flatMap((upstream) => upstream.instances);
  await until(() => instances().every(({ isBusy, supervisor }) => !isBusy && supervisor.retiring.size === 0));
  await started.gateway.drain.idle();
  await until(() => started.gateway.subscribers.all.size === 0);
  await started.gateway.close();
  expect([...HEALTHY, ...LOCAL_VICTIMS].flatMap((name) => lab.pids(name)).filter(isAlive)).toEqual([]);
  // The test runner has a passing timer or two of its own.
  for (let tries = 0; tries < 100 && timers() > timersBefore; tries++) await sleep(20);
  expect(timers()).toBeLessThanOrEqual(timersBefore);
});
