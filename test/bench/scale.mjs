// How cost and memory grow with the catalog, with hosts and with time.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { echo, HELLO, legacyHost, modernHost, openSocket } from "./hosts.mjs";
import { alternate, load, median, row } from "./measure.mjs";
import {
  CLI,
  cpuMicros,
  echoServer,
  HUB,
  launch,
  residentKb,
  said,
  startGateway,
  startHub,
  stop,
  writeConfig,
} from "./subjects.mjs";

/** Lets the benchmark ask the gateway what it holds after a full collection. */
export const WITH_PROBE = ["--expose-gc", "--import", fileURLToPath(new URL("heap-probe.mjs", import.meta.url))];

export async function heldKb(gateway) {
  const answer = said(gateway.stdout, /(?<=held )\d+(?=\n)/);
  gateway.kill("SIGUSR2");
  return Number(await answer) / 1024;
}

async function catalogOf(serverCount) {
  const servers = Object.fromEntries(
    Array.from({ length: serverCount }, (_, n) => [n === 0 ? "a" : `s${n}`, echoServer({ tools: 100 })]),
  );
  const config = { servers, profiles: { compact: { mode: "search" } }, limits: { nameLength: 64 } };
  const subject = await startGateway(config);
  const [host, searcher, socket] = [
    modernHost(subject.url),
    modernHost(`${subject.url}/compact`),
    await openSocket(subject.url),
  ];
  const list = async () => (await host(socket, "tools/list", {})).split('"inputSchema"').length - 1;
  while ((await list()) < 100 * serverCount) await sleep(200);
  const timed = (times, work) => async () => {
    const before = cpuMicros(subject);
    for (let n = 0; n < times; n++) if (!(await work())) throw new Error("wrong reply");
    return { cpu: (cpuMicros(subject) - before) / times };
  };
  const search = () =>
    searcher(socket, "tools/call", { name: "search_tools", arguments: { query: "export the invoices of a project" } });
  const reload = async () => {
    const done = said(subject.stderr, /reloaded/);
    subject.kill("SIGHUP");
    await done;
    return (await list()) === 100 * serverCount;
  };
  const firstSearch = async () => {
    // The index outlasts a reload, unless the tools' names may have changed.
    const done = said(subject.stderr, /reloaded/);
    config.limits.nameLength = config.limits.nameLength === 64 ? 63 : 64;
    writeConfig(config, subject.file);
    await done;
    await list();
    return timed(1, async () => (await search()).includes("export_invoices"))();
  };
  return {
    call: { subject, host },
    list: timed(20, async () => (await list()) === 100 * serverCount),
    "reload of the same file, and list": timed(3, reload),
    "first search": firstSearch,
    search: timed(30, async () => (await search()).includes("export_invoices")),
  };
}

export async function catalog() {
  const [few, many] = [await catalogOf(5), await catalogOf(50)];
  const together = (works) =>
    alternate(
      Object.fromEntries(
        works.flatMap((work) => [
          [`few ${work}`, few[work]],
          [work, many[work]],
        ]),
      ),
    );
  // Calls go first and alone, or they would pay for collecting the garbage of reloads.
  const [calls, rest] = [await together(["call"]), await together(Object.keys(few).slice(1))];
  for (const work of Object.keys(few)) {
    const figures = work === "call" ? calls : rest;
    const ms = (label) => (figures.of(label) / 1000).toPrecision(3);
    row(
      `5,000 tools against 500: ${work}`,
      `${figures.ratio(work, `few ${work}`)} times the CPU (${ms(work)} ms against ${ms(`few ${work}`)})`,
    );
  }
}

