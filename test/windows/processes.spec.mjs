import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Desk, isAlive, outputOf, SERVER, server, until } from "./desk.mjs";

const STUBBORN = { STUBBORN: "1" };
const gone = (...pids) => until(() => !pids.some(isAlive));

/** A server behind a batch file, which is how many programs come on Windows. */
function batchServer(desk) {
  desk.write("run.cmd", `@"${process.execPath}" "${SERVER}" %*\r\n`);
  return server({ command: "./run", args: ["a b"], env: STUBBORN });
}

test("no server outlives its gateway, whether that stops or is killed", async (t) => {
  const desk = new Desk(t);
  desk.write("gateway.yaml", { servers: { plain: server({ env: STUBBORN }), batch: batchServer(desk) } });
  for (const end of [(host) => host.stdin.end(), (host) => host.kill()]) {
    const host = await desk.host();
    const [plain, batch] = [await host.look("plain"), await host.look("batch")];
    assert.deepEqual(batch.args, ["a b"]);
    end(host);
    await gone(host.pid, plain.pid, batch.pid, batch.ppid);
  }
});

test("closing the console stops the gateway and its servers", async (t) => {
  const desk = new Desk(t);
  desk.write("gateway.yaml", { servers: { a: server({ env: STUBBORN }) } });
  // Only the system can send this signal, so the test raises it inside the gateway.
  const raise = desk.write("raise.cjs", `process.on("message", (name) => process.emit(name));`);
  const stdio = ["pipe", "pipe", "pipe", "ipc"];
  const host = await desk.host({ stdio, env: { ...desk.env, NODE_OPTIONS: `--require ${JSON.stringify(raise)}` } });
  const { pid } = await host.look("a");
  host.send("SIGHUP");
  await gone(pid);
  await host.ended;
  assert.equal(host.exitCode, 0);
});

test("an npx server is the gateway's own child, and its package's install script has run", async (t) => {
  const desk = new Desk(t);
  const scripts = { postinstall: `node -e "require('fs').writeFileSync(process.env.MARK, '')"` };
  desk.write("made/package.json", { name: "made", version: "1.0.0", bin: "server.mjs", scripts });
  desk.write("made/server.mjs", fs.readFileSync(SERVER, "utf8"));
  const env = {
    MARK: join(desk.home, "installed"),
    npm_config_cache: join(desk.home, "cache"),
    npm_config_offline: "true",
  };
  await outputOf(desk.spawn("npm pack ./made --ignore-scripts", [], { shell: true }));
  // An alias keeps the package from looking like a local path, which npx would be left to run.
  const args = ["-y", "made@file:made-1.0.0.tgz", "x y"];
  const servers = {
    a: server({ command: "npx", args, env }),
    b: server({ command: "cmd", args: ["/c", "npx", ...args], env }),
  };
  desk.write("gateway.yaml", { servers });
  const host = await desk.host();
  for (const name of ["a", "b"]) {
    const { ppid, args } = await host.look(name);
    assert.deepEqual([ppid, args], [host.pid, ["x y"]]);
  }
  assert.ok(fs.existsSync(env.MARK));
});

test("gateways share a server, which outlives the one that started it, and whose holder ends with it", async (t) => {
  const desk = new Desk(t);
  desk.write("gateway.yaml", { servers: { a: server({ share: true }) } });
  const first = await desk.host();
  const { pid, ppid } = await first.look("a");
  const second = await desk.host();
  assert.equal((await second.look("a")).pid, pid);
  await outputOf(desk.spawn("taskkill", ["/pid", String(first.pid), "/t", "/f"]));
  assert.equal((await second.look("a")).pid, pid);
  second.stdin.end();
  await second.ended;
  process.kill(pid);
  await gone(pid, ppid);
});

test("a second `service install` replaces the first gateway, and `uninstall` stops it", async (t) => {
  const desk = new Desk(t);
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  desk.write("gateway.yaml", { servers: {}, listen: { port }, auth: { keys: { ann: { key: "k".repeat(40) } } } });
  await assert.rejects(desk.run("service", "install"), /port \d+ cannot be used/);
  await once(probe.close(), "close");

  // The gateway's window inherits a command's pipes under Wine, so the end of its output is not waited for.
  const service = async (verb) => {
    const child = desk.cli(["service", verb]);
    assert.deepEqual(await once(child, "exit"), [0, null], child.err);
  };
  const running = () => until(async () => JSON.parse(await desk.run("status", "--json").catch(() => "[]"))[0]?.pid);
  await service("install");
  const first = await running();
  await service("install");
  const second = await running();
  assert.notEqual(second, first);
  await service("uninstall");
  await gone(first, second);
});
