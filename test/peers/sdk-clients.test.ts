import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { everything, filesystem, remoteEverything } from "./reference-servers.ts";
import { SDKS, sdkHost, stdioCommand } from "./sdk-hosts.ts";

const DOCUMENT = "demo://resource/static/document/features.md";
const shared = new Lab(false);
const servers = { demo: everything, files: filesystem(shared.folder) };
let origin = "";

beforeAll(async () => {
  ({ origin } = await shared.start({ servers }));
});
afterAll(() => shared.close());

async function usesEverything({ client, call, text, watch, questions, notices }) {
  await expect.poll(() => text("demo__echo", { message: "Hà Nội\n\u2028" })).toBe("Echo: Hà Nội\n\u2028");
  const { tools } = await client.listTools();
  expect(tools.map(({ name }) => name)).toContain("demo__get-structured-content");
  expect((await call("demo__get-structured-content", { location: "Chicago" })).structuredContent.humidity).toBe(82);
  await expect(call("demo__absent")).rejects.toMatchObject({ code: -32602 });

  const progress = [];
  const onprogress = (report) => progress.push(report);
  await text("demo__trigger-long-running-operation", { duration: 0.1, steps: 2 }, { onprogress });
  expect(progress[0]).toMatchObject({ progress: 1, total: 2 });

  expect(await text("demo__trigger-elicitation-request")).toContain("Name: Ada");
  expect(await text("demo__trigger-sampling-request", { prompt: "Why?" })).toContain("Forty-two");
  expect(await text("demo__trigger-url-elicitation", { url: "https://example.com/pay" })).toContain("completed");
  expect(questions.map(({ params }) => params)).toMatchObject([
    { requestedSchema: { required: ["name"] } },
    { messages: [{ content: { text: expect.stringContaining("Why?") } }] },
    { mode: "url", url: "https://example.com/pay" },
  ]);

  const { messages } = await client.getPrompt({ name: "demo__args-prompt", arguments: { city: "Hue" } });
  expect(messages[0].content.text).toContain("Hue");
  const ref = { type: "ref/prompt", name: "demo__completable-prompt" };
  const { completion } = await client.complete({ ref, argument: { name: "department", value: "E" } });
  expect(completion.values).toEqual(["Engineering"]);

  await watch(DOCUMENT);
  const { content } = await call("demo__gzip-file-as-resource", { name: randomUUID(), data: "data:,packed" });
  const { contents } = await client.readResource({ uri: content[0].uri });
  expect(String(gunzipSync(Buffer.from(contents[0].blob, "base64")))).toBe("packed");
  await text("demo__toggle-subscriber-updates");
  await expect.poll(() => notices.map(({ params }) => params?.uri)).toContain(DOCUMENT);
  await text("demo__toggle-subscriber-updates");
  await expect.poll(() => notices.map(({ method }) => method)).toContain("notifications/resources/list_changed");
}

test.each([
  ...SDKS.flatMap((sdk) => [
    { sdk, transport: "HTTP" },
    { sdk, transport: "stdio" },
  ]),
  { sdk: "1.x", transport: "SSE" },
])("SDK $sdk over $transport uses all of server-everything and server-filesystem", async ({ sdk, transport }) => {
  const lab = new Lab();
  lab.write({ servers });
  const target = { HTTP: `${origin}/mcp`, SSE: `${origin}/sse`, stdio: stdioCommand(lab) }[transport];
  const host = await sdkHost(lab, sdk, target);
  if (sdk !== "1.x") expect(`2.x ${host.client.getProtocolEra()}`).toBe(sdk);
  await usesEverything(host);

  const path = join(shared.folder, `${randomUUID()}.txt`);
  await expect.poll(() => host.text("files__write_file", { path, content: "São Paulo" })).toContain(path);
  expect(readFileSync(path, "utf8")).toBe("São Paulo");
  expect(await host.text("files__read_text_file", { path })).toBe("São Paulo");
  await expect(host.text("files__read_text_file", { path: lab.configFile })).rejects.toThrow(/Access denied/);
  expect(host.errors).toEqual([]);
});

test.each([
  { transport: "streamableHttp", sdk: "2.x modern" },
  { transport: "sse", sdk: "1.x" },
])("server-everything's own $transport transport is detected and carries everything", async ({ transport, sdk }) => {
  const lab = new Lab();
  const { url } = await lab.start({ servers: { demo: { url: await remoteEverything(lab, transport) } } });
  const host = await sdkHost(lab, sdk, url);
  await usesEverything(host);
  expect(host.errors).toEqual([]);
});
