import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { changeNotice, LIST_KINDS, LISTS } from "../../src/protocol/lists.ts";
import { ERAS, fromRoot, Lab, until } from "../fixtures/lab.ts";

const SKILL = "skill://new/SKILL.md";
const ENTRIES = {
  tools: { name: "new", inputSchema: { type: "object" } },
  prompts: { name: "new" },
  resources: { name: "new", uri: "doc://new" },
  resourceTemplates: { name: "new", uriTemplate: "doc://new/{id}" },
  skills: {
    uri: SKILL,
    frontmatter: { name: "new", description: "New" },
    resources: [{ uri: SKILL, digest: `sha256:${"0".repeat(64)}`, size: 1 }],
  },
};
const OTHERS = LIST_KINDS.filter((kind) => kind !== "tools");
const mishapsOf = (kinds, mishaps) => Object.fromEntries(kinds.map((kind) => [LISTS[kind].method, mishaps]));
const grow = (to) => [{ add: { to, entry: ENTRIES[to] } }, { announce: changeNotice(LISTS[to].feature) }];
const hasNew = async (host, kind) =>
  (await host.request(LISTS[kind].method)).result[kind].some((one) => (one.frontmatter ?? one).name.endsWith("new"));

describe.each(ERAS)("a %s server's list", (era) => {
  test("whose refresh fails and then times out is asked for again, and hosts hear of the change", async () => {
    const lab = new Lab();
    const started = await lab.start({ servers: { a: { ...lab.puppet("a", { era, skills: [] }), timeout: "500ms" } } });
    const host = await started.host("legacy");
    await host.listen();
    const steps = [{ mishaps: mishapsOf(LIST_KINDS, ["error", "silence"]) }, ...LIST_KINDS.flatMap(grow)];
    await host.call("a__act", { steps });
    await until(() => LIST_KINDS.every((kind) => host.heardOf(changeNotice(LISTS[kind].feature)).length));
    for (const kind of LIST_KINDS) await until(() => hasNew(host, kind));
    expect(lab.pids("a")).toHaveLength(1);
    expect(started.log()).toContain("cannot refresh its tools, and will try again: it refused tools/list: Busy");
  });

  test("that fails at the first load is asked for again, with no restart", async () => {
    const lab = new Lab();
    const lists = Object.fromEntries(OTHERS.map((kind) => [kind, [ENTRIES[kind]]]));
    const a = lab.puppet("a", { era, ...lists, mishaps: mishapsOf(OTHERS, ["error", "error"]) });
    const host = await (await lab.start({ servers: { a } })).host("legacy");
    for (const kind of OTHERS) await until(() => hasNew(host, kind));
    expect(lab.pids("a")).toHaveLength(1);
  });
});

test("tools that fail at the first load come with the server's next start", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a", { mishaps: { "tools/list": ["error"] } });
  const host = await (await lab.start({ servers: { a: { url } } })).host("legacy");
  await expect.poll(() => host.names()).toContain("a__act");
});

test("a list that hangs holds up no other list's refresh", async () => {
  const lab = new Lab();
  const host = await (await lab.start({ servers: { a: lab.puppet("a") } })).host("legacy");
  await host.call("a__act", { steps: [{ mishaps: { "prompts/list": ["silence"] } }, ...grow("prompts")] });
  await until(() => lab.received("a", "prompts/list").length === 2);
  await host.call("a__act", { steps: grow("tools") });
  await until(() => hasNew(host, "tools"));
  expect(lab.received("a", "notifications/cancelled")).toEqual([]);
});

test("a list that keeps failing is not asked for at each host's request", async () => {
  const lab = new Lab();
  const hints = { ttlMs: 1 };
  const { url } = await lab.remotePuppet("a", { era: "modern", hints });
  const started = await lab.start({ servers: { a: { url } } });
  const host = await started.host("modern");
  await host.call("a__act", { steps: [{ mishaps: { "tools/list": Array(100).fill("error") } }] });
  const asked = (method) => lab.received("a", method).length;
  // The healthy list's refreshes count the chances that the failing one had.
  await until(async () => (await host.names()).includes("a__act") && asked("prompts/list") >= 20);
  expect(asked("tools/list")).toBeLessThan(10);
});

test("a gateway that has closed leaves no timer for a list that was still to be asked for again", async () => {
  const lab = new Lab();
  lab.write({ servers: { a: lab.puppet("a", { mishaps: { "prompts/list": Array(100).fill("error") } }) } });
  const program = `
    import { createGateway, loadConfig } from ${JSON.stringify(pathToFileURL(fromRoot("dist/src/index.js")))};
    const gateway = await createGateway(loadConfig());
    process.stdin.resume().on("end", async () => {
      await gateway.close();
      console.log(JSON.stringify(process.getActiveResourcesInfo()));
    });`;
  const child = lab.spawn(process.execPath, ["--input-type=module", "-e", program]);
  await until(() => lab.received("a", "prompts/list").length >= 4);
  child.stdin.end();
  await child.closed;
  expect(JSON.parse(child.out)).not.toContain("Timeout");
});
