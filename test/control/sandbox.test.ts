import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { fromRoot, Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { as, keysFor } from "../fixtures/team.ts";
import { report } from "../fixtures/wire-host.ts";

const bwrap = findProgram("bwrap");
// Containers and some distributions forbid the namespaces that it needs.
const works =
  bwrap && (process.env.CI || spawnSync(bwrap, ["--unshare-all", "--ro-bind", "/", "/", "true"]).status === 0);

const peeker = (sandbox, more) => ({
  command: process.execPath,
  args: [fromRoot("test/fixtures/peeker.mjs")],
  sandbox,
  ...more,
});
const tries =
  (host, server = "s") =>
  async (tool, subject) =>
    report(await host.call(`${server}__${tool}`, { subject }));

function put(lab, name, text = "text") {
  mkdirSync(dirname(join(lab.folder, name)), { recursive: true });
  return lab.write(text, name);
}

/** Gives the port of a site on loopback. */
async function site(lab, serve = (_, response) => response.end()) {
  const server = createServer(serve).listen(0, "127.0.0.1");
  await once(server, "listening");
  lab.defer(() => server.close().closeAllConnections());
  return server.address().port;
}

describe.skipIf(!works)("a sandboxed server", () => {
  test("has what it was given, and no other file, process or address", async () => {
    const lab = new Lab();
    const [given, other] = [put(lab, "real/a.txt"), put(lab, ".ssh/key")];
    symlinkSync("real", join(lab.folder, "docs"));
    symlinkSync(other, join(lab.folder, "real/planted"));
    const servers = { s: peeker({ read: ["./docs", "/proc"], write: ["./out"] }), online: peeker({ network: true }) };
    const started = await lab.start({ servers });
    const host = await started.host("modern");
    const can = tries(host);
    const at = (name) => join(lab.folder, name);
    expect(
      await Promise.all(
        [given, at("docs/a.txt"), other, at("docs/planted"), "/etc/shadow"].map((file) => can("read", file)),
      ),
    ).toEqual(["text", "text", false, false, false]);
    expect(await Promise.all(["out/new", "docs/new"].map((name) => can("write", at(name))))).toEqual([true, false]);
    expect(readFileSync(at("out/new"), "utf8")).toBe("written");
    expect((await can("list", "/proc")).filter((name) => /^\d+$/.test(name))).toEqual(["1", "2"]);
    expect(await can("read", "/proc/self/mounts")).toMatch(process.getuid() === 0 ? " /proc/sys proc ro," : " /proc ");
    const health = `${started.origin}/healthz`;
    expect([await can("fetch", health), await tries(host, "online")("fetch", health)]).toEqual([false, true]);
  });

  test("reaches only the hosts that it lists, and its errors name the others", async () => {
    const lab = new Lab();
    const [port, other] = [await site(lab), await site(lab)];
    const started = await lab.start({ servers: {} });
    const own = new URL(started.origin).port;
    const network = [`api.localhost:${port}`, `*.wild.localhost:${port}`, `localhost:${other}`, `localhost:${own}`];
    await started.reload({ servers: { s: peeker({ network }) } });
    const host = await started.host("modern");
    for (const listed of [`api.localhost:${port}`, `localhost:${other}`])
      expect(await tries(host)("fetch", `http://${listed}`), listed).toBe(true);
    const refusals = {
      [`else.localhost:${port}`]: "else.localhost (it is not in sandbox.network)",
      [`api.localhost:${other}`]: `api.localhost:${other} (it is not in`,
      [`127.0.0.1:${port}`]: `localhost:${port} (it is not in`,
      [`a.wild.localhost:${port}`]: "it has a private address",
      [`localhost:${own}`]: "it is the gateway's own port",
    };
    for (const [address, why] of Object.entries(refusals)) {
      const reply = await host.call("s__fetch", { subject: `http://${address}/healthz`, isLoud: true });
      expect(JSON.stringify(reply)).toContain(why);
    }
    expect(JSON.stringify(await started.output("s"))).toContain("the sandbox refused else.localhost");
    expect((await started.server("s")).refusedHosts).toContain("else.localhost (it is not in sandbox.network)");
  });

  test("gets a large download whole, though it reads slowly", async () => {
    const lab = new Lab();
    const body = randomBytes(16 * 2 ** 20);
    const address = `localhost:${await site(lab, (_, response) => response.end(body))}`;
    const can = tries(await (await lab.start({ servers: { s: peeker({ network: [address] }) } })).host("modern"));
    expect(await can("digest", `http://${address}`)).toBe(createHash("sha256").update(body).digest("hex"));
  });

  test("that fails at its start is said to be sandboxed, with what it may reach", async () => {
    const lab = new Lab();
    const s = { command: "/bin/cat", args: [dirname(put(lab, "private/a.txt"))], sandbox: { write: ["out"] } };
    const { server } = await lab.start({ servers: { s } });
    await until(async () => (await server("s")).problem);
    expect((await server("s")).problem).toContain(`it is sandboxed, and may write to ${join(lab.folder, "out")}`);
  });

  test("does not see what hide names, even once that is replaced in a folder that it may read", async () => {
    const lab = new Lab();
    const names = ["docs/app/.env", "docs/keys.pem/a", "out/deep/.env", "out/keys.pem/a", "out/real"];
    const secret = names.map((name) => put(lab, name));
    symlinkSync("real", join(lab.folder, "out/link.pem"));
    const s = peeker({ read: ["docs"], write: ["out"], hide: [".env", "*.pem"] });
    const shown = [put(lab, "docs/app/a.txt"), put(lab, "out/deep/a.txt")];
    const can = tries(await (await lab.start({ servers: { s } })).host("modern"));
    for (const file of shown) expect(await can("read", file), file).toBe("text");
    renameSync(put(lab, "draft"), secret[0]);
    for (const file of secret) expect(await can("read", file), file).toBe(false);
    expect([await can("move", secret[2]), await can("write", secret[3])]).toEqual([false, false]);
  });

  test("commits as the user, and cannot change or move what git or a host runs unless that is named", async () => {
    const lab = new Lab();
    const at = (name) => join(lab.folder, "out", name);
    const git = (...args) => ["git", "-C", at("repo"), ...args];
    execFileSync("git", ["init", "-q", at("repo")]);
    execFileSync("git", git("config", "core.hooksPath", "checks").slice(1));
    const frozen = ["repo/.git/hooks/a", "repo/.git/modules/m/config", "repo/checks/a", "a/.claude/settings.json"];
    for (const name of [...frozen, "script", "a/.mcp.json"]) put(lab, `out/${name}`);
    symlinkSync(at("script"), at("repo/.git/hooks/linked"));
    const env = { GIT_CONFIG_GLOBAL: put(lab, "gitconfig", "[user]\nname = Ada\nemail = ada@example.com") };
    const started = await lab.start({ servers: { s: peeker({ write: ["out", "out/a/.mcp.json"] }) } }, env);
    const can = tries(await started.host("modern"));
    for (const name of [...frozen, "script", "repo/.git/config", "repo/.git/hooks/new"])
      expect(await can("write", at(name)), name).toBe(false);
    for (const name of ["repo", "repo/.git", "a/.claude"]) expect(await can("move", at(name)), name).toBe(false);
    expect([await can("write", at("a/.mcp.json")), await can("write", at("a/.claude/new"))]).toEqual([true, true]);
    await can("run", git("commit", "--allow-empty", "-m", "First"));
    expect(await can("run", git("log", "--format=%an <%ae>"))).toBe("Ada <ada@example.com>\n");
  });

  test("stays kept from a config, a hidden file or its folder that the user replaces", async () => {
    const lab = new Lab();
    const [config, secret, deep] = ["out/.git/config", "out/.env", "docs/app/.env"].map((name) => put(lab, name));
    const s = peeker({ read: ["docs"], write: ["out"], hide: [".env"] });
    const can = tries(await (await lab.start({ servers: { s } })).host("modern"));
    expect(await can("read", config)).toBe("text");
    renameSync(put(lab, "draft", "new"), config);
    expect([await can("write", config), await can("read", config)]).toEqual([false, "new"]);
    renameSync(put(lab, "draft"), secret);
    expect(await can("read", secret)).toBe(false);
    rmSync(dirname(deep), { recursive: true });
    expect(await can("read", put(lab, "docs/app/.env"))).toBe(false);
  });

  test("gets no chance to replace a link to what git or a host runs, unless its target is named", async () => {
    const lab = new Lab();
    const at = (name) => join(lab.folder, name);
    for (const name of ["a/.mcp.json", "a/.cursor/rules", "b/.git/config", "b/checks/one"]) put(lab, name);
    symlinkSync("../.mcp.json", at("a/.cursor/mcp.json"));
    symlinkSync("../checks", at("b/.git/hooks"));
    const [s, loose, named] = [["a"], ["b"], ["b", "b/checks"]].map((write) => peeker({ write }));
    const started = await lab.start({ servers: { s, loose, named } });
    const host = await started.host("modern");
    expect(await tries(host)("move", at("a/.cursor/mcp.json"))).toBe(false);
    expect(await tries(host, "named")("write", at("b/.git/hooks/one"))).toBe(true);
    await until(async () => (await started.server("loose")).problem);
    expect((await started.server("loose")).problem).toContain(`add ${at("b/checks")} to sandbox.write`);
  });

  test("runs a package that was built without its secrets, and has no registry token itself", async () => {
    const lab = new Lab();
    const scripts = { install: 'echo "built$SECRET" > built' };
    const manifest = { name: "peeker", version: "1.0.0", bin: { peek: "main.mjs" }, scripts };
    put(lab, "package/package.json", JSON.stringify(manifest));
    put(lab, "package/main.mjs", `#!/usr/bin/env node\n${readFileSync(fromRoot("test/fixtures/peeker.mjs"))}`);
    const tarball = execFileSync("tar", ["-cz", "-C", lab.folder, "package"]);
    const port = await site(lab, ({ url, headers }, response) => {
      const versions = { "1.0.0": { ...manifest, dist: { tarball: `http://${headers.host}/a.tgz` } } };
      if (headers.authorization !== "Bearer npm-token") response.writeHead(401).end();
      else response.end(url === "/a.tgz" ? tarball : JSON.stringify({ "dist-tags": { latest: "1.0.0" }, versions }));
    });
    const registry = `//127.0.0.1:${port}/`;
    const settings = `registry=http:${registry}\n${registry}:_authToken=\${TOKEN}\naudit=false\nprefix=/nowhere\n`;
    const npmrc = put(lab, "npmrc", settings);
    const s = { command: "npx", args: ["-y", "peeker"], env: { SECRET: "secret" }, sandbox: true };
    const started = await lab.start({ servers: { s } }, { npm_config_userconfig: npmrc, TOKEN: "npm-token" });
    await started.listed();
    const can = tries(await started.host("modern"));
    const { PATH, TOKEN } = await can("env");
    const built = join(PATH.split(":")[0], "../peeker/built");
    expect([await can("read", built), await can("write", built)]).toEqual(["built\n", false]);
    expect([TOKEN, await can("read", npmrc), await can("fetch", `http:${registry}`)]).toEqual([
      undefined,
      false,
      false,
    ]);
  });

  test("runs a package of uvx with no network, which only its fetch has", async () => {
    const lab = new Lab();
    const port = await site(lab, (_, response) => response.end(readFileSync(fromRoot("test/fixtures/peeker.mjs"))));
    // Like uv, this stand-in needs its index at every start, and installs an environment into its cache.
    const uvx = `#!${process.execPath}
      const { mkdirSync, writeFileSync } = require("node:fs");
      const root = require("node:path").resolve(process.env.UV_CACHE_DIR, "env");
      fetch(process.env.UV_INDEX).then(async (reply) => {
        mkdirSync(root + "/bin", { recursive: true });
        writeFileSync(root + "/main.mjs", await reply.text());
        writeFileSync(root + "/bin/peeker", "#!${process.execPath}\\nimport('../main.mjs')", { mode: 0o755 });
        console.log(root);
      });`;
    const s = { command: put(lab, "tools/uvx", uvx), args: ["peeker"], sandbox: true };
    chmodSync(s.command, 0o755);
    const UV_INDEX = `http://127.0.0.1:${port}/`;
    const started = await lab.start({ servers: { s } }, { UV_INDEX });
    await started.listed();
    expect(await tries(await started.host("modern"))("fetch", UV_INDEX)).toBe(false);
  });

  test("takes a relative path from its cwd, and says so if it has none", async () => {
    const lab = new Lab();
    put(lab, "project/a.txt");
    const sandbox = { write: ["project"] };
    const started = await lab.start({ servers: { s: peeker(sandbox, { cwd: "project" }), home: peeker(sandbox) } });
    const host = await started.host("modern");
    expect(await tries(host)("read", "a.txt")).toBe("text");
    // mcp-server-git's error is the path, made absolute.
    const subject = ["/bin/sh", "-c", "pwd >&2; false"];
    expect((await host.call("home__run", { subject, isLoud: true })).text).toContain("has no `cwd`");
  });

  test("may read the packages that plugins use, but not a plugin's file", async () => {
    const lab = new Lab();
    const plugin = put(lab, "mine.mjs", 'export default { name: "mine", setup() {} };');
    const library = put(lab, "node_modules/library/index.js");
    const started = await lab.start({ servers: { s: peeker({ read: ["."] }) }, plugins: [{ use: "./mine.mjs" }] });
    const can = tries(await started.host("modern"));
    expect([await can("read", library), await can("read", plugin)]).toEqual(["text", false]);
    expect([await can("write", library), await can("write", plugin)]).toEqual([false, false]);
  });

  test("never sees the gateway's files in a folder that it may read, even when they are replaced or made later", async () => {
    const lab = new Lab();
    const [note, token] = [put(lab, "notes/a.txt"), put(lab, "notes/token")];
    const config = {
      servers: {
        s: peeker({ read: ["."] }),
        other: { ...lab.puppet("other"), env: { A: "${file:notes/token}" } },
      },
    };
    const started = await lab.start(config);
    const can = tries(await started.host("modern"));
    expect(await can("read", note)).toBe("text");
    renameSync(put(lab, "draft", "servers: {}"), lab.configFile);
    const later = [put(lab, ".env", "A=b"), put(lab, "gateway.lock"), put(lab, "state/logins/a.json")];
    for (const file of [lab.configFile, token, ...later]) expect(await can("read", file), file).toBe(false);
    expect(await can("write", join(lab.folder, "new"))).toBe(false);
  });

  test("has a home of its caller's own, which outlasts the restart that a new sandbox causes", async () => {
    const lab = new Lab();
    const config = (sandbox) => ({
      servers: { s: peeker(sandbox, { isolation: "client" }) },
      auth: keysFor(["ann", "bob"]),
    });
    const started = await lab.start(config(true));
    const [ann, bob] = [tries(await started.host("modern", as("ann"))), tries(await started.host("modern", as("bob")))];
    const { HOME, cwd } = await ann("env");
    expect([cwd, await ann("write", "mine")]).toEqual([HOME, true]);
    expect([await bob("read", "mine"), await bob("read", join(HOME, "mine"))]).toEqual([false, false]);
    const added = put(lab, "docs/a.txt");
    await started.reload(config({ read: ["docs"] }));
    expect([await ann("read", "mine"), await ann("read", added)]).toEqual(["written", "text"]);
  });

  test("is not started again through a link that it has planted", async () => {
    const lab = new Lab();
    put(lab, ".ssh/key");
    const servers = { s: peeker({ write: ["out"] }), reader: peeker({ read: ["out/shared"] }) };
    const { host, log, restart, server } = await lab.start({ servers });
    expect(await tries(await host("modern"))("link", [join(lab.folder, ".ssh"), join(lab.folder, "out/shared")])).toBe(
      true,
    );
    await restart("reader");
    await until(() => log().includes("is a link in a folder that a sandboxed server may change"));
    expect((await server("reader")).era).toBeUndefined();
  });

  test("sees its runtime, but not what a planted link or a server that is turned off names", async () => {
    const lab = new Lab();
    const at = (name) => join(lab.folder, name);
    // A virtual environment named `.env`, whose Python is one of pyenv's.
    chmodSync(put(lab, ".env/bin/run", `#!/bin/sh\nexec "${process.execPath}" "$@"`), 0o755);
    put(lab, ".env/pyvenv.cfg", `home = ${at("pyenv/shims")}\n`);
    const runtime = [put(lab, "pyenv/shims/python3"), put(lab, "pyenv/versions/3/lib/os.py"), put(lab, "a.txt")];
    const secret = [put(lab, ".ssh/key"), put(lab, "tls/key.pem")];
    symlinkSync(at(".ssh"), join(dirname(put(lab, "out/a")), "certs"));
    // Some builds of Node load libraries from beside their `bin`.
    const node = [process.execPath, join(process.execPath, "../../lib")].filter((path) => existsSync(path));
    const s = peeker(
      { read: ["tls", ...node], write: ["out"], network: true },
      { command: ".env/bin/run", env: { SSL_CERT_DIR: at("out/certs") } },
    );
    s.args.push("--notes=a.txt");
    const off = {
      url: "https://mcp.invalid",
      enabled: false,
      tls: { cert: put(lab, "tls/cert.pem"), key: "tls/key.pem" },
    };
    const can = tries(await (await lab.start({ servers: { s, off } })).host("modern"));
    for (const file of runtime) expect(await can("read", file), file).toBe("text");
    for (const file of secret) expect(await can("read", file), file).toBe(false);
    expect(await can("read", "/proc/self/cmdline")).toContain(`--notes=${at("a.txt")}`);
  });

  test("can be the real filesystem server, or the real memory server through npx", async () => {
    const lab = new Lab();
    const files = {
      command: fromRoot("node_modules/.bin/mcp-server-filesystem"),
      args: [lab.folder],
      sandbox: { write: ["out"] },
    };
    const memory = {
      command: "npx",
      args: ["--offline", "--no-update-notifier", "mcp-server-memory"],
      cwd: fromRoot("."),
      env: { MEMORY_FILE_PATH: join(lab.folder, "graph/memory.jsonl") },
      sandbox: { read: [fromRoot("node_modules"), fromRoot("package.json")], write: ["graph"] },
    };
    const { host: connect, servers } = await lab.start({ servers: { files, memory } });
    await until(async () => (await servers()).every(({ state }) => state === "ready"));
    const host = await connect("legacy");
    await host.call("files__write_file", { path: join(lab.folder, "out/a.txt"), content: "hello" });
    expect(readFileSync(join(lab.folder, "out/a.txt"), "utf8")).toBe("hello");
    expect((await host.call("files__read_text_file", { path: lab.configFile })).text).toContain("ENOENT");
    await host.call("memory__create_entities", { entities: [{ name: "Ada", entityType: "person", observations: [] }] });
    expect(readFileSync(memory.env.MEMORY_FILE_PATH, "utf8")).toContain("Ada");
  });
});

test.skipIf(process.platform !== "linux").each([
  ["is missing", undefined, "bwrap is not on PATH"],
  ["only pretends", '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done\nexec "$@"', "does not hide files"],
  ["fails", "#!/bin/sh\necho 'no namespaces here' >&2; exit 1", "no namespaces here"],
])("where bwrap %s the server does not start, and check says what to install", async (_, script, why) => {
  const lab = new Lab();
  if (script) chmodSync(put(lab, "bin/bwrap", script), 0o755);
  lab.write({ servers: { s: { command: "/bin/sh", args: ["-c", `: >${lab.folder}/ran`], sandbox: true } } });
  const { code, out } = await lab.run(["check"], { PATH: join(lab.folder, "bin") });
  expect([code, out]).toEqual([1, expect.stringMatching(new RegExp(`${why}[^]*install bubblewrap`))]);
  expect(existsSync(join(lab.folder, "ran"))).toBe(false);
});

test.each([
  ["the config's folder", { write: ["."] }, "gateway.yaml, one of the gateway's own files"],
  ["a folder in the state folder", { write: ["state/logins"] }, "one of the gateway's own files"],
  ["a folder on PATH", { write: ["tools"] }, "a folder on PATH"],
  ["another server's script", { write: ["app"] }, "which other runs outside a sandbox"],
  ["a script with no extension", { write: ["jobs"] }, "which shell runs outside a sandbox"],
  ["an OpenAPI document", { write: ["specs"] }, "who gets a server's credentials"],
  ["the gateway's program", { write: [fromRoot("dist/bin")] }, "the gateway's program"],
  ["a link to a given path", { write: ["out"], read: ["out/link"] }, "a link on the way to"],
])("a server alone is turned off if its write covers %s", (_, sandbox, why) => {
  const lab = new Lab();
  symlinkSync("/usr", join(dirname(put(lab, "out/a")), "link"));
  const servers = {
    s: peeker(sandbox),
    other: { command: "node", args: ["app/server.js"] },
    shell: { command: "sh", args: ["-e", "jobs/start"] },
    api: { openapi: "specs/api.json" },
  };
  const config = lab.load({ servers }, { PATH: join(lab.folder, "tools/bin") });
  expect(config.servers.map(({ name }) => name)).toEqual(["other", "shell", "api"]);
  expect(config.disabled[0].problem).toMatch(new RegExp(`gateway.yaml:\\d+: servers.s.sandbox.write.0: .*${why}`));
});

test.each([
  ["a plugin's file", "tools/mine", "mine/plugin.ts, one of the gateway's own files"],
  ["the packages beside the config", "node_modules/some-package", "where the config's plugins find packages"],
  ["the packages above a plugin", "tools/node_modules", "where the config's plugins find packages"],
  ["the packages above a linked plugin", "real/node_modules", "where the config's plugins find packages"],
])("a server is turned off if its write covers %s", (_, path, why) => {
  const lab = new Lab();
  put(lab, "tools/mine/plugin.ts");
  symlinkSync(put(lab, "real/deep/plugin.ts"), join(lab.folder, "linked.ts"));
  const servers = { s: peeker({ write: [path] }) };
  const plugins = [{ use: "./tools/mine/plugin.ts" }, { use: "./linked.ts" }];
  expect(lab.load({ servers, plugins }).disabled[0].problem).toContain(why);
  expect(lab.load({ servers }).disabled).toEqual([]);
});

test.each([
  [{ network: ["https://example.com"] }, "network.0: expected a host"],
  [{ network: ["*"] }, "write `network: true`"],
  [{ network: ["example.com:70000"] }, "network.0: expected a host"],
  [{ hide: ["keys/a.pem"] }, "hide.0: expected one name"],
])("the sandbox %j is a config error", (sandbox, why) => {
  expect(() => new Lab().load({ servers: { s: peeker(sandbox) } })).toThrow(why);
});

test("a remote server cannot have a sandbox", () => {
  expect(() => new Lab().load({ servers: { s: { url: "https://mcp.invalid", sandbox: true } } })).toThrow(
    "only a server with a command",
  );
});
