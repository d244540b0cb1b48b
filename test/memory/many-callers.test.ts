import { setFlagsFromString } from "node:v8";
import { expect, test } from "vitest";
import { Counters } from "../../src/plugins/metrics/counters.ts";
import { tokenPrincipal } from "../../src/plugins/sign-in/tokens.ts";

test("the principals of tokens share one V8 shape, so that the code which reads them stays fast", () => {
  setFlagsFromString("--allow-natives-syntax");
  const haveOneShape = new Function("one", "other", "return %HaveSameMap(one, other)");
  const principals = Array.from({ length: 200 }, (_, at) =>
    tokenPrincipal({ id: `jwt:${at}`, credential: "", admin: true }, undefined, Date.now()),
  );
  expect(haveOneShape(...principals.slice(-2))).toBe(true);
});

test("the dashboard has the 50 callers who called last, with their counts", () => {
  const counters = new Counters({});
  const call = (principal) => counters.record({ principal, outcome: "ok", ms: 1 }, {});
  for (let at = 0; at < 170; at++) {
    call(`once ${at}`);
    if (at % 10 === 0) call("regular");
  }
  const expected = Array.from({ length: 49 }, (_, at) => [`once ${169 - at}`, 1]).toSpliced(9, 0, ["regular", 17]);
  expect(counters.activity.map(({ principal, calls }) => [principal, calls])).toEqual(expected);
});
