import { expect, test } from "vitest";
import { form } from "../fixtures/both-eras.ts";
import { ERAS, Lab } from "../fixtures/lab.ts";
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

test("a long answer, prompt argument or server's state passes in both eras, and a changed state does not", async () => {
  const lab = new Lab();
  const gateway = await lab.start({ servers: { a: lab.puppet("a", { era: "modern", prompts: [{ name: "p" }] }) } });
  // The puppet keeps the first answer in the state of its second question.
  const steps = [{ ask: form("long") }, { ask: form("short") }, { raw: { content: [] } }];
  const answer = ({ params }) => ({
    action: "accept",
    content: { name: params.message === "long" ? "x".repeat(6.5e6) : "" },
  });
  for (const era of ERAS) {
    const host = await gateway.host(era, { answer });
    expect((await host.call("a__act", { steps })).result).toMatchObject({ content: [] });
    expect(
      (await host.request("prompts/get", { name: "a__p", arguments: { a: "x".repeat(1.1e6) } })).error,
    ).toBeUndefined();
  }
  const host = await gateway.host("modern");
  const raw = { resultType: "input_required", inputRequests: { a: form() }, requestState: "x".repeat(6.5e6) };
  const params = { name: "a__act", arguments: { steps: [{ raw }] } };
  const { requestState } = (await host.request("tools/call", params)).result;
  const changed = `${requestState.slice(0, 1000)}AAAA${requestState.slice(1004)}`;
  expect((await host.request("tools/call", { ...params, requestState: changed })).error.message).toContain(
    "requestState",
  );
});
