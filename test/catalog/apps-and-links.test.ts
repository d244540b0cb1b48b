import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const tool = (name, ui) => ({ name, inputSchema: { type: "object" }, _meta: { ui } });
const app = (name) => [tool("show", { resourceUri: `ui://${name}` }), tool("both", { visibility: ["app"] })];
const lab = new Lab(false);
let gateway: Awaited<ReturnType<Lab["start"]>>;

beforeAll(async () => {
  const own = [tool("refresh", { visibility: ["app"] }), tool("think", { visibility: ["model"] })];
  gateway = await lab.start({
    servers: {
      a: lab.puppet("a", { tools: [...app("a"), ...own] }),
      b: lab.puppet("b", { tools: app("b") }),
      plain: lab.puppet("plain", { tools: ["refresh", "act"] }),
    },
    profiles: { strict: { deny: ["a__refresh", "a__both"] }, lean: { mode: "search" } },
    rules: [{ tools: ["a__refresh"], when: "has(args.all)", action: "deny", message: "Not all." }],
    auth: { keys: { ann: { key: "ann-key" }, bob: { key: "bob-key" } } },
  });
});
afterAll(() => lab.close());

const connect = (profile, key = "ann-key", era = "modern") => gateway.host(era, { profile, key });

test.each(["legacy", "modern"])(
  "a %s host's app calls a tool by its own name, if only one can be meant",
  async (era) => {
    const host = await connect(undefined, undefined, era);
    expect(report(await host.call("refresh"))).toMatchObject({ server: "a", name: "refresh" });
    for (const name of ["both", "think", "act"])
      expect((await host.call(name)).error.message).toContain("Unknown tool");
  },
);

test("a tool that a profile forbids is not reached by its own name, nor is its namesake", async () => {
  const host = await connect("strict");
  for (const name of ["refresh", "both"]) expect((await host.call(name)).error.message).toContain("Unknown tool");
});

test("a rule sees the full name of a tool that an app calls by its own", async () => {
  expect((await (await connect()).call("refresh", { all: true })).text).toContain("Not all.");
});

test("in search mode an app reaches its own tool, and a model does not", async () => {
  const host = await connect("lean");
  expect(report(await host.call("refresh")).server).toBe("a");
  expect((await host.call("call_tool", { name: "a__refresh" })).text).toContain("Unknown tool");
  const found = (await host.call("search_tools", { query: "refresh" })).text;
  expect(found).toContain("plain__refresh");
  expect(found).not.toContain("a__refresh");
});

test("a web link stays as it is, and reads from the server that gave it to this caller", async () => {
  const [ann, bob] = [await connect(), await connect(undefined, "bob-key")];
  const uri = "https://example.com/a?b=c";
  const content = [{ type: "resource_link", name: "page", uri }];
  const give = async (name) => (await ann.call(name, { steps: [{ raw: { content } }] })).result.content;
  const read = (host) => host.request("resources/read", { uri });
  expect(await give("b__show")).toEqual(content);
  const [page] = (await read(ann)).result.contents;
  expect([page.uri, JSON.parse(page.text)]).toMatchObject([uri, { server: "b", uri }]);
  expect((await read(bob)).error.message).toBe("Resource not found");
  expect(await give("a__show")).toEqual(content);
  expect((await read(ann)).error.message).toContain("https://b.via-switchboard/example.com/a?b=c");
});
