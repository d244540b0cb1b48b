import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Lab, until } from "../fixtures/lab.ts";
import { report } from "../fixtures/wire-host.ts";

const ask = { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object" } } };
const ACCEPT = { action: "accept", content: {} };

test("answers that came while the gateway was paused beat their timeouts, which still work afterwards", async () => {
  const lab = new Lab();
  const servers = {
    a: { ...lab.puppet("a"), timeout: "4s" },
    asking: lab.puppet("asking"),
    parking: lab.puppet("parking"),
  };
  const limits = { questionTimeout: "4s" };
  const gateway = await lab.serve({ servers, limits });
  const answer = {};
  const answered = new Promise((resolve) => {
    answer.resolve = resolve;
  });
  const host = await gateway.host("legacy", { answer: () => answered });
  await until(async () => (await host.names()).length === 6);
  // It joins only now, as a host's first list would wait for it and use up its startTimeout.
  const late = { ...lab.puppet("late", { startAfter: "paused" }), startTimeout: "4s", era: "legacy" };
  lab.write({ servers: { ...servers, late }, limits });
  await until(() => lab.pids("late").length);
  const asking = host.call("asking__act", { steps: [{ ask }] });
  const modern = await gateway.host("modern", { answer: () => answered });
  const parked = modern.call("parking__act", { steps: [{ ask }] });
  await until(() => modern.heard.length);
  const call = host.call("a__act", { steps: [{ wait: "paused" }, { pad: 2_000_000 }] });
  await until(() => lab.received("a", "tools/call").length && host.heardOf("elicitation/create").length);

  gateway.kill("SIGSTOP");
  lab.open("paused");
  answer.resolve(ACCEPT);
  await sleep(4500);
  gateway.kill("SIGCONT");

  expect(report(await call).pad).toHaveLength(2_000_000);
  expect(report(await asking).answers).toEqual([ACCEPT]);
  expect(report(await parked).answers).toEqual([ACCEPT]);
  await until(async () => (await host.names()).includes("late__act"));
  expect(lab.pids("late")).toHaveLength(1);
  expect((await host.call("a__act", { steps: [{ wait: "never" }] })).text).toContain("timed out");
});
