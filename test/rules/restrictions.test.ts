import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { evaluateApart } from "../../src/plugins/rules/processes.ts";
import { isUnder } from "../../src/plugins/rules/under.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";
import { ACCEPT, ran, textOf, UNASKABLE } from "./setup.ts";

const deny = (when, more) => ({ when, action: "deny", ...more });
const taking = (name, properties) => ({ name, inputSchema: { type: "object", properties } });

// This comes first, as a process that an earlier test left idle would be used again.
test.runIf(process.platform === "linux")("the process that judges gets none of the gateway's variables", async () => {
  const started = [];
  const note = (message) => started.push(message.process);
  subscribe("child_process", note);
  await evaluateApart({ steps: [], args: "{}" }, "anonymous").finally(() => unsubscribe("child_process", note));
  const names = readFileSync(`/proc/${started[0].pid}/environ`, "utf8").match(/(?<=^|\0)[^=\0]+/g);
  expect(names.filter((name) => !name.startsWith("NODE_"))).toEqual([]);
});

test("a restriction holds under any name of a tool, and for a near miss", async () => {
  const lab = new Lab();
  const lines = { type: "array", items: { type: "object", properties: { amount: { type: "number" } } } };
  const tools = ["get.y", "erase", "publish", "shutdown", "transfer", "look", taking("refund", { lines })];
  const started = await lab.start({
    servers: { a: { ...lab.puppet("a", { tools }), prefix: "gh", deny: ["a__get_y", "Earse"] } },
    profiles: { default: { deny: ["gh__publsh"] } },
    rules: [
      deny(undefined, { tools: "shut-down", message: "near" }),
      { tools: "transfer", action: "ask" },
      deny(undefined, { tools: "gh__transfer", message: "later" }),
      deny("args.lines.filter(line, true).exists(line, has(line.amonut))", { tools: "refund" }),
    ],
  });
  const host = await started.host("modern", UNASKABLE);
  expect(await host.names()).toEqual(["gh__shutdown", "gh__transfer", "gh__look", "gh__refund"]);
  expect([textOf(await host.call("gh__shutdown")), textOf(await host.call("gh__transfer"))]).toEqual(["near", "later"]);
  expect(textOf(await host.call("gh__refund", { lines: [] }))).toMatch(/amonut.*has amount/);
  report(await host.call("gh__look"));
  expect(ran(lab)).toHaveLength(1);
});

test("a call that is much work to judge gets the same verdict as a small one", async () => {
  const lab = new Lab();
  const when = 'args.paths.map(path, path.lowerAscii().replace("é", "e")).exists(path, path.matches(r"\\.env$"))';
  const started = await lab.start({ servers: { a: lab.puppet("a") }, rules: [deny(when, { message: "no" })] });
  const host = await started.host("modern");
  for (const length of [2, 6000]) {
    const paths = Array.from({ length }, (_, at) => `/srv/${at}`);
    report(await host.call("a__act", { paths }));
    expect(textOf(await host.call("a__act", { paths: [...paths, "/.éNV"] }))).toBe("no");
  }
});

test.skipIf(process.platform === "win32")("under follows links as the system would", () => {
  const { folder } = new Lab();
  const notes = join(folder, "notes");
  mkdirSync(join(folder, "out/deep"), { recursive: true });
  mkdirSync(notes);
  const links = {
    "notes/door": "../out/deep",
    "notes/dangling": join(folder, "out/new"),
    alias: "notes",
    "notes/loop": "loop",
  };
  for (const [link, target] of Object.entries(links)) symlinkSync(target, join(folder, link));
  const isIn = (path) => isUnder(`${folder}/${path}`, notes, true);
  const paths = ["notes/new/a", "alias/a", "notes/door/a", "notes/dangling", "notes/new/../door/a"];
  expect(paths.filter(isIn)).toEqual(["notes/new/a", "alias/a"]);
  for (const path of ["notes/door/../a", "notes/loop"]) expect(() => isIn(path)).toThrow("link");
  expect(isUnder(`${notes}/door/a`, notes, false)).toBe(true);
});

test("a renamed server is withheld until `remove` drops its old pins", async () => {
  const lab = new Lab();
  lab.write({ servers: { b: lab.puppet("b") } });
  lab.write(JSON.stringify({ version: 1, servers: { a: { tools: {} } } }), "gateway.lock");
  const { code, out } = await lab.run(["check"]);
  expect([code, out]).toEqual([1, expect.stringMatching(/FAIL {2}b: it is withheld.*switchboard remove a/)]);
  expect((await lab.run(["remove", "a"])).out).toContain("Dropped the pins of a");
  expect(await (await (await lab.start({ servers: { b: lab.puppet("b") } })).host("modern")).names()).toContain(
    "b__act",
  );
});

test("a key whose variable is unset is turned off, and the others stay", () => {
  const { auth, warnings } = new Lab().load(
    'servers: {}\nauth: { keys: { ann: { key: key-of-ann }, bob: { key: "${UNSET}" } } }',
  );
  expect([Object.keys(auth.keys), warnings]).toEqual([["ann"], [expect.stringContaining("bob is turned off")]]);
});

test("an approval ends when its server's arguments change", async () => {
  const lab = new Lab();
  const config = (name) => ({ servers: { a: lab.puppet(name) }, rules: [{ action: "ask" }] });
  const started = await lab.start(config("old"));
  let asked = 0;
  const answer = async () => {
    if (++asked > 1) return { action: "decline" };
    await started.reload(config("new"));
    await started.listed();
    return ACCEPT;
  };
  await (await started.host("modern", { answer })).call("a__act");
  expect([asked, ran(lab, "new")]).toEqual([2, []]);
});

