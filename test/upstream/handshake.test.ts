import { afterAll, beforeAll, expect, test } from "vitest";
import { accept } from "../fixtures/both-eras.ts";
import { ERAS, fromRoot, Lab, until } from "../fixtures/lab.ts";

const lab = new Lab(false);
const dualEra = { command: process.execPath, args: [fromRoot("test/fixtures/dual-era.mjs")] };
const refusing = (error) => ({ answers: { initialize: `"error":${JSON.stringify(error)}` } });
const unsupported = (...supported) => refusing({ code: -32022, message: "Unsupported", data: { supported } });

const MODERN = {
  "lacks initialize": {},
  "names its version": unsupported("2026-07-28"),
  "gives no reason": refusing({ code: 1, message: "No" }),
};
let started: Awaited<ReturnType<Lab["start"]>>;

beforeAll(async () => {
  const servers = {
    ...Object.fromEntries(
      Object.entries(MODERN).map(([name, how]) => [name, lab.puppet(name, { era: "modern", ...how })]),
    ),
    legacy: lab.puppet("legacy", { diesOn: ["server/discover"], banner: "ready! ", version: "2024-11-05" }),
    told: { ...lab.puppet("told", { era: "modern" }), era: "modern" },
    both: dualEra,
    bundled: { builtin: "weather" },
  };
  started = await lab.start({ servers });
});
afterAll(() => lab.close());

const eraOf = (name) => until(async () => (await started.server(name)).era);
const methods = (name) => lab.events(name).flatMap(({ method }) => method ?? []);

test("a legacy server is started once, and never gets a modern method", async () => {
  expect(await eraOf("legacy")).toBe("legacy");
  expect(lab.pids("legacy")).toHaveLength(1);
  expect(methods("legacy")).not.toContain("server/discover");
});

test.each(Object.keys(MODERN))("a modern server that %s is found to be modern, with no error logged", async (name) => {
  expect(await eraOf(name)).toBe("modern");
  expect((await started.server(name)).problem).toBeUndefined();
});

test("a modern server whose refusal says why is started once", async () => {
  for (const name of ["lacks initialize", "names its version"]) {
    await eraOf(name);
    expect(lab.pids(name)).toHaveLength(1);
  }
});

test("an SDK 2.x server of both eras gets a session", async () => {
  expect(await eraOf("both")).toBe("legacy");
  const { result } = await (await started.host("modern")).call("both__act");
  expect(result.content).toEqual([{ type: "text", text: "done" }]);
});

test.each(ERAS)("a server of both eras can ask a %s host in mid-call", async (era) => {
  await eraOf("both");
  const { result } = await (await started.host(era, { answer: accept })).call("both__ask");
  expect(result.content).toEqual([{ type: "text", text: "Who?" }]);
});

test("a server that is bundled or has era: modern is opened in that era", async () => {
  expect([await eraOf("told"), await eraOf("bundled")]).toEqual(["modern", "modern"]);
  expect(methods("told")).not.toContain("initialize");
});

test("a server of an unknown version is reported with that version", async () => {
  const own = new Lab();
  const future = own.puppet("future", { era: "modern", ...unsupported("2099-01-01") });
  const { log } = await own.start({ servers: { future, ancient: own.puppet("ancient", { version: "1999-01-01" }) } });
  for (const version of ["2099-01-01", "1999-01-01"])
    await expect.poll(log).toContain(`it speaks protocol version ${version}`);
});