export async function untilListed(args) {
  const startedAt = performance.now();
  const child = launch(args);
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  send({ id: 1, method: "initialize", params: HELLO });
  await said(child.stdout, /protocolVersion/);
  send({ method: "notifications/initialized" });
  send({ id: 2, method: "tools/list" });
  await said(child.stdout, /echo"/);
  const figures = { ms: performance.now() - startedAt, cpu: cpuMicros(child), kb: residentKb(child) };
  await stop([child]);
  return figures;
}

export async function start({ otherCli }) {
  const servers = { a: echoServer() };
  const file = writeConfig({ servers });
  const hub = async () => {
    const child = await startHub(servers);
    await stop([child]);
    return { ms: child.launchMs };
  };
  const figures = await alternate({
    alone: () => untilListed(servers.a.args),
    stdio: () => untilListed([CLI, "stdio", "--config", file]),
    ...(otherCli && { other: () => untilListed([otherCli, "stdio", "--config", file]) }),
    ...(HUB && { hub }),
  });
  const ms = (label) => `${figures.of(label, "ms").toFixed(0)} ms`;
  row(
    "`stdio`, from launch to the first list",
    `${ms("stdio")}; the server alone ${ms("alone")}${HUB ? `; mcp-hub ${ms("hub")}` : ""}`,
  );
  if (!otherCli) return;
  const [time, cpu] = ["ms", "cpu"].map((figure) => figures.ratio("stdio", "other", figure));
  row("The same, against the other build", `${time} times its ${ms("other")}, and ${cpu} times its CPU`);
}

export async function idle({ otherCli }) {
  const servers = { a: echoServer() };
  const [gateway, hub] = [await startGateway({ servers }), HUB && (await startHub(servers))];
  const other = otherCli && (await startGateway({ servers }, [], otherCli));
  for (const { url } of other ? [gateway, other] : [gateway]) {
    const socket = await openSocket(url);
    await (await legacyHost(url, socket))(socket, "tools/list", {});
  }
  await sleep(15_000);
  const mb = (subject) => `${(residentKb(subject) / 1024).toFixed(0)} MB`;
  row("Idle memory, resident", `${mb(gateway)}${hub ? `; mcp-hub ${mb(hub)}` : ""}`);
  if (!other) return;
  const ratio = (residentKb(gateway) / residentKb(other)).toFixed(2);
  row("The same, against the other build", `${ratio} times its ${mb(other)}`);
}

export async function hosts() {
  const [config, count] = [{ servers: { a: echoServer() } }, 1000];
  const asLegacy = async (subject) => ({ subject, host: await legacyHost(subject.url, await openSocket(subject.url)) });
  const [alone, crowded] = [
    await asLegacy(await startGateway(config, WITH_PROBE)),
    await asLegacy(await startGateway(config, WITH_PROBE)),
  ];
  const { subject } = crowded;
  await load(crowded);
  const before = [await heldKb(subject), residentKb(subject)];
  const streams = [];
  for (let n = 0; n < count; n++) {
    const socket = await openSocket(subject.url);
    const host = await legacyHost(subject.url, socket);
    await host(socket, "tools/list", {});
    await host.send(socket, "GET");
    streams.push(socket);
  }
  const [held, resident] = [await heldKb(subject), residentKb(subject)].map((kb, at) =>
    ((kb - before[at]) / count).toFixed(1),
  );
  const figures = await alternate({ alone, crowded });
  row(
    "1,000 legacy hosts with open streams",
    `${held} KB of heap and ${resident} KB resident each; a call takes ${figures.ratio("crowded", "alone")} times the CPU`,
  );
  for (const socket of streams) socket.close();
}

export async function soak() {
  const gateway = await startGateway({ servers: { a: echoServer(), m: echoServer({ era: "modern" }) } }, WITH_PROBE);
  const socket = await openSocket(gateway.url);
  const [modern, legacy] = [modernHost(gateway.url), await legacyHost(gateway.url, socket)];
  const [held, resident] = [[], []];
  for (let tenth = 0; tenth < 10; tenth++) {
    for (const host of [modern, legacy])
      for (const name of ["a__echo", "m__echo"]) await load({ subject: gateway, host, name, calls: 25_000 });
    for (let n = 0; n < 1000; n++) {
      const [own, stream] = [await openSocket(gateway.url), await openSocket(gateway.url)];
      const host = await legacyHost(gateway.url, own);
      await host.send(stream, "GET");
      await echo(host, own, "a__echo", `visitor-${n}`);
      await host.send(own, "DELETE");
      own.close();
      stream.close();
    }
    held.push((await heldKb(gateway)) / 1024);
    resident.push(residentKb(gateway) / 1024);
  }
  const heap = held.map((mb) => mb.toFixed(1)).join(", ");
  row(
    "A million calls and 10,000 short-lived hosts",
    `heap after each tenth: ${heap} MB; resident ${median(resident).toFixed(0)} MB, at the end ${resident.at(-1).toFixed(0)}`,
  );
}
