import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { inheritedEnv } from "../../src/config/child-env.ts";
import { loadConfig, reloadConfig } from "../../src/config/load.ts";
import { BUNDLED_CONFIG } from "../../src/lib/paths.ts";
import { Lab } from "../fixtures/lab.ts";

const load = (text, env) => new Lab().load(text, env);
/** A config whose server `a` has a command on line 3, and these lines from line 4 on. */
const entry = (...lines) => `servers:\n  a:\n    command: node\n${lines.map((line) => `    ${line}\n`).join("")}`;
const server = (...lines) => load(entry(...lines)).servers[0];
const pasted = (fields) => load({ mcpServers: { a: fields } });

describe("settings", () => {
  test("only servers is required", () => {
    expect(load(entry())).toMatchObject({
      listen: { host: "127.0.0.1", port: 7447 },
      limits: { requestSize: 32 * 2 ** 20, nameLength: 64 },
      servers: [{ name: "a", prefix: "a", timeout: 60_000 }],
      warnings: [],
    });
    expect(load("servers:\n  # none yet\n").servers).toEqual([]);
  });

  test("the bundled config needs no key and caches both its servers", () => {
    const { servers, warnings } = loadConfig(BUNDLED_CONFIG, {});
    expect(servers.map(({ name, cache }) => `${name} ${cache.ttl > 0}`)).toEqual(["weather true", "search true"]);
    expect(warnings).toEqual([]);
  });

  test("durations and cache rules are read in each spelling", () => {
    const tools = "tools: { x: { cache: { ttl: 500ms, shared: true, staleIfError: 1h } }, env: { cache: false } }";
    expect(server("timeout: 1.5s", "cache: 10m", tools)).toMatchObject({
      timeout: 1500,
      cache: { ttl: 600_000, shared: false, staleIfError: 0 },
      tools: { x: { cache: { ttl: 500, shared: true, staleIfError: 3_600_000 } }, env: { cache: false } },
    });
  });

  test("numbers and booleans reach a program as they were written", () => {
    const { launch } = server("args: [--port, 080, 1e3, true]", "env: { V: 1.10, ID: 12345678901234567890, D: True }");
    expect(launch.args).toEqual(["--port", "080", "1e3", "true"]);
    expect(launch.env).toEqual({ V: "1.10", ID: "12345678901234567890", D: "True" });
  });

  test("anchors and merge keys share settings between servers", () => {
    const anchors = "x-env: &env { V: 1.10, D: true }\nx-base: &base { deny: [rm], args: [1, false] }\n";
    expect(load(anchors + entry("<<: *base", "env: *env")).servers[0]).toMatchObject({
      deny: ["rm"],
      launch: { args: ["1", "false"], env: { V: "1.10", D: "true" } },
    });
  });

  test("relative paths start from the config's folder", () => {
    const lab = new Lab();
    const { servers } = lab.load(
      `${entry("roots: [./notes]")}  b: { command: x, cwd: sub }\n  c: { command: x, cwd: ~/x }`,
    );
    expect(servers.map(({ launch }) => launch.cwd)).toEqual([
      lab.folder,
      join(lab.folder, "sub"),
      join(homedir(), "x"),
    ]);
    expect(servers[0].roots).toEqual([pathToFileURL(join(lab.folder, "notes")).href]);
  });

  test("a clone's own gateway.yaml, once named, has its own folder wherever the gateway starts", () => {
    const lab = new Lab();
    const cwd = vi.spyOn(process, "cwd").mockReturnValue(lab.folder);
    lab.defer(() => cwd.mockRestore());
    const named = loadConfig(BUNDLED_CONFIG, {});
    expect(named.folder).toBe(dirname(BUNDLED_CONFIG));
    expect(reloadConfig({ ...named, folder: lab.folder }).folder).toBe(lab.folder);
  });
});

