import { expect, test } from "vitest";
import { Lab } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

test("bulk data passes in arguments, and anywhere else gets a refusal that names the limit", async () => {
  const lab = new Lab();
  const host = await (await lab.start({ servers: { a: lab.puppet("a") } })).host("legacy");
  const refusal = async (method, params) => (await host.request(method, { name: "a__act", ...params })).error.message;
  const many = Object.fromEntries(Array.from({ length: 10_001 }, (_, at) => [`k${at}`, 0]));
  const long = "x".repeat(2 ** 20);
  const bulky = [
    many,
    { _meta: many },
    { _meta: { arguments: many } },
    { inputResponses: { a: many } },
    { arguments: {}, cursor: long },
    { ref: "arguments", uri: long },
  ];
  for (const params of bulky) expect(await refusal("tools/call", params)).toContain("at most 10000 members and 1");
  expect(await refusal("resources/read", { uri: long.slice(-70_000) })).toContain("at most 65536 characters");
  expect(await refusal("tools/call", { _meta: { progressToken: long.slice(-3000) } })).toContain("at most 2048");
  report(await host.call("a__act", { ...many, long }));
});
