import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { findHost } from "../../src/hosts/hosts.ts";
import { Mover } from "../hosts/mover.ts";

const json = (lab, name) => JSON.parse(lab.read(name));

test("a server that two hosts have is imported once, with what either forbids", async () => {
  const lab = new Mover();
  lab.write("servers:\n");
  const mcpServers = { a: { command: "a" } };
  lab.put(findHost("claude-desktop", lab.env).file, { mcpServers });
  lab.put(".claude.json", { mcpServers });
  lab.put(".claude/settings.json", { permissions: { deny: ["mcp__a__wipe"] } });
  expect((await lab.run(["import"])).out).toMatch(/added +a[\s\S]*same +a/);
  expect(lab.servers).toEqual({
    a: { command: "a", inheritEnv: ["*"], cwd: "${workspaceFolder}", deny: ["wipe"], timeout: "30m" },
  });
  expect((await lab.run(["connect", "claude-desktop", "--replace"])).out).toMatch(/remove +a/);
});

test("a running gateway that refuses the key is not connected, and under --url a project's server stays", async () => {
  const lab = new Mover();
  const key = "k".repeat(32);
  const { url } = await lab.start({ servers: {}, auth: { keys: { me: { key } } } });
  const shop = { mcpServers: { db: { command: "db" } } };
  lab.discover(".claude.json", { mcpServers: { a: { command: "a" } }, projects: { "/srv/shop": shop } });
  const before = lab.read(".claude.json");
  const connect = (SWITCHBOARD_KEY) =>
    lab.run(["connect", "claude-code", "--url", url, "--replace"], { SWITCHBOARD_KEY });

  expect(await connect("wrong")).toMatchObject({ code: 1, out: "", err: expect.stringContaining("refuses the key") });
  const stray = await lab.run(["connect", "claude-code", "--url", url, "--profile", "none"], { SWITCHBOARD_KEY: key });
  expect(stray).toMatchObject({ code: 1, err: expect.stringContaining("not connected") });
  expect(lab.read(".claude.json")).toBe(before);
  expect((await connect(key)).out).toMatch(
    /keep +a: it needs the project.*\n +keep +db: it needs the project[\s\S]*Connected/,
  );
});

test("Ctrl-C while connect tries the gateway leaves the host's config as it was", async () => {
  const lab = new Mover();
  const silent = createServer((socket) => socket.resume().on("error", () => {}));
  await once(silent.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => void silent.close());
  lab.put(".claude.json", "{}");
  const connect = lab.cli(["connect", "claude-code", "--url", `http://127.0.0.1:${silent.address().port}/mcp`]);
  await once(silent, "connection");
  connect.kill("SIGINT");
  expect(await connect.closed).toEqual([130, null]);
  expect([connect.out, lab.read(".claude.json")]).toEqual(["", "{}"]);
});

test("a host that would not start the gateway keeps its servers, and is not called connected", async () => {
  const lab = new Mover();
  lab.discover(".gemini/settings.json", { mcpServers: { a: { command: "a" } }, mcp: { allowed: ["a"] } });
  const { code, out } = await lab.run(["connect", "gemini", "--replace"]);
  expect([code, out.includes("Connected"), out.includes("mcp.allowed")]).toEqual([1, false, true]);
  expect(Object.keys(json(lab, ".gemini/settings.json").mcpServers)).toEqual(["a", "switchboard"]);
});

test("--replace keeps what the gateway cannot, and is refused while the gateway offers a denied tool", async () => {
  const lab = new Mover();
  lab.write(
    "servers:\n  b: { command: b, cwd: '${workspaceFolder}' }\n  c: { command: c, cwd: '${workspaceFolder}' }\n",
  );
  lab.put(".claude/settings.json", { permissions: { deny: ["mcp__b__wipe"], ask: ["mcp__c"] } });
  const [a, b, c] = ["a", "b", "c"].map((command) => ({ command }));
  const projects = { "/srv/shop": { disabledMcpServers: ["a"] } };
  lab.discover(".claude.json", { mcpServers: { a }, projects });
  lab.put(".claude.json", { mcpServers: { a, b, c }, projects });
  const refusal = await lab.run(["connect", "claude-code", "--replace"]);
  expect(refusal).toMatchObject({ code: 1, err: expect.stringContaining('b: give it `deny: ["wipe"]`') });
  lab.write(lab.read("gateway.yaml").replace("command: b,", "command: b, deny: [wipe],"));
  const { out } = await lab.run(["connect", "claude-code", "--replace"]);
  expect(out).toMatch(/keep +a: \/srv\/shop turns it off.*\n +remove +b\n +keep +c: .*rules/);
  expect(out).toContain("the gateway's c allows what this host forbids");
});

test("--project writes the project's file, which passes on the workspace, and can be undone", async () => {
  const lab = new Mover();
  const before = { servers: { a: { command: "a" } } };
  lab.import(".vscode/mcp.json", before);
  await lab.run(["connect", "vscode", "--project", "--replace"]);
  const { switchboard, ...left } = json(lab, ".vscode/mcp.json").servers;
  expect([left, switchboard.args.slice(-2)]).toEqual([{}, ["--workspace", "${workspaceFolder}"]]);
  await lab.run(["disconnect", "vscode", "--project"]);
  expect(json(lab, ".vscode/mcp.json")).toEqual(before);
  expect(() => findHost("cline", lab.env, lab.folder)).toThrow("no config in a project");
  expect(() => findHost("cursor", lab.env, lab.folder)).toThrow("applies in every project");
});

test("what was set aside comes back after the host's file has moved", async () => {
  const lab = new Mover();
  const before = { mcpServers: { a: { command: "a" } } };
  lab.discover(".gemini/settings.json", before);
  expect((await lab.run(["connect", "gemini", "--replace"])).out).toMatch(/remove +a/);
  await lab.run(["disconnect", "gemini"], { GEMINI_CLI_HOME: lab.path("elsewhere") });
  expect(json(lab, ".gemini/settings.json")).toEqual(before);
});
