// Starts what is measured, each in a process of its own, and reads its CPU time and memory from /proc.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { openSocket, sseHost } from "./hosts.mjs";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
export const CLI = here("../../dist/bin/switchboard.js");
/** Set by run.mjs only inside a network namespace that has nothing but loopback. */
export const HUB = process.env.BENCH_HUB;

const folder = mkdtempSync(join(tmpdir(), "switchboard-bench-"));
const running = new Set();
let files = 0;
process.on("exit", () => {
  for (const child of running) child.kill();
  rmSync(folder, { recursive: true, force: true });
});

export const echoServer = (options = {}) => ({
  command: process.execPath,
  args: [here("echo.mjs"), JSON.stringify(options)],
});

export function writeConfig(config, file = join(folder, `${++files}.json`)) {
  writeFileSync(file, JSON.stringify(config));
  return file;
}

export const PLACE = { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } };

export function launch(args, program = process.execPath) {
  const child = spawn(program, args, PLACE);
  running.add(child);
  child.exited = once(child, "exit").then(() => running.delete(child));
  child.stderr.resume();
  return child;
}

export async function stop(children = [...running]) {
  for (const child of children) child.kill();
  await Promise.all(children.map(({ exited }) => exited));
}

/** Resolves with the first match in what the stream says from now on. */
export const said = (stream, pattern) =>
  new Promise((resolve) => {
    let text = "";
    const read = (chunk) => {
      text += chunk;
      const found = pattern.exec(text);
      if (!found) return;
      stream.off("data", read);
      resolve(found[0]);
    };
    stream.on("data", read);
  });

async function serving(args) {
  const child = launch(args);
  return Object.assign(child, { url: await said(child.stdout, /http\S+\/mcp/) });
}

export const startEcho = (options) => serving(echoServer({ ...options, port: 0 }).args);
export const startBare = ({ url, command, args }) => serving([here("bare.mjs"), ...(url ? [url] : [command, ...args])]);

export async function startGateway(config, nodeFlags = [], cli = CLI, port = 0) {
  const file = writeConfig(config);
  return Object.assign(await serving([...nodeFlags, cli, "serve", "--port", String(port), "--config", file]), { file });
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Resolves at mcp-hub's first list that has the tools, with `host` and `launchMs`. */
export async function startHub(servers) {
  // A fresh copy of its marketplace spares it a download, which could only fail here and would count against it.
  const cache = join(folder, ".local/share/mcp-hub/cache");
  mkdirSync(cache, { recursive: true });
  const registry = { version: "1", generatedAt: Date.now(), totalServers: 1, servers: [{ id: "none", name: "none" }] };
  writeConfig({ registry, lastFetchedAt: Date.now(), serverDocumentation: {} }, join(cache, "registry.json"));
  const [port, file] = [await freePort(), writeConfig({ mcpServers: servers })];
  const url = `http://127.0.0.1:${port}/mcp`;
  const startedAt = performance.now();
  const child = launch([HUB, "--port", String(port), "--config", file]);
  await said(child.stdout, /servers started successfully/);
  while (performance.now() - startedAt < 30_000) {
    const socket = await openSocket(url);
    const isUp = !/^HTTP\S+ 5/.test((await socket.send("GET", "/mcp", "")).head);
    socket.close();
    if (isUp) {
      const [host, own] = [await sseHost(url), await openSocket(url)];
      const hasTools = (await host(own, "tools/list", {})).includes("__echo");
      own.close();
      if (hasTools) return Object.assign(child, { url, host, launchMs: performance.now() - startedAt });
      host.close();
    }
    await sleep(5);
  }
  throw new Error("mcp-hub did not list its tools");
}

/** Over all of a process's threads, so that garbage collection counts. */
export const cpuMicros = ({ pid }) =>
  readdirSync(`/proc/${pid}/task`).reduce(
    (sum, task) => sum + Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"), 10),
    0,
  ) / 1000;

const statusKb = (pid, field) => Number.parseInt(readFileSync(`/proc/${pid}/status`, "utf8").split(`${field}:`)[1], 10);
export const residentKb = ({ pid }) => statusKb(pid, "VmRSS");
export const peakKb = ({ pid }) => statusKb(pid, "VmHWM");