describe("variables", () => {
  test("expand inside strings after parsing, so a value cannot add keys or variables", () => {
    const args = [
      "<${A}>",
      "${env:A}",
      "${NO:-a:-b}",
      "${EMPTY:-d}",
      "${NO:-}",
      "${NO:-${B}}",
      '${NO:-{"a":1}}',
      "$${A}",
      "$A",
    ];
    const A = '"]\nenabled: false # ${B} $&';
    const { launch } = load(entry(`args: ${JSON.stringify(args)}`), { A, B: "b", EMPTY: "" }).servers[0];
    expect(launch.args).toEqual([`<${A}>`, A, "a:-b", "d", "", "b", '{"a":1}', "${A}", "$A"]);
  });

  test("can stand for numbers and booleans", () => {
    const text = `${entry("cache: ${OFF}", "prefix: ${OFF}")}  b:\n    command: x\n    enabled: \${OFF}\nlisten:\n  port: \${PORT}`;
    expect(load(text, { OFF: "false", PORT: "81" })).toMatchObject({
      servers: [{ cache: false, prefix: "" }],
      listen: { port: 81 },
    });
  });

  test.each([undefined, ""])("one that is %j disables only the server that uses it", (TOKEN) => {
    const config = load(`${entry()}  b:\n    url: \${TOKEN}\nprofiles: { p: { servers: [b] } }`, { TOKEN });
    expect(config.servers.map(({ name }) => name)).toEqual(["a"]);
    expect(config.disabled).toEqual([
      { name: "b", problem: `TOKEN is not set (${config.file}:5)`, reason: "variable_unset" },
    ]);
  });

  test("one that a key or a command lacks does not disable a server of that name", () => {
    const servers = "servers: { keys: { command: x }, vault: { command: x } }";
    const others = 'auth: { keys: { ann: { key: "${NO}" } } }\nvariables: { vault: { command: [x, "${NO}"] } }';
    expect(load(`${servers}\n${others}`).disabled).toEqual([]);
  });

  test("a server that is turned off may lack its variables", () => {
    expect(load(entry("enabled: false", "cwd: ${NO}")).disabled).toEqual([{ name: "a", reason: "variable_unset" }]);
  });

  test(".env is read as editors save it, and the environment wins over it", () => {
    const lab = new Lab();
    lab.write('\ufeffA=one\r\n# note\r\nexport B = "two # words" # why\r\n\r\nC=file\r\nD=a=b', ".env");
    lab.write("from a file\n", "token");
    const config = lab.load(entry('args: ["${A}", "${B}", "${C}", "${D}", "${file:token}"]'), { C: "process" });
    expect(config.servers[0].launch.args).toEqual(["one", "two # words", "process", "a=b", "from a file"]);
    expect(process.env.B).toBeUndefined();
  });

  test("a file's path may start from the home", () => {
    const [lab, home] = [new Lab(), new Lab()];
    vi.stubEnv("HOME", home.folder);
    home.write("from home\n", "token");
    expect(lab.load(entry('args: ["${file:~/token}"]')).servers[0].launch.args).toEqual(["from home"]);
  });

  test("a folder called .env is passed over", () => {
    const lab = new Lab();
    mkdirSync(join(lab.folder, ".env"));
    expect(lab.load(entry()).servers).toHaveLength(1);
  });

  test("a child gets the basics and proxy settings, and a builtin also its own variables", () => {
    const env = { https_proxy: "http://example.test", OPENAI_API_KEY: "o", SERPER_API_KEY: "s", WTTR_URL: "w" };
    const config = load(`${entry()}  w: { builtin: weather }\n  s: { builtin: search }`, env);
    expect(Object.keys(inheritedEnv(config.env))).toEqual(["HOME", "PATH", "https_proxy"]);
    expect(config.servers.map(({ launch }) => launch.env)).toEqual([{}, { WTTR_URL: "w" }, { SERPER_API_KEY: "s" }]);
  });
});

