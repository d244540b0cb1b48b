import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { writeText } from "../../dist/src/hosts/edit/text-file.js";
import { replaceFile } from "../../dist/src/store/files.js";
import { Desk, SERVER, server, shortPath, until } from "./desk.mjs";

test("variables are found in any case, a server gets Windows's own, and System32 is no project", async (t) => {
  const desk = new Desk(t);
  desk.write(".env", "Mixed_Case=from the file\n");
  const args = [SERVER, "${PATH}", "${path}", "${MIXED_case}", "${workspaceFolder}"];
  desk.write("gateway.yaml", { servers: { a: server({ args, env: { Path: "C:\\own" } }) } });
  const host = await desk.host({ cwd: join(process.env.SystemRoot, "SYSTEM32") });
  const seen = await host.look("a");
  assert.deepEqual(seen.args, [desk.env.Path, desk.env.Path, "from the file", join(desk.state, "no-project")]);
  const env = new Map(Object.entries(seen.env).map(([name, value]) => [name.toUpperCase(), value]));
  assert.equal(env.get("PATH"), "C:\\own");
  for (const name of ["PROGRAMDATA", "TMP", "PROGRAMFILES(X86)", "COMPUTERNAME"])
    assert.equal(env.get(name), process.env[name]);
  // This goes through the gateway's named pipe.
  await until(async () => (await desk.run("status").catch(() => "")).includes(`pid ${host.pid}`));
});

test("no spelling of a path passes a rule that denies its folder", async (t) => {
  const desk = new Desk(t);
  const { home } = desk;
  desk.write("secret-notes/a.txt", "");
  const rules = [{ when: 'under(args.path, "${userHome}/secret-notes")', action: "deny" }];
  desk.write("gateway.yaml", { servers: { a: server() }, rules });
  const host = await desk.host();
  const file = `${home}\\secret-notes\\a.txt`;
  const denied = [
    file,
    file.toUpperCase(),
    file.toLowerCase().replaceAll("\\", "/"),
    `\\\\?\\${file}`,
    `\\\\.\\${file}`,
    file.slice(2),
    `${home}\\${shortPath(home, "secret-notes")}\\new.txt`,
    `${home}\\secret-notes.\\a.txt`,
    `${home}\\secret-notes::$INDEX_ALLOCATION\\a.txt`,
    `${home}\\other\\..\\secret-notes\\a.txt`,
  ];
  const allowed = [`${home}\\secret-notes-2\\a.txt`, `\\\\?\\${home}\\a.txt`];
  const passed = [];
  for (const path of [...denied, ...allowed]) if (!(await host.call("a__look", { path })).isError) passed.push(path);
  assert.deepEqual(passed, allowed);
});

test("a file is replaced once another program lets go of it, and is kept whole if none does", async (t) => {
  const desk = new Desk(t);
  for (const replace of [(file) => replaceFile(file, "new", { flush: false }), (file) => writeText(file, "new")]) {
    const file = desk.write("held/file", "old");
    const held = fs.openSync(file);
    assert.throws(() => replace(file), /another program has it open/);
    assert.deepEqual([fs.readFileSync(file, "utf8"), fs.readdirSync(join(file, ".."))], ["old", ["file"]]);
    // A replacement blocks this thread, so it is its own second try that lets go.
    const wait = t.mock.method(Atomics, "wait", () => wait.mock.callCount() === 1 && fs.closeSync(held));
    replace(file);
    wait.mock.restore();
    assert.equal(fs.readFileSync(file, "utf8"), "new");
  }
});

test("what was stored under AppData moves to the state folder, with Claude Desktop's private copy", async (t) => {
  const desk = new Desk(t);
  const [own, copy] = ["", "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Local/"].map(
    (part) => `AppData/Local/${part}switchboard/Data`,
  );
  desk.write("gateway.yaml", { servers: { a: server() } });
  desk.env.SWITCHBOARD_STATE_DIR = join(desk.home, own);
  await desk.run("call", "a__look");
  delete desk.env.SWITCHBOARD_STATE_DIR;
  fs.utimesSync(desk.write(`${own}/logins/both.json`, "older"), 1000, 1000);
  desk.write(`${copy}/logins/both.json`, "newer");
  const held = fs.openSync(desk.write(`${copy}/logins/open.json`, "open"));
  t.after(() => fs.closeSync(held));

  assert.match(await desk.run("history"), /a__look/);
  const logins = ["both", "open"].map((name) => fs.readFileSync(join(desk.state, `logins/${name}.json`), "utf8"));
  assert.deepEqual(logins, ["newer", "open"]);
  assert.equal(fs.existsSync(join(desk.home, own)), false);
});

test("`add` takes a command whose `--` PowerShell has dropped, and names one that is missing", async (t) => {
  const desk = new Desk(t);
  await desk.run("add", "a", "--env", "A=b", "node", SERVER, "--env", "its own");
  const { args, env } = JSON.parse(await desk.run("call", "a__look", "path=C:\\a b"));
  assert.deepEqual([args, env.A], [["--env", "its own"], "b"]);
  await assert.rejects(desk.run("add", "b", "--", "no-such-program"), /command not found: no-such-program/);
});
