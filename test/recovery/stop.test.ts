import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive, Lab } from "../fixtures/lab.ts";

test.skipIf(process.platform === "win32")("a stop runs ps once, and goes on if it hangs", async () => {
  const lab = new Lab();
  chmodSync(lab.write('#!/bin/sh\necho $$ >> "$HOME/runs"\nexec sleep 600\n', "ps"), 0o755);
  const names = ["a", "b", "c"];
  const servers = Object.fromEntries(names.map((name) => [name, lab.puppet(name)]));
  const gateway = await lab.serve({ servers }, { PATH: `${lab.folder}:${process.env.PATH}` });
  const host = await gateway.host("modern");
  await expect.poll(() => host.names()).toHaveLength(6);
  gateway.kill("SIGTERM");
  expect(await gateway.closed).toEqual([0, null]);
  const runs = readFileSync(join(lab.folder, "runs"), "utf8").trim().split("\n").map(Number);
  expect(runs).toHaveLength(1);
  expect([...runs, ...names.flatMap((name) => lab.pids(name))].filter(isAlive)).toEqual([]);
});