describe("pasted entries", () => {
  const url = "https://example.test/mcp";

  test.each([
    [{ type: "stdio", command: "x", disabled: false }, { launch: { command: "x" } }],
    [
      { type: "local", command: ["x", "-y"], environment: { A: 1 } },
      { launch: { command: "x", args: ["-y"], env: { A: "1" } } },
    ],
    [{ type: "streamable-http", url, env: {} }, { launch: { url, transport: "http" } }],
    [{ transportType: "sse", serverUrl: url }, { launch: { url, transport: "sse" } }],
    [{ type: "http", transport: "sse", url }, { launch: { transport: "sse" } }],
    [
      { httpUrl: url, includeTools: ["a"], excludeTools: ["b"] },
      { allow: ["a"], deny: ["b"] },
    ],
    [{ url, disabledTools: ["b"] }, { deny: ["b"] }],
    [{ url, tools: ["a"] }, { allow: ["a"] }],
  ])("%j is understood", (fields, expected) => {
    expect(pasted(fields)).toMatchObject({ servers: [expected], warnings: [] });
  });

  test.each([
    ["autoApprove", []],
    ["timeout", 60],
    ["timeout", 1.5],
    ["type", "carrier-pigeon"],
    ["headers", { A: "b" }],
  ])("%s: %j is ignored with a warning at its line", (key, value) => {
    const { servers, warnings, file } = pasted({ command: "x", [key]: value });
    expect(servers[0].timeout).toBe(60_000);
    expect(warnings).toEqual([expect.stringContaining(`${file}:5: servers.a.${key}: ignored`)]);
  });

  test("a variable without braces is pointed out", () => {
    expect(pasted({ command: "x", env: { K: "$KEY" } }).warnings[0]).toContain("write a variable as ${NAME}");
  });

  test("a host's whole file works, indented with tabs", () => {
    const config = load(JSON.stringify({ inputs: [], servers: { a: { command: "x" } } }, null, "\t"));
    expect(config).toMatchObject({ servers: [{ name: "a" }], warnings: [expect.stringContaining("inputs: ignored")] });
  });

  test("JSON may be pasted under servers, or beside it as mcpServers", () => {
    const text = `${entry()}  "b": {\n    "command": "x"\n  }\n"mcpServers": {\n  "c": {\n    "command": "x",\n  }\n}\n`;
    expect(load(text).servers.map(({ name }) => name)).toEqual(["a", "b", "c"]);
  });
});

