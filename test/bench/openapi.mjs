// What a large OpenAPI document costs.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { echo, modernHost, openSocket } from "./hosts.mjs";
import { median, row } from "./measure.mjs";
import { heldKb, WITH_PROBE } from "./scale.mjs";
import { echoServer, launch, said, startEcho, startGateway, stop, writeConfig } from "./subjects.mjs";

const ROUNDS = 5;
const MICROS_PER_TICK = 10_000;
const PARSE = `const before = process.cpuUsage();
globalThis.document = JSON.parse(require("node:fs").readFileSync(process.argv[1], "utf8"));
const { user, system } = process.cpuUsage(before);
globalThis.gc();
console.log(user + system, process.memoryUsage().heapUsed);`;

/** Unlike `cpuMicros` it counts children that have ended, as the document's reader has. */
function allCpuMicros({ pid }) {
  const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /, "").split(" ").slice(11, 15);
  return ticks.reduce((sum, one) => sum + Number(one), 0) * MICROS_PER_TICK;
}

async function parseAlone(document) {
  const printed = await said(launch(["--expose-gc", "-e", PARSE, document]).stdout, /\d+ \d+(?=\n)/);
  const [cpu, bytes] = printed.split(" ").map(Number);
  return { parseCpu: cpu, parsedKb: bytes / 1024 };
}

/** Adds the API to a running gateway by a reload, and runs `meanwhile` again and again until its tools are saved. */
async function addApi(api, meanwhile) {
  const servers = { a: echoServer() };
  const gateway = await startGateway({ servers }, WITH_PROBE);
  const [host, lister, caller] = [
    modernHost(gateway.url),
    await openSocket(gateway.url),
    await openSocket(gateway.url),
  ];
  const call = () => echo(host, caller, "a__echo", "meanwhile");
  await call();
  const [kb, cpu] = [await heldKb(gateway), allCpuMicros(gateway)];
  let tools = 0;
  const reloaded = said(gateway.stderr, /reloaded/);
  writeConfig({ servers: { ...servers, api } }, gateway.file);
  const list = async () => {
    await reloaded;
    for (const end = performance.now() + 60_000; !tools; ) {
      if (performance.now() > end) throw new Error("the document's tools were not listed");
      tools = (await host(lister, "tools/list", {})).split('"name":"api__').length - 1;
    }
  };
  let isOver = false;
  const repeat = async () => {
    while (!isOver) await meanwhile(call);
  };
  const repeating = repeat();
  await list();
  // By then the reader has ended and the catalog is saved, which both count.
  await sleep(500);
  isOver = true;
  await repeating;
  const figures = { tools, cpu: allCpuMicros(gateway) - cpu };
  figures.kb = (await heldKb(gateway)) - kb;
  await stop([gateway]);
  return figures;
}

export async function openapi({ files }) {
  const given = files.find((file) => JSON.parse(readFileSync(file, "utf8")).paths);
  if (!given) return row("OpenAPI", "skipped: give a JSON document, as in `npm run bench -- openapi DOCUMENT.json`");
  // No operation is called, but `url` keeps the document's own address out of reach.
  const api = { openapi: resolve(given), url: (await startEcho()).url };
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    let wait = 0;
    await addApi(api, async (call) => {
      const sentAt = performance.now();
      await call();
      wait = Math.max(wait, performance.now() - sentAt);
      await sleep(2);
    });
    rounds.push({ wait, ...(await parseAlone(api.openapi)), ...(await addApi(api, () => sleep(10))) });
  }
  const of = (figure) => median(rounds.map((round) => round[figure]));
  const mb = (kb) => `${(kb / 1024).toFixed(1)} MB`;
  const [ms, parseMs] = [of("cpu") / 1000, of("parseCpu") / 1000];
  row(
    `OpenAPI, ${mb(statSync(api.openapi).size / 1024)}: from file to ${of("tools")} listed tools`,
    `${ms.toFixed(0)} ms of CPU, which adds ${(ms / parseMs - 1).toFixed(1)} times the ${parseMs.toFixed(0)} ms of reading and parsing it`,
  );
  row(
    "The longest wait of another server's call meanwhile",
    `${Math.max(...rounds.map(({ wait }) => wait)).toFixed(0)} ms`,
  );
  row(
    "Memory afterwards",
    `${mb(of("kb"))} more; a process that keeps the parsed document holds ${mb(of("parsedKb"))}`,
  );
}
