// Starts the SDKs' servers and clients, and gateways between them.
//
// Every server has the same tools. Every client reads one JSON command on each line, and writes a line with `result`
// or `error` for it. Meanwhile it writes a line with `event` (progress, log or tools) for each notification.
//
// A command's `action` is one of:
//
//   connect    to `url`, or to `command` with `args`; the result is the protocol version. `mode` is one of:
//                legacy  opens a session
//                modern  tries the modern era first, and there asks for log messages and list changes
//                plain   tries the modern era first, and only has handlers for them
//   tools, prompts, resources
//   call, prompt, read   with `name` and `arguments`
//   abandon    a call, which is cancelled at its first progress
//   close
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, openSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createGateway, loadConfig } from "../../dist/src/index.js";
import { CACHE } from "./install.mjs";

/** How long to wait for what should happen. Only a run that fails waits this long. */
export const PATIENCE_MS = 60_000;

export const python = (file) => [join(CACHE, "python/env/bin/python"), join(CACHE, "python/sources", file)];
const CLASS_PATH = `${join(CACHE, "java/classes")}:${join(CACHE, "java/lib/*")}`;
const java = (name) => ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", CLASS_PATH, name];
const binary = (path) => ({ server: [join(CACHE, path), "server"], client: [join(CACHE, path), "client"] });

export const SDKS = {
  python: { server: python("sdk_server.py"), client: python("sdk_client.py") },
  fastmcp: { server: python("fastmcp_server.py"), client: python("fastmcp_client.py") },
  go: binary("go/peer"),
  rust: binary("rust/debug/peer"),
  java: { server: java("Server"), client: java("Client"), isLegacyOnly: true },
};

export async function until(what, probe, ms = PATIENCE_MS) {
  const deadline = Date.now() + ms;
  while (!(await probe())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(20);
  }
}

const start = ([command, ...args], log) => spawn(command, args, { stdio: ["pipe", "pipe", openSync(log, "a")] });

export class Client {
  events = [];
  #sdk;
  #process;
  #waiter;

  constructor(sdk) {
    this.#sdk = sdk;
  }

  /** A client that has crashed or hung is replaced at the next `connect`. */
  async send(action, details) {
    if (action === "connect") this.#process ??= this.#start();
    if (!this.#process) throw new Error("the client has ended");
    const timer = setTimeout(() => this.#process?.kill("SIGKILL"), PATIENCE_MS);
    const { result, error } = await new Promise((resolve) => {
      this.#waiter = resolve;
      this.#process.stdin.write(`${JSON.stringify({ action, ...details })}\n`);
    });
    clearTimeout(timer);
    if (error) throw new Error(error);
    return result;
  }

  #start() {
    const child = start(SDKS[this.#sdk].client, `${this.#sdk}-client.log`);
    createInterface({ input: child.stdout }).on("line", (line) => {
      const message = JSON.parse(line);
      if (message.event) this.events.push(message);
      else this.#waiter(message);
    });
    child.stdin.on("error", () => {});
    return child.once("exit", (code, signal) => {
      this.#process = undefined;
      this.#waiter({ error: `the client ended with ${signal ?? code}` });
    });
  }
}

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(socket.destroy())).on("error", () => resolve(false));
  });

/** The run has a network of its own, so every port is free. */
let lastPort = 8000;

export async function httpServer(sdk) {
  const port = ++lastPort;
  let child;
  const launch = () => {
    child = start([...SDKS[sdk].server, String(port)], `${sdk}-server.log`);
    child.stdout.resume();
    return until(`the ${sdk} server's port`, () => isListening(port));
  };
  await launch();
  async function restart() {
    child.kill("SIGKILL");
    await once(child, "exit");
    await launch();
  }
  return { url: `http://127.0.0.1:${port}/mcp`, restart };
}

const CLI = fileURLToPath(new URL("../../dist/bin/switchboard.js", import.meta.url));

/** Gives a gateway's `target` for a client to connect to, which is a command unless the transport is `http`. */
export async function gateway(config, transport) {
  const folder = resolve(mkdtempSync("gateway-"));
  const file = join(folder, "gateway.yaml");
  writeFileSync(file, JSON.stringify(config));
  if (transport !== "http") return { target: { command: process.execPath, args: [CLI, "stdio", "--config", file] } };
  const log = (line) => appendFileSync(join(folder, "gateway.log"), line);
  const running = await createGateway(loadConfig(file), { log });
  return { target: { url: await running.listen({ port: 0 }) }, close: () => running.close() };
}