test("a rule that denies a caller everything ends its subscription, and one for tools does not", async () => {
  const lab = new Lab();
  const uri = "doc://a";
  const servers = { a: lab.puppet("a", { era: "legacy", resources: [{ uri, name: "a" }] }) };
  const started = await lab.start({ servers, rules: [deny("!tool.readOnly"), deny(undefined, { tools: "*" })] });
  await started.listed();
  const host = await started.host("legacy");
  expect((await host.request("resources/subscribe", { uri })).error).toBeUndefined();
  await started.reload({ servers, rules: [{ action: "deny" }] });
  await until(() => lab.received("a", "resources/unsubscribe").length);
  expect((await host.request("resources/read", { uri })).error.message).toContain("denies");
});

test("a server that denies every tool offers no prompt or resource", async () => {
  const lab = new Lab();
  const a = lab.puppet("a", { resources: [{ uri: "doc://a", name: "a" }], prompts: [{ name: "greet" }] });
  const host = await (await lab.start({ servers: { a: { ...a, deny: ["*"] } } })).host("modern");
  expect((await host.request("prompts/list")).result.prompts).toEqual([]);
  expect((await host.request("resources/read", { uri: "doc://a" })).error).toBeDefined();
});

test("a server with toolsOnly offers no prompt or resource, even under its marker", async () => {
  const lab = new Lab();
  const offers = {
    prompts: [{ name: "fetch" }],
    resources: [{ name: "a", uri: "repo://a" }],
    resourceTemplates: [{ name: "any", uriTemplate: "repo://{name}" }],
  };
  const host = await (await lab.start({ servers: { a: { ...lab.puppet("a", offers), toolsOnly: true } } })).host(
    "modern",
  );
  report(await host.call("a__act"));
  for (const list of ["prompts/list", "resources/list", "resources/templates/list"])
    expect((await host.request(list)).text).toContain(":[]");
  expect((await host.request("prompts/get", { name: "a__fetch" })).error.message).toContain("Unknown prompt");
  for (const uri of ["repo://a", "repo://b", "repo://a.via-switchboard/b"])
    expect((await host.request("resources/read", { uri })).error.message).toContain("not found");
});

test("a reload that adds toolsOnly ends the subscriptions to that server's resources", async () => {
  const lab = new Lab();
  const a = lab.puppet("a", { resources: [{ name: "a", uri: "repo://a" }] });
  const gateway = await lab.start({ servers: { a } });
  const host = await gateway.host("legacy");
  await host.listen(["repo://a"]);
  await gateway.reload({ servers: { a: { ...a, toolsOnly: true } } });
  const update = { announce: "notifications/resources/updated", params: { uri: "repo://a" } };
  report(
    await host.call("a__act", {
      steps: [update, { add: { to: "tools", entry: "new" } }, { announce: "notifications/tools/list_changed" }],
    }),
  );
  await expect.poll(() => host.names()).toContain("a__new");
  expect(host.heardOf(update.announce)).toEqual([]);
  expect(lab.received("a", "resources/subscribe")).toHaveLength(1);
});

test.skipIf(process.platform === "win32")(
  "under sees a new link at the next call, among few paths or many",
  async () => {
    const lab = new Lab();
    const rules = [{ when: `!args.paths.all(path, under(path, "${lab.folder}"))`, action: "deny", message: "no" }];
    const host = await (await lab.start({ servers: { a: lab.puppet("a") }, rules })).host("modern");
    for (const length of [1, 3, 110]) {
      const paths = Array.from({ length }, (_, at) => join(lab.folder, `${length}-${at}`));
      report(await host.call("a__act", { paths }));
      symlinkSync("..", paths.at(-1));
      expect(textOf(await host.call("a__act", { paths }))).toBe("no");
    }
  },
);

test.skipIf(process.platform === "win32")("the disk decides under, whatever a path's text suggests", async () => {
  const lab = new Lab();
  const at = (path) => join(lab.folder, path);
  for (const folder of ["open", "secret"]) mkdirSync(at(folder));
  for (const [link, target] of Object.entries({ "open/door": "../secret", alias: "open", "open/loop": "loop" }))
    symlinkSync(target, at(link));
  const rules = [
    deny(`args.paths.exists(path, under(path, "${at("secret")}"))`, { message: "secret" }),
    { when: `args.paths.all(path, under(path, "${at("open")}"))`, action: "allow" },
    deny(undefined, { message: "elsewhere" }),
  ];
  const host = await (await lab.start({ servers: { a: lab.puppet("a") }, rules })).host("modern");
  const told = async (paths) => {
    const reply = await host.call("a__act", { paths: paths.map(at) });
    return reply.result.isError ? textOf(reply) : "ran";
  };
  // Calls that come together share their reads of the disk.
  const calls = [["open/a"], ["alias/a", "alias/b"], ["alias/a", "alias/door/a"], ["opener"], ["open/loop"]];
  const verdicts = await Promise.all(calls.map(told));
  expect(verdicts).toEqual(["ran", "ran", "secret", "elsewhere", expect.stringContaining("cannot be followed")]);
});

test("check finds a misspelt rule of a project, which a rule of the user's does not hide", async () => {
  const lab = new Lab();
  lab.write({ servers: { a: lab.puppet("a") }, rules: [{ action: "allow" }] });
  const shop = join(lab.folder, "shop");
  mkdirSync(shop);
  lab.write("rules:\n  - { tools: a__atc, action: deny }\n", "shop/.switchboard.yaml");
  await lab.run(["trust", shop]);
  const { code, out } = await lab.run(["--workspace", shop, "check"]);
  expect([code, out]).toEqual([1, expect.stringContaining("the rule at .switchboard.yaml:2: a__atc matches no tool")]);
  expect(out).not.toContain("never applies");
});
