import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { everything } from "./reference-servers.ts";
import { sdkHost } from "./sdk-hosts.ts";

const CALLS = [
  ["echo", { message: 'a "b"\n\\ 👩‍💻' }],
  ["echo", { message: 7 }],
  ...["error", "success", "debug"].map((messageType) => ["get-annotated-message", { messageType, includeImage: true }]),
  ["get-resource-links", { count: 4 }],
  ...["Text", "Blob"].map((resourceType) => ["get-resource-reference", { resourceType, resourceId: 3 }]),
  ["get-resource-reference", { resourceId: -1 }],
  ["get-structured-content", { location: "New York" }],
  ["get-sum", { a: 0.1, b: 1e21 }],
  ["get-tiny-image", {}],
  ["gzip-file-as-resource", { name: "a.gz", data: "data:,packed", outputType: "resource" }],
  ["gzip-file-as-resource", { name: "b.gz", data: "data:,packed", outputType: "resourceLink" }],
  ["trigger-long-running-operation", { duration: 0.01, steps: 1 }],
  ["trigger-elicitation-request", {}],
  ["trigger-url-elicitation", { url: "https://example.com/", elicitationId: "one" }],
  ["trigger-sampling-request", { prompt: "Why?", maxTokens: 9 }],
];
/** These report on their own process, or start timers in it. */
const NOT_DETERMINISTIC = ["get-env", "toggle-simulated-logging", "toggle-subscriber-updates"];
/** It takes four seconds, and the gateway lists its task as optional. */
const NEEDS_TASKS = "simulate-research-query";
const PROMPTS = [
  ["simple-prompt", {}],
  ["args-prompt", { city: "Paris", state: "Texas" }],
  ["completable-prompt", { department: "Sales", name: "Eve" }],
  ["resource-prompt", { resourceType: "Text", resourceId: "2" }],
];

const lab = new Lab(false);
const hosts = {};

beforeAll(async () => {
  const { url } = await lab.start({ servers: { demo: everything } });
  [hosts.direct, hosts["1.x"], hosts["2.x modern"]] = await Promise.all([
    sdkHost(lab, "1.x", everything),
    sdkHost(lab, "1.x", url),
    sdkHost(lab, "2.x modern", url),
  ]);
  await until(async () => (await hosts["1.x"].client.listTools()).tools.length > 0);
});
afterAll(() => lab.close());

/** Leaves out the gateway's names, and the time of day that dynamic resources hold, some in base64. */
function comparable(key, value) {
  if (typeof value !== "string") return value;
  if (key === "name") return value.replace(/^demo__/, "");
  if (key === "uri") return value.replace("//demo.via-switchboard/resource/session/", "//resource/session/");
  return (key === "blob" ? Buffer.from(value, "base64").toString("latin1") : value).replace(/created at .*/, "");
}

describe.each(["1.x", "2.x modern"])("through the gateway, SDK %s", (sdk) => {
  /** Runs `ask(host, prefix)` both ways, expects the same outcome, and gives it. */
  async function same(ask) {
    const outcomes = [ask(hosts.direct, ""), ask(hosts[sdk], "demo__")].map(async (outcome) =>
      JSON.parse(JSON.stringify(await outcome, comparable)),
    );
    const [direct, relayed] = await Promise.all(outcomes);
    // The modern era adds these to a result.
    if (sdk === "2.x modern") for (const key of ["ttlMs", "cacheScope", "_meta"]) delete relayed[key];
    expect(relayed).toEqual(direct);
    return direct;
  }

  test("lists and calls every deterministic tool of server-everything with the same answers", async () => {
    const tools = await same(async ({ client }, prefix) => {
      const listed = (await client.listTools()).tools.filter(({ name }) => name !== prefix + NEEDS_TASKS);
      // `execution` is about legacy tasks, and the modern era has no such field.
      return sdk === "1.x" ? listed : listed.map(({ execution: _, ...tool }) => tool);
    });
    const covered = new Set([...CALLS.map(([name]) => name), ...NOT_DETERMINISTIC]);
    expect(new Set(tools.map(({ name }) => name))).toEqual(covered);
    for (const [name, args] of CALLS) await same(({ call }, prefix) => call(prefix + name, args));
    await same(async ({ client, call }, prefix) => {
      const { content } = await call(`${prefix}gzip-file-as-resource`, { name: `${sdk[0]}.gz`, data: "data:,new" });
      return client.readResource({ uri: content[0].uri });
    });
    const asked = await same(({ questions }) =>
      questions.splice(0).map(({ method, params: { _meta, elicitationId, ...params } }) => ({ method, params })),
    );
    expect(asked).toHaveLength(3);
  });

  test("gets every prompt and completion with the same answers", async () => {
    const { prompts } = await same(({ client }) => client.listPrompts());
    expect(prompts.map(({ name }) => name)).toEqual(PROMPTS.map(([name]) => name));
    for (const [name, args] of PROMPTS) {
      await same(({ client }, prefix) => client.getPrompt({ name: prefix + name, arguments: args }));
    }
    const { completion } = await same(({ client }, prefix) =>
      client.complete({
        ref: { type: "ref/prompt", name: `${prefix}completable-prompt` },
        argument: { name: "name", value: "" },
        context: { arguments: { department: "Sales" } },
      }),
    );
    expect(completion.values).toContain("Eve");
  });

  test("reads every resource and template with the same answers", async () => {
    const uris = async ({ client }) => (await client.listResources()).resources.map(({ uri }) => uri).sort();
    // The gzip tool adds resources, and the gateway hears of them a moment later.
    await expect.poll(() => uris(hosts[sdk])).toEqual(await uris(hosts.direct));
    const { resources } = await same(({ client }) => client.listResources());
    const { resourceTemplates } = await same(({ client }) => client.listResourceTemplates());
    expect(resources.length).toBeGreaterThan(5);
    expect(resourceTemplates).toHaveLength(2);
    for (const { uri } of resources) await same(({ client }) => client.readResource({ uri }));
    for (const { uriTemplate: uri } of resourceTemplates) {
      await same(({ client }) => client.readResource({ uri: uri.replace("{resourceId}", "5") }));
      const argument = { name: "resourceId", value: "5" };
      await same(({ client }) => client.complete({ ref: { type: "ref/resource", uri }, argument }));
    }
  });
});
