import { mkdirSync, readdirSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { inEveryProject } from "../../src/config/load.ts";
import { Lab } from "../fixtures/lab.ts";

function folder(lab, name) {
  mkdirSync(join(lab.folder, name), { recursive: true });
  return realpathSync(join(lab.folder, name));
}

test("${workspaceFolder} is the variable, else --workspace, else the current folder, but never / or the home", () => {
  const lab = new Lab();
  lab.write({ servers: { a: { command: "a", cwd: "${workspaceFolder}", args: ["${workspaceFolder:-own}"] } } });
  const launch = (env) => lab.load(undefined, env).servers[0].launch;
  expect(launch({})).toMatchObject({ cwd: process.cwd(), args: ["own"] });
  expect(launch({ SWITCHBOARD_WORKSPACE: "/srv/shop" }).cwd).toBe("/srv/shop");
  expect(launch({ SWITCHBOARD_WORKSPACE: "/srv/shop", workspaceFolder: "/srv/set" }).cwd).toBe("/srv/set");
  expect(launch({ SWITCHBOARD_WORKSPACE: "${workspaceFolder}" }).cwd).toBe(process.cwd());
  for (const wide of ["/", lab.folder]) expect(readdirSync(launch({ SWITCHBOARD_WORKSPACE: wide }).cwd)).toEqual([]);
});

test("a project's server is offered inside that project alone, by any path to it", () => {
  const lab = new Lab();
  lab.write({ servers: { db: { command: "db", projects: ["shop"] }, notes: { command: "notes" } } });
  symlinkSync(folder(lab, "shop/src"), join(lab.folder, "link"));
  const config = (name) => lab.load(undefined, { SWITCHBOARD_WORKSPACE: join(lab.folder, name) });
  const names = ({ servers }) => servers.map(({ name }) => name).sort();
  for (const inside of ["shop", "shop/src", "link"]) expect(names(config(inside))).toEqual(["db", "notes"]);
  for (const outside of ["shop-old", "."]) expect(names(config(outside))).toEqual(["notes"]);
  expect(names(inEveryProject(config("shop-old")))).toEqual(["db", "notes"]);
});

test("an empty `projects:` is refused, as its absence would offer more", () => {
  const lab = new Lab();
  expect(() => lab.load("servers:\n  a:\n    command: a\n    projects:\n")).toThrow(/projects: expected a list/);
});

test("tools obeys projects and --workspace, and check tries every project's servers", async () => {
  const lab = new Lab();
  lab.write({ servers: { db: { ...lab.puppet("db"), projects: [folder(lab, "shop")] } } });
  const [outside, inside, checked] = await Promise.all(
    [["tools"], ["tools", "--workspace", "shop"], ["check"]].map((args) => lab.run(args)),
  );
  expect([outside.out, inside.out, checked.out]).toEqual([
    "",
    expect.stringContaining("db__act"),
    expect.stringMatching(/ok +db/),
  ]);
  expect(outside.err).toContain("offers db only in other projects");
});
