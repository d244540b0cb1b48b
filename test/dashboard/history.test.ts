import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { segmentFile } from "../../src/plugins/history/segments.ts";
import { Lab } from "../fixtures/lab.ts";

const lab = new Lab(false);
const START = Date.now() - 60_000;
const PAYLOAD = `{"n":9007199254740993,"n":1.0,"text":"${"é".repeat(70_000)}"}`;
let get: (path: string) => Promise<Response>;

/** Three gateways wrote 600 calls, 120 in each millisecond. One of them crashed in mid-line. */
beforeAll(async () => {
  const { adminToken, origin } = await lab.start({ servers: {} });
  const folder = join(lab.env.SWITCHBOARD_STATE_DIR, "history");
  mkdirSync(folder, { recursive: true });
  for (let n = 0; n < 600; n++) {
    const time = new Date(START + Math.floor(n / 120)).toISOString();
    const call = {
      v: 1,
      time,
      principal: "key:ann",
      method: "tools/call",
      name: `t${n}`,
      server: n === 7 ? "Gone" : "a",
      outcome: n % 200 === 9 ? "timeout" : "ok",
      reason: n === 9 ? 'No "Über" here' : undefined,
      ms: { 1: 950, 2: 1200, 3: 20_000, 4: 45_000 }[n] ?? 1,
      waitedMs: n === 4 ? 44_900 : undefined,
      parent: n === 5 ? "c6" : undefined,
      id: `c${n}`,
    };
    const line = `${JSON.stringify(call).slice(0, -1)},"arguments":${n === 300 ? PAYLOAD : `"${"é".repeat(400)}"`}}\n`;
    appendFileSync(segmentFile(folder, START, `w${n % 3}`, 1), line);
  }
  appendFileSync(segmentFile(folder, START, "w0", 1), '{"v":1,"time":"20');
  get = (path) => fetch(`${origin}/api/${path}`, { headers: { authorization: `Bearer ${adminToken}` } });
});
afterAll(() => lab.close());

test("pages give every gateway's calls once, newest first, though many share a millisecond", async () => {
  const all = [];
  for (let before = ""; before !== undefined; ) {
    const { calls, next } = await (await get(`history?${new URLSearchParams({ before })}`)).json();
    all.push(...calls);
    before = next;
  }
  expect([all.length, new Set(all.map(({ id }) => id)).size]).toEqual([600, 600]);
  const times = all.map(({ time }) => Date.parse(time));
  expect(times).toEqual(times.toSorted((a, b) => b - a));
});

test("a payload stays the text that was written, across chunks of the file", async () => {
  const { calls } = await (await get("history?tool=t300")).json();
  expect(await (await get(`payloads?id=c300&endedAt=${Date.parse(calls[0].time)}`)).json()).toEqual({
    arguments: PAYLOAD,
  });
});

test.each([
  ["id=c30", ["c30"]],
  ["parent=c6", ["c5"]],
  ["server=gONE", ["c7"]],
  ["tool=T59*9", ["c599"]],
  ["tool=*5*5*5", ["c555"]],
  ["minMs=950", ["c1", "c2", "c3"]],
  ["minMs=1201", ["c3"]],
  ['text="üBER"', ["c9"]],
  ["text=9007199254740993", ["c300"]],
  ["text=outcome", []],
  ["outcome=failed", ["c209", "c409", "c9"]],
  [`outcome=failed&since=${START + 1}&until=${START + 2}`, ["c209"]],
])("the filter %s finds just its calls", async (query, ids) => {
  const { calls } = await (await get(`history?${query}`)).json();
  expect(calls.map(({ id }) => id).sort()).toEqual(ids);
});

test("a bad time, or a call that is gone, is refused with its cause", async () => {
  expect((await (await get("history?since=yesterday")).json()).error).toContain("since must be a time");
  expect((await (await get(`payloads?id=none&endedAt=${START}`)).json()).error).toContain("no longer kept");
});
