import { PassThrough } from "node:stream";
import { text as readText } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { joined } from "../../src/lib/outbox.ts";
import { oneLine } from "../../src/protocol/json.ts";
import { parseLargeResult } from "../../src/protocol/large-result.ts";
import { parseMessage } from "../../src/protocol/messages.ts";
import { objectText, SEEDED } from "../fixtures/json-texts.ts";
import { Lab, PAIRINGS } from "../fixtures/lab.ts";

const content = `"content":[{"type":"text","text":"${'é😀\u2028 \\"x\\" '.repeat(20_000)}"}],"n":1.10`;
const answering = (raw) => ({ steps: [{ raw }] });

describe.each(PAIRINGS)("a $server server's large result", ({ host: hostEra, server: era }) => {
  const start = async () => {
    const lab = new Lab();
    return lab.start({ servers: { a: lab.puppet("a", { era }) } });
  };
  const [sent, expected] = [era, hostEra].map((one) => (one === "modern" ? '"resultType":"complete",' : "") + content);

  test(`reaches a ${hostEra} host as it was written, as JSON and as an event`, async () => {
    const host = await (await start()).host(hostEra);
    const plain = await host.call("a__act", answering(`"result":{${sent}}`));
    const steps = [{ progress: { progress: 1 } }, { raw: `"result":{${sent}}` }];
    const streamed = await host.call("a__act", { steps }, { meta: { progressToken: 1 } });
    expect(streamed.headers["content-type"]).toBe("text/event-stream");
    for (const { id, text } of [plain, streamed])
      expect(text === `{"jsonrpc":"2.0","id":${id},"result":{${expected}}}`).toBe(true);
  });

  test(`fails a ${hostEra} host's call if it is not valid JSON-RPC`, async () => {
    const host = await (await start()).host(hostEra);
    for (const raw of [`"result":{${sent},}`, `"result":{${sent},"tab":"\t"}`, `"result":[{${sent}}]`]) {
      const { result } = await host.call("a__act", answering(raw));
      expect(result).toMatchObject({ isError: true, content: [{ text: "a: its answer is not valid JSON-RPC" }] });
    }
  });
});

test("a large result reaches a stdio host as it was written", async () => {
  const lab = new Lab();
  const { gateway } = await lab.start({ servers: { a: lab.puppet("a") } });
  const [input, output] = [new PassThrough(), new PassThrough()];
  const params = { name: "a__act", arguments: answering(`"result":{${content}}`) };
  input.end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }));
  const written = readText(output);
  await gateway.serveStreams(input, output);
  output.end();
  expect((await written) === `{"jsonrpc":"2.0","id":1,"result":{${content}}}\n`).toBe(true);
});

test("a result whose long strings stay bytes reads and is edited as one that is decoded", () => {
  const long = `"${'é\\"\\n'.repeat(2000)}"`;
  const holds = fc.property(objectText, (other) => {
    const body = `{"list":[{"a":${long},"n":1.10},${long}],"other":${oneLine(other)},"__proto__":${long},${long}:1}`;
    const line = Buffer.from(`{"jsonrpc":"2.0","id":1,"result":${body}}`);
    const [bytes, decoded] = [parseLargeResult(line).body, parseMessage(line.toString()).body];
    const edits = [
      (json) => json,
      (json) => json.plus("new", "1"),
      (json) => json.plus("new", "1").minus("new", "1"),
      (json) => json.with({ other: undefined, n: json.members.get("list") }),
      (json) => json.map("list", (item) => item.with({ n: "2" })),
      (json) => json.array("list")[0],
    ];
    for (const edit of edits) {
      const [got, expected] = [edit(bytes), edit(decoded)];
      expect(Buffer.isBuffer(got.toData())).toBe(true);
      const readings = (json) => [
        json.text,
        String(joined(json.sendable("<", ">"))),
        JSON.stringify([json.value, ...json.members]),
      ];
      expect(readings(got).join() === readings(expected).join()).toBe(true);
    }
  });
  fc.assert(holds, { ...SEEDED, numRuns: 30 });
});

test("a line that is not UTF-8, or not a result, does not stay bytes", () => {
  const a = `"a":"${"x".repeat(5000)}"`;
  const lines = [`{"id":1,"result":{${a},"b":"\xff"}}`, `{"id":1,"error":{${a}}}`, `[{"id":1,"result":{${a}}}]`];
  for (const line of lines) expect(parseLargeResult(Buffer.from(line, "latin1"))).toBeUndefined();
});

test("a long string stays bytes just if JSON.parse takes it, wherever its escapes fall", () => {
  const piece = fc.constantFrom("a", "é", '"', "\\", '\\"', "\\\\", "\\n", "\\x", "\\u00e9", "\\u12g4", "\t", "\x7f");
  const holds = fc.property(fc.nat(7), fc.array(piece, { maxLength: 8 }), (shift, pieces) => {
    const body = `{"text":"${"x".repeat(5000 + shift)}${pieces.join("")}....","isError":true}`;
    const result = parseLargeResult(Buffer.from(`{"id":1,"result":${body}}`));
    if (!result) return void expect(() => JSON.parse(body)).toThrow();
    expect([result.body.text, result.body.value.isError]).toEqual([body, true]);
    expect(result.body.value.text).toBe(JSON.parse(body).text);
  });
  fc.assert(holds, { ...SEEDED, numRuns: 3000 });
});

test("a key after a long string is found, and a long string beside the result is not cut out", () => {
  const long = `"${"é".repeat(3000)}"`;
  const { body } = parseLargeResult(Buffer.from(`{"result":{"a":${long},"b":[{"uri":"x"}]},"id":1}`));
  expect([body.mentions('"uri"'), body.mentions("Template"), body.value.b]).toEqual([true, false, [{ uri: "x" }]]);
  expect(parseLargeResult(Buffer.from(`{"note":${long},"id":1,"result":{"a":${long}}}`))).toBeUndefined();
});
