import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromRoot, Lab } from "./fixtures/lab.ts";
import { report } from "./fixtures/wire-host.ts";

/** These count, record and cache by default, and answer health checks. */
const ALWAYS_USED = ["admin", "cache", "metrics"];
const CORE_LIBRARIES = [
  "cross-spawn",
  "dotenv",
  "env-paths",
  "jsonc-parser",
  "lru-cache",
  "picomatch",
  "pino",
  "yaml",
  "zod",
];
const PACKAGE = JSON.parse(readFileSync(fromRoot("package.json"), "utf8"));
const DEPENDENCIES = Object.keys({ ...PACKAGE.dependencies, ...PACKAGE.devDependencies });

async function loadedBy(lab, config) {
  const child = lab.spawn(process.execPath, [fromRoot("test/fixtures/loaded-files.mjs"), lab.write(config), "a__act"]);
  expect((await child.closed)[0], child.err).toBe(0);
  const { reply, loaded } = JSON.parse(child.out);
  expect(report(reply).name).toBe("act");
  const has = (folder) => loaded.some((url) => url.includes(folder));
  return {
    // A plugin's manifest is always loaded, with the settings.ts that it may ask, and does not count.
    folders: [
      ...new Set(
        loaded.flatMap((url) => /\/dist\/src\/plugins\/([\w-]+)\/(?!index\.js|settings\.js)/.exec(url)?.[1] ?? []),
      ),
    ].sort(),
    hasHttpClient: loaded.some((url) => /\/dist\/src\/http\/(?!loopback|public-url)/.test(url)),
    libraries: DEPENDENCIES.filter((name) => has(`/node_modules/${name}/`) && !CORE_LIBRARIES.includes(name)),
  };
}

test("a plain config loads no plugin that it does not use, no library of one, and no HTTP client", async () => {
  const lab = new Lab();
  expect(await loadedBy(lab, { servers: { a: lab.puppet("a") } })).toEqual({
    folders: ALWAYS_USED,
    hasHttpClient: false,
    libraries: [],
  });
});

test("a config loads the plugins that it uses, and no other", async () => {
  const lab = new Lab();
  const { url } = await lab.remotePuppet("a");
  const { folders, libraries } = await loadedBy(lab, {
    servers: { a: { url, headers: { Authorization: "Bearer not-a-login" } } },
    profiles: { find: { mode: "search" } },
    rules: [{ when: "has(args.force)", action: "deny" }],
  });
  expect(folders).toEqual([...ALWAYS_USED, "code", "results", "rules", "search"].sort());
  expect(libraries).toContain("@bufbuild/cel");
});
