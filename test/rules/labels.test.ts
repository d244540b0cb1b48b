import { afterAll, beforeAll, expect, test } from "vitest";
import { startRedis } from "../fixtures/cluster.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";
import { as, keysFor } from "../fixtures/team.ts";
import { ACCEPT, textOf } from "./setup.ts";

const REDIS = findProgram("redis-server");
const NO_LEAK = { when: '"private" in seen && "outbound" in tool.labels', action: "deny" };
const RELAY = `export default { name: "relay", setup: (gateway) =>
  gateway.tool({ name: "look", inputSchema: { type: "object" } }, (_, call) => call.call("a__look", {})) };`;

const lab = new Lab(false);
const script = { description: "Looks.", uses: ["a__look"], readOnly: true, code: "return await tools.a__look({})" };
const config = {
  servers: {
    a: {
      ...lab.puppet("a", {
        tools: ["act", "open", { name: "look", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }],
        prompts: [{ name: "brief" }],
        resources: [{ uri: "a://doc", name: "doc" }],
      }),
      isolation: "shared",
      labels: ["private"],
      cache: "1h",
      tools: { open: { labels: [] } },
    },
    team: { scripts: { look: script }, cache: "1h" },
    web: { scripts: { send: { description: "Sends.", uses: [], code: "return 1" } }, labels: ["outbound"] },
  },
  plugins: [{ use: lab.write(RELAY, "relay.mjs") }],
  profiles: { lean: { mode: "code", maxResult: "2KB" } },
  auth: keysFor(["ann", "bob", "eve"]),
  rules: [
    { tools: "a__act", when: "has(args.forbidden)", action: "deny" },
    { ...NO_LEAK, when: `${NO_LEAK.when} && size(args) >= 0`, action: "ask" },
  ],
};
let gateway = null;
beforeAll(async () => {
  gateway = await lab.start(config);
});
afterAll(() => lab.close());

const session = (options) => gateway.host("legacy", { ...as("ann"), ...options });

/** The question that a call with a way out gets, if it gets one. */
async function questionFor(host, args) {
  const asked = [];
  host.answer = ({ params }) => {
    asked.push(params.message);
    return ACCEPT;
  };
  expect(textOf(await host.call("web__send", args))).toBe("1");
  return asked[0];
}

test.each([
  ["a result", "a__act", (host) => host.call("a__act")],
  ["an error", "a__act", (host) => host.call("a__act", { steps: [{ raw: '"error":{"code":1,"message":"x"}' }] })],
  ["a prompt", "the prompt a__brief", (host) => host.request("prompts/get", { name: "a__brief" })],
  ["a resource", "resources/read of a a://doc", (host) => host.request("resources/read", { uri: "a://doc" })],
  ["a plugin's call", "a__look", (host) => host.call("relay__look")],
  ["a script's call", "a__look", (host) => host.call("team__look")],
])("%s brings its labels, and the question names it", async (_, origin, bring) => {
  const host = await session();
  expect(await questionFor(host)).toBeUndefined();
  await bring(host);
  expect(await questionFor(host)).toContain(`- private, from ${origin}\n`);
});

test("a call's record has the labels that its host had seen", async () => {
  const host = await session();
  await host.call("a__act");
  await questionFor(host);
  expect((await gateway.api("GET", "history?limit=1")).calls).toMatchObject([{ name: "web__send", seen: ["private"] }]);
});

test("a list, a denied call and a tool with no labels bring nothing", async () => {
  const host = await session();
  await Promise.all([host.names(), host.call("a__act", { forbidden: true }), host.call("a__open")]);
  expect(await questionFor(host)).toBeUndefined();
});

test.each(["a__look", "team__look"])("a cached result of %s brings its labels to another host", async (name) => {
  const [first, second] = [await session(), await session()];
  const result = textOf(await first.call(name));
  const hit = await second.call(name);
  expect([textOf(hit), hit.headers["cache-status"]]).toEqual([result, expect.stringContaining("hit")]);
  expect(await questionFor(second)).toContain(`private, from ${name}`);
});

