import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { bothEras } from "../fixtures/both-eras.ts";
import { connectHost, ROUTES } from "../fixtures/channel-host.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const shared = bothEras(() => ({ resourceTemplates: [{ name: "note", uriTemplate: "note://{id}" }] }));
const { lab } = shared;
const LOG_LEVEL = "io.modelcontextprotocol/logLevel";

describe.each(ROUTES)("a $era host on $transport and a $server server", ({ server, ...kind }) => {
  const act = `${server}__act`;
  const twoHosts = () => Promise.all([connectHost(shared, kind), connectHost(shared, kind)]);

  test("hosts that chose the same id and token each get their own progress", async () => {
    const gate = randomUUID();
    const hosts = await twoHosts();
    const calls = hosts.map((host, at) => {
      const steps = [1, 2].flatMap((progress) => [{ progress: { progress, message: `host ${at}` } }, { wait: gate }]);
      return host.call(act, { steps }, { meta: { progressToken: "same" } });
    });
    await until(() => hosts.every((host) => host.heard.length > 0));
    lab.open(gate);
    await Promise.all(calls);
    for (const [at, host] of hosts.entries()) {
      expect(host.heardOf("notifications/progress")).toEqual(
        [1, 2].map((progress) => ({ progressToken: "same", progress, message: `host ${at}` })),
      );
    }
    await hosts[0].call(act, { steps: [{ progress: { progress: 3 } }] });
    expect(hosts[0].heard).toHaveLength(2);
  });

  test("a cancellation ends that host's call, and not another's with the same id", async () => {
    const [gate, stop] = [randomUUID(), new AbortController()];
    const [keeper, dropper] = await twoHosts();
    const kept = keeper.call(act, { tag: `kept ${gate}`, steps: [{ wait: gate }] });
    const dropped = dropper
      .call(act, { tag: gate, steps: [{ wait: gate }] }, { signal: stop.signal })
      .catch(() => ({}));
    const [own, other] = [await shared.arrival(server, gate), await shared.arrival(server, `kept ${gate}`)];
    const cancelled = () => lab.received(server, "notifications/cancelled").map(({ params }) => params.requestId);
    stop.abort();
    await until(() => cancelled().includes(own.id));
    expect((await dropped).result).toBeUndefined();
    lab.open(gate);
    expect(report(await kept).args.tag).toBe(`kept ${gate}`);
    expect(cancelled()).not.toContain(other.id);
    // The server's late answer shows that it has finished with the cancelled call.
    await keeper.call(act, { steps: [{ sleep: 25 }] });
  });

  test("a log message reaches the host whose call it is, at that host's level", async () => {
    const [host, bystander] = await twoHosts();
    await bystander.listen();
    if (kind.era === "legacy") await host.request("logging/setLevel", { level: "warning" });
    const steps = ["info", "error"].map((level) => ({ log: { level, data: level } }));
    await host.call(act, { steps }, { meta: kind.era === "modern" ? { [LOG_LEVEL]: "warning" } : undefined });
    expect(host.heardOf("notifications/message")).toEqual([{ level: "error", data: "error" }]);
    await bystander.names();
    expect(bystander.heardOf("notifications/message")).toEqual([]);
  });

  test("a burst of list changes is announced, and costs one refresh of each list", async () => {
    const host = await connectHost(shared, kind);
    await host.listen();
    const name = `${kind.era}_${kind.transport}`;
    const entries = { tools: name, prompts: { name }, resources: { name, uri: `${server}://${name}` } };
    const features = Object.keys(entries);
    const fetches = () => features.map((feature) => lab.received(server, `${feature}/list`).length);
    const before = fetches();
    const notices = features.map((to) => `{"jsonrpc":"2.0","method":"notifications/${to}/list_changed"}\n`);
    const steps = [
      ...features.map((to) => ({ add: { to, entry: entries[to] } })),
      { write: notices.join("").repeat(20) },
    ];
    await host.call(act, { steps });
    await until(() => features.every((feature) => host.heardOf(`notifications/${feature}/list_changed`).length));
    expect(fetches()).toEqual(before.map((count) => count + 1));
    expect(report(await host.call(`${server}__${name}`)).name).toBe(name);
  });

  test("a resource's updates reach its subscribers alone, under the URI that they used", async () => {
    const id = randomUUID();
    const uri = `note://${server}.via-switchboard/${id}`;
    const [host, bystander] = await twoHosts();
    const stream = await host.listen([uri]);
    await bystander.listen([`note://${server === "legacy" ? "modern" : "legacy"}.via-switchboard/${id}`]);
    const update = (own) => ({ announce: "notifications/resources/updated", params: { uri: `note://${own}` } });
    await host.call(act, { steps: [update(`${id}-other`), update(id), update(`${id}/part`)] });
    const updates = (one) => one.heardOf("notifications/resources/updated").map((params) => params.uri);
    await expect.poll(() => updates(host)).toEqual([uri, `${uri}/part`]);
    expect(updates(bystander)).toEqual([]);

    const listen = lab.received(server, "subscriptions/listen").findLast(({ text }) => text.includes(id));
    if (kind.era === "legacy") await host.request("resources/unsubscribe", { uri });
    else stream.close();
    await until(() =>
      server === "legacy"
        ? lab.received(server, "resources/unsubscribe").some(({ params }) => params.uri === `note://${id}`)
        : lab.received(server, "notifications/cancelled").some(({ params }) => params.requestId === listen.id),
    );
  });
});

