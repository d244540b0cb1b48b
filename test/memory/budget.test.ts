import { Writable } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { Cancellation } from "../../src/lib/async.ts";
import { Limiter, Reservation } from "../../src/lib/limiter.ts";
import { buffers, listRoom } from "../../src/lib/memory.ts";
import { Outbox } from "../../src/lib/outbox.ts";
import { reserveList } from "../../src/protocol/lists.ts";

test("one owner gets about half of a budget, and the next still finds room", () => {
  const budget = new Limiter(100);
  const fill = (owner) => Array.from({ length: 100 }).filter(() => new Reservation(budget, owner).grow(5)).length * 5;
  expect([fill("a"), fill("b"), fill("c")]).toEqual([50, 25, 15]);
});

test("a reservation that waits gets what another gives back, or gives up", async () => {
  const budget = new Limiter(100);
  const [first, second, third] = [1, 2, 3].map(() => new Reservation(budget, "a"));
  first.grow(60);
  const waits = [second.growWithin(60, 10_000), third.growWithin(60, 20)];
  first.release();
  expect(await Promise.all(waits)).toEqual([true, false]);
});

test("an outbox sends all in order, but for a request that is taken back before it has begun", async () => {
  let read = "";
  const write = (chunk, _, done) => {
    read += chunk;
    setImmediate(done);
  };
  const stream = new Writable({ write });
  const outbox = new Outbox(stream, { owner: "a" });
  for (const [id, letter] of ["a", "b", "c"].entries()) outbox.offer(letter.repeat(300_000), id);
  outbox.offer("!");
  expect(outbox.withdraw((id) => id < 2)).toEqual([1]);
  await new Promise((resolve) => outbox.whenEmpty(() => stream.end(resolve)));
  expect(read === `${"a".repeat(300_000)}${"c".repeat(300_000)}!`).toBe(true);
});

test("an owner that has used up its share cuts off its own idle readers, and not those of one who holds less", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const large = "x".repeat(1_000_000);
  const evicted = [];
  const idleReader = (owner) => {
    const outbox = new Outbox(new Writable({ write() {} }), { owner, evict: () => evicted.push(owner) });
    onTestFinished(() => outbox.close());
    return outbox;
  };
  for (const owner of ["modest", "greedy"]) idleReader(owner).offer(large);
  vi.advanceTimersByTime(1000);
  const hoard = new Reservation(buffers.unread, "greedy");
  onTestFinished(() => hoard.release());
  while (hoard.grow(large.length));

  idleReader("greedy").offer(large);
  expect(evicted).toEqual(["greedy"]);
});

test("only a limiter's reserve is held back from an owner who has much", () => {
  const limiter = new Limiter(8, 1);
  const fill = (owner) => Array.from({ length: 10 }).filter(() => limiter.tryAcquire(owner)).length;
  expect([fill("a"), fill("b"), fill("c")]).toEqual([7, 1, 0]);
});

test("a wait that is cancelled takes nothing, even when room comes", async () => {
  const [limiter, cancellation] = [new Limiter(1), new Cancellation()];
  limiter.tryAcquire("a");
  const waits = [limiter.acquire("b", 1, 10_000, cancellation), limiter.acquire("c", 1, 10_000)];
  cancellation.cancel();
  limiter.release("a");
  expect([...(await Promise.all(waits)), limiter.heldBy("b")]).toEqual([false, true, 0]);
});

test("a list that does not fit beside the others is refused, but a new version of one that fits is not", () => {
  const [lists, most] = [[[], [], [], []], 2 ** 21];
  // Later tests share the room, and a list holds its part until it is collected, so most is taken by hand.
  const others = listRoom.free - most;
  listRoom.charge("others", others);
  onTestFinished(() => listRoom.release("others", others));
  reserveList("a", "tools", lists[0], most);
  expect(() => reserveList("b", "tools", lists[1], 2 ** 20)).toThrow(/too long for the gateway's memory/);
  reserveList("a", "tools", lists[2], most);
  reserveList("usual", "tools", lists[3], 2 ** 16);
});
