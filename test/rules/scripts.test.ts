import { expect, test } from "vitest";
import { ERAS, Lab } from "../fixtures/lab.ts";
import { ACCEPT, adminOf, ran, UNASKABLE } from "./setup.ts";

const answerOf = ({ result }) => result.content.at(-1).text;
const code = `
  const ends = [];
  for (const n of [1, 2, 3]) ends.push(await tools.a__act({ n }).then(() => "ran", () => "threw"));
  return ends.join();`;

const start = (lab) =>
  lab.start({
    servers: { a: lab.puppet("a"), team: { scripts: { all: { description: "All.", uses: ["a__*"], code } } } },
    profiles: { lean: { mode: "code" } },
    rules: [
      { tools: "team__all", action: "ask" },
      { when: "args.n == 1", action: "deny" },
      { when: "args.n == 2", action: "ask" },
    ],
  });

test.each(ERAS)("a script's calls are judged one by one, and a %s host is asked in mid-script", async (era) => {
  const lab = new Lab();
  const started = await start(lab);
  const lean = await started.host(era, { profile: "lean", answer: () => ACCEPT });
  expect(answerOf(await lean.call("run_code", { code }))).toBe("threw,ran,ran");
  const found = async (query) => (await started.api("GET", `history?${query}`)).calls;
  const [retry, first] = await found("tool=run_code");
  expect(await found(`continues=${first.id}`)).toEqual([retry]);
  const [asked] = await found(`parent=${first.id}&outcome=input_required`);
  expect(await found(`continues=${asked.id}`)).toMatchObject([{ parent: retry.id, approvedBy: "anonymous" }]);

  const answers = [ACCEPT, { action: "decline" }];
  const host = await started.host(era, { answer: () => answers.shift() });
  expect(answerOf(await host.call("team__all"))).toBe("threw,threw,ran");
  expect(ran(lab).map(({ n }) => n)).toEqual([2, 3, 3]);
});

test("a stored script and its call each wait for an administrator", async () => {
  const started = await start(new Lab());
  const call = (await started.host("modern", UNASKABLE)).call("team__all");
  for (const tool of ["team__all", "a__act"]) expect((await adminOf(started).decide("approve")).body.tool).toBe(tool);
  expect(answerOf(await call)).toBe("threw,ran,ran");
  const [script, , inner] = (await started.api("GET", "history")).calls;
  expect(script.waitedMs).toBeGreaterThan(inner.waitedMs);
});