test.each(["legacy", "modern"])("a %s server's log is for nobody while two hosts have calls there", async (server) => {
  const gate = randomUUID();
  const [waiter, talker] = [await shared.host("legacy"), await shared.host("legacy")];
  const waiting = waiter.call(`${server}__act`, { tag: gate, steps: [{ wait: gate }] });
  await shared.arrival(server, gate);
  report(await talker.call(`${server}__act`, { steps: [{ log: { level: "error", data: "private" } }] }));
  lab.open(gate);
  report(await waiting);
  expect([...waiter.heard, ...talker.heard]).toEqual([]);
});

test("a modern host that names no log level gets no log", async () => {
  const host = await shared.host("modern");
  report(await host.call("legacy__act", { steps: [{ log: { level: "emergency", data: "unasked" } }] }));
  expect(host.heard).toEqual([]);
});

test.each(["legacy", "modern"])("a %s server's answer to an id that was never sent is only logged", async (server) => {
  const host = await shared.host("modern");
  const write = `{"jsonrpc":"2.0","id":"stray-${server}","result":{"content":[]}}`;
  expect(report(await host.call(`${server}__act`, { steps: [{ write }] })).server).toBe(server);
  expect(shared.log()).toMatch(new RegExp(`stray-${server}.*never sent`));
});

test.each([
  ...["http", "sse", "ws"].map((transport) => ({ era: "legacy", transport })),
  ...["http", "ws"].map((transport) => ({ era: "modern", transport })),
])("progress, logs, changes and cancellation cross $transport to a $era server", async (kind) => {
  const own = new Lab();
  const uri = "doc://a";
  const { url } = await own.remotePuppet("a", { ...kind, resources: [{ name: "a", uri }] });
  const host = await (await own.start({ servers: { a: { url } } })).host("legacy");
  await host.listen([uri]);
  const steps = [
    { progress: { progress: 1 } },
    { log: { level: "info", data: "hello" } },
    { announce: "notifications/resources/updated", params: { uri } },
    { add: { to: "tools", entry: "new" } },
    { announce: "notifications/tools/list_changed" },
    { wait: "never" },
  ];
  const stop = new AbortController();
  const calling = host.call("a__act", { steps }, { meta: { progressToken: 1 }, signal: stop.signal });
  await expect
    .poll(() => host.heard.map(({ method }) => method.replace("notifications/", "")).sort())
    .toEqual(["message", "progress", "resources/updated", "tools/list_changed"]);

  stop.abort();
  await calling;
  const [{ id }] = own.received("a", "tools/call");
  const isByClosing = kind.era === "modern" && kind.transport === "http";
  const sign = isByClosing ? { event: "hung up", id } : { params: expect.objectContaining({ requestId: id }) };
  await expect.poll(() => own.events("a")).toContainEqual(expect.objectContaining(sign));
});
