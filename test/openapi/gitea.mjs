// Usage: npm run gitea. Drives a real Gitea through the gateway, from the document that it serves. Needs `gitea` on PATH.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";

const CLI = fileURLToPath(new URL("../../dist/bin/switchboard.js", import.meta.url));
const NOBODY = 65_534;
const REPO = { owner: "ann", repo: "notes" };

const folder = mkdtempSync(join(tmpdir(), "switchboard-gitea-"));
const ENV = { HOME: folder, SWITCHBOARD_STATE_DIR: join(folder, "state") };
const client = new Client({ name: "gitea-test", version: "1" });
let [gitea, origin, token] = [];

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

const settings = (port) => `WORK_PATH = ${folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = ${origin}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[attachment]
ALLOWED_TYPES = .png,.txt
`;

async function startGitea() {
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  const [program, ini] = [join(folder, "gitea"), join(folder, "app.ini")];
  // Gitea refuses to run as root, and another user may not see into the folder where root installed it.
  copyFileSync(execFileSync("sh", ["-c", "command -v gitea"], { encoding: "utf8" }).trim(), program);
  writeFileSync(ini, settings(port));
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) for (const path of [folder, ini]) chownSync(path, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, HOME: folder }, encoding: "utf8" };
  const run = (command) => execFileSync(program, ["--config", ini, ...command.split(" ")], options);
  run("migrate");
  run("admin user create --username ann --email ann@example.com --random-password --must-change-password=false");
  token = run("admin user generate-access-token --username ann --scopes all --raw").trim();
  gitea = spawn(program, ["--config", ini, "web"], { ...options, stdio: "ignore" });
  while (!(await fetch(`${origin}/api/healthz`).catch(() => undefined))?.ok) {
    assert.equal(gitea.exitCode, null, "gitea exited");
    await sleep(100);
  }
}

before(
  async () => {
    await startGitea();
    const env = { ...ENV, GITEA_TOKEN: token };
    const config = join(folder, "gateway.yaml");
    const server = { openapi: `${origin}/swagger.v1.json`, headers: { Authorization: "token ${GITEA_TOKEN}" } };
    writeFileSync(config, JSON.stringify({ servers: { gitea: server } }));
    const args = [CLI, "stdio", "--config", config];
    await client.connect(new StdioClientTransport({ command: process.execPath, args, env }));
    while ((await client.listTools()).tools.length === 0) await sleep(100);
  },
  { timeout: 120_000 },
);

after(async () => {
  await client.close();
  if (gitea?.kill("SIGKILL")) await once(gitea, "exit");
  rmSync(folder, { recursive: true, force: true });
});

const call = (name, given) => client.callTool({ name: `gitea__${name}`, arguments: given });

async function json(name, given) {
  const { isError, content } = await call(name, given);
  assert.ok(!isError, content[0].text);
  return JSON.parse(content[0].text);
}

test("every operation is a tool whose schema compiles", async (t) => {
  const { paths } = await (await fetch(`${origin}/swagger.v1.json`)).json();
  const { tools } = await client.listTools();
  assert.equal(tools.length, Object.values(paths).flatMap(Object.keys).length);
  const validator = new AjvJsonSchemaValidator();
  for (const { inputSchema } of tools) validator.getValidator(inputSchema);
  t.diagnostic(`${tools.length} tools`);
});

test("a repository and issues are created, and a file in a folder is read", async () => {
  const created = await json("createCurrentUserRepo", { body: { name: "notes", private: true, auto_init: true } });
  assert.equal(created.full_name, "ann/notes");
  for (const title of ["één", "two", "three"]) {
    assert.equal((await json("issueCreateIssue", { ...REPO, body: { title } })).title, title);
  }
  await json("repoCreateFile", { ...REPO, filepath: "a b/c.txt", body: { content: "aGk=" } });
  assert.equal((await call("repoGetRawFile", { ...REPO, filepath: "a b/c.txt" })).content[0].text, "hi");
});

test("an attachment arrives whole, under its name", async () => {
  const bytes = Buffer.from(Array.from({ length: 4096 }, (_, at) => at % 256));
  const body = { attachment: `chart.png:${bytes.toString("base64")}` };
  const { name, browser_download_url: url } = await json("issueCreateIssueAttachment", { ...REPO, index: 1, body });
  await json("repoEdit", { ...REPO, body: { private: false } });
  assert.equal(name, "chart.png");
  assert.equal(new URL(url).origin, origin);
  assert.deepEqual(Buffer.from(await (await fetch(url)).arrayBuffer()), bytes);
});

test("a list is paged by what its results say", async () => {
  const titles = [];
  for (let page = 1; page; ) {
    const [{ text }, pages] = (await call("issueListIssues", { ...REPO, limit: 2, page })).content;
    titles.push(...JSON.parse(text).map(({ title }) => title));
    page = Number(/^next: \S*\bpage=(\d+)/m.exec(pages.text)?.[1]);
  }
  assert.deepEqual(titles.toSorted(), ["three", "two", "één"]);
});

test("a 404 and a 422 are errors with their status and Gitea's own words", async () => {
  const missing = await call("issueGetIssue", { ...REPO, index: 99 });
  const invalid = await call("issueCreateIssue", { ...REPO, body: { title: "" } });
  assert.deepEqual([missing.isError, invalid.isError], [true, true]);
  assert.match(missing.content[0].text, /^HTTP 404 .*"message"/s);
  assert.match(invalid.content[0].text, /^HTTP 422 .*Title.*Required/s);
});

test("the manual's commands add it and call it", () => {
  const config = ["--config", join(folder, "added.yaml")];
  const run = (...words) => execFileSync(process.execPath, [CLI, ...words, ...config], { env: ENV, encoding: "utf8" });
  const add = (name, ...more) => run("add", name, "--openapi", `${origin}/swagger.v1.json`, ...more);
  assert.match(add("gitea", "--header", `Authorization: token ${token}`), /Saved in .*mode: code/s);
  const upload = { ...REPO, index: 1, body: { attachment: "note.txt:aGk=" } };
  assert.match(run("call", "gitea__issueCreateIssueAttachment", JSON.stringify(upload)), /"name": ?"note.txt"/);
  assert.match(run("call", "gitea__issueListIssues", JSON.stringify({ ...REPO, limit: 2 })), /^next: .*page=2$/m);
  assert.match(add("bare"), /headers: \{ Authorization: .*prepended with "token"/);
});
