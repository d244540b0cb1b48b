import { describe, expect, test } from "vitest";
import { accept, bothEras, form } from "../fixtures/both-eras.ts";
import { connectHost, ROUTES } from "../fixtures/channel-host.ts";
import { ERAS, Lab } from "../fixtures/lab.ts";

const named = (key) => (id) => ({ name: id, [key]: id });
const shared = bothEras((era) => ({
  tools: ["act", { name: "app", inputSchema: { type: "object" }, _meta: { ui: { resourceUri: "ui://widget" } } }],
  prompts: [{ name: "greet", arguments: [{ name: "who" }] }],
  resources: ["file:///notes.txt", "ui://widget", `${era}://own`].map(named("uri")),
  resourceTemplates: ["db://rows/{id}", `${era}://items/{id}{?view}`].map(named("uriTemplate")),
  pageSize: 2,
}));

/** The server that a URI reads from, and the URI as that server got it. */
async function source(host, uri) {
  const [content] = (await host.request("resources/read", { uri })).result.contents;
  expect(content.uri).toBe(uri);
  const { server, uri: own } = JSON.parse(content.text);
  return [server, own];
}

describe.each(ROUTES)("a $era host on $transport and a $server server", ({ server, ...kind }) => {
  /** The server's half of a merged list. */
  const halfOf = (all) => (server === "legacy" ? all.slice(0, all.length / 2) : all.slice(all.length / 2));

  test("listed resources and templates read from their server, and only those that collide are marked", async () => {
    const host = await connectHost(shared, kind);
    const resources = halfOf((await host.request("resources/list")).result.resources);
    expect(resources.map(({ uri, name }) => uri === name)).toEqual([false, false, true]);
    for (const { uri, name } of resources) {
      expect(new URL(uri).protocol).toBe(new URL(name).protocol);
      expect(await source(host, uri)).toEqual([server, name]);
    }
    const templates = halfOf((await host.request("resources/templates/list")).result.resourceTemplates);
    expect(templates.map(({ uriTemplate, name }) => uriTemplate === name)).toEqual([false, true]);
    const expand = (template) => template.replace("{id}", "a%20b").replace("{?view}", "?view=1");
    for (const { uriTemplate, name } of templates) {
      expect(await source(host, expand(uriTemplate))).toEqual([server, expand(name)]);
      const ref = { type: "ref/resource", uri: uriTemplate };
      const { result } = await host.request("completion/complete", { ref, argument: { name: "id", value: "" } });
      expect(result.completion.values).toEqual([server, name]);
    }
  });

  test("links, embedded resources and an app's page read from the server that issued them", async () => {
    const host = await connectHost(shared, kind);
    const anothers = `${ERAS.find((era) => era !== server)}://own`;
    const uris = ["file:///notes.txt", "urn:unlisted:1", anothers, `${server}://items/7`];
    const raw = {
      content: [
        ...uris.map((uri) => ({ type: "resource_link", name: "link", uri })),
        { type: "resource", resource: { uri: "db://rows/1", text: "file:///notes.txt" } },
      ],
      structuredContent: { uri: "file:///notes.txt" },
      _meta: { ui: { resourceUri: "ui://widget" } },
    };
    const { content, structuredContent, _meta } = (await host.call(`${server}__act`, { steps: [{ raw }] })).result;
    const app = (await host.request("tools/list")).result.tools.find(({ name }) => name === `${server}__app`);
    const seen = [
      ...content.map((block) => (block.resource ?? block).uri),
      _meta.ui.resourceUri,
      app._meta.ui.resourceUri,
    ];
    expect(await Promise.all(seen.map((uri) => source(host, uri)))).toEqual(
      [...uris, "db://rows/1", "ui://widget", "ui://widget"].map((uri) => [server, uri]),
    );
    expect(seen[3]).toBe(uris[3]);
    expect([structuredContent.uri, content[4].resource.text]).toEqual(Array(2).fill("file:///notes.txt"));
  });

  test("prompts and their completions are routed by their prefixed names", async () => {
    const host = await connectHost(shared, kind);
    const [{ name }] = halfOf((await host.request("prompts/list")).result.prompts);
    expect(name).toBe(`${server}__greet`);
    const { messages } = (await host.request("prompts/get", { name, arguments: { who: "you" } })).result;
    expect(JSON.parse(messages[0].content.text)).toMatchObject({ server, name: "greet", arguments: { who: "you" } });
    const completed = await host.request("completion/complete", { ref: { type: "ref/prompt", name }, argument: {} });
    expect(completed.result.completion.values).toEqual([server, "greet"]);
    expect((await host.request("prompts/get", { name: "greet" })).error.code).toBe(-32602);
  });
});

