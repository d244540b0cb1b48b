// No Mac runs these: they hold the profile's text to what the manual says of it.

import { expect, test } from "vitest";
import { seatbeltArguments } from "../../src/plugins/sandbox/platforms.ts";

/** The profile's rules, with each parameter's path in its place. */
function rules(): string[] {
  const lists = { read: [], write: ["/work"], hidden: ["/state"], frozen: [], concealed: [], packages: [] };
  const plan = { ...lists, home: "/state/home", temporary: "/tmp/own", cwd: "/project", network: false };
  const [, profile, ...defined] = seatbeltArguments(plan as never);
  const paths = new Map(defined.map((pair) => pair.split("=") as [string, string]));
  return profile.replace(/\(param "(\w+)"\)/g, (_, name) => paths.get(name)).split("\n");
}

test("the profile gives no way to read another process's environment", () => {
  expect(rules().filter((rule) => rule.includes("process-info"))).toEqual([
    "(deny process-info*)",
    "(allow signal process-info* (target same-sandbox))",
  ]);
  for (const rule of rules().filter((one) => one.includes("sysctl-read"))) {
    expect(rule).toMatch(/^\(allow sysctl-read( \(sysctl-name(-prefix)? "[\w.]+"\))+\)$/);
    expect(rule).not.toMatch(/"kern\.(proc|")/);
  }
});

test("the profile opens the cwd but not its files, and sockets only in the server's own folders", () => {
  expect(rules().filter((rule) => rule.includes("/project"))).toEqual(["(allow file-read* (literal /project))"]);
  const sockets = rules().filter((rule) => rule.includes("network"));
  expect(sockets.map((rule) => /unix-socket \(subpath ([^)]+)/.exec(rule)?.[1])).toEqual([
    ...["/state/home", "/state/home"],
    ...["/tmp/own", "/tmp/own"],
  ]);
});
