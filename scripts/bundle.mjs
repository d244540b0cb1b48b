// Bundles the command from what tsc has built. Loading our modules and zod's one by one, with all its locales,
// took a quarter of the time from launch to the first list. The library and the bundled servers run unbundled.
import { readFileSync } from "node:fs";
import { build } from "rolldown";

const zodLicence = readFileSync(new URL("LICENSE", import.meta.resolve("zod/package.json")), "utf8");

await build({
  input: { switchboard: "dist/src/cli/main.js" },
  platform: "node",
  external: /^(?!zod$|[./]|[A-Za-z]:\\)/,
  output: {
    dir: "dist/bin",
    cleanDir: true,
    footer: ({ moduleIds }) => (moduleIds.some((id) => /node_modules.zod/.test(id)) ? `/*! zod\n${zodLicence}*/` : ""),
  },
});

// It starts anew for each OpenAPI document, so it is one file.
await build({
  input: "dist/src/upstream/openapi/document/reader.js",
  platform: "node",
  output: { file: "dist/bin/openapi-reader.js" },
});
