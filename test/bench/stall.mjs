// The longest that a small call waits while the gateway works on 5,000 tools.
import { setTimeout as sleep } from "node:timers/promises";
import { echo, legacyHost, modernHost, openSocket } from "./hosts.mjs";
import { median, row } from "./measure.mjs";
import { echoServer, said, startGateway, stop, writeConfig } from "./subjects.mjs";

const TOOLS = 5000;
const PATIENCE_MS = 20_000;
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);

async function longestWait(call, label, work) {
  const givesUpAt = performance.now() + PATIENCE_MS;
  let [longest, isDone] = [0, false];
  // What follows a change, such as saving the catalog, counts too.
  const done = work()
    .then(() => sleep(400))
    .finally(() => (isDone = true));
  while (!isDone) {
    const sentAt = performance.now();
    if (sentAt > givesUpAt) throw new Error(`it did not finish: ${label}`);
    await call();
    longest = Math.max(longest, performance.now() - sentAt);
  }
  await done;
  return longest;
}

async function waitsWith(serverCount) {
  const profiles = { small: { servers: ["a"] }, compact: { mode: "search" } };
  const gateway = await startGateway({ servers: { a: echoServer() }, profiles });
  const [small, searcher] = [modernHost(`${gateway.url}/small`), modernHost(`${gateway.url}/compact`)];
  const [own, socket] = [await openSocket(gateway.url), await openSocket(gateway.url)];
  const legacy = await legacyHost(gateway.url, socket);
  const call = () => echo(small, own, "a__echo", "small");
  const names = Array.from({ length: serverCount }, (_, n) => `s${n}`);
  const untilListed = async (text) => {
    while (!(await legacy(socket, "tools/list", {})).includes(text)) await sleep(100);
  };
  const reload = async (prefix) => {
    const entries = names.map((name) => [
      name,
      { ...echoServer({ tools: TOOLS / serverCount }), prefix: prefix + name },
    ]);
    const reloaded = said(gateway.stderr, /reloaded/);
    writeConfig({ servers: { a: echoServer(), ...Object.fromEntries(entries) }, profiles }, gateway.file);
    gateway.kill("SIGHUP");
    await reloaded;
    await untilListed(`"${prefix}${names.at(-1)}__echo"`);
  };
  const works = {
    "the servers start and list": () => reload("old"),
    "the first search": () => searcher(socket, "tools/call", { name: "search_tools", arguments: { query: "invoice" } }),
    "a reload and a list": () => reload("old"),
    "a reload renames every tool": () => reload("new"),
    "the servers change their lists": async () => {
      for (const name of names)
        await legacy(socket, "tools/call", { name: `new${name}__echo`, arguments: { text: "", add: "added" } });
      await untilListed(`"new${names.at(-1)}__added"`);
    },
  };
  for (let n = 0; n < 500; n++) await call();
  const waits = {};
  for (const [label, work] of Object.entries(works)) waits[label] = await longestWait(call, label, work);
  await stop();
  return waits;
}

export async function stall() {
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push([await waitsWith(5), await waitsWith(1)]);
  for (const label of Object.keys(rounds[0][0])) {
    const [five, one] = [0, 1].map((at) => median(rounds.map((round) => round[at][label])).toFixed(0));
    row(`A small call's longest wait with 5,000 tools: ${label}`, `${five} ms on five servers, ${one} ms on one`);
  }
}
