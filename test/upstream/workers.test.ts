import { spawn } from "node:child_process";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { Cancellation } from "../../src/lib/async.ts";
import { JobPool, OutOfMemory } from "../../src/lib/workers.ts";

/** Its workers answer with the value of a job's `code`. */
function poolOf(kind) {
  const started = [];
  const starts = {
    thread: () =>
      new Worker(
        `const { parentPort: port } = require("node:worker_threads");
         port.on("message", ({ code }) => port.postMessage(eval(code)));`,
        { eval: true },
      ),
    process: () =>
      spawn(process.execPath, ["-e", `process.on("message", ({ code }) => process.send(eval(code)))`], {
        stdio: ["ignore", "ignore", "ignore", "ipc"],
      }),
  };
  const pool = new JobPool(() => started[started.push(starts[kind]()) - 1], 60_000);
  onTestFinished(() => pool.close());
  return { pool, started };
}

test.each(["thread", "process"])("a %s takes job after job, and is replaced once it has ended", async (kind) => {
  const { pool, started } = poolOf(kind);
  await pool.run({ code: "globalThis.kept = 7" });
  expect(await pool.run({ code: "kept" })).toBe(7);
  await expect(pool.run({ code: "process.exit(3)" })).rejects.toThrow("its worker ended (3)");
  await pool.run({ code: "setTimeout(() => process.exit(), 50), 1" });
  await once(started[1], "exit");
  expect(await pool.run({ code: "2" })).toBe(2);
});

test.each(["thread", "process"])("cancelling ends a %s that is busy, and not one that has answered", async (kind) => {
  const { pool, started } = poolOf(kind);
  const [earlier, current] = [new Cancellation(), new Cancellation()];
  await pool.run({ code: "globalThis.kept = 7" }, earlier);
  earlier.cancel();
  expect(await pool.run({ code: "kept" })).toBe(7);
  const endless = pool.run({ code: "for (;;);" }, current);
  current.cancel();
  await Promise.all([expect(endless).rejects.toThrow(/aborted/), once(started[0], "exit")]);
});

test("a job that is running when its pool closes is still answered", async () => {
  const { pool } = poolOf("thread");
  const answer = pool.run({ code: "1" });
  pool.close();
  expect(await answer).toBe(1);
});

test("the exit code that Windows gives for a full heap counts as running out of memory", async () => {
  await expect(poolOf("process").pool.run({ code: "process.exit(134)" })).rejects.toBeInstanceOf(OutOfMemory);
});
