// A Windows user's home in a temporary folder, with the commands that they would run there.
// These tests use Node's own runner, as Vitest needs a native module for each system.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const CLI = fromRoot("dist/bin/switchboard.js");
export const SERVER = fromRoot("test/windows/server.mjs");
export const IS_WINE = "WINELOADER" in process.env;
export const server = (more) => ({ command: process.execPath, args: [SERVER], startTimeout: "3m", ...more });

/** The limit only ends a test that hangs. */
export async function until(probe) {
  for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(100)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`never true: ${probe}`);
}

export function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export class Desk {
  // A space and a letter beyond ASCII, as many users' names have.
  home = join(fs.realpathSync.native(fs.mkdtempSync(join(tmpdir(), "desk-"))), "Zoë K");
  config = join(this.home, "gateway.yaml");
  state = join(this.home, ".local", "state", "switchboard");
  #children = [];

  constructor(t) {
    const { PATH } = process.env;
    const others = Object.entries(process.env).filter(
      ([name]) => !/^(path|node_test_context|(local)?appdata|userprofile)$/i.test(name),
    );
    const [APPDATA, LOCALAPPDATA] = ["Roaming", "Local"].map((name) => join(this.home, "AppData", name));
    // Windows spells it `Path`, and Wine does not.
    this.env = { ...Object.fromEntries(others), Path: PATH, USERPROFILE: this.home, APPDATA, LOCALAPPDATA };
    fs.mkdirSync(this.home);
    t.after(() => {
      for (const child of this.#children) child.kill();
    });
  }

  write(name, content) {
    const file = join(this.home, name);
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(file, typeof content === "string" ? content : JSON.stringify(content));
    return file;
  }

  /** Starts a process that collects `out` and `err`. */
  spawn(command, args, options) {
    const child = Object.assign(spawn(command, args, { cwd: this.home, env: this.env, ...options }), {
      out: "",
      err: "",
    });
    child.stdout.setEncoding("utf8").on("data", (text) => (child.out += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (child.err += text));
    child.stdin.on("error", () => {});
    this.#children.push(child);
    return child;
  }

  cli(args, options) {
    return this.spawn(process.execPath, [CLI, "--config", this.config, ...args], options);
  }

  /** Runs a command to its end, and gives its output if it succeeds. */
  run(...args) {
    return outputOf(this.cli(args));
  }

  /** A host on stdio, with a gateway of its own. */
  host(options) {
    return hostOf(this.cli(["stdio"], options));
  }
}

export async function outputOf(child) {
  child.stdin.end();
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error(`${child.spawnargs.slice(1).join(" ")}: exit code ${code}\n${child.out}${child.err}`);
  return child.out;
}

export async function hostOf(child) {
  const waiting = new Map();
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const ended = once(child, "exit").then(() => ({ error: { message: `the gateway ended: ${child.err}` } }));
  createInterface({ input: child.stdout }).on("line", (line) => waiting.get(JSON.parse(line).id)?.(JSON.parse(line)));
  async function request(method, params) {
    const id = waiting.size + 1;
    send({ id, method, params });
    const { result, error } = await Promise.race([new Promise((resolve) => waiting.set(id, resolve)), ended]);
    if (error) throw new Error(`${error.message}\n${child.err}`);
    return result;
  }
  await request("initialize", {
    protocolVersion: "2025-06-18",
    capabilities: {},
    clientInfo: { name: "desk", version: "1" },
  });
  send({ method: "notifications/initialized" });
  const call = async (name, args = {}) => {
    // A slow server may not have listed its tools yet.
    await until(async () => (await request("tools/list")).tools.some((tool) => tool.name === name)).catch(() => {
      throw new Error(`there is no ${name}: ${child.err}`);
    });
    return request("tools/call", { name, arguments: args });
  };
  /** What server.mjs says of itself. */
  const look = async (name) => JSON.parse((await call(`${name}__look`)).content[0].text);
  return Object.assign(child, { call, look, ended });
}

/** A path's 8.3 form, or the path itself on a disk that keeps none. */
export const shortPath = (folder, name) =>
  spawnSync(`for %I in (${name}) do @echo %~snxI`, { cwd: folder, shell: true, encoding: "utf8" }).stdout.trim();
