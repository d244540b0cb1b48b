import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromRoot, Lab, until } from "../fixtures/lab.ts";
import { textOf } from "../rules/setup.ts";
import { wttrReply } from "../servers/replies.ts";
import { standIn, standIns } from "../servers/stand-ins.ts";

const NAMES = ["trip", "budget", "alert"];
const example = (name) => fromRoot(`docs/examples/plugins/${name}.ts`);

test("the manual shows the examples as they are, and they compile against the published types", async () => {
  const page = readFileSync(fromRoot("docs/how-to/write-a-plugin.md"), "utf8");
  for (const name of NAMES) expect(page).toContain(readFileSync(example(name), "utf8"));
  const options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", ...NAMES.map(example)];
  const tsc = new Lab().spawn(process.execPath, [fromRoot("node_modules/typescript/bin/tsc"), ...options]);
  expect([await tsc.closed, tsc.out]).toEqual([[0, null], ""]);
});

test("the briefing joins the bundled weather and search servers' results", async () => {
  const lab = new Lab();
  const found = { organic: [{ title: "Elephanta Caves", link: "https://example.com/caves", snippet: "Old." }] };
  const { env } = await standIns({ WTTR: [200, wttrReply()], SERPER: [200, found] });
  lab.write({
    servers: { weather: { builtin: "weather" }, search: { builtin: "search" } },
    plugins: [{ use: example("trip") }],
  });
  const { code, out, err } = await lab.run(["call", "trip__briefing", '{"city":"Mumbai"}'], {
    ...env,
    SERPER_API_KEY: "made-up",
  });
  expect(code, err).toBe(0);
  expect(out).toMatch(/28°C.*Elephanta Caves/s);
});

test("the budget holds each caller to it, against calls at once and across a reload", async () => {
  const lab = new Lab();
  const config = {
    servers: { paid: lab.puppet("paid"), free: lab.puppet("free") },
    auth: { keys: { ann: { key: "key-of-ann" }, bob: { key: "key-of-bob" } } },
    plugins: [{ use: example("budget"), with: { server: "paid", calls: 3 } }],
  };
  const { host, reload } = await lab.start(config);
  const [ann, bob] = await Promise.all(["ann", "bob"].map((name) => host("modern", { key: `key-of-${name}` })));
  const replies = await Promise.all(Array.from({ length: 10 }, () => ann.call("paid__act")));
  expect(replies.filter(({ result }) => !result.isError)).toHaveLength(3);
  await reload({ ...config, log: { level: "warn" } });
  expect(textOf(await ann.call("paid__act"))).toMatch(/^Today's 3 calls of paid are used up/);
  expect((await ann.call("free__act")).result.isError).toBeUndefined();
  expect((await bob.call("paid__act")).result.isError).toBeUndefined();
  expect(lab.received("paid", "tools/call")).toHaveLength(4);
});

test("the webhook hears only of failed calls, even from a command that then exits", async () => {
  const lab = new Lab();
  const hook = await standIn([200, "ok"]);
  lab.write({
    servers: { a: lab.puppet("a") },
    rules: [{ tools: "a__act", action: "deny", message: "Not today." }],
    plugins: [{ use: example("alert"), with: { url: "${ALERT_URL}" } }],
  });
  for (const tool of ["a__look", "a__act"]) await lab.run(["call", tool], { ALERT_URL: hook.url });
  await until(() => hook.requests.length > 0);
  expect(hook.requests.map(({ body }) => JSON.parse(body))).toEqual([
    { tool: "a__act", caller: "anonymous", outcome: "denied", reason: "Not today." },
  ]);
});
