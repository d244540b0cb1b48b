// The gateway beside other gateways, each with its default settings. run.mjs gives them no network but loopback.
import { setTimeout as sleep } from "node:timers/promises";
import { legacyHost, openSocket } from "./hosts.mjs";
import { alternate, row } from "./measure.mjs";
import { echoServer, freePort, launch, peakKb, startEcho, startGateway, stop, writeConfig } from "./subjects.mjs";

/** Each gives the arguments with which that program serves `server` on `port`, and the path of its endpoint. */
export const PEERS = {
  // https://github.com/agentgateway/agentgateway
  agentgateway({ url, command: cmd, args }, port) {
    const target = url ? { mcp: { host: url } } : { stdio: { cmd, args } };
    return { args: ["-f", writeConfig({ mcp: { port, targets: [{ name: "a", ...target }] } })], path: "/mcp" };
  },
  // https://github.com/tbxark/mcp-proxy
  "mcp-proxy"(server, port) {
    const [addr, type] = [`127.0.0.1:${port}`, "streamable-http"];
    const mcpProxy = { name: "bench", version: "1", addr, baseURL: `http://${addr}`, type };
    const a = server.url ? { ...server, transportType: type } : server;
    return { args: ["--config", writeConfig({ mcpProxy, mcpServers: { a } })], path: "/a/mcp" };
  },
};

const FILE = 'A line of a file that a model writes, with "quotes" and a line break.\n'.repeat(14_000);

async function write(host, socket, name, text) {
  const reply = await host(socket, "tools/call", { name, arguments: { text, file: FILE } });
  if (!reply.includes(`"text":"${text}"`)) throw new Error(`wrong reply to ${text}: ${reply.slice(0, 300)}`);
}

async function list(host, socket) {
  const reply = await host(socket, "tools/list", {});
  if (!reply.includes("_499")) throw new Error(`wrong list: ${reply.slice(0, 300)}`);
}

const WORK = {
  "Small call, stdio server": {},
  "Small call, HTTP server": { isRemote: true },
  "One small call at a time": { connections: 1 },
  "1 MB result, stdio server": { connections: 2, large: true },
  "1 MB result, HTTP server": { connections: 2, large: true, isRemote: true },
  "1 MB of arguments": { connections: 2, request: write },
  "List of 500 tools": { connections: 2, request: list, tools: 500 },
};

async function startPeer(name, program, server) {
  const port = await freePort();
  const { args, path } = PEERS[name](server, port);
  const child = launch(args, program);
  // A peer that logs each request would block on a full pipe.
  child.stdout.resume();
  return Object.assign(child, { url: `http://127.0.0.1:${port}${path}` });
}

/** Waits until the subject lists the echo tool, under whichever name it gives it. */
async function connectTo(subject) {
  for (let tries = 0; tries < 300; tries++, await sleep(100)) {
    const socket = await openSocket(subject.url, true).catch(() => {});
    if (!socket) continue;
    const host = await legacyHost(subject.url, socket);
    const name = /"name":"(\w*echo)"/.exec(await host(socket, "tools/list", {}))?.[1];
    socket.close();
    if (name) return { subject, host, name };
  }
  throw new Error(`${subject.spawnfile} did not list its tools`);
}

export async function peers({ programs }) {
  if (programs.length === 0) return row("Beside peers", "Not run; name their programs, as in agentgateway=PATH");
  for (const [title, { isRemote, tools, ...work }] of Object.entries(WORK)) {
    const server = isRemote ? { url: (await startEcho()).url } : echoServer({ tools });
    const subjects = { ours: { ...work, ...(await connectTo(await startGateway({ servers: { a: server } }))) } };
    for (const [name, program] of programs)
      subjects[name] = { ...work, ...(await connectTo(await startPeer(name, program, server))) };
    const figures = await alternate(subjects);
    const peak = (name) => `${(peakKb(subjects[name].subject) / 1024).toFixed(0)} MB`;
    const others = programs.map(([name]) => `${name} ${figures.ratio(name, "ours")} times that, ${peak(name)}`);
    row(title, `${figures.of("ours").toFixed(0)} µs of CPU, ${peak("ours")} at most; ${others.join("; ")}`);
    await stop();
  }
}
