import { expect, test } from "vitest";
import { ANONYMOUS } from "../../src/protocol/call.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { as, keysFor } from "../fixtures/team.ts";

test("a change of one server's resources leaves a view's tools as they are, and one of its tools does not", async () => {
  const lab = new Lab();
  const started = await lab.start({ servers: { a: lab.puppet("a"), b: lab.puppet("b") } });
  const host = await started.host("modern");
  await until(async () => (await host.names()).length === 4);
  const tools = () => started.gateway.views.for({ principal: ANONYMOUS }).tools;
  const grow = async (to, entry) => {
    await host.call("a__act", { steps: [{ add: { to, entry }, announce: `notifications/${to}/list_changed` }] });
    await until(async () => (await host.request(`${to}/list`)).text.includes('new"'));
  };
  const before = tools();
  await grow("resources", { name: "new", uri: "doc://new" });
  expect(tools()).toBe(before);
  await grow("tools", "new");
  expect([...tools().keys()]).toContain("a__new");
});

test("a hundred callers with different lists each keep their view", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a", { era: "modern", toolFromHeader: "x-who" });
  const a = { url, era: "modern", headers: { "x-who": "${caller:WHO}" } };
  const names = Array.from({ length: 100 }, (_, at) => `caller${at}`);
  const auth = keysFor(names, (WHO) => ({ variables: { WHO } }));
  const started = await lab.start({ servers: { a }, auth, limits: { instances: 100 } });
  for (const name of names) expect(await (await started.host("modern", as(name))).names()).toEqual([`a__${name}`]);

  const callers = names.map((WHO) => ({ principal: { id: `key:${WHO}`, variables: { WHO } } }));
  const views = callers.map((caller) => started.gateway.views.for(caller));
  expect(views.map(({ tools }) => [...tools.keys()])).toEqual(names.map((name) => [`a__${name}`]));
  expect(callers.filter((caller, at) => started.gateway.views.for(caller) !== views[at])).toEqual([]);
});

test("a reload keeps what was built for the servers that it leaves alone, and shows what it changes", async () => {
  const lab = new Lab();
  const servers = { a: lab.puppet("a"), b: lab.puppet("b") };
  const { gateway, reload, host } = await lab.start({ servers });
  const lister = await host("modern");
  await until(async () => (await lister.names()).length === 4);
  const entry = (name) => gateway.views.for({ principal: ANONYMOUS }).tools.get(name);
  const before = entry("a__act");

  reload({ servers: { ...servers, b: { ...servers.b, deny: ["act"] } }, profiles: { find: { mode: "search" } } });
  expect(entry("a__act")).toBe(before);
  expect(await lister.names()).toEqual(["a__act", "a__look", "b__look"]);
  expect(await (await host("modern", { profile: "find" })).names()).toContain("search_tools");
});