describe.each(ERAS)("a %s host", (era) => {
  const notFound = era === "legacy" ? -32002 : -32602;

  test("gets its era's error for an unknown URI, and the choices for an ambiguous one", async () => {
    const host = await shared.host(era);
    for (const uri of ["nowhere://x", "file://nobody.via-switchboard//notes.txt"])
      expect((await host.request("resources/read", { uri })).error).toMatchObject({ code: notFound, data: { uri } });
    const { error } = await host.request("resources/read", { uri: "file:///notes.txt" });
    expect(error.code).toBe(-32602);
    const choices = await Promise.all(error.message.match(/file:[^,]+/g).map((uri) => source(host, uri)));
    expect(choices.map(([server]) => server)).toEqual(ERAS);
    const ref = { type: "ref/resource", uri: "nowhere://{x}" };
    expect((await host.request("completion/complete", { ref })).error.code).toBe(-32602);
  });

  test("gets the members of a read that its era has, and no others", async () => {
    const host = await shared.host(era);
    const expected = era === "modern" ? ["cacheScope", "contents", "resultType", "ttlMs"] : ["contents"];
    for (const server of ERAS) {
      const { result } = await host.request("resources/read", { uri: `${server}://own` });
      expect(Object.keys(result).sort()).toEqual(expected);
    }
  });
});

test("a server's own refusals are put in the host's terms, and a prompt may ask and link", async () => {
  const lab = new Lab();
  const failing = (code) => `"error":{"code":${code},"message":"No"}`;
  const link = { type: "resource_link", name: "n", uri: "x://unlisted" };
  const puppet = (era, code, prompt) =>
    lab.puppet(era, {
      era,
      prompts: [{ name: "p" }],
      resources: [named("uri")(`${era}://gone`)],
      answers: { "resources/read": failing(code), "completion/complete": failing(-32601), "prompts/get": prompt },
    });
  const servers = {
    legacy: puppet("legacy", -32002, { messages: [{ role: "user", content: link }] }),
    modern: puppet("modern", -32602, { resultType: "input_required", inputRequests: { q: form() } }),
  };
  const gateway = await lab.start({ servers });
  for (const era of ERAS) {
    const host = await gateway.host(era);
    for (const server of ERAS) {
      const { error } = await host.request("resources/read", { uri: `${server}://gone` });
      expect(error).toEqual({ code: era === "legacy" ? -32002 : -32602, message: "No" });
      const completed = await host.request("completion/complete", {
        ref: { type: "ref/prompt", name: `${server}__p` },
      });
      expect(completed.result.completion).toEqual({ values: [] });
    }
    const { messages } = (await host.request("prompts/get", { name: "legacy__p" })).result;
    expect(messages[0].content.uri).toBe("x://legacy.via-switchboard/unlisted");
  }
  const host = await gateway.host("legacy", {
    answer: (question) => (host.heard.length === 1 ? accept(question) : { error: { code: -1, message: "Enough" } }),
  });
  expect((await host.request("prompts/get", { name: "modern__p" })).error.message).toContain("Enough");
  expect(lab.received("modern", "prompts/get")[1].params.inputResponses).toEqual({ q: accept(form()) });
});

test("a read is cached for its ttlMs, until its server says that it has changed", async () => {
  const lab = new Lab();
  const uri = "doc://a";
  const a = lab.puppet("a", { era: "modern", resources: [named("uri")(uri)], hints: { ttlMs: 600_000 } });
  const gateway = await lab.start({ servers: { a } });
  const [modern, legacy] = [await gateway.host("modern"), await gateway.host("legacy")];
  await modern.listen([uri]);
  await modern.request("resources/read", { uri });
  expect((await modern.request("resources/read", { uri })).headers["cache-status"]).toContain("hit");
  expect(Object.keys((await legacy.request("resources/read", { uri })).result)).toEqual(["contents"]);
  expect(lab.received("a", "resources/read")).toHaveLength(1);
  await modern.call("a__look", { steps: [{ announce: "notifications/resources/updated", params: { uri } }] });
  await legacy.request("resources/read", { uri });
  expect(lab.received("a", "resources/read")).toHaveLength(2);
});
