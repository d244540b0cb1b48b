import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startIdentityProvider } from "../fixtures/identity-provider.ts";
import { CLI, Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { WireHost } from "../fixtures/wire-host.ts";
import { logIn, startProtectedServer } from "../oauth/protected-server.ts";

const PRLIMIT = findProgram("prlimit");
/** Like a full disk, a limit on the size of files takes part of a write and then refuses. */
const limitFiles = ({ pid }, bytes) => execFileSync(PRLIMIT, ["--pid", String(pid), `--fsize=${bytes}:`]);
const linesOf = (file) => readFileSync(file, "utf8").split("\n");

describe.skipIf(!PRLIMIT)("while files cannot grow", () => {
  test("a refreshed login is used from memory, kept from other processes, and saved later", async () => {
    const lab = new Lab();
    const provider = await startIdentityProvider(lab);
    const server = await startProtectedServer(lab, provider);
    lab.write({ servers: { docs: { url: server.url } } });
    await logIn(lab, "docs");
    const [gateway, other] = [await lab.serve(), await lab.start()];
    const [host, otherHost] = [await gateway.host("modern"), await other.host("modern")];
    const hello = async (one) => expect(JSON.stringify(await one.call("docs__hello"))).toContain('"text":"hello"');
    await Promise.all([hello(host), hello(otherHost)]);
    const folder = join(lab.env.SWITCHBOARD_STATE_DIR, "logins");
    const file = join(folder, readdirSync(folder)[0]);
    const before = readFileSync(file, "utf8");

    limitFiles(gateway, 100);
    for (let round = 0; round < 2; round++) {
      server.expire();
      await hello(host);
    }
    expect(readFileSync(file, "utf8")).toBe(before);
    await until(() => gateway.err.includes("cannot save its refreshed login"));
    const refusals = server.refusals;
    const waiting = hello(otherHost);
    await until(() => server.refusals > refusals);

    limitFiles(gateway, "unlimited");
    await waiting;
    expect(readFileSync(file, "utf8")).toContain(provider.grants.at(-1).refresh_token);
    expect(provider.refreshes()).toBe(2);
  });

  test("a file of the user's stays whole", async () => {
    const lab = new Lab();
    const text = `servers: {}\n${"# a comment\n".repeat(100)}`;
    const file = lab.write(text);
    const from = lab.write({ mcpServers: { a: { command: "x" } } }, "host.json");
    const child = lab.spawn(PRLIMIT, ["--fsize=500", process.execPath, CLI, "import", from, "--config", file]);
    expect(await child.closed).not.toEqual([0, null]);
    expect([child.err, readFileSync(file, "utf8")]).toEqual([expect.stringContaining("EFBIG"), text]);
  });

  test("the audit log holds whole lines only, and later gets those that waited", async () => {
    const lab = new Lab();
    const audit = join(lab.folder, "audit.jsonl");
    const gateway = await lab.serve({ servers: {}, audit });
    const host = await gateway.host("modern");
    const names = ["one", "two", "three", "four"];
    limitFiles(gateway, 200);
    for (const name of names) await host.call(name);
    await until(() => gateway.err.includes("cannot write the audit log"));
    expect(linesOf(audit)).toEqual([expect.stringMatching(/^\{.*\}$/), ""]);
    limitFiles(gateway, "unlimited");
    await until(() => gateway.err.includes("written again"));
    expect(linesOf(audit).map((line) => line && JSON.parse(line).name)).toEqual([...names, ""]);
  });
});

test.skipIf(!PRLIMIT)("a refresh that was short of file descriptors works once there are some", async () => {
  const lab = new Lab();
  const server = await startProtectedServer(lab, await startIdentityProvider(lab));
  lab.write({ servers: { docs: { url: server.url } } });
  await logIn(lab, "docs");
  const gateway = await lab.serve();
  const host = await gateway.host("modern");
  const hello = async () => JSON.stringify(await host.call("docs__hello"));
  const limitDescriptors = (count) => execFileSync(PRLIMIT, ["--pid", String(gateway.pid), `--nofile=${count}:`]);
  expect(await hello()).toContain('"text":"hello"');
  server.expire();
  limitDescriptors(readdirSync(`/proc/${gateway.pid}/fd`).length + 10);
  expect(await hello()).toContain("EMFILE");
  limitDescriptors(1024);
  expect(await hello()).toContain('"text":"hello"');
});

test.skipIf(!PRLIMIT)(
  "a mode that could not be loaded for lack of file descriptors works once there are some",
  async () => {
    const gateway = await new Lab().serve({ servers: {} });
    const list = async () => (await WireHost.connect(`${gateway.url}?mode=search`, "modern")).request("tools/list");
    const limitDescriptors = (count) => execFileSync(PRLIMIT, ["--pid", String(gateway.pid), `--nofile=${count}:`]);
    limitDescriptors(readdirSync(`/proc/${gateway.pid}/fd`).length + 10);
    expect(JSON.stringify(await list())).not.toContain("search_tools");
    limitDescriptors(1024);
    expect(JSON.stringify(await list())).toContain("search_tools");
  },
);

test("a line that a crash left unfinished does not spoil the next", async () => {
  const lab = new Lab();
  const audit = lab.write('{"v":1,"ti', "audit.jsonl");
  await (await (await lab.start({ servers: {}, audit })).host("modern")).call("next");
  await until(() => linesOf(audit).length === 3);
  expect([linesOf(audit)[0], JSON.parse(linesOf(audit)[1]).name]).toEqual(['{"v":1,"ti', "next"]);
});

test("a reload removes a key while the audit log cannot be opened, and loses no line", async () => {
  const lab = new Lab();
  const audit = join(lab.folder, "audit.jsonl");
  const config = (keys, file = audit) => ({ servers: {}, audit: file, auth: { keys } });
  const gateway = await lab.start(config({ ann: { key: "key-of-ann" }, bob: { key: "key-of-bob" } }));
  const [ann, bob] = await Promise.all(["key-of-ann", "key-of-bob"].map((key) => gateway.host("modern", { key })));
  rmSync(audit);
  mkdirSync(audit);
  await bob.call("last");
  await gateway.reload(config({ ann: { key: "key-of-ann" } }));
  expect((await bob.request("tools/list")).status).toBe(401);
  await until(() => gateway.log().includes("cannot write the audit log"));
  rmSync(audit, { recursive: true });
  await until(() => gateway.log().includes("written again"));
  expect(JSON.parse(linesOf(audit)[0])).toMatchObject({ principal: "key:bob", name: "last" });

  await gateway.reload(config({}, lab.folder));
  expect((await ann.request("tools/list")).status).toBe(401);
});

test("a catalog that could not be saved is saved when it can be", async () => {
  const lab = new Lab();
  const obstacle = lab.write("", "state");
  const gateway = await lab.start({ servers: { a: { ...lab.puppet("a"), start: "lazy" } } });
  await until(() => gateway.log().includes("cannot save its catalog"));
  rmSync(obstacle);
  const folder = join(obstacle, "catalogs");
  const name = await until(() => existsSync(folder) && readdirSync(folder)[0]);
  expect(JSON.parse(readFileSync(join(folder, name), "utf8")).lists.tools).toHaveLength(2);
});
