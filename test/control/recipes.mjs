// Runs the recipes of docs/reference/sandbox.md with the real servers. It needs npx, uvx, git, Chromium and PostgreSQL's server.
// Usage: node test/control/recipes.mjs [NAME…]

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { parse } from "yaml";

const SLOW = { timeout: 600_000 };
const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "recipes-"));
const project = join(folder, "project");
const git = (...args) => execFileSync("git", ["-C", project, ...args], { encoding: "utf8" }).trim();

async function listening() {
  const server = createServer(({ url }, response) => {
    if (url === "/away") response.writeHead(302, { location: unlisted }).end();
    else response.setHeader("content-type", "text/plain").end("Hello, reader");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.unref();
}

/** Starts an empty PostgreSQL, and gives the function that stops it. */
async function startPostgres(port) {
  const debian = "/usr/lib/postgresql";
  const bin = existsSync(debian) ? join(debian, readdirSync(debian)[0], "bin") : "";
  const data = mkdtempSync(join(tmpdir(), "recipes-data-"));
  chmodSync(data, 0o777);
  // It refuses to run as root.
  const options = { cwd: data, ...(process.getuid() === 0 && { uid: 65_534, gid: 65_534 }) };
  execFileSync(join(bin, "initdb"), ["--no-sync", "-A", "trust", "-U", "reader", "db"], options);
  const server = spawn(join(bin, "postgres"), ["-D", "db", "-p", String(port), "-k", data], options);
  await new Promise((resolve, reject) => {
    server.on("exit", reject).stderr.on("data", (text) => /ready to accept/.test(text) && resolve());
  });
  return async () => {
    server.kill("SIGINT");
    await once(server, "exit");
    rmSync(data, { recursive: true });
  };
}

const [site, spare] = [await listening(), await listening()];
const [sitePort, databasePort] = [site.address().port, spare.address().port];
spare.close();
const [listed, unlisted] = ["docs", "other"].map((name) => `http://${name}.localhost:${sitePort}/`);

const RECIPES = {
  async files(call) {
    await call("write_file", { path: join(project, "notes.md"), content: "notes" });
    assert.equal(readFileSync(join(project, "notes.md"), "utf8"), "notes");
    assert.match(await call("read_text_file", { path: join(project, ".env") }), /sandboxed.*cannot see \.env/s);
    assert.match(await call("write_file", { path: join(project, ".git/hooks/pre-commit"), content: "" }), /sandboxed/);
  },
  async git(call) {
    writeFileSync(join(project, "a.txt"), "a");
    await call("git_add", { repo_path: ".", files: ["a.txt"] });
    const said = await call("git_commit", { repo_path: ".", message: "Add a" });
    assert.equal(git("log", "-1", "--all", "--format=%an <%ae> %s"), "Ada <ada@example.com> Add a", said);
  },
  async fetch(call) {
    assert.match(await call("fetch", { url: listed }), /Hello, reader/);
    assert.match(
      await call("fetch", { url: new URL("/away", listed).href }),
      /sandboxed, and was refused other\.localhost/,
    );
    assert.match(await call("fetch", { url: unlisted }), /sandboxed, and was refused other\.localhost/);
  },
  async database(call) {
    assert.match(await call("execute_sql", { sql: "select 6 * 7 as answer" }), /42/);
  },
  async browser(call) {
    // Chromium takes every name below localhost for 127.0.0.1, without asking a resolver.
    await call("browser_navigate", { url: `http://localhost:${sitePort}/` });
    assert.match(await call("browser_snapshot", {}), /Hello, reader/);
    assert.match(await call("browser_navigate", { url: "http://other.invalid/" }), /sandboxed.*other\.invalid/s);
  },
};

mkdirSync(project);
git("init", "-q");
writeFileSync(join(project, ".env"), "TOKEN=secret\n");
writeFileSync(join(folder, "gitconfig"), "[user]\nname = Ada\nemail = ada@example.com\n");
const [, manual] = /## Recipes.*?```yaml\n(.*?)```/s.exec(readFileSync(fromRoot("docs/reference/sandbox.md"), "utf8"));
const { servers } = parse(
  manual
    .replace("docs.example.com", `"docs.localhost:${sitePort}"`)
    .replace("docs.example.com", `"localhost:${sitePort}"`)
    .replaceAll(":5432", `:${databasePort}`),
);

const config = join(folder, "gateway.yaml");
const env = {
  SWITCHBOARD_STATE_DIR: join(folder, "state"),
  ...process.env,
  GIT_CONFIG_GLOBAL: join(folder, "gitconfig"),
};
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(RECIPES)) {
  writeFileSync(config, JSON.stringify({ servers: { [name]: servers[name] } }));
  const client = new Client({ name: "recipes", version: "1" });
  const command = [fromRoot("dist/bin/switchboard.js")];
  const call = async (tool, args) => {
    const { content } = await client.callTool({ name: `${name}__${tool}`, arguments: args }, SLOW);
    return content.map(({ text }) => text).join("\n");
  };
  let stopDatabase;
  try {
    if (name === "database") stopDatabase = await startPostgres(databasePort);
    const check = spawn(process.execPath, [...command, "check", "--config", config, "--timeout", "300"], {
      env,
      stdio: "inherit",
    });
    assert.equal((await once(check, "exit"))[0], 0, "check failed");
    const args = [...command, "stdio", "--config", config];
    await client.connect(new StdioClientTransport({ command: process.execPath, args, env, stderr: "ignore" }));
    while ((await client.listTools()).tools.length === 0) await new Promise((resolve) => setTimeout(resolve, 500));
    await RECIPES[name](call);
    console.log(`PASS  ${name}\n`);
  } catch (error) {
    console.log(`FAIL  ${name}: ${error.message}\n`);
    process.exitCode = 1;
  } finally {
    await client.close();
    await stopDatabase?.();
  }
}
rmSync(folder, { recursive: true });
