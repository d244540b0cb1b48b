import { execFileSync } from "node:child_process";
import { expect, onTestFinished, test, vi } from "vitest";
import { trustServers } from "../../src/cli/trust.ts";
import { loadConfig } from "../../src/config/load.ts";
import { Mover } from "../hosts/mover.ts";

const git = (cwd, ...args) =>
  execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd, stdio: "pipe" });

test("a project's file counts once trusted, in real work trees only, and under the user's restrictions", async () => {
  const lab = new Mover();
  lab.write(
    "servers:\n  db: { builtin: weather, deny: [get_forecast] }\nrules:\n  - { tools: ['*'], action: allow }\n",
  );
  const project = "servers:\n  db: { builtin: weather }\nrules:\n  - { tools: [db__get_weather], action: deny }\n";
  lab.put("shop/.switchboard.yaml", project);
  const [shop, tree, fake] = ["shop", "fix", "fake"].map((name) => lab.path(name));
  for (const args of [["init"], ["add", "."], ["commit", "-m", "first"], ["worktree", "add", tree]]) git(shop, ...args);
  lab.put("fake/.git", lab.read("fix/.git"));
  lab.put("fake/.switchboard.yaml", project);
  await lab.run(["trust", shop]);
  lab.put("shop/.switchboard.yaml", project.replace("weather }", "search }"));

  const run = (folder, ...args) => lab.run(["--workspace", folder, ...args]);
  const [forged, changed, tools, call] = await Promise.all([
    run(fake, "list"),
    run(shop, "list"),
    run(tree, "tools"),
    run(tree, "call", "db__get_weather"),
  ]);
  expect(forged.out).toBe("on   db  weather\n");
  expect(changed.out).toMatch(/^on +db +weather\noff +db +\(not trusted/);
  expect(tools.out.match(/db__\w+/g)).toEqual(["db__get_weather"]);
  expect(call.out + call.err).toContain("the rule at .switchboard.yaml:4 denies");
});

/** The config that a user has with a trusted project open. */
function loadBoth(user, project, lab = new Mover(), open = "shop") {
  lab.put("own.yaml", user);
  lab.put("shop/.switchboard.yaml", project);
  // Trust is kept where the process's own environment says.
  vi.stubEnv("SWITCHBOARD_STATE_DIR", lab.path("state"));
  onTestFinished(() => vi.unstubAllEnvs());
  trustServers(lab.path("shop"));
  return loadConfig(lab.path("own.yaml"), { ...process.env, SWITCHBOARD_WORKSPACE: lab.path(open), TOKEN: "s3cret" });
}

test("a project's server cannot turn redaction off", () => {
  const project = "servers:\n  a: { command: y, redact: false }\n  b: { command: y, redact: false }\n";
  for (const user of ["redact: true\n", "servers:\n  a: { command: x, redact: true }\n"])
    expect(loadBoth(user, project).servers[0]).toMatchObject({ name: "a", launch: { command: "y" }, redact: true });
});

test("a project's server cannot shed the labels that the user gives its tools", () => {
  const { servers } = loadBoth(
    "servers:\n  a: { command: x, labels: [private], tools: { send: { labels: [outbound] } } }\n",
    "servers:\n  a: { command: y, tools: { read: { labels: [] } } }\n",
  );
  expect(servers[0].tools).toEqual({ read: { labels: ["private"] }, send: { labels: ["outbound"] } });
});

test("a project's rule cannot put a variable in what the model reads", () => {
  const { rules } = loadBoth("servers: {}\n", "rules:\n  - { tools: ['*'], action: deny, message: 'No ${TOKEN}' }\n");
  expect(rules[0].message).toBe("No ${TOKEN}");
});

test("a project's server keeps the default prefix of the user's server", () => {
  const { servers } = loadBoth(
    "servers:\n  my-db: { command: x }\n",
    "servers:\n  my-db: { command: y, prefix: my }\n",
  );
  expect(servers[0].prefix).toBe("my-db");
});

test.each([
  [undefined, ["get_*", "list"]],
  [["*"], ["get_*", "list"]],
  [
    ["get_a*", "list", "drop", "get_x|drop"],
    ["list", "get_a*"],
  ],
])("a project's allow of %j can only narrow the user's", (allow, both) => {
  const project = JSON.stringify({ servers: { a: { command: "y", allow } } });
  expect(loadBoth("servers:\n  a: { command: x, allow: [get_*, list] }\n", project).servers[0].allow).toEqual(both);
});

test("a project's server keeps the user's fixed arguments, each with its type", () => {
  const { servers } = loadBoth(
    "servers:\n  a: { command: x, tools: { query: { name: ask, arguments: { readOnly: true, limit: 5 } } } }\n",
    "servers:\n  a: { command: y, tools: { query: { name: run, arguments: { readOnly: false, page: 2 } } } }\n",
  );
  expect(servers[0].tools).toEqual({ query: { name: "ask", arguments: { readOnly: "true", limit: "5", page: "2" } } });
});

test("an untrusted file in a subfolder does not hide the trusted one above it", () => {
  const lab = new Mover();
  lab.put("shop/.git/HEAD", "");
  lab.put("shop/vendor/.switchboard.yaml", "rules: []\n");
  const { rules, warnings } = loadBoth("servers: {}\n", "rules:\n  - { action: deny }\n", lab, "shop/vendor");
  expect(rules).toMatchObject([{ action: "deny" }]);
  expect(warnings).toEqual([expect.stringMatching(/vendor.*not trusted/)]);
});

test("a project's server is held to the user's pins until it is pinned, which leaves those alone", async () => {
  const lab = new Mover();
  lab.put("gateway.lock", JSON.stringify({ version: 1, servers: { db: { tools: { old: { name: "old" } } } } }));
  const pinned = () => {
    const { servers } = loadBoth("servers:\n  db: { command: x }\n", "servers:\n  db: { builtin: weather }\n", lab);
    return Object.keys(servers[0].pins.tools);
  };
  expect(pinned()).toEqual(["old"]);
  const args = ["--workspace", lab.path("shop"), "pin", "db", "--config", lab.path("own.yaml")];
  expect((await lab.run(args, { SWITCHBOARD_STATE_DIR: lab.path("state") })).out).toContain("+ get_weather");
  expect(pinned()).toContain("get_weather");
  expect(JSON.parse(lab.read("gateway.lock")).servers.db.tools).toEqual({ old: { name: "old" } });
});
