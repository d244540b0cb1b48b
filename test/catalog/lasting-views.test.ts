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
