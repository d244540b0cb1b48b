import fc from "fast-check";
import { expect, test } from "vitest";
import { CallMap } from "../../src/lib/async.ts";
import { SEEDED } from "../fixtures/json-texts.ts";

test("a CallMap holds what a Map would, however its keys collide, and knows no id that a peer made up", () => {
  const toggles = fc.property(
    fc.array(
      fc.nat(20).map((n) => n * 32),
      { minLength: 40, maxLength: 80 },
    ),
    (keys) => {
      const [calls, model] = [new CallMap(), new Map()];
      for (const key of keys) {
        expect(calls.get(key)).toBe(model.get(key));
        if (model.delete(key)) expect(calls.delete(key)).toBe(`call ${key}`);
        else calls.add(key, model.set(key, `call ${key}`).get(key));
      }
      for (const key of [Number.NaN, -1, 1.5, Infinity]) expect(calls.get(key) ?? calls.delete(key)).toBeUndefined();
      expect([calls.size, calls.entries()]).toEqual([model.size, [...model].sort(([a], [b]) => a - b)]);
    },
  );
  fc.assert(toggles, { ...SEEDED, numRuns: 30 });
});