test.each([
  ["a byte-order mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["CR alone", (text) => text.replaceAll("\n", "\r")],
  ["document markers", (text) => `---\n${text}...\n`],
  ["trailing spaces and no last line break", (text) => text.replaceAll("\n", " \t\n").trimEnd()],
  ["every line indented", (text) => text.replace(/^/gm, "  ")],
  ["keys whose values are commented out", (text) => `${text}    tools:\n      # x: {}\nlisten:\nprofiles:\n`],
])("a file with %s reads like a clean one", (_, save) => {
  const lab = new Lab();
  const text = entry("args: [café, 1.10]", "deny:", "  - move_*", "env:", "  N: 5");
  // The digest is that of the file's bytes.
  expect(lab.load(save(text))).toEqual({ ...lab.load(text), digest: expect.any(String) });
});

describe("a mistake", () => {
  test.each([
    [entry("alow: [x]"), ":4: servers.a.alow: unknown key; did you mean allow?"],
    [entry("Deny: [x]"), ":4: servers.a.Deny: unknown key; did you mean deny?"],
    ["mcpServers:\n  a:\n    comand: x", ":3: servers.a.comand: unknown key; did you mean command?"],
    ["\n\nserver: {}", ":3: server: unknown key; did you mean servers?"],
    ["mcpservers: {}", ":1: mcpservers: unknown key; did you mean mcpServers?"],
    [entry("disbled: true"), ":4: servers.a.disbled: unknown key; did you mean disabled?"],
    [
      entry("tools:", "  x:", "    cache:", "      ttl: 1m", "      shred: true"),
      ":8: servers.a.tools.x.cache.shred: unknown key; did you mean shared?",
    ],
    [`${entry()}profiles:\n  p:\n    readonly: true`, ":6: profiles.p.readonly: unknown key; did you mean readOnly?"],
    [
      `${entry()}auth:\n  keys:\n    k: { key: s, profil: p }`,
      ":6: auth.keys.k.profil: unknown key; did you mean profile?",
    ],
    [entry("timeout: soon"), ":4: servers.a.timeout: expected a duration"],
    [entry("timeout: 999d"), ":4: servers.a.timeout: expected between"],
    [entry("cache: true"), ":4: servers.a.cache: expected a duration"],
    [entry("enabled: maybe"), ":4: servers.a.enabled: expected true or false"],
    [entry("args: -y pkg"), ":4: servers.a.args: expected a list"],
    [entry("args:", "  - ok", "  - { a: b }"), ":6: servers.a.args.1: expected text"],
    [entry("url: http://example.test"), ":2: servers.a: has both command and url"],
    ['servers:\n  a:\n    command: ""', ":3: servers.a.command: is empty"],
    ["servers:\n  a:\n", ":2: servers.a: needs one of command, url or builtin"],
    ["servers:\n  a:\n    url: localhost:3000", ":3: servers.a.url: expected a URL"],
    ["servers:\n  - command: x", ":1: servers: expected a map of servers by name"],
    [`${entry()}listen: { port: 70000 }`, ":4: listen.port: expected a whole number from 0 to 65535"],
    [`${entry()}  a: { command: x }`, ":4: a is given twice"],
    [`${entry()}mcpServers:\n  a: { command: x }`, ":5: servers.a: is in both"],
    [entry("deny: [*_all]"), ":4: there is no such anchor; put a value that starts with * or ! in quotes"],
    [entry("env:", "  PASSWORD: !hunter2"), ":5: put a value that starts with * or ! in quotes"],
    [entry("args: [${A}]"), 'put a variable in quotes: "${NAME}"'],
    [`${entry()}---\nauth: {}`, ":4: a second YAML document"],
    ["servers:\n\ta: {}", ":2: Tabs are not allowed"],
    ["", ":1: expected a map with the key servers"],
  ])("in %j is reported as %s", (text, message) => {
    const lab = new Lab();
    lab.write(text);
    expect(() => lab.load()).toThrow(message.startsWith(":") ? lab.configFile + message : message);
  });

  test("in the file's name is reported", () => {
    expect(() => new Lab().load()).toThrow(/gateway\.yaml: there is no such file$/);
  });

  test.each([
    ["    allow:\n      # - read_*", "servers.a.allow: is empty"],
    ["    sandbox:\n      # network: true", "servers.a.sandbox: expected true, or"],
    ['    allow: ["${NO:-}"]', "servers.a.allow.0"],
    ["    deny: [a]\n    disabledTools: [b]", "disabledTools"],
    ["    deny: [a]\n    deny: [b]", "deny is given twice"],
    ["    deny: read_*, write_*", "servers.a.deny.0: is one glob"],
    ["deny: [a]", "deny: unknown key"],
    ["profiles: { p: { allow: } }", "profiles.p.allow: is empty"],
    ["profiles: { p: { servers: } }", "profiles.p.servers: is empty"],
    ["profiles: { p: { readOnly: yes } }", "expected true or false"],
    ['profiles: { p: { deny: ["${NO}"] } }', "NO is not set"],
    ['profiles: { p: { deny: ["${constructor}"] } }', "constructor is not set"],
    ["profiles: { p: { servers: [b] } }", "there is no server b"],
    ['auth: { keys: { k: { key: "${NO:-}" } } }', "auth.keys.k.key"],
    ["auth: { keys: { k: { key: $KEY } } }", "write a variable as ${NAME}"],
    ["auth: { keys: { k: { key: s, profile: } } }", "auth.keys.k.profile: is empty"],
    ["auth: { keys: { k: { key: s, profile: p } } }", "there is no profile p"],
    ["auth: { keys: { k: { key: s }, l: { key: s } } }", "has the same key as k"],
  ])("that would widen access is refused: %j", (lines, message) => {
    expect(() => load(entry() + lines)).toThrow(message);
  });

  test.each(["true", "yes", "1", '"${OFF}"'])("in disabled: %s does not leave the server on", (value) => {
    expect(load(entry(`disabled: ${value}`), { OFF: "true" }).servers).toEqual([]);
  });

  test("that empties auth or allow lets nobody and nothing through", () => {
    const config = load(`${entry("allow: []")}auth:\n  # keys: {}\n`);
    expect([config.auth.keys, config.servers[0].allow]).toEqual([{}, []]);
  });
});