test("a kept result brings its labels to whichever host reads it", async () => {
  const { result } = await (await session({ profile: "lean" })).call("a__act", { steps: [{ pad: 9000 }] });
  const { id } = result._meta["switchboard/result"];
  for (const [name, args] of [
    ["read_result", { id }],
    ["run_code", { code: `return (await results["${id}"]).run` }],
  ]) {
    const reader = await session({ profile: "lean" });
    await reader.call(name, args);
    expect(await questionFor(reader)).toContain("private, from a__act");
  }
});

test("progress counts before its call has ended", async () => {
  const host = await session();
  const steps = [{ progress: { progress: 1, message: "secret" } }, { wait: "done" }];
  const call = host.call("a__act", { steps }, { meta: { progressToken: 1 } });
  await until(() => host.heardOf("notifications/progress").length);
  expect(await questionFor(host)).toContain("private");
  lab.open("done");
  await call;
});

test("a subscription counts from its first update", async () => {
  const host = await session();
  const stream = await host.listen(["a://doc"]);
  expect(await questionFor(host)).toBeUndefined();
  const announce = "notifications/resources/updated";
  await (await session()).call("a__open", { steps: [{ announce, params: { uri: "a://doc" } }] });
  await until(() => host.heardOf(announce).length);
  expect(await questionFor(host)).toContain("private, from an update of a");
  stream.close();
});

test("a call that is judged in another process is judged with seen", async () => {
  const host = await session();
  await host.call("a__act");
  expect(await questionFor(host, { text: "x".repeat(2 ** 16) })).toContain("private");
});

test("on modern HTTP a principal's labels are its own, and outlast a config that has none", async () => {
  await (await gateway.host("modern", as("bob"))).call("a__act");
  const { labels: _, tools: __, ...plain } = config.servers.a;
  await gateway.reload({ servers: { a: plain }, auth: config.auth });
  await gateway.reload(config);
  expect(await questionFor(await gateway.host("modern", as("bob")))).toContain("private");
  expect(await questionFor(await gateway.host("modern", as("eve")))).toBeUndefined();
});

const scripted = (labels) => ({ scripts: { run: { description: "Runs.", uses: [], code: "return 1" } }, labels });

test.skipIf(!REDIS)("replicas share seen, deny while Redis is down, and keep what they know", async () => {
  const own = new Lab();
  const redis = await startRedis(own, REDIS);
  const servers = { a: scripted(["private"]), web: scripted(["outbound"]) };
  own.write({ servers, rules: [NO_LEAK], auth: keysFor(["ann", "bob"]), redis: redis.url });
  const [one, other] = await Promise.all([own.start(), own.start()]);
  const call = async (replica, who, name) => textOf(await (await replica.host("modern", as(who))).call(name));
  await call(one, "ann", "a__run");
  expect([await call(other, "ann", "web__run"), await call(other, "bob", "web__run")]).toEqual([
    expect.stringContaining("denies"),
    "1",
  ]);
  await redis.ask("flushall");
  expect(await call(other, "ann", "web__run")).toContain("denies");
  redis.kill("SIGKILL");
  await redis.closed;
  expect(await call(other, "bob", "web__run")).toContain("`seen` cannot be read");
  expect(await call(other, "bob", "a__run")).toBe("1");
});

test("check fails for a label that nothing carries, and warns of the profiles that could leak", async () => {
  const own = new Lab();
  own.write({
    servers: {
      a: scripted(["private"]),
      web: scripted(["untrusted", "outbound"]),
      off: { ...scripted(["rare"]), enabled: false },
    },
    profiles: { guarded: {}, inside: { servers: ["a"] } },
    rules: [
      { ...NO_LEAK, when: `caller.profile == "guarded" && ${NO_LEAK.when}` },
      { when: '"privte" in seen || "rare" in seen || tool.labels.exists(one, one in ["secret"])', action: "deny" },
    ],
  });
  const { code, out } = await own.run(["check"]);
  expect([code, ...out.match(/^(FAIL|warn).*(label|way out).*/gm)]).toEqual([
    1,
    expect.stringContaining("/mcp offers private data (a__run), untrusted content (web__run) and a way out (web__run)"),
    expect.stringContaining('"privte"; did you mean private?'),
    expect.stringContaining('"secret"'),
  ]);
});
