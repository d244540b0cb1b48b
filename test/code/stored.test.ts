import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { answerOf, asking, calling, failureOf } from "./setup.ts";

const lab = new Lab(false);
const input = { type: "object", properties: { n: { type: "number", minimum: 1, default: null } }, required: ["n"] };
const config = {
  servers: {
    a: lab.puppet("a", { tools: ["act", "banned"] }),
    team: {
      scripts: {
        greet: { description: "Greets.", input, readOnly: true, code: "console.log('hi'); return `n is ${args.n}`" },
        relay: { uses: ["a__*"], code: "return (await tools[args.tool]()).name" },
        careful: { uses: ["team__relay"], readOnly: true, code: "return tools.team__relay({ tool: 'a__act' })" },
        down: { uses: "team__down", code: "return args.n > 1 ? 1 + await tools.team__down({ n: args.n - 1 }) : 1" },
        ask: {
          uses: "a__act",
          code: `return (await ${calling("a__act", { steps: [asking("?")] })}).answers[0].action`,
        },
        saved: { file: "saved.ts" },
        clock: { readOnly: true, uses: "a__*", code: "return Math.random()" },
        slow: { uses: "a__act", code: `await ${calling("a__act", { steps: [{ wait: "slow" }] })}; return "done"` },
      },
      tools: { clock: { cache: "1h" }, slow: { cache: "1h" } },
    },
  },
  profiles: { default: { allow: ["team__*"] }, code: { mode: "code" } },
  rules: [{ tools: ["a__banned"], action: "deny", message: "Not that one." }],
  limits: { scriptCalls: 6 },
};
let gateway = null;
let host = null;
let coder = null;

beforeAll(async () => {
  lab.write("\ufeffconst version: number = 1;\r\nreturn version;\r\n", "saved.ts");
  gateway = await lab.start(config);
  host = await gateway.host("legacy");
  coder = await gateway.host("modern", {
    profile: "code",
    answer: () => ({ action: "accept", content: { approve: true } }),
  });
});
afterAll(() => lab.close());

test("a stored script is listed with its schema as written, and gets its arguments", async () => {
  const { tools } = (await host.request("tools/list")).result;
  const annotations = { readOnlyHint: true };
  expect(tools[0]).toEqual({ name: "team__greet", description: "Greets.", inputSchema: input, annotations });
  expect(answerOf(await host.call("team__greet", { n: 2 }))).toBe("n is 2");
  expect(failureOf(await host.call("team__greet"))).toMatch(/greet did not run: args must have .* 'n'/);
  expect(failureOf(await host.call("team__greet", { n: 0 }))).toMatch(/args\/n must be >= 1/);
});

test("it reaches what it uses and no more, whatever the profile shows, and rules apply", async () => {
  expect(answerOf(await host.call("team__relay", { tool: "a__act" }))).toBe("act");
  expect(failureOf(await host.call("team__relay", { tool: "team__greet" }))).toMatch(/Unknown tool.*`uses`/);
  expect(failureOf(await host.call("team__relay", { tool: "a__banned" }))).toMatch(/Not that one/);
  expect(failureOf(await host.call("team__careful"))).toMatch(/team__relay is not read-only/);
});

test("stored scripts nest four deep, and share the outermost's limits", async () => {
  expect(answerOf(await coder.call("run_code", { code: "return tools.team__down({ n: 4 })" }))).toBe("4");
  expect(failureOf(await host.call("team__down", { n: 5 }))).toMatch(/nest more than 4 deep/);
  const code = "await tools.team__down({ n: 4 }); await tools.team__down({ n: 4 }).catch(() => {})";
  expect(failureOf(await coder.call("run_code", { code }))).toMatch(/scriptCalls/);
});

test("a script gets a stored one's answer without its log, and its question reaches the host", async () => {
  const code = "return [await tools.team__greet({ n: 1 }), await tools.team__ask()]";
  expect(answerOf(await coder.call("run_code", { code }))).toBe('["n is 1","accept"]');
});

test("a call that joined a cached script does not fail with the script that began it", async () => {
  const code = `tools.team__slow(); await ${calling("a__act", { steps: [{ wait: "outer" }] })}; new ArrayBuffer(1e9)`;
  const before = lab.received("a", "tools/call").length;
  const outer = coder.call("run_code", { code });
  await until(() => lab.received("a", "tools/call").length === before + 2);
  const joined = coder.call("run_code", { code: "return tools.team__slow()" });
  await until(async () => (await gateway.running()).filter(({ name }) => name === "team__slow")[1]);
  lab.open("outer");
  expect(failureOf(await outer)).toMatch(/scriptMemory/);
  lab.open("slow");
  expect(answerOf(await joined)).toBe("done");
});

test("a joined script that waited for the names of tools runs after the script that began it has ended", async () => {
  const own = new Lab();
  const names = { code: "Object.keys(tools); return 'done'" };
  const started = await own.start({
    servers: {
      a: own.puppet("a"),
      late: own.puppet("late", { startAfter: "late" }),
      team: { scripts: { names }, tools: { names: { cache: "1h" } } },
    },
    profiles: { default: { mode: "code" } },
  });
  const caller = await started.host("modern");
  const code = `tools.team__names(); await ${calling("a__act", { steps: [{ wait: "outer" }] })}; new ArrayBuffer(1e9)`;
  const outer = caller.call("run_code", { code });
  await until(() => own.received("a", "tools/call").length === 1);
  const joined = caller.call("run_code", { code: "return Promise.all([tools.team__names(), tools.a__act()])" });
  await until(() => own.received("a", "tools/call").length === 2);
  own.open("outer");
  expect(failureOf(await outer)).toMatch(/scriptMemory/);
  own.open("late");
  expect(answerOf(await joined)).toContain('["done",');
});

test("a write to a server that a read-only script uses ends the script's cached result", async () => {
  const before = answerOf(await host.call("team__clock"));
  await coder.call("run_code", { code: "await tools.a__act()" });
  expect(answerOf(await host.call("team__clock"))).not.toBe(before);
});

test("the cache applies, and a reload reads a script's file again", async () => {
  expect(answerOf(await host.call("team__clock"))).toBe(answerOf(await host.call("team__clock")));
  expect(answerOf(await host.call("team__saved"))).toBe("1");
  expect(lab.load().inputs).toContain(lab.write("return 2", "saved.ts"));
  await gateway.reload();
  expect(answerOf(await host.call("team__saved"))).toBe("2");
});

test.each([
  ["code: |\n          let a;\n          return (a;", /gateway.yaml:7: servers.team.scripts.one: line 2 of the script/],
  ["code: let a; let a", /gateway.yaml:5: .*already been declared/],
  ["file: broken.js", /broken.js:3: servers.team.scripts.one/],
  ["file: absent.js", /gateway.yaml:5: servers.team.scripts.one.file: .*no such file/],
  ["description: Nothing.", /needs code or file/],
  ["code: return 1\n        input: { type: string }", /gateway.yaml:6: .*expected object/],
])("a script with %j is a config error with its line", (entry, error) => {
  const own = new Lab();
  own.write("let a;\n\nreturn a b", "broken.js");
  expect(() => own.load(`servers:\n  team:\n    scripts:\n      one:\n        ${entry}\n`)).toThrow(error);
});
