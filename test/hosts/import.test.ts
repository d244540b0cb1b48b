import { lstatSync, statSync, symlinkSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Mover } from "./mover.ts";

const hostWith = (mcpServers) => ({ mcpServers });

describe("secrets", () => {
  test("in env and headers move to an owner-only .env, and the servers get them unchanged", () => {
    const lab = new Mover();
    const env = { TOKEN: "hush", DB: "pg://me:hush@db/x", KEY_FILE: "/etc/my/key", GH: `ghp_${"hush".repeat(5)}` };
    const local = { command: "run", env };
    const remote = { url: "https://r.test/mcp", headers: { Authorization: "Bearer hush-header" } };
    lab.import("host.json", hostWith({ local, remote }));

    expect(lab.read("gateway.yaml")).not.toContain("hush");
    expect(lab.read(".env")).not.toContain("/etc");
    expect(statSync(lab.path(".env")).mode & 0o777).toBe(0o600);
    expect(lab.launch("local")).toMatchObject(local);
    expect(lab.launch("remote")).toMatchObject(remote);
  });

  test("in arguments and URLs move too, and what surrounds them stays", () => {
    const lab = new Mover();
    const args = [
      ["--api-key", "hush-flag", "--token=hush-equals", "-e", "DB_PASSWORD=hush", "-u", "me:hush"],
      ["--header", "Authorization: Bearer hush-bridge", "--dsn", "pg://me:hush@db/x", "me:hush@tcp(db)/x"],
      ['{"apiKey":"hush-json","v":2}', "Server=db;Password=hush;Database=x", `ghp_${"hush".repeat(5)}`],
    ].flat();
    const plain = ["--auth", "oauth", "--key-name", "production", "--max-tokens", "4096", "--token-file", "/etc/a/t"];
    const servers = {
      local: { command: "run", args: [...args, ...plain] },
      remote: { url: "https://r.test/mcp?apiKey=hush%2Fquery&v=2" },
    };
    const report = lab.import("host.json", hostWith(servers));
    expect(lab.read("gateway.yaml") + JSON.stringify(report)).not.toContain("hush");
    expect(lab.servers.local.args.slice(args.length)).toEqual(plain);
    expect(lab.servers.local.args).toContain("pg://me:${LOCAL_PASSWORD}@db/x");
    expect(lab.servers.remote.url).toBe("https://r.test/mcp?apiKey=${REMOTE_API_KEY}&v=2");
    for (const name of ["local", "remote"]) expect(lab.launch(name)).toMatchObject(servers[name]);
    expect(lab.import("host.json", hostWith(servers))).toEqual({ local: "same", remote: "same" });
  });

  test("in a format that `redact` knows move, whatever their name", () => {
    const lab = new Mover();
    const a = { command: "run", args: [`hf_${"hush".repeat(8)}ab`], env: { HUB: `npm_${"hush".repeat(9)}` } };
    lab.import("host.json", hostWith({ a }));
    expect(lab.read("gateway.yaml")).not.toContain("hush");
    expect(lab.launch("a")).toMatchObject(a);
  });

  test("never take the name of a variable that a command gives", () => {
    const lab = new Mover();
    lab.write("variables:\n  A_TOKEN: { command: [vault] }\nservers:\n");
    lab.import("host.json", hostWith({ a: { command: "a", env: { TOKEN: "hush" } } }));
    expect(lab.servers.a.env).toEqual({ TOKEN: "${A_TOKEN_2}" });
  });

  test("and arguments keep a shell's nested default, from a host that fills in nothing", () => {
    const lab = new Mover();
    const a = { command: "sh", args: ["-c", "run ${PORT:-${FALLBACK}}"], env: { TOKEN: "hush${A:-${B}}" } };
    lab.import("claude_desktop_config.json", hostWith({ a }));
    expect(lab.read("gateway.yaml")).not.toContain("hush");
    expect(lab.launch("a", { PORT: "1", A: "2" })).toMatchObject(a);
  });

  test("survive any characters", () => {
    const lab = new Mover();
    const values = ["a b # c", "it's", `'"`, "back\\", "one\ntwo\\n", "$x ${Y}", " pad ", `#'"\``, "größe"];
    const env = Object.fromEntries(values.map((value, at) => [`SECRET_${at}`, value]));
    const report = lab.import("claude_desktop_config.json", hostWith({ a: { command: "a", env } }));
    expect(lab.launch("a").env).toEqual(env);
    expect(report.a).toContain("SECRET_4 stays in the config");
  });

  test("never take a name that means something else", () => {
    const lab = new Mover();
    lab.write("servers:\n  mine: { command: m, env: { K: '${A_B_KEY_2:-none}' } }\n");
    lab.put(".env", "# mine\nA_B_KEY=earlier");
    const servers = { "a-b": { command: "a", env: { KEY: "first" } }, "a.b": { command: "a", env: { KEY: "second" } } };
    const shell = { A_B_KEY_3: "from the shell" };
    lab.import("host.json", hostWith(servers), shell);
    const keys = ["a-b", "a.b", "mine"].map((name) => Object.values(lab.launch(name, shell).env)[0]);
    expect(keys).toEqual(["first", "second", "none"]);
    expect(lab.read(".env")).toMatch(/^# mine\nA_B_KEY=earlier\n/);
  });

  test("that mcp-remote fills in from its own env are left to it", () => {
    const lab = new Mover();
    const a = { command: "npx", args: ["mcp-remote", "--header", "X-Key:${AUTH}"], env: { AUTH: "hush-hush" } };
    lab.import(".cursor/mcp.json", hostWith({ a }));
    expect(lab.launch("a")).toMatchObject(a);
  });
});

describe("paths", () => {
  test("of an envFile may start from the home", () => {
    const mover = new Mover();
    mover.put("home.env", "MODE=quiet\n");
    mover.import("work/mcp.json", { mcpServers: { a: { command: "a", envFile: "~/home.env" } } });
    expect(mover.launch("a").env).toEqual({ MODE: "quiet" });
  });

  test("of a project's file keep their meaning, and its envFile is carried over", () => {
    const lab = new Mover();
    lab.put("shop/local.env", "PLACE=hush\nMODE=file\n");
    const args = ["index.js", "${workspaceFolder}/data", "${userHome}${/}${workspaceFolderBasename}"];
    const a = { command: "node", args, envFile: "${workspaceFolder}/local.env", env: { MODE: "own" } };
    lab.import("shop/.vscode/mcp.json", { servers: { a } });
    expect(lab.launch("a")).toMatchObject({
      cwd: lab.path("shop"),
      args: ["index.js", lab.path("shop/data"), lab.path("shop")],
      env: { PLACE: "hush", MODE: "own" },
    });
    expect(lab.read("gateway.yaml")).not.toContain("hush");
  });

  test("in the user's own file follow the project, as its host's did", () => {
    const lab = new Mover();
    lab.import(".cursor/mcp.json", hostWith({ a: { command: "a", args: ["${workspaceFolder}"] } }));
    lab.import(".codex/config.toml", '[mcp_servers]\nb.command = "b"\nc = { command = "c", cwd = "./tools" }\n');
    const launch = (name) => lab.launch(name, { SWITCHBOARD_WORKSPACE: "/srv/shop" });
    expect([launch("a").args, launch("b").cwd, launch("c").cwd]).toEqual([
      ["/srv/shop"],
      "/srv/shop",
      "/srv/shop/tools",
    ]);
  });

  test("to the gateway's own .env give a server none of the others' secrets", () => {
    const lab = new Mover();
    lab.put(".env", "OWN=1\n");
    const servers = { a: { command: "a", envFile: ".env" }, b: { command: "b", env: { KEY: "hush" } } };
    lab.import(".vscode/mcp.json", { servers });
    expect(lab.import(".vscode/mcp.json", { servers })).toEqual({ a: "same", b: "same" });
    expect(lab.launch("a").env).toEqual({ OWN: "1" });
  });
});

describe("the config", () => {
  const one = hostWith({ a: { command: "a", env: { KEY: "hush" } } });

  test.each([
    "# top\nservers:\n    mine:   # why\n        command: m\n        args: [ 0755,1.10 ]\n    # later: {}\n\n# ports\nlisten: {port: 1}\n",
    "servers:\r\n  mine: { command: m } # no last newline",
    "servers: # none yet\nlog: { level: warn }\n",
    "servers: {} # none yet\n",
    "servers: ~\n",
    "# only a comment\n",
    "---\nmcpServers:\n  mine: &m { command: m }\n  too: *m\n...\n",
    '{\n  "mcpServers": {\n    "mine": { "command": "m" }\n  }\n}\n',
    '{ "servers": {} }',
  ])("keeps all that was written in %j", (text) => {
    const lab = new Mover();
    lab.write(text);
    lab.import("host.json", one);
    expect(lab.launch("a")).toMatchObject({ command: "a", env: { KEY: "hush" } });
    const result = lab.read("gateway.yaml");
    for (const line of text.split(/\r?\n|\{\}|~/)) expect(result).toContain(line.trim());
    if (text.includes("\r")) expect(result).not.toMatch(/[^\r]\n/);
  });

  test("is unchanged by a second run, and by a server of the same name that differs", () => {
    const lab = new Mover();
    lab.import("host.json", one);
    const files = () => [lab.read("gateway.yaml"), lab.read(".env")];
    const before = files();
    expect(lab.import("host.json", one)).toEqual({ a: "same" });
    const report = lab.import("other.json", hostWith({ a: { command: "a", env: { KEY: "other" } } }));
    expect(report.a).toMatch(/^differs.*another env/);
    expect(files()).toEqual(before);
  });

  test("gets neither the gateway itself nor an entry that would not load", () => {
    const lab = new Mover();
    const report = lab.import(
      "host.json",
      hostWith({
        hub: { command: "npx", args: ["-y", "mcp-switchboard@1", "stdio"] },
        web: { url: "http://localhost:7447/mcp/work" },
        bad: { url: "example.test/mcp" },
        odd: { command: "x", env: ["A"] },
        alike: { command: "node", args: ["/srv/other/dist/bin/main.js", "stdio"] },
        good: { url: "http://localhost:7448/mcp" },
      }),
    );
    expect(Object.keys(lab.servers)).toEqual(["alike", "good"]);
    const causes = { hub: "gateway itself", web: "gateway itself", bad: "url: expected", odd: "env must" };
    for (const [name, cause] of Object.entries(causes)) expect(report[name]).toContain(cause);
  });

  test("is written through a symlink, and not at all if it has a mistake", () => {
    const lab = new Mover();
    symlinkSync(lab.put("dotfiles/g.yaml", "servers:\n  mine: { comand: m }\n"), lab.configFile);
    expect(() => lab.import("host.json", one)).toThrow(/gateway.yaml:2.*did you mean command/);
    expect(lab.read(".env")).toBeUndefined();

    lab.put("dotfiles/g.yaml", "servers:\n");
    lab.import("host.json", one);
    expect(lstatSync(lab.configFile).isSymbolicLink()).toBe(true);
    expect(lab.read("dotfiles/g.yaml")).toContain("command: a");
  });
});
