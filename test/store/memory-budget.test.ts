// Results that wait for Redis count against the memory budget, so that a slow Redis cannot fill the heap.
import { describe, expect, onTestFinished, test } from "vitest";
import { Cancellation } from "../../src/lib/async.ts";
import { Reservation } from "../../src/lib/limiter.ts";
import { buffers, heapFor } from "../../src/lib/memory.ts";
import { isFromLiveProcess, sharedStorage } from "../../src/plugins/cache/storage.ts";
import { redisStore } from "../../src/plugins/redis/store.ts";
import { memoryStore } from "../../src/store/memory.ts";
import { startRedis } from "../fixtures/cluster.ts";
import { Lab, until } from "../fixtures/lab.ts";
import { findProgram } from "../fixtures/programs.ts";

const REDIS = findProgram("redis-server");
const MB = 2 ** 20;
const resultOf = (length, more) => ({ text: JSON.stringify("x".repeat(length)), era: "modern", ...more });

async function startStore() {
  const lab = new Lab();
  const redis = await startRedis(lab, REDIS);
  const store = await redisStore(redis.url, memoryStore(), { info() {}, warn() {} }, lab.env);
  lab.defer(() => store.close());
  await until(() => store.generation("any"));
  return store;
}

/** Takes all of a budget but `bytes`, until the test ends. */
function leaveOnly(budget, bytes) {
  const taken = new Reservation(budget, "the test");
  for (let step = 2 ** 40; step >= 1; step /= 2) while (budget.hasRoom("nobody", bytes + step)) taken.overdraw(step);
  onTestFinished(() => taken.release());
}

describe.skipIf(!REDIS)("when memory is short", () => {
  test("a large result is not cached while another waits for Redis, but a small one is", async () => {
    const results = sharedStorage(await startStore(), 64 * MB);
    leaveOnly(heapFor(Infinity), 8 * MB);
    const stored = (names) => Promise.all(names.map(async (name) => (await results.get(name)) !== undefined));
    const lengths = { first: MB, second: MB, small: 100 };
    await Promise.all(Object.entries(lengths).map(([name, length]) => results.set(name, resultOf(length), 60_000)));
    expect(await stored(["first", "second", "small"])).toEqual([true, false, true]);
    await results.set("second", resultOf(MB), 60_000);
    expect(await stored(["second"])).toEqual([true]);
  });

  test("a child's large result, which must wait for Redis a second time, is a miss until there is room", async () => {
    const { replicas } = await startStore();
    const childEnd = new Cancellation();
    onTestFinished(() => childEnd.cancel());
    const result = resultOf(MB, { process: replicas.announce(childEnd) });
    const isServed = () => isFromLiveProcess(result, replicas);
    leaveOnly(heapFor(Infinity), 1.5 * MB);
    expect(await Promise.all([isServed(), isServed()])).toEqual([true, false]);
    expect(await isServed()).toBe(true);
  });

  test("a kept result is still written, and those who read it take turns", async () => {
    const kept = (await startStore()).replicas.blobs("kept");
    const bytes = Buffer.alloc(3 * MB, "kept");
    leaveOnly(heapFor(Infinity), 0);
    leaveOnly(buffers.fromServers, 4 * MB);
    await kept.set("result", bytes, 60_000, "ann");
    expect(await kept.get("result")).toBeUndefined();
    await until(() => kept.get("result"));

    const reads = Promise.all([kept.get("result"), kept.get("result"), kept.get("result")]);
    // Redis answers in order, so two round trips later the first read is under way.
    for (const name of ["one", "two"]) await kept.delete(name);
    const wasCounted = !buffers.fromServers.hasRoom("nobody", 2 * MB);
    expect((await reads).map((read) => read.equals(bytes))).toEqual([true, true, true]);
    expect([wasCounted, buffers.fromServers.hasRoom("nobody", 4 * MB)]).toEqual([true, true]);
  });
});
