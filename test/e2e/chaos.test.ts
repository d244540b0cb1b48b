// CHAOS_SEED picks the faults and calls, and CHAOS_ROUNDS how many. Their timing is the machine's.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { UNANSWERED } from "../../src/protocol/questions.ts";
import { ERAS, isAlive, Lab, until } from "../fixtures/lab.ts";
import { describe, makeCall, planCall, update } from "./chaos/calls.ts";
import { seeded } from "./chaos/dice.ts";
import { FAULTS } from "./chaos/faults.ts";
import { ACCESS, join, leave, REGULARS, urisOf } from "./chaos/hosts.ts";
import { crossed, KINDS, miscounted, owed } from "./chaos/messages.ts";
import { HEALTHY, LASTING, LOCAL_VICTIMS, SERVERS, startServers, WATCHED } from "./chaos/servers.ts";

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const ROUNDS = Number(process.env.CHAOS_ROUNDS ?? 200);
const CALLS_PER_ROUND = 36;
const SHARED = SERVERS.filter((name) => name !== "isolated");
/** One host more than this calls the isolated server. */
const INSTANCES = 2;

const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;

async function setUp(lab, servers) {
  // A call that was left in flight makes `close` outlast the test.
  const limits = { instances: INSTANCES, drainTimeout: "24h", questionTimeout: "20s" };
  const config = (edition) => ({ servers: servers.entries(edition), ...ACCESS, limits });
  const started = await lab.start(config(0));
  const world = { lab, servers, config, started, edition: 0, dice: seeded(SEED), calls: [], problems: [] };
  const scout = await join(world, { ...REGULARS[0], name: "visitor" });
  await until(async () => (await scout.names()).length === 2 * SERVERS.length);
  await leave(scout);
  const hosts = await Promise.all(REGULARS.map((one) => join(world, one, urisOf(one.name))));
  const outsiders = await Promise.all(ERAS.map((era) => join(world, { era, transport: "http", name: "outsider" })));
  return Object.assign(world, { hosts, outsiders });
}

async function playRound(world, round) {
  const { dice, hosts } = world;
  // A host has one call at a time on its own process, so that each message there is surely that call's.
  const isolated = hosts.slice(SEED % 5).slice(0, INSTANCES + 1);
  const calls = [
    ...Array.from({ length: CALLS_PER_ROUND }, () => planCall(world, dice.pick(hosts), dice.pick(SHARED))),
    ...isolated.map((host) => planCall(world, host, "isolated", { mayCancel: false })),
  ];
  const strikes = FAULTS.filter(() => dice.oneIn(2)).map((fault) =>
    sleep(dice.below(120), dice.below(1000)).then((choice) => fault(world, choice)),
  );
  await Promise.all([...calls.map((call) => makeCall(world, call)), ...strikes]);
  expect([...world.problems, ...crossed(world)], `round ${round}`).toEqual([]);
  await expect.poll(() => miscounted(world, calls), { message: `round ${round}` }).toEqual([]);
}

/** Every server takes calls again, and every subscription has outlived the restarts. */
async function expectRecovery({ hosts, calls }) {
  const [caller] = hosts;
  for (const name of SERVERS) await until(async () => !(await caller.call(`${name}__look`)).result.isError);
  for (const server of WATCHED) {
    const tag = calls.push({ tag: calls.length, server, topic: "all" }) - 1;
    const uri = `${server}://all/${tag}`;
    await until(async () => {
      await caller.call(`${server}__act`, { steps: [update(uri)] });
      return hosts.every((host) => host.heard.some(({ params }) => params?.uri === uri));
    });
  }
}

/** The calls to this server that the gateway ended because no answer came to their question. */
function expired({ lab, calls }, name) {
  const sent = lab.received(name, "tools/call");
  return lab
    .received(name, "notifications/cancelled")
    .filter(({ params }) => params.reason === UNANSWERED.message)
    .map(({ pid, params }) => sent.findLast((call) => call.pid === pid && call.id === params.requestId))
    .map(({ params }) => calls[params.arguments.tag]);
}

async function expectNothingLeft(world) {
  const { lab, started, hosts, outsiders } = world;
  await Promise.all([...hosts, ...outsiders].map(leave));
  await expect.poll(() => lab.received("steady", "resources/unsubscribe")).toHaveLength(hosts.length + 1);
  await started.gateway.close();
  expect([...HEALTHY, ...LOCAL_VICTIMS].flatMap((name) => lab.pids(name)).filter(isAlive)).toEqual([]);
  // Only a modern host can give up between a question and its retry without the gateway hearing of it.
  const waitedFor = SERVERS.flatMap((name) => expired(world, name));
  const wasHeard = ({ host, cancelAfter }) => host.era === "legacy" || cancelAfter === undefined;
  expect(waitedFor.filter(wasHeard).map(describe)).toEqual([]);
}

test(`every reply and message reaches its own caller alone, and nothing is left (seed ${SEED})`, {
  timeout: 90_000 + ROUNDS * 3000,
}, async () => {
  const lab = new Lab();
  const servers = await startServers(lab);
  const timersBefore = timers();
  const world = await setUp(lab, servers);
  for (let round = 0; round < ROUNDS; round++) await playRound(world, round);

  const { calls, outsiders, started } = world;
  expect(calls.filter(({ hasSucceeded }) => hasSucceeded).length).toBeGreaterThan(calls.length / 2);
  const checked = calls.flatMap((call) => owed(world, call)).map(({ method }) => method);
  expect(new Set(checked)).toEqual(new Set(KINDS));
  const writes = SERVERS.flatMap((name) => lab.received(name, "tools/call"))
    .filter(({ params }) => params.name === "act" && !params.requestState)
    .map(({ params }) => params.arguments.tag);
  expect(new Set(writes).size).toBe(writes.length);
  for (const name of LASTING) expect(lab.pids(name)).toHaveLength(1);

  await expectRecovery(world);
  expect([...world.problems, ...crossed(world)]).toEqual([]);
  expect(outsiders.flatMap(({ heard }) => heard).filter(({ method }) => !method.endsWith("acknowledged"))).toEqual([]);
  expect(started.log()).not.toContain("inside the gateway");

  await expectNothingLeft(world);
  // The test runner has a passing timer or two of its own.
  for (let tries = 0; tries < 100 && timers() > timersBefore; tries++) await sleep(20);
  expect(timers()).toBeLessThanOrEqual(timersBefore);
});
