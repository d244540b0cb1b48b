import { expect, test } from "vitest";
import { fromRoot, Lab } from "../fixtures/lab.ts";

/** The files that a config loads with `require`, and only if it has their keys. */
const OPTIONAL = [
  "config/command-variables",
  "plugins/oauth/check-config",
  "plugins/rules/conditions",
  "plugins/sandbox/confine",
  "plugins/code/read-scripts",
];

test("a plain config loads none of the code that checks optional keys", async () => {
  const lab = new Lab();
  const config = lab.write({ servers: { a: lab.puppet("a") } });
  const child = lab.spawn(process.execPath, [fromRoot("test/fixtures/loaded-files.mjs"), config, "a__act"]);
  expect((await child.closed)[0], child.err).toBe(0);
  const loaded = JSON.parse(child.out).loaded.flatMap((url) => /\/dist\/src\/(.*)\.js$/.exec(url)?.[1] ?? []);
  expect(loaded).toContain("config/load");
  expect(loaded.filter((name) => OPTIONAL.includes(name))).toEqual([]);
});

test("the command needs no Node that can require an ES module", async () => {
  const lab = new Lab();
  lab.write({ servers: {}, rules: [{ when: "has(args.force)", action: "deny" }] });
  const { code, err } = await lab.run(["list"], { NODE_OPTIONS: "--no-experimental-require-module" });
  expect([code, err]).toEqual([0, expect.not.stringContaining("Error")]);
});
