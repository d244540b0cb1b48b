import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fromRoot, isAlive, Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { modernMeta, report } from "../fixtures/wire-host.ts";

const hold = { steps: [{ wait: "go" }] };
const callLine = (args) =>
  `${JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "a__act", arguments: args, _meta: modernMeta() } })}\n`;

const ps = findProgram("ps");

/** The processes under `root`, parents first, each as its id and command line. */
function family(root) {
  const table = execFileSync(ps, ["-A", "-ww", "-o", "pid=,ppid=,args="], { encoding: "utf8" });
  const rows = [...table.matchAll(/^\s*(\d+)\s+(\d+) (.*)$/gm)].map(([, pid, parent, args]) => ({
    pid: +pid,
    parent: +parent,
    args,
  }));
  const under = (pid) => rows.filter(({ parent }) => parent === pid).flatMap((row) => [row, ...under(row.pid)]);
  return under(root);
}

test.skipIf(!ps)(
  "SIGTERM refuses new calls, finishes old ones, and ends a stubborn server under a shell with all its children",
  async () => {
    const lab = new Lab();
    const { command, args } = lab.puppet("a", { stubborn: true });
    const escapee = `child_process.spawn("sleep", ["60"], { detached: true })`;
    const script = `"$1" -e '${escapee}' </dev/null & "$@"; true`;
    const gateway = await lab.serve({
      servers: { a: { command: "sh", args: ["-c", script, "sh", command, ...args] } },
    });
    const hosts = [await gateway.host("legacy"), await gateway.host("modern")];
    const streams = await Promise.all(hosts.map((host) => host.listen()));
    const held = hosts.map((host) => host.call("a__act", hold));
    // The fifth is the watchdog.
    await until(() => lab.received("a", "tools/call").length === 2 && family(gateway.pid).length === 5);
    const processes = family(gateway.pid).map(({ pid }) => pid);

    gateway.kill("SIGTERM");
    await until(async () => (await fetch(`${gateway.origin}/readyz`)).status === 503);
    expect((await fetch(`${gateway.origin}/healthz`)).status).toBe(200);
    for (const host of hosts) expect((await host.call("a__act")).status).toBe(503);
    lab.open("go");
    (await Promise.all(held)).forEach(report);
    expect(await gateway.closed).toEqual([0, null]);
    await Promise.all(streams.map(({ ended }) => ended));
    await until(() => !processes.some(isAlive));
  },
);

test("calls that outlast drainTimeout fail by name, and a server that is still starting is ended too", async () => {
  const lab = new Lab();
  const a = lab.puppet("a");
  const limits = { drainTimeout: "200ms" };
  const started = await lab.start({ servers: { a }, limits });
  const held = (await started.host("legacy")).call("a__act", hold);
  await until(() => lab.received("a", "tools/call").length);
  await started.reload({ servers: { b: lab.puppet("b", { startAfter: "never" }) }, limits });
  await until(() => lab.pids("b").length);
  await started.gateway.close();
  expect((await held).result).toMatchObject({ isError: true, content: [{ text: "a: it was stopped" }] });
  expect([...lab.pids("a"), ...lab.pids("b")].filter(isAlive)).toEqual([]);
});

test("a second SIGINT stops the wait for calls", async () => {
  const lab = new Lab();
  const gateway = await lab.serve({ servers: { a: lab.puppet("a") }, limits: { drainTimeout: "1h" } });
  const held = (await gateway.host("modern")).call("a__act", hold);
  await until(() => lab.received("a", "tools/call").length);
  // Signals that come close together count as one.
  const pressing = setInterval(() => gateway.kill("SIGINT"), 100);
  expect((await held.finally(() => clearInterval(pressing))).result.isError).toBe(true);
  expect((await gateway.closed)[0]).toBe(0);
});

test.each([
  ["closes its input gets its answer", (lab) => lab.open("go"), false],
  ["closes its input and then signals waits no longer", (_, gateway) => gateway.kill("SIGTERM"), true],
])("a stdio host that %s, and leaves no server", async (_, next, isError) => {
  const lab = new Lab();
  lab.write({ servers: { a: lab.puppet("a") }, limits: { drainTimeout: "1h" } });
  const gateway = lab.cli(["stdio"]);
  gateway.stdin.end(callLine(hold));
  await until(() => lab.received("a", "tools/call").length);
  next(lab, gateway);
  expect(await gateway.closed).toEqual([0, null]);
  expect(JSON.parse(gateway.out).result.isError ?? false).toBe(isError);
  expect(lab.pids("a").filter(isAlive)).toEqual([]);
});

test.skipIf(!ps)("the real filesystem and memory servers, under npx, survive kill -9 and leave no orphan", async () => {
  const lab = new Lab();
  symlinkSync(fromRoot("node_modules"), join(lab.folder, "node_modules"));
  const note = lab.write("remember the milk", "note.txt");
  const npx = (name, ...args) => ({
    command: "npx",
    args: ["--offline", "--no", `@modelcontextprotocol/server-${name}`, ...args],
    env: { MEMORY_FILE_PATH: join(lab.folder, "memory.jsonl"), npm_config_update_notifier: "false" },
  });
  const gateway = await lab.serve({ servers: { files: npx("filesystem", "."), memory: npx("memory") } });
  const host = await gateway.host("modern");
  const text = async (name, args) => (await host.call(name, args)).result?.content[0].text ?? "";
  const bothWork = () =>
    until(
      async () =>
        (await text("files__read_text_file", { path: note })) === readFileSync(note, "utf8") &&
        (await text("memory__read_graph")).includes("Ada"),
    );
  await until(async () => (await host.names()).includes("memory__create_entities"));
  await host.call("memory__create_entities", { entities: [{ name: "Ada", entityType: "person", observations: [] }] });
  await bothWork();

  // One loses the server itself, and the other the npx above it.
  const first = family(gateway.pid);
  const victims = [
    first.findLast(({ args }) => args.includes("server-filesystem")),
    first.find(({ args }) => args.includes("server-memory")),
  ];
  expect(victims.map(({ parent }) => parent === gateway.pid)).toEqual([false, true]);
  for (const { pid } of victims) process.kill(pid, "SIGKILL");
  // The watchdog lives on if one server is back before the other has gone.
  await until(() => !first.some(({ pid, args }) => isAlive(pid) && !args.includes("watchdog")));
  await bothWork();

  const second = family(gateway.pid);
  expect(second).toHaveLength(first.length);
  gateway.kill("SIGTERM");
  expect(await gateway.closed).toEqual([0, null]);
  expect(second.filter(({ pid }) => isAlive(pid))).toEqual([]);
});
