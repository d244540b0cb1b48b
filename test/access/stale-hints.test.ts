// A lazy server's first call is routed by its saved catalog, which may be out of date.
import { expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { whyFailed } from "../fixtures/team.ts";
import { report } from "../fixtures/wire-host.ts";

const profiles = {
  reading: { readOnly: true },
  find: { mode: "search" },
  findReading: { mode: "search", readOnly: true },
};
const tool = (name, readOnlyHint) => ({ name, inputSchema: { type: "object" }, annotations: { readOnlyHint } });

/** A gateway whose saved catalog says that `look` is read-only, which it no longer is. */
async function startOutdated(lab) {
  const a = { ...lab.puppet("a", { toolsFile: "tools.json" }), start: "lazy", cache: "1h" };
  lab.write([tool("look", true), tool("peek", true)], "tools.json");
  const first = await lab.start({ servers: { a }, profiles });
  await (await first.host("modern")).names();
  await first.gateway.close();
  lab.write([tool("look", false), tool("peek", true)], "tools.json");
  const started = await lab.start({ servers: { a }, profiles });
  expect(await (await started.host("modern", { profile: "reading" })).names()).toContain("a__look");
  expect(lab.pids("a")).toHaveLength(1);
  return started;
}

test.each([
  ["a readOnly profile", "reading", (name) => [name]],
  ["call_read_only_tool", "find", (name) => ["call_read_only_tool", { name }]],
  ["call_tool in a readOnly profile", "findReading", (name) => ["call_tool", { name }]],
])("a tool that has stopped being read-only does not run through %s", async (_, profile, callOf) => {
  const lab = new Lab();
  const host = await (await startOutdated(lab)).host("modern", { profile });
  const [changed, same] = await Promise.all(["a__look", "a__peek"].map((name) => host.call(...callOf(name))));
  expect(whyFailed(changed)).toBeDefined();
  expect(report(same).name).toBe("peek");
  expect(lab.received("a", "tools/call").map(({ params }) => params.name)).toEqual(["peek"]);
});

test("a tool that has stopped being read-only runs for each call, and is not cached", async () => {
  const lab = new Lab();
  const host = await (await startOutdated(lab)).host("modern");
  const look = async () => report(await host.call("a__look")).run;
  const runs = [...(await Promise.all([look(), look()])), await look()];
  expect(runs.sort()).toEqual([1, 2, 3]);
});
